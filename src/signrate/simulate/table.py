"""Simulated tests and negative controls, whose truth is known."""

import numpy as np
import pandas as pd

from signrate.errors import InputError


def simulate_table(
    seed: int = 0,
    *,
    tests: int = 800,
    controls: int = 2000,
    second_controls: int = 400,
    enriched: float = 0.3,
) -> pd.DataFrame:
    """Simulate the log ratios of a proteomics experiment, in which low values are hits.

    Null proteins stick to the beads a little, so their ratios centre below zero and have heavy
    tails. A test that takes them for normal with mean zero calls far too many. Values have
    three decimals, so ties are common.

    Parameters
    ----------
    seed
        The random stream.
    tests, controls, second_controls
        The number of rows of each role.
    enriched
        The share of tested rows that have a real effect.

    Returns
    -------
    pandas.DataFrame
        Columns ``id``, ``role`` (``tested``, ``control`` or ``second_control``), ``statistic``
        and ``truth``, which is True where the effect is real.
    """
    if not 0 <= enriched <= 1:
        raise InputError(f"enriched must lie in [0, 1], not {enriched}")
    rng = np.random.default_rng(seed)
    roles = np.repeat(["tested", "control", "second_control"], [tests, controls, second_controls])
    truth = np.arange(len(roles)) < round(enriched * tests)
    null = -0.15 + 0.18 * rng.standard_t(4, len(roles))
    statistic = null - truth * rng.gamma(4, 0.25, len(roles))
    order = rng.permutation(len(roles))
    return pd.DataFrame(
        {
            "id": [f"simulated_{number + 1}" for number in range(len(roles))],
            "role": roles[order],
            "statistic": statistic[order].round(3),
            "truth": truth[order],
        }
    )
