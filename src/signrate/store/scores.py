"""`Scores`, the one stored result. Everything after scoring reads this and nothing upstream."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from signrate.labels import as_labels, joined, unused_name
from signrate.settings import STRONG, Settings
from signrate.stats.replicates import combine
from signrate.store.evidence import Evidence
from signrate.store.hits import Hits, Layer

if TYPE_CHECKING:
    import anndata as ad

FORMAT_VERSION = 3
# The fields of `Scores` that are stored under their own names: as layers, arrays and JSON.
SINGLE_LAYERS = ("votes", "error", "guides_up", "guides_down")
ARRAYS = ("families", "level", "truth")
FACTS = ("training", "validating", "depth_variance", "notes", "warnings", "fingerprint")


@dataclass(frozen=True)
class Assay:
    """What a scorer tells later steps about its kind of measurement, so that none has to ask.

    Attributes
    ----------
    method
        Names the scorer, by which `present` chooses its sentences: "cells", "paper", "high_moi",
        "bulk", "profiles", "guides" or "scores"; or "stored", for an earlier release's.
    split_by
        Without replicates, what was split into sets instead: "cell", "guide" or "well".
    facts
        Plain values that say what the scorer did, such as cut-offs, for the methods paragraph.
    test
        ``"model"`` if the scores are standard normal where nothing changes; ``"ranks"`` if only
        the screen's own noise can judge them; None if the design supports no test.
    row, readout, replicate
        Nouns for prose: what a row of the input is ("cell"), what is measured ("gene"), and what
        confirms a call ("replicate", "guide set").
    score, effect, level
        Names for axes and sentences, such as "z", "log2 fold change" and "counts per 10,000".
    obstacle
        Why this design gives no q-values, and what would.
    sampling_only
        Whether the scores allow only for the sampling of cells, and not for well-to-well noise.
    strong
        The cut on a score's size that makes a strong call: 3.29 on the scale of a z.
    """

    test: Literal["model", "ranks"] | None
    method: str = "scores"
    split_by: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    row: str = "row"
    readout: str = "gene"
    replicate: str = "replicate"
    score: str = "z"
    effect: str = "effect"
    level: str = "level"
    obstacle: str | None = None
    sampling_only: bool = False
    strong: float = STRONG


@dataclass(frozen=True)
class Decoys:
    """Control wells or guides, scored as if each were a perturbation.

    `evidence[replicate, decoy, gene]` is NaN where a replicate lacks the decoy. `labels` has a
    row per decoy: its `name`, and the `control` label that it carries.
    """

    evidence: np.ndarray
    labels: pd.DataFrame

    @property
    def rows(self) -> float:
        """The cells or wells of a typical decoy in a replicate; 0 if no artefact can recur."""
        return float(np.nan_to_num(self.labels["rows"].median())) if "rows" in self.labels else 1.0


@dataclass(frozen=True, repr=False, eq=False)
class Scores:
    """Every replicate's scores of a screen, and what is needed to draw conclusions from them.

    Attributes
    ----------
    z
        ``z[replicate, perturbation, gene]``, NaN where missing.
    perturbations
        A row per perturbation, with the user's label columns.
    genes
        Indexed by gene name, with the input's annotations.
    replicates, training, validating
        The replicates' names, and the numbers of those that make and check the curve's calls.
        Hits use both alike, and no others.
    blocks, families
        Per perturbation: its independent block for the band, and its group of related
        perturbations, such as the doses of a drug.
    places
        A row per `stratum` and `perturbation`, with the stratum's `replicate`; the `rows` (cells or
        wells) of that perturbation there and the `controls` beside them; the strong `claims` that
        the other replicates make, and how many the stratum's own signs have `confirmed`; and
        `depth_gap`, the mean log depth of those rows less their controls', NaN without depths.
    strata
        A row per stratum: its replicate's name, then the user's label columns.
    depth_variance
        The variance of one row's log depth within a perturbation and stratum.
    stored_votes, stored_evidence, stored_effects
        What `votes`, `evidence` and `effects` return, where that does not follow from `z`.
    error
        The sampling error of the replicates' mean effect. None where only their differences tell.
    guides_up, guides_down
        How many of a target's guides moved each gene up, and down. None without guides.
    level
        Each gene's level in the controls; NaN if unknown.
    skipped, notes, warnings
        The rows left out, what the filters did, and what looks amiss in the input.
    fingerprint
        Equal for two analyses of the same measurements.
    truth
        For a simulated screen, the true signs, perturbation by gene.
    own_evidence
        What the hits were called from, where that is not each replicate's score.
    hits
        Every pair's statistic and q-value. None if the design supports no test.
    tables
        Further results of the scorer, such as each guide's effect, by the name of their file.
    matrices
        Further perturbation-by-gene matrices, such as the two effects behind an interaction.
    """

    z: np.ndarray
    perturbations: pd.DataFrame
    genes: pd.DataFrame
    replicates: list[str]
    training: list[int]
    validating: list[int]
    blocks: np.ndarray
    families: np.ndarray
    places: pd.DataFrame
    strata: pd.DataFrame
    assay: Assay
    settings: Settings
    level: np.ndarray
    decoys: Decoys
    skipped: pd.DataFrame
    depth_variance: float = np.nan
    stored_votes: np.ndarray | None = None
    stored_evidence: Sequence[Layer] | None = None
    stored_effects: Sequence[Layer] | None = None
    error: Layer | None = None
    guides_up: Layer | None = None
    guides_down: Layer | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    fingerprint: str = ""
    simulated: bool = False
    truth: np.ndarray | None = None
    own_evidence: Evidence | None = None
    hits: Hits | None = None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    matrices: dict[str, Layer] = field(default_factory=dict)

    def __repr__(self) -> str:
        return "Scores({:,} replicates, {:,} perturbations, {:,} genes)".format(*self.z.shape)

    @cached_property
    def names(self) -> list[str]:
        """Each perturbation's labels, joined by " / "."""
        return joined(self.perturbations)

    @property
    def used(self) -> list[int]:
        """The replicates that the hits rest on."""
        return sorted(self.training + self.validating)

    @property
    def n_blocks(self) -> int:
        return int(self.blocks.max()) + 1

    @cached_property
    def train(self) -> np.ndarray:
        """The training replicates' combined score."""
        return combine(self.z, self.training)

    @cached_property
    def validation(self) -> np.ndarray:
        """The validation replicates' combined score."""
        return combine(self.z, self.validating)

    @cached_property
    def votes(self) -> np.ndarray:
        """The validation sign, from -1 to 1. Near a tie in sparse counts it is a fraction."""
        return np.sign(self.validation) if self.stored_votes is None else self.stored_votes

    @property
    def evidence(self) -> Sequence[Layer]:
        """Per replicate, the signed scores that hits are called from."""
        return list(self.z) if self.stored_evidence is None else self.stored_evidence

    @property
    def effects(self) -> Sequence[Layer]:
        """Per replicate, the size of each change, in the units that `assay.effect` names."""
        return list(self.z) if self.stored_effects is None else self.stored_effects

    def sizes(self, column: str = "rows") -> np.ndarray:
        """Count the `rows` or the `controls`, by replicate and perturbation."""
        totals = np.zeros(self.z.shape[:2], np.int64)
        where = (self.places["replicate"], self.places["perturbation"])
        np.add.at(totals, where, self.places[column])
        return totals

    def layers(self) -> dict[str, Layer]:
        """Name every perturbation-by-gene matrix as ``scores.h5ad`` does, but for `train`."""
        numbered = {"z": self.z, "evidence": self.stored_evidence, "effect": self.stored_effects}
        layers = {
            f"{stem}{number}": layer
            for stem, stack in numbered.items()
            for number, layer in enumerate(() if stack is None else stack, 1)
        }
        single = {name: getattr(self, name) for name in SINGLE_LAYERS}
        single |= self.test_layers()
        return layers | {name: layer for name, layer in single.items() if layer is not None}

    def test_layers(self) -> dict[str, Layer]:
        """Name the matrices that testing can add."""
        units = () if self.own_evidence is None else self.own_evidence.units
        layers = {f"unit{number}": unit for number, unit in enumerate(units, 1)}
        if self.hits is not None:
            layers |= {"statistic": self.hits.statistic, "q_value": self.hits.q_value}
        if self.guides_up is not None:
            layers |= {"guides_up": self.guides_up, "guides_down": self.guides_down}
        return layers | self.matrices

    def annotations(self) -> dict[str, Any]:
        """Return the ``obs``, ``var`` and ``uns`` of ``scores.h5ad``."""
        obs = self.perturbations.astype("category")
        obs[unused_name("block", obs)] = self.blocks
        # Labels can be any text, which HDF5 does not allow in names, so small tables go as JSON.
        facts = {name: getattr(self, name) for name in FACTS} | {
            "assay": asdict(self.assay),
            "settings": self.settings.model_dump(exclude_defaults=True),
            "columns": list(self.perturbations),
            "matrices": list(self.matrices),
            "table_columns": {name: list(table) for name, table in self.tables.items()},
            "tables": {
                "strata": self.strata.to_dict("split", index=False),
                "skipped": self.skipped.to_dict("split", index=False),
                "decoys": self.decoys.labels.to_dict("split", index=False),
            },
        }
        arrays = {name: getattr(self, name) for name in ARRAYS} | {
            "decoys": self.decoys.evidence,
            "places": {name: column.to_numpy() for name, column in self.places.items()},
        }
        if self.hits is not None:
            arrays["decoy_statistic"] = self.hits.decoy_statistic
            arrays["decoy_q_value"] = self.hits.decoy_q_value
        if self.own_evidence is not None:
            fields = vars(self.own_evidence) | {"units": len(self.own_evidence.units)}
            arrays["evidence"] = {name: own for name, own in fields.items() if own is not None}
        arrays["further_tables"] = {name: _numbered(table) for name, table in self.tables.items()}
        own = {name: values for name, values in arrays.items() if values is not None}
        return {
            "obs": _storable(obs.set_axis(np.arange(len(obs)).astype(str))),
            "var": _storable(self.genes),
            "uns": {
                "format_version": FORMAT_VERSION,
                "replicates": self.replicates,
                "simulated": self.simulated,
                "signrate": {"facts": json.dumps(facts, default=int), **own},
            },
        }

    def to_anndata(self) -> "ad.AnnData":
        """Return what ``scores.h5ad`` holds: the training score in `X`, and the rest in layers."""
        import anndata as ad

        layers = {name: layer[:] for name, layer in self.layers().items()}
        return ad.AnnData(self.train, layers=layers, **self.annotations())


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    """Number the rows and columns, since a column's name can be any text."""
    rows, columns = (np.arange(size).astype(str) for size in table.shape)
    return _storable(table.set_axis(rows).set_axis(columns, axis=1))


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """HDF5 takes a slash in a column's name for a folder, and cannot store mixed objects."""
    table = table.rename(columns=lambda name: str(name).replace("/", "_")).rename_axis(None)
    mixed = [name for name, column in table.items() if column.dtype == object]
    return table.assign(**{name: as_labels(table[name], sort=False) for name in mixed})
