import numpy as np
import pytest
from diagnostics.screens import counts, diagnosed, scored, scores

from signrate.diagnostics.diagnose import diagnose
from signrate.diagnostics.result import measure, names
from signrate.settings import STRONG
from signrate.stats.curve import rsr_curve, rsr_curve_from_votes


def with_gaps(**options):
    data = scores(**options)
    data.X[np.random.default_rng(0).random(data.shape) < 0.2] = np.nan
    return data


def assert_matches(row, curve):
    assert (row.discoveries, row.missing) == (curve.discoveries[0], curve.missing[0])
    assert row.agreement == pytest.approx(curve.rsp_measured[0], nan_ok=True, rel=1e-6)


@pytest.mark.parametrize(
    ("make", "settings"),
    [(counts, {}), (lambda: with_gaps(replicates=3, genes=3000), {"train": ["R1", "R3"]})],
)
def test_rows_and_genes_match_the_curve(make, settings):
    result = scored(make(), **settings)
    found = diagnose(result)
    for table, train, votes in (
        (found.perturbations, result.train, result.votes),
        (found.genes[:100], result.train.T, result.votes.T),
    ):
        for row in table.itertuples():
            curve = rsr_curve_from_votes(train[row.Index], votes[row.Index], thresholds=[STRONG])
            assert_matches(row, curve)
            assert row.up == np.sum(train[row.Index] >= STRONG)


def test_pairs_and_training_choices_match_the_curve():
    data = with_gaps(replicates=3)
    found, z = diagnosed(data), dict(zip(["R1", "R2", "R3"], np.split(data.X, 3), strict=True))
    assert (len(found.replicates), len(found.training_range)) == (6, 3)
    for row in found.replicates.itertuples():
        assert_matches(row, rsr_curve(z[row.train], z[row.validate], thresholds=[STRONG]))
    for row in found.training_range.itertuples():
        result = scored(data, train=row.train)
        assert_matches(row, rsr_curve(result.train, result.validation, thresholds=[STRONG]))


def test_two_replicates_have_no_pairs():
    found = diagnosed(scores())
    assert found.replicates.empty
    assert found.training_range.empty


def test_a_users_column_keeps_a_name_that_we_also_use():
    data = scores()
    usual = diagnosed(data)
    data.obs = data.obs.rename(columns={"perturbation": "discoveries", "plate": "flag"})
    found = diagnosed(data, perturbation="discoveries", strata="flag")
    assert found.perturbations["discoveries"][0] == "P01"
    assert names(found.perturbations) == names(usual.perturbations)
    assert names(found.strata)[0] == "R1 / plate1"
    counted = measure(found.perturbations, "discoveries")
    assert counted.tolist() == usual.perturbations["discoveries"].tolist()
