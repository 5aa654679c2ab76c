"""The sentences of the verdict, checked against the tables that they speak of."""

from dataclasses import replace

import pytest
from present import examples

from signrate.present import wording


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
