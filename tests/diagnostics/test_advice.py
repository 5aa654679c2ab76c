"""Following a finding's advice to the letter must work, and remove the finding."""

import re

import pytest
import yaml
from diagnostics.screens import diagnosed, kill, rows_of, scored, scores

from signrate.diagnostics.diagnose import diagnose


def finding_of(data, kind, **settings):
    (finding,) = (one for one in diagnosed(data, **settings).findings if one.kind == kind)
    return finding.text


def line_in(text):
    return yaml.safe_load(re.search("`(drop: .*?)`", text)[1])


@pytest.mark.parametrize("name", ["R2", "1.10", "no", 'día "2", b'])
def test_a_dead_replicate_is_left_out_by_its_line(name):
    data = kill(scores(replicates=4), replicate="R2")
    data.obs["donor"] = data.obs.pop("replicate").replace({"R2": name})
    settings = {"replicate": "donor", "drop": {"donor": "R4", "perturbation": "P01"}}
    mended = scored(data, **settings | line_in(finding_of(data, "bad_replicate", **settings)))
    assert mended.replicates == ["R1", "R3"] and "P01" not in mended.names
    assert diagnose(mended).findings == []


def test_a_reversed_replicate_that_the_config_names_must_leave_that_setting_too():
    data = scores(replicates=3)
    data.X[rows_of(data, replicate="R2")] *= -1
    text = finding_of(data, "reversed_contrast", validate=["R2", "R3"])
    assert text.endswith("and take it out of `validate`.")
    assert diagnosed(data, validate="R3", **line_in(text)).findings == []


def test_one_of_two_replicates_cannot_be_left_out():
    assert "drop" not in finding_of(kill(scores(), replicate="R2"), "bad_replicate")


def test_a_plate_gets_a_line_only_if_its_label_is_its_own():
    data = kill(scores(replicates=3), replicate="R2", plate="plate2")
    assert "drop" not in finding_of(data, "failed_stratum")
    data.obs["plate"] += data.obs["replicate"]
    line = line_in(finding_of(data, "failed_stratum"))
    assert line == {"drop": {"plate": ["plate2R2"]}}
    assert "failed_stratum" not in [one.kind for one in diagnosed(data, **line).findings]
