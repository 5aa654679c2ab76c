import pytest
from diagnostics.screens import counts, culprits, disturb, kill, scores


@pytest.mark.parametrize("make", [scores, counts])
@pytest.mark.parametrize("replicates", [2, 3])
@pytest.mark.parametrize("fault", [kill, disturb])
@pytest.mark.parametrize("name", ["R1", "R2"])
def test_a_dead_or_noisy_replicate_is_named(make, replicates, fault, name):
    data = fault(make(replicates=replicates), replicate=name)
    assert culprits(data, "bad_replicate") == [(name,)]


def test_one_failed_plate_does_not_condemn_its_replicate():
    data = kill(scores(replicates=3), replicate="R2", plate="plate1")
    assert culprits(data, "bad_replicate") == []
