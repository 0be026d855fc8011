"""What a mitigation is given: labeled rows to learn from, and a population to be fair on."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairloop.arrays import Array, Matrix
from fairloop.evidence.aim import aim_for
from fairloop.evidence.label_model import LabelModel, calibration_shifts, shifted
from fairloop.evidence.samples import Sample
from fairloop.fairness.goal import MIN_STEERING_ROWS, Goal, goal_loss
from fairloop.learners.base import Learner, Scorer
from fairloop.seeds import Stream

_TUNING_SHARE = 0.3
_NEGLIGIBLE_GAP = 0.002


@dataclass(frozen=True)
class Population:
    """Rows that stand for the people whom the model will judge."""

    matrix: Matrix
    groups: Array
    probabilities: Array  # of a positive label: 0 or 1 where it is known
    sizes: Array  # of the groups, which the rows may be a stratified sample of
    is_labeled: bool = False

    @cached_property
    def totals(self) -> Array:
        """Expected rows by [group, label]."""
        positives = np.bincount(self.groups, self.probabilities, len(self.sizes))
        return np.column_stack([np.bincount(self.groups, minlength=len(self.sizes)) - positives, positives])

    @cached_property
    def row_shares(self) -> Array:
        """The share of the whole that one row of each group stands for."""
        return np.asarray(self.sizes / self.sizes.sum() / np.maximum(self.totals.sum(axis=1), 1))

    @cached_property
    def steers(self) -> Array:
        return np.asarray(self.sizes >= MIN_STEERING_ROWS)

    @cached_property
    def _codes(self) -> Array:
        return self.groups.astype(np.intp)  # or `bincount` converts them each time

    def counts(self, decisions: Array) -> Array:
        """The expected table of counts."""
        rows = np.bincount(self._codes, decisions, len(self.sizes))
        positives = np.bincount(self._codes, decisions * self.probabilities, len(self.sizes))
        chosen = np.column_stack([rows - positives, positives])
        return np.stack([self.totals - chosen, chosen], axis=2).clip(0)

    def whole(self, counts: Array) -> Array:
        """Shares of the whole population, by [label, decision]."""
        return np.tensordot(self.row_shares, counts, 1)


class Assessment(NamedTuple):
    """How good some decisions are. The lowest is the best."""

    loss: float
    excess_gap: float  # beyond the aim
    headroom: float


@dataclass(frozen=True, kw_only=True)
class Problem:
    goal: Goal
    learner: Learner
    scorer: Scorer  # the learner, fitted on the training rows as they are
    training: Sample
    measured: Population  # a rule is set to the aim on these rows
    tuning: Population  # and shaped on these: others, where there are any, so that it cannot learn those by heart
    seed: int
    validation: Sample | None = None  # random labeled rows that the scorer has not seen
    group_weights: Array | None = None  # `softmax(matrix @ group_weights)` is P(group | row), where that is known

    @cached_property
    def unmitigated_margins(self) -> Array:
        return self.scorer.decision_function(self.measured.matrix)

    @cached_property
    def aim(self) -> float:
        counts = self.measured.counts(self.unmitigated_margins > 0)
        if self.goal.needs_labels:  # such rates are only as well known as the labels allow
            labeled = np.bincount((self.validation or self.training).groups, minlength=len(counts))
            counts = counts * (labeled / np.maximum(counts.sum(axis=(1, 2)), 1))[:, None, None]
        return aim_for(self.goal, counts[self.measured.steers])

    def assess(self, margins: Array) -> Assessment:
        return self.assess_counts(self.measured.counts(margins > 0))

    def assess_counts(self, counts: Array) -> Assessment:
        whole = self.measured.whole(counts)
        excess = max(0.0, self.goal.gap(counts, self.measured.steers) - max(self.aim, _NEGLIGIBLE_GAP))
        headroom = self.goal.accuracy_headroom(whole)
        return Assessment(goal_loss(excess, float(whole[0, 1] + whole[1, 0]), headroom), excess, headroom)

    def best(self, scorers: Iterable[Scorer]) -> Scorer:
        return min(scorers, key=lambda scorer: self.assess(scorer.decision_function(self.measured.matrix)))

    def needs_work(self, sample: Sample) -> bool:
        """Whether the scorer misses the aim, and the sample has two labels and two groups to do better with."""
        is_varied = len(np.unique(sample.labels)) > 1 and len(np.unique(sample.groups)) > 1
        return is_varied and self.assess(self.unmitigated_margins).excess_gap > 0

    def pseudo_labeled_sample(self, max_rows: int) -> Sample:
        """Tuning rows with labels drawn from the label model, for methods that constrain the rows that they fit."""
        tuning, random = self.tuning, Stream.SYNTHESIS.generator(self.seed)
        rows = random.permutation(np.flatnonzero(tuning.steers[tuning.groups]))
        if tuning.is_labeled or not len(rows):
            rows = rows[:max_rows]
            return Sample(tuning.matrix[rows], tuning.groups[rows], tuning.probabilities[rows].astype(np.int8))
        rows = np.resize(rows, min(max_rows, 4 * len(rows)))
        drawn = Sample(tuning.matrix[rows], tuning.groups[rows], np.zeros(len(rows), dtype=np.int8))
        # Not corrected by the validation sample: a scorer taught by that would be flattered by it.
        probabilities = _label_model(self.training, len(tuning.sizes)).probabilities(drawn.matrix, drawn.groups)
        # One systematic draw along the sorted probabilities is far less noisy than a coin for each row.
        order = np.lexsort((probabilities, drawn.groups))
        drawn.labels[order] = np.diff(np.floor(probabilities[order].cumsum(dtype=float) + 0.5), prepend=0)
        return drawn


def _label_model(training: Sample, groups: int) -> LabelModel:
    return LabelModel.fit(training.matrix, training.groups, training.labels == 1, groups)


def populations(
    pools: list[Sample], sizes: Array, scorer: Scorer, training: Sample, validation: Sample | None
) -> list[Population]:
    """Unlabeled rows with the label model's probabilities, corrected by the validation sample if there is one."""
    model = _label_model(training, len(sizes))
    found = [
        Population(pool.matrix, pool.groups, model.probabilities(pool.matrix, pool.groups), sizes) for pool in pools
    ]
    if validation is None:
        return found
    decisions = [scorer.predict(pool.matrix) for pool in pools]
    counts = found[0].counts(decisions[0])
    residuals = (validation.labels == 1) - model.probabilities(validation.matrix, validation.groups)
    shares = counts[:, 1] / np.maximum(counts.sum(axis=1), 1)
    shifts = calibration_shifts(shares, validation.groups, scorer.predict(validation.matrix), residuals)
    return [
        Population(pool.matrix, pool.groups, shifted(pool.probabilities, shifts[pool.groups, decided]), sizes)
        for pool, decided in zip(found, decisions, strict=True)
    ]


