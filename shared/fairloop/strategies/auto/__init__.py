"""`auto`: meet the user's goal, and spend the rest on accuracy.

By default a decision rule meets the goal, and rows are picked where it decides (`near_rule.py`). With no mitigation,
postponing and recalling meet it (`steering.py`), and rows are bought to help them (`buying.py`).
"""

import numpy as np

from fairloop.rules.rules import Predictor
from fairloop.strategies.auto.buying import fairness_picks, variance_picks
from fairloop.strategies.auto.near_rule import near_rule_picks, surprise_state
from fairloop.strategies.auto.outlook import can_steer, steering_state
from fairloop.strategies.auto.status import GoalStatus
from fairloop.strategies.auto.steering import steer
from fairloop.strategies.auto.training_set import training_set_moves
from fairloop.strategies.base import Move, Pick, Round, Strategy
from fairloop.strategies.state import StrategyState


class Auto(Strategy):
    def update(
        self, context: Round, earlier_model: Predictor | None, earlier: StrategyState
    ) -> tuple[StrategyState, float]:
        if context.data.mitigation.guides_picks:
            return surprise_state(context, earlier_model, earlier)
        if context.data.mitigation.enforces_goal or not can_steer(context):
            return StrategyState(), 0.0
        return steering_state(context, earlier)

    def steer(self, context: Round, step: int) -> list[Move]:
        if not context.settings.postponing:
            return []
        if context.data.mitigation.guides_picks:
            return training_set_moves(context)
        return steer(GoalStatus(context, state), step) if (state := context.state.auto) else []

    def validation_share(self, context: Round) -> float:
        return (context.state.auto.outlook if context.state.auto else context.settings).validation_share

    def pick(self, context: Round, size: int) -> list[Pick]:
        picks = _for_goal(context, size) if context.happens("fairness", context.settings.fairness_share) else []
        if not picks:
            return super().pick(context, size)
        taken = np.concatenate([pick.rows for pick in picks])
        return picks if len(taken) == size else picks + super().pick(context.excluding(taken), size - len(taken))


def _for_goal(context: Round, size: int) -> list[Pick]:
    """At most `size` rows. The rest of the batch goes to accuracy."""
    if context.data.mitigation.guides_picks and context.settings.accuracy_strategy == "entropy":
        return near_rule_picks(context, size)
    if not (state := context.state.auto):
        return []
    status = GoalStatus(context, state)
    if status.gap > status.aim + status.slack:
        return fairness_picks(status, size)
    half = 0 if state.outlook.proven else int(size / 2 + context.uniform("half"))
    return variance_picks(status, half) if half else []
