"""The trials of error_rates.py: known effects, planted in real measurements of one condition.

Samples get their labels at random, so that nothing else differs. Counts are changed by dropping
reads, which keeps their noise real.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from evidence_screens import CONTROL, driad_table, driad_wells, mirror, papalexi, rohban, yeast
from numpy.random import Generator

FEATURES = 2000
DOSES = (0.1, 1.0, 10.0, 100.0)


@dataclass(frozen=True)
class Planted:
    """A screen, and the true effect that its settings ask about, by drug and feature."""

    data: ad.AnnData
    settings: dict[str, Any]
    truth: pd.DataFrame
    model: np.ndarray | None = None
    """limma's design matrix, whose first columns are the drugs' tested terms."""


@dataclass(frozen=True)
class Noise:
    """Samples by features, and the range of the effects to plant: log2 changes, or spreads."""

    kind: str
    values: np.ndarray
    sizes: tuple[float, float]

    def draw(self, rng: Generator, samples: int, features: int = FEATURES) -> np.ndarray:
        columns = rng.permutation(self.values.shape[1])[:features]
        return self.values[rng.choice(len(self.values), samples, replace=False)][:, columns]

    def changed(self, rng: Generator, values: np.ndarray, changes: np.ndarray) -> np.ndarray:
        if self.kind in ("bulk", "counts"):
            return rng.binomial(values, np.exp2(changes - changes.max(axis=0).clip(0)))
        return values + changes


# Real noise


@cache
def cultures(strain: str = "Snf2") -> Noise:
    counts, strains = yeast()
    return Noise("bulk", counts.loc[counts.mean(axis=1) >= 20, strains[strain]].T.values, (0.5, 2))


@cache
def driad_noise() -> pd.DataFrame:
    """Return plate 2's wells of ordinary depth, on the genes that it measures well."""
    counts = driad_table(2).T
    totals = counts.sum(axis=1)
    return counts.loc[totals > totals.median() / 3, counts.mean() >= 10]


def vehicle_wells() -> Noise:
    wells = driad_noise().index.intersection(driad_wells(2).query("Drug == @CONTROL").index)
    return Noise("bulk", driad_noise().loc[wells].to_numpy(), (1, 3))


@cache
def proteomes(sample_type: str = "Wild Type") -> Noise:
    """Zelezniak's 12 wild-type cultures, or 33 runs of one mixture, in typical spreads."""
    levels = pd.read_csv(mirror("zelezniak2018/proteins.csv.gz"), index_col=0).T
    types = pd.read_csv(mirror("zelezniak2018/samples.csv"), index_col=0)["type"]
    levels = levels.loc[types.index[types == sample_type]]
    return Noise("profiles", (levels / levels.std().median()).to_numpy(), (2, 6))


mixtures = partial(proteomes, "Standard Mix")


# Labels and effects


def drug_names(drugs: int) -> list[str]:
    return [f"drug {number}" for number in range(drugs)]


def sheet_of(drugs: int, each: int, controls: int) -> pd.DataFrame:
    return pd.DataFrame({"perturbation": drug_names(drugs) * each + [CONTROL] * controls})


def members(sheet: pd.DataFrame) -> np.ndarray:
    """Mark each sample's drug: samples by drugs."""
    drugs = drug_names(len(set(sheet["perturbation"]) - {CONTROL}))
    return (sheet["perturbation"].to_numpy(str)[:, None] == np.array(drugs)).astype(float)


def effects(rng: Generator, rows: int, features: int, share: float, noise: Noise) -> np.ndarray:
    """Give a `share` of the pairs an effect, up or down."""
    count, planted = round(share * rows * features), np.zeros(rows * features)
    sizes = rng.uniform(*noise.sizes, count) * rng.choice([-1, 1], count)
    planted[rng.choice(len(planted), count, replace=False)] = sizes
    return planted.reshape(rows, features)


