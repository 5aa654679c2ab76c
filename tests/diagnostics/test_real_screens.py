import anndata as ad
from diagnostics.screens import diagnosed

from signrate import analyze


def test_papalexi_agrees_well_and_raises_nothing(mirror):
    data = ad.read_h5ad(mirror / "papalexi2021/papalexi2021.h5ad")
    settings = {"control": "non-targeting", "normalize": "total_umis", "unit": "cell"}
    found = diagnosed(data, strata=(), **settings)
    assert found.findings == []
    assert found.replicates["agreement"].min() > 0.9


def test_rohban_agrees_poorly_and_misses_wells(mirror):
    data = ad.read_h5ad(mirror / "rohban2017/rohban2017_level4.h5ad")
    settings = {"perturbation": "pert_id", "keep": {"pert_type": "trt_oe"}, "validate": "X2"}
    found = diagnosed(data, strata=(), **settings)
    culprits = {finding.kind: set(finding.culprits) for finding in found.findings}
    wells = data.obs[data.obs["pert_type"] == "trt_oe"].astype(str)
    first, second = (set(wells.loc[wells["replicate"] == name, "pert_id"]) for name in ("X1", "X2"))
    assert culprits.keys() == {"missing_validation", "falling_agreement"}
    assert culprits["missing_validation"] == first - second
    assert found.replicates["agreement"].max() < 0.6
    assert "X3" not in " ".join(finding.text for finding in found.findings)


def test_zhao_has_one_patient_of_unequal_depth(mirror):
    data = ad.read_h5ad(mirror / "zhao2021/zhao2021.h5ad")
    found = diagnosed(
        data, perturbation="condition", control="ctrl", replicate="patient_id", strata=()
    )
    assert [(one.kind, one.culprits) for one in found.findings] == [("depth_imbalance", ("PW040",))]
    assert found.training_range["agreement"].between(0.75, 0.95).all()


def test_bbbc021s_failed_wells_are_named_with_their_replicate_and_plate(mirror):
    (finding,) = analyze(
        mirror / "ljosa2013/ljosa_jbiomolscreen_2013_per_well_mean.csv.gz",
        labels=mirror / "ljosa2013/BBBC021_v1_image.csv.gz",
        kind="profiles",
        perturbation=["Image_Metadata_Compound", "Image_Metadata_Concentration"],
        control="DMSO",
        replicate="Replicate",
    ).diagnostics.findings
    assert "'floxuridine / 30' in replicate '1' on 'Week9_39282'" in finding.text
    assert "'MG-132 / 3' in replicate '1' on 'Week2_24361'" in finding.text


def test_shalems_few_strong_hits_are_no_fault(mirror):
    result = analyze(
        mirror / "shalem2014/counts.txt.gz",
        kind="guides",
        reference=["D14_R1", "D14_R2"],
        samples={"drug": ["PLX14_R1", "PLX14_R2"]},
    )
    assert result.diagnostics.findings == []
