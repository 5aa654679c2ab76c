"""Find the undeclared columns that could pass for the treatment, and ask about them.

Labels alone cannot tell a batch from an annotation, so a name may excuse a column from the
question. A name never answers it.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import chdtri

from signrate.design import contrasts
from signrate.design.layout import Layout
from signrate.errors import InputError, listing
from signrate.guesses import are_positions, describes_treatment, is_named, is_untreated
from signrate.labels import as_labels, joined, likeness
from signrate.settings import Settings, config_line

_MOST_LABELS, _MOST_NUMBERS = 1000, 100  # More than this are names or measurements, not batches.
_MANY_TREATMENTS = 12  # So many are hardly each given a batch of their own.
_NO_ROLE: dict[str, object] = {"keep": {}, "drop": {}, "blocks": []}
_MOSTLY = 0.9
# Squared distances between shares of labels: as 58:42 from 42:58, and 70:30 from 30:70.
_SLIGHT_SKEW, _CLEAR_SKEW = 0.05, 0.3
_CHANCE = 0.01
_LEAST_CELLS = 10  # Fewer can share a label, or miss one, by chance.


class Confounded(NamedTuple):
    """A column that could pass for the treatment, and a perturbation that shows it.

    `lost` counts the perturbations that would have no controls if it were a stratum.
    """

    column: str
    example: str
    lost: int


def undeclared_columns(obs: pd.DataFrame, settings: Settings) -> list[str]:
    """List the columns that the settings give no role, the likeliest batches first."""
    # Filtering by a column, or relating perturbations by it, does not allow for it.
    declared = {*settings.ignore, *settings.model_copy(update=_NO_ROLE).label_columns()}
    names = [name for name in obs if isinstance(name, str) and name not in declared]
    return sorted(names, key=lambda name: not is_named(name, "plate"))


def labels_in(obs: pd.DataFrame, layout: Layout, column: str) -> pd.Categorical | None:
    """Return a column's labels of the layout's rows; None if it cannot be a batch or a sample."""
    values = obs[column]
    is_handling = is_named(column, "plate", "run")
    if is_named(column, "quality", "flag") and not is_handling:
        return None
    most = _MOST_NUMBERS if values.dtype.kind == "f" and not is_handling else _MOST_LABELS
    # The first rows show most measurements for what they are, and spare a pass over the rest.
    if values.dtype.kind == "f" and values.iloc[: 2 * most].nunique() > most:
        return None
    codes, distinct = pd.factorize(values.iloc[layout.rows.index], use_na_sentinel=False)
    if not 1 < len(distinct) <= min(most, 0.75 * len(codes)):
        return None
    labels = as_labels(pd.Series(np.asarray(distinct, object)), sort=False)
    return labels.add_categories("").fillna("").remove_unused_categories()[codes]


def treatments_of(obs: pd.DataFrame, layout: Layout, settings: Settings) -> np.ndarray:
    """Number each row's perturbation and its dose or group from 1, and the controls as 0."""
    rows = layout.rows.assign(level=contrasts.levels_of(obs, layout, settings))
    numbers = np.zeros(len(rows), int)
    treated = ~layout.is_control
    numbers[treated] = 1 + rows[treated].groupby(["perturbation", "level"]).ngroup()
    return numbers


