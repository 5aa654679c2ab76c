"""The scorer for counts of single cells: `kind: counts`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from signrate.design.layout import CONTROL, Layout
from signrate.design.replicates import halves, in_turn
from signrate.design.units import limited_by_controls, physical_units, unit_labels
from signrate.errors import InputError, listing
from signrate.guesses import columns_named
from signrate.labels import as_labels, joined
from signrate.scoring import guards
from signrate.scoring.cell_evidence import Evidence, control_noise, count_guides
from signrate.scoring.composition import LEAST_GENES, total_corrections
from signrate.scoring.confirmations import claims_of_others, tally
from signrate.scoring.counts import TILE_ENTRIES, Counts, LoadedTile
from signrate.scoring.depth_test import Controls, centred_votes, fair_votes, normal_scores
from signrate.scoring.scorer import ScoredTile, Scorer, Tile
from signrate.scoring.survey import Survey
from signrate.settings import STRONG
from signrate.sparse import split
from signrate.store.scores import Assay

_CELLS_PER_BLOCK = 10  # Control cells that each of the band's blocks must have to itself.
_LEAST_DECOY_CELLS = 5
_WELLS_TO_CENTRE, _DECOYS_TO_CENTRE = 8, 30
_GIVE_SIZES = (
    "Set `normalize` to the obs column of library sizes, or to null to compare raw values."
)
_RANKED_AGAIN = 256  # Perturbations that span strata are ranked in each; this many tell a bad one.

_SPLITS = {
    "guide": "There are no replicates, so each target's guides were split into two sets that "
    "confirm one another. That shows that a hit does not rest on one guide; not that a new "
    "experiment would repeat it.",
    "well": "There are no replicates, so each treatment's wells were split into two sets that "
    "confirm one another. That shows that a hit does not rest on one well; not that a new "
    "experiment would repeat it.",
    "cell": "There are no replicates or guides, so each perturbation's cells were split into two "
    "halves that confirm one another. That shows only that a hit is no accident of sampling cells: "
    "an off-target effect or a bad well would pass too.",
}


class _FromControls(NamedTuple):
    """Each decoy's three cumulants; each gene's level; and each replicate's spreads."""

    decoys: np.ndarray
    level: np.ndarray
    noise: np.ndarray
    depth_spread: np.ndarray


