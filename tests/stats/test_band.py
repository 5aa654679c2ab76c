import numpy as np

from signrate.stats.band import simultaneous_band
from signrate.stats.curve import rsr_curve, rsr_curve_from_votes


def test_band_covers_every_threshold_at_once():
    rng = np.random.default_rng(0)
    train = rng.lognormal(size=(80, 12))
    thresholds = np.append(np.geomspace(0.05, 20, 40), 1e6)
    chance = np.clip(0.5 + train / 8, 0, 0.97)
    rsr = rsr_curve_from_votes(train, 2 * chance - 1, thresholds=thresholds).rsp
    misses = 0
    for _ in range(100):
        # One draw per row makes each block as variable as it can be.
        curve = rsr_curve(train, chance - rng.random((80, 1)), thresholds=thresholds)
        low, high = simultaneous_band(curve, 0.8, anchors=4)
        misses += ((low > rsr) | (high < rsr)).any()
    assert misses <= 20
    assert (low[-1], high[-1]) == (0, 1)
    assert (high - low)[0] < 0.3


def test_one_anchor_spends_the_whole_level_on_the_largest_set():
    train = np.tile([1.0] + [2.0] * 9, (100, 1))
    curve = rsr_curve(train, train, thresholds=[1, 2])
    low, high = simultaneous_band(curve, alternative="greater", anchors=1)
    whole = curve.confidence_interval(alternative="greater").low[0]
    np.testing.assert_allclose(low, [whole, (1000 * whole - 100) / 900])
    assert (high == 1).all()
