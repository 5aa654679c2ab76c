"""Whatever is wrong with the data, the statistics say so with an `InputError`."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import signrate as sr

SIGNS = np.array([[1.0, -1], [1, 1]])
VALUES = [0.1, 0.2, 0.3]
CALLS = {
    "train": lambda bad: sr.rsr_curve(bad, SIGNS),
    "validation": lambda bad: sr.rsr_curve(SIGNS, bad),
    "blocks": lambda bad: sr.rsr_curve(SIGNS, SIGNS, bad),
    "thresholds": lambda bad: sr.rsr_curve(SIGNS, SIGNS, None, bad),
    "agreements": lambda bad: sr.rsr_interval(bad, [1, 1]),
    "statistics": lambda bad: sr.ranc_pvalues(bad, VALUES),
    "controls": lambda bad: sr.ranc_test(VALUES, bad),
    "p": sr.adjust_pvalues,
    "transitions": lambda bad: sr.adjust_pvalues(VALUES, "graph", transitions=bad),
}
BAD = {
    "text": ["a", "b", "c"],
    "ragged": [[1, 2], [3]],
    "cube": np.ones((2, 2, 2)),
    "names among the numbers": pd.DataFrame({"gene": ["a", "b"], "z": [1, 2]}),
    "sparse": sparse.csr_array(SIGNS),
}


@pytest.mark.parametrize("bad", BAD)
@pytest.mark.parametrize("argument", CALLS)
def test_bad_data_is_an_input_error_that_names_the_argument(argument, bad):
    with pytest.raises(sr.InputError, match=rf"\b{argument}\b"):
        CALLS[argument](BAD[bad])
