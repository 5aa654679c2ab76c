"""A setting that could have no effect is refused, unless it comes from stored results."""

import pytest

import signrate as sr
from signrate.settings import KINDS


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kind": "bulk", "reference": "T0"}, "`reference` does not apply to `kind: bulk`"),
        ({"kind": "profiles", "tie_correct": True}, "only to 'counts'"),
        ({"kind": "scores", "normalize": None}, "`normalize` does not apply"),
        ({"kind": "bulk", "unit": "cell"}, "`unit: cell` does not apply"),
        ({"unit": "cell", "covariates": "sex"}, "names the wells"),
        ({"pairs": "near.tsv"}, "only with `moi: high`"),
        ({"interaction": {"genotype": ["KO"]}}, "two of its labels"),
        ({"validation": "paper", "trend": "dose"}, "`trend` does not apply"),
        ({"strata": "plate", "ignore": "plate"}, "another setting uses"),
        ({"pools": 4}, "no setting 'pools'"),
        ({"calibrate": {"held_out": 2}}, "no setting 'held_out'"),
    ],
)
def test_a_setting_without_effect_is_refused_but_loads_from_results(given, message):
    with pytest.raises(sr.InputError, match=message):
        sr.Settings.read(given)
    stored = sr.Settings.stored(given | {"q": 0.2})
    assert sr.Settings.read(stored.model_dump()) == stored and stored.q == 0.2


def test_every_setting_belongs_to_some_kind():
    of_kinds = {name for model in KINDS.values() for name in model.model_fields}
    assert of_kinds == set(sr.Settings.model_fields)
