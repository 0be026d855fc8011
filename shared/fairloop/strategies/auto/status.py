"""Where the model stands against the user's goal, for steering and buying."""

import numpy as np

from fairloop.evidence.aim import TOLERANCE
from fairloop.fairness.goal import goal_loss
from fairloop.strategies.auto.influence import GapGradient, Influence, gap_gradient
from fairloop.strategies.base import Round
from fairloop.strategies.state import AutoState

SURROGATE = "surrogate"  # the helper that stands in for a model that is not logistic
_MIN_PRICE = 0.1  # in error, for each unit of gap
_NOISY_ROWS = 6
_SPARE_ACCURACY = 0.002
_HEADROOM_SHARE = 0.8  # that one step may use up, since its price is only an estimate


class GoalStatus:
    """A round together with the figures that the trainer estimated for its model."""

    def __init__(self, context: Round, state: AutoState) -> None:
        self.context, self._state = context, state
        self.gap, self.aim, self.accuracy_headroom = state.gap, state.outlook.aim, state.accuracy_headroom
        self.counts = np.array(state.counts)
        self.expected = context.data.expected_labels(state.outlook.label_model)

    @property
    def slack(self) -> float:
        """A drift that is not worth steering back: in a small group, a few rows' decisions are more than TOLERANCE."""
        design = self.context.data.design
        noise = _NOISY_ROWS / float(design.pool_sizes[design.large_groups].min(initial=10**9))
        return max(TOLERANCE, min(noise, self.context.settings.goal.max_gap / 2))

    def gradient(self, target: float) -> GapGradient | None:
        """The way to a gap of `target`; None if the model is within it."""
        return gap_gradient(self.counts, self.context.settings.goal, self.context.data.design.large_groups, target)

    def influence(self, gradient: GapGradient) -> Influence:
        model = self.context.model.linear or self.context.state.helpers[SURROGATE]
        return Influence.of(self.context, model, self.expected, gradient)

    def affordable(self, fall: float, price: float) -> float:
        """As much of a fall in the gap as the floors allow; a rise, if the model is under one."""
        return min(fall, _HEADROOM_SHARE * (self.accuracy_headroom - _SPARE_ACCURACY) / max(price, _MIN_PRICE))

    def loss(self, target: float) -> float:
        return goal_loss(self.gap - target - TOLERANCE / 2, self._state.error, self.accuracy_headroom)
