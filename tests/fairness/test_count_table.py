import numpy as np
import pyarrow as pa
import pytest

from fairloop.fairness.count_table import CountTable
from fairloop.fairness.counts import RATES, count
from fairloop.fairness.figures import gap_figures, impact_figures
from fairloop.fairness.groups import find_groups
from fairloop.fairness.intervals import Z, gap_bounds, gap_interval, rate_bounds

NAMES = ["a", "b"]


def test_equal_weights_give_the_figures_of_plain_counts():
    groups, labels, decisions = np.random.default_rng(0).integers(2, size=(3, 300))
    weighted = CountTable.weighted(groups, labels, decisions, np.full(300, 7.0), 2)
    found, plain = (
        gap_figures(NAMES, each, "equalized_odds") for each in (weighted, count(groups, labels, decisions, 2))
    )
    assert [found["gap"], *found["interval"]] == pytest.approx([plain["gap"], *plain["interval"]])


def test_a_weighted_samples_interval_holds_when_missed_positives_are_seldom_drawn():
    random, held = np.random.default_rng(0), []
    for _ in range(300):
        labels = random.random(5000) < 0.2
        decisions = random.random(5000) < np.where(labels, 0.8, 0.1)
        chances = np.where(decisions, 0.3, 0.02)
        drawn = random.random(5000) < chances
        table = CountTable.weighted(np.zeros(drawn.sum(), int), labels[drawn], decisions[drawn], 1 / chances[drawn], 1)
        _, low, high, _ = table.bounds(RATES["true_positive_rate"], Z)
        held.append(low[0] <= 0.8 <= high[0])
    assert 0.93 <= np.mean(held) < 0.995


def test_more_groups_inside_the_gap_do_not_raise_its_upper_end():
    ends = np.array([[[700, 300], [0, 0]], [[500, 500], [0, 0]]])
    many = np.concatenate([ends, [[[600, 400], [0, 0]]] * 8])
    (low, high), (many_low, many_high) = (gap_interval(counts, "demographic_parity") for counts in (ends, many))
    assert many_high == pytest.approx(high)
    assert many_low < low


def test_rates_that_were_tuned_to_be_equal_get_an_upper_end_for_all_pairs_at_once():
    _, high = gap_bounds(lambda z: [rate_bounds(np.full(6, 500), np.full(6, 1000), z)], Z, tuned=True)
    true_gaps = np.ptp(np.random.default_rng(0).binomial(1000, 0.5, (20_000, 6)) / 1000, axis=1)
    assert 0.01 < (true_gaps > high).mean() <= 0.035


def test_two_groups_ratio_is_near_katzs_interval_in_large_samples():
    found = impact_figures(NAMES, np.array([[[7000, 3000], [0, 0]], [[6000, 4000], [0, 0]]]))
    reach = Z * np.sqrt(0.7 / 3000 + 0.6 / 4000)
    assert found["interval"] == pytest.approx(0.75 * np.exp([-reach, reach]), abs=1e-3)


def test_unknown_is_in_no_family_of_groups():
    groups = find_groups([pa.array(["F", "M", "", "F"]), pa.array(["old", "young", "old", None])])

    def members(family):
        return [family.names[code] if code >= 0 else None for code in family.codes[groups.codes]]

    assert list(map(members, groups.families())) == [["F & old", "M & young", None, None]]
    assert list(map(members, groups.families(intersect=False))) == [
        ["F", "M", None, "F"],
        ["old", "young", "old", None],
    ]


def test_with_hundreds_of_groups_the_intervals_still_hold_and_tell():
    truth = np.linspace(0.3, 0.6, 300)
    chosen = np.random.default_rng(0).binomial(2000, truth)
    counts = np.zeros((300, 2, 2), dtype=int)
    counts[:, 0] = np.column_stack([2000 - chosen, chosen])
    (low, high), (least, most) = (
        gap_interval(counts, "demographic_parity"),
        impact_figures([""] * 300, counts)["interval"],
    )
    assert 0.2 < low < 0.3 < high < 0.4
    assert 0.4 < least < 0.5 < most < 0.65
