"""The fair baselines of the Falcon paper. With `postponing` they are its FAL+ and D-FA2L+."""

import numpy as np

from fairloop.evidence.uses import TRAINING
from fairloop.learners.base import Predictor
from fairloop.learners.logistic import fit_logistic
from fairloop.strategies import picker_named
from fairloop.strategies.base import Pick, Round, Study
from fairloop.strategies.disagreement import groups_with_models
from fairloop.strategies.falcon import Falcon, kept_answer
from fairloop.strategies.refits import has_own_solver


class _Baseline(Falcon):
    """Picks rows by its own rule, and postpones and recalls their labels as Falcon does."""

    name: str

    def pick(self, context: Round, size: int) -> list[Pick]:
        rows, reason = picker_named(self.name)(context, size), f"fairness: {self.name}"
        targets = context.study.notes["targets"]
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

    def study(self, context: Round, earlier_model: Predictor | None, earlier: Study) -> tuple[Study, float]:
        """Also each group's logistic model, which is far quicker to refit from its last state than from none."""
        study, gain = super().study(context, earlier_model, earlier)
        training, guides = context.rows_in(TRAINING), {}
        for group in groups_with_models(context) if has_own_solver(context) else ():
            rows, name = training[context.data.groups[training] == group], context.data.group_names[group]
            guides[name] = fit_logistic(context.data.matrix, rows, context.labels[rows], earlier.guides.get(name))
        return Study(study.notes, guides), gain
