"""What evidence.py and error_rates.py share: their options, saved peers, and tables."""

import argparse
import os
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from threadpoolctl import threadpool_limits

Outcome = TypeVar("Outcome")

TABLES = Path(__file__).resolve().parents[1] / "docs" / "evidence"


def parse_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    parser.add_argument("--output", type=Path, default=TABLES, help="the folder for the tables")
    parser.add_argument("--cache", type=Path, help="keep the peers' results here, and reuse them")
    options = parser.parse_args()
    if not os.environ.get("SIGNRATE_MIRROR"):
        sys.exit("Set SIGNRATE_MIRROR to the folder of real screens; docs/evidence.md lists them.")
    return options


def use_one_thread() -> None:
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # For R and MAGeCK2.
    threadpool_limits(1)


def cached(folder: Path | None, name: str, work: Callable[[], Outcome]) -> Outcome:
    """Do a peer's work once. Empty the folder after changing a peer or its input."""
    if folder is None:
        return work()
    path = folder / (re.sub(r"[^\w.]+", "-", name) + ".pickle")
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(work()))
    return pickle.loads(path.read_bytes())


def write_table(path: Path, rows: list[dict[str, Any]]) -> None:
    """Print the rows, and save them in place of those with the same first column."""
    table = pd.DataFrame(rows).convert_dtypes().round(4)
    print(path.name, table.to_csv(sep="\t", index=False), sep="\n", flush=True)
    if path.exists():
        key, earlier = table.columns[0], pd.read_csv(path, sep="\t").convert_dtypes()
        order = pd.Index(pd.concat([earlier[key], table[key]]).unique())
        table = pd.concat([earlier[~earlier[key].isin(table[key])], table])
        table = table.sort_values(key, key=order.get_indexer, kind="stable")
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, sep="\t", index=False)
