"""Refits with weights on the rows, or with a further term in the loss."""

from collections.abc import Callable

import numpy as np
from scipy import optimize
from scipy.special import expit

from fairloop.arrays import Array, Matrix
from fairloop.evidence.samples import Sample
from fairloop.learners.estimators import fit_estimator
from fairloop.learners.logistic import fit_logistic
from fairloop.rules.problem import Problem
from fairloop.rules.rules import Rule, linear

Term = Callable[[Array], tuple[float, Array]]  # from the coefficients to a loss and its gradient
_MAX_STEPS = 60


class LinearRefits:
    """Logistic regressions (C = 1) on one matrix, by L-BFGS in coordinates where the plain fit's loss is round."""

    def __init__(self, sample: Sample) -> None:
        self._matrix: Matrix = sample.matrix.astype(np.float64)
        plain = fit_logistic(self._matrix, np.arange(len(sample.labels)), sample.labels)
        inverse = plain.anchor.inverse(self._matrix)
        self.plain_weights = plain.weights
        self._head, self._scale, self._root = inverse.head, np.sqrt(inverse.diagonal), np.linalg.cholesky(inverse.block)

    def _times(self, root: Array, vector: Array) -> Array:
        result = vector * self._scale
        result[self._head] = root @ vector[self._head]
        return np.asarray(result)

    def fit(self, labels: Array, row_weights: Array, term: Term | None = None, start: Array | None = None) -> Array:
        origin = self.plain_weights if start is None else start

        def loss(position: Array) -> tuple[float, Array]:
            weights = origin + self._times(self._root, position)
            margins = self._matrix @ weights
            value = row_weights @ (np.logaddexp(0, margins) - labels * margins) + weights[:-1] @ weights[:-1] / 2
            gradient = self._matrix.T @ (row_weights * (expit(margins) - labels)) + np.append(weights[:-1], 0)
            more, slope = term(weights) if term else (0.0, 0.0)
            return value + more, self._times(self._root.T, gradient + slope)

        options = {"maxiter": _MAX_STEPS, "gtol": 1e-3, "ftol": 1e-8}
        found = optimize.minimize(loss, np.zeros_like(origin), jac=True, method="L-BFGS-B", options=options)
        return np.asarray(origin + self._times(self._root, found.x))


def weighted_fitter(problem: Problem, sample: Sample) -> Callable[[Array, Array], Rule]:
    """A function that fits the problem's learner on the sample's rows, given their labels and weights."""
    if problem.is_linear:
        refits = LinearRefits(sample)
        return lambda labels, weights: linear(refits.fit(labels, weights))
    return lambda labels, weights: fit_estimator(
        problem.learner, sample.matrix, labels, classes=2, seed=problem.seed, weights=weights
    )


def weakest_that_works(problem: Problem, at: Callable[[float], Rule], strengths: list[float], halvings: int) -> Rule:
    """Try rising strengths until one meets the aim, then bisect back towards the last that did not."""
    tried = []

    def works(strength: float) -> bool:
        rule = at(strength)
        tried.append((verdict := problem.judge(rule.decision_function(problem.population.matrix)), rule))
        return not verdict[1]

    weak = strengths[0]
    for strong in strengths:
        if works(strong):
            for _ in range(halvings if strong > weak else 0):
                middle = (weak + strong) / 2
                weak, strong = (weak, middle) if works(middle) else (middle, strong)
            break
        weak = strong
    else:  # a narrow aim may have been stepped over, so close in on the best so far
        place = min(range(len(tried)), key=lambda index: tried[index][0])
        centre, reach = strengths[place], (strengths[max(place, 1)] - strengths[max(place, 1) - 1]) / 2
        verdict = tried[place][0]
        for _ in range(halvings):
            for strength in (max(centre - reach, 0), centre + reach):
                if works(strength) and not tried[-1][0][0]:
                    return min(tried, key=lambda pair: pair[0])[1]
                if tried[-1][0] < verdict:
                    centre, verdict = strength, tried[-1][0]
                    break
            reach /= 2
    return min(tried, key=lambda pair: pair[0])[1]
