import numpy as np
import pandas as pd
import pytest

from signrate.errors import InputError
from signrate.io import open_screen
from signrate.settings import Settings

SAMPLES = ["1-ctl", "1-ctl_b", "drug_1", "drug_10"]
COUNTS = pd.DataFrame(
    np.random.default_rng(0).integers(0, 3000, (30, 4)), [f"g{n}" for n in range(30)], SAMPLES
).rename_axis("gene")
SHEET = pd.DataFrame({"n": [4, 3, 2, 1], "sample": SAMPLES, "drug": ["c", "c", "x", "y"]})[::-1]
UNASSIGNED = ["__no_feature", "__ambiguous", "__alignment_not_unique"]


def values_of(screen):
    values = screen.matrix.dense(*(np.arange(size) for size in screen.matrix.shape))
    return pd.DataFrame(values, screen.obs.index, screen.var.index)


@pytest.fixture
def read(tmp_path):
    def read(data, kind, sheet=None, **settings):
        if isinstance(data, str):
            (tmp_path / "t.txt").write_text(data)
            data = tmp_path / "t.txt"
        if sheet is not None:
            sheet.to_csv(tmp_path / "sheet.csv")
            settings["labels"] = tmp_path / "sheet.csv"
        return open_screen(data, Settings.read({"kind": kind, **settings}))

    return read


def check_counts(screen):
    np.testing.assert_array_equal(values_of(screen), COUNTS.T)
    assert screen.var.index.tolist() == COUNTS.index.tolist()
    assert screen.obs["drug"].tolist() == ["c", "c", "x", "y"]
    assert all("column" in note for note in screen.notes)  # They only say what was taken.


def feature_counts(paths):
    places = {"Chr": "1;1;1", "Start": 5, "End": "9;19;29", "Strand": "+;+;+", "Length": 1500}
    table = pd.concat([pd.DataFrame(places, COUNTS.index), COUNTS.set_axis(paths, axis=1)], axis=1)
    command = " ".join(f'"{word}"' for word in ["featureCounts", "-a", "a.gtf", *paths])
    text = table.rename_axis("Geneid").to_csv(sep="\t")
    return f"# Program:featureCounts v2.0.6; Command:{command} \n{text}"


BULK = {
    "plain": COUNTS.to_csv(),
    "from R": COUNTS.rename_axis(None).to_csv(sep=" ").lstrip(),
    "mangled by R": COUNTS.set_axis(["X1.ctl", "X1.ctl_b", *SAMPLES[2:]], axis=1).to_csv(),
    "row numbers": COUNTS.reset_index().to_csv(),
    "floats": COUNTS.astype(float).to_csv(sep=";", decimal=","),
    "transposed": COUNTS.T.to_csv(),
    "totals": COUNTS.assign(Total=1).to_csv() + "TOTAL,1,1,1,1,4\nSequenced in March\n",
    "HTSeq": COUNTS.reindex([*COUNTS.index, *UNASSIGNED], fill_value=9).to_csv(sep="\t"),
    "featureCounts": feature_counts([f"/run_1/{name}.sorted.bam" for name in SAMPLES]),
    "a folder each": feature_counts([f"star/{name}/Aligned.out.bam" for name in SAMPLES]),
    "a DataFrame": COUNTS,
    "a transposed DataFrame": COUNTS.T,
}


@pytest.mark.parametrize("form", BULK)
def test_every_form_of_bulk_counts_gives_the_same_screen(read, form):
    check_counts(read(BULK[form], "bulk", SHEET, perturbation="drug"))


def test_counts_that_carry_their_own_labels(read):
    table = COUNTS.T.assign(drug=["c", "c", "x", "y"], Plate=7)
    check_counts(read(table.to_csv(), "bulk", perturbation="drug"))