class CellScorer(Scorer):
    """Rank tests make the curve's calls, and the depth-matched test gives votes and evidence."""

    split_by: str | None = None

    def prepare(self) -> None:
        self._take_guide_calls()
        self.require("perturbation", "control")
        self.refuse("reference", "samples")
        layout = self.arrange()
        if len(layout.replicates) == 1:
            layout = self._split(layout)
        self.use(layout)
        guards.refuse_samples_as_cells(self.screen, self.layout)
        found = Survey._make(self.survey[name] for name in Survey._fields) if self.survey else None
        counts = Counts.check(self.screen, self.layout, self.settings, self.threads, found)
        self.use(counts.layout)  # Skipping cells can leave more perturbations on neither side.
        self.counts, self.genes = replace(counts, layout=self.layout), counts.genes
        self.survey |= {name: np.asarray(value) for name, value in counts.found._asdict().items()}
        self.notes += counts.notes
        self.blocks = self.declared_blocks()
        if self.follows_paper:
            self.choose_decoys([], by_plate=False)
        else:
            guards.refuse_copied_cells(self.layout, counts.found)
            self._correct_totals()
            self._allow_for_controls()
        self.assay = self._assay()

    def _take_guide_calls(self) -> None:
        """Cell Ranger's calls arrive as the columns `guide` and `target`, undeclared."""
        obs, settings = self.screen.obs, self.settings
        if not settings.perturbation and "target" in obs and (settings.guide or "guide") in obs:
            self.change_settings(perturbation=["target"], guide=settings.guide or "guide")
        if self.settings.guide and not self.settings.unit:
            self.change_settings(unit=["cell"])

    @property
    def _wells(self) -> list[str]:
        return [name for name in self.settings.unit if name != "cell"]

    def _split(self, layout: Layout) -> Layout:
        """Split a screen without replicates by well, by guide or, failing those, by cell."""
        obs, guide = self.screen.obs, self.settings.guide
        names = pd.util.hash_array(obs.index[layout.rows.index].to_numpy(object), categorize=False)
        sets, self.split_by = in_turn(layout, names, 2), "cell"
        for noun, columns in (("well", self._wells), ("guide", [guide] if guide else [])):
            if not columns or self.split_by != "cell":
                continue
            units = unit_labels(obs, layout, columns, "guide" if noun == "guide" else "unit")[0]
            units = physical_units(layout, units)
            owned = pd.Series(units).groupby(layout.rows["perturbation"].to_numpy()).nunique()
            if (owned.drop(CONTROL) > 1).mean() >= 0.5:
                whole = ~layout.is_control | (owned[CONTROL] > 1)
                sets, self.split_by = np.where(whole, halves(layout, units), sets), noun
        if self.split_by == "cell" and not self.settings.unit:
            self.change_settings(unit=["cell"])
        return layout.split(sets, f"{self.split_by} set", "set")

    def _correct_totals(self) -> None:
        if self.settings.normalize != "total":
            return
        if len(self.screen.var) == 1:
            raise InputError(
                f"{self.screen.name} has one gene, which is its own total. {_GIVE_SIZES}"
            )
        if "corrections" not in self.survey:
            self.survey["corrections"] = total_corrections(self.counts, self.threads)
        corrected = (self.survey["corrections"] != 1).any(axis=0)
        if corrected.any():
            self.notes.append(
                f"In {listing(joined(self.layout.perturbations[corrected]), 4)}, a few abundant "
                "genes moved the cells' totals, so effects are measured against the typical gene. "
                "The column `z` is not corrected."
            )

    def _allow_for_controls(self) -> None:
        """Choose the decoys, and limit the band's blocks to what the controls can carry."""
        layout, rows = self.layout, self.layout.rows
        columns = self.decoy_columns("guide", "well")
        self.decoy_of = np.full(len(rows), -1)
        if columns:
            by_plate = not columns_named(columns, "guide") and columns != [self.settings.guide]
            self.choose_decoys(columns, by_plate=by_plate, least_rows=_LEAST_DECOY_CELLS)
        self.blocks = limited_by_controls(layout, self.validating, self.blocks, self._units())

    def _units(self) -> np.ndarray:
        """Number what was handled independently: wells, tens of control cells, or whole groups."""
        layout, rows = self.layout, self.layout.rows
        if self._wells:
            labels, _ = unit_labels(self.screen.obs, layout, self._wells, "unit")
            return physical_units(layout, labels)
        if not self.settings.unit:
            return rows.groupby(["stratum", "perturbation"]).ngroup().to_numpy()
        turn = rows["stratum"].where(layout.is_control).rank(method="first").to_numpy()
        singles = len(rows) + np.arange(len(rows))
        return np.where(layout.is_control, turn // _CELLS_PER_BLOCK, singles).astype(int)

    def _assay(self) -> Assay:
        normalize, whole = self.settings.normalize, self.counts.found.counts
        effect = "log2 fold change" if whole else "difference from controls"
        assumption = "Cells of the same depth differ from their controls only by the treatment."
        if self.follows_paper:
            effect, assumption = "z", "Unequal numbers of cells and depths do not bias the signs."
        shift_advice = "check the depth and health of these cells"
        if normalize is None:
            shift_advice = "set `normalize` to ask about relative expression"
        return Assay(
            **self._test(),
            row="cell",
            replicate=f"{self.split_by} set" if self.split_by else "replicate",
            effect=effect,
            level="counts per 10,000" if whole and normalize else "mean per cell",
            methods=self._methods(),
            assumptions=[assumption],
            caveat=_SPLITS.get(self.split_by or ""),
            advice=self._advice(),
            sampling_only=True,
            depth_advice=self._depth_advice(),
            shift_advice=shift_advice,
            sharing_advice="remove `validation: paper`" if self.follows_paper else "",
        )

    def _test(self) -> dict[str, Any]:
        if self.follows_paper:
            return self.test_without_model()
        if self.settings.normalize == "total" and len(self.screen.var) < LEAST_GENES:
            obstacle = "Among so few genes, a rise in one looks like a fall in the rest."
            return {"test": None, "obstacle": f"{obstacle} {_GIVE_SIZES}"}
        if self.settings.unit == ["cell"]:
            return {"test": "model"}
        if self.split_by == "cell":
            obstacle = "Each treatment has one well, so nothing can confirm it. Add a replicate."
            return {"test": None, "obstacle": obstacle}
        return self.test_without_model()

    def _methods(self) -> list[str]:
        settings = self.settings
        named = {None: "unnormalised values", "total": "counts over each cell's total"}
        values = named.get(settings.normalize, f"counts over {settings.normalize}")
        within = f" of the same {' and '.join(settings.strata)}" if settings.strata else ""
        sentences = [
            f"In each replicate, {values} were compared with the controls{within} by Mann-Whitney "
            f"z-scores {'with' if settings.tie_correct else 'without'} tie correction."
        ]
        if not self.follows_paper:
            sentences.append(
                "Signs were confirmed by a permutation score test against all control cells of "
                "matched depth, corrected for skew."
            )
        return sentences

    def _advice(self) -> str | None:
        if self.split_by:
            roles = ["replicate", "guide"] if self.split_by == "cell" else ["replicate"]
            return self.advice_on_undeclared(*roles)
        if not self.settings.unit and not self.follows_paper:
            return (
                "Each perturbation's cells are taken to come from one well. If this is a pooled "
                "screen, `unit: cell` will find more hits; otherwise name the wells in `unit`."
            )
        return None

    def _depth_advice(self) -> str:
        if self.settings.normalize is None:
            return "Set `normalize`, unless total RNA is what you are asking about."
        if self.counts.found.counts and not self.follows_paper:
            return "Hits and agreement allow for this, but the column `z` does not."
        return "Use raw counts without `validation: paper`, so that depth can be evened out."

    def tiles(self, at_least: int = 1) -> list[Tile]:
        return self.counts.tiles(at_least, layers=1 if self.follows_paper else 2)

    def depths(self) -> np.ndarray | None:
        found, rows = self.counts.found, self.layout.rows.index
        if self.settings.normalize is None:
            return found.totals[rows] if found.counts else None
        return self.counts.sizes[rows]

    def fingerprint(self) -> np.ndarray:
        return np.sort(self.counts.found.totals)

    def score(self, tile: Tile) -> ScoredTile:
        loaded = self.counts.load(tile, self.threads)
        z = np.zeros((self.shape[0], len(tile.perturbations), loaded.values.n_genes), np.float32)
        self.counts.rank(loaded, z, self.threads)
        scored = ScoredTile(z, self._confirmations(loaded, z))
        return scored if self.follows_paper else self._with_evidence(scored, loaded)

    def _sized(self, loaded: LoadedTile) -> pd.DataFrame:
        """Give cells the `size` that values are divided by, and the `depth` they are matched on."""
        cells, found = loaded.cells, self.counts.found
        size = self.counts.sizes[cells.index]
        if "corrections" in self.survey:
            corrections = self.survey["corrections"][cells["replicate"], cells["perturbation"]]
            size = size * np.where(cells["perturbation"] == CONTROL, 1, corrections)
        # In values that were normalised already, depth still shows in the number of genes seen.
        normalised = self.settings.normalize is None and not found.counts
        depth = np.maximum(found.entries[cells.index], 1) if normalised else size
        return cells.assign(size=size, depth=depth)

    def _controls(self, loaded: LoadedTile, cells: pd.DataFrame) -> Controls:
        thin = self.counts.found.counts and self.settings.normalize is not None
        controls = cells[cells["perturbation"] == CONTROL]
        return Controls.gather(loaded.values, controls, thin=thin, threads=self.threads)

    def _with_evidence(self, scored: ScoredTile, loaded: LoadedTile) -> ScoredTile:
        cells = self._sized(loaded).assign(row=loaded.tile.rows_of(loaded.cells))
        found, used = Evidence.empty(scored.z.shape), self.training + self.validating
        for replicate, own in cells.groupby("replicate"):
            found.add_replicate(
                replicate,
                self._controls(loaded, own),
                own,
                noise=self._from_controls.noise[replicate, loaded.tile.genes],
                depth_spread=self._from_controls.depth_spread[replicate],
                counts=self.counts.found.counts,
                used=replicate in used,
                validates=replicate in self.validating,
                threads=self.threads,
            )
        for layer in (found.evidence, found.effect):
            self.counts.blank_unmeasured(layer, loaded.tile.genes)
        votes, error = found.finish(self._voter(loaded.tile.genes), self.validating, self.threads)
        scored = replace(
            scored, evidence=found.evidence, effect=found.effect, votes=votes, error=error
        )
        if not self.settings.guide:
            return scored
        cells["guide"] = as_labels(self.screen.obs[self.settings.guide]).codes[cells.index]
        up, down = count_guides(loaded.values, cells[cells["replicate"].isin(used)], len(votes))
        return replace(scored, guides_up=up, guides_down=down)

    def _voter(self, genes: slice) -> Callable[[np.ndarray], np.ndarray]:
        """Whole wells can be skewed too, so with enough decoys their median is the middle."""
        if len(self.decoy_names) < (_WELLS_TO_CENTRE if self._wells else _DECOYS_TO_CENTRE):
            return lambda cumulants: fair_votes(*cumulants)
        return partial(centred_votes, middle=self._middle[genes])

    @cached_property
    def _middle(self) -> np.ndarray:
        """Return each gene's median evidence in the validating replicates' decoys."""
        decoys = self._from_controls.decoys[:, self.validating]
        present = ~np.isnan(decoys[0]).all(axis=(0, 2))
        if not present.any():
            return np.zeros(self.shape[2], np.float32)
        middle = np.median(normal_scores(*np.nansum(decoys[:, :, present], axis=1)), axis=0)
        # A well's offset counts for more, the more cells it has.
        cells = self.layout.rows.assign(decoy=self.decoy_of)
        cells = cells[cells["replicate"].isin(self.validating)]
        treated, decoy = (
            cells.loc[cells[name] >= 0, name].value_counts().median()
            for name in ("perturbation", "decoy")
        )
        return middle * np.float32(np.sqrt(treated / decoy))

    def _confirmations(self, loaded: LoadedTile, z: np.ndarray) -> pd.DataFrame:
        places = self._tallied_places
        spanning = places.duplicated(["perturbation", "replicate"]).any()
        places = places[places["perturbation"].isin(loaded.tile.perturbations)]
        claims, in_stratum = claims_of_others(z, STRONG), loaded.cells.groupby("stratum").indices
        tallies = [tally(places[:0], z[0, :0], claims[0][:0])]  # A tile may have no such place.
        for (replicate, stratum), group in places.groupby(["replicate", "stratum"]):
            rows = loaded.tile.rows_of(group)
            own = z[replicate, rows]
            if spanning:
                cells = loaded.cells.iloc[in_stratum[stratum]]
                cells = cells[cells["perturbation"].isin([CONTROL, *group["perturbation"]])]
                groups = pd.Index(group["perturbation"]).get_indexer(cells["perturbation"])
                own[~np.isnan(own)] = 0
                replace(loaded, cells=cells).rank(
                    groups, own, tie_correct=False, threads=self.threads
                )
            tallies.append(tally(group, own, claims[replicate][rows]))
        return pd.concat(tallies)

    @cached_property
    def _tallied_places(self) -> pd.DataFrame:
        places = self.layout.rows[~self.layout.is_control].drop_duplicates()
        if not places.duplicated(["perturbation", "replicate"]).any():
            return places
        places = places.iloc[np.argsort(pd.util.hash_array(places["perturbation"].to_numpy()))]
        return places.groupby("stratum").head(_RANKED_AGAIN)

    def decoy_evidence(self) -> np.ndarray:
        if self.follows_paper:
            return super().decoy_evidence()
        evidence = normal_scores(*self._from_controls.decoys)
        self.counts.blank_unmeasured(evidence, slice(None))
        return evidence

    def control_level(self) -> np.ndarray:
        if self.follows_paper:
            return super().control_level()
        per_size = self._from_controls.level
        return per_size * 1e4 if self.counts.found.counts and self.settings.normalize else per_size

    @cached_property
    def _from_controls(self) -> _FromControls:
        """Read the controls alone, so that what they give is the same for every tile."""
        replicates, n_decoys, n_genes = self.shape[0], len(self.decoy_names), self.shape[2]
        found = _FromControls(
            np.full((3, replicates, n_decoys, n_genes), np.nan, np.float32),
            np.zeros(n_genes),
            np.zeros((replicates, n_genes), np.float32),
            np.zeros(replicates),
        )
        decoy_of = pd.Series(self.decoy_of, self.layout.rows.index)
        entries = self.counts.room[decoy_of.index[self.layout.is_control]].sum()
        for genes in split(np.ones(n_genes), n_genes / np.ceil((entries + 1) / TILE_ENTRIES)):
            loaded = self.counts.load(Tile(np.zeros(0, int), genes), self.threads)
            cells = self._sized(loaded)
            for replicate, own in cells.groupby("replicate"):
                totals, noise = control_noise(loaded.values, own, self.counts.found.counts)
                found.level[genes] += totals / cells["size"].sum()
                found.noise[replicate, genes] = noise
                found.depth_spread[replicate] = np.log(own["depth"]).std()
                decoys = decoy_of[own.index].to_numpy()
                if (decoys >= 0).any():
                    compare = self._controls(loaded, own).comparer(
                        own[decoys >= 0], decoys[decoys >= 0], n_decoys, own=True
                    )
                    found.decoys[:, replicate, :, genes] = compare(slice(0, n_decoys))[:3]
        return found
