"""Keep the scorer, and move its threshold for each likely group by as little as meets the aim."""

from dataclasses import replace

import numpy as np

from fairloop.arrays import Array
from fairloop.evidence.samples import Sample
from fairloop.fairness.goal import Goal
from fairloop.learners.logistic import Logistic, exact_probabilities
from fairloop.learners.shrinkage import fit_shrunk
from fairloop.rules.group_model import fit_group_model
from fairloop.rules.population import Population
from fairloop.rules.problem import Problem
from fairloop.rules.rules import Thresholded, priced_margins
from fairloop.rules.solver import solve

_FLOOR_ROUNDS, _SPARE_ACCURACY = 3, 0.002


class Tuner:
    """A problem's rows, scored once, to find the rule for several goals."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.population, training = problem.measured, problem.training
        # The rule is only as good as its probabilities.
        self._calibrated = (
            Logistic.of(fit_shrunk(training.matrix, training.labels)[0]) if problem.learner.is_linear else None
        )
        self.scores = exact_probabilities(
            self._calibrated.decision_function(self.population.matrix)
            if self._calibrated
            else problem.unmitigated_margins
        )
        self._group_model = problem.group_model or fit_group_model(self.population)
        self.membership = self._group_model.membership(self.population.matrix)

    def rule(self, goal: Goal, probabilities: Array | None = None) -> Thresholded:
        """The most accurate rule that meets this goal on the population, with no room to spare.

        `probabilities` of a positive label replace the population's own.
        """
        population = self.population if probabilities is None else replace(self.population, probabilities=probabilities)
        rule = self._solved(population, goal)
        if (floor := goal.min_accuracy) is None or not self._problem.validation:
            return rule
        # The labels that the population was given may flatter the model, so the floor must hold on real ones too.
        for _ in range(_FLOOR_ROUNDS):
            if (shortfall := floor - self._validation_accuracy(rule, self._problem.validation)) <= 0:
                break
            expected = float(self._expected(rule).trace())
            rule = self._solved(population, replace(goal, min_accuracy=expected + shortfall + _SPARE_ACCURACY))
        return rule

    def cost(self, rule: Thresholded, goal: Goal) -> float:
        """The errors that a rule is expected to make, as `Goal.cost` weighs them."""
        return goal.cost(self._expected(rule))

    def counts(self, rule: Thresholded) -> Array:
        """The table of counts that a rule is expected to have on the population."""
        return self.population.counts(priced_margins(self.scores, self.membership, rule.prices) > 0)

    def _expected(self, rule: Thresholded) -> Array:
        return self.population.whole(self.counts(rule))

    def _solved(self, population: Population, goal: Goal) -> Thresholded:
        prices = solve(population, self.scores, self.membership, goal)
        return Thresholded(self._group_model, prices, self._calibrated)

    def _validation_accuracy(self, rule: Thresholded, sample: Sample) -> float:
        weights = self.population.sizes[sample.groups] / np.bincount(sample.groups)[sample.groups]
        return float(
            weights @ (rule.predict(self._problem.scorer, sample.matrix) == sample.labels) / max(weights.sum(), 1)
        )


def fit(problem: Problem) -> Thresholded:
    return Tuner(problem).rule(problem.aimed)
