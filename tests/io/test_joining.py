import anndata as ad
import numpy as np
import pandas as pd
import pytest
from matrix_files import barcodes, opened

from signrate.errors import InputError


@pytest.fixture
def join(tmp_path):
    def join(table, ids=("AA-1", "CC-1", "GG-1"), id=None, obs=None, **settings):
        (tmp_path / "l.csv").write_text(table if isinstance(table, str) else table.to_csv())
        data = ad.AnnData(np.ones((len(ids), 1)), pd.DataFrame(obs, index=list(map(str, ids))))
        labels = {"path": tmp_path / "l.csv", "id": id}
        data = {settings.pop("donor"): data} if "donor" in settings else data
        return opened(data, labels=labels, perturbation="drug", **settings)

    return join


def drugs(screen):
    return screen.obs["drug"].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "cell,drug\nGG-1,b\nAA-1,007\nTT-1,c\n",
        "DRUG,cell\nb,GG\n007,AA\n007,AA\nc,TT\nd,\n",
        "drug\nGG.1,b\nAA.1,007\nTT.1,c\n",
    ],
)
def test_labels_follow_ids_and_the_rest_is_reported(join, text):
    screen = join(text)
    assert drugs(screen) == ["007", np.nan, "b"]
    assert "stay unlabelled, such as 'CC-1'" in screen.notes[0]
    assert "such as 'TT" in screen.notes[1]


@pytest.mark.parametrize(
    ("kind", "n_listed", "is_noted"), [("counts", 5, False), ("bulk", 5, True), ("bulk", 9, False)]
)
def test_spare_rows_are_noted_only_if_a_few_samples_seem_lost(join, kind, n_listed, is_noted):
    table = pd.DataFrame({"drug": "a"}, [f"s{n}" for n in range(n_listed)])
    notes = join(table, table.index[:4], kind=kind).notes
    assert ["not in the data, such as 's4'" in note for note in notes] == [True] * is_noted


@pytest.mark.parametrize(
    ("own", "theirs"),
    [
        ("{bases}", "{bases}-1"),
        ("{bases}-1", "{bases}-2"),
        ("{bases}-1", "{bases}-1_1"),
        ("{bases}-1", "{bases}.1"),
        ("{bases}-1", "CAT_{bases}-1"),
        ("D1_{bases}", "{bases}-1"),
        ("plate1-{n}", "plate1-{n}"),
        ("plate1-{n}-1", "plate1-{n}"),
        ("plate1-{n}", "plate1.{n}"),
        ("{n}-a", "X{n}.a"),
        ("B{n:02}", "B{n}"),
    ],
)
def test_respelled_ids_are_joined(join, own, theirs):
    names = [{"bases": bases, "n": n} for n, bases in enumerate(barcodes(30))]
    table = pd.DataFrame({"plate": "plate1", "id": [theirs.format(**name) for name in names]})
    table["drug"] = [f"d{n}" for n in range(30)]
    screen = join(table[::-1].reset_index(drop=True), [own.format(**name) for name in names])
    assert drugs(screen) == table["drug"].tolist()


@pytest.mark.parametrize("spelling", ["{}-{}", "{}-1_{}", "{}.{}"])
def test_a_lane_finds_its_own_rows_in_a_merged_table(join, spelling):
    """Lanes share a few barcodes by chance, and those must not decide the labels."""
    lanes = {1: barcodes(100)[:3] + barcodes(97, seed=1), 2: barcodes(100)}
    table = pd.DataFrame(
        [(spelling.format(bases, lane), f"lane{lane}") for lane in lanes for bases in lanes[lane]],
        columns=["cell", "drug"],
    )
    for lane, own in lanes.items():
        assert set(drugs(join(table, [f"{bases}-1" for bases in own]))) == {f"lane{lane}"}


def test_one_lane_s_table_leaves_the_other_lanes_unlabelled(join):
    first, second = barcodes(100), barcodes(100)[:3] + barcodes(97, seed=1)
    ids = [f"{bases}-1" for bases in first] + [f"{bases}-2" for bases in second]
    for cell in (first, [f"{bases}-1_1" for bases in first]):
        assert drugs(join(pd.DataFrame({"cell": cell, "drug": "a"}), ids)) == (
            ["a"] * 100 + [np.nan] * 100
        )


@pytest.mark.parametrize("n_labelled", [40, 25])
def test_numbered_cells_are_not_joined_by_row_numbers(join, n_labelled):
    table = pd.DataFrame({"cell": range(40), "drug": [f"d{n % 3}" for n in range(40)]})
    saved = table.tail(n_labelled).sort_values("drug").reset_index(drop=True)
    with pytest.raises(InputError, match=r"columns '', 'cell' all fit.*id: cell"):
        join(saved, range(40))
    found = drugs(join(saved, range(40), "cell"))
    assert found[-n_labelled:] == table["drug"].tolist()[-n_labelled:]
    assert drugs(join(table[["drug"]][::-1], range(40))) == table["drug"].tolist()


def test_numbered_cells_are_joined_by_their_column_of_barcodes(join):
    table = pd.DataFrame({"cell": ["z", "x", "y"], "drug": ["c", "a", "b"]})
    for named in (None, "cell", {"barcode": "cell"}):
        assert drugs(join(table, range(3), named, {"barcode": list("xyz")})) == list("abc")


