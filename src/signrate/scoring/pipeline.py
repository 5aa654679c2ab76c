"""From a screen to its `Scores`: in memory, in one file, or in parts that several jobs write."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from signrate.hits.gene_sets import with_gene_sets
from signrate.io.h5ad_writer import writing
from signrate.io.hdf5 import open_unlocked
from signrate.io.screen import Screen
from signrate.progress import progress
from signrate.scoring.bulk import BulkScorer
from signrate.scoring.cell_contrasts import CellContrastScorer
from signrate.scoring.cells import CellScorer
from signrate.scoring.guides import GuideScorer
from signrate.scoring.high_moi import HighMoiScorer
from signrate.scoring.paper import PaperScorer
from signrate.scoring.profiles import ProfileScorer
from signrate.scoring.ready_made import ReadyMadeScorer, ScoreTrendScorer
from signrate.scoring.scorer import ScoredTile, Scorer, Tile
from signrate.scoring.summed_cells import summed_wells
from signrate.settings import Settings
from signrate.stats.replicates import combine
from signrate.store.files import write_annotations
from signrate.store.scores import SINGLE_LAYERS, Scores

SCORERS: dict[str, type[Scorer]] = {
    "counts": CellScorer,
    "scores": ReadyMadeScorer,
    "bulk": BulkScorer,
    "guides": GuideScorer,
    "profiles": ProfileScorer,
}
_BY_REPLICATE = ("z", "evidence", "effect")

Scored = Iterable[tuple[Tile, ScoredTile]]


def scorer_for(settings: Settings) -> type[Scorer]:
    """Return the scorer of a kind of measurement, and of the question that is asked of it."""
    if settings.kind == "counts":
        if settings.moi == "high":
            return HighMoiScorer
        if settings.validation == "paper":
            return PaperScorer
        if settings.interaction or settings.trend:
            return CellContrastScorer
    if settings.kind == "scores" and settings.trend:
        return ScoreTrendScorer
    return SCORERS[settings.kind]


def plan(
    screen: Screen,
    settings: Settings,
    threads: int | None = None,
    survey: Mapping[str, np.ndarray] | None = None,
) -> Scorer:
    """Check a screen against its settings and fix the design, or raise `InputError`."""
    if settings.kind == "counts" and settings.covariates:
        screen, settings = summed_wells(screen, settings, threads)
    scorer = scorer_for(settings)
    return scorer(scorer.design_type.of(screen, settings), threads, survey)


def score(scorer: Scorer) -> Scores:
    """Score the whole screen in memory."""
    tiles, layers, confirmations = scorer.tiles(), {}, []
    for tile, scored in _scored(scorer, tiles):
        confirmations.append(scored.confirmations)
        for name, values in _matrices(scored).items():
            if len(tiles) == 1:
                layers[name] = values
                continue
            if name not in layers:
                layers[name] = np.empty(values.shape[:-2] + scorer.shape[1:], values.dtype)
            layers[name][..., tile.perturbations, tile.genes] = values
    stored = {"votes": "stored_votes", "evidence": "stored_evidence", "effect": "stored_effects"}
    fields = {stored.get(name, name): values for name, values in layers.items()}
    return _tested(scorer, scorer.describe(confirmations=pd.concat(confirmations), **fields))


def write_scores(scorer: Scorer, path: str | Path) -> None:
    """Write ``scores.h5ad``, holding one tile at a time."""
    _write(scorer, _scored(scorer, scorer.tiles()), path)


def write_part(scorer: Scorer, path: str | Path, part: int, parts: int) -> None:
    """Score every `parts`th tile, starting from tile `part`, for `join_parts`."""
    with h5py.File(path, "w", locking=False) as file:
        for number, (_, scored) in enumerate(_scored(scorer, scorer.tiles(parts)[part::parts])):
            group = file.create_group(str(number))
            group.update(_matrices(scored))
            group["confirmations"] = scored.confirmations.to_records(index=False)


def join_parts(scorer: Scorer, paths: Sequence[str | Path], path: str | Path) -> None:
    """Write ``scores.h5ad`` from the files of all parts, in order."""

    def read() -> Iterator[tuple[Tile, ScoredTile]]:
        tiles = scorer.tiles(len(paths))
        for part, own in enumerate(progress("Joining", paths)):
            with open_unlocked(own) as file:
                for number, tile in enumerate(tiles[part :: len(paths)]):
                    fields = {name: values[()] for name, values in file[str(number)].items()}
                    confirmations = pd.DataFrame(fields.pop("confirmations"))
                    yield tile, ScoredTile(confirmations=confirmations, **fields)

    _write(scorer, read(), path)


def _tested(scorer: Scorer, scores: Scores) -> Scores:
    of_targets = scorer.test_sets if isinstance(scorer, GuideScorer) else None
    return with_gene_sets(scorer.tested(scores), scorer.gene_sets, scorer.threads, of_targets)


def _scored(scorer: Scorer, tiles: list[Tile]) -> Iterator[tuple[Tile, ScoredTile]]:
    for tile in progress("Scoring", tiles):
        yield tile, scorer.score(tile)


def _matrices(scored: ScoredTile) -> dict[str, np.ndarray]:
    named = {name: getattr(scored, name) for name in (*_BY_REPLICATE, *SINGLE_LAYERS)}
    return {name: values for name, values in named.items() if values is not None}


def _write(scorer: Scorer, scored_tiles: Scored, path: str | Path) -> None:
    with writing(path) as out:
        out.write("layers", {})
        confirmations = []
        for tile, scored in scored_tiles:
            confirmations.append(scored.confirmations)
            for key, values in _keyed(scorer, scored):
                if key not in out.file:
                    out.dense(key, scorer.shape[1:], values.dtype)
                _put(out.file[key].write_direct, tile, values)
            del scored
        layers, numbers = out.file["layers"], range(1, scorer.shape[0] + 1)
        stem = "evidence" if "evidence1" in layers else "z"
        effects = [layers[f"effect{number}"] for number in numbers if "effect1" in layers]
        scores = scorer.describe(
            np.broadcast_to(np.float32(0), scorer.shape),
            pd.concat(confirmations),
            stored_evidence=[layers[f"{stem}{number}"] for number in numbers],
            stored_effects=effects or None,
            error=layers.get("error"),
        )
        scores = _tested(scorer, scores)
        for name, values in scores.test_layers().items():
            out.dense(f"layers/{name}", values.shape, values.dtype, data=values)
        write_annotations(out, scores)


def _keyed(scorer: Scorer, scored: ScoredTile) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each of a tile's matrices with its key in the file."""
    yield "X", combine(scored.z, scorer.training)
    if scored.votes is None:
        yield "layers/votes", np.sign(combine(scored.z, scorer.validating))
    for name, values in _matrices(scored).items():
        if name in _BY_REPLICATE:
            yield from ((f"layers/{name}{number}", own) for number, own in enumerate(values, 1))
        else:
            yield f"layers/{name}", values


def _put(write: Callable[..., Any], tile: Tile, values: np.ndarray) -> None:
    """HDF5 is slow at scattered rows, so each run of neighbours is written by itself."""
    rows, values = tile.perturbations, np.ascontiguousarray(values)
    bounds = [0, *(np.flatnonzero(np.diff(rows) > 1) + 1), len(rows)]
    for start, stop in pairwise(bounds):
        write(values, np.s_[start:stop], np.s_[rows[start] : rows[stop - 1] + 1, tile.genes])
