"""Put an analysis into words."""

from typing import TYPE_CHECKING

from signrate import __version__
from signrate.settings import STRONG

if TYPE_CHECKING:
    from signrate.analysis.result import Analysis


def counted(count: float, noun: str) -> str:
    """Put a count before a regular noun.

    >>> counted(1, "gene"), counted(2000, "gene")
    ('1 gene', '2,000 genes')
    """
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def summary(analysis: "Analysis") -> list[str]:
    """Return the verdict, the certificate, and whatever looks amiss."""
    findings = [finding.text for finding in analysis.diagnostics.findings]
    return [verdict(analysis), *certificate(analysis), *analysis.warnings, *findings]


def verdict(analysis: "Analysis") -> str:
    """Say how well the strong discoveries reproduce."""
    row, cut = analysis.headline, f"|z| ≥ {STRONG}"
    if not row["discoveries"]:
        return f"No discoveries: no training score reaches {cut}, so there is nothing to reproduce."
    # Matching gives up cells to keep the guarantee, so it understates agreement in small screens.
    fullest = row.get("rsp_all_cells", row["rsp"])
    if row["rsp"] >= 0.9 or (fullest >= 0.9 and row["rsp"] >= 0.75):
        grade = "High agreement"
    else:
        grade = "Moderate agreement" if row["rsp"] >= 0.65 else "Poor agreement"
    if row["discoveries"] < 10:
        grade = "Too few discoveries to judge"
    text = (
        f"{grade}: of {counted(row['discoveries'], 'call')} at {cut}, {row['rsp']:.1%} keep their "
        f"sign in validation ({analysis.curve_settings.confidence_level:.0%} interval "
        f"{row['rsp_low']:.0%} to {row['rsp_high']:.0%}; chance is 50%)."
    )
    if analysis.outlook.draws:
        text += f" With all cells and no matching, {fullest:.1%} do."
    return text


def certificate(analysis: "Analysis") -> list[str]:
    """Say which hits are certified, or what stands in the way."""
    found, outlook, settings = analysis.certification, analysis.outlook, analysis.curve_settings
    advice = outlook.sentences[2:]
    if found is None:
        return [f"No hits are certified: {outlook.refusal}."]
    if found.n_certified:
        cap = f", at most {found.cap:,} to a block" if found.cap else ""
        return [
            f"Certified: {counted(found.n_certified, 'hit')} (|z| ≥ {found.threshold:.2f}{cap}). "
            f"With {1 - settings.delta:.0%} confidence, at most {settings.q:.0%} of this set, "
            "taken whole, has the wrong sign."
        ]
    best = (
        f"; the best attainable q is {found.best_q:.2f}" if found.best_q < 1 else ", nor at any q"
    )
    blocks = f"the number of independent blocks ({outlook.blocks:,})"
    if found.limit == "agreement":
        limit = "agreement between the replicates"
    elif analysis.headline["discoveries"] >= 10 and analysis.headline["rsp"] < 0.75:
        limit = f"{blocks}, and the agreement is too low as well"
    else:
        limit = blocks
    return [f"No hits are certified at q = {settings.q:g}{best}. The limit is {limit}.", *advice]


def assumptions(analysis: "Analysis") -> list[str]:
    """List what the band and the certificate take for granted."""
    design = analysis.design_settings
    listed = [
        f"The {counted(analysis.outlook.blocks, 'block')} of perturbations vary independently in "
        "validation. The band is conditional on events that touch a whole plate or replicate.",
        "What repeats in every replicate passes for real: a plate position, or a guide's "
        "off-target effect. A claim about a target gene needs other guides in validation.",
        "The band is pointwise. Reading the best threshold off it overstates agreement; the "
        "certificate pays for that choice.",
    ]
    if design.kind == "scores":
        listed.append("Where there is no effect, a validation score is as likely up as down.")
    elif design.validation == "matched":
        listed.append(
            "Each perturbation shifts a gene one way, or leaves it exchangeable with the controls."
        )
    else:
        listed.append("Unequal group sizes and depths do not bias the validation signs.")
    return listed


def methods(analysis: "Analysis") -> str:
    """Write a methods paragraph."""
    design, settings, outlook = analysis.design_settings, analysis.curve_settings, analysis.outlook
    interval = "Hoeffding's inequality" if settings.interval == "hoeffding" else "a product bound"
    sentences = [
        "The data are simulated." * analysis.simulated,
        f"Reproducibility of {counted(outlook.subexperiments, 'perturbation')} and "
        f"{counted(outlook.genes, 'gene')} was assessed with signrate {__version__}.",
        _scoring(analysis) if design.kind == "counts" else "Ready-made signed scores were used.",
        f"Calls were made on {' and '.join(outlook.train)} and validated on "
        f"{' and '.join(outlook.validate)}.",
        "Replicates on one side were combined as the sum of their z-scores over the root of their "
        "number." * (len(outlook.train) + len(outlook.validate) > 2),
        _matching(analysis) if outlook.draws else "",
        "The reproducible sign rate (Loper et al. 2022) was estimated as the share of calls whose "
        "sign recurred, counting ties as half and missing values as failures, with "
        f"{settings.confidence_level:.0%} intervals from {interval} over "
        f"{counted(outlook.blocks, 'independent block')}.",
        f"Hits were certified to have a sign-error proportion of at most {settings.q:g} with "
        f"confidence {1 - settings.delta:g}." * bool(analysis.hits["certified"].any()),
    ]
    return " ".join(filter(None, sentences))


def _scoring(analysis: "Analysis") -> str:
    design = analysis.design_settings
    values = {None: "unnormalised values", "total": "counts over each cell's total"}.get(
        design.normalize, f"counts over {design.normalize}"
    )
    within = f" within {' and '.join(design.strata)} (van Elteren's weights)" * bool(design.strata)
    return (
        f"In each replicate, {values} were compared with the controls{within} by Mann-Whitney "
        f"z-scores {'with' if design.tie_correct else 'without'} tie correction."
    )


def _matching(analysis: "Analysis") -> str:
    design, outlook = analysis.design_settings, analysis.outlook
    depth = " and depth" * (design.normalize is not None)
    return (
        f"For validation, controls were dealt into {counted(outlook.pools or 0, 'disjoint pool')}, "
        f"each perturbation was matched with its pool in units, cells{depth}, and signs were "
        f"averaged over {counted(outlook.draws or 0, 'draw')} (seed {design.seed})."
    )
