"""Find the undeclared columns that could pass for the treatment, and ask about them.

Labels alone cannot tell a batch from an annotation, so a name may excuse a column from the
question. A name never answers it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import betainc, chdtri

from signrate.design.contrasts import treatments_of
from signrate.design.layout import Layout
from signrate.errors import InputError, listing
from signrate.guesses import (
    are_positions,
    describes_treatment,
    is_named,
    is_untreated,
    is_vehicle,
)
from signrate.labels import as_labels, as_numbers, joined, likeness
from signrate.settings import Settings, config_line

_MOST_LABELS, _MOST_NUMBERS = 1000, 100  # More than this are names or measurements, not batches.
_MOSTLY_DISTINCT = 0.75
# So many treatments are hardly each given a batch of their own, if it is called an id or a name;
# and the second number, whatever it is called.
_MANY_TREATMENTS, _VERY_MANY_TREATMENTS = 12, 100
_NO_ROLE: dict[str, object] = {"keep": {}, "drop": {}, "blocks": []}
_MOSTLY = 0.9
# Squared distances between shares of labels: as 58:42 from 42:58, and 70:30 from 30:70.
_SLIGHT_SKEW, _CLEAR_SKEW = 0.05, 0.3
_CHANCE, _UNUSUAL = 0.01, 0.05
_SLIGHT_GAP = 0.05  # Of a number, as a share of its mean: as a RIN of 8.6 from one of 9.4.
_MOST_LEVELS = 48  # Plates and batches are numbered too, but seldom so far.
_LEAST_CELLS = 10  # Fewer can share a label, or miss one, by chance.


def undeclared_columns(obs: pd.DataFrame, settings: Settings) -> list[str]:
    """List the columns that the settings give no role, the likeliest batches first."""
    # Filtering by a column, or relating perturbations by it, does not allow for it.
    declared = {*settings.ignore, *settings.model_copy(update=_NO_ROLE).label_columns()}
    names = [name for name in obs if isinstance(name, str) and name not in declared]
    return sorted(names, key=lambda name: not is_named(name, "plate"))


def undeclared_labels(
    obs: pd.DataFrame, layout: Layout, settings: Settings
) -> Iterator[tuple[str, pd.Categorical]]:
    """Yield each undeclared column that could name batches or samples, with the rows' labels."""
    for column in undeclared_columns(obs, settings):
        values, is_handling = obs[column], is_named(column, "plate", "run")
        if not is_handling and is_excused(column, settings):
            continue
        most = _MOST_NUMBERS if values.dtype.kind == "f" and not is_handling else _MOST_LABELS
        # The first rows show most measurements for what they are, and spare a pass over the rest.
        if values.dtype.kind == "f" and values.iloc[: 2 * most].nunique() > most:
            continue
        codes, distinct = pd.factorize(values.iloc[layout.rows.index], use_na_sentinel=False)
        if not 1 < len(distinct) <= min(most, _MOSTLY_DISTINCT * len(codes)):
            continue
        labels = as_labels(pd.Series(np.asarray(distinct, object)), sort=False)
        is_measured = is_named(column, "quality", "trait") and not is_handling
        # Two numbers, such as two read lengths, were chosen and not measured.
        if is_measured and len(distinct) > 2 and np.isfinite(as_numbers(labels.categories)).any():
            continue
        yield column, labels.add_categories("").fillna("").remove_unused_categories()[codes]


def is_excused(column: str, settings: Settings) -> bool:
    """Say whether a name shows a column to describe the treatment, its place or its outcome."""
    # A cell's type or state is worked out from its counts, but a well's is chosen.
    outcomes = ("outcome", "quality") if settings.kind == "counts" else ("cluster",)
    if is_named(column, "flag", *outcomes):
        return True
    return describes_treatment(column) and not _is_batch(column)


def refuse_confounded(
    obs: pd.DataFrame,
    layout: Layout,
    settings: Settings,
    wells: np.ndarray | None = None,
    is_harmless: Callable[[np.ndarray], bool] = lambda codes: False,
) -> None:
    """Stop if an undeclared column differs between treated rows and their controls.

    Single cells that were treated in `wells` count as one row for each. A skew that chance could
    give passes, if the measurements show that its column `is_harmless`.
    """
    rows = layout.rows.assign(treatment=treatments_of(obs, layout, settings))
    allowed_for = [as_labels(obs[name]).codes[rows.index] for name in settings.covariates]
    found = {}
    for column, labels in undeclared_labels(obs, layout, settings):
        if any(follows(labels.codes, codes) for codes in allowed_for):
            continue
        table = rows.assign(label=labels.codes)
        by_well = wells is not None and follows(labels.codes, wells)
        if by_well:
            table = table[~pd.Series(wells).duplicated().to_numpy()]
        by_cell = settings.kind == "counts" and not by_well
        may_be_outcome = by_cell and not _is_batch(column)
        is_flag = may_be_outcome and obs[column].dtype.kind == "b"
        if is_flag or _is_annotation(column, table, labels.categories, layout, settings):
            continue
        shares = _Shares.of(table)
        skewed = shares.skewed_cells() if by_cell else shares.skewed_wells()
        if not skewed.any() or (may_be_outcome and shares.is_outcome(skewed)):
            continue
        if (skewed & shares.beyond_chance(_CHANCE)).any() or not is_harmless(labels.codes):
            worst = 1 + np.argmax(np.where(skewed, shares.distance, -1))
            found[column] = table.assign(is_worst=table["treatment"] == worst)
    if found:
        raise _confounded_error(found, layout, settings)