def planted(
    noise: Noise,
    values: np.ndarray,
    sheet: pd.DataFrame,
    truth: np.ndarray,
    terms: list[np.ndarray],
    **settings: Any,
) -> Planted:
    """Wrap up a screen. The `terms` of its linear model start with the tested ones."""
    genes = pd.Index([f"gene {number}" for number in range(values.shape[1])])
    data = ad.AnnData(values, sheet.rename("sample {}".format), pd.DataFrame(index=genes))
    settings = {"kind": noise.kind, "perturbation": "perturbation", **settings}
    if noise.kind != "scores":
        settings["control"], terms = CONTROL, [*terms, np.ones(len(values))]
    model = None if noise.kind == "counts" else np.column_stack(terms).astype(float)
    return Planted(data, settings, pd.DataFrame(truth, drug_names(len(truth)), genes), model)


# Drugs against their controls


def groups(
    source: Callable[[], Noise],
    each: int,
    controls: int,
    rng: Generator,
    share: float,
    drugs: int = 1,
    features: int = FEATURES,
    flaw: Callable[[Generator, np.ndarray, np.ndarray], np.ndarray] | None = None,
) -> Planted:
    noise, sheet = source(), sheet_of(drugs, each, controls)
    values, treated = noise.draw(rng, len(sheet), features), members(sheet)
    truth = effects(rng, drugs, values.shape[1], share, noise)
    values = noise.changed(rng, values, treated @ truth)
    if flaw is not None:
        values = flaw(rng, values, treated.any(axis=1))
    return planted(noise, values, sheet, truth, [treated])


def missing_values(rng: Generator, values: np.ndarray, treated: np.ndarray) -> np.ndarray:
    """Lose about a sixth of the values, most often the low ones, as a mass spectrometer does."""
    ranks = pd.Series(values.ravel()).rank(pct=True).to_numpy().reshape(values.shape)
    return np.where(rng.random(values.shape) < 0.5 * (1 - ranks) ** 2, np.nan, values)


def shallow_treated(rng: Generator, counts: np.ndarray, treated: np.ndarray) -> np.ndarray:
    return rng.binomial(counts, np.where(treated, 0.25, 1)[:, None])


def wild_sample(rng: Generator, counts: np.ndarray, treated: np.ndarray) -> np.ndarray:
    """Scatter the genes of one treated sample by up to two-fold, each way."""
    counts = counts.copy()
    counts[0] = rng.binomial(counts[0], np.exp2(rng.uniform(-2, 0, counts.shape[1])))
    return counts


def paired_donors(donors: int, rng: Generator, share: float) -> Planted:
    """Each donor is two wells of one of DRIAD's treatments, so donors really differ."""
    wells = driad_wells(2).reindex(driad_noise().index).dropna(subset="perturbation")
    sets = [own for own in wells.groupby("perturbation").groups.values() if len(own) > 1]
    pairs = [rng.choice(sets[n], 2, replace=False) for n in rng.permutation(len(sets))[:donors]]
    noise = replace(vehicle_wells(), values=driad_noise().loc[np.transpose(pairs).ravel()].values)
    values = noise.values[:, rng.permutation(noise.values.shape[1])[:FEATURES]]
    sheet = sheet_of(1, donors, donors).assign(donor=[f"d{n}" for n in range(donors)] * 2)
    truth = effects(rng, 1, FEATURES, share, noise)
    values = noise.changed(rng, values, members(sheet) @ truth)
    terms = [members(sheet), pd.get_dummies(sheet["donor"], drop_first=True).to_numpy()]
    return planted(noise, values, sheet, truth, terms, replicate="donor")


def plate_scores(replicates: int, rng: Generator, share: float) -> Planted:
    """Shuffle the wells of Rohban's plates, whose scores have very heavy tails."""
    drugs, plates = 100, rng.permutation(list(rohban()))[:replicates]
    genes = rng.permutation(rohban()["X1"].shape[1])[:200]
    values = np.vstack([rng.permutation(rohban()[name].values)[:drugs, genes] for name in plates])
    noise, sheet = Noise("scores", values, (4, 8)), sheet_of(drugs, replicates, 0)
    sheet["replicate"] = np.repeat(plates, drugs)
    truth = effects(rng, drugs, len(genes), share, noise)
    values = noise.changed(rng, values, members(sheet) @ truth)
    return planted(noise, values, sheet, truth, [members(sheet)])


