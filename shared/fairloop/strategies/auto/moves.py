"""One step of steering: the labeled rows to toggle, which is to postpone a training row or recall a postponed one.

Rows are toggled to change the gap by a wanted amount, at the least cost in error. In the campaign's last episode,
some are also toggled for accuracy alone, which is called polishing.
"""

import numpy as np

from fairloop.arrays import Array
from fairloop.evidence.aim import TOLERANCE
from fairloop.evidence.uses import POSTPONED, TRAINING
from fairloop.strategies.auto.estimate import trainable_rows
from fairloop.strategies.auto.status import GoalStatus
from fairloop.strategies.base import Move

_POLISHING_STEPS = 20
_MAX_FALL = 0.08  # in gap, for one step; the first-order prediction holds about that far
_MAX_TOGGLED_SHARE, _MAX_POLISHED_SHARE = 0.05, 0.01  # of the labeled rows, in one step
_MIN_TRAINING_SHARE = 0.3  # of each class's labels
_WORTH_OF_GAP = 0.1  # in error; ranks a large move ahead of a slightly cheaper small one
_SMALL_MOVE, _LARGE_MOVE = 0.6, 2.0  # as multiples of the wanted change
_INSIDE_GAP = 0.95  # the gradient is taken towards at most this share of the gap, so that there always is one

# The reasons for postponing and for recalling.
_FOR_GAP = "postponed: it widens the gap", "recalled: it narrows the gap"
_FOR_ACCURACY = "postponed: it costs accuracy", "recalled: it adds accuracy"


def next_moves(status: GoalStatus, target: float, step: int) -> list[Move]:
    """Moves towards a gap of `target`, or back from too far under the aim. Their predicted effect goes to memory."""
    context, gap, trust = status.context, status.gap, status.context.memory.trust
    slack = TOLERANCE if context.is_last else status.slack
    has_postponed = context.use_counts[POSTPONED] > 0
    is_over = gap > target + (slack / 2 if context.is_last else slack)
    went_too_far = has_postponed and (gap < status.aim - 2 * slack or status.accuracy_headroom < 0)
    # The label model is logistic, so it can teach accuracy only to a logistic model.
    polishes = context.is_last and step < _POLISHING_STEPS and has_postponed and context.model.linear is not None
    if not (is_over or went_too_far or polishes) or not (gradient := status.gradient(min(target, _INSIDE_GAP * gap))):
        return []

    influence = status.influence(gradient)
    fall = status.affordable(gradient.excess if is_over else min(0.0, gap - status.aim), influence.price)
    rows = trainable_rows(context)
    training = context.use[rows] == TRAINING
    on_gap, on_error = influence.of_toggling(context, rows, training)
    on_gap *= trust
    cost = on_error + influence.price * on_gap / trust  # error, apart from what the gap must cost anyway

    polished = _for_accuracy(cost, step) if polishes else np.zeros(0, dtype=int)
    wanted_fall = min(_MAX_FALL, max(-_MAX_FALL, fall)) + on_gap[polished].sum()
    benefit = -np.sign(wanted_fall) * on_gap
    benefit[polished] = 0
    if wanted_fall < 0 and not polishes:  # the gap may rise only by recalling
        benefit[training] = 0
    steered = _for_gap(benefit, cost, abs(wanted_fall))

    predicted = -float(on_gap[steered].sum() + on_gap[polished].sum()) / trust
    if abs(predicted) > TOLERANCE and predicted < gap:
        context.memory.predicted = gap, predicted
    may_go = _may_postpone(context.labels[rows], training, np.concatenate([steered, polished]))
    moves = []
    for chosen, reasons in (steered, _FOR_GAP if wanted_fall > 0 else _FOR_ACCURACY), (polished, _FOR_ACCURACY):
        moves.append(Move(rows[chosen[may_go[chosen]]], POSTPONED, reasons[0]))
        moves.append(Move(rows[chosen[~training[chosen]]], TRAINING, reasons[1]))
    return [move for move in moves if len(move.rows)]


def _for_accuracy(cost: Array, step: int) -> Array:
    """The toggles that lower the error most; fewer with each step, so that the episode settles."""
    places = _lowest(cost, 1 + int(_MAX_POLISHED_SHARE * len(cost) * (1 - step / _POLISHING_STEPS)))
    return np.asarray(places[cost[places] < 0])


def _for_gap(benefit: Array, cost: Array, change: float) -> Array:
    """The cheapest toggles whose benefits add up to about `change`."""
    # Several small moves land nearer the aim than one large one, whose effect is the least certain.
    useful = np.flatnonzero((benefit > 0) & (benefit < _SMALL_MOVE * change))
    if benefit[useful].sum() < _LARGE_MOVE * change:
        useful = np.flatnonzero((benefit > 0) & (benefit < _LARGE_MOVE * change))
    limit = max(3, int(_MAX_TOGGLED_SHARE * len(cost)))
    ranked = useful[_lowest(cost[useful] - _WORTH_OF_GAP * benefit[useful], limit)]
    return np.asarray(ranked[np.cumsum(benefit[ranked]) - benefit[ranked] / 2 < change])


def _lowest(values: Array, size: int) -> Array:
    places = np.arange(len(values)) if len(values) <= size else np.argpartition(values, size)[:size]
    return np.asarray(places[np.lexsort((places, values[places]))])


def _may_postpone(labels: Array, training: Array, chosen: Array) -> Array:
    """Marks the training rows of classes that keep enough to learn from, should all `chosen` rows go."""
    in_all = np.bincount(labels)
    staying = np.bincount(labels, training) - np.bincount(labels[chosen], training[chosen], len(in_all))
    return np.asarray(training & (staying >= np.maximum(2, _MIN_TRAINING_SHARE * in_all))[labels])
