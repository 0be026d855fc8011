"""Count a model's decisions, only ever on rows that were drawn at random, and as if it had seen none of them."""

from functools import cache, cached_property
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache

from fairloop.arrays import Array, frozen, take_rows, take_unchecked
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.drawing import Drawn, verified_probabilities
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import NO_LABEL, Plan
from fairloop.evidence.assessment import Assessment
from fairloop.evidence.cross_fitting import CrossFittedModel
from fairloop.evidence.importance import importance
from fairloop.evidence.measurement import WEIGHTED_SAMPLE
from fairloop.evidence.ranking import UNRANKED, Ranking, ranking
from fairloop.evidence.samples import PoolSample, Sample
from fairloop.evidence.shortfall import allowing_for_added
from fairloop.evidence.tally import Tally
from fairloop.evidence.unseen import KnownMargins, held_out_margins
from fairloop.evidence.uses import POSTPONED, TRAINING, VALIDATION
from fairloop.fairness.count_table import CountTable
from fairloop.fairness.goal import Goal
from fairloop.fairness.intervals import paired_interval
from fairloop.learners.base import Scorer
from fairloop.learners.logistic import exact_probabilities
from fairloop.rules.group_model import GroupModel, fit_group_model, read_group_model
from fairloop.rules.population import Population
from fairloop.rules.rules import Predictor

_MAX_LIKELY_GROUPS = 8
_KEPT_TALLIES = 8  # a model's decisions on the pool stand for many rounds, and with them all that they show
_pool_tallies: WeakKeyDictionary[Dataset, LRUCache[bytes, Tally]] = WeakKeyDictionary()
_probabilities: WeakKeyDictionary[PoolSample, tuple[Scorer, list[bytes], Array]] = WeakKeyDictionary()
_group_models: WeakKeyDictionary[PoolSample, GroupModel] = WeakKeyDictionary()


def learning_uses(plan: Plan) -> tuple[int, ...]:
    """The uses of the rows that the scorer learns from. Under a rule, postponed labels do no harm."""
    return (TRAINING, POSTPONED) if plan.mitigation.guides_picks else (TRAINING,)


def learning_rows(plan: Plan, ledger: Ledger) -> Array:
    return rows_in(ledger, learning_uses(plan))


def rows_in(ledger: Ledger, uses: tuple[int, ...]) -> Array:
    return np.sort(np.concatenate([ledger.rows_in(use) for use in uses])) if uses[1:] else ledger.rows_in(uses[0])


def unanswered_rows(ledger: Ledger) -> Array:
    """Rows that were drawn to measure on, and then skipped, withdrawn or tied."""
    voted = np.fromiter(ledger.votes, np.intp, len(ledger.votes))
    tried = sorted({*ledger.skips, *voted[ledger.labels[voted] == NO_LABEL].tolist()})
    rows = [row for row in tried if row in ledger.picks and ledger.picks[row][1].keep == "validation"]
    return np.array([row for row in rows if ledger.labels[row] == NO_LABEL], dtype=np.intp)


def population_of(data: Dataset, pool: PoolSample, probabilities: Array) -> Population:
    return Population(pool.matrix, pool.groups, probabilities, data.design.pool_sizes, data.families)


def group_model(data: Dataset) -> GroupModel:
    """Each row's likely group, learned from the tuning rows. It needs no labels, so it is fitted once."""
    plan, design = data.plan, data.design
    if design.tuning not in _group_models:
        pool = design.tuning if len(design.tuning.rows) else design.measured
        boosts = plan.learner.refits_in_steps and pool is not design.measured
        known = read_group_model(plan.encoder, plan.settings.sensitive, data.rows.groups.keys, len(data.group_names))
        population = population_of(data, pool, np.zeros(len(pool.rows)))
        _group_models[design.tuning] = known or fit_group_model(population, boosts=boosts, seed=plan.settings.seed)
    return _group_models[design.tuning]


def adopt_group_model(data: Dataset, model: GroupModel) -> None:
    """Take the one that another process fitted for this pool."""
    if model.weights.shape[1] == len(data.group_names):
        _group_models.setdefault(data.design.tuning, model)


def tally_on(data: Dataset, model: Predictor, sample: Sample, source: str, sizes: Array | None = None) -> Tally:
    shape = len(data.group_names), len(data.plan.classes)
    return Tally.of_rows(source, sample.groups, sample.labels, model.predict(sample.matrix), shape, sizes)


def _assessment(data: Dataset, goal: Goal, decided: Array, labeled: Tally) -> Assessment:
    """`decided` counts the measured rows by [group, decision]."""
    if (tallies := _pool_tallies.get(data)) is None:
        tallies = _pool_tallies[data] = LRUCache(_KEPT_TALLIES)
    if (key := decided.tobytes()) not in tallies:
        source, table = "table" if data.verified else "pool", CountTable.of(np.stack([decided, 0 * decided], axis=1))
        tallies[key] = Tally.of_counts(source, table, data.design.pool_sizes)
    return Assessment(goal, data.group_names, data.families, tallies[key], labeled, tuned=not data.verified)


