"""Simulated tables in the layouts of programs for RNA-seq and proteomics."""

import numpy as np
import pandas as pd
import pytest
from matrix_files import opened, values_of

from signrate.errors import InputError
from signrate.io.files import input_files
from signrate.io.formats import announced_kind
from signrate.settings import Settings

SAMPLES = ["ctl-1", "ctl-10", "drug-1", "drug-2"]
GENES = [f"g{n}" for n in range(20)]
COUNTS = pd.DataFrame(np.random.default_rng(0).integers(1, 3000, (20, 4)), GENES, SAMPLES)


@pytest.fixture
def design(tmp_path):
    sheet = pd.DataFrame({"n": [1, 10, 3, 2], "sample": SAMPLES, "drug": list("ccdd")})
    sheet[::-1].to_csv(tmp_path / "samples.tsv", sep="\t", index=False)
    return {"labels": tmp_path / "samples.tsv", "perturbation": "drug"}


def text(header=True, **columns):
    return pd.DataFrame(columns).to_csv(sep="\t", index=False, header=header)


def star(counts, shares):
    summary = "".join(f"N_{name}\t9\t90000\t9\n" for name in ("unmapped", "noFeature"))
    columns = {f"c{n}": (counts * share).astype(int) for n, share in enumerate(shares)}
    return summary + text(False, gene=GENES, **columns)


def feature_counts(counts):
    places = {"Chr": "1;1", "Start": "5;9", "End": "7;20", "Strand": "+;+", "Length": 15}
    return "# Program:featureCounts\n" + text(Geneid=GENES, **places, **{"Aligned.out.bam": counts})


FOLDERS = {
    "STAR, reverse": ("{}ReadsPerGene.out.tab", lambda n: star(n, [1.1, 0.02, 1])),
    "STAR, forward": ("{}/ReadsPerGene.out.tab", lambda n: star(n, [1.1, 1, 0.02])),
    "STAR, unstranded": ("{}_ReadsPerGene.out.tab", lambda n: star(n, [1, 0.5, 0.5])),
    "salmon": (
        "{}_quant/quant.sf",
        lambda n: text(Name=GENES, Length=9, EffectiveLength=7.5, TPM=n / 3, NumReads=n * 1.0),
    ),
    "kallisto": (
        "{}/abundance.tsv",
        lambda n: text(target_id=GENES, length=9, eff_length=7.5, est_counts=n, tpm=n / 3),
    ),
    "RSEM": (
        "{}.genes.results",
        lambda n: text(gene_id=GENES, length=9, expected_count=n, TPM=n / 3, FPKM=n / 7),
    ),
    "featureCounts": ("{}.txt", feature_counts),
    "HTSeq": ("{}.counts", lambda n: text(False, gene=GENES, n=n) + "__no_feature\t7\n"),
    "a column of counts": ("{}.tsv", lambda n: text(gene=GENES, count=n)),
}


def write_folder(folder, name, content):
    for sample, counts in COUNTS.items():
        path = folder / name.format(sample)
        path.parent.mkdir(exist_ok=True)
        path.write_text(content(counts))


@pytest.mark.parametrize("program", FOLDERS)
def test_a_folder_with_a_file_for_each_sample(tmp_path, design, program):
    write_folder(tmp_path, *FOLDERS[program])
    (tmp_path / "Log.final.out").write_text("a\t1\nb\t2\nStarted on |\tDec 03\n")
    assert announced_kind(tmp_path) == "bulk"
    screen = opened(tmp_path, kind="bulk", **design)
    found = pd.DataFrame(values_of(screen).T, screen.var.index, screen.obs["sample"].tolist())
    pd.testing.assert_frame_equal(
        found[SAMPLES], COUNTS, check_dtype=False, check_index_type=False, check_column_type=False
    )
    assert screen.obs["drug"].tolist() == list("ccdd")
    assert len(input_files(Settings.read({"path": tmp_path, "kind": "bulk"}))) == 4
    with pytest.raises(InputError, match="Set `kind: bulk`"):
        opened(tmp_path)


