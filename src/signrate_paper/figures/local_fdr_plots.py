"""The figure that compares estimators of the local FDR."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from signrate.plots.style import BLUE, GREEN, GREY, VERMILION
from signrate_paper.figures.local_fdr import LocalFdrStudy

STUDY_SIZE = (7.2, 5.8)
_ESTIMATORS = {
    "kde": ("Kernel density", VERMILION),
    "kde-z": ("Kernel density of z-scores", GREEN),
    "cdf": ("CDF-based", BLUE),
}


def draw_local_fdr_study(figure: Figure, study: LocalFdrStudy) -> None:
    """Draw each estimator against the truth, then their scores. Best at `STUDY_SIZE`."""
    axes = figure.subplot_mosaic("aabb;ccde")
    for letter, estimator in zip("abc", _ESTIMATORS, strict=True):
        plot_estimator(axes[letter], study, estimator)
    plot_score(axes["d"], study, "error")
    plot_score(axes["e"], study, "regret")
    for letter, ax in axes.items():
        ax.annotate(
            letter, (0, 1), (-30, 6), "axes fraction", "offset points", weight="bold", size=11
        )


def plot_estimator(ax: Axes, study: LocalFdrStudy, estimator: str) -> None:
    """Draw one estimator's spread over the runs, and one run, against the true local FDR."""
    name, color = _ESTIMATORS[estimator]
    curve = study.curves[study.curves["estimator"] == estimator]
    statistic = curve["statistic"]
    ax.fill_between(
        statistic, curve["low"], curve["high"], color=color, alpha=0.2, lw=0, label="90% of runs"
    )
    ax.plot(statistic, curve["median"], color=color, lw=1.6, label="Median")
    ax.plot(statistic, curve["example"], color=color, lw=0.7, label="One run")
    ax.plot(statistic, curve["truth"], color="black", lw=1.1, ls="--", label="Truth")
    ax.axhline(study.level, color=GREY, lw=0.9, ls=":", label=f"q = {study.level:g}")
    ax.set(title=name, xlabel="Statistic", ylabel="Local FDR", xlim=(-5, 2.5), ylim=(0, 1.03))
    ax.legend(loc="upper left", bbox_to_anchor=(0.09, 1))


def plot_score(ax: Axes, study: LocalFdrStudy, score: str) -> None:
    """Draw each estimator's "error" or "regret", with whiskers that span 90% of runs."""
    for position, (estimator, (_, color)) in enumerate(_ESTIMATORS.items()):
        ax.boxplot(
            study.runs.loc[study.runs["estimator"] == estimator, score],
            positions=[position],
            widths=0.6,
            whis=(5, 95),
            showfliers=False,
            patch_artist=True,
            boxprops={"facecolor": (color, 0.35), "edgecolor": color},
            medianprops={"color": "black"},
        )
    ax.set_xticks(range(len(_ESTIMATORS)), ["KDE", "KDE\nof z", "CDF"])
    title, ylabel = {
        "error": ("Whole curve", "Mean absolute error"),
        "regret": (f"Calls at q = {study.level:g}", "Regret per test"),
    }[score]
    ax.set(title=title, ylabel=ylabel, ylim=(0, None))
