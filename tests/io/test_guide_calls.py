import anndata as ad
import numpy as np
import pandas as pd
import pytest
from matrix_files import cells, opened, write_tenx_folder, write_tenx_hdf5

from signrate.errors import InputError
from signrate.io.files import input_files
from signrate.settings import Settings

CALLS = ["id4", "id9", "id4|id9", "id4"]
REFERENCE = (
    "id,name,read,pattern,sequence,feature_type,target_gene_id,target_gene_name\n"
    "id4,first,R2,(BC),ACGT,CRISPR Guide Capture,ENSG1,STAT1\n"
    "id9,second,R2,(BC),TTGT,CRISPR Guide Capture,Non-Targeting,Non-Targeting\n"
)
TARGETS = ["STAT1", "Non-Targeting", np.nan, "STAT1", np.nan]


def write_outs(folder, seed=0, hdf5=True):
    data = cells(5, seed)
    if hdf5:
        targets = ["", "", "", "", "STAT1", "", "", "", "", "Non-Targeting"]
        write_tenx_hdf5(folder / "filtered_feature_bc_matrix.h5", data, target_gene_name=targets)
    else:
        write_tenx_folder(folder / "filtered_feature_bc_matrix", data)
        (folder / "feature_reference.csv").write_text(REFERENCE)
    calls = {"cell_barcode": data.obs_names[:4], "num_features": [1, 1, 2, 1]}
    calls |= {"feature_call": CALLS, "num_umis": ["9", "9", "9|8", "7"]}
    (folder / "crispr_analysis").mkdir()
    path = folder / "crispr_analysis" / "protospacer_calls_per_cell.csv"
    pd.DataFrame(calls)[::-1].to_csv(path, index=False)
    return path


@pytest.mark.parametrize("hdf5", [True, False])
def test_an_outs_folder_is_read_as_it_comes(tmp_path, hdf5):
    calls = write_outs(tmp_path / "outs", hdf5=hdf5)
    screen = opened(tmp_path)
    assert screen.obs["guide"].tolist() == ["id4", "id9", np.nan, "id4", np.nan]
    assert screen.obs["target"].tolist() == TARGETS
    assert screen.var["symbol"].tolist() == list("ABCDEFGH")
    assert (screen.skipped, screen.notes) == ([("cells", "several guides", 1)], [])
    assert str(calls) in input_files(Settings(path=str(tmp_path)))


def test_lanes_are_stacked_under_the_names_asked_for(tmp_path):
    lanes = [tmp_path / "lane1", tmp_path / "lane2"]
    for seed, lane in enumerate(lanes):
        write_outs(lane, seed)
    screen = opened(lanes, guide="sgRNA", perturbation="knockout", strata="file")
    assert screen.obs["knockout"].tolist() == TARGETS * 2
    assert screen.obs["sgRNA"].notna().sum() == 6
    assert screen.obs["file"].tolist() == [str(lane) for lane in lanes for _ in range(5)]
    assert screen.skipped == [("cells", "several guides", 2)]


def with_guides(*guides, genes=("A",), **columns):
    obs = pd.DataFrame({"guide": guides, **columns}, [f"c{n}" for n in range(len(guides))])
    return ad.AnnData(np.ones((len(obs), len(genes))), obs, pd.DataFrame(index=list(genes)))


def test_targets_are_read_from_the_names_of_guides():
    names = dict.fromkeys(["STAT1_2", "STAT1-sg2", "sgSTAT1_2", "STAT1g2", "sgSTAT1"], "STAT1")
    names |= {"NKX2-1": "NKX2-1", "NKX2-1_3": "NKX2-1", "Atg5": "Atg5", "Atg5g1": "Atg5"}
    names |= {"Non-Targeting-12": "Non-Targeting", "NTC1": "NTC1", "sgk1_2": "sgk1"}
    data = with_guides(*names, genes=["NKX2-1", "Atg5", "sgk1"])
    assert opened(data).obs["target"].tolist() == list(names.values())
    assert list(data.obs) == ["guide"]