WELLS = {"Metadata_Plate": [1, 1, 2, 2], "Metadata_Well": ["A01", "A02"] * 2, "drug": "old"}
IMAGES = (
    "Image,File,Well_DAPI,Plate_DAPI,Replicate,Drug\n"
    "1,a.tif,A2,2,2,d\n2,b.tif,A2,2,2,d\n3,c.tif,A1,2,2,c\n4,d.tif,A1,1,1,a\n5,e.tif,A2,1,1,b\n"
)


@pytest.mark.parametrize(
    "named",
    [
        None,
        ["Plate_DAPI", "Well_DAPI"],
        {"Metadata_Plate": "Plate_DAPI", "Metadata_Well": "Well_DAPI"},
    ],
)
def test_wells_are_joined_by_plate_and_well(join, named):
    screen = join(IMAGES, range(1, 5), named, WELLS, kind="profiles")
    assert drugs(screen) == list("abcd")
    assert screen.obs["replicate"].tolist() == list("1122")
    assert "File" not in screen.obs
    assert "left out: 'Image', 'File'" in screen.notes[0]
    assert len(screen.notes) == 1 + (named is None)


def test_one_plate_map_serves_every_plate(join):
    table = pd.DataFrame({"well": ["A02", "A01", "A03", "A04"], "drug": list("bacd")})
    screen = join(table, range(4), obs=WELLS, kind="profiles")
    assert drugs(screen) == list("abab")
    assert "joined as if by `id: {Metadata_Well: well}`" in screen.notes[0]


def test_one_plate_finds_its_wells_in_a_table_of_all_plates(join):
    table = "plate,well,drug\n1,A01,a\n1,A02,b\n2,A01,c\n2,A02,d\n"
    assert drugs(join(table, ["A01", "A02"], obs={"plate": 2}, kind="profiles")) == list("cd")
    with pytest.raises(InputError, match="only 0 ids match"):
        join(table, range(2), obs={"plate": 3, "well": ["A01", "A02"]}, kind="profiles")


def test_one_table_for_several_replicates(join):
    text = "cell,donor,drug\nAA-1,1,a\nAA-1,2,b\n"
    assert drugs(join(text, ["AA-1"], replicate="donor", donor="2")) == ["b"]
    with pytest.raises(InputError, match="names used in `path`"):
        join(text, replicate="donor", donor="D2")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("cell,drug\nAA,a\nCC,b\nAA,c\n", {}, "'AA' is listed twice, in rows 2 and 4.*'drug'"),
        ("cell,drug\nAA-2,a\n", {}, "only 0 ids match.*'AA-2'.*'AA-1'"),
        ("cell,drug\nAA,a\n", {"ids": ["AA-1", "AA-2"]}, "only 0 ids match"),
        ("cell,drug\nAA,a\n", {"id": "cells"}, "Did you mean 'cell'"),
        ("cell,drug\nAA,a\n", {"id": ["cell", "drug"]}, "as a mapping"),
        (
            "cell,drug\n" + "".join(f"c{n},a\n" for n in range(97, 200)),
            {"ids": [f"c{n}" for n in range(100)]},
            "only 3 ids match",
        ),
    ],
    ids=range(6),
)
def test_unsafe_joins_are_refused(join, text, options, message):
    with pytest.raises(InputError, match=message):
        join(text, **options)


def test_the_wells_of_a_real_image_screen_are_labelled_unaided(mirror):
    folder = mirror / "ljosa2013"
    wells = pd.read_csv(folder / "ljosa_jbiomolscreen_2013_per_well_mean.csv.gz", usecols=[0, 1])
    data = ad.AnnData(np.ones((len(wells), 1)), wells.set_axis(wells.index.astype(str)))
    images = folder / "BBBC021_v1_image.csv.gz"
    screen = opened(data, kind="profiles", labels=images, perturbation="Image_Metadata_Compound")
    obs = screen.obs
    assert "Image_Metadata_Well: Image_Metadata_Well_DAPI}" in screen.notes[-1]
    keys = [f"{name}_DAPI" for name in wells]
    expected = pd.read_csv(images).groupby(keys).first().loc[pd.MultiIndex.from_frame(wells)]
    assert obs["Image_Metadata_Compound"].tolist() == expected["Image_Metadata_Compound"].tolist()
    assert obs["replicate"].astype(int).tolist() == expected["Replicate"].tolist()


@pytest.mark.parametrize("sizes", [(100, 100), (20, 180)])
def test_an_unfiltered_matrix_is_not_given_the_first_lane_of_a_merged_table(join, sizes):
    droplets = barcodes(1000)
    lanes = zip(droplets[:200], np.repeat([1, 2], sizes), strict=True)
    cells = [f"{bases}-{lane}" for bases, lane in lanes]
    table, ids = pd.DataFrame({"cell": cells, "drug": "a"}), [f"{one}-1" for one in droplets]
    with pytest.raises(InputError, match=r"several samples, such as '\*-1', '\*-2'.*filtered"):
        join(table, ids)
    assert drugs(join(table[sizes[0] :], ids)).count("a") == sizes[1]
