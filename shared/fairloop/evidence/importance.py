"""How much each row's label would tell about the goal."""

from collections.abc import Sequence

import numpy as np

from fairloop.arrays import Array
from fairloop.evidence.estimates import AssistedEstimate
from fairloop.fairness.count_table import CountTable, label_slopes
from fairloop.fairness.counts import Rate
from fairloop.fairness.goal import Goal
from fairloop.fairness.groups import Family
from fairloop.fairness.intervals import Z

_DISTRUST = 0.08  # the share of draws that ignore the label model, which keeps every weight bounded
# Shares of the draws that measure accuracy: as a rule, with a floor under it, and once only that is in doubt.
_FOR_ACCURACY, _FOR_FLOOR, _FOR_LAST_DOUBT = 0.02, 0.3, 0.7
_FOCUS, _MIN_FOCUS = 6.0, 0.005
_LOOK_AHEAD = 3.0  # groups are weighed as they will stand with a sample so many times as large


def importance(
    estimate: AssistedEstimate,
    goal: Goal,
    families: Sequence[Family],
    *,
    tuned: bool,
    is_fair: bool = False,
) -> Array:
    """Shares of the next draws, in proportion to the error that leaving a row unlabeled adds (Neyman allocation).

    With `tuned`, a rule will even out the groups, so that any of them may end up at an end of the gap.
    With `is_fair`, the gap is known well enough, and only accuracy is still in doubt.
    """
    rates = goal.rates if goal.needs_labels else []
    for_accuracy = _FOR_LAST_DOUBT if is_fair else _FOR_ACCURACY if goal.min_accuracy is None else _FOR_FLOOR
    doubt = np.sqrt(estimate.probabilities * (1 - estimate.probabilities))

    def shares(slopes: Array) -> Array:
        by_row = slopes.ravel()[estimate.cells]
        importance = by_row * doubt
        return np.asarray((1 - _DISTRUST) * importance / importance.sum() + _DISTRUST * by_row / by_row.sum())

    # Whether a model beats one answer shows in the rows with its rarer decision, and small groups need labels too.
    rows = estimate.rows + 1
    accuracy = shares(1 / np.sqrt(rows.sum(axis=0) * np.sqrt(rows.sum(axis=1, keepdims=True))))
    table, squares = estimate.table(_LOOK_AHEAD), np.zeros((estimate.group_count, 2))
    for family in families:
        if rates and len(family.names) > 1:
            known = family.codes >= 0
            squares[known] += _squared_slopes(table.merged(family.codes), rates, tuned)[family.codes[known]]
    if not (squares * estimate.rows).any():
        return accuracy
    return (1 - for_accuracy) * shares(np.sqrt(squares)) + for_accuracy * accuracy


def _squared_slopes(table: CountTable, rates: Sequence[Rate], tuned: bool) -> Array:
    """How much one label moves the gap, by [group, decision]."""
    squares = np.zeros((len(table.counts), 2))
    for rate, focus in zip(rates, np.ones((len(rates), len(squares))) if tuned else _focus(table, rates), strict=True):
        hits, total = (part[:, None] for part in rate.parts(table.counts))
        in_hits, in_total = label_slopes(rate)
        squares += focus[:, None] * ((in_hits - (hits + 1) / (total + 2) * in_total) / (total + 2)) ** 2
    return squares


def _focus(table: CountTable, rates: Sequence[Rate]) -> Array:
    """For each rate and group, how near it is to being an end of the widest gap. The others need only be ruled out."""
    bounds = [table.bounds(rate, Z) for rate in rates]
    reach = np.array([np.hypot((high - values)[:, None], values - low) for values, low, high, _ in bounds])
    differences = np.array([found.values[:, None] - found.values for found in bounds])
    differences[:, np.eye(reach.shape[1], dtype=bool)] = -np.inf
    ends = differences + reach, differences - reach  # one pair may set the upper end, and another the lower
    pairs = sum(np.exp(_FOCUS * Z * (end - end.max()) / (reach + 1e-9)) for end in ends) / 2
    return np.asarray(np.maximum(np.max(pairs, axis=1), np.max(pairs, axis=2)) + _MIN_FOCUS)