@pytest.mark.parametrize(("control", "label"), [("NT", "NT"), ("NT*", "NT"), ("NT_*", "NT_1")])
def test_controls_can_be_asked_for_by_target_or_by_guide(control, label):
    screen = opened(with_guides("NT_1", "A_1"), guide="guide", control=control)
    assert screen.obs["target"].tolist() == [label, "A"]


def test_cells_with_several_guides_lose_their_given_target_too():
    data = with_guides("a1", "b1", "a1|b1", target=["A", "B", "A"])
    assert opened(data, guide="guide").obs["target"].tolist() == ["A", "B", np.nan]


def test_combinations_that_a_user_has_labelled_are_kept():
    data = with_guides("a|b", "a|c", "a", pair=["A+B", "A+C", "A"])
    assert opened(data, perturbation="pair").obs.equals(data.obs)


def test_unclear_guides_that_nobody_asked_for_do_not_stop_a_first_look():
    assert list(opened(with_guides("ACGT", "TTGA")).obs) == ["guide"]


def test_constructs_with_two_guides_are_one_perturbation():
    data = with_guides("a1|a2", "b1|b2", "a1|a2", target=["A", "B", "A"])
    assert opened(data, guide="guide").obs["target"].tolist() == ["A", "B", "A"]


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (with_guides("A_1|B_1", "A_1|B_2", "A_1"), {}, "2 of the 3 cells .* high MOI"),
        (with_guides("ACGT", "TTGA"), {}, "cannot be told .*`feature_reference`"),
        (with_guides("guide_1", "guide_2"), {}, "cannot be told"),
        (with_guides("A_1", target="A"), {"perturbation": "targte"}, "Did you mean 'target'"),
        (with_guides("A_1", "B_1"), {"feature_reference": "r.csv"}, "such as 'first'.*'A_1'"),
    ],
)
def test_unclear_guides_are_refused(data, settings, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.csv").write_text(REFERENCE)
    with pytest.raises(InputError, match=message):
        opened(data, guide="guide", **settings)


def test_the_targets_of_a_real_screen_follow_from_its_guides(mirror):
    data = ad.read_h5ad(mirror / "papalexi2021" / "papalexi2021.h5ad")
    published = data.obs.pop("perturbation")
    pairs = pd.crosstab(opened(data, guide="guide").obs["target"], published) > 0
    assert (pairs.sum(axis=0) == 1).all()
    assert (pairs.sum(axis=1) == 1).all()


@pytest.mark.parametrize("call", ["A_1;B_1", "A_1, B_1", "Doublet", "unassigned", "Negative"])
def test_a_call_that_is_no_single_guide_makes_no_target(call):
    screen = opened(with_guides("A_1", "B_1", call), guide="guide")
    assert screen.obs["target"].tolist() == ["A", "B", np.nan]
    assert [count for _, _, count in screen.skipped] == [1]


def test_cells_without_a_guide_can_be_the_controls():
    data = with_guides("A_1", "B_1", "Negative")
    assert opened(data, guide="guide", control="Negative").obs["target"].iloc[2] == "Negative"
    data.obs["target"] = ["A", "B", "ctl"]
    assert opened(data, guide="guide", control="ctl").obs["target"].iloc[2] == "ctl"


def test_guides_that_cell_ranger_ignores_are_not_pooled_as_a_target(tmp_path):
    write_outs(tmp_path, hdf5=False)
    (tmp_path / "feature_reference.csv").write_text(REFERENCE.replace("STAT1", "Ignore"))
    screen = opened(tmp_path)
    assert screen.obs["target"].dropna().tolist() == ["Non-Targeting"]
    assert ("cells", "the guide has no target", 2) in screen.skipped


def test_cell_ranger_multi_points_to_its_samples(tmp_path):
    write_outs(tmp_path / "outs/per_sample_outs/s1/count")
    with pytest.raises(InputError, match=r"cellranger multi.*per_sample_outs/s1"):
        opened(tmp_path / "outs")
    assert opened(tmp_path / "outs/per_sample_outs/s1").obs["target"].tolist() == TARGETS
