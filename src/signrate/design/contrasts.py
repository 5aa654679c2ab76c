"""What an interaction, a trend and covariates ask of the labels."""

from dataclasses import replace

import numpy as np
import pandas as pd

from signrate.design.doses import LEAST_DOSES, read_doses
from signrate.design.layout import Layout
from signrate.errors import InputError, listing
from signrate.io.screen import Screen
from signrate.labels import as_numbers, is_among, labels_of, unused_name
from signrate.settings import Settings, several


def set_up(screen: Screen, settings: Settings) -> tuple[Screen, Settings]:
    """Take a contrast's column out of the perturbation's name, and make its groups strata."""
    contrasted = [*settings.interaction, *several(settings.trend)]
    names = [name for name in settings.perturbation if name not in contrasted]
    first = settings.perturbation[0]
    if first in settings.interaction:
        raise InputError(
            f"The column {first!r} cannot both hold the controls and be under `interaction`. "
            "`perturbation` names the treatment, and `interaction` the groups that receive it."
        )
    if first == settings.trend:
        # The doses of one treatment, which has no name but that of their column.
        labels = labels_of(screen.obs, first, "perturbation", screen.name, settings.control)
        is_dose = ~is_among(labels, settings.control, "control", first) & (labels.codes >= 0)
        name = unused_name("perturbation", screen.obs)
        obs = screen.obs.assign(**{name: np.where(is_dose, first, labels.astype(object))})
        screen, names = replace(screen, obs=obs), [name, *names]
    strata = list(dict.fromkeys([*settings.strata, *settings.interaction]))
    return screen, settings.model_copy(update={"perturbation": names, "strata": strata})


def without_unlabelled(obs: pd.DataFrame, layout: Layout, settings: Settings) -> Layout:
    """Skip the rows that are in neither group of an interaction, or lack a dose or a covariate."""

    for column, groups in settings.interaction.items():
        labels = labels_of(obs, column, "interaction", layout.source, groups)
        outside = ~is_among(labels, groups, "interaction", column)[layout.rows.index]
        layout = layout.without(outside, "in neither group of the interaction", column)
    if (doses := doses_of(obs, layout, settings)) is not None:
        layout = layout.without(
            np.isnan(doses) & ~layout.is_control, "no label", str(settings.trend)
        )
    for column in settings.covariates:
        lacking = _covariate(obs, column, layout).isna().to_numpy()
        if layout.is_control.any() and lacking[layout.is_control].all():
            raise InputError(f"No control has a value of the covariate {column!r}.")
        layout = layout.without(lacking, "no label", column)
    return layout.compact()


def sides_of_strata(layout: Layout, settings: Settings) -> np.ndarray | None:
    """Give each stratum +1 in an interaction's first group, -1 in its second, and else 0."""
    if not settings.interaction:
        return None
    [(column, groups)] = settings.interaction.items()
    labels = pd.Categorical(layout.strata[column])
    first, second = (is_among(labels, [group], "interaction", column) for group in groups)
    return first.astype(int) - second


def doses_of(obs: pd.DataFrame, layout: Layout, settings: Settings) -> np.ndarray | None:
    """Read the treated rows' doses or times."""
    if not settings.trend:
        return None
    labels = labels_of(obs, settings.trend, "trend", layout.source)[layout.rows.index]
    doses = np.full(len(labels), np.nan)
    treated = ~layout.is_control
    series = layout.rows["perturbation"].to_numpy()[treated]
    doses[treated] = read_doses(labels[treated], settings.trend, series)
    return doses


def levels_of(obs: pd.DataFrame, layout: Layout, settings: Settings) -> np.ndarray:
    """Number each row's group or dose, of which every set of rows should get its share."""
    if (sides := sides_of_strata(layout, settings)) is not None:
        return sides[layout.rows["stratum"]]
    if (doses := doses_of(obs, layout, settings)) is not None:
        return pd.factorize(doses, sort=True)[0]
    return np.zeros(len(layout.rows), int)


