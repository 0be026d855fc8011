"""The reductions approach (Agarwal, Beygelzimer, Dudík, Langford and Wallach, ICML 2018), through Fairlearn."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from fairlearn import reductions
from sklearn.base import BaseEstimator

from fairloop.arrays import Array
from fairloop.learners.base import Scorer
from fairloop.learners.combined import Blend
from fairloop.rules.problem import Problem
from fairloop.rules.rules import Refitted

_MOMENTS = {
    "demographic_parity": reductions.DemographicParity,
    "equal_opportunity": reductions.TruePositiveRateParity,
    "false_positive_rate": reductions.FalsePositiveRateParity,
    "equalized_odds": reductions.EqualizedOdds,
    "error_rate": reductions.ErrorRateParity,
}
_LINEAR_ROWS, _OTHER_ROWS = 20_000, 4_000
_MAX_ROUNDS = 15
_BLEND_STEPS = 40


class _Oracle(BaseEstimator):  # type: ignore[misc]
    """Fairlearn only ever asks about the rows that it was given, so they stay here and it gets their numbers."""

    def __init__(self, respond: Callable[[Array, Array], tuple[Scorer, Array]]) -> None:
        self.respond = respond

    def fit(self, _: Any, labels: Any, sample_weight: Any) -> "_Oracle":
        self.scorer_, self.decisions_ = self.respond(np.asarray(labels), np.asarray(sample_weight))
        return self

    def predict(self, _: Any) -> Array:
        return self.decisions_


def fit(problem: Problem) -> Refitted:
    sample = problem.pseudo_labeled_sample(_LINEAR_ROWS if problem.learner.is_linear else _OTHER_ROWS)
    if not problem.needs_work(sample):
        return Refitted(problem.scorer)
    refit = problem.learner.weighted_fit(sample.matrix, sample.labels)

    def respond(labels: Array, weights: Array) -> tuple[Scorer, Array]:
        scorer = refit(labels, weights)
        return scorer, (scorer.decision_function(sample.matrix) > 0).astype(int)

    # Fairlearn bounds each group's distance from the whole, and a gap spans two such distances.
    moment = _MOMENTS[problem.goal.metric](difference_bound=problem.aim / 2)
    solver = reductions.ExponentiatedGradient(_Oracle(respond), moment, max_iter=_MAX_ROUNDS)
    numbers = np.arange(len(sample.labels))[:, None]
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Fairlearn's own use of pandas
        solver.fit(numbers, sample.labels.astype(int), sensitive_features=sample.groups)
    found = {index: oracle.scorer_ for index, oracle in solver.predictors_.items() if isinstance(oracle, _Oracle)}
    mixed = {index: float(solver.weights_[index]) for index in found if solver.weights_[index] > 0}
    mean = [Blend([found[index] for index in mixed], list(mixed.values()))] if mixed else []
    return Refitted(_best_pair(problem, [problem.scorer, *mean, *found.values()]))


def _best_pair(problem: Problem, scorers: list[Scorer]) -> Scorer:
    """Fairlearn draws one of its classifiers for each row. Blend the best with another instead: no chance is left."""
    margins = [scorer.decision_function(problem.measured.matrix) for scorer in scorers]
    first = min(range(len(scorers)), key=lambda index: problem.assess(margins[index]))
    _, second, share = min(
        (problem.assess((1 - share) * margins[first] + share * other), index, share)
        for index, other in enumerate(margins)
        for share in ([0.0] if index == first else (np.arange(1, _BLEND_STEPS) / _BLEND_STEPS).tolist())
    )
    return Blend([scorers[first], scorers[second]], [1 - share, share]) if share else scorers[first]
