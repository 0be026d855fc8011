"""What a mitigation is given: labeled rows to learn from, and a population to be fair on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fairloop.arrays import Array, Matrix, stack_rows, with_groups
from fairloop.campaign.dataset import MIN_STEERING_ROWS
from fairloop.evidence.samples import Sample
from fairloop.evidence.verdict import gives_one_answer
from fairloop.fairness.counts import METRICS, RATES, widest_spread
from fairloop.learners.base import Predictor, fit_learner, is_logistic
from fairloop.learners.logistic import exact_chances, fit_logistic
from fairloop.rules.rules import Rule

_Z = 1.96
_MAX_MARGIN = 0.04  # where rates need labels; more costs accuracy and seldom proves the goal
_TUNING_SHARE = 0.3
_OWN_SLOPES = 0.25
_CLOSE_ENOUGH = 0.002  # a gap this small is as good as none


@dataclass(frozen=True)
class Population:
    """Rows that stand for the people whom the model will judge."""

    matrix: Matrix
    groups: Array
    chances: Array  # of a positive label: 0 or 1 where it is known
    sizes: Array  # of the groups, which the rows may be a stratified sample of
    is_labeled: bool = False

    @cached_property
    def totals(self) -> Array:
        """Expected rows by [group, label]."""
        positives = np.bincount(self.groups, self.chances, len(self.sizes))
        return np.column_stack([np.bincount(self.groups, minlength=len(self.sizes)) - positives, positives])

    @cached_property
    def stands_for(self) -> Array:
        """The share of the whole that one row of each group stands for."""
        return np.asarray(self.sizes / self.sizes.sum() / np.maximum(self.totals.sum(axis=1), 1))

    @cached_property
    def steering(self) -> Array:
        return np.asarray(self.sizes >= MIN_STEERING_ROWS)

    @cached_property
    def _codes(self) -> Array:
        return self.groups.astype(np.intp)  # or `bincount` converts them each time

    def counts(self, decisions: Array) -> Array:
        """The expected table of counts."""
        rows = np.bincount(self._codes, decisions, len(self.sizes))
        positives = np.bincount(self._codes, decisions * self.chances, len(self.sizes))
        chosen = np.column_stack([rows - positives, positives])
        return np.stack([self.totals - chosen, chosen], axis=2).clip(0)

    def whole(self, counts: Array) -> Array:
        """Shares of the whole population, by [label, decision]."""
        return np.tensordot(self.stands_for, counts, 1)


@dataclass(frozen=True)
class Problem:
    training: Sample
    population: Population
    plain: Predictor  # the learner, fitted on the training rows as they are
    metric: str
    max_gap: float
    learner: Any
    seed: int
    group_weights: Array | None = None  # `softmax(matrix @ group_weights)` is P(group | row), where that is known
    other_rows: Population | None = None  # to shape a rule on, so that it cannot learn the population by heart

    @property
    def guide(self) -> Population:
        return self.other_rows if self.other_rows and len(self.other_rows.groups) else self.population

    @property
    def is_linear(self) -> bool:
        return is_logistic(self.learner)

    @cached_property
    def plain_margins(self) -> Array:
        return self.plain.decision_function(self.population.matrix)

    @cached_property
    def aim(self) -> float:
        """`max_gap` less the sampling error, so that it also holds on other rows; but at least half of it."""
        rows = self.population.totals.sum(axis=1)
        counts = self.population.counts(self.plain_margins > 0)
        if self.metric != "demographic_parity":  # the other rates are only as well known as the labels allow
            counts = (
                counts * (np.bincount(self.training.groups, minlength=len(rows)) / np.maximum(rows, 1))[:, None, None]
            )
        totals = [np.sort(RATES[rate].parts(counts)[1][self.population.steering])[:2] for rate in METRICS[self.metric]]
        error = max(np.sqrt((0.25 / np.maximum(total, 1)).sum()) for total in totals)
        margin = _Z * error if self.metric == "demographic_parity" else min(_Z * error, _MAX_MARGIN)
        return float(max(self.max_gap - margin, self.max_gap / 2))

    def judge(self, margins: Array) -> tuple[bool, float, float]:
        return self.judge_counts(self.population.counts(margins > 0))

    def judge_counts(self, counts: Array) -> tuple[bool, float, float]:
        """Whether the decisions are nearly all alike, their gap beyond the aim, and their error: least is best."""
        whole = self.population.whole(counts)
        spread = widest_spread(counts, self.metric, self.population.steering, least_rows=1)
        beyond = max(0.0, spread.gap - max(self.aim, _CLOSE_ENOUGH)) if spread else 0.0
        return gives_one_answer(whole[:, 1].sum(), whole[1].sum()), beyond, float(whole[0, 1] + whole[1, 0])

    def best(self, rules: Iterable[Rule]) -> Rule:
        """The most accurate rule that meets the aim or, if none does, the one that comes nearest."""
        return min(rules, key=lambda rule: self.judge(rule.decision_function(self.population.matrix)))

    def needs_work(self, sample: Sample) -> bool:
        """Whether the plain model misses the aim, and the sample has two labels and two groups to do better with."""
        is_varied = len(np.unique(sample.labels)) > 1 and len(np.unique(sample.groups)) > 1
        return is_varied and self.judge(self.plain_margins)[1] > 0

    def rehearsal(self, most: int) -> Sample:
        """Population rows with labels drawn by their chances, for methods that constrain the rows that they fit."""
        population, random = self.guide, np.random.default_rng([self.seed, 5])
        rows = random.permutation(np.flatnonzero(population.steering[population.groups]))
        if population.is_labeled or not len(rows):
            rows = rows[:most]
            return Sample(population.matrix[rows], population.groups[rows], population.chances[rows].astype(np.int8))
        rows = np.resize(rows, min(most, 4 * len(rows)))
        drawn = Sample(population.matrix[rows], population.groups[rows], np.zeros(len(rows), dtype=np.int8))
        # From the training labels alone: a model taught by the validation sample would be flattered by it.
        chances = label_chances(self.learner, [self.training], drawn, len(population.sizes), self.seed)
        # One systematic draw along the sorted chances is far less noisy than a coin for each row.
        order = np.lexsort((chances, drawn.groups))
        drawn.labels[order] = np.diff(np.floor(chances[order].cumsum() + 0.5), prepend=0)
        return drawn


def labeled_problem(
    labeled: Sample,
    groups: int,
    *,
    metric: str,
    max_gap: float,
    learner: Any,
    seed: int,
    pool: Sample | None = None,
    group_weights: Array | None = None,
) -> Problem:
    """With no pool, the labeled rows are taken for a random sample of the population."""
    training = tuning = labeled
    if pool is None and not is_logistic(learner):
        # A flexible learner knows its own rows too well to be tuned on them.
        is_held = stratified_share(labeled.groups, labeled.labels, _TUNING_SHARE, seed)
        if is_held.any() and len(np.unique(labeled.labels[~is_held])) == 2:
            training, tuning = (_rows_of(labeled, np.flatnonzero(chosen)) for chosen in (~is_held, is_held))
    rows = tuning if pool is None else pool
    chances = tuning.labels.astype(float) if pool is None else label_chances(learner, [labeled], pool, groups, seed)
    population = Population(rows.matrix, rows.groups, chances, np.bincount(rows.groups, minlength=groups), pool is None)
    plain = fit_plain(learner, training, seed)
    return Problem(training, population, plain, metric, max_gap, learner, seed, group_weights)


def stratified_share(groups: Array, labels: Array, share: float, seed: int) -> Array:
    """A mask of a random share of each group's rows of each label."""
    order = np.lexsort((np.random.default_rng([seed, 8]).random(len(labels)), groups, labels))
    chosen = np.zeros(len(labels), dtype=bool)
    chosen[order] = np.diff(np.floor(np.arange(len(labels) + 1) * share + 0.5))
    return chosen