def _added_starts(data: Dataset) -> Array:
    """The first row of each table that joined the pool."""
    sizes = np.array([table.num_rows for table in data.rows.added], dtype=np.intp)
    starts = len(data.rows) - sizes[::-1].cumsum()[::-1]
    return np.asarray(starts[[all(start not in span for span in data.rows.chosen) for start in starts.tolist()]])


def _bought_sample(ledger: Ledger) -> Array:
    return np.concatenate([ledger.rows_in(VALIDATION), unanswered_rows(ledger)])


def _plain_sample(data: Dataset, ledger: Ledger) -> tuple[Array, Array]:
    """The rows of a plain validation sample that count, and the added rows that it lacks."""
    return allowing_for_added(data.design, _bought_sample(ledger), _added_starts(data))


def unsampled_rows(data: Dataset, ledger: Ledger) -> int:
    """How many of the pool's rows were added too lately for the evidence to speak for them."""
    if data.draws_evidence:
        return int(data.design.in_pool[Drawn(data.rows, ledger).table_rows :].sum())
    if data.design.validation_table or not len(lacking := _plain_sample(data, ledger)[1]):
        return 0
    starts = _added_starts(data)
    return int(data.design.in_pool[starts[starts <= lacking.min()][-1] :].sum())


def _drawn_assessment(data: Dataset, goal: Goal, drawn: Drawn, decisions: Array, probabilities: Array) -> Assessment:
    frame = data.design.measured
    estimate = drawn.estimate(frame, decisions, probabilities)
    shares = cache(lambda: importance(estimate, goal, data.families, tuned=not data.verified))
    labeled = Tally(
        WEIGHTED_SAMPLE,
        estimate.table_allowing_for(frame.rows >= drawn.table_rows),
        frame.weights,
        lambda size: estimate.table(estimate.growth_for(size, shares())),
    )
    return _assessment(data, goal, frame.count(decisions), labeled)


def assess_verified(data: Dataset, ledger: Ledger) -> Assessment:
    """The user's own decisions, on the evidence that is back."""
    assert data.verified is not None
    drawn, frame = Drawn(data.rows, ledger), data.design.measured
    probabilities = verified_probabilities(data, ledger, drawn.teaching(latest=False))
    return _drawn_assessment(data, ledger.settings.goal, drawn, data.verified.decisions[frame.rows], probabilities)