# Single cells


@cache
def control_cells(screen: str) -> list[np.ndarray]:
    """Return the counts of each replicate's untreated cells."""
    if screen == "Zhao":
        data = ad.read_h5ad(mirror("zhao2021/zhao2021.h5ad"))
        replicates = data.obs["patient_id"][data.obs["condition"] == "ctrl"]
    else:
        data = papalexi()
        replicates = data.obs["replicate"][data.obs["perturbation"] == CONTROL]
    return [
        data[own.index].X.toarray().astype(int)
        for _, own in replicates.groupby(replicates, observed=True)
    ]


def pooled_cells(
    screen: str, replicates: int, rng: Generator, share: float, one_sided: bool = False
) -> Planted:
    """If `one_sided`, half the targets only lower genes, which raises the others' shares."""
    pools, targets = control_cells(screen), 8
    sheet = sheet_of(targets, 40, 180)
    chosen = rng.permutation(len(pools))[:replicates]
    counts = np.vstack([rng.permutation(pools[number])[: len(sheet)] for number in chosen])
    sheet = pd.concat([sheet.assign(replicate=f"r{n}") for n in chosen], ignore_index=True)
    noise = Noise("counts", counts, (0.5, 2))
    truth = effects(rng, targets, counts.shape[1], share, noise)
    if one_sided:
        truth = -np.abs(truth) * (np.arange(targets) % 2)[:, None]
    counts = noise.changed(rng, counts, members(sheet) @ truth)
    return planted(noise, counts, sheet, truth, [], unit="cell", normalize="total")


# Further questions


def two_strains(drugs: int, rng: Generator, share: float) -> Planted:
    """Drugs act alike in Snf2 and wild-type cultures, apart from the planted interactions."""
    sheet, noise = sheet_of(drugs, 3, 3), cultures()
    pools = [rng.permutation(cultures(name).values)[: len(sheet)] for name in ("Snf2", "WT")]
    values = np.vstack(pools)[:, rng.permutation(noise.values.shape[1])[:FEATURES]]
    return interaction(noise, values, sheet, rng, share)


def two_groups(source: Callable[[], Noise], drugs: int, rng: Generator, share: float) -> Planted:
    sheet = sheet_of(drugs, 3, 3)
    return interaction(source(), source().draw(rng, 2 * len(sheet)), sheet, rng, share)


def interaction(
    noise: Noise, values: np.ndarray, half: pd.DataFrame, rng: Generator, share: float
) -> Planted:
    sheet = pd.concat([half.assign(genotype=name) for name in ("KO", "WT")], ignore_index=True)
    treated, mutant = members(sheet), (sheet[["genotype"]] == "KO").to_numpy()
    common, truth = (
        effects(rng, treated.shape[1], values.shape[1], own, noise) for own in (0.1, share)
    )
    values = noise.changed(rng, values, treated @ common + (treated * mutant) @ truth)
    terms = [treated * mutant, treated, mutant]
    return planted(noise, values, sheet, truth, terms, interaction={"genotype": ["KO", "WT"]})


def confounded(source: Callable[[], Noise], drugs: int, rng: Generator, share: float) -> Planted:
    """Sex and age each move a tenth of the features. The treated are older, and more often male."""
    noise, sheet = source(), sheet_of(drugs, 6, 6)
    treated = members(sheet)
    male = np.r_[np.repeat([1, 1, 1, 1, 0, 0], drugs), [1, 1, 0, 0, 0, 0]]
    age = rng.normal(50, 10, len(sheet)).round(1) + 8 * treated.any(axis=1)
    sheet = sheet.assign(sex=np.where(male, "male", "female"), age=age)
    covariates, values = np.column_stack([male, (age - 50) / 30]), noise.draw(rng, len(sheet))
    truth = effects(rng, drugs, values.shape[1], share, noise)
    changes = treated @ truth + covariates @ effects(rng, 2, values.shape[1], 0.1, noise)
    values = noise.changed(rng, values, changes)
    return planted(noise, values, sheet, truth, [treated, covariates], covariates=["sex", "age"])