@pytest.mark.parametrize("symbols", [False, True])
@pytest.mark.parametrize("sheet_names_files", [False, True])
def test_a_file_from_htseq_for_each_sample(read, tmp_path, symbols, sheet_names_files):
    table = COUNTS.reindex([*COUNTS.index, *UNASSIGNED], fill_value=9)
    table["symbol"] = [*COUNTS.index.str.upper(), "", "", ""]
    for name in SAMPLES:
        columns = ["symbol", name] if symbols else [name]
        table[columns].to_csv(tmp_path / f"{name}.counts.txt", sep="\t", header=False)
    sheet = SHEET.assign(sample=SHEET["sample"] + ".counts.txt") if sheet_names_files else SHEET
    paths = [tmp_path / f"{name}.counts.txt" for name in SAMPLES]
    screen = read(paths, "bulk", sheet, perturbation="drug")
    check_counts(screen)
    assert not symbols or screen.var["symbol"].iloc[0] == "G0"


def test_annotations_and_repeated_genes(read):
    screen = read("id,gene_name,entrez_id,s,t\nA,a,7,1,2\nA,b,8,3,4\nA (2),c,9,5,6\n", "bulk")
    assert values_of(screen).loc["s"].to_dict() == {"A": 1, "A (3)": 3, "A (2)": 5}
    assert screen.obs.index.tolist() == ["s", "t"]
    assert screen.var["symbol"].tolist() == ["a", "b", "c"]
    assert "came up again" in screen.notes[1]


def test_genes_and_samples_may_be_numbers(read):
    screen = read(",1,2\n7157,5,6\n4609,7,8\n", "bulk")
    assert values_of(screen).to_dict("index") == {
        "1": {"7157": 5, "4609": 7},
        "2": {"7157": 6, "4609": 8},
    }


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("gene,a,b\nx,1,2\ny,n.d.,3\nz,4,5\n", "column 'a' .* row 3 has 'n.d.'"),
        ("gene,a,b\nx,1,2\ny,,3\n", "column 'a' needs a number in every row: row 3"),
        ("gene;a;b\nx;1.234;2\ny;17;3\n", "may mark thousands"),
        ("gene\ta\tb\nx\t1 234\t2\ny\t1 700\t3\n", "row 2 has '1 234'"),
        ("gene,a,a\nx,1,2\n", "several columns are called 'a'"),
        ("gene,a,b\n,1,2\n,3,4\n", "no row has both"),
        ("gene,a,b\nx,1,(2)\ny,3,(4)\n", "row 2 has '\\(2"),
        ("gene,name\nx,y\n", "no column of counts"),
        ("a,b,c\n1,2,3\n1,5,6\n2,5,6\n", "names no genes"),
        (COUNTS.reset_index(drop=True), "names no genes"),
    ],
    ids=range(10),
)
def test_bad_counts_are_refused(read, data, message):
    with pytest.raises(InputError, match=message):
        read(data, "bulk")


@pytest.mark.parametrize(
    ("header", "settings"),
    [
        ("sgRNA,Gene", {}),
        ("SEQUENCE,GENE", {}),
        ("oligo,locus", {}),
        ("gene,sgRNA", {"columns": {"guide": "gene", "target": "sgRNA"}}),
        ("oligo,locus", {"guide": "oligo", "perturbation": "locus"}),
        ("sgRNA,Gene", {"guide": "guide", "perturbation": "target"}),
    ],
)
def test_guide_counts(read, header, settings):
    text = (
        f"{header},day0,a\nB_1,B,239.0,1\nA_1,A,5,2\nA_2,A,6,3\nA_2,A,6,3\nA_2,B,6,3\nTotal,,1,1\n"
    )
    screen = read(text, "guides", **settings)
    assert values_of(screen).to_dict("list") == {"day0": [239, 5, 6, 6], "a": [1, 2, 3, 3]}
    assert screen.obs["guide"].tolist() == ["B_1", "A_1", "A_2", "A_2"]
    assert screen.obs["target"].tolist() == ["B", "A", "A", "B"]
    assert screen.skipped == [("guides", "a copy of an earlier row", 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sgRNA,a,b\nx,1,2\n", "say which columns"),
        ("sgRNA,gene,target,a\nx,A,e1,2\ny,A,e2,2\n", "one of 'gene', 'target'"),
        ("sgRNA,gene,a\nx,A,2\nx,A,3\n", "other counts.*row 3"),
        ("sgRNA,gene,a\nx,A,2\n,A,3\n", "name of a guide"),
    ],
)
def test_unclear_guide_tables_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, "guides")