def labeled_problem(
    labeled: Sample,
    groups: int,
    *,
    goal: Goal,
    learner: Learner,
    seed: int,
    pool: Sample | None = None,
    group_weights: Array | None = None,
) -> Problem:
    """With no pool, the labeled rows are taken for a random sample of the population."""
    training = rows = labeled
    if pool is None and not learner.is_linear:
        # A flexible learner knows its own rows too well to be tuned on them.
        is_held = stratified_share(labeled.groups, labeled.labels, _TUNING_SHARE, seed)
        if is_held.any() and len(np.unique(labeled.labels[~is_held])) == 2:
            training, rows = (_rows_of(labeled, np.flatnonzero(chosen)) for chosen in (~is_held, is_held))
    scorer, sizes = fit_scorer(learner, training), np.bincount((pool or rows).groups, minlength=groups)
    if pool is None:
        population = Population(rows.matrix, rows.groups, rows.labels.astype(float), sizes, is_labeled=True)
    else:
        (population,) = populations([pool], sizes, scorer, training, None)
    return Problem(
        goal=goal,
        learner=learner,
        scorer=scorer,
        training=training,
        measured=population,
        tuning=population,
        seed=seed,
        group_weights=group_weights,
    )


def stratified_share(groups: Array, labels: Array, share: float, seed: int) -> Array:
    """A mask of a random share of each group's rows of each label."""
    order = np.lexsort((Stream.FOLDS.generator(seed).random(len(labels)), groups, labels))
    chosen = np.zeros(len(labels), dtype=bool)
    chosen[order] = np.diff(np.floor(np.arange(len(labels) + 1) * share + 0.5))
    return chosen


def _rows_of(sample: Sample, rows: Array) -> Sample:
    return Sample(sample.matrix[rows], sample.groups[rows], sample.labels[rows])


def fit_scorer(learner: Learner, sample: Sample) -> Scorer:
    return learner.fit(sample.matrix, np.arange(len(sample.labels)), sample.labels)
