"""Check a screen against its settings, and fix the design before anything is scored."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from signrate.analysis.counts import Counts, Tile, check_counts
from signrate.design.genes import choose_genes
from signrate.design.labels import find, labels_of
from signrate.design.layout import CONTROL, Layout, lay_out
from signrate.design.pools import Matching, match
from signrate.design.units import declared_blocks, units_of
from signrate.errors import InputError, listing
from signrate.readers.matrix import Matrix
from signrate.readers.screen import Screen
from signrate.settings import DesignSettings

MOST_SCORES = 4_000_000_000  # Ten times a genome-wide screen in three replicates.


@dataclass(frozen=True)
class Plan:
    """Everything about an analysis that follows from labels, cell totals and the seed.

    `train` and `validate` number replicates of the layout, and `blocks` each subexperiment's
    independent block. `counts` is None for ready-made scores, and `matching` is None unless
    counts get matched validation.
    """

    settings: DesignSettings
    matrix: Matrix
    layout: Layout
    genes: pd.Series
    train: list[int]
    validate: list[int]
    blocks: np.ndarray
    tiles: list[Tile]
    counts: Counts | None
    matching: Matching | None
    measured: pd.DataFrame | None
    truth: pd.DataFrame | None
    notes: list[str]
    simulated: bool

    @property
    def n_blocks(self) -> int:
        return int(self.blocks.max()) + 1


def make_plan(
    screen: Screen, settings: DesignSettings, *, parts: int = 1, threads: int | None = None
) -> Plan:
    """Plan an analysis in at least `parts` tiles where it can be, or raise `InputError`."""
    settings, notes = _stratify_by_context(screen, settings)
    layout = lay_out(
        screen.obs,
        screen.name,
        perturbation=settings.perturbation,
        control=settings.control,
        replicate=settings.replicate,
        strata=settings.strata,
        keep=settings.keep,
    )
    train, validate = _choose_replicates(layout, settings)
    layout = _without_bystanders(layout, train + validate)
    _check_labels(screen, layout, settings)

    counts = matching = None
    if settings.kind == "counts":
        counts = check_counts(
            screen, layout, normalize=settings.normalize, genes=settings.genes, threads=threads
        )
        layout, genes, gene_notes = counts.layout, counts.genes, counts.notes
        tiles = counts.tiles(parts)
    else:
        genes, gene_notes = choose_genes(screen.var, screen.name, settings.genes)
        tiles = [Tile(np.arange(len(layout.subexperiments)), slice(0, len(genes)))]
    _check_size(layout, len(genes), train, validate)

    validating = layout.cells["replicate"].isin(validate).to_numpy()
    blocks = declared_blocks(screen.obs, layout, validating, settings.blocks)
    if settings.validation == "matched" and counts:
        matching = match_controls(screen, counts, settings, validating, blocks)
        blocks = matching.blocks
    elif settings.validation == "matched" and not settings.blocks:
        blocks = np.zeros_like(blocks)
    return Plan(
        settings, screen.matrix, layout, genes, train, validate, blocks, tiles, counts, matching,
        screen.measured, screen.truth, screen.notes + notes + gene_notes, screen.simulated,
    )  # fmt: skip


def _stratify_by_context(
    screen: Screen, settings: DesignSettings
) -> tuple[DesignSettings, list[str]]:
    """Add to the strata each perturbation column that controls vary in too, like time or cell line."""
    later = [name for name in settings.perturbation[1:] if name not in settings.strata]
    if settings.kind != "counts" or not later:
        return settings, []
    cells = lay_out(
        screen.obs,
        screen.name,
        perturbation=settings.perturbation,
        control=settings.control,
        keep=settings.keep,
    ).cells
    is_control, contexts = (cells["subexperiment"] == CONTROL).to_numpy(), []
    for name in later:
        codes = labels_of(screen.obs, name, "perturbation", screen.name).codes[cells.index]
        of_controls, of_treated = (
            set(np.unique(codes[is_control])),
            set(np.unique(codes[~is_control])),
        )
        if (
            len(of_controls) > 1
            and of_controls & of_treated
            and len(of_controls & of_treated) * 2 > len(of_treated)
        ):
            contexts.append(name)
    notes = [
        f"Controls differ in {name!r} too, so cells are compared only with controls of the same {name!r}."
        for name in contexts
    ]
    return replace(settings, strata=[*settings.strata, *contexts]), notes


def _choose_replicates(layout: Layout, settings: DesignSettings) -> tuple[list[int], list[int]]:
    names, column = layout.replicates, settings.replicate
    if len(names) < 2:
        raise InputError(
            f"Two replicates are needed, but the column {column!r} of {layout.source} holds only "
            f"{listing(names)}{' after filtering' if settings.keep else ''}."
        )
    train, validate = (
        sorted({number for name in wanted for number in find(names, name, setting, column)})
        for setting, wanted in (("train", settings.train), ("validate", settings.validate))
    )
    if both := set(train) & set(validate):
        raise InputError(
            f"{listing(names[number] for number in both)} is under both `train` and `validate`, "
            "and data always agrees with itself."
        )
    train = train or [number for number in range(len(names)) if number not in validate][:1]
    validate = validate or [number for number in range(len(names)) if number not in train]
    if not train or not validate:
        raise InputError(f"No replicate is left to {'validate' if train else 'train'} on.")
    return train, validate


def _without_bystanders(layout: Layout, used: list[int]) -> Layout:
    """Drop the subexperiments that are in neither training nor validation."""
    subexperiment = layout.cells["subexperiment"]
    involved = subexperiment.isin(
        [CONTROL, *subexperiment[layout.cells["replicate"].isin(used)].unique()]
    )
    return layout.without(~involved.to_numpy(), "only in replicates that are not used").compact()


def _check_labels(screen: Screen, layout: Layout, settings: DesignSettings) -> None:
    """Raise now what would otherwise come after the pass over the matrix."""
    for setting in ("unit", "blocks"):
        for name in set(getattr(settings, setting)) - {"cell" if setting == "unit" else None}:
            labels_of(screen.obs, name, setting, layout.source)
    if settings.kind == "counts" and not settings.control:
        raise InputError("Counts need `control`: the label of the unperturbed cells.")
    if settings.kind == "scores" and settings.unit:
        raise InputError(
            "`unit` applies to counts. For scores, declare independence with `blocks`."
        )


def _check_size(layout: Layout, n_genes: int, train: list[int], validate: list[int]) -> None:
    treated = layout.cells[layout.cells["subexperiment"] != CONTROL]
    sides = [
        set(treated.loc[treated["replicate"].isin(side), "subexperiment"].unique())
        for side in (train, validate)
    ]
    if not sides[0] & sides[1]:
        causes = ", ".join(layout.skipped["reason"].unique())
        raise InputError(
            f"No perturbation of {layout.source} is in both training "
            f"({listing(layout.replicates[number] for number in train)}) and validation "
            f"({listing(layout.replicates[number] for number in validate)})."
            + (f" Rows were skipped for: {causes}." if causes else "")
        )
    shape = (len(layout.replicates), len(layout.subexperiments), n_genes)
    if np.prod(shape, dtype=float) > MOST_SCORES:
        raise InputError(
            "{:,} replicates, {:,} perturbations and {:,} genes make over {:,} scores. Check "
            "`replicate` and `perturbation`, or filter the genes.".format(*shape, MOST_SCORES)
        )


def match_controls(
    screen: Screen,
    counts: Counts,
    settings: DesignSettings,
    validating: np.ndarray,
    blocks: np.ndarray,
) -> Matching:
    """Match the `validating` cells of each subexperiment with a pool of controls."""
    cells = counts.layout.cells.assign(unit=units_of(screen.obs, counts.layout, settings.unit))
    cells = cells[validating]
    # Keys come from cell names, so that the order of the file does not matter.
    names = pd.util.hash_array(screen.obs.index[cells.index].to_numpy(object), categorize=False)
    depths = counts.sizes[cells.index]
    totals = np.all((depths >= counts.totals[cells.index]) & (depths == np.floor(depths)))
    if settings.normalize is not None and not totals:
        depths = np.ceil(depths / depths.max() * 1e9)  # Size factors: thinning becomes binomial.
    return match(
        cells.assign(depth=depths, key=pd.util.hash_array(names ^ np.uint64(settings.seed))),
        blocks,
        by_cell=settings.unit == ["cell"],
        pools=settings.pools,
        draws=settings.draws,
    )