@pytest.mark.parametrize("prefix", ["Metadata_", "Image_Metadata_", ""])
def test_labels_of_profiles_are_never_features(read, prefix):
    names = ",".join(prefix + name for name in ("Plate", "Well", "hours"))
    text = f"{names},ImageNumber,Area,note,Shape\n007,A01,6,1,1.5,x,NA\n007,A02,24,2,-2,,3\n"
    screen = read(text, "profiles", perturbation="hours", strata="Plate")
    np.testing.assert_array_equal(values_of(screen), [[1.5, np.nan], [-2, 3]])
    assert screen.var.index.tolist() == ["Area", "Shape"]
    assert screen.obs["Plate"].tolist() == ["007", "007"]
    assert screen.obs["hours"].tolist() == ["6", "24"]


@pytest.mark.parametrize("table", [COUNTS, COUNTS.T])
def test_profiles_with_a_sheet_may_lie_either_way(read, table):
    check_counts(read(table.to_csv(), "profiles", SHEET, perturbation="drug"))


@pytest.mark.parametrize(
    ("path", "labels", "kind", "perturbation", "shape"),
    [
        ("rodriguez2021/DGE2-counts.csv.gz", "DGE2-meta.csv", "bulk", "Drug", (384, 18218)),
        ("schurch2016/counts.tsv.gz", "samples.tsv", "bulk", "strain", (96, 7126)),
        ("hart2017/reads_hap1.txt", None, "guides", "target", (71090, 4)),
        (
            "ljosa2013/ljosa_jbiomolscreen_2013_per_well_mean.csv.gz",
            *("BBBC021_v1_image.csv.gz", "profiles", "Compound", (632, 510)),
        ),
    ],
)
def test_real_tables(read, mirror, path, labels, kind, perturbation, shape):
    path = mirror / path
    screen = read(path, kind, labels=labels and path.with_name(labels), perturbation=perturbation)
    raw = pd.read_csv(path, sep="," if ".csv" in path.name else "\t").select_dtypes("number")
    raw = raw.drop(columns=raw.filter(regex="_Parent_|_Object_Number").columns)
    expected = raw[: shape[1]].T if kind == "bulk" else raw
    assert screen.matrix.shape == shape
    np.testing.assert_allclose(values_of(screen), expected, rtol=1e-9)
    assert screen.obs[perturbation].notna().all()


def test_a_few_samples_in_rows_with_thousands_of_genes(read):
    genes = [f"g{n}" for n in range(1500)]
    counts = pd.DataFrame(np.random.default_rng(0).integers(0, 3000, (4, 1500)), SAMPLES, genes)
    text = counts.assign(plate="007").to_csv().replace("\n", "\n\n").replace(",", ", ")
    screen = read(text, "bulk", SHEET, perturbation="drug")
    pd.testing.assert_frame_equal(
        values_of(screen),
        counts,
        check_dtype=False,
        check_index_type=False,
        check_column_type=False,
    )
    assert screen.obs["drug"].tolist() == ["c", "c", "x", "y"]
    assert screen.obs["plate"].tolist() == ["007"] * 4
    with pytest.raises(InputError, match=r"column 'g7' .* row 4 has 'n\.d\.'"):
        read(counts.assign(g7=[1, 2, "n.d.", 4]).to_csv(), "bulk", SHEET, perturbation="drug")


def wells(**columns):
    """Simulated wells with two series of features."""
    values = np.random.default_rng(0).normal(size=(12, 6)).round(4)
    names = [f"{part}_{n}" for part in ("cells", "nuclei") for n in range(3)]
    return pd.DataFrame(values, columns=names).assign(drug=["c", "x"] * 6, **columns)


