"""Run the workflow as a user would, for the tests."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import yaml

ROOT = Path(__file__).resolve().parents[1]
SIGNRATE = str(Path(sys.executable).with_name("signrate"))


def run(folder, *arguments, config=None, succeeds=True, env=None):
    """Call `signrate run` in `folder`, check how it ends, and return all that it printed."""
    if config is not None:
        (folder / "my.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        arguments = (*arguments, "--configfile", "my.yaml")
    done = subprocess.run(
        [SIGNRATE, "run", *map(str, arguments)],
        cwd=folder,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert (done.returncode == 0) == succeeds, done.stdout
    return done.stdout


def table(path):
    return pd.read_csv(path, sep="\t", keep_default_na=False, na_values=[""])
