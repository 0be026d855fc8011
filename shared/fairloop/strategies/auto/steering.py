"""Postpone and recall labeled rows until the gap is at its aim.

After each batch comes an episode of a few steps, each a set of moves and a refit. An episode ends
on the best training set that it saw, so a step that does harm is undone.
"""

import numpy as np

from fairloop.arrays import Array, Json, pack, unpack
from fairloop.evidence.uses import POSTPONED, TRAINING
from fairloop.learners.logistic import Logistic
from fairloop.strategies.auto.estimate import labeled_rows
from fairloop.strategies.auto.goal import TOLERANCE, Standing
from fairloop.strategies.base import Move, Round

_STEPS, _LAST_STEPS, _POLISHING_STEPS = 3, 30, 20
_GLIDE_LABELS = 1000
_LONGEST_STEP = 0.08  # in gap; the first-order prediction holds about that far
_MAX_ROWS_A_STEP = 0.05
_POLISHED_ROWS_A_STEP = 0.01
_MIN_TRAINING_SHARE = 0.3  # of each class's labels
_WORTH_OF_GAP = 0.1  # in error; ranks a large move ahead of a slightly cheaper small one


def steer(standing: Standing, step: int) -> list[Move]:
    context, memory = standing.context, standing.context.memory
    if step == 0 or "target" not in memory:
        memory.update(target=_target(standing), best=None, predicted=None, closing=False)
    elif memory["closing"]:
        return _close(standing)
    _learn_trust(standing)
    toggled = _step(standing, step) if step < (_LAST_STEPS if context.is_last else _STEPS) else []
    if toggled:
        _note_best(standing)
        return toggled
    kept, best_gap = memory.get("kept"), min(standing.gap, (memory["best"] or {"gap": 1})["gap"])
    if context.is_last and kept and max(kept["gap"], standing.aim) < best_gap - TOLERANCE:
        _note_best(standing)
        memory.update(closing=True, kept=None)
        return _restore(context, kept, "an earlier training set was fairer") or _close(standing)
    return _close(standing)


def _target(standing: Standing) -> float:
    """Early on, postponing closes only part of the gap, since bought labels close it at less cost."""
    context = standing.context
    bought, before = context.settings.budget - context.left, context.memory.get("bought", 0)
    context.memory["bought"] = bought
    end = min(context.settings.budget / 2, _GLIDE_LABELS / (1 - context.settings.validation_share))
    if context.is_last or bought >= end:
        return standing.aim
    return standing.aim + max(0.0, standing.gap - standing.aim) * min(1.0, (end - bought) / max(end - before, 1))


def _learn_trust(standing: Standing) -> None:
    """How much of a predicted change comes true; for other learners than the logistic, it is far from all."""
    memory = standing.context.memory
    if memory["predicted"]:
        gap, fall = memory["predicted"]
        ratio = min(3.0, max(0.15, (gap - standing.gap) / fall))
        memory.update(trust=memory.get("trust", 1.0) ** 0.7 * ratio**0.3, predicted=None)