def treatments_of(obs: pd.DataFrame, layout: Layout, settings: Settings) -> np.ndarray:
    """Number each row's perturbation and its dose or group from 1, and the controls as 0."""
    rows = layout.rows.assign(level=levels_of(obs, layout, settings))
    numbers = np.zeros(len(rows), int)
    treated = ~layout.is_control
    numbers[treated] = 1 + rows[treated].groupby(["perturbation", "level"]).ngroup()
    return numbers


def covariates_of(obs: pd.DataFrame, layout: Layout, settings: Settings) -> pd.DataFrame:
    """Return the covariates of the layout's rows."""
    columns = {name: _covariate(obs, name, layout) for name in settings.covariates}
    return pd.DataFrame(columns, layout.rows.index)


def _covariate(obs: pd.DataFrame, column: str, layout: Layout) -> pd.Series:
    labels = labels_of(obs, column, "covariates", layout.source)[layout.rows.index]
    labels = labels.remove_unused_categories()
    numbers = as_numbers(labels.categories)
    if np.isnan(numbers).any():
        if np.isnan(numbers).sum() == 1 and len(numbers) > 4:
            raise InputError(
                f"The covariate {column!r} holds numbers, but also "
                f"{listing(labels.categories[np.isnan(numbers)])}. Mend or empty that label."
            )
        return pd.Series(labels, layout.rows.index)
    return pd.Series(np.append(numbers, np.nan)[labels.codes], layout.rows.index)


def require_both_groups(layout: Layout, settings: Settings, with_controls: bool) -> None:
    """Refuse an interaction if one of its groups has no treated rows, or no controls."""
    if (sides := sides_of_strata(layout, settings)) is None:
        return
    [(column, groups)] = settings.interaction.items()
    needed = {"treated rows": ~layout.is_control}
    needed |= {"controls": layout.is_control} if with_controls else {}
    for group, side in zip(groups, (1, -1), strict=True):
        for what, rows in needed.items():
            if side not in sides[layout.rows["stratum"][rows]]:
                raise InputError(
                    f"`interaction` compares the effects in two groups, but {layout.source} has "
                    f"no usable {what} whose {column!r} is {str(group)!r}."
                )


def estimable(obs: pd.DataFrame, layout: Layout, settings: Settings) -> Layout:
    """Skip the perturbations whose contrast cannot be estimated, and refuse if none can."""
    if settings.interaction or settings.trend:
        levels = pd.Series(levels_of(obs, layout, settings))
        count = levels.groupby(layout.rows["perturbation"].to_numpy()).transform("nunique")
        count = count.to_numpy()
        if settings.trend:
            least = LEAST_DOSES
            reason = f"fewer than {least} values of {settings.trend!r}, which `trend` needs"
        else:
            least, reason = 2, "in only one group of the interaction"
        layout = layout.without((count < least) & ~layout.is_control, reason).compact()
    if settings.covariates:
        _refuse_confounded_covariates(obs, layout, settings)
    return layout


def _refuse_confounded_covariates(obs: pd.DataFrame, layout: Layout, settings: Settings) -> None:
    """Refuse a covariate that tells rows apart only as the treatments do already."""
    treatments = treatments_of(obs, layout, settings)
    model = pd.get_dummies(layout.rows["stratum"], dtype=float)
    overlap = _overlap(model, treatments)
    for name, values in covariates_of(obs, layout, settings).items():
        columns = pd.get_dummies(values.to_frame()).astype(float)
        model = pd.concat([model, (columns / columns.std().replace(0, 1))], axis=1)
        if _overlap(model, treatments) > overlap:
            raise InputError(
                f"The covariate {name!r} is confounded with the treatment in {layout.source}: "
                "a difference between its values could as well be an effect. That takes treated "
                "rows and controls that share its values. Remove it from `covariates`."
            )


def _overlap(model: pd.DataFrame, treatments: np.ndarray) -> int:
    """Count the independent combinations of a model's columns that the treatments account for."""
    within = model - model.groupby(treatments).transform("mean").to_numpy()
    before, after = (np.linalg.matrix_rank(part, tol=1e-6) for part in (model, within))
    return int(before - after)
