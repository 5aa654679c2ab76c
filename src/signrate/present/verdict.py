"""The verdict: what was found, what became of everything that went in, and what needs a look."""

import numpy as np
import pandas as pd

from signrate.conclusions.screen import Conclusions
from signrate.errors import counted
from signrate.labels import joined
from signrate.present.wording import (
    FILTERED,
    MERGED,
    MOST_NAMED,
    about_contrast,
    average,
    name_replicates,
    series,
)
from signrate.store.scores import Scores

_LEAST_CALLS = 10
_HITS_NAMED, _WEAKEST_LEAD = 6, 0.25
_HIGH, _POOR, _MOSTLY_NOISE, _CALLS_PER_HIT = 0.9, 0.65, 0.75, 5


def verdict(result: Conclusions) -> list[str]:
    """Give the verdict's sentences, the most important first."""
    scores, lost = result.scores, _about_lost(result)
    unasked = ~result.lost["reason"].str.startswith(FILTERED)
    most_are_lost = unasked.sum() >= len(scores.names)
    sentences = [
        lost if most_are_lost else "",
        *_about_hits(result),
        _about_pathways(result),
        _about_agreement(result),
        _about_split(scores),
        about_decoys(result) if result.n_hits and len(result.decoys) else "",
        "" if most_are_lost else lost,
        _about_untested(result),
        _about_rows(scores),
        *about_unused(scores),
        _about_completions(result),
        *problems(result),
        _advice(scores),
        _about_activity(result),
        result.planning.summary()[0] if result.planning else "",
    ]
    return [sentence for sentence in sentences if sentence]


def problems(result: Conclusions) -> list[str]:
    """Say what looks amiss in the input or the results."""
    return [*result.scores.warnings, *(finding.text for finding in result.diagnostics.findings)]


def _about_hits(result: Conclusions) -> list[str]:
    scores, ranking, q = result.scores, result.ranking, result.settings.q
    if result.obstacle:
        return [f"Cannot tell which hits are real. {result.obstacle}"]
    if not result.n_hits:
        return [f"No hits at q ≤ {q:g}. That does not show that nothing changed.", _leads(result)]
    tested = counted(len(ranking), result.noun)
    where = f" in {(ranking['hits'] > 0).sum():,} of {tested}" if len(ranking) > 1 else ""
    if len(scores.genes) == 1 < len(ranking):
        where = f" among {tested}"
    count = (
        f"{counted(result.n_hits, 'hit')} at q ≤ {q:g}{where} ({ranking['up'].sum():,} up, "
        f"{ranking['down'].sum():,} down). At most {100 * q:g}% are expected to be wrong."
    )
    return [count, " ".join(filter(None, [about_contrast(scores), _strongest(result)]))]


def _strongest(result: Conclusions) -> str:
    """Name the best hits of a screen whose result is a list of names."""
    scores, hits, parts = result.scores, result.hits[result.hits["certified"]], []
    if 1 not in scores.z.shape[1:] and result.settings.kind != "guides":
        return ""
    for direction, sign in (("up", 1), ("down", -1)):
        best = hits[hits["sign"] == sign].head(_HITS_NAMED)[["perturbation", "gene"]].to_numpy()
        if len(scores.names) == 1:
            names = [gene for _, gene in best]
        else:
            names = [name if len(scores.genes) == 1 else f"{name} in {own}" for name, own in best]
        if names:
            parts.append(f"Strongest {direction}: {', '.join(names)}.")
    return " ".join(parts)


def _leads(result: Conclusions) -> str:
    """Name the nearest misses, but none that a check blames on a failed sample."""
    names, row = result.scores.names, result.headline
    renamed = {"best_q": "q_value", "best_gene": "gene", "condition": "gene"}
    pairs = result.ranking.rename(columns=renamed)
    if len(names) == 1:
        pairs = result.perturbation(names[0])
    best = pairs[~pairs["perturbation"].isin(result.flagged)].head(MOST_NAMED)
    has_signal = row["discoveries"] >= _LEAST_CALLS and row["rsp"] >= _POOR
    is_lead = best["q_value"] <= (2 if has_signal else 1) * _WEAKEST_LEAD
    leads = best.loc[is_lead, ["perturbation", "gene", "q_value"]].values
    if not len(leads) and has_signal:
        return "The screen as a whole has some signal, but no single change is near to being a hit."
    if not len(leads) and (result.settings.interaction or result.settings.trend):
        return f"{about_contrast(result.scores)} None comes close, whatever the plain effects are."
    if not len(leads):
        return "Nothing comes close. Check that the treatments worked; weak effects take more data."
    named = series(f"{name} → {gene} (q = {q:.2g})" for name, gene, q in leads)
    return f"The nearest misses are only leads, to test in a new experiment: {named}."


