"""Reweighing (Kamiran and Calders, Knowledge and Information Systems 33, 2012)."""

import numpy as np

from fairloop.arrays import Array
from fairloop.rules.population import Population
from fairloop.rules.problem import Problem
from fairloop.rules.rules import Refitted
from fairloop.rules.search import weakest_that_works

_POWERS = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0]
_MAX_WEIGHT = 100


def classic_weights(population: Population) -> Array:
    """P(group) P(label) / P(group, label), by [group, label]; 1 for a group that is too small to steer."""
    cells = population.totals * population.row_shares[:, None]
    usable = (population.steers & (cells > 0).all(axis=1))[:, None]
    return np.where(usable, cells.sum(axis=1, keepdims=True) * cells.sum(axis=0) / np.where(usable, cells, 1), 1.0)


def fit(problem: Problem, power: float | None = None) -> Refitted:
    """The population's weights, raised to `power` or to the least power that meets the aim. The paper's is 1."""
    training, classic = problem.training, classic_weights(problem.measured)
    refit = problem.learner.weighted_fit(training.matrix, training.labels)

    def at(power: float) -> Refitted:
        cell_weights = np.clip(classic**power, 1 / _MAX_WEIGHT, _MAX_WEIGHT)
        cell_weights /= cell_weights[training.groups, training.labels].mean()
        return Refitted(refit(training.labels, cell_weights[training.groups, training.labels]), cell_weights)

    return weakest_that_works(problem, at, _POWERS, halvings=4) if power is None else at(power)
