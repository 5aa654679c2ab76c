"""Both lists of pinned versions must meet the library's requirements."""

import tomllib

import yaml
from packaging.requirements import Requirement
from workflow_runs import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
NEEDED = [Requirement(text) for text in PROJECT["dependencies"]]
CONDA_NAMES = {"isal": "python-isal", "matplotlib": "matplotlib-base"}


def test_the_virtual_environment_meets_the_requirements():
    lines = (ROOT / "envs/requirements.txt").read_text().splitlines()
    pins = [line.split()[0].split("==") for line in lines if not line.startswith("#")]
    for needed in NEEDED:
        versions = [version for name, version in pins if name == needed.name]
        assert versions and all(version in needed.specifier for version in versions), needed


def test_the_conda_environment_meets_the_requirements():
    # A job would silently borrow a missing library from the installation that started the run.
    *conda, pip = yaml.safe_load((ROOT / "envs/signrate.yaml").read_text())["dependencies"]
    pins = dict(line.split(" =") for line in conda) | dict(line.split("==") for line in pip["pip"])
    for needed in NEEDED:
        if not needed.name.startswith("snakemake"):
            assert pins[CONDA_NAMES.get(needed.name, needed.name)] in needed.specifier, needed
