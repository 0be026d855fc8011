"""The forecast that the start form gives before there are labels."""

import numpy as np
import pytest

from fairloop.evidence.planning import rough_provable_gap
from fairloop.fairness.goal import Goal

SIZES = np.array([4000, 6000])


def test_parity_of_given_decisions_rests_on_the_rows_alone():
    expected = 1.96 * np.sqrt(0.3 * 0.7 * (1 / SIZES).sum())
    for labels in (10, 10_000):
        found = rough_provable_gap(SIZES, np.array([0.3, 0.3]), Goal(), labels, builds=False)
        assert found == pytest.approx(expected, rel=0.05)


def test_equal_opportunity_rests_on_each_groups_labeled_positives():
    shares = np.array([0.1, 0.4])
    expected = 1.96 * np.sqrt(0.7 * 0.3 * (1 / (1000 * shares)).sum())
    found = rough_provable_gap(SIZES, shares, Goal("equal_opportunity"), 2000, builds=False)
    assert found == pytest.approx(expected, rel=0.1)
    assert rough_provable_gap(SIZES, shares, Goal("equal_opportunity"), 2000, builds=True) > found
