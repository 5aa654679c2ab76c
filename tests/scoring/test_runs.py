import numpy as np
import pytest
from matrix_files import runs_of

from signrate.errors import InputError
from signrate.io.matrix import MemoryMatrix
from signrate.scoring.runs import read_runs

COUNTS = np.random.default_rng(0).poisson(1.5, (40, 300))


def test_runs_give_back_the_counts(monkeypatch):
    monkeypatch.setattr("signrate.scoring.runs._PIECE", 1000)
    runs, found = runs_of(COUNTS), np.zeros(COUNTS.shape)
    cells = np.repeat(np.arange(len(COUNTS)), np.diff(runs.bounds))
    for cell, value, (start, stop) in zip(cells, runs.values, runs.spans, strict=True):
        found[cell, runs.genes[start:stop]] += value
    np.testing.assert_array_equal(found, COUNTS)


def test_cells_that_grew_since_the_survey_are_refused():
    rows, genes = (np.arange(size) for size in COUNTS.shape)
    surveyed = np.count_nonzero(COUNTS, axis=1) - 1
    with pytest.raises(InputError, match="changed while it was being read"):
        read_runs(MemoryMatrix(COUNTS, "X"), rows, genes, surveyed, 1)