def _about_pathways(result: Conclusions) -> str:
    if (sets := result.gene_sets) is None:
        return ""
    found = sets.loc[sets["certified"], "gene_set"]
    often = f", most often {series(found.value_counts().index[:MOST_NAMED])}" if len(found) else ""
    tested = counted(sets["gene_set"].nunique(), "gene set")
    return f"Pathways: {counted(len(found), 'hit')} among {tested}{often}."


def _about_agreement(result: Conclusions) -> str:
    """Give the one figure for agreement. It is graded only as far as its interval allows."""
    scores, row, (low, high) = result.scores, result.headline, result.interval
    source, checker = (name_replicates(scores, own) for own in (scores.training, scores.validating))
    if not row["discoveries"]:
        return f"Agreement cannot be measured: no change stands out in {source} alone."
    grade, remark = "Agreement", ""
    if row["discoveries"] < _LEAST_CALLS:
        grade = "Too few calls to judge agreement"
    elif low > 0.5 and row["rsp"] >= _POOR:
        grade = "High agreement" if row["rsp"] >= _HIGH else "Moderate agreement"
    elif result.n_hits:
        if row["rsp_measured"] < _POOR and high < _MOSTLY_NOISE:
            remark = " So most of those calls are noise, but the hits passed a far stricter test."
            if row["discoveries"] >= _CALLS_PER_HIT * result.n_hits:
                grade = "A few clear effects"
    elif high < _POOR:
        grade = "Poor agreement"
    interval = f"{result.settings.confidence_level:.0%} confidence interval {low:.0%} to {high:.0%}"
    if np.isnan(low):
        interval = "too few independent perturbations hold them for a confidence interval"
    return (
        f"{grade}: {row['rsp']:.1%} of the {counted(row['discoveries'], 'strong call')} (changes "
        f"that stand out in {source} alone) go the same way in {checker}. Chance gives 50%; "
        f"{interval}.{remark}"
    )


def _about_split(scores: Scores) -> str:
    """Say what the agreement does not show, where the replicates are only parts of one screen."""
    part = scores.assay.split_by
    if part is None or scores.settings.kind == "guides":
        return scores.assay.facts.get("caveat") or ""
    blind = " An off-target effect would pass too." if part == "cell" else ""
    return (
        f"No replicates were named, so each perturbation's {part}s were split into sets that check "
        f"one another. That does not show that a new experiment would repeat the hits.{blind}"
    )


def about_decoys(result: Conclusions) -> str:
    """Set the hits of the controls against those of the perturbations."""
    decoys, scores, noun = result.decoys, result.scores, result.noun
    false, got = decoys["hits"].sum(), "no hits"
    if false and result.settings.pairs:  # A decoy is tested on more genes than a target is.
        rate = average(1000 * false / len(decoys) / len(scores.genes))
        real = average(1000 * result.n_hits / scores.assay.facts["pairs_tested"])
        got = f"{counted(false, 'hit')}: {rate} in 1,000 tests, against {real} for the real ones"
    elif false:
        rate, real = average(false / len(decoys)), average(result.n_hits / len(scores.names))
        got = f"{counted(false, 'hit')}: {rate} each, against {real} for a real one"
    if false >= _LEAST_CALLS and len(decoys) > MOST_NAMED:
        worst = decoys.loc[decoys["hits"].idxmax()]
        got += f". The worst is {worst['name']}, with {worst['hits']:,}"
    return f"As a check, controls that posed as {counted(len(decoys), noun)} got {got}."


def _about_lost(result: Conclusions) -> str:
    """Name the perturbations that lost all their rows, with the reasons and what they share."""
    scores, lost = result.scores, result.lost
    if lost.empty:
        return ""
    tested, columns = len(scores.names), list(scores.perturbations)
    total = counted(tested + len(lost), result.noun)
    sentences = [f"{'Only ' if len(lost) >= tested else ''}{tested:,} of {total} were analysed."]
    for reason, names in lost.groupby("reason", sort=False)["perturbation"]:
        if str(reason).startswith(FILTERED):
            sentences.append(f"`{str(reason).split()[2].rstrip(':')}` left out {len(names):,}.")
            continue
        labels = names.str.rsplit(" / ", n=len(columns) - 1, expand=True)
        shared = [
            f", all with {column} {labels[place].iloc[0]}"
            for place, column in zip(labels, columns, strict=False)
            if len(names) > 1 and labels[place].nunique() == 1
        ]
        sentences.append(
            f"{len(names):,} had no {scores.assay.row}s left ({reason}){''.join(shared)}: "
            f"{series(names)}."
        )
    return " ".join(sentences)