class Assessor:
    """Assesses a campaign's own scorer under any rule, on the evidence as it stood when this was made.

    `trained_on` are the scorer's rows, if those are not the campaign's present ones. With `as_bought`, a plain
    sample makes no allowance for added rows, which suits setting a rule but not judging one.
    """

    def __init__(
        self, data: Dataset, ledger: Ledger, scorer: Scorer, trained_on: Array | None = None, *, as_bought: bool = False
    ) -> None:
        self.data, self.goal, self.scorer = data, ledger.settings.goal, scorer
        self._rows = learning_rows(data.plan, ledger) if trained_on is None else trained_on
        self._labels = ledger.labels[self._rows]
        if data.draws_evidence:
            self.drawn = Drawn(data.rows, ledger)
            self.probabilities = self._kept_probabilities(ledger)
        else:
            self._sample = data.design.validation_table or self._validation_sample(ledger, as_bought)

    def _validation_sample(self, ledger: Ledger, as_bought: bool) -> Sample:
        """The added rows that it lacks count as unanswered."""
        data = self.data
        parts = (_bought_sample(ledger),) if as_bought else _plain_sample(data, ledger)
        labels = ledger.labels[rows := np.concatenate(parts)]
        labels[len(parts[0]) :] = NO_LABEL
        return Sample(take_rows(data.matrix, rows, data.matrix.dtype), data.groups[rows], labels)

    @cached_property
    def _seen(self) -> tuple[Array, Array]:
        """The training rows that are among the measured ones, and their log-odds by a fit without them."""
        data, seen = self.data, self.data.design.measured.holds(self._rows)
        if not seen.any():
            return self._rows[:0], np.zeros(0)
        return self._rows[seen], held_out_margins(
            data.plan.learner, self.scorer, data.matrix, self._rows, self._labels
        )[seen]

    def _unseen_margins(self) -> Array:
        """The measured rows' log-odds, as if the scorer had been trained on none of them."""
        frame = self.data.design.measured
        margins = self.scorer.decision_function(frame.matrix).astype(float)
        margins[frame.places(self._seen[0])] = self._seen[1]
        return margins

    def _kept_probabilities(self, ledger: Ledger) -> Array:
        """The rule, the plan, a wave and the figures all ask for the same ones, between two batches."""
        frame = self.data.design.measured
        places = np.flatnonzero(take_unchecked(self.drawn.teaching(latest=True), frame.rows))
        labels = ledger.labels[frame.rows[places]]
        basis = [part.tobytes() for part in (places, labels, self._rows, self._labels)]
        if not (kept := _probabilities.get(frame)) or kept[0] is not self.scorer or kept[1] != basis:
            kept = _probabilities[frame] = self.scorer, basis, frozen(self._label_probabilities(places, labels))
        return kept[2]

    def _label_probabilities(self, places: Array, labels: Array) -> Array:
        """For the measured rows: the scorer's, recalibrated for each group by the labels that it has not seen."""
        data, frame = self.data, self.data.design.measured
        margins, groups = self._unseen_margins(), frame.groups
        # A blind scorer credits a row with its likely group, which must be taken back once the true one is known.
        largest = np.argsort(-data.design.pool_sizes, kind="stable")[1:_MAX_LIKELY_GROUPS]
        likely = group_model(data).membership(frame.matrix)[largest].T
        if (known := data.plan.learner.out_of_fold(self.scorer, data.matrix, self._rows)) is not None:
            others = ~frame.holds(self._rows)
            places = np.append(places, len(margins) + np.arange(others.sum()))
            margins, groups = np.append(margins, known[others]), np.append(groups, data.groups[self._rows[others]])
            labels = np.append(labels, self._labels[others])
            matrix = take_rows(data.matrix, self._rows[others], data.matrix.dtype)
            likely = np.vstack([likely, group_model(data).membership(matrix)[largest].T])
        model = CrossFittedModel(margins, margins > 0, groups, covariates=likely)
        return model.probabilities(places, (labels == 1).astype(float))[: len(frame.rows)]

    def _as_if_unseen(self, model: Predictor) -> tuple[Array, Array]:
        """The decisions on the `_seen` rows, and what they would be had the model not seen them."""
        data, (rows, margins) = self.data, self._seen
        matrix = take_rows(data.matrix, rows, data.matrix.dtype)
        decided, mitigation = model.predict(matrix) == 1, data.plan.mitigation
        if mitigation.post_processes or not mitigation.enforces_goal:
            return decided, model.rule.margins(KnownMargins(margins), matrix) > 0
        # The rule holds a second scorer, which is taken to have memorised the same rows as the first.
        return decided, np.where((margins > 0) == (model.decision_function(matrix) > 0), decided, margins > 0)

    def corrected_probabilities(self, model: Predictor) -> Array | None:
        """The measured rows' probabilities that give the model the rates that any drawn evidence shows."""
        if not ((self.goal.needs_labels or self.goal.min_accuracy) and self.data.draws_evidence):
            return None
        return self.drawn.estimate(self.data.design.measured, self.decisions(model), self.probabilities).corrected()

    def decisions(self, model: Predictor) -> Array:
        """On the measured rows."""
        frame = self.data.design.measured
        decisions = model.predict(frame.matrix) == 1
        if len(seen := self._seen[0]) and model.scorer is self.scorer:
            decisions[frame.places(seen)] = self._as_if_unseen(model)[1]
        return np.asarray(decisions)

    @cached_property
    def _random_labels(self) -> tuple[Array, Array, Array]:
        """The random labeled rows' places in the measured rows or the sample, their labels, and their weights."""
        data, frame = self.data, self.data.design.measured
        if data.draws_evidence:
            counts = (self.drawn.weights > 0) & frame.holds(self.drawn.rows)
            places, labels = frame.places(rows := self.drawn.rows[counts]), self.drawn.ledger.labels[rows]
            weights = self.drawn.weights[counts] * frame.weights[data.groups[rows]]
        else:
            groups, labels = self._sample.groups, self._sample.labels
            places, sizes = np.arange(len(labels)), np.bincount(groups, minlength=len(data.group_names))
            weights = data.design.validation_weights(sizes)[groups] / sizes[groups]
        known = labels != NO_LABEL
        return places[known], labels[known], weights[known]

    def ranking(self) -> Ranking:
        """Of the scorer, on the random labeled rows, each weighted by the people whom it stands for."""
        places, labels, weights = self._random_labels
        if not len(places):
            return UNRANKED
        is_drawn = self.data.draws_evidence
        margins = self._unseen_margins() if is_drawn else self.scorer.decision_function(self._sample.matrix)
        return ranking(exact_probabilities(margins[places]), labels == 1, weights)

    def lead_interval(self, model: Predictor, over: Predictor) -> list[float] | None:
        """By how much one model is the more accurate, on those same rows."""
        places, labels, weights = self._random_labels
        if not weights.any():
            return None
        is_right, other_is_right = (
            (self.decisions(each) if self.data.draws_evidence else each.predict(self._sample.matrix))[places] == labels
            for each in (model, over)
        )
        return [0.0, 0.0] if model is over else paired_interval(is_right, other_is_right, weights)

    def assess(self, model: Predictor) -> Assessment:
        data, design = self.data, self.data.design
        if data.draws_evidence:
            return _drawn_assessment(data, self.goal, self.drawn, self.decisions(model), self.probabilities)
        counts = design.pool_counts(model)[:, 0].copy()
        if len(seen := self._seen[0]):
            before, after = self._as_if_unseen(model)
            counts += np.outer(np.bincount(data.groups[seen], after * 1 - before, len(counts)).astype(int), [-1, 1])
        source, sizes = (
            ("validation table", None) if design.validation_table else ("validation sample", design.pool_sizes)
        )
        return _assessment(data, self.goal, counts, tally_on(data, model, self._sample, source, sizes))
