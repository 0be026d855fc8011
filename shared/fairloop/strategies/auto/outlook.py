"""What steering needs to know of a model: its gap and error on the pool, and the gap to aim for."""

import math

import numpy as np

from fairloop.arrays import Array, take_rows
from fairloop.evidence.aim import aim_for
from fairloop.evidence.label_model import LabelModel
from fairloop.evidence.uses import POSTPONED, TRAINING, VALIDATION
from fairloop.fairness.intervals import growth_to_decide
from fairloop.learners.logistic import ROUGH_TOLERANCE, fit_logistic
from fairloop.strategies.auto.estimate import Estimate, estimate_on_pool, trainable_rows
from fairloop.strategies.auto.status import SURROGATE
from fairloop.strategies.base import Round
from fairloop.strategies.state import AutoState, Outlook, StrategyState

_MIN_LABELS = 50  # a model of fewer is too rough to steer, unless no more are coming
_REFRESH_GROWTH = 0.08  # the label model is refitted when the labels have grown by this share
_MAX_VALIDATION_SHARE = 0.5


def outlook_basis(context: Round) -> tuple[float, int, int]:
    """It changes with the goal, the user's rows, and any label once no more are coming."""
    goal, checksum = context.settings.goal, int(context.labels.sum(dtype=np.int64)) if context.is_last else 0
    return goal.max_gap + (goal.min_ratio or 0), context.data.given_rows, checksum


def can_steer(context: Round) -> bool:
    return context.is_last or context.use_counts[TRAINING] + context.use_counts[POSTPONED] >= _MIN_LABELS


def steering_state(context: Round, earlier: StrategyState) -> tuple[StrategyState, float]:
    """The state for the round's model, and the fall in the gap since `earlier`."""
    goal = context.settings.goal
    outlook, gain = None, 0.0
    if earlier.auto:  # by the earlier label model, so that the gain is the labels' and not the estimate's
        outlook = earlier.auto.outlook
        estimate = estimate_on_pool(context, outlook.label_model)
        gain = earlier.auto.gap - estimate.gap
    basis, seen = outlook_basis(context), sum(context.use_counts[use] for use in (TRAINING, POSTPONED, VALIDATION))
    if not outlook or outlook.basis != basis or abs(seen - outlook.labels_seen) > _REFRESH_GROWTH * seen:
        label_model = _fit_label_model(context, outlook.label_model if outlook else None)
        estimate = estimate_on_pool(context, label_model)
        outlook = Outlook(label_model, basis, seen, _aim(context, estimate.counts), *_evidence_needs(context, estimate))
    helpers = {}
    if not context.model.linear:  # influence needs a Hessian, so a logistic model stands in for the learner
        rows, start = context.rows_in(TRAINING), earlier.helpers.get(SURROGATE)
        helpers[SURROGATE] = fit_logistic(context.data.matrix, rows, context.labels[rows] == 1, start, ROUGH_TOLERANCE)
    headroom = goal.accuracy_headroom(
        estimate.counts.sum(axis=0),
        None if goal.min_accuracy is None else context.validation_accuracy(),
        context.data.expected_labels(outlook.label_model).best_accuracy,
    )
    state = AutoState(outlook, estimate.counts.tolist(), estimate.gap, estimate.error, headroom)
    return StrategyState(auto=state, helpers=helpers), gain


def _fit_label_model(context: Round, start: LabelModel | None) -> LabelModel:
    """On postponed labels too, but not on the validation sample's."""
    data, rows = context.data, trainable_rows(context)
    positive = context.labels[rows] == 1
    return LabelModel.fit(take_rows(data.matrix, rows), data.groups[rows], positive, len(data.group_names), start)


def _aim(context: Round, pool_counts: Array) -> float:
    design, goal = context.data.design, context.settings.goal
    if goal.needs_labels:
        return aim_for(goal, context.validation_counts(context.model)[design.large_groups])
    return aim_for(goal, (pool_counts / np.maximum(design.measured.weights, 1)[:, None, None])[design.large_groups])


def _evidence_needs(context: Round, estimate: Estimate) -> tuple[bool, float]:
    """Whether the gap needs no more labels to be known, and the share of the budget that validation should get.

    It gets more than the setting when the goal seems met and a sample that the budget covers would prove it.
    """
    settings, goal = context.settings, context.settings.goal
    if not goal.needs_labels:
        return True, settings.validation_share
    growth = growth_to_decide(context.validation_counts(context.model), goal.metric, goal.max_gap, estimate.gap)
    share = (growth or math.inf) * context.use_counts[VALIDATION] * settings.votes / settings.budget
    worth_buying = growth != 1 and settings.validation_share < share <= _MAX_VALIDATION_SHARE
    return bool(growth == 1), math.ceil(20 * share) / 20 if worth_buying else settings.validation_share
