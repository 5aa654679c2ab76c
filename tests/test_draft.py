"""`signrate init` on simulated files of each design, and on the real screens."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import io, sparse

import signrate as sr
from signrate.draft import draft_config

GENES = [f"G{n}" for n in range(120)]
WELLS = pd.DataFrame(
    [
        (plate, f"{'ABCD'[n % 4]}{n // 4 + 1:02}", drug, dose)
        for plate in ("p1", "p2", "p3")
        for n, (drug, dose) in enumerate(
            [("DMSO", 0)] * 8 + [(f"drug {d}", dose) for d in range(6) for dose in (1, 10)]
        )
    ],
    columns=["plate", "well", "compound", "dose_uM"],
)
WELL_DESIGN = {"control": ["DMSO"], "perturbation": ["compound", "dose_uM"], "strata": ["plate"]}


def counts(rows, mean):
    return np.random.default_rng(0).poisson(mean, (rows, len(GENES)))


@pytest.fixture
def draft(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def draft(path, labels=None):
        """Return the drafted settings, and what the command said."""
        said = draft_config(path, "draft.yaml", labels)
        (settings,) = yaml.safe_load((tmp_path / "draft.yaml").read_text())["analyses"].values()
        (tmp_path / "draft.yaml").unlink()
        return settings, said

    return draft


def check_runs(drafted, **expected):
    settings, said = drafted
    assert {key: settings.get(key) for key in expected} == expected
    assert "cannot run" not in said
    return sr.analyze(settings.pop("path"), **settings)


def pooled_cells():
    guides = [f"{target}_{n}" for target in ("NTC", "G1", "G2", "G3") for n in range(1, 7)]
    obs = pd.DataFrame({"sgRNA": guides * 40, "lane": np.repeat([1, 2], 480)})
    return obs.set_axis([f"cell{n}" for n in range(960)])


def test_a_pooled_screen_of_some_genes(draft):
    obs, values = pooled_cells(), counts(960, 2)
    obs = obs.assign(gene=obs["sgRNA"].str[:-2], guide_umis=9000, nCount_RNA=values.sum(1) * 20)
    cells = ad.AnnData(np.log1p(values), obs, pd.DataFrame(index=GENES), layers={"umi": values})
    cells.write_h5ad("cells.h5ad")
    design = {"perturbation": ["gene"], "control": ["NTC"], "guide": "sgRNA", "unit": "cell"}
    check_runs(draft("cells.h5ad"), **design, strata=["lane"], normalize="nCount_RNA", layer="umi")


def test_cells_in_wells(draft):
    obs = WELLS.loc[WELLS.index.repeat(20)].reset_index(drop=True).rename(index=str)
    values = counts(len(obs), 2)
    ad.AnnData(values, obs.assign(total_counts=values.sum(1))).write_h5ad("cells.h5ad")
    check_runs(draft("cells.h5ad"), **WELL_DESIGN, kind="counts", unit="well", normalize=None)


def test_a_sample_is_a_unit_only_if_it_has_one_treatment(draft):
    obs = pd.DataFrame({"drug": np.repeat(["DMSO", "x"], 400)}).rename(index=str)
    for samples, unit in ((np.arange(800) // 50, "sample"), (np.arange(800) % 16, None)):
        ad.AnnData(counts(800, 2), obs.assign(sample=samples)).write_h5ad("cells.h5ad")
        assert draft("cells.h5ad")[0].get("unit") == unit


def test_a_10x_folder_asks_for_labels_and_then_finds_targets(draft, tmp_path):
    obs = pooled_cells()
    (folder := tmp_path / "run" / "outs" / "filtered_feature_bc_matrix").mkdir(parents=True)
    io.mmwrite(folder / "matrix.mtx", sparse.coo_array(counts(960, 1).T))
    (folder / "barcodes.tsv").write_text("\n".join(obs.index))
    (folder / "features.tsv").write_text("".join(f"E{g}\t{g}\tGene Expression\n" for g in GENES))
    assert "`labels` is missing" in draft("run/outs")[1]
    obs.to_csv("guides.csv")
    check_runs(draft("run/outs", "guides.csv"), perturbation=["target"], guide="sgRNA", unit="cell")


def test_bulk_counts_find_their_own_sheet(draft, tmp_path):
    names = WELLS["plate"] + "_" + WELLS["well"]
    table = pd.DataFrame(counts(60, 900), names, [*GENES[1:], "CTRL"]).T
    table.to_csv("run1-counts.csv")
    assert "`labels` is missing" in draft("run1-counts.csv")[1]
    table.to_csv("run2-counts.csv")
    WELLS.assign(id=names).to_csv("run2-samples.csv")
    assert "`labels` is missing" in draft("run1-counts.csv")[1]
    WELLS.assign(id=names).to_csv("run1-samples.csv")
    check_runs(draft("run1-counts.csv"), **WELL_DESIGN, kind="bulk", labels="run1-samples.csv")

    (folder := tmp_path / "htseq").mkdir()
    for name in names:
        table[name].to_csv(folder / f"{name}.txt", sep="\t", header=False)
    WELLS.assign(id=names).to_csv(folder / "samples.csv")
    check_runs(draft("htseq"), **WELL_DESIGN, kind="bulk", labels="htseq/samples.csv")


def test_bulk_counts_in_an_anndata(draft):
    ad.AnnData(counts(60, 900), WELLS.rename(index=str)).write_h5ad("wells.h5ad")
    check_runs(draft("wells.h5ad"), **WELL_DESIGN, kind="bulk", unit=None)


def test_guide_counts(draft):
    targets = [f"NonTargeting_{n}" for n in range(40)] + ["CTRL", *GENES] * 4
    names = ["plasmid", "drug_1", "drug_2", "dmso_1", "dmso_2"]
    values = np.random.default_rng(0).poisson(400, (len(targets), 5))
    table = pd.DataFrame(values, pd.Index(targets, name="Gene"), names).reset_index()
    table.rename(index="s{}".format).rename_axis("sgRNA").to_csv("library.count.txt", sep="\t")
    samples = {"drug": names[1:3], "dmso": names[3:]}
    expected = {"reference": ["plasmid"], "samples": samples, "control": ["NonTargeting_*"]}
    check_runs(draft("library.count.txt"), kind="guides", **expected)
    table.rename(columns={"plasmid": "x"}, index="s{}".format).to_csv("other.csv")
    assert "`reference` is missing" in draft("other.csv")[1]


def test_profiles(draft):
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 120))).add_prefix("Cells_")
    pd.concat([WELLS.add_prefix("Metadata_"), values], axis=1).to_csv("wells.csv.gz", index=False)
    keys = ["Metadata_compound", "Metadata_dose_uM"]
    check_runs(draft("wells.csv.gz"), kind="profiles", perturbation=keys, strata=["Metadata_plate"])


def test_tables_of_results(draft):
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([[1, 2], list("abc"), GENES], names=["rep", "drug", "gene"])
    values = {"logFC": rng.normal(size=720), "t": 1.0, "P.Value": rng.random(720)}
    table = pd.DataFrame(values, index).reset_index()
    table.to_excel("limma.xlsx")
    columns = {"gene": "gene", "effect": "logFC", "pvalue": "P.Value"}
    check_runs(draft("limma.xlsx"), columns=columns, perturbation=["drug"], replicate="rep")
    table[:120].drop(columns=["rep", "drug"]).to_csv("one.csv")
    said = draft("one.csv")[1]
    assert said.count("is missing") == 1
    assert "`replicate` is missing" in said
    table.assign(logFC=table["logFC"].abs()).to_csv("unsigned.csv")
    assert "cannot run yet:\n  All 360 non-zero values" in draft("unsigned.csv")[1]


def knock_downs(column, labels, controls=False):
    """Two reagents of each target in three batches. The first has an off-target effect on G0."""
    targets = [*GENES[:60], *["non-targeting"] * (8 if controls else 0)]
    rows = pd.MultiIndex.from_product(
        [targets, [0, 1], list("abc")], names=["target", "nth", "batch"]
    )
    obs = rows.to_frame(index=False).rename(index=str)
    nth, target = obs.pop("nth").to_numpy(), pd.factorize(obs["target"])[0]
    obs[column] = [labels[n].format(gene) for n, gene in zip(nth, obs["target"], strict=True)]
    rng = np.random.default_rng(0)
    effects = rng.choice([-6, 0, 6], (61, 120), p=[0.03, 0.94, 0.03])
    effects[60] = effects[:, 0] = 0
    values = effects[target] + rng.normal(size=(len(obs), 120))
    values[(nth == 0) & (target < 10), 0] += 12
    ad.AnnData(values, obs, pd.DataFrame(index=GENES)).write_h5ad("rnai.h5ad")
    return "rnai.h5ad"


@pytest.mark.parametrize("controls", [False, True])
@pytest.mark.parametrize(("column", "labels"), [("siRNA", "AB"), ("set", ["sh-1", "sh-2"])])
def test_reagents_confirm_one_another(draft, column, labels, controls):
    path = knock_downs(column, labels, controls)
    by_reagent = check_runs(draft(path), replicate=column, strata=["batch"])
    by_batch = sr.analyze(path, kind="scores", perturbation="target", replicate="batch")
    off_target = [
        len(one.hits.query("certified and gene == 'G0'")) for one in (by_reagent, by_batch)
    ]
    assert by_reagent.n_hits > 300
    assert off_target[0] <= 2 and off_target[1] >= 10


@pytest.mark.parametrize(("column", "labels"), [("oligo_id", ["{}_x", "{}_y"]), ("lot", "AB")])
def test_what_may_be_reagents_is_pointed_out(draft, tmp_path, column, labels):
    path = knock_downs(column, labels)
    check_runs(draft(path), perturbation=["target"], replicate="batch")
    draft_config(path, "rnai.yaml")
    assert f'differ in "{column}" are pooled' in (tmp_path / "rnai.yaml").read_text()


def test_guides_in_a_table_of_results_are_no_replicates(draft):
    guides = pooled_cells()["sgRNA"].unique()
    table = pd.MultiIndex.from_product([guides, GENES], names=["guide", "gene"]).to_frame(False)
    z = np.random.default_rng(0).normal(size=len(table))
    table.assign(target=table["guide"].str[:-2], z=z).to_csv("results.csv", index=False)
    assert "`replicate` is missing" in draft("results.csv")[1]


def test_a_table_with_negative_controls_asks_for_the_direction(draft):
    pd.DataFrame({"role": ["bait", "Negative control"] * 60, "z": range(120)}, GENES).to_csv(
        "t.csv"
    )
    settings, said = draft("t.csv")
    assert (settings["kind"], settings["tested"]) == ("negative_controls", "bait")
    assert said.count("is missing") == said.count("`direction` is missing") == 1


def test_an_existing_config_is_left_alone(tmp_path):
    (tmp_path / "mine.yaml").write_text("mine")
    with pytest.raises(sr.InputError, match="exists already"):
        draft_config(tmp_path / "screen.h5ad", tmp_path / "mine.yaml")
    assert (tmp_path / "mine.yaml").read_text() == "mine"


@pytest.mark.system
@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("papalexi2021/papalexi2021.h5ad", {"normalize": "total_umis", "guide": "guide"}),
        ("zhao2021/zhao2021.h5ad", {"replicate": "patient_id", "unit": "sample_id"}),
        ("rohban2017/rohban2017_level4.h5ad", {"kind": "scores", "replicate": "replicate"}),
        ("fischer2015/fischer2015.h5ad", {"perturbation": ["target"], "replicate": "design"}),
        ("rodriguez2021/DGE1-counts.csv.gz", {"control": ["Drug control"]}),
        ("rodriguez2021/DGE2-counts.csv.gz", {"perturbation": ["Drug", "Concentration"]}),
        ("schurch2016/counts.tsv.gz", {"kind": "bulk", "control": ["WT"]}),
        ("hart2017/reads_hap1.txt", {"control": ["EGFP", "LacZ", "luciferase"]}),
        ("ljosa2013/ljosa_jbiomolscreen_2013_per_well_mean.csv.gz", {"control": ["DMSO"]}),
    ],
)
def test_drafts_of_real_screens_run(draft, mirror, path, expected):
    assert len(check_runs(draft(mirror / path), **expected).hits) > 0