def confounded_columns(
    obs: pd.DataFrame, layout: Layout, settings: Settings, wells: np.ndarray | None = None
) -> list[Confounded]:
    """List the undeclared columns whose labels differ between treated rows and their controls.

    Single cells that were treated in `wells` count as one row for each.
    """
    rows = layout.rows.assign(treatment=treatments_of(obs, layout, settings))
    allowed_for = [as_labels(obs[name]).codes[rows.index] for name in settings.covariates]
    are_cells, found = settings.kind == "counts", []
    for column in undeclared_columns(obs, settings):
        labels = None if is_excused(column, are_cells) else labels_in(obs, layout, column)
        if labels is None or any(follows(labels.codes, codes) for codes in allowed_for):
            continue
        if are_cells and obs[column].dtype.kind == "b" and not _is_batch(column):
            continue  # Of a cell, a flag tells how it turned out.
        table = rows.assign(label=labels.codes)
        by_well = wells is not None and follows(labels.codes, wells)
        if by_well:
            table = table[~pd.Series(wells).duplicated().to_numpy()]
        if _is_annotation(column, table, labels.categories, layout):
            continue
        shares = _Shares.of(table)
        skewed = shares.skewed_cells() if are_cells and not by_well else shares.skewed_wells()
        if are_cells and not _is_batch(column) and not by_well and shares.is_outcome(skewed):
            continue
        if skewed.any():
            worst = 1 + np.argmax(np.where(skewed, shares.distance, -1))
            number = rows.loc[rows["treatment"] == worst, "perturbation"].iloc[0]
            lowest = table.groupby(["stratum", "label"])["treatment"].transform("min")
            kept = table.loc[(lowest == 0) & (table["treatment"] > 0), "perturbation"].nunique()
            example = joined(layout.perturbations.iloc[[number]])[0]
            found.append(Confounded(column, example, len(layout.perturbations) - kept))
    return found


def refuse_confounded(
    obs: pd.DataFrame, layout: Layout, settings: Settings, wells: np.ndarray | None = None
) -> None:
    """Stop if an undeclared column could pass for the treatment, and give the line to add."""
    if not (found := confounded_columns(obs, layout, settings, wells)):
        return
    columns, lost = [each.column for each in found], max(each.lost for each in found)
    total = len(layout.perturbations)
    strata = config_line("strata", [*settings.strata, *columns])
    remedy = f"add {strata} to compare only within it"
    if lost == total:
        remedy = "the experiment needs controls that share it with the treated rows"
    elif lost:
        remedy += f", which leaves {lost:,} of {total:,} perturbations without controls"
    also = f" So could {listing(columns[1:])}." if columns[1:] else ""
    raise ConfoundedError(
        f"In {layout.source}, the column {columns[0]!r} could pass for the treatment: it differs "
        f"between {found[0].example!r} and its controls.{also} If it is a batch, or anything else "
        f"that can change the measurements, {remedy}. If it only describes the treatment or its "
        f"outcome, add {config_line('ignore', [*settings.ignore, *columns])}.",
        found,
    )


def refuse_undeclared_wells(obs: pd.DataFrame, layout: Layout, settings: Settings) -> None:
    """Stop before taking cells to be independent, if a column shows that they came in samples."""
    treatments = treatments_of(obs, layout, settings)
    for column in undeclared_columns(obs, settings):
        labels = None if is_excused(column, are_cells=True) else labels_in(obs, layout, column)
        if labels is None or not follows(treatments, labels.codes):
            continue
        of_controls = len(np.unique(labels.codes[layout.is_control]))
        if of_controls > 1 and len(labels.categories) - of_controls > treatments.max():
            raise InputError(
                f"In {layout.source}, the column {column!r} divides the cells of each treatment "
                f"into groups. If those are wells or samples, add {config_line('unit', [column])}, "
                "since the cells of one cannot confirm one another. If cells got their treatments "
                "independently, as in a pooled screen, add `unit: cell`."
            )


class ConfoundedError(InputError):
    """Holds the columns that were `found`, so that a draft can offer them."""

    def __init__(self, message: str, found: list[Confounded] | None = None) -> None:
        super().__init__(message)
        self.found = found or []


def follows(codes: np.ndarray, others: np.ndarray) -> bool:
    """Say whether rows that share one of `others` always share their code."""
    example = np.zeros(others.max() + 1, codes.dtype)
    example[others] = codes
    return bool((example[others] == codes).all())


def _is_batch(column: str) -> bool:
    """Say whether a name speaks of a batch. A file or a lane may as well hold one sample."""
    return is_named(column, "batch", "culture plate", "run", "time")


def is_excused(column: str, are_cells: bool) -> bool:
    """Say whether a name shows a column to describe the treatment, its place or its outcome."""
    # A cell's type or state is worked out from its counts, but a well's is chosen.
    if is_named(column, "outcome" if are_cells else "cluster"):
        return True
    return describes_treatment(column) and not _is_batch(column)


