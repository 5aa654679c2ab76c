"""Gene sets: planted pathways in every kind, correlated noise, and GMT files as they come."""

import gzip

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from kinds import KINDS

import signrate as sr
from signrate.io import open_screen
from signrate.io.gmt import match_sets
from signrate.scoring import pipeline
from signrate.settings import Settings

GENES = pd.DataFrame(
    {"symbol": ["Stat1", "Irf1", "Jak2", "Myc"], "entrez_id": [20846, 16362, 16452, 17869]},
    [f"ENSMUSG0{number}.7" for number in range(4)],
)


def write_gmt(path, sets):
    lines = ["\t".join([name, "about it", *map(str, genes)]) for name, genes in sets.items()]
    path.write_text("\n".join(lines))
    return path


def in_pathways(seed, shift=0.0):
    """Simulate ten pathways of 20 genes that share half their noise; d0 to d2 raise the first."""
    rng = np.random.default_rng(seed)
    drugs = [f"d{number}" for number in range(30)] + ["DMSO"] * 12
    obs = pd.DataFrame({"drug": drugs * 3, "replicate": np.repeat(list("abc"), len(drugs))})
    values = rng.normal(size=(len(obs), 200)) + rng.normal(size=(len(obs), 10)).repeat(20, axis=1)
    values[obs["drug"].isin(drugs[:3]), :20] += shift
    data = ad.AnnData(values, obs.rename(index=str))
    sets = {f"pathway {n}": data.var_names[20 * n : 20 * n + 20] for n in range(10)}
    return data, {"kind": "profiles", "perturbation": "drug", "control": "DMSO"}, sets


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_finds_a_set_of_genes_that_truly_fall(kind, tmp_path):
    data, settings, truth = KINDS[kind](seed=0, active=1)
    truth = truth.T if kind == "guides" else truth
    name = (truth < 0).sum(axis=1).idxmax()
    falling, still = (truth.columns[truth.loc[name] == sign] for sign in (-1, 0))
    sets = {"falling": falling} | {f"still {n}": still[n::10][:8] for n in range(10)}
    result = sr.analyze(data, **settings, gene_sets=write_gmt(tmp_path / "sets.gmt", sets))
    table = result.tables()["gene_sets"].set_index(["perturbation", "gene_set"]).loc[name]
    found = table.loc["falling"]
    assert found["certified"] and found["sign"] == -1 and found["genes"] == len(falling)
    assert set(found["leading_genes"].split(", ")) <= set(falling) and table["certified"].sum() <= 2
    pairs = result.gene(name) if kind == "guides" else result.perturbation(name)
    own = pairs[pairs["perturbation" if kind == "guides" else "gene"].isin(falling)]
    # The genes of single cells differ widely in how well they are measured.
    tolerance = 0.4 if kind == "counts" else 0.15
    assert found["effect"] == pytest.approx(own["effect"].mean(), rel=tolerance)


def test_genes_that_vary_together_make_no_pathway(tmp_path):
    runs_with_hits = 0
    for seed in range(12):
        data, settings, sets = in_pathways(seed)
        result = sr.analyze(data, **settings, gene_sets=write_gmt(tmp_path / "sets.gmt", sets))
        runs_with_hits += result.tables()["gene_sets"]["certified"].any()
    as_if_independent = result.scores.z[:, :, :20].sum(axis=(0, 2)) / np.sqrt(60)
    assert np.abs(as_if_independent).max() > 5 and runs_with_hits <= 2


def test_a_finished_run_reopens_without_its_file(tmp_path):
    data, given, sets = in_pathways(0, shift=4)
    path = write_gmt(tmp_path / "sets.gmt", sets | {"tiny": ["0", "absent"]})
    in_memory = sr.analyze(data, **given, gene_sets=path)
    settings = Settings.read(given | {"gene_sets": path})
    pipeline.write_scores(pipeline.plan(open_screen(data, settings), settings), tmp_path / "s.h5ad")
    path.unlink()
    table = sr.load(tmp_path / "s.h5ad").tables()["gene_sets"]
    pd.testing.assert_frame_equal(table.astype(str), in_memory.tables()["gene_sets"].astype(str))
    assert set(table["perturbation"][:3]) == {"d0", "d1", "d2"} and table["certified"][:3].all()
    assert any("1 of 11 gene sets" in note for note in in_memory.scores.notes)


@pytest.mark.parametrize(
    "text",
    [
        "ifn\t\tSTAT1\tIRF1\tJAK2\tOAS1\n",
        "\ufeffifn\tna\t stat1\tirf1\tjak2\tSTAT1\t\t\r\n\t\t\r\n",
        'ifn\t"a, b"\t20846\t16362\t16452',
        "ifn\tna\tENSMUSG00\tENSMUSG01.2\tensmusg02",
    ],
)
def test_symbols_and_ids_match_however_they_are_saved(text, tmp_path):
    (tmp_path / "sets.gmt.gz").write_bytes(gzip.compress(text.encode()))
    sets = match_sets(tmp_path / "sets.gmt.gz", GENES)
    assert list(sets.names) == ["ifn"] and sets.members.toarray().ravel().tolist() == [1, 1, 1, 0]


def test_a_stray_quote_hides_no_set(tmp_path):
    (tmp_path / "sets.gmt").write_text('a\t"open\tSTAT1\tIRF1\tMYC\nb\tna\tSTAT1\tIRF1\tJAK2\n')
    assert list(match_sets(tmp_path / "sets.gmt", GENES).names) == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ifn\tna\tYAL001C\tYAL002W\tYAL003W", "names like 'YAL001C'.*the screen has '0'"),
        ("ifn,na,0,1,2", "separated by tabs"),
        ("", "holds no gene sets"),
        (None, "no such file"),
    ],
)
def test_a_file_that_matches_nothing_is_refused(text, message, tmp_path):
    data, settings, _ = in_pathways(0)
    if text is not None:
        (tmp_path / "sets.gmt").write_text(text)
    with pytest.raises(sr.InputError, match=message):
        sr.analyze(data, **settings, gene_sets=tmp_path / "sets.gmt")


def test_driads_drugs_move_the_expected_hallmarks(mirror):
    table = sr.analyze(
        mirror / "rodriguez2021/DGE2-counts.csv.gz",
        labels=mirror / "rodriguez2021/DGE2-meta.csv",
        kind="bulk",
        perturbation=["Drug", "Concentration"],
        control="DMSO",
        gene_sets=mirror / "gene-sets/h.all.v7.0.symbols.gmt",
    ).tables()["gene_sets"]
    signs = table[table["certified"]].set_index(["perturbation", "gene_set"])["sign"]
    assert signs["AZD1480 (dsRNAmi) / 10", "HALLMARK_INTERFERON_ALPHA_RESPONSE"] == 1
    assert signs["Dactolisib / 10", "HALLMARK_CHOLESTEROL_HOMEOSTASIS"] == -1
    assert signs["LY2090314 / 10", "HALLMARK_MYC_TARGETS_V2"] == 1