def _about_untested(result: Conclusions) -> str:
    untested = result.ranking.loc[result.ranking["best_q"].isna(), "perturbation"]
    if result.obstacle or untested.empty:
        return ""
    scores = result.scores
    unit = "guide" if scores.settings.kind == "guides" else scores.assay.replicate
    return (
        f"Cannot tell for {counted(len(untested), result.noun)} with fewer than two "
        f"usable {unit}s: {series(untested)}."
    )


def _about_rows(scores: Scores) -> str:
    """Account for the cells, wells or guides that were left out or merged."""
    skipped, noun = scores.skipped[scores.skipped["dropped"] > 0], scores.assay.row
    if skipped.empty:
        return ""
    parts = []
    for reason, steps in skipped.groupby("reason", sort=False):
        count = steps["dropped"].sum()
        names = [name for name in steps["what"].unique() if name not in ("rows", f"{noun}s")]
        if str(reason).startswith(MERGED):
            parts.append(f"{count:,} merged with others of the same `unit`")
        elif str(reason).startswith(FILTERED):
            parts.append(f"{count:,} left out by `keep` on {series(names)}")
        else:
            parts.append(f"{count:,} left out ({reason}{f': {series(names)}' if names else ''})")
    left, merged = skipped["left"].iloc[-1], scores.assay.facts.get("merged")
    read = counted(left + skipped["dropped"].sum(), "row" if merged else noun)
    return f"Of {read}, {left:,} remain: {'; '.join(parts)}."


def about_unused(scores: Scores) -> list[str]:
    """Name the replicates and the columns of counts that the results do not rest on."""
    unused = [name for number, name in enumerate(scores.replicates) if number not in scores.used]
    sentences = [
        f"Not used: the {scores.assay.replicate}{'s' if len(names) > 1 else ''} {series(names)} "
        f"({reason})."
        for reason, names in scores.assay.facts.get("lost_replicates", {}).items()
        if names != unused
    ]
    if unused:
        sentences.append(
            f"Not used: the {scores.assay.replicate}{'s' if len(unused) > 1 else ''} "
            f"{series(unused)}, which neither `train` nor `validate` names. Remove `validate` to "
            "use every one."
        )
    if columns := scores.assay.facts.get("unused_columns"):
        sentences.append(f"Not used, as no comparison names them: the counts in {series(columns)}.")
    return sentences


def _about_completions(result: Conclusions) -> str:
    """Say what the run decided where the config was silent."""
    scores, sentences = result.scores, []
    completed = scores.assay.facts.get("completed", {})
    if columns := completed.get("strata"):
        sentences.append(
            f"{scores.assay.row.capitalize()}s were compared only within the same "
            f"{series(columns)}, though `strata` does not ask for that."
        )
    if (columns := completed.get("decoys")) and len(result.decoys) and not scores.assay.split_by:
        sentences.append(f"Controls were matched across replicates by {series(columns)}.")
    for setting, what in (("samples", "Cultures"), ("reference", "References")):
        if groups := completed.get(setting):
            told = series(f"{name} ({series(own)})" for name, own in groups.items())
            sentences.append(f"{what} were grouped by name: {told}. `{setting}` can change that.")
    if conditions := completed.get("paired"):
        sentences.append(f"In {series(conditions)}, samples were paired with references by name.")
    return " ".join(sentences)


def _advice(scores: Scores) -> str:
    settings = scores.settings
    if scores.assay.method == "cells" and not settings.unit and not scores.assay.split_by:
        return (
            "Each perturbation's cells are taken to come from one well. If this is a pooled "
            "screen, set `unit: cell`; otherwise name the column of wells in `unit`."
        )
    return ""


def _about_activity(result: Conclusions) -> str:
    """Count the active perturbations, and explain why they are not just those with hits."""
    if result.calibration is None:
        return ""
    activity, sentences = result.calibration.activity, result.calibration.summary()[:1]
    names = pd.Series(joined(activity.iloc[:, : activity.columns.get_loc("statistic")]))
    has_hits = names.isin(result.ranking.query("hits > 0")["perturbation"])
    if len(weak := names[has_hits & (activity["status"] == "not shown to be active")]):
        sentences.append(f"Not shown to be active, despite a hit: {series(weak)}.")
    if len(diffuse := names[~has_hits & (activity["status"] == "active")]):
        sentences.append(f"Active, though without a hit: {series(diffuse)}.")
    return " ".join(sentences)