def test_an_unclear_strand_is_asked_for(tmp_path, design):
    write_folder(tmp_path, "{}.ReadsPerGene.out.tab", lambda n: star(n, [1.4, 0.4, 1]))
    with pytest.raises(InputError, match=r"29% of the reads.*`measurements: unstranded`"):
        opened(tmp_path, kind="bulk", **design)
    screen = opened(tmp_path, kind="bulk", measurements="stranded_second", **design)
    np.testing.assert_array_equal(values_of(screen), COUNTS.T)


@pytest.mark.parametrize(
    ("extra", "message"), [("ctl-1_L002", "row 5 fits both"), ("drug-3", "only 0 ids match")]
)
def test_a_file_without_its_own_row_in_the_sheet_is_refused(tmp_path, design, extra, message):
    write_folder(tmp_path, *FOLDERS["HTSeq"])
    (tmp_path / f"{extra}.counts").write_text(text(False, gene=GENES, n=5))
    with pytest.raises(InputError, match=message):
        opened(tmp_path, kind="bulk", **design)


def named(pattern, missing, factor=1):
    values = (COUNTS * factor).astype(object)
    values.iloc[0, 0] = missing
    return {pattern.format(sample): values[sample].to_numpy() for sample in SAMPLES}


SYMBOLS = [gene.upper() for gene in GENES]
PROTEINS = {
    "DIA-NN": {"Protein.Group": GENES, "Genes": SYMBOLS, "N.Sequences": 3}
    | named("D:\\ctl-1\\2024_{}.raw", None),
    "MaxQuant": {"Protein IDs": GENES, "Gene names": SYMBOLS, "Score": 9.5, "Intensity": 7}
    | named("Intensity {}", 0, 2)
    | named("LFQ intensity {}", 0),
    "MaxQuant, through R": {"Protein.IDs": GENES, "Gene.names": SYMBOLS}
    | named("LFQ.intensity.{}", 0),
    "FragPipe": {"Protein": "sp", "Protein ID": GENES, "Gene": SYMBOLS, "Protein Length": 90}
    | named("{} Intensity", 0, 2)
    | named("{} Unique MaxLFQ Intensity", 0, 3)
    | named("{} MaxLFQ Intensity", 0),
    "Spectronaut": {"PG.ProteinGroups": GENES, "PG.Genes": SYMBOLS}
    | named("[1] {}.raw.PG.Qvalue", 0, 0.0001)
    | named("[1] {}.raw.PG.Quantity", "Filtered"),
}


@pytest.mark.parametrize("program", PROTEINS)
def test_a_table_of_proteins_gives_log_intensities(tmp_path, design, program):
    (path := tmp_path / "proteins.txt").write_text(text(**PROTEINS[program]))
    assert announced_kind(path) == "profiles"
    screen = opened(path, kind="profiles", **design)
    expected = np.log2(COUNTS.T.to_numpy())
    expected[0, 0] = np.nan
    np.testing.assert_allclose(values_of(screen), expected, rtol=1e-6)
    assert screen.obs["drug"].to_dict() == dict(zip(SAMPLES, "ccdd", strict=True))
    assert screen.var["symbol"].to_dict() == dict(zip(GENES, SYMBOLS, strict=True))
    assert screen.log_intensities
    assert program.split(",")[0] in screen.notes[0]
    with pytest.raises(InputError, match="Set `kind: profiles`"):
        opened(path, kind="bulk", **design)


def test_maxquants_decoys_are_left_out_and_its_other_values_can_be_chosen(design):
    table = pd.DataFrame(PROTEINS["MaxQuant"]).assign(Reverse=["+"] + [None] * 19)
    screen = opened(table, kind="profiles", measurements="Intensity *", normalize=None, **design)
    np.testing.assert_array_equal(values_of(screen), 2 * COUNTS[1:].T)
    assert "1 row that MaxQuant marks in 'Reverse'" in screen.notes[1]
    assert not screen.log_intensities


def test_other_tables_with_a_programs_ids_announce_nothing(tmp_path):
    (path := tmp_path / "t.tsv").write_text("Protein.Group\tGenes\tlogFC\nP1\tA\t0.5\n")
    assert announced_kind(path) is None
    path.write_text("Run\tProtein.Group\tPrecursor.Id\tPG.MaxLFQ\na\tP1\tAAK2\t5\n")
    with pytest.raises(InputError, match=r"Give report.pg_matrix.tsv"):
        announced_kind(path)
