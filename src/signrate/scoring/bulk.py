"""The scorer for counts of whole wells or samples: `kind: bulk`."""

import numpy as np

from signrate.design.genes import choose_genes
from signrate.design.layout import Layout
from signrate.design.wells import BulkDesign
from signrate.errors import InputError, listing
from signrate.scoring.linear_model import Contrast
from signrate.scoring.survey import size_column
from signrate.scoring.wells import WellScorer
from signrate.sparse import adder
from signrate.stats.noise import trend

_FAILED_DEPTH = 0.1  # A well has failed if it has this share of the median total, or less.
_LEAST_MEAN, _CLEAR_COUNT = 1, 10
_SIZING_GENES, _LEAST_SIZING_GENES = 2000, 5
_LEAST_DISPERSION = 1e-4
# Added before taking logs. Tests gain from more, which keeps chance zeros from weighing much.
_ADDED, _ADDED_FOR_TESTS = 0.5, 4.0
_LN2 = np.float32(np.log(2))


class BulkScorer(WellScorer):
    """Counts become log values, whose variance follows the negative binomial law."""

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
        counts = self.settle(layout, counts[:, self.genes])
        self.sizes = self._all_sizes[self.layout.rows.index]
        controls = self.layout.is_control
        self._level = 1e6 * counts[controls].sum(axis=0, dtype=float) / self.sizes[controls].sum()
        # A slope needs true logs: otherwise equal fold changes would differ between levels.
        self._added = _ADDED_FOR_TESTS if self.x is None else _ADDED
        self.model(*self._logs(counts), spread=1.0)
        normalize = self.settings.normalize
        self.assay = self.well_assay(
            method="bulk",
            effect="log2 fold change",
            level="counts per million",
            facts={
                "sizes": {"total": "median ratio", None: "none"}.get(normalize, "column"),
                "failed_share": _FAILED_DEPTH,
                "least_mean": _LEAST_MEAN,
            },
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
        return self._level

    def _logs(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return log2 counts at the average depth, and their variances."""
        scaling = (self.sizes.mean() / self.sizes)[:, None]
        logs = counts * scaling
        mean = logs.mean(axis=0)
        np.log2(logs + np.float32(self._added), out=logs)
        counting = scaling * (mean / ((mean + self._added) * _LN2) ** 2)

        # The rest of the variance follows, over genes of like level, what repeats of a well show.
        members = adder(self.treatments, np.arange(len(logs)))
        size = members.sum(axis=1).astype(np.float32)
        residuals = logs - (members @ logs / size[:, None])[self.treatments]
        freedom = 1 - 1 / size[self.treatments]
        excess = np.einsum("ij,ij->j", residuals, residuals) - freedom @ counting
        excess = np.minimum(excess, np.quantile(excess, 0.99)) / max(freedom.sum(), 1)
        dispersion = np.maximum(trend(mean, excess, mean), _LEAST_DISPERSION)
        logs += np.minimum(counting, 1) * (_LN2 / 2)  # Logs of few counts are too low on average.
        return logs, counting + dispersion.astype(np.float32)

    def reported(self, found: Contrast, level: np.ndarray) -> Contrast:
        """Take back the larger addition, which would shrink the fold changes of weak genes."""
        if self._added == _ADDED:
            return found
        padded = np.exp2(level), np.exp2(level + found.effect)
        before, after = (np.maximum(own - self._added, 0) + _ADDED for own in padded)
        stretch = (padded[0] + padded[1]) / (before + after)
        return Contrast(np.log2(after / before), found.variance * stretch**2)
