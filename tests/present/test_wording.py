"""The sentences of the verdict, checked against the tables that they speak of."""

from dataclasses import replace

import numpy as np
import pytest
from present import examples

from signrate.api import conclude
from signrate.present import wording
from signrate.settings import CalibrationSettings


@pytest.mark.parametrize(
    ("noun", "names", "expected"),
    [
        ("replicate", ["1"], "replicate 1"),
        ("replicate", ["2", "3"], "replicates 2 and 3"),
        ("replicate", ["rep_1", "rep_2", "rep_3"], "rep_1, rep_2 and rep_3"),
        ("replicate", list("ABCD"), "4 replicates combined"),
        ("replicate", ["set1"], "set1"),
        ("guide set", ["set1"], "guide set 1"),
    ],
)
def test_replicates_are_named_as_a_person_would(noun, names, expected):
    scores = examples.matrix().scores
    scores = replace(scores, replicates=names, assay=replace(scores.assay, replicate=noun))
    assert wording.name_replicates(scores, list(range(len(names)))) == expected


def test_a_screen_that_just_misses_is_told_which_q_gives_leads():
    effects = np.zeros((120, 50))
    effects[np.arange(14), np.arange(14)] = 12
    result = examples.analyzed_scores(*map(examples.numbered, "PG", effects.shape), effects)
    looser = conclude(result.scores, result.settings.model_copy(update={"q": 0.1}))
    assert result.n_hits == 0 < looser.n_hits
    assert f"Set `q: 0.1` to get {looser.n_hits} leads" in result.summary()[1]
    assert "this design takes 20 to rule out luck" in result.summary()[1]


def test_noise_is_offered_no_leads():
    result = examples.no_hits()
    assert "Check that the treatments worked" in result.summary()[1] and "`q" not in repr(result)
    assert any("it takes 20 hits" in sentence for sentence in result.assumptions())


def test_the_controls_hits_are_set_against_the_perturbations():
    result = examples.matrix()
    ranking = result.ranking.head(4).assign(hits=[30, 10, 0, 0])
    assert wording.about_controls(result.calls, ranking, ranking.assign(hits=[1, 1, 0, 0])) == (
        "As a check, 4 controls tested like perturbations got 2 hits: 0.5 each, against 10 per "
        "perturbation."
    )


def test_perturbations_whose_hits_and_activity_disagree_are_named():
    plain = examples.matrix()
    settings = plain.settings.model_copy(update={"calibrate": CalibrationSettings()})
    calibration = conclude(plain.scores, settings).calibration
    statuses = ["not shown to be active", "active", "active", "cannot tell"]
    calibration = replace(calibration, activity=calibration.activity[:4].assign(status=statuses))
    names = calibration.activity["perturbation"].tolist()
    ranking = plain.ranking.head(4).assign(perturbation=names, hits=[1, 0, 5, 1])
    assert wording.about_activity(calibration, ranking).endswith(
        f"despite a hit: {names[0]!r}. Active, though without a hit: {names[1]!r}."
    )