def _confounded_error(
    found: dict[str, pd.DataFrame], layout: Layout, settings: Settings
) -> InputError:
    """Name the columns, and a perturbation that shows the first. Give the lines to add."""
    columns, total = list(found), len(layout.perturbations)
    first = found[columns[0]]
    example = joined(layout.perturbations.iloc[first.loc[first["is_worst"], "perturbation"]])[0]
    kept = total
    for table in found.values():
        has_controls = table.groupby(["stratum", "label"])["treatment"].transform("min") == 0
        tested = table[has_controls & (table["treatment"] > 0)]
        kept = min(kept, tested["perturbation"].nunique())
    remedy = f"add {config_line('strata', [*settings.strata, *columns])} to compare only within it"
    if not kept:
        remedy = "the experiment needs controls that share it with the treated rows"
    elif kept < total:
        remedy += f", which leaves {total - kept:,} of {total:,} perturbations without controls"
    if _divides_treatments(first["label"].to_numpy(), first["treatment"].to_numpy()):
        remedy += f". If it names samples with several rows, add {config_line('unit', columns[:1])}"
    also = f" So could {listing(columns[1:])}." if columns[1:] else ""
    return InputError(
        f"In {layout.source}, the column {columns[0]!r} could pass for the treatment: it differs "
        f"between {example!r} and its controls.{also} If it is a batch, or anything else "
        f"that can change the measurements, {remedy}. If it only describes the treatment or its "
        f"outcome, add {config_line('ignore', [*settings.ignore, *columns])}."
    )


