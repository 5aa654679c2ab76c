import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from signrate.scoring.ranks.intrinsics import CAN_SIFT, LANES, sift


@numba.njit
def sifted(keys, values, equal, out):
    return sift(keys, values, 3, keys[0], equal, out, 2)


@pytest.mark.skipif(not CAN_SIFT, reason="sift is used only with AVX-512")
@pytest.mark.parametrize("key_type", ["u1", "u2", "u4", "u8"])
@pytest.mark.parametrize(
    ("value_type", "out_type"), [("i4", "u2"), ("i8", "u4"), ("u1", "u1"), ("u8", "u8")]
)
def test_sift_packs_what_a_mask_selects_and_writes_nowhere_else(key_type, value_type, out_type):
    rng, window = np.random.default_rng(0), slice(3, 3 + LANES)
    for trial in range(200):
        keys = rng.integers(0, 1 + trial % 4, 24).astype(key_type)
        values, out = rng.integers(0, 200, 24).astype(value_type), np.full(24, 255, out_type)
        wanted = values[window][(keys[window] == keys[0]) == bool(trial % 3)]
        assert sifted(keys, values, bool(trial % 3), out) == len(wanted)
        np.testing.assert_array_equal(out[2 : 2 + len(wanted)], wanted)
        assert set(out[:2]) | set(out[2 + LANES :]) == {255}


def test_processors_without_it_get_scipys_scores():
    """Compile the rank test's own checks for a processor that has no vector extensions."""
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    program = (
        "from signrate.scoring.ranks.intrinsics import CAN_SIFT\n"
        "from test_rank_sums import test_values_that_tie_across_genes_get_midranks as check\n"
        "assert not CAN_SIFT\n"
        "check(genes=200, tie_correct=True)"
    )
    folder = Path(__file__).parent
    plain["PYTHONPATH"] = os.pathsep.join(sys.path)
    subprocess.run([sys.executable, "-c", program], cwd=folder, env=os.environ | plain, check=True)
