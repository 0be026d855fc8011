"""Keep the scorer, and move its threshold for each likely group by as little as meets the aim."""

from fairloop.fairness.goal import Goal
from fairloop.learners.logistic import Logistic, exact_chances
from fairloop.learners.shrinkage import fit_shrunk
from fairloop.rules.group_model import fit_group_model
from fairloop.rules.problem import Problem
from fairloop.rules.rules import Thresholded
from fairloop.rules.solver import solve


class Tuner:
    """A problem's rows, scored once, to find the rule for several goals."""

    def __init__(self, problem: Problem) -> None:
        self.population, training = problem.measured, problem.training
        # The rule is only as good as its probabilities.
        self._calibrated = (
            Logistic.of(fit_shrunk(training.matrix, training.labels)[0]) if problem.learner.is_linear else None
        )
        self.scores = exact_chances(
            self._calibrated.decision_function(self.population.matrix)
            if self._calibrated
            else problem.unmitigated_margins
        )
        self._group_model = problem.group_model or fit_group_model(self.population)
        self.membership = self._group_model.membership(self.population.matrix)

    def rule(self, goal: Goal) -> Thresholded:
        """The most accurate rule that meets this goal on the population, with no room to spare."""
        return Thresholded(
            self._group_model, solve(self.population, self.scores, self.membership, goal), self._calibrated
        )


def fit(problem: Problem) -> Thresholded:
    return Tuner(problem).rule(problem.aimed)
