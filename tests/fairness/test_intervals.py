import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from fairloop.fairness.counts import METRICS, metric_gap
from fairloop.fairness.intervals import gap_interval, paired_interval, score_interval, weighted_rate, wilson


@given(st.integers(1, 500), st.floats(0, 1))
def test_a_rates_interval_is_scipys(total, share):
    hits = round(share * total)
    assert wilson(np.array(hits), np.array(total)) == pytest.approx(
        binomtest(hits, total).proportion_ci(method="wilson"), abs=1e-9
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("z", [0, 1.96])
def test_a_rate_of_no_rows_may_be_anything(z):
    assert score_interval(np.array(0), np.array(0), z) == (0, 1)


def test_two_groups_get_newcombes_interval():
    # Newcombe (1998), Statistics in Medicine 17: 56/70 less 48/80 lies between 0.0524 and 0.3339.
    counts = np.array([[[14, 56], [0, 0]], [[32, 48], [0, 0]]])
    assert gap_interval(counts, "demographic_parity") == pytest.approx((0.0524, 0.3339), abs=1e-4)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("groups", "rows", "alike"), [(2, 60, False), (2, 400, True), (6, 100, True), (6, 300, False)])
def test_the_interval_holds_the_true_gap(metric, groups, rows, alike):
    random = np.random.default_rng(groups + rows)
    truth = np.resize(random.dirichlet([3] * 4, 1 if alike else groups), (groups, 4))
    gap = metric_gap(truth.reshape(-1, 2, 2), metric)
    intervals = np.array([gap_interval(random.multinomial(rows, truth).reshape(-1, 2, 2), metric) for _ in range(300)])
    assert ((intervals[:, 0] <= gap) & (gap <= intervals[:, 1])).mean() >= 0.92
    assert np.diff(intervals).mean() < 9 / np.sqrt(rows)


def test_a_group_with_no_denominator_could_have_any_rate():
    counts = np.array([[[500, 0], [0, 500]], [[500, 0], [0, 500]], [[500, 0], [0, 0]]])
    assert gap_interval(counts, "equal_opportunity") == (0, 1)


def test_a_stratified_sample_is_weighted_back_to_the_population():
    rate, (low, high) = weighted_rate(np.array([90, 50]), np.array([100, 100]), np.array([9000, 1000]))
    assert rate == pytest.approx(0.86)
    assert 0.78 < low < rate < high < 0.92


@pytest.mark.parametrize("rows", [20, 100, 1000])
@pytest.mark.parametrize(("ahead", "behind"), [(0.02, 0), (0.05, 0.03), (0.2, 0.1)])
def test_a_paired_difference_is_covered_19_times_in_20_on_weighted_rows(rows, ahead, behind):
    random, covered = np.random.default_rng(0), []
    for draw, weights in zip(random.random((400, rows)), random.uniform(1, 4, (400, rows)), strict=True):
        low, high = paired_interval(draw < 0.6 + ahead, (draw < 0.6) | (draw > 1 - behind), weights)
        covered.append(low <= ahead - behind <= high)
    assert np.mean(covered) > 0.925
    assert high - low < 3 / rows**0.5
