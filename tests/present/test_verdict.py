"""The verdict and the methods, checked against the input and the settings that they speak of."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from kinds import KINDS
from present import examples

import signrate as sr
from signrate.analysis.screen import conclude
from signrate.diagnostics.result import Finding
from signrate.plots import views

SMALL = {"counts": {"perturbations": 8}, "guides": {"targets": 200}}


def screen(kind, **size):
    data, settings, _ = KINDS[kind](0, 1, **SMALL.get(kind, {"drugs": 24}) | size)
    return data, settings


def numbers_in(text):
    return [int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", text)]


def damaged(kind):
    """Return a screen in which two perturbations are unusable, its labels, and those two."""
    data, settings = screen(kind)
    labels = data["Gene"] if kind == "guides" else data.obs[settings["perturbation"]]
    victims = [name for name in labels.unique() if name != settings["control"]][:2]
    rows = labels.isin(victims).to_numpy()
    if kind == "guides":
        data.loc[rows, "plasmid"] = 0
    elif kind == "bulk":
        data.X[rows] = 0
    else:
        data.obs["replicate"] = data.obs["replicate"].mask(rows)
    return sr.analyze(data, **settings), labels[labels != settings["control"]], len(labels), victims


@pytest.mark.parametrize("kind", KINDS)
def test_the_verdicts_counts_add_up_to_the_inputs(kind):
    result, treated, n_rows, victims = damaged(kind)
    (about_lost,) = (text for text in result.summary() if "were analysed" in text)
    analysed, total, lost = numbers_in(about_lost)[:3]
    assert (analysed, lost) == (len(result.ranking), 2) and analysed + lost == total
    assert total == treated.nunique() and all(name in about_lost for name in victims)
    assert sorted(result.lost["perturbation"]) == sorted(victims)

    (about_rows,) = (text for text in result.summary() if text.startswith("Of "))
    read, remaining = numbers_in(about_rows)[:2]
    left_out = sum(numbers_in(" ".join(re.findall(r"[\d,]+ left out", about_rows))))
    assert read == n_rows == remaining + left_out
    assert remaining == result.ranking["n_treated"].sum() + n_rows - len(treated)
    assert "no data for 2 further" in result.methods()


def test_losing_most_perturbations_is_said_first_with_what_they_share():
    data, settings = screen("bulk", drugs=30)
    data.obs["dose"] = np.where(data.obs["drug"].str.fullmatch(r"d\d"), "1", "10")
    data.obs["replicate"] = data.obs["replicate"].where(
        (data.obs["dose"] == "1") | (data.obs["drug"] == "DMSO")
    )
    result = sr.analyze(data, **settings | {"perturbation": ["drug", "dose"]})
    assert result.summary()[0].startswith("Only 10 of 30 perturbations were analysed. 20 had no")
    assert "all with dose 10" in result.summary()[0]


def test_an_unused_replicate_is_named_and_the_advice_brings_it_back():
    data, settings = screen("profiles", replicates=3)
    result = sr.analyze(data, **settings, train="r0", validate="r1")
    assert re.search("Not used: the replicate r2.*Remove `validate`", repr(result))
    assert "excluded the replicate r2" in result.methods()
    followed = sr.analyze(data, **settings, train="r0")
    assert len(followed.scores.used) == 3 and "Not used" not in repr(followed)


def test_a_completion_is_owned_up_to():
    data, settings = screen("profiles", controls=16)
    data.obs["plate"] = np.arange(data.n_obs) % 2
    data.obs["plate"] = data.obs["replicate"] + data.obs["plate"].astype(str)
    guessed, declared = (sr.analyze(data, **settings, strata=own) for own in (None, "plate"))
    assert "only within the same plate" in repr(guessed) and "plate" not in repr(declared)
    assert guessed.methods() == declared.methods()


def with_design(kind, design):
    data, settings = screen(kind, **({} if kind in SMALL else {"replicates": 6}))
    if design in ("interaction", "trend", "covariates"):
        number = data.obs["replicate"].str[1:].astype(int)
        data.obs["replicate"] = (number % 2).astype(str)
        levels = {"interaction": ["KO", "WT", "WT"], "trend": [1, 3, 10], "covariates": list("fmm")}
        data.obs["extra"] = np.take(levels[design], number // 2)
    changes = {
        "plain": {},
        "interaction": {"interaction": {"extra": ["KO", "WT"]}},
        "trend": {"trend": "extra"},
        "covariates": {"covariates": ["extra"]},
        "paper": {"validation": "paper", "unit": None},
        "unscaled": {"normalize": None, "genes": {"min_cells": 7}, "q": 0.02},
        "uncontrolled": {"control": None},
    }
    return sr.analyze(data, **settings | changes[design])


@pytest.mark.parametrize(
    ("kind", "design"),
    [
        *((kind, "plain") for kind in KINDS),
        *((kind, own) for kind in ("bulk", "profiles") for own in ("interaction", "trend")),
        ("bulk", "covariates"),
        ("bulk", "unscaled"),
        ("counts", "unscaled"),
        ("counts", "paper"),
        ("scores", "uncontrolled"),
        ("guides", "uncontrolled"),
    ],
)
def test_the_methods_say_what_was_done_and_nothing_else(kind, design):
    result = with_design(kind, design)
    settings, text = result.settings, result.methods()
    claims = {
        f"labelled {(settings.control or ['?'])[0]}": bool(settings.control),
        "decoy": len(result.decoys) > 0 and design != "trend",
        f"of at most {settings.q:g}": not result.obstacle,
        "confidence interval": bool(re.search(r"interval \d", repr(result))),
        "each effect in KO less that in WT": design == "interaction",
        "trend of each response with extra": design == "trend",
        "adjusted for extra": design == "covariates",
        "detected in at least 7": design == "unscaled",
        "Mann-Whitney": design == "paper",
        "each cell's total": kind == "counts" and design != "unscaled",
        "median ratio": kind == "bulk" and design != "unscaled",
        "scaled by its noise": kind == "profiles",
        "day14A, day14B and day14C against plasmid": kind == "guides",
        "input's signed scores": kind == "scores",
    }
    assert {claim: claim in text for claim in claims} == claims
    assert not settings.control or "controls were" in text
    assert settings.control or not re.search(r"[Tt]he controls|control guide", text)
    assert design != "interaction" or "Check that the treatments" not in repr(result)
    size = f"{len(result.ranking)} {result.noun}s"
    assert size in text and f"and {len(result.scores.genes)} " in text


def test_leads_stay_leads_and_none_is_a_flagged_perturbation():
    plain = examples.matrix()
    q_value = np.ones(plain.q_values.shape, np.float32)
    q_value[[0, 1], [4, 5]] = 0.08, 0.12
    scores = replace(plain.scores, hits=replace(plain.scores.hits, q_value=q_value))
    result = conclude(scores, plain.settings)
    assert "only leads" in result.summary()[1] and "`q" not in repr(result)
    assert "P1 → G5 (q = 0.08) and P2 → G6 (q = 0.12)" in result.summary()[1]

    result.diagnostics.findings.append(Finding("falling_agreement", ("P1",), "It failed."))
    assert "P1 " not in result.summary()[1] and "P1" not in set(views.findings(result).iloc[:, 0])
    assert views.ranked(result)["perturbation"].iloc[-1] == "P1"


def test_a_few_strong_hits_among_noisy_calls_are_not_graded_poor():
    effects = np.zeros((3, 300, 40))
    effects[:, :3, 0] = 30
    effects[0, np.arange(20, 300), np.arange(280) % 40] = 6  # Jackpots in one replicate alone.
    names, genes = examples.numbered("P", 300), examples.numbered("G", 40)
    result = examples.analyzed_scores(names, genes, effects, replicates=3)
    assert result.n_hits >= 3 and result.interval[1] < 0.65
    assert "Poor" not in repr(result) and "Check that the treatments" not in repr(result)
    effects[:, :3, 0] = 0
    assert "Poor agreement" in repr(examples.analyzed_scores(names, genes, effects, replicates=3))


def test_guides_agreeing_counts_those_with_the_effects_sign():
    table, settings = screen("guides")
    result = sr.analyze(table, **settings)
    pairs = result.gene("day14").set_index("perturbation")
    guides = result.tables()["guides"].query("~control").astype({"perturbation": str})
    guides = guides.set_index("perturbation")
    agrees = guides["effect"] * pairs["effect"].loc[guides.index].to_numpy() > 0
    counts = agrees.groupby("perturbation").sum().loc[pairs.index]
    assert list(pairs["guides_agreeing"]) == list(counts)


def test_the_ranking_breaks_ties_by_strength():
    result = examples.no_hits()
    ranking, data = result.ranking, result.to_anndata()
    strongest = pd.Series(np.abs(data.X).max(axis=1), data.obs_names)[ranking["perturbation"]]
    assert list(ranking["statistic"].abs()) == list(strongest)
    assert ranking["best_q"].duplicated().any()
    for _, tied in ranking.groupby("best_q"):
        assert tied["statistic"].abs().is_monotonic_decreasing


def test_a_call_that_validation_overturns_does_not_count_as_agreeing():
    effects = np.zeros((2, 60, 20))
    effects[:, 0, 0] = 7, -14
    names, genes = examples.numbered("P", 60), examples.numbered("G", 20)
    result = examples.analyzed_scores(names, genes, effects)
    untested = conclude(replace(result.scores, hits=None), result.settings)
    for call in (own.gene("G1").set_index("perturbation").loc["P1"] for own in (result, untested)):
        assert call["effect"] < 0 == call["agreement"]
    assert call["sign"] == 1


def test_high_moi_is_described_by_its_guides_and_listed_pairs(tmp_path):
    text = examples.listed_pairs(tmp_path).methods()
    assert "controls were the guides labelled non-targeting" in text
    assert "Only 40 listed pairs" in text and "within the same batch" in text
