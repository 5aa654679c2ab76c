"""Curves, bands and the semi-synthetic study, on simulated z-scores."""

import numpy as np
from reproduciblesignrates import process_from_matrices
from timing import report, seconds

from signrate.stats.curve import default_thresholds, rsr_curve
from signrate.stats.semisynthetic import coverage_study


def simulated_scores(rows: int, genes: int) -> tuple[np.ndarray, np.ndarray]:
    """Two replicates, with a heavy-tailed number of effects per row."""
    rng = np.random.default_rng(0)
    share = rng.lognormal(np.log(0.01), 1.5, (rows, 1))
    train, validation = rng.standard_normal((2, rows, genes), np.float32)
    affected = rng.random((rows, genes), np.float32) < share
    effects = rng.normal(0, 4, np.count_nonzero(affected))
    train[affected] += effects
    validation[affected] += effects / 2
    return train, validation


def against_the_authors_package() -> None:
    train, validation = simulated_scores(1128, 12_207)
    arguments = (
        -np.abs(train, dtype=float),
        np.sign(train).astype(int),
        np.sign(validation).astype(int),
    )
    thresholds = np.linspace(np.abs(train).max(), 0, 1000)
    theirs = seconds(
        lambda: process_from_matrices(*arguments, n_thresholds=1000).confidence_interval(0.05),
        repeats=1,
        warm=False,
    )
    ours = seconds(
        lambda: rsr_curve(train, validation, None, thresholds).confidence_interval(
            method="hoeffding"
        )
    )
    report(
        "Curve and Hoeffding band, 1,128 x 12,207, 1,000 thresholds",
        f"{ours:.2f} s; reproduciblesignrates {theirs:.1f} s ({theirs / ours:.0f}x)",
        "100x",
        theirs / ours >= 100,
    )


def product_band() -> None:
    train, validation = simulated_scores(100_000, 200)
    curve = rsr_curve(train, validation, thresholds=np.linspace(0, 10, 1000))
    taken = seconds(curve.confidence_interval, repeats=2)
    case = "Product-bound band, 1,000 thresholds, 100,000 blocks"
    report(case, f"{taken:.2f} s", "Under 2 s", taken < 2)


def large_screen() -> None:
    train, validation = simulated_scores(4000, 10_000)
    for name, work in {
        "Default thresholds": lambda: default_thresholds(train),
        "Default curve and product-bound band": lambda: rsr_curve(train, validation).to_frame(),
    }.items():
        report(f"{name}, 40 million scores", f"{seconds(work, repeats=1):.2f} s")


def semisynthetic_study() -> None:
    train, _ = simulated_scores(188, 12_207)
    taken = seconds(lambda: coverage_study(train), repeats=1, warm=False)
    case = "Semi-synthetic study, 100 replicates of 188 x 12,207"
    report(case, f"{taken:.1f} s", "Under 10 s", taken < 10)


def main() -> None:
    against_the_authors_package()
    product_band()
    large_screen()
    semisynthetic_study()


if __name__ == "__main__":
    main()