def _is_annotation(column: str, table: pd.DataFrame, names: pd.Index, layout: Layout) -> bool:
    """Say whether a column's labels name the treatments, their samples or their places."""
    if table["label"].nunique() > 0.75 * len(table):
        return True
    if _is_batch(column):
        return False
    is_control = (table["treatment"] == 0).to_numpy()
    of_controls = names[np.unique(table["label"][is_control])]
    of_treated = names[np.unique(table["label"][~is_control])]
    means_none = all(is_untreated(label, of_treated) for label in of_controls)
    if means_none or are_positions(column, names):
        return True
    if not follows(table["treatment"].to_numpy(), table["label"].to_numpy()):
        return False
    if is_named(column, "specimen", "file") or table["treatment"].max() >= _MANY_TREATMENTS:
        return not is_named(column, "lane") or is_named(column, "file")
    pairs = table[~is_control].drop_duplicates("label")
    treatments = layout.perturbations.iloc[pairs["perturbation"], 0]
    return all(
        likeness(treatment) in likeness(label)
        for treatment, label in zip(treatments, names[pairs["label"]], strict=True)
    )


class _Shares(NamedTuple):
    """Each treatment's shares of a column's labels, beside those of its own strata's controls.

    `chance` is the squared distance between the two that labelling at random would give.
    """

    own: np.ndarray
    controls: np.ndarray
    size: np.ndarray
    chance: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame) -> "_Shares":
        sizes = table.max() + 1

        def count(rows: pd.DataFrame, by: str, column: str) -> sparse.csr_array:
            places = (rows[by].to_numpy(), rows[column].to_numpy())
            return sparse.csr_array((np.ones(len(rows)), places), (sizes[by], sizes[column]))

        def shares(counts: sparse.csr_array) -> np.ndarray:
            return counts.toarray() / np.maximum(counts.sum(axis=1), 1)[:, None]

        treated, controls = table[table["treatment"] > 0], table[table["treatment"] == 0]
        visits = count(treated, "treatment", "stratum")[1:]
        size = visits.sum(axis=1)
        beside = count(controls, "stratum", "label")
        variety = 1 - (shares(count(table, "stratum", "label")) ** 2).sum(axis=1)
        spread = visits @ variety + visits.power(2) @ (variety / np.maximum(beside.sum(axis=1), 1))
        own = shares(count(treated, "treatment", "label")[1:])
        return cls(own, visits @ shares(beside) / size[:, None], size, spread / size**2)

    @property
    def distance(self) -> np.ndarray:
        return ((self.own - self.controls) ** 2).sum(axis=1)

    @property
    def _apart(self) -> np.ndarray:
        """Which treatments share no label with their controls."""
        return (self.own * self.controls).sum(axis=1) == 0

    def _beyond_chance(self, level: float) -> np.ndarray:
        """A stray row with a rare label is far from its controls, but is no evidence."""
        own_chance = (1 - (self.own**2).sum(axis=1)) / self.size
        times_chance = chdtri(1, level / len(self.size))
        return self.distance > times_chance * np.maximum(self.chance, own_chance)

    def skewed_wells(self) -> np.ndarray:
        """A few wells can only show a skew that is complete, or that many treatments have."""
        count = len(self.size)
        excess = self.distance.sum() / max(self.chance.mean(), 1e-12)
        together = excess > chdtri(count, 5 * _CHANCE / np.sqrt(count))
        nested = ((self.own.max(axis=1) == 1) & (self.size > 1)).mean() >= _MOSTLY
        clear = self.distance >= _CLEAR_SKEW
        return self._apart | (clear & (together or nested)) | (clear & self._beyond_chance(_CHANCE))

    def skewed_cells(self) -> np.ndarray:
        """Among many cells, even a slight skew makes hits."""
        is_skewed = (self.distance >= _SLIGHT_SKEW) & self._beyond_chance(_CHANCE / 10)
        return (self._apart | is_skewed) & (self.size >= _LEAST_CELLS)

    def is_outcome(self, skewed: np.ndarray) -> bool:
        """Say whether most treatments are spread as the controls are, and a few have moved."""
        absent = (self.controls * (self.own == 0)).sum(axis=1) * self.size >= _LEAST_CELLS
        return (skewed | absent).mean() <= 0.5 and not (skewed & self._apart).any()
