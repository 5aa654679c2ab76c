import os

import pytest
from workflow_runs import run

from signrate import simulate_screen


@pytest.fixture
def as_root():
    if os.environ.get("SIGNRATE_TEST_AS_ROOT") != "1" or os.geteuid() != 0:
        pytest.skip("this mounts file systems: as root, set SIGNRATE_TEST_AS_ROOT=1 to allow it")


@pytest.fixture(scope="session")
def tables():
    """A function that reads every result table of a run's folder."""

    def read(folder):
        paths = sorted(folder.glob("results/*/*.tsv"))
        assert paths
        return {str(path.relative_to(folder)): path.read_text().splitlines() for path in paths}

    return read


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """The folder of an undisturbed local run of the example."""
    folder = tmp_path_factory.mktemp("example")
    run(folder)
    return folder


@pytest.fixture(scope="session")
def own_config(tmp_path_factory):
    """A config for a user's own file, with simulated counts."""
    path = tmp_path_factory.mktemp("data") / "my screen.h5ad"
    simulate_screen(perturbations=64, genes=150, control_cells=2000, seed=3).write_h5ad(path)
    labels = {"perturbation": "perturbation", "control": "control", "replicate": "replicate"}
    return {"analyses": {"mine": {"path": str(path), **labels, "strata": "plate", "unit": "well"}}}


@pytest.fixture(scope="session")
def own_run(tmp_path_factory, own_config):
    """The folder of an undisturbed local run of that config."""
    folder = tmp_path_factory.mktemp("own")
    run(folder, config=own_config)
    return folder