def dose_series(source: Callable[[], Noise], drugs: int, rng: Generator, share: float) -> Planted:
    """Two wells a dose. A tenth of the pairs change alike at every dose, which is no trend."""
    noise, sheet = source(), sheet_of(drugs, 2 * len(DOSES), 4)
    sheet["dose"] = np.r_[np.repeat(DOSES, 2 * drugs), np.zeros(4)]
    treated, values = members(sheet), noise.draw(rng, len(sheet))
    climb = np.searchsorted(DOSES, sheet[["dose"]]) / (len(DOSES) - 1)
    flat, truth = (effects(rng, drugs, values.shape[1], own, noise) for own in (0.1, share))
    values = noise.changed(rng, values, treated @ flat + (treated * climb) @ truth)
    return planted(noise, values, sheet, truth, [treated * climb, treated], trend="dose")


Maker = Callable[[Generator, float], Planted]
NULL, FEW, MANY = 0.0, 0.005, 0.1

# Each design, and the shares of the pairs that get an effect.
DESIGNS: dict[str, tuple[Maker, tuple[float, ...]]] = {
    "Snf2 cultures, 2 v 2": (partial(groups, cultures, 2, 2), (NULL, MANY)),
    "Snf2 cultures, 3 v 3": (partial(groups, cultures, 3, 3), (NULL, FEW, MANY)),
    "Snf2 cultures, 2 v 6": (partial(groups, cultures, 2, 6), (NULL, MANY)),
    "Snf2 cultures, 2 drugs": (partial(groups, cultures, 3, 3, drugs=2), (NULL, MANY)),
    "Snf2 cultures, 5 drugs": (partial(groups, cultures, 2, 4, drugs=5), (NULL, FEW, MANY)),
    "Snf2 cultures, one wild": (partial(groups, cultures, 4, 4, flaw=wild_sample), (NULL, MANY)),
    "DRIAD wells, 2 v 2": (partial(groups, vehicle_wells, 2, 2), (NULL, MANY)),
    "DRIAD wells, 3 drugs": (partial(groups, vehicle_wells, 2, 4, drugs=3), (NULL, MANY)),
    "DRIAD wells, unequal depth": (
        partial(groups, vehicle_wells, 4, 4, flaw=shallow_treated),
        (NULL, MANY),
    ),
    "DRIAD wells, 4 paired donors": (partial(paired_donors, 4), (NULL, MANY)),
    "Proteomes, 3 v 3": (partial(groups, proteomes, 3, 3), (NULL, MANY)),
    "Proteomes, 20 features": (partial(groups, proteomes, 4, 4, features=20), (NULL, MANY)),
    "Proteomes, missing values": (
        partial(groups, proteomes, 4, 4, flaw=missing_values),
        (NULL, MANY),
    ),
    "Rohban's scores, 2 plates": (partial(plate_scores, 2), (NULL, MANY)),
    "Rohban's scores, 3 plates": (partial(plate_scores, 3), (NULL, FEW)),
    "Zhao's cells, 3 patients": (partial(pooled_cells, "Zhao", 3), (NULL, MANY)),
    "Papalexi's cells, one-sided": (partial(pooled_cells, "Papalexi", 2, one_sided=True), (1 / 6,)),
    "Interaction, bulk": (partial(two_strains, 1), (NULL, MANY)),
    "Interaction, bulk, 4 drugs": (partial(two_strains, 4), (NULL, MANY)),
    "Interaction, profiles": (partial(two_groups, mixtures, 2), (NULL, MANY)),
    "Covariates, bulk": (partial(confounded, cultures, 1), (NULL, MANY)),
    "Covariates, profiles": (partial(confounded, mixtures, 3), (NULL, MANY)),
    "Trend, bulk": (partial(dose_series, cultures, 1), (NULL, MANY)),
    "Trend, profiles": (partial(dose_series, mixtures, 3), (NULL, MANY)),
}
