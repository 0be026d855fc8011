"""`auto`: steer to the user's goal by postponing and recalling, and spend the rest on accuracy."""

import math

import numpy as np

from fairloop.arrays import Array, Json
from fairloop.evidence.uses import POSTPONED, TRAINING, VALIDATION
from fairloop.fairness.counts import widest_spread
from fairloop.fairness.intervals import growth_to_decide
from fairloop.learners.base import Predictor
from fairloop.learners.logistic import Logistic
from fairloop.strategies.auto.buying import fairness_picks, telling_picks
from fairloop.strategies.auto.estimate import Outcomes, expected_counts, fit_outcomes, fit_surrogate
from fairloop.strategies.auto.goal import Standing, aim_for, room_to_steer
from fairloop.strategies.auto.steering import steer
from fairloop.strategies.base import Move, Pick, Round, Strategy, Study

_MIN_LABELS = 50  # a model of fewer is too rough to steer, unless no more are coming
_REFRESH_GROWTH = 0.08  # the second model is refitted when the labels have grown by this share
_MAX_VALIDATION_SHARE = 0.5


class Auto(Strategy):
    def study(self, context: Round, earlier_model: Predictor | None, earlier: Study) -> tuple[Study, float]:
        labels = context.use_counts[TRAINING] + context.use_counts[POSTPONED]
        if context.settings.mitigation != "none" or (labels < _MIN_LABELS and not context.is_last):
            return Study(), 0.0
        study, gain = Study(dict(earlier.notes), dict(earlier.guides)), 0.0
        notes = study.notes
        if notes:  # by the earlier second model, so that the gain is the labels' and not the estimate's
            counts, error = expected_counts(context, Outcomes.of(context, study))
            gain = notes["gap"] - _gap(context, counts)
        basis = [
            context.settings.max_gap,
            context.data.given_rows,
            context.is_last and int(context.labels.astype(np.int64).sum()),
        ]
        seen = labels + context.use_counts[VALIDATION]
        if not notes or notes["basis"] != basis or abs(seen - notes["seen"]) > _REFRESH_GROWTH * seen:
            notes.update(outcomes=fit_outcomes(context, notes.get("outcomes")), basis=basis, seen=seen)
            counts, error = expected_counts(context, Outcomes.of(context, study))
            notes.update(_evidence_needs(context, _gap(context, counts)), aim=aim_for(context, counts))
        if not isinstance(context.model, Logistic):
            study.guides["surrogate"] = fit_surrogate(context, study.guides.get("surrogate"))
        notes.update(
            counts=counts.tolist(),
            gap=_gap(context, counts),
            error=error,
            room=room_to_steer(context, counts, Outcomes.of(context, study)),
        )
        return study, gain

    def steer(self, context: Round, step: int) -> list[Move]:
        return steer(Standing.of(context), step) if context.study.notes and context.settings.postponing else []

    def validation_share(self, context: Round) -> float:
        return float(context.study.notes.get("validation_share", context.settings.validation_share))

    def pick(self, context: Round, size: int) -> list[Pick]:
        picks = []
        if context.study.notes and context.uniform("fairness") < context.settings.fairness_share:
            standing = Standing.of(context)
            if standing.gap > standing.aim + standing.slack:
                picks = fairness_picks(standing, size)
            elif not context.study.notes["proven"] and (half := int(size / 2 + context.uniform("half"))):
                picks = telling_picks(standing, half)
        if not picks:
            return super().pick(context, size)
        taken = np.concatenate([pick.rows for pick in picks])
        return picks if len(taken) == size else picks + super().pick(context.excluding(taken), size - len(taken))


def _gap(context: Round, counts: Array) -> float:
    spread = widest_spread(counts, context.settings.metric, context.data.design.large_groups, 1)
    return spread.gap if spread else 0.0


def _evidence_needs(context: Round, estimated_gap: float) -> Json:
    """Whether the gap needs no more labels to be known, and the share of the budget that validation should get.

    It gets more than the setting when the goal seems met and a sample that the budget covers would prove it.
    """
    settings = context.settings
    if settings.metric == "demographic_parity":
        return {"proven": True, "validation_share": settings.validation_share}
    growth = growth_to_decide(
        context.validation_counts(context.model), settings.metric, settings.max_gap, estimated_gap
    )
    share = (growth or math.inf) * context.use_counts[VALIDATION] * settings.votes / settings.budget
    worth_buying = growth != 1 and settings.validation_share < share <= _MAX_VALIDATION_SHARE
    return {
        "proven": growth == 1,
        "validation_share": math.ceil(20 * share) / 20 if worth_buying else settings.validation_share,
    }
