"""Under a decision rule, postpone labels so that a plain logistic regression on the rest is about as fair.

The campaign's own model learns from every label, so it need not be refitted between the steps, and a whole episode of
steering runs here at once.
"""

from dataclasses import replace

import msgspec
import numpy as np

from fairloop.evidence.uses import POSTPONED, TRAINING
from fairloop.learners.logistic import fit_logistic
from fairloop.rules.rules import Predictor
from fairloop.strategies.auto.estimate import trainable_rows
from fairloop.strategies.auto.moves import next_moves
from fairloop.strategies.auto.outlook import can_steer, outlook_basis, steering_state
from fairloop.strategies.auto.status import GoalStatus
from fairloop.strategies.auto.steering import learn_trust
from fairloop.strategies.base import Move, Round, ScoreCache
from fairloop.strategies.state import SteeringMemory, StrategyState

_GROWTH = 1.3  # of the labels, between episodes
_STEPS, _LAST_STEPS = 6, 30
_MIN_RARE_ANSWERS = 0.5  # as a share of those that the campaign's model gives
_REASONS = "postponed: a plain model is fairer without it", "recalled: a plain model is better with it"


def training_set_moves(context: Round) -> list[Move]:
    """The moves to the best training set of an episode, if one is due."""
    memory, labels = context.memory, context.use_counts[TRAINING] + context.use_counts[POSTPONED]
    is_due = labels != memory.bought if context.is_last else labels >= _GROWTH * memory.bought
    if not can_steer(context) or not (is_due or memory.basis != outlook_basis(context)):
        return []
    memory.bought, memory.basis = labels, outlook_basis(context)
    rows, use = trainable_rows(context), context.use.copy()
    if not np.bincount(context.labels[rows[use[rows] == TRAINING]], minlength=2).all():  # after corrections
        use[rows] = TRAINING
    trial = replace(context, use=use, state=StrategyState(), memory=SteeringMemory())
    design = context.data.design
    yeses = float(design.measured.weights @ design.pool_counts(context.model)[:, 0, 1] / design.pool_sizes.sum())
    plain, best = None, (np.inf, use[rows])
    for step in range(1 + (_LAST_STEPS if context.is_last else _STEPS)):
        training = rows[use[rows] == TRAINING]
        plain = fit_logistic(context.data.matrix, training, context.labels[training], plain)
        counts = list(context.use_counts)
        counts[TRAINING], counts[POSTPONED] = len(training), len(rows) - len(training)
        trial = replace(trial, model=Predictor(plain), use_counts=counts, cache=ScoreCache())
        trial.state, _ = steering_state(trial, trial.state)
        assert trial.state.auto
        # The campaign's own model keeps to the floors on accuracy. This one need only not collapse.
        answers = np.sum(trial.state.auto.counts, axis=(0, 1))
        headroom = float(answers.min() / answers.sum()) - _MIN_RARE_ANSWERS * min(yeses, 1 - yeses)
        status = GoalStatus(trial, msgspec.structs.replace(trial.state.auto, accuracy_headroom=headroom))
        best = min(best, (status.loss(status.aim), use[rows]), key=lambda tried: tried[0])
        learn_trust(status)
        if not (moves := next_moves(status, status.aim, step)):
            break
        for move in moves:
            use[move.rows] = move.use
    changed = best[1] != context.use[rows]
    moves = [
        Move(rows[changed & (best[1] == to)], to, why) for to, why in zip((POSTPONED, TRAINING), _REASONS, strict=True)
    ]
    return [move for move in moves if len(move.rows)]
