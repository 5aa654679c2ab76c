# Every rule's environment under `--software-deployment-method conda`. Jobs import signrate itself,
# and Snakemake, from the installation that started the run.
channels:
  - conda-forge
dependencies:
  - python =3.13
  - anndata =0.13.4
  - h5py =3.16.0
  - hdf5plugin =6.0.0
  - jinja2 =3.1.6
  - matplotlib-base =3.11.2
  - numba =0.68.0
  - numpy =2.5.4
  - pandas =3.0.6
  - pip =26.2.1
  - plotly =7.1.0
  - pyarrow =25.0.0
  - pydantic =2.13.4
  - python-isal =1.8.0
  - pyyaml =6.0.3
  - rdata =1.1.0
  - requests =2.34.2
  - scanpy =1.12.4
  - scipy =1.18.1
  - tqdm =4.70.1
  - urllib3 =2.8.0
  - pip:
      - python-calamine==0.12.0  # conda-forge's is older than the library needs.
