"""The phrases that the verdict, the methods and the page share."""

from collections.abc import Iterable

from signrate.store.scores import Scores

MOST_NAMED = 3
# How the reasons start for rows that were not lost: a setting follows the first.
FILTERED, MERGED = "filtered by ", "merged"
PROCEDURES = {
    "bh": "the Benjamini-Hochberg procedure",
    "bonferroni": "Bonferroni's correction",
    "holm": "Holm's procedure",
    "hochberg": "Hochberg's procedure",
    "hommel": "Hommel's procedure",
    "lehmann-romano": "the Lehmann-Romano step-down procedure",
    "fixed-sequence": "fixed-sequence testing in the order of the rows",
    "fallback": "the fallback procedure, with equal weights in the order of the rows",
    "empirical-process": "the empirical-process step-up rule",
}


def series(names: Iterable[object], limit: int = MOST_NAMED) -> str:
    """Name the first few as a person would, and count the rest.

    >>> series("ABC"), series("ABCDE")
    ('A, B and C', 'A, B, C and 2 more')
    """
    texts = [str(name) for name in names]
    if len(texts) > limit + 1:
        texts[limit:] = [f"{len(texts) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def average(hits: float) -> str:
    """Round a mean number of hits.

    >>> average(0.222), average(9.97), average(1189.7)
    ('0.22', '10', '1,190')
    """
    return f"{hits:.2g}" if hits < 10 else f"{hits:,.0f}"


def name_replicates(scores: Scores, numbers: list[int]) -> str:
    """Name some replicates, with the noun before a name such as "1", which says little alone."""
    names, noun = [scores.replicates[number] for number in numbers], scores.assay.replicate
    if len(names) > MOST_NAMED:
        return f"{len(names)} {noun}s combined"
    if noun.endswith(" set"):
        names = [name.removeprefix("set") for name in names]
    if all(name.isdigit() or len(name) == 1 for name in names):
        return f"{noun}{'s' if len(names) > 1 else ''} {series(names)}"
    return series(names)


def about_contrast(scores: Scores) -> str:
    """Say what "up" means, where it is not simply more than in the controls."""
    settings = scores.settings
    for column, (first, second) in settings.interaction.items():
        return (
            f"A hit is an effect that differs with {column}: “up” means that it is higher in "
            f"{first} than in {second}."
        )
    if settings.trend:
        return f"A hit is a trend: “up” means that the response rises with {settings.trend}."
    if settings.kind == "guides":
        return "“Up” means that a target's guides are enriched, and “down” that they are depleted."
    return ""
