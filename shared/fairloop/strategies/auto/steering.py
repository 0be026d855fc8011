"""Postpone and recall labeled rows until the gap is at its aim.

After each batch comes an episode of a few steps, each a set of moves (see `moves.py`) and a refit. An episode ends
on the best training set that it saw, so a step that does harm is undone.
"""

import numpy as np

from fairloop.evidence.aim import TOLERANCE
from fairloop.evidence.uses import POSTPONED, TRAINING
from fairloop.strategies.auto.estimate import trainable_rows
from fairloop.strategies.auto.moves import next_moves
from fairloop.strategies.auto.status import GoalStatus
from fairloop.strategies.base import Move, Round
from fairloop.strategies.state import Snapshot

_STEPS, _LAST_STEPS = 3, 30  # in an episode, and in the campaign's last one
_RAMP_LABELS = 1000  # training labels, by which postponing closes the whole gap
_MIN_TRUST, _MAX_TRUST = 0.15, 3.0
_TRUST_RATE = 0.3  # the weight of the latest step, in a geometric mean


def steer(status: GoalStatus, step: int) -> list[Move]:
    """The moves of an episode's next step; none once it is over."""
    context, memory = status.context, status.context.memory
    if step == 0 or memory.target is None:
        memory.target, memory.best, memory.predicted, memory.closing = _target(status), None, None, False
    elif memory.closing:
        return _close(status, memory.target)
    learn_trust(status)
    if step < (_LAST_STEPS if context.is_last else _STEPS) and (moves := next_moves(status, memory.target, step)):
        _note_best(status, memory.target)
        return moves
    fairest, best_gap = memory.fairest, min(status.gap, memory.best.gap if memory.best else 1)
    if context.is_last and fairest and max(fairest.gap, status.aim) < best_gap - TOLERANCE:
        _note_best(status, memory.target)
        memory.closing, memory.fairest = True, None
        return _restore(context, fairest, "an earlier training set was fairer") or _close(status, memory.target)
    return _close(status, memory.target)


def _target(status: GoalStatus) -> float:
    """Early on, postponing closes only part of the gap, since bought labels close it at less cost."""
    context, settings = status.context, status.context.settings
    bought, before = settings.budget - context.left, context.memory.bought
    context.memory.bought = bought
    end = min(settings.budget / 2, _RAMP_LABELS / (1 - settings.validation_share))
    if context.is_last or bought >= end:
        return status.aim
    return status.aim + max(0.0, status.gap - status.aim) * min(1.0, (end - bought) / max(end - before, 1))


def learn_trust(status: GoalStatus) -> None:
    """Learn how much of a predicted change comes true. For a model that is not logistic, it is far from all."""
    memory = status.context.memory
    if memory.predicted:
        gap, fall = memory.predicted
        ratio = min(_MAX_TRUST, max(_MIN_TRUST, (gap - status.gap) / fall))
        memory.trust, memory.predicted = memory.trust ** (1 - _TRUST_RATE) * ratio**_TRUST_RATE, None


def _snapshot(status: GoalStatus, target: float) -> Snapshot:
    return Snapshot(status.loss(target), status.gap, status.context.rows_in(TRAINING).astype("<i4").tobytes())


def _note_best(status: GoalStatus, target: float) -> None:
    memory = status.context.memory
    if memory.best is None or status.loss(target) <= memory.best.loss:
        memory.best = _snapshot(status, target)


def _close(status: GoalStatus, target: float) -> list[Move]:
    """End the episode on its best training set, and remember the fairest of the whole campaign."""
    context, memory = status.context, status.context.memory
    best, memory.best, memory.closing = memory.best, None, True
    allowance = 0 if context.is_last else TOLERANCE / 2
    if (
        best
        and status.loss(target) > best.loss + allowance
        and (moves := _restore(context, best, "this training set did best"))
    ):
        return moves
    is_fairest = not memory.fairest or status.gap <= max(memory.fairest.gap, status.aim + TOLERANCE)
    if is_fairest and target == status.aim and status.accuracy_headroom >= 0:
        memory.fairest = _snapshot(status, target)
    return []


def _restore(context: Round, snapshot: Snapshot, why: str) -> list[Move]:
    rows = trainable_rows(context)
    wanted, training = np.isin(rows, np.frombuffer(snapshot.rows, "<i4")), context.use[rows] == TRAINING
    if len(np.unique(context.labels[rows[wanted]])) < 2:  # corrections have emptied a class
        return []
    moves = (
        Move(rows[training & ~wanted], POSTPONED, f"postponed: {why}"),
        Move(rows[wanted & ~training], TRAINING, f"recalled: {why}"),
    )
    return [move for move in moves if len(move.rows)]
