"""The defaults on real screens, judged by data that they did not see."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import signrate as sr

PAPALEXI = {"perturbation": "perturbation", "control": "non-targeting", "normalize": "total_umis"}


def hits_and_recurrence(result, held_out):
    """Count the hits, and the share whose sign a perturbation-by-gene table has too."""
    hits = result.hits[result.hits["certified"]]
    values = held_out.stack().reindex(list(zip(hits["perturbation"], hits["gene"], strict=True)))
    known = values.notna().to_numpy()
    return len(hits), np.mean(np.sign(values[known]).to_numpy() == hits["sign"][known])


def means(data, rows, column):
    return data[rows].to_df().groupby(data.obs.loc[rows, column].astype(str).to_numpy()).mean()


@pytest.fixture(scope="module")
def papalexi(mirror):
    data = ad.read_h5ad(mirror / "papalexi2021/papalexi2021.h5ad")
    z = sr.rank_test(data, replicate="replicate", **PAPALEXI)
    return data, {
        name: means(z, z.obs["replicate"] == name, "perturbation") for name in ("rep_2", "rep_3")
    }


def test_papalexi_from_two_replicates(papalexi):
    data, z = papalexi
    result = sr.analyze(data, **PAPALEXI, unit="cell", keep={"replicate": ["rep_1", "rep_2"]})
    count, recurring = hits_and_recurrence(result, z["rep_3"])
    assert count >= 200 and recurring >= 0.96
    own = result.perturbation("STAT1").set_index("gene").loc["STAT1"]
    assert own["certified"] and own["effect"] == pytest.approx(-2.3, abs=0.15)
    assert (result.headline["discoveries"], round(result.headline["rsp"], 2)) == (226, 0.96)
    paper = sr.analyze(data, **PAPALEXI, validation="paper", keep={"replicate": ["rep_1", "rep_2"]})
    assert (paper.headline["discoveries"], round(paper.headline["rsp"], 3)) == (158, 0.975)
    assert sr.analyze(data, **PAPALEXI, unit="cell").n_hits > 1.2 * count


def test_papalexi_from_one_replicate_by_guide(papalexi):
    data, z = papalexi
    result = sr.analyze(data, **PAPALEXI, guide="guide", keep={"replicate": "rep_1"})
    count, recurring = hits_and_recurrence(result, z["rep_2"] + z["rep_3"])
    assert count >= 140 and recurring >= 0.96
    assert (result.ranking["own_effect"].dropna() < 0).sum() == 9


def test_fischer_from_two_batches(mirror):
    data = ad.read_h5ad(mirror / "fischer2015/fischer2015.h5ad")
    keep = {"design": "dsRNA1", "batch": ["b1", "b2"]}
    result = sr.analyze(data, kind="scores", perturbation="target", replicate="batch", keep=keep)
    others = (data.obs["design"] == "dsRNA1") & ~data.obs["batch"].isin(keep["batch"])
    count, recurring = hits_and_recurrence(result, means(data, others, "target"))
    assert count >= 3400 and recurring >= 0.95


def test_rohban_gives_a_short_list_and_the_same_agreement_as_ever(mirror):
    keep = {"pert_type": "trt_oe", "replicate": ["X1", "X2"]}
    path = mirror / "rohban2017/rohban2017_level4.h5ad"
    result = sr.analyze(path, kind="scores", perturbation="pert_id", keep=keep)
    data = ad.read_h5ad(path)
    count, recurring = hits_and_recurrence(
        result, means(data, data.obs["replicate"] == "X3", "pert_id")
    )
    assert 10 <= count <= 100 and recurring >= 0.9
    assert (result.headline["discoveries"], round(result.headline["rsp"], 3)) == (11_382, 0.513)


@pytest.mark.parametrize(("plate", "control"), [(2, "DMSO"), (1, "Drug control")])
def test_driad_from_two_wells_of_each_treatment(mirror, tmp_path, plate, control):
    path = mirror / f"rodriguez2021/DGE{plate}-counts.csv.gz"
    sheet = pd.read_csv(mirror / f"rodriguez2021/DGE{plate}-meta.csv", dtype=str, na_filter=False)
    names, is_control = sheet["Drug"] + " / " + sheet["Concentration"], sheet["Drug"] == control
    turn = names.groupby(names).cumcount()
    sheet[is_control | (turn < 2)].to_csv(tmp_path / "wells.csv", index=False)
    labels = {"perturbation": ["Drug", "Concentration"], "control": control}
    result = sr.analyze(path, kind="bulk", labels=tmp_path / "wells.csv", **labels)

    counts = pd.read_csv(path, index_col=0)
    logs = np.log2(1e6 * counts / counts.sum() + 5).T.loc[sheet["Well"], ~counts.index.duplicated()]
    third = (~is_control & (turn == 2)).to_numpy()
    changes = (logs[third] - logs[is_control.to_numpy()].mean()).set_axis(names[third])
    count, recurring = hits_and_recurrence(result, changes)
    assert count >= 4000 and recurring >= 0.95


@pytest.mark.parametrize("control", [[], ["LacZ", "luciferase", "EGFP"]])
def test_hap1_finds_the_essential_genes(mirror, control):
    folder = mirror / "hart2017"
    result = sr.analyze(
        folder / "reads_hap1.txt", kind="guides", reference="HAP1_T0", control=control
    )
    hits = result.hits[result.hits["certified"]].set_index("perturbation")["sign"]
    essential, others = (
        pd.read_csv(folder / name, sep="\t")["GENE"] for name in ("CEGv2.txt", "NEGv1.txt")
    )
    assert (hits[hits.index.isin(essential)] < 0).sum() >= 550
    assert hits.index.isin(others).sum() <= (6 if control else 10)
    assert hits[["TSC1", "TSC2"]].tolist() == [1, 1]


def test_bbbc021_from_two_replicates(mirror):
    folder = mirror / "ljosa2013"
    settings = {
        "kind": "profiles",
        "labels": folder / "BBBC021_v1_image.csv.gz",
        "perturbation": ["Image_Metadata_Compound", "Image_Metadata_Concentration"],
        "control": "DMSO",
        "replicate": "Replicate",
    }
    path = folder / "ljosa_jbiomolscreen_2013_per_well_mean.csv.gz"
    every = sr.analyze(path, **settings).scores
    result = sr.analyze(path, **settings, keep={"Replicate": [1, 2]})
    count, recurring = hits_and_recurrence(
        result, pd.DataFrame(every.z[2], every.names, every.genes.index)
    )
    assert count >= 5000 and recurring >= 0.98


@pytest.fixture(scope="module")
def yeast(mirror):
    counts = pd.read_csv(mirror / "schurch2016/counts.tsv.gz", sep="\t", index_col=0).iloc[:-5].T
    samples = pd.read_csv(mirror / "schurch2016/samples.tsv", sep="\t", index_col=0)
    return counts, samples[samples["quality"] == "good"].groupby("strain").groups


def compare_cultures(counts, treated, controls):
    obs = pd.DataFrame(
        {"strain": ["mutant"] * len(treated) + ["WT"] * len(controls)}, [*treated, *controls]
    )
    return sr.analyze(
        ad.AnnData(counts.loc[obs.index], obs), kind="bulk", perturbation="strain", control="WT"
    )


def test_yeast_from_eight_cultures_a_side(yeast):
    counts, cultures = yeast
    logs = np.log2(counts + 1)
    logs = logs.sub((logs - logs.mean()).median(axis=1), axis=0)
    change = logs.loc[cultures["Snf2"][8:]].mean() - logs.loc[cultures["WT"][8:]].mean()
    result = compare_cultures(counts, cultures["Snf2"][:8], cultures["WT"][:8])
    count, recurring = hits_and_recurrence(result, change.to_frame("mutant").T)
    assert count >= 2000 and recurring >= 0.99


def test_wild_type_against_itself_seldom_has_a_hit(yeast):
    counts, cultures = yeast
    rng = np.random.default_rng(0)
    splits = (rng.permutation(cultures["WT"]) for _ in range(40))
    assert sum(compare_cultures(counts, own[:8], own[8:16]).n_hits > 0 for own in splits) <= 2
