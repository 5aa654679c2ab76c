"""`signrate init` on simulated files of each design, and on the real screens."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import io, sparse

import signrate as sr
from signrate.draft import draft_config
from signrate.guesses import control_candidates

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


def test_cell_types_that_fill_whole_wells_are_tested_apart(draft):
    wells = WELLS.merge(pd.Series(["A549", "K562"], name="cell_type"), how="cross")
    wells["well"] += "_" + wells["cell_type"]
    obs = wells.loc[wells.index.repeat(12)].reset_index(drop=True).rename(index=str)
    check_runs(draft(write_cells(obs)), perturbation=["compound", "dose_uM", "cell_type"])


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


def test_bulk_counts_ask_for_their_sheet(draft, tmp_path):
    names = WELLS["plate"] + "_" + WELLS["well"]
    table = pd.DataFrame(counts(60, 900), names, [*GENES[1:], "CTRL"]).T
    table.to_csv("counts.csv")
    WELLS.assign(id=names).to_csv("samples.csv")
    assert draft_config("counts.csv").endswith("signrate init counts.csv --labels SHEET")
    asking = (config := tmp_path / "counts.yaml").read_text()
    config.write_text(f"{asking}# My note.")
    with pytest.raises(sr.InputError, match="exists already"):
        draft_config("counts.csv", labels="samples.csv")
    config.write_text(asking)
    assert "cannot run" not in draft_config("counts.csv", labels="samples.csv")

    (folder := tmp_path / "htseq").mkdir()
    for name in names:
        table[name].to_csv(folder / f"{name}.txt", sep="\t", header=False)
    check_runs(draft("htseq", "samples.csv"), **WELL_DESIGN, kind="bulk")


def test_bulk_counts_in_an_anndata(draft):
    ad.AnnData(counts(60, 900), WELLS.rename(index=str)).write_h5ad("wells.h5ad")
    check_runs(draft("wells.h5ad"), **WELL_DESIGN, kind="bulk", unit=None)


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


@pytest.fixture
def bulk(draft):
    def bulk(**columns):
        """Draft null counts whose sheet has these columns. Short ones are repeated."""
        n_rows = max(map(len, columns.values()))
        sheet = pd.DataFrame({name: np.resize(cells, n_rows) for name, cells in columns.items()})
        sheet = sheet.rename(index="S{}".format)
        sheet.to_csv("samples.csv", index_label="id")
        pd.DataFrame(counts(n_rows, 900), sheet.index, GENES).T.to_csv("counts.csv")
        return draft("counts.csv", "samples.csv")

    return bulk


def each(labels, times):
    return np.repeat(labels.split(), times)


def check_asks(drafted, key, *named):
    """The choice is left open, and both the config and the terminal list what could be meant."""
    settings, said = drafted
    assert settings[key].startswith("FILL IN")
    assert f"`{key}` is missing" in said
    assert [text for text in named if text not in settings[key]] == []


@pytest.mark.parametrize(
    ("labels", "rivals"),
    [
        ("untreated siNT siMYC", "untreated siNT"),
        ("mock shScramble shTP53", "mock shScramble"),
        ("Vehicle Untreated drug", "Vehicle Untreated"),
        ("WT_DMSO KO_DMSO KO_drug", "WT_DMSO KO_DMSO"),
        ("ctrl-6h ctrl-24h LPS-6h LPS-24h", "ctrl-6h ctrl-24h"),
        ("WT_DMSO WT_DMSO WT_DMSO WT_DMSO KO_DMSO KO_drug", "WT_DMSO KO_DMSO"),
        ("untreated untreated untreated untreated siCtrl siMYC", "untreated siCtrl"),
    ],
)
def test_two_plausible_controls_are_left_open(bulk, labels, rivals):
    check_asks(bulk(condition=each(labels, 3)), "control", *rivals.split())


@pytest.mark.parametrize(
    ("labels", "controls"),
    [
        ("A_vs_control B-vs-DMSO", []),
        ("DMSO positive_control WT1 SCRG1 GNT1", [["DMSO"]]),
        ("NTC_1 NTC_2 NTC_3 GFP MYC", [["NTC_1", "NTC_2", "NTC_3"]]),
    ],
)
def test_what_only_looks_like_a_control(labels, controls):
    assert control_candidates(pd.Categorical(labels.split())) == controls


def test_two_columns_of_treatments_are_left_open(bulk):
    drafted = bulk(drug=each("DMSO x", 6), treatment=each("PBS LPS", 3))
    check_asks(drafted, "perturbation", "['drug', 'treatment']", "['treatment', 'drug']")
    check_asks(drafted, "control", "DMSO", "PBS")


@pytest.mark.parametrize(("name", "control"), [("agent", "none"), ("xq", "DMSO")])
def test_different_drugs_are_not_pooled_as_treated(bulk, name, control):
    drugs = {name: each(f"{control} A B", 3)}
    drafted = bulk(treatment=each("control treated treated", 3), **drugs)
    check_runs(drafted, perturbation=[name], control=[control])


def test_two_columns_of_replicates_are_left_open(bulk):
    design = {"drug": each("DMSO x", 6), "donor": each("D1 D2 D3", 2)}
    check_asks(bulk(**design, replicate=[1, 2]), "replicate", "'donor'", "'replicate'")
    check_runs(bulk(**design, replicate=each("1 2 3", 2)), replicate="replicate")


def test_animals_with_one_treatment_are_no_replicates(bulk):
    drug = each("saline x", 8)
    check_runs(bulk(drug=drug, mouse=range(16)), replicate=None, unit=None)
    twice = {"mouse": np.arange(16) // 4, "library": np.arange(16) // 2}
    check_runs(bulk(drug=drug, **twice), replicate=None, unit="mouse")


@pytest.mark.parametrize("repeat", ["tech_rep", "TechnicalReplicate", "injection", "lane"])
def test_technical_repeats_are_merged(bulk, repeat):
    design = {"drug": each("DMSO x", 6), repeat: [1, 2]}
    drafted = bulk(**design, donor=each("a b c", 2))
    check_runs(drafted, replicate="donor", unit=["drug", "donor"])
    drafted = bulk(**design, sample=each("a b c d e f", 2))
    check_runs(drafted, replicate=None, strata=None, unit="sample")
    check_asks(bulk(**design), "unit", repeat)


def test_images_of_a_well_are_merged(draft):
    images = WELLS.merge(pd.Series([1, 2], name="site"), how="cross").add_prefix("Metadata_")
    images.join(features(120)).to_csv("images.csv", index=False)
    check_runs(draft("images.csv"), unit="Metadata_well", strata=["Metadata_plate"])


@pytest.mark.parametrize("name", ["batch", "Plate", "seq_batch"])
def test_a_batch_without_controls_stops_the_draft(bulk, name):
    _, said = bulk(drug=each("DMSO x", 3), replicate=[1, 2, 3], **{name: each("a b", 3)})
    assert "cannot run" in said and f"'{name}' could pass for the treatment" in said
    _, said = bulk(drug=each("DMSO x y z", 3), **{name: each("a b", 6)})
    assert "cannot run" in said and "leaves 2 of 3 perturbations without controls" in said


def test_sexes_are_compared_apart_and_ages_are_mentioned(bulk, tmp_path):
    drafted = bulk(
        sex=each("F M", 6), drug=each("DMSO x", 3), age=[30, 52, 41, 66, 35], cage=list("abc")
    )
    check_runs(drafted, strata=["sex"], covariates=None)
    draft_config("counts.csv", labels="samples.csv")
    assert '# covariates: ["age", "cage"]' in (tmp_path / "counts.yaml").read_text()


def test_genotypes_keep_their_own_controls(bulk, tmp_path):
    drafted = bulk(genotype=each("WT mutant", 6), treatment=each("DMSO x", 3))
    check_runs(drafted, perturbation=["treatment", "genotype"], strata=["genotype"])
    draft_config("counts.csv", labels="samples.csv")
    assert '# interaction: {"genotype": ["mutant", "WT"]}' in (tmp_path / "counts.yaml").read_text()


def test_times_share_controls_only_if_those_have_one_time(bulk, tmp_path):
    drafted = bulk(treatment=each("untreated LPS LPS LPS", 3), time=each("0 2 6 24", 3))
    check_runs(drafted, perturbation=["treatment", "time"], strata=None)
    draft_config("counts.csv", labels="samples.csv")
    assert '# trend: "time"' in (tmp_path / "counts.yaml").read_text()
    drafted = bulk(treatment=each("untreated LPS", 6), time=each("2 6", 3))
    check_runs(drafted, perturbation=["treatment", "time"], strata=["time"])
    drafted = bulk(treatment=each("untreated LPS LPS", 3), time=each("6 2 6", 3))
    check_asks(drafted, "strata", "['time']", "[]")


@pytest.mark.parametrize("name", ["RNA_conc", "concentration", "Conc (ng/ul)"])
def test_a_measured_concentration_is_no_dose(bulk, name):
    drafted = bulk(drug=each("DMSO x", 3), **{name: [91.5, 70.1, 88.2, 99.3, 64.0, 80.8]})
    check_runs(drafted, perturbation=["drug"])


def test_numbered_batches_are_no_doses(bulk):
    settings, said = bulk(drug=each("DMSO x x", 3), xq=each("0 1 2", 3))
    assert settings["perturbation"] == ["drug"]
    assert "'xq' could pass for the treatment" in said


def features(rows):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 30))).add_prefix("Cells_F")


@pytest.mark.parametrize("dose", ["Final conc. (nM)", "uM", "amount", "level"])
def test_doses_and_bookkeeping_are_no_measurements(draft, dose):
    table = WELLS.rename(columns={"dose_uM": dose}).join(features(60))
    table.assign(Group_Index=range(60), Cells_ImageNumber=range(60)).to_csv("w.csv", index=False)
    result = check_runs(draft("w.csv"), perturbation=["compound", dose])
    assert set(result.scores.genes.index) == set(features(60))


def test_a_feature_that_is_mostly_text_is_not_lost_in_silence(draft):
    table = pd.concat([WELLS, WELLS.assign(plate=WELLS["plate"] + "b")], ignore_index=True)
    table = table.join(features(120).astype(object))
    table.loc[table.index % 5 < 3, "Cells_F7"] = "Filtered"
    table.to_csv("w.csv", index=False)
    with pytest.raises(sr.InputError, match=r"Cells_F7.*Filtered"):
        draft("w.csv")


def test_controls_that_only_another_column_marks(draft):
    is_control = WELLS["compound"] == "DMSO"
    wells = WELLS[["plate", "well"]].assign(
        broad_sample=WELLS["compound"].mask(is_control),
        pert_type=np.where(is_control, "control", "trt"),
    )
    wells.add_prefix("Metadata_").join(features(60)).to_csv("w.csv", index=False)
    result = check_runs(draft("w.csv"), control=["control"])
    assert len(result.scores.perturbations) == 6


@pytest.mark.parametrize(
    ("header", "ids", "change", "kind"),
    [
        ("Name", "ENST{:011}", lambda x: x, "bulk"),
        ("gene", "G{}", lambda x: np.log2(x + 1), "profiles"),
        ("protein", "P{}", lambda x: x, "profiles"),
        ("gene", "G{}", lambda x: np.round(x * 1e5), "profiles"),
        ("gene", "G{}", lambda x: 1e6 * x / x.sum(axis=0), None),
        ("Name", "x{}", lambda x: x, None),
    ],
    ids=["estimated", "logs", "proteins", "intensities", "TPM", "unclear"],
)
def test_the_kind_of_values_that_are_not_plain_counts(bulk, draft, header, ids, change, kind):
    bulk(drug=each("DMSO x", 3))
    rng = np.random.default_rng(0)
    values = change(rng.lognormal(5, 1.5, (120, 1)) * rng.lognormal(0, 0.2, (120, 6)))
    table = pd.DataFrame(values).rename(index=ids.format, columns="S{}".format)
    table.to_csv("values.csv", index_label=header)
    if kind:
        check_runs(draft("values.csv", "samples.csv"), kind=kind)
    else:
        check_asks(draft("values.csv", "samples.csv"), "kind", "'bulk'", "'profiles'")


def test_points_that_mark_thousands_are_refused(bulk, draft):
    bulk(drug=each("DMSO x", 3))
    table = pd.read_csv("counts.csv", index_col=0)
    table[:10] += 1000
    table.map(lambda count: f"{count:,}".replace(",", ".")).to_csv("counts.csv", sep=";")
    with pytest.raises(sr.InputError, match="thousands"):
        draft("counts.csv", "samples.csv")


def write_cells(obs):
    ad.AnnData(counts(len(obs), 2), obs, pd.DataFrame(index=GENES)).write_h5ad("cells.h5ad")
    return "cells.h5ad"


@pytest.mark.parametrize("outcome", ["leiden", "cell_type", "seurat_clusters", "predicted_sex"])
def test_an_outcome_is_no_stratum(draft, outcome):
    obs = pooled_cells()
    obs["gene"] = obs["sgRNA"].str[:-2]
    obs[outcome] = np.where((obs["gene"] == "G1") | (np.arange(960) % 7 == 0), "a", "b")
    check_runs(draft(write_cells(obs)), perturbation=["gene"], strata=["lane"])


@pytest.mark.parametrize("column", ["sgRNA", "target"])
@pytest.mark.parametrize("mark", ";,|")
def test_cells_without_one_guide_make_no_target(draft, column, mark):
    labels = pooled_cells()["sgRNA"]
    labels = labels.str[:-2] if column == "target" else labels
    labels.iloc[:60] = ["Doublet", "unassigned", mark.join(labels.iloc[[6, 12]])] * 20
    result = check_runs(draft(write_cells(labels.to_frame(column))))
    assert result.scores.perturbations.iloc[:, 0].tolist() == ["G1", "G2", "G3"]


@pytest.mark.parametrize("column", ["guides", "feature_call"])
def test_many_guides_in_most_cells_are_high_moi(draft, column):
    obs, rng = pooled_cells(), np.random.default_rng(0)
    guides = obs.pop("sgRNA").unique()
    obs[column] = ["|".join(rng.choice(guides, 3, replace=False)) for _ in range(960)]
    settings, _ = draft(write_cells(obs))
    assert (settings["moi"], settings["control"], settings["strata"]) == (
        "high",
        ["NTC_*"],
        ["lane"],
    )


def test_a_processed_pooled_screen_in_two_conditions(draft):
    obs, rng = pooled_cells(), np.random.default_rng(0)
    target = obs["sgRNA"].str[:-2]
    obs = obs.assign(
        perturbation=np.where(target == "NTC", "NTC", "perturbed"),
        gene_target=target,
        NT=obs["sgRNA"].mask(target == "NTC", "NTC"),
        condition=rng.choice(["resting", "activated"], 960),
        MOI=rng.integers(1, 3, 960),
        n_genes=rng.integers(50, 99, 960),
    )
    expected = {"perturbation": ["gene_target", "condition"], "strata": ["condition", "lane"]}
    check_runs(draft(write_cells(obs)), **expected, guide="sgRNA")


def test_fixed_pairs_of_guides_are_not_high_moi(draft):
    obs = pooled_cells()
    obs = obs.assign(gene=obs["sgRNA"].str[:-2], sgRNA=obs["sgRNA"] + "a|" + obs["sgRNA"] + "b")
    check_runs(draft(write_cells(obs)), moi=None, perturbation=["gene"])


def test_reagents_are_asked_about(bulk):
    design = {"target": each("siNT A B C", 6), "batch": list("abc")}
    for column, labels in (("siRNA", "A B"), ("set", "sh-1 sh-2")):
        check_asks(bulk(**design, **{column: each(labels, 3)}), "replicate", column, "'batch'")
    drafted = bulk(**design, oligo_id=np.arange(24) // 3)
    check_asks(drafted, "perturbation", "['target', 'oligo_id']", "['target']")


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
    ("path", "sheet", "expected"),
    [
        ("papalexi2021/papalexi2021.h5ad", None, {"normalize": "total_umis", "guide": "guide"}),
        ("zhao2021/zhao2021.h5ad", None, {"replicate": "patient_id", "unit": "sample_id"}),
        ("rohban2017/rohban2017_level4.h5ad", None, {"kind": "scores", "replicate": "replicate"}),
        ("rodriguez2021/DGE1-counts.csv.gz", "DGE1-meta.csv", {"control": ["Drug control"]}),
        ("rodriguez2021/DGE2-counts.csv.gz", "DGE2-meta.csv", {"blocks": ["Drug"]}),
        ("schurch2016/counts.tsv.gz", "samples.tsv", {"kind": "bulk", "control": ["WT"]}),
        ("hart2017/reads_hap1.txt", None, {"control": ["EGFP", "LacZ", "luciferase"]}),
        (
            "ljosa2013/ljosa_jbiomolscreen_2013_per_well_mean.csv.gz",
            "BBBC021_v1_image.csv.gz",
            {"control": ["DMSO"], "replicate": "replicate"},
        ),
    ],
)
def test_drafts_of_real_screens_run(draft, mirror, path, sheet, expected):
    drafted = draft(mirror / path, sheet and (mirror / path).with_name(sheet))
    assert len(check_runs(drafted, **expected).hits) > 0


@pytest.mark.system
def test_real_screens_whose_design_is_not_plain(draft, mirror):
    check_asks(draft(mirror / "fischer2015/fischer2015.h5ad"), "replicate", "design", "batch")
    for sheet in ("samples.csv", "samples_controls_in_one_batch.csv"):
        drafted = draft(mirror / "zelezniak2018/proteins.csv.gz", mirror / "zelezniak2018" / sheet)
        assert "cannot run" in drafted[1] and "of 98 perturbations without controls" in drafted[1]


@pytest.mark.system
def test_a_real_screen_at_high_moi(draft, mirror):
    settings, _ = draft(mirror / "gasperini2019/gasperini2019.h5ad")
    expected = {"moi": "high", "control": ["non-targeting"], "strata": ["batch"]}
    assert {key: settings.get(key) for key in expected} == expected