@pytest.mark.parametrize("name", ["Final conc. (nM)", "amount", "q7", "cells_dose"])
def test_a_dose_under_any_name_is_asked_about(read, name):
    text = wells(**{name: [0, 1, 0, 10] * 3}).to_csv(index=False)
    with pytest.raises(InputError, match=r"only a few values recur.*`ignore: "):
        read(text, "profiles", perturbation="drug")
    answers = [{}, {"perturbation": ["drug", name]}]
    answers += [{"perturbation": "drug", key: name} for key in ("ignore", "covariates", "trend")]
    for settings in answers:
        screen = read(text, "profiles", **settings)
        assert (name in screen.obs, len(screen.var)) == (True, 6)
    assert name in read(text, "profiles", perturbation="drug", measurements="*").var.index


def test_a_dose_beside_counts_is_not_taken_for_a_gene(read):
    table = COUNTS.T.assign(drug=list("ccxx"))
    table.insert(0, "Final conc. (nM)", [0, 0, 10, 10])
    with pytest.raises(InputError, match="only a few values recur in 'Final conc"):
        read(table, "bulk", perturbation="drug")


def test_measurements_are_chosen_by_name_or_pattern(read):
    table = wells(age=np.arange(12.5, 24), Cells_ImageNumber=range(12), time=range(12))
    screen = read(table, "profiles", measurements=["Cells_*", "nuclei_1", "time"])
    assert screen.var.index.tolist() == ["cells_0", "cells_1", "cells_2", "nuclei_1", "time"]
    np.testing.assert_allclose(values_of(screen), table[screen.var.index])
    assert not screen.notes
    assert "not among them: 'Cells_ImageNumber', 'time'" in read(table, "profiles").notes[0]
    assert {"drug", "age"} <= set(screen.obs)
    with pytest.raises(InputError, match=r"'nucleus_1', which fits no column.*'nuclei_1'"):
        read(table, "profiles", measurements="nucleus_1")


def test_chosen_columns_of_samples_find_their_ids_in_the_sheet(read):
    table = COUNTS.add_prefix("reads of ").join((COUNTS / 7).add_prefix("TPM of "))
    check_counts(read(table.to_csv(), "bulk", SHEET, perturbation="drug", measurements="reads *"))


def test_a_measurement_that_is_mostly_text_is_not_dropped_in_silence(read):
    text = wells(signal=["n.d."] * 8 + [1.5, 2.5, 3.5, 4.5]).to_csv(index=False)
    with pytest.raises(InputError, match=r"'signal' has both numbers and text.*ignore: \[signal"):
        read(text, "profiles", perturbation="drug")
    assert len(read(text, "profiles", perturbation="drug", ignore="signal").var) == 6


def test_points_that_mark_thousands_are_told_from_logarithms(read):
    dotted = COUNTS.map(lambda count: f"{count:,}".replace(",", "."))
    with pytest.raises(InputError, match="may mark thousands"):
        read(dotted.to_csv(sep=";"), "profiles", SHEET)
    logs = np.log2(COUNTS + 2).round(3)
    screen = read(logs.to_csv(float_format="%.3f"), "profiles", SHEET)
    np.testing.assert_allclose(values_of(screen), logs.T)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_bare_matrix_of_many_features_holds_log_intensities(read, transposed):
    logs = pd.DataFrame(np.random.default_rng(0).normal(20, 2, (60, 4)), columns=SAMPLES)
    logs = logs.rename(index="P{}".format)
    for table in (logs, 2**logs):
        screen = read(table.T if transposed else table, "profiles", SHEET)
        np.testing.assert_allclose(values_of(screen), logs.T)
        assert screen.log_intensities
    assert not read(logs.T.assign(drug="x"), "profiles").log_intensities


def test_a_sheet_that_lists_one_sample_in_place_of_another_is_refused(read):
    with pytest.raises(InputError, match="'1-ctl' is listed twice"):
        read(COUNTS, "bulk", SHEET.replace("drug_1", "1-ctl"))


def test_ids_are_found_in_stars_paths_and_in_rows_that_r_renamed(read):
    paths = [f"star/{name}Aligned.sortedByCoord.out.bam" for name in SAMPLES]
    check_counts(read(COUNTS.set_axis(paths, axis=1), "bulk", SHEET, perturbation="drug"))
    renamed = COUNTS.T.set_axis(["X1.ctl", "X1.ctl_b", "drug.1", "drug.10"])
    check_counts(read(renamed, "bulk", SHEET, perturbation="drug"))