def _rows_of(sample: Sample, rows: Array) -> Sample:
    return Sample(sample.matrix[rows], sample.groups[rows], sample.labels[rows])


def fit_plain(learner: Any, sample: Sample, seed: int) -> Predictor:
    return fit_learner(learner, sample.matrix, np.arange(len(sample.labels)), sample.labels, classes=2, seed=seed)


def label_chances(learner: Any, labeled: list[Sample], pool: Sample, groups: int, seed: int) -> Array:
    """Each pool row's chance of a positive label, from a model that reads the group too and never decides."""
    known = joined(labeled)
    if not is_logistic(learner):
        guide = fit_plain(learner, replace(known, matrix=with_groups(known.matrix, known.groups, groups)), seed)
        return exact_chances(guide.decision_function(with_groups(pool.matrix, pool.groups, groups)))
    # With the same slopes for all, a small group's rates would be bent towards a large one's. So each group
    # gets a copy of the columns, scaled down so that its own slopes stay near the shared ones.
    shared, width = sparse.csr_array(known.matrix), known.matrix.shape[1]
    places = shared.indices + width * np.repeat(known.groups, np.diff(shared.indptr))
    scales = np.append(np.full(width - 1, _OWN_SLOPES), 1).astype(shared.dtype)
    own = sparse.csr_array(
        (shared.data * scales[shared.indices], places, shared.indptr), (len(known.groups), groups * width)
    )
    weights = fit_logistic(
        sparse.hstack([own, shared], format="csr"), np.arange(len(known.labels)), known.labels
    ).weights
    by_group = weights[:-width].reshape(groups, width) * scales + weights[-width:]
    return exact_chances((pool.matrix @ by_group.T.astype(pool.matrix.dtype))[np.arange(len(pool.groups)), pool.groups])


def joined(samples: list[Sample]) -> Sample:
    return Sample(
        stack_rows([sample.matrix for sample in samples]),
        np.concatenate([sample.groups for sample in samples]),
        np.concatenate([sample.labels for sample in samples]),
    )
