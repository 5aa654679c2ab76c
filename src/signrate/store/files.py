"""Read and write ``scores.h5ad``."""

import json
from itertools import combinations
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from signrate.errors import InputError
from signrate.io.h5ad import read_frame
from signrate.io.h5ad_writer import Writer
from signrate.io.hdf5 import open_hdf5, open_unlocked
from signrate.settings import Settings
from signrate.stats.replicates import combine
from signrate.store.evidence import Evidence
from signrate.store.hits import Hits
from signrate.store.scores import ARRAYS, FACTS, FORMAT_VERSION, Assay, Decoys, Scores

_MOST_TRAINING_SOUGHT = 4


def write_annotations(writer: Writer, scores: Scores) -> None:
    """Write all but the perturbation-by-gene matrices."""
    for key, element in scores.annotations().items():
        writer.write(key, element)


def read_labels(path: str | Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the perturbations' labels and the genes, without reading any matrix."""
    with open_hdf5(path) as file:
        return _labels(file, _read_uns(file, path))[:2]


def read_scores(path: str | Path, *, lazy: bool = False) -> Scores:
    """Read the scores of any release. If `lazy`, effects and evidence stay in the open file."""
    with open_hdf5(path) as file:
        uns = _read_uns(file, path)
        perturbations, genes, blocks = _labels(file, uns)
        replicates = [str(name) for name in uns["replicates"]]
        layers = file["layers"]
        z = np.empty((len(replicates), *layers["z1"].shape), layers["z1"].dtype)
        for number, scores in enumerate(z, 1):
            layers[f"z{number}"].read_direct(scores)
        shared = {
            "z": z,
            "perturbations": perturbations,
            "genes": genes,
            "replicates": replicates,
            "blocks": blocks,
            "simulated": bool(uns["simulated"]),
            "stored_votes": layers["votes"][:],
        }
        if "signrate" not in uns:
            return _from_version_1(shared, file["X"][:])
        if lazy:
            layers = open_unlocked(path)["layers"]
        return _with_annotations(shared, uns["signrate"], layers, lazy)


def _read_uns(file: h5py.File, path: str | Path) -> dict[str, Any]:
    from anndata.io import read_elem

    if "layers/votes" not in file or "uns/replicates" not in file:
        raise InputError(f"{path} is not a scores.h5ad that signrate wrote.")
    uns = read_elem(file["uns"])
    if uns.get("format_version", 1) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer signrate. Upgrade to read it.")
    if "signrate" in uns:
        uns["signrate"] |= json.loads(uns["signrate"].pop("facts"))
    return uns


def _labels(file: h5py.File, uns: dict[str, Any]) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    obs = read_frame(file["obs"]).reset_index(drop=True)
    labels = obs.iloc[:, :-1].astype(object)
    if "signrate" in uns:
        labels.columns = uns["signrate"]["columns"]
    return labels, read_frame(file["var"]), obs.iloc[:, -1].to_numpy()


def _with_annotations(
    shared: dict[str, Any], own: dict[str, Any], layers: h5py.Group, lazy: bool
) -> Scores:
    def layer(name: str) -> Any:
        return None if name not in layers else layers[name] if lazy else layers[name][:]

    def numbered(stem: str) -> list[Any] | None:
        numbers = range(1, len(shared["replicates"]) + 1)
        return [layer(f"{stem}{number}") for number in numbers] if f"{stem}1" in layers else None

    tables = {name: pd.DataFrame(**table) for name, table in own["tables"].items()}
    shared |= {name: own.get(name) for name in (*FACTS, *ARRAYS)}
    hits = None
    if "q_value" in layers:
        decoys = own["decoy_statistic"], own["decoy_q_value"]
        hits = Hits(layer("statistic"), layer("q_value"), *decoys)
    evidence = None
    if fields := own.get("evidence"):
        units = [layer(f"unit{number + 1}") for number in range(fields["units"])]
        evidence = Evidence(**fields | {"units": units})
    further = {
        name: own["further_tables"][name].set_axis(columns, axis=1).reset_index(drop=True)
        for name, columns in own.get("table_columns", {}).items()
    }
    return Scores(
        **shared,
        own_evidence=evidence,
        hits=hits,
        tables=further,
        matrices={name: layer(name) for name in own.get("matrices", ())},
        places=pd.DataFrame(own["places"]),
        strata=tables["strata"],
        skipped=tables["skipped"],
        decoys=Decoys(own["decoys"], tables["decoys"]),
        assay=Assay(**own["assay"]) if "method" in own["assay"] else _second_assay(own["assay"]),
        settings=Settings.stored(own["settings"]),
        stored_evidence=numbered("evidence"),
        stored_effects=numbered("effect"),
        error=layer("error"),
        guides_up=layer("guides_up"),
        guides_down=layer("guides_down"),
    )


def _second_assay(stored: dict[str, Any]) -> Assay:
    """Version 2 stored sentences in place of facts, and had a third kind of test."""
    fields = {name: value for name, value in stored.items() if name in Assay.__annotations__}
    noun, _, is_set = stored["replicate"].partition(" ")
    if fields["test"] == "replicates":
        fields["test"] = "ranks"
    return Assay(
        **fields,
        method="stored",
        split_by=noun if is_set else None,
        facts={name: stored[name] for name in ("methods", "assumptions", "caveat")},
    )


def _from_version_1(shared: dict[str, Any], train: np.ndarray) -> Scores:
    """Version 1 kept only scores, votes and blocks, so it opens as ready-made scores."""
    z, labels, names = shared["z"], shared["perturbations"], shared["replicates"]
    training = _training_replicates(z, train)
    replicate, perturbation = np.nonzero(~np.isnan(z).all(axis=2))
    places = pd.DataFrame({"stratum": replicate, "replicate": replicate})
    note = "These scores are from signrate 0.1, which kept no effects, cell numbers or controls."
    scores = Scores(
        **shared,
        training=training,
        validating=[number for number in range(len(z)) if number not in training],
        families=pd.factorize(labels.iloc[:, 0])[0],
        places=places.assign(
            perturbation=perturbation, rows=1, controls=0, claims=0, confirmed=0.0, depth_gap=np.nan
        ),
        strata=pd.DataFrame({"replicate": names}),
        assay=Assay("ranks", method="stored", effect="z"),
        settings=Settings(kind="scores", perturbation=list(labels)),
        level=np.full(z.shape[2], np.nan),
        decoys=Decoys(z[:, :0], pd.DataFrame(columns=["name", "control"])),
        skipped=pd.DataFrame(columns=["what", "reason", "dropped", "left"]),
        notes=[note],
    )
    vars(scores)["train"] = train  # The stored one, in case its replicates were not found.
    return scores


def _training_replicates(z: np.ndarray, train: np.ndarray) -> list[int]:
    """Find the replicates that give the training score."""
    everyone, rows = range(len(z)), slice(None, None, 1 + len(train) // 20)
    sizes = range(1, min(len(z), _MOST_TRAINING_SOUGHT + 1 if len(z) <= 12 else 2))
    for chosen in (list(each) for size in sizes for each in combinations(everyone, size)):
        if np.allclose(combine(z[:, rows], chosen), train[rows], atol=1e-5, equal_nan=True):
            return chosen
    return [0]
