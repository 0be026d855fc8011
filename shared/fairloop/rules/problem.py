"""What a mitigation is given: labeled rows to learn from, and a population to be fair on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairloop.arrays import Array
from fairloop.evidence.aim import aim_for
from fairloop.evidence.label_model import LabelModel, calibration_shifts, shifted
from fairloop.evidence.samples import Sample
from fairloop.fairness.goal import NEGLIGIBLE_GAP, Goal, goal_loss
from fairloop.fairness.groups import Family, Groups
from fairloop.learners.base import Learner, Scorer
from fairloop.rules.group_model import GroupModel
from fairloop.rules.population import Population
from fairloop.seeds import Stream

_TUNING_SHARE = 0.3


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
    group_model: GroupModel | None = None  # where there is a better one than these rows would give

    @cached_property
    def unmitigated_margins(self) -> Array:
        return self.scorer.decision_function(self.measured.matrix)

    @cached_property
    def aimed(self) -> Goal:
        """The goal, tightened so that it also holds on other rows."""
        counts, goal = self.measured.counts(self.unmitigated_margins > 0), self.goal
        if goal.needs_labels:  # such rates are only as well known as the labels allow
            labeled = np.bincount((self.validation or self.training).groups, minlength=len(counts))
            counts = counts * (labeled / np.maximum(counts.sum(axis=(1, 2)), 1))[:, None, None]
        counts = np.tensordot(self.measured.compared[0], counts, 1)
        return goal.tightened(1 - aim_for(goal, counts) / allowed) if (allowed := goal.allowed_gap(counts)) else goal

    @property
    def aim(self) -> float:
        """The same, as one gap."""
        return self.aimed.allowed_gap(self.measured.counts(self.unmitigated_margins > 0))

    def assess(self, margins: Array) -> Assessment:
        counts = self.measured.counts(margins > 0)
        excess = self.measured.excess(replace(self.aimed, max_gap=max(self.aimed.max_gap, NEGLIGIBLE_GAP)), counts)
        headroom = self.goal.accuracy_headroom(whole := self.measured.whole(counts))
        return Assessment(goal_loss(excess, self.goal.cost(whole), headroom), excess, headroom)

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
    pools: list[Sample],
    sizes: Array,
    families: Sequence[Family],
    scorer: Scorer,
    training: Sample,
    validation: Sample | None,
) -> list[Population]:
    """Unlabeled rows with the label model's probabilities, corrected by the validation sample if there is one."""
    model = _label_model(training, len(sizes))
    found = [
        Population(pool.matrix, pool.groups, model.probabilities(pool.matrix, pool.groups), sizes, families)
        for pool in pools
    ]
    if validation is None:
        return found
    decisions = [scorer.predict(pool.matrix) for pool in pools]
    counts = found[0].counts(decisions[0])
    residuals = (validation.labels == 1) - model.probabilities(validation.matrix, validation.groups)
    shares = counts[:, 1] / np.maximum(counts.sum(axis=1), 1)
    shifts = calibration_shifts(shares, validation.groups, scorer.predict(validation.matrix), residuals)
    return [
        replace(pool, probabilities=shifted(pool.probabilities, shifts[pool.groups, decided]))
        for pool, decided in zip(found, decisions, strict=True)
    ]


def labeled_problem(
    labeled: Sample,
    groups: Groups,
    *,
    goal: Goal,
    learner: Learner,
    seed: int,
    pool: Sample | None = None,
    group_model: GroupModel | None = None,
) -> Problem:
    """With no pool, the labeled rows are taken for a random sample of the population."""
    training = rows = labeled
    if pool is None and not (learner.is_linear or learner.is_trained):
        # A flexible learner knows its own rows too well to be tuned on them.
        is_held = stratified_share(labeled.groups, labeled.labels, _TUNING_SHARE, seed)
        if is_held.any() and len(np.unique(labeled.labels[~is_held])) == 2:
            training, rows = (_rows_of(labeled, np.flatnonzero(chosen)) for chosen in (~is_held, is_held))
    scorer, sizes = fit_scorer(learner, training), np.bincount((pool or rows).groups, minlength=len(groups.names))
    families = groups.families(intersect=goal.intersect)
    if pool is None:
        population = Population(rows.matrix, rows.groups, rows.labels.astype(float), sizes, families, is_labeled=True)
    else:
        (population,) = populations([pool], sizes, families, scorer, training, None)
    return Problem(
        goal=goal,
        learner=learner,
        scorer=scorer,
        training=training,
        measured=population,
        tuning=population,
        seed=seed,
        group_model=group_model,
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
