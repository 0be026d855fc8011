"""Logistic regression whose loss has a further term: the squared differences between the groups' rates."""

import numpy as np
from scipy.special import expit

from fairloop.arrays import Array
from fairloop.fairness.counts import METRICS, RATES
from fairloop.learners.linear import LinearRefits, Term
from fairloop.learners.logistic import Logistic
from fairloop.rules.population import Population
from fairloop.rules.problem import Problem
from fairloop.rules.rules import Refitted
from fairloop.rules.search import weakest_that_works

_SOFTNESS = 0.05  # of the margins' spread: how far from the boundary a decision still counts as partial
_LOG_STRENGTHS = [0.0, 1.0, 2.0, 3.0, 4.5, 6.0]


def fit(problem: Problem) -> Refitted:
    refits, labels = LinearRefits(problem.training.matrix, problem.training.labels), problem.training.labels
    fitted = {0.0: refits.plain_weights}

    def at(log_strength: float) -> Refitted:
        term = unfairness(problem.tuning, problem.goal.metric, 0.5 * np.expm1(log_strength) * len(labels))
        start = fitted[max(done for done in fitted if done <= log_strength)]
        fitted[log_strength] = refits.fit(labels, np.ones(len(labels)), term, start)
        return Refitted(Logistic.of(fitted[log_strength]))

    return weakest_that_works(problem, at, _LOG_STRENGTHS, halvings=4)


def unfairness(population: Population, metric: str, strength: float) -> Term:
    """The term, measured on the population with softened decisions.

    Margins are divided by their spread, or shrinking them all would pass for fairness.
    """
    matrix, probabilities = population.matrix, population.probabilities

    def term(weights: Array) -> tuple[float, Array]:
        margins = (matrix @ weights.astype(matrix.dtype)).astype(np.float64)
        centred = margins - margins.mean()
        variance = centred @ centred / len(margins) + 1e-12
        width = _SOFTNESS * np.sqrt(variance)
        decisions = expit(margins / width)
        counts = population.counts(decisions)
        value, by_cell = 0.0, np.zeros((len(counts), 4))
        for rate in (RATES[name] for name in METRICS[metric]):
            hits, total = rate.parts(counts)
            usable, total = population.steers & (total > 1), np.maximum(total, 1)
            values = hits / total
            apart = usable * (values - values @ usable / max(usable.sum(), 1))
            value += float(apart @ apart)
            by_cell += (2 * apart / total)[:, None] * (rate.numerator - values[:, None] * rate.denominator)
        if_negative, if_positive = (by_cell[:, 1] - by_cell[:, 0], by_cell[:, 3] - by_cell[:, 2])
        by_decision = (
            if_negative[population.groups] * (1 - probabilities) + if_positive[population.groups] * probabilities
        )
        by_margin = by_decision * decisions * (1 - decisions) / width
        by_margin -= centred * (by_margin @ margins) / (variance * len(margins))
        return strength * value, strength * (matrix.T @ by_margin.astype(matrix.dtype)).astype(np.float64)

    return term