def undeclared_numbers(
    obs: pd.DataFrame, layout: Layout, settings: Settings
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each undeclared column of many different numbers, such as ages, but for outcomes."""
    for column in undeclared_columns(obs, settings):
        is_trait = is_named(column, "trait")
        is_outcome = settings.kind == "counts" or is_named(column, "quality")
        if not is_trait and (is_outcome or is_excused(column, settings)):
            continue
        labels = as_labels(obs[column].iloc[layout.rows.index], sort=False)
        numbers = pd.Series(np.append(as_numbers(labels.categories), np.nan)[labels.codes])
        least = 2 if is_trait else min(len(numbers) / 2, _MOST_LEVELS)
        if numbers.notna().mean() >= _MOSTLY and numbers.nunique() > least:
            yield column, numbers.fillna(numbers.mean()).to_numpy()


def refuse_skewed_numbers(
    obs: pd.DataFrame,
    layout: Layout,
    settings: Settings,
    matters: Callable[[np.ndarray], bool] = lambda numbers: False,
) -> None:
    """Stop if a column's numbers differ between treatments, and by its name or effect it `matters`.

    Numbers that merely count the samples differ too, so that is not enough.
    """
    treatments, stratum = treatments_of(obs, layout, settings), layout.rows["stratum"].to_numpy()
    freedom = len(stratum) - len(np.unique(stratum)) - treatments.max()
    for column, numbers in undeclared_numbers(obs, layout, settings):
        before = numbers - pd.Series(numbers).groupby(stratum).transform("mean")
        after = before - before.groupby(treatments).transform("mean")
        left = min((after**2).sum() / (before**2).sum(), 1) if before.abs().max() > 1e-9 else 1
        chance = betainc(freedom / 2, treatments.max() / 2, left)  # An analysis of variance.
        is_large = (before - after).std() > _SLIGHT_GAP * abs(numbers.mean())
        is_known_to_matter = chance < _CHANCE / 2 and is_large and is_named(column, "trait")
        if is_known_to_matter or (chance < _UNUSUAL and matters(numbers)):
            raise InputError(
                f"In {layout.source}, the numbers in the column {column!r} differ between "
                "treatments, and could pass for their effects. If they can change the "
                "measurements, as age or RNA quality can, add "
                f"{config_line('covariates', [*settings.covariates, column])}. If they are an "
                f"outcome, add {config_line('ignore', [*settings.ignore, column])}."
            )


def refuse_undeclared_wells(obs: pd.DataFrame, layout: Layout, settings: Settings) -> None:
    """Stop before taking cells to be independent, if a column shows that they came in samples."""
    treatments = treatments_of(obs, layout, settings)
    for column, labels in undeclared_labels(obs, layout, settings):
        are_samples = is_named(column, "specimen") and follows(treatments, labels.codes)
        if are_samples or _divides_treatments(labels.codes, treatments):
            raise InputError(
                f"In {layout.source}, the column {column!r} puts the cells in groups of one "
                f"treatment. If those are wells or samples, add {config_line('unit', [column])}, "
                "since the cells of one cannot confirm one another. If cells got their treatments "
                "independently, as in a pooled screen, add `unit: cell`."
            )


def follows(codes: np.ndarray, others: np.ndarray) -> bool:
    """Say whether rows that share one of `others` always share their code."""
    example = np.zeros(others.max() + 1, codes.dtype)
    example[others] = codes
    return bool((example[others] == codes).all())


def _divides_treatments(codes: np.ndarray, treatments: np.ndarray) -> bool:
    """Say whether each label has one treatment, and controls and treatments have several labels."""
    if not follows(treatments, codes):
        return False
    of_controls, of_all = len(np.unique(codes[treatments == 0])), len(np.unique(codes))
    return bool(of_controls > 1 and of_all - of_controls > treatments.max())


def _is_batch(column: str) -> bool:
    """Say whether a name speaks of a batch. A file or a lane may as well hold one sample."""
    return is_named(column, "batch", "culture plate", "run", "time")


def _is_annotation(
    column: str, table: pd.DataFrame, names: pd.Index, layout: Layout, settings: Settings
) -> bool:
    """Say whether a column's labels name the treatments, their samples or their places."""
    treatments, codes = table["treatment"].to_numpy(), table["label"].to_numpy()
    if len(np.unique(codes)) > _MOSTLY_DISTINCT * len(table):
        return True
    if _is_batch(column):
        return False
    of_controls, of_treated = (
        names[np.unique(codes[rows])] for rows in (treatments == 0, treatments > 0)
    )
    if are_positions(column, names) or _means_untreated(
        column, of_controls, of_treated, layout, settings
    ):
        return True
    if not follows(treatments, codes) or (
        is_named(column, "lane") and not is_named(column, "file")
    ):
        return False
    # All the cells of a treatment can be one sample, but its wells or libraries cannot.
    could_be_samples = settings.kind == "counts" or not follows(codes, treatments)
    if is_named(column, "file") or (is_named(column, "specimen") and could_be_samples):
        return True
    is_synonym = is_named(column, "gene name") or settings.unit == ["cell"]
    if treatments.max() >= (_MANY_TREATMENTS if is_synonym else _VERY_MANY_TREATMENTS):
        return True
    pairs = table[treatments > 0].drop_duplicates("label")
    agents = layout.perturbations.iloc[pairs["perturbation"], 0]
    return all(
        likeness(agent) in likeness(label)
        for agent, label in zip(agents, names[pairs["label"]], strict=True)
    )


def _means_untreated(
    column: str, of_controls: pd.Index, of_treated: pd.Index, layout: Layout, settings: Settings
) -> bool:
    """Say whether a column only repeats that the controls got nothing."""
    if {likeness(label) for label in [*of_controls, *of_treated]} <= {"yes", "no", "true", "false"}:
        # 'frozen' answers another question than 'is_treated' or 'LPS' does.
        is_agent = likeness(column) in map(likeness, layout.perturbations.iloc[:, 0])
        return is_agent or is_named(column, "perturbation", "description")
    # A wild type is no drug's vehicle.
    if is_named(column, "genotype") and any(map(is_vehicle, settings.control)):
        return False
    return all(is_untreated(label, of_treated) for label in of_controls)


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

    def beyond_chance(self, level: float) -> np.ndarray:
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
        return self._apart | (clear & (together or nested)) | (clear & self.beyond_chance(_CHANCE))

    def skewed_cells(self) -> np.ndarray:
        """Among many cells, even a slight skew makes hits."""
        is_skewed = (self.distance >= _SLIGHT_SKEW) & self.beyond_chance(_CHANCE / 10)
        return (self._apart | is_skewed) & (self.size >= _LEAST_CELLS)

    def is_outcome(self, skewed: np.ndarray) -> bool:
        """Say whether most treatments are spread as the controls are, and a few have moved."""
        absent = (self.controls * (self.own == 0)).sum(axis=1) * self.size >= _LEAST_CELLS
        return (skewed | absent).mean() <= 0.5 and not (skewed & self._apart).any()
