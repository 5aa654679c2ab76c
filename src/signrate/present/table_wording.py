"""Put into words the test of a table against its negative controls."""

import numpy as np

from signrate.conclusions.table_result import TableResult, name_rows
from signrate.errors import counted, listing
from signrate.present.wording import PROCEDURES
from signrate.ranc.adjust import reject, simes_pvalue
from signrate.ranc.pvalues import ranc_pvalues
from signrate.ranc.resolution import controls_needed

FALSIFICATION_LEVEL = 0.05
_SIGNIFICANT = {"less": "low", "greater": "high", "two-sided": "low or high"}


def summary(analysis: TableResult) -> list[str]:
    """Say what was found in a few sentences, the verdict first."""
    result = analysis.result
    sentences = _verdict(analysis)
    if analysis.falsification is not None:
        sentences.append(_falsification(analysis, analysis.falsification.pvalue))
    sentences.append(
        f"{counted(len(result.p), 'row')} labelled {listing(analysis.settings.tested)} "
        f"{'was' if len(result.p) == 1 else 'were'} ranked among "
        f"{counted(result.controls, 'negative control')} labelled "
        f"{listing(analysis.settings.control)}, looking for "
        f"{_SIGNIFICANT[result.alternative]} values of {analysis.statistic!r}."
    )
    sentences += [
        f"Left out: {counted(len(group.rows), 'row')} {group.reason} ({name_rows(group.rows)})."
        for group in analysis.left_out
    ]
    if len(analysis.incomplete):
        sentences.append(
            f"Some replicates have no value in {name_rows(analysis.incomplete)}, so the mean of "
            "the others was used."
        )
    if len(analysis.repeated_ids):
        sentences.append(
            f"An id is repeated in {name_rows(analysis.repeated_ids)}. Every row was counted as "
            "a separate measurement; if they are copies, remove them."
        )
    return sentences


def methods(analysis: TableResult) -> str:
    """Describe the analysis for a paper's methods section."""
    result = analysis.result
    extreme = {"less": "as low", "greater": "as high", "two-sided": "as extreme in one tail"}
    sentences = [
        f"We tested {counted(len(result.p), 'row')} ({listing(analysis.settings.tested)}) against "
        f"{counted(result.controls, 'internal negative control')} "
        f"({listing(analysis.settings.control)}) with signrate, using the statistic "
        f"{analysis.statistic!r}.",
        "Rank-among-negative-controls p-values (Gao and Zhao 2023, arXiv:2303.01552) were "
        "(1 + W) / (1 + m), where W of the m controls were at least "
        f"{extreme[result.alternative]}"
        + (
            "; the smaller tail's p-value was doubled."
            if result.alternative == "two-sided"
            else "."
        ),
        f"Calls were made {_error_rate(analysis)} by {PROCEDURES[result.method]}.",
    ]
    if (cutoff := analysis.settings.cutoff) is not None:
        place = "the pooled median" if cutoff == "median" else cutoff
        sentences.append(
            f"With the cutoff at {place}, the null proportion was estimated as "
            f"{result.null_proportion:.3g}."
        )
    sentences.append(
        "Local false discovery rates were estimated from the empirical distribution functions "
        "of tests and controls by isotonic regression, taking the null proportion as 1."
    )
    if analysis.falsification is not None:
        check = analysis.falsification
        how = f"{check.permutations:,} permutations" if check.permutations else "large-sample"
        sentences.append(
            f"The controls were compared with {len(analysis.values['second_control']):,} of a "
            f"second kind ({listing(analysis.settings.second_control)}) by a Kolmogorov-Smirnov "
            f"test ({how}; D = {check.statistic:.3g}, {_p(check.pvalue)})."
        )
    if analysis.left_out:
        groups = [
            f"{counted(len(group.rows), 'row')} {group.reason}" for group in analysis.left_out
        ]
        sentences.append(f"We excluded {'; '.join(groups)}.")
    sentences.append("The analysis assumes that null rows are exchangeable with the controls.")
    return " ".join(sentences)


def _verdict(analysis: TableResult) -> list[str]:
    result, rate = analysis.result, _error_rate(analysis)
    tests = counted(len(result.p), "tested row")
    if not result.rejection_possible:
        return [
            f"There are too few negative controls: with {result.controls:,}, nothing among "
            f"{tests} can be called {rate}, however strong the effect.",
            f"A call takes at least {result.controls_needed:,} controls, and a lone hit takes "
            f"{_controls_for(analysis, hits=1):,}.",
        ]
    if not result.discoveries:
        return [
            f"Nothing among {tests} stands out from the negative controls, {rate}.",
            *_reasons_for_nothing(analysis),
        ]
    limits = [
        f"{word} {limit:.6g}"
        for word, limit in zip(("at most", "at least"), result.threshold, strict=True)
        if np.isfinite(limit)
    ]
    sentences = [
        f"{result.discoveries:,} of {tests} {'stands' if result.discoveries == 1 else 'stand'} "
        f"out from the negative controls, {rate}."
    ]
    if limits:
        sentences.append(f"In every called row, {analysis.statistic!r} is {' or '.join(limits)}.")
    return sentences


def _reasons_for_nothing(analysis: TableResult) -> list[str]:
    result, sentences = analysis.result, []
    smallest = (2 if result.alternative == "two-sided" else 1) / (result.controls + 1)
    hits = int((result.p < min(1.5 * smallest, 1)).sum())
    if hits and (needed := _controls_for(analysis, hits)) > result.controls:
        sentences.append(
            f"{counted(hits, 'row')} beat every control, but with {result.controls:,} controls "
            f"that is not rare enough for a call: it would be with {needed:,}."
        )
    if result.alternative != "two-sided":
        opposite = "greater" if result.alternative == "less" else "less"
        p = ranc_pvalues(
            analysis.values["tested"], analysis.values["control"], alternative=opposite
        )
        if reject(simes_pvalue(p), min(result.level, 0.05)):
            sentences.append(
                f"Some rows are unusually {_SIGNIFICANT[opposite]} instead. Check that "
                f"direction {result.alternative!r} is what you meant."
            )
    return sentences


def _controls_for(analysis: TableResult, hits: int) -> int:
    result = analysis.result
    return controls_needed(
        len(result.p),
        method=result.method,
        level=result.level,
        alternative=result.alternative,
        hits=hits,
        adaptive=analysis.settings.cutoff is not None,
    )


def _falsification(analysis: TableResult, pvalue: float) -> str:
    settings = analysis.settings
    kinds = f"{listing(settings.control)} against {listing(settings.second_control)}"
    evidence = f"({kinds}, {_p(pvalue)})"
    if pvalue <= FALSIFICATION_LEVEL:
        return (
            f"Warning: the two kinds of negative control differ {evidence}. At least one "
            "misrepresents the null rows, so the error rate may not hold."
        )
    return (
        f"No difference was found between the two kinds of negative control {evidence}, "
        "which does not prove that they represent the null rows."
    )


def _error_rate(analysis: TableResult) -> str:
    method, level = analysis.result.method, f"{100 * analysis.result.level:g}%"
    if method in ("bh", "empirical-process"):
        return f"at a false discovery rate of {level}"
    if method == "lehmann-romano":
        share = f"{100 * analysis.settings.fdp:g}%"
        return f"with at most a {level} chance that over {share} of calls are false"
    return f"with at most a {level} chance of any false call"


def _p(pvalue: float) -> str:
    return "p < 0.0001" if pvalue < 1e-4 else f"p = {pvalue:.2g}"