def _step(standing: Standing, step: int) -> list[Move]:
    context, gap, target = standing.context, standing.gap, standing.context.memory["target"]
    slack = TOLERANCE if context.is_last else standing.slack
    over = gap > target + (slack / 2 if context.is_last else slack)
    has_postponed = context.use_counts[POSTPONED] > 0
    # The second model is logistic, so it can teach accuracy only to a logistic model.
    polishing = context.is_last and step < _POLISHING_STEPS and has_postponed and isinstance(context.model, Logistic)
    releasing = has_postponed and (gap < standing.aim - 2 * slack or standing.room < 0)
    if not (over or polishing or releasing) or not (pull := standing.pull(min(target, 0.95 * gap))):
        return []
    influence, trust = standing.influence(pull), context.memory.get("trust", 1.0)
    fall = standing.affordable(pull.excess if over else min(0.0, gap - standing.aim), influence.price)
    fall = min(_LONGEST_STEP, max(-_LONGEST_STEP, fall))
    rows = labeled_rows(context)
    training = context.use[rows] == TRAINING
    on_gap, on_error = influence.of_toggling(context, rows, training)
    on_gap *= trust
    cost = on_error + influence.price * on_gap / trust  # error, apart from what the gap must cost anyway

    polished = np.zeros(0, dtype=int)
    if polishing:
        polished = _lowest(cost, 1 + int(_POLISHED_ROWS_A_STEP * len(rows) * (1 - step / _POLISHING_STEPS)))
        polished = polished[cost[polished] < 0]
    needed = fall + on_gap[polished].sum()
    benefit = -np.sign(needed) * on_gap
    benefit[polished] = 0
    if needed < 0 and not polishing:
        benefit[training] = 0
    # Several small moves land nearer the aim than one large one, whose effect is the least certain.
    useful = np.flatnonzero((benefit > 0) & (benefit < 0.6 * abs(needed)))
    if benefit[useful].sum() < 2 * abs(needed):
        useful = np.flatnonzero((benefit > 0) & (benefit < 2 * abs(needed)))
    ranked = useful[_lowest(cost[useful] - _WORTH_OF_GAP * benefit[useful], max(3, int(_MAX_ROWS_A_STEP * len(rows))))]
    steered = ranked[np.cumsum(benefit[ranked]) - benefit[ranked] / 2 < abs(needed)]

    predicted = -float(on_gap[steered].sum() + on_gap[polished].sum()) / trust
    if abs(predicted) > TOLERANCE and predicted < gap:
        context.memory["predicted"] = [gap, predicted]
    for_accuracy = "postponed: it costs accuracy", "recalled: it adds accuracy"
    for_gap = ("postponed: it widens the gap", "recalled: it narrows the gap") if needed > 0 else for_accuracy
    may_go = _spare(context, rows, training, np.concatenate([steered, polished]))
    moves = [
        Move(rows[chosen[wanted[chosen]]], use, reason)
        for chosen, reasons in ((steered, for_gap), (polished, for_accuracy))
        for wanted, use, reason in zip((may_go, ~training), (POSTPONED, TRAINING), reasons, strict=True)
    ]
    return [move for move in moves if len(move.rows)]


def _lowest(values: Array, size: int) -> Array:
    places = np.arange(len(values)) if len(values) <= size else np.argpartition(values, size)[:size]
    return np.asarray(places[np.lexsort((places, values[places]))])


def _spare(context: Round, rows: Array, training: Array, chosen: Array) -> Array:
    """Which training rows may be postponed, so that every class keeps enough to learn from."""
    labels = context.labels[rows]
    in_all = np.bincount(labels)
    staying = np.bincount(labels, training) - np.bincount(labels[chosen], training[chosen], len(in_all))
    return np.asarray(training & (staying >= np.maximum(2, _MIN_TRAINING_SHARE * in_all))[labels])


def _snapshot(standing: Standing) -> Json:
    rows = pack(standing.context.rows_in(TRAINING).astype(np.int32))
    return {"loss": standing.loss(standing.context.memory["target"]), "gap": standing.gap, "rows": rows}


def _note_best(standing: Standing) -> None:
    memory = standing.context.memory
    if memory["best"] is None or standing.loss(memory["target"]) <= memory["best"]["loss"]:
        memory["best"] = _snapshot(standing)


def _close(standing: Standing) -> list[Move]:
    """End the episode on its best training set, and remember the fairest of the whole campaign."""
    context, memory = standing.context, standing.context.memory
    best, kept = memory["best"], memory.get("kept")
    memory.update(best=None, closing=True)
    worse = best and standing.loss(memory["target"]) > best["loss"] + (0 if context.is_last else TOLERANCE / 2)
    if worse and (moves := _restore(context, best, "this training set did best")):
        return moves
    is_fairest = not kept or standing.gap <= max(kept["gap"], standing.aim + TOLERANCE)
    if is_fairest and memory["target"] == standing.aim and standing.room >= 0:
        memory["kept"] = _snapshot(standing)
    return []


def _restore(context: Round, snapshot: Json, why: str) -> list[Move]:
    rows = labeled_rows(context)
    wanted, training = np.isin(rows, unpack(snapshot["rows"])), context.use[rows] == TRAINING
    if len(np.unique(context.labels[rows[wanted]])) < 2:  # corrections have emptied a class
        return []
    moves = (
        Move(rows[training & ~wanted], POSTPONED, f"postponed: {why}"),
        Move(rows[wanted & ~training], TRAINING, f"recalled: {why}"),
    )
    return [move for move in moves if len(move.rows)]
