"""Nearest neighbours against brute force, known classes and shared noise."""

from itertools import permutations

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from kinds import guides
from scipy import stats

from signrate import analyze
from signrate.studies import neighbours as module
from signrate.studies.neighbours import neighbours


def in_classes(replicates=3, drugs=24, genes=80):
    """Simulate drugs at two doses, where those whose numbers differ by six act alike."""
    rng = np.random.default_rng(0)
    effects = np.repeat(rng.normal(size=(6, genes))[np.arange(drugs) % 6], 2, axis=0)
    z = effects + rng.normal(size=(replicates, *effects.shape))
    obs = pd.MultiIndex.from_product(
        [range(replicates), range(drugs), [1, 10]], names=["replicate", "drug", "dose"]
    ).to_frame(index=False)
    data = ad.AnnData(z.reshape(-1, genes), obs.rename(index=str).astype(str))
    return analyze(data[1:].copy(), kind="scores", perturbation=["drug", "dose"]).scores


def drugs_of(table):
    names = (table[name].astype(str) for name in ("perturbation", "neighbour"))
    return [column.str.split(" / ").str[0].astype(int) for column in names]


def test_similarity_takes_its_covariance_from_different_replicates():
    scores = in_classes()
    table = neighbours(scores)
    assert len(table) == 5 * 48 and list(table["rank"][:6]) == [1, 2, 3, 4, 5, 1]
    differences = scores.z[0] - scores.z[1]
    sizes = np.abs(differences - np.nanmedian(differences, axis=0))[1:]
    z = scores.z / (sizes.sum(axis=0) + np.median(sizes.mean(axis=0)))
    for row in table.iloc[::40].itertuples():
        one, other = (z[:, scores.names.index(name)] for name in row[1:3])
        each = [np.corrcoef(one[a], other[b])[0, 1] for a, b in permutations(range(3), 2)]
        spreads = [np.nanmean(stats.zscore(z, axis=1), axis=0).std() for z in (one, other)]
        assert row.similarity == pytest.approx(np.nanmean(each) / np.prod(spreads), abs=1e-5)
    drug, neighbour = drugs_of(table)
    assert (drug != neighbour).all() and (drug % 6 == neighbour % 6).all()


def test_a_large_screen_is_searched_among_its_clearest_rows_and_genes(monkeypatch):
    monkeypatch.setattr(module, "_MOST_GENES", 50)
    monkeypatch.setattr(module, "_MOST_CANDIDATES", 40)
    table = neighbours(in_classes(drugs=60)).query("rank == 1")
    drug, neighbour = drugs_of(table)
    assert len(table) == 120 and table["neighbour"].nunique() <= 40
    assert np.mean(drug % 6 == neighbour % 6) > 0.8


@pytest.mark.parametrize("columns", [["drug", "replicate"], ["drug"]], ids=["declared", "split"])
def test_shared_controls_make_no_likeness(columns):
    names = [*(f"d{number}" for number in range(15)), *["DMSO"] * 3]
    obs = pd.DataFrame({"drug": names * 3, "replicate": np.repeat(list("abc"), len(names))})
    values = np.random.default_rng(1).normal(size=(len(obs), 2000))
    data = ad.AnnData(values, obs[columns].rename(index=str))
    scores = analyze(data, kind="profiles", perturbation="drug", control="DMSO").scores
    assert np.median(np.corrcoef(scores.z.mean(axis=0))) > 0.2
    assert neighbours(scores)["similarity"].median() < 0.1


def test_one_readout_gives_an_empty_table():
    table, settings, _ = guides(0, active=1, targets=200)
    found = neighbours(analyze(table, **settings).scores)
    assert found.empty and list(found) == ["perturbation", "neighbour", "rank", "similarity"]


def test_neighbours_in_bbbc021_share_a_mechanism(mirror):
    folder = mirror / "ljosa2013"
    scores = analyze(
        folder / "ljosa_jbiomolscreen_2013_per_well_mean.csv.gz",
        labels=folder / "BBBC021_v1_image.csv.gz",
        kind="profiles",
        perturbation=["Image_Metadata_Compound", "Image_Metadata_Concentration"],
        control="DMSO",
        replicate="Replicate",
    ).scores
    known = pd.read_csv(folder / "BBBC021_v1_moa.csv").groupby("compound")["moa"].first()
    compounds = scores.perturbations.iloc[:, 0].to_numpy(str)
    mechanism = pd.Series(known[compounds].to_numpy(), scores.names)
    plain = np.corrcoef(np.nan_to_num(np.nanmean(scores.z, axis=0)))
    plain[compounds[:, None] == compounds] = -1
    by_correlation = np.mean(mechanism.to_numpy() == mechanism.to_numpy()[plain.argmax(axis=1)])
    nearest = neighbours(scores).query("rank == 1")
    own, theirs = (mechanism[list(nearest[name])].to_numpy() for name in nearest.columns[:2])
    assert len(nearest) == 103 and np.mean(own == theirs) >= by_correlation - 0.05
