"""The fair baselines of the Falcon paper. With `postponing` they are its FAL+ and D-FA2L+."""

import numpy as np

from fairloop.evidence.uses import TRAINING
from fairloop.learners.logistic import fit_logistic
from fairloop.rules.rules import Predictor
from fairloop.strategies import picker_named
from fairloop.strategies.base import Pick, Round
from fairloop.strategies.disagreement import groups_with_models
from fairloop.strategies.falcon import Falcon, kept_answer, targets_of
from fairloop.strategies.state import StrategyState


class _Baseline(Falcon):
    """Picks rows by its own rule, and postpones and recalls their labels as Falcon does."""

    name: str

    def pick(self, context: Round, size: int) -> list[Pick]:
        rows, reason = picker_named(self.name)(context, size), f"fairness: {self.name}"
        targets = targets_of(context)
        if not targets or not context.settings.postponing:
            return [Pick(rows, reason)]
        groups, targeted = context.data.groups[rows], {group for _, group in targets}
        return [
            Pick(
                rows[groups == group], reason, kept_answer(context, targets, group) if group in targeted else "neither"
            )
            for group in np.unique(groups).tolist()
        ]


class Fal(_Baseline):
    name = "fal"


class Decoupled(_Baseline):
    name = "decoupled"

    def update(
        self, context: Round, earlier_model: Predictor | None, earlier: StrategyState
    ) -> tuple[StrategyState, float]:
        """Also each group's logistic model, which is far quicker to refit from its last state than from none."""
        state, gain = super().update(context, earlier_model, earlier)
        training, helpers = context.rows_in(TRAINING), {}
        for group in groups_with_models(context) if context.data.learner.is_linear else ():
            rows, name = training[context.data.groups[training] == group], context.data.group_names[group]
            helpers[name] = fit_logistic(context.data.matrix, rows, context.labels[rows], earlier.helpers.get(name))
        return StrategyState(falcon=state.falcon, helpers=helpers), gain
