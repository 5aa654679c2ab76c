"""The scorer for counts of whole wells or samples: `kind: bulk`."""

from functools import cached_property

import numpy as np

from signrate.design.genes import choose_genes
from signrate.design.layout import Layout
from signrate.design.wells import BulkDesign
from signrate.errors import InputError, listing
from signrate.scoring.survey import size_column
from signrate.scoring.wells import Contrast, WellScorer
from signrate.sparse import adder
from signrate.stats.noise import replicate_spread, trend

_FAILED_DEPTH = 0.1  # A well has failed if it has this share of the median total, or less.
_LEAST_MEAN, _CLEAR_COUNT = 1, 10
_SIZING_GENES, _LEAST_SIZING_GENES = 2000, 5
_LEAST_DISPERSION = 1e-4
_PERTURBATIONS_FOR_NOISE = 64
_LN2 = np.float32(np.log(2))


class BulkScorer(WellScorer):
    """Each set of wells gives a log fold change, with a negative binomial variance."""

    design_type = BulkDesign

    def prepare(self) -> None:
        layout, screen = self.design.usable, self.screen
        counts = screen.matrix.dense(layout.rows.index.to_numpy(), np.arange(len(screen.var)))
        counts = counts.astype(np.float32, copy=False)
        self._check_counts(counts)
        totals = counts.sum(axis=1, dtype=float)
        failed = totals <= _FAILED_DEPTH * np.median(totals)
        if failed.any():
            names = screen.obs.index[layout.rows.index[failed]].astype(str)
            reason = f"a failed well, with under {_FAILED_DEPTH:.0%} of the usual counts"
            layout, counts = layout.without(failed, reason, list(names)), counts[~failed]
            self.notes.append(f"Set aside as failed, for their few counts: {listing(names)}.")

        sizes = self._sizes(layout, counts)
        if (unsized := sizes <= 0).any():
            layout = layout.without(unsized, "no library size")
            counts, sizes = counts[~unsized], sizes[~unsized]
        self._all_sizes = np.zeros(len(screen.obs), np.float32)
        self._all_sizes[layout.rows.index] = sizes
        self._choose_genes(counts, sizes)
        self.settle(layout, counts[:, self.genes])
        self.sizes = self._all_sizes[self.layout.rows.index]
        self.assay = self.well_assay(
            method="bulk",
            effect="log2 fold change",
            level="counts per million",
            methods=[
                "Wells were scaled by their median ratio to the average well, and failed wells and "
                "weak genes were left out by their counts alone."
                if self.settings.normalize == "total"
                else "Failed wells and weak genes were left out by their counts alone.",
                "In each replicate, log fold changes from the controls were divided by their "
                "negative binomial standard errors.",
            ],
            depth_advice="Scores allow for depth, but check that the treatment did not kill cells.",
        )

    def _check_counts(self, counts: np.ndarray) -> None:
        if not np.isfinite(counts).all():
            raise InputError(
                f"{self.screen.name} has missing or infinite counts. Every sample needs a count "
                "for every gene; for other measurements, set `kind: profiles`."
            )
        if counts.min() < 0 or (counts.max() <= 30 and (counts != np.floor(counts)).any()):
            raise InputError(
                f"{self.screen.name} holds negative values or small fractions, like log values, "
                "and not counts. Give raw counts, or set `kind: profiles`."
            )

    def _sizes(self, layout: Layout, counts: np.ndarray) -> np.ndarray:
        """Scale wells by their typical gene, so that a few abundant genes cannot move the rest."""
        normalize, totals = self.settings.normalize, counts.sum(axis=1, dtype=float)
        if normalize is None:
            return np.full(len(counts), totals.mean())
        if normalize != "total":
            sizes = size_column(self.screen, normalize)[layout.rows.index]
            return sizes * totals.sum() / max(sizes.sum(), 1e-30)
        shares = (1 / totals).astype(np.float32) @ counts / len(counts)
        genes = np.argsort(-shares, kind="stable")[:_SIZING_GENES]
        genes = genes[shares[genes] >= min(5 / np.median(totals), np.median(shares[genes]))]
        if (shares > 0).sum() < _LEAST_SIZING_GENES:
            raise InputError(
                f"{self.screen.name} has too few genes to normalise by. Set `normalize` to the "
                "column of library sizes, or to null to compare raw counts."
            )
        logs = np.log(counts[:, genes] + np.float32(1 / 3))
        sizes = np.exp(np.median(logs - logs.mean(axis=0), axis=1), dtype=float)
        return sizes * np.median(totals / sizes)

    def _choose_genes(self, counts: np.ndarray, sizes: np.ndarray) -> None:
        """Leave out weak genes without looking at any label, so that the filter favours no sign."""
        screen, options = self.screen, self.settings.genes
        genes, notes = choose_genes(
            screen.var, screen.name, options, (counts > 0).sum(axis=0), len(counts), symbols=True
        )
        clear = (counts >= _CLEAR_COUNT).sum(axis=0) >= 2
        strong = (counts.sum(axis=0) >= _LEAST_MEAN * len(counts)) | clear
        self.genes = genes[strong[genes]]
        if self.genes.empty:
            raise InputError(f"No gene of {screen.name} has a count a well on average.")
        if weak := len(genes) - len(self.genes):
            notes.append(f"{weak:,} of {len(genes):,} genes have too few counts, and are left out.")
        self.notes += notes

    def depths(self) -> np.ndarray:
        return self.sizes

    def control_level(self) -> np.ndarray:
        counts, sizes, _ = self._controls
        return 1e6 * counts.sum(axis=0, dtype=float) / sizes.sum()

    @cached_property
    def _controls(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each stratum's control counts, their total size, and the sum of their squared sizes."""
        wells = np.flatnonzero(self.layout.is_control)
        add = adder(self.stratum[wells], wells, (len(self.layout.strata), len(self.values)))
        return add @ self.values, add @ self.sizes, add @ self.sizes**2

    def _compare(self, wells: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
        """Return natural-log fold changes, their Poisson variance, and the dispersion's weight."""
        counts, sizes, squares = self._controls
        stratum, size, own = self.stratum[wells], self.sizes[wells], self.layout.is_control[wells]
        with np.errstate(invalid="ignore", divide="ignore"):
            # How much each well scales up the controls beside it, which do not include itself.
            ratio = np.where(
                sizes[stratum] > 1.001 * own * size, size / (sizes[stratum] - own * size), 0
            )
            scaling = adder(groups, stratum, (count, len(sizes)), ratio)
            members = adder(groups, wells, (count, len(self.values)), ratio > 0)
            observed, expected = members @ self.values + 0.5, scaling @ counts + 0.5
            if own.any():
                expected -= adder(groups, wells, members.shape, ratio * own) @ self.values
            total = members @ self.sizes
            counting = 1 + scaling.power(2) @ sizes / total
            spread = (members @ self.sizes**2 + scaling.power(2) @ squares) / total**2
        change = np.log(observed / expected)
        change[total == 0] = np.nan
        # The mean of the roots treats a rise and a fall alike, even with very few counts.
        poisson = 4 * counting[:, None] / (np.sqrt(observed) + np.sqrt(expected)) ** 2
        return change, poisson, spread[:, None]

    @cached_property
    def _dispersion(self) -> np.ndarray:
        """Follow, over genes of like level, how much replicates differ beyond Poisson noise."""
        rows, stride = self.layout.rows, 1 + self.shape[1] // _PERTURBATIONS_FOR_NOISE
        member, replicates = rows["perturbation"].to_numpy() // stride, self.shape[0]
        wells = np.flatnonzero(~self.layout.is_control & (rows["perturbation"] % stride == 0))
        count = member.max() + 1
        groups = rows["replicate"].to_numpy()[wells] * count + member[wells]
        change, poisson, spread = (
            part.reshape(replicates, count, -1)
            for part in self._compare(wells, groups, replicates * count)
        )
        squares, degrees = replicate_spread(change)
        weights = ~np.isnan(change) * (degrees / (degrees + 1)).astype(np.float32)
        excess = squares.sum(axis=0) - np.nansum(weights * poisson, axis=(0, 1))
        dispersion = excess / np.maximum(np.nansum(weights * spread, axis=(0, 1)), 1e-9)
        level = np.log(self.values.sum(axis=0))
        capped = np.minimum(dispersion, np.quantile(dispersion, 0.99))
        return np.maximum(trend(level, capped, level), _LEAST_DISPERSION).astype(np.float32)

    def contrast(self, wells: np.ndarray, groups: np.ndarray, count: int) -> Contrast:
        change, poisson, spread = self._compare(wells, groups, count)
        return Contrast(change / _LN2, (poisson + spread * self._dispersion) / _LN2**2)

    def noise_rows(self) -> np.ndarray | None:
        """With one treated and one control well to a set, their pairing was arbitrary.

        So their sums differ between sets by noise alone, which doubles the degrees of freedom.
        """
        replicates, is_control = self.shape[0], self.layout.is_control
        paired = len(self.values) == 2 * replicates and self.shape[1] == 1
        if not (self.dealt and paired and replicates >= 4 and len(self.layout.strata.columns) == 1):
            return None
        logs = np.log2(self.values + 0.5) - np.log2(self.sizes)[:, None]
        for side in (is_control, ~is_control):
            logs[side] -= logs[side].mean(axis=0)
        replicate, treated = self.layout.rows["replicate"].to_numpy(), np.flatnonzero(~is_control)
        sums = adder(replicate, np.arange(len(logs)), (replicates, len(logs))) @ logs
        variance = self.contrast(treated, replicate[treated], replicates).variance
        return (sums / np.sqrt(variance))[:, None]
