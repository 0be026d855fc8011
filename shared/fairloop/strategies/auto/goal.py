"""Where the model stands against the user's goal, and the gap to aim for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairloop.arrays import Array
from fairloop.fairness.counts import METRICS, MIN_RARE_SHARE, RATES
from fairloop.fairness.intervals import gap_interval
from fairloop.learners.logistic import Logistic
from fairloop.strategies.auto.estimate import Outcomes
from fairloop.strategies.auto.influence import Influence, Pull, pull_towards
from fairloop.strategies.base import Round

TOLERANCE = 0.004  # how far over its aim the gap may drift before it is steered back
_MAX_SHARE_OF_GOAL = 0.75  # the aim lies at most this share of `max_gap` inside it
_MAX_MARGIN = 0.05  # where rates need labels: about the second model's bias; more would seldom prove the goal
_MIN_LIFT = 0.1  # of what the best model gains over always giving the commoner answer
_MIN_PRICE = 0.1
_NOISY_ROWS = 6
_SPARE_ACCURACY = 0.002


def aim_for(context: Round, counts: Array) -> float:
    """A gap so far inside the goal that its whole interval fits, where that is within reason."""
    settings, steering = context.settings, context.data.design.large_groups
    on_pool = settings.metric == "demographic_parity"
    measured = (
        counts / np.maximum(context.data.design.measured.weights, 1)[:, None, None]
        if on_pool
        else context.validation_counts(context.model)
    )
    rates = [RATES[name].values(measured[steering]) for name in METRICS[settings.metric]]
    gap = max((float(np.ptp(known)) for values in rates if len(known := values[~np.isnan(values)])), default=0.0)
    margin = gap_interval(measured[steering], settings.metric)[1] - gap + TOLERANCE if steering.any() else 0.0
    if not on_pool:
        margin = min(margin, _MAX_MARGIN)
    return settings.max_gap - min(margin, _MAX_SHARE_OF_GOAL * settings.max_gap)


def room_to_steer(context: Round, counts: Array, outcomes: Outcomes) -> float:
    """Accuracy that may still be given up; negative once the model is under a floor or near collapse."""
    cells = counts.sum(axis=0) / counts.sum()
    accuracy, positives = float(cells.trace()), float(cells[1].sum())
    commoner = max(positives, 1 - positives)
    room = accuracy - commoner - _MIN_LIFT * max(0.0, outcomes.best_accuracy - commoner)
    room = min(room, float(cells.sum(axis=0).min()) - 1.2 * MIN_RARE_SHARE * (1 - commoner))
    if context.settings.min_accuracy is not None:
        measured = context.validation_accuracy()
        room = min(room, min(accuracy, 1.0 if measured is None else measured) - context.settings.min_accuracy)
    return room


@dataclass(frozen=True)
class Standing:
    """The trainer's study, as the selector reads it."""

    context: Round
    gap: float
    aim: float
    error: float
    room: float

    @classmethod
    def of(cls, context: Round) -> "Standing":
        notes = context.study.notes
        return cls(context, notes["gap"], notes["aim"], notes["error"], notes["room"])

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes.of(self.context, self.context.study)

    @property
    def slack(self) -> float:
        """A drift that is not worth steering back: in a small group, a few rows' decisions are more than TOLERANCE."""
        data = self.context.data
        noise = _NOISY_ROWS / float(data.design.pool_sizes[data.design.large_groups].min(initial=10**9))
        return max(TOLERANCE, min(noise, self.context.settings.max_gap / 2))

    def pull(self, width: float) -> Pull | None:
        counts = np.array(self.context.study.notes["counts"])
        return pull_towards(counts, self.context.settings.metric, self.context.data.design.large_groups, width)

    def influence(self, pull: Pull) -> Influence:
        model = (
            self.context.model if isinstance(self.context.model, Logistic) else self.context.study.guides["surrogate"]
        )
        return Influence.of(self.context, model, self.outcomes, pull)

    def affordable(self, fall: float, price: float) -> float:
        """As much of a fall in the gap as the floors allow; a rise, if the model is under one."""
        return min(fall, 0.8 * (self.room - _SPARE_ACCURACY) / max(price, _MIN_PRICE))

    def loss(self, target: float) -> float:
        """Lower is better: the floors come first, then the gap, then accuracy."""
        under_floor = 10 - 20 * self.room if self.room < 0 else 0.0
        return under_floor + 2 * max(0.0, self.gap - target - TOLERANCE / 2) + self.error
