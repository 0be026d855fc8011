"""A campaign's decision rule: its `mitigation`, tuned on the pool."""

import zlib
from functools import partial
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from fairloop.arrays import Array, one_thread
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import NO_LABEL
from fairloop.evidence.samples import PoolSample, Sample
from fairloop.evidence.uses import TRAINING
from fairloop.fairness.goal import Goal
from fairloop.learners.base import Scorer
from fairloop.rules.group_model import GroupModel, fit_group_model, read_group_model
from fairloop.rules.population import Population
from fairloop.rules.problem import Problem, populations
from fairloop.rules.rules import DecisionRule, Predictor

GROWTH = 1.1  # the costlier rules are fitted anew when the labels have grown by so much
_group_models: WeakKeyDictionary[PoolSample, GroupModel] = (
    WeakKeyDictionary()
)  # they need no labels, so are fitted once


class RuleBasis(msgspec.Struct, frozen=True):
    """What a rule was fitted on."""

    goal: Goal
    table_rows: int
    labeled: list[int]
    checksum: int  # of those rows' labels and uses

    @classmethod
    def of(cls, ledger: Ledger, labeled: list[int]) -> "RuleBasis":
        checksum = zlib.crc32(ledger.labels[labeled].tobytes() + ledger.use[labeled].tobytes())
        return cls(ledger.settings.goal, len(ledger.labels), labeled, checksum)

    def still_holds(self, ledger: Ledger) -> bool:
        """A corrected label, a new goal, added rows and the campaign's end all call for a new rule."""
        before, labeled = len(self.labeled), np.count_nonzero(ledger.labels != NO_LABEL)
        is_recent = labeled == before if ledger.ending else labeled < GROWTH * before
        return bool(is_recent) and self == self.of(ledger, self.labeled)


def with_rule(
    data: Dataset, ledger: Ledger, scorer: Scorer, earlier: Predictor | None, basis: RuleBasis | None
) -> tuple[Predictor, RuleBasis | None]:
    """The scorer with a rule for the ledger's goal. The `earlier` predictor's is kept while its `basis` holds."""
    mitigation = data.plan.mitigation
    if not (mitigation.enforces_goal or ledger.settings.goal.moves_threshold):
        return Predictor(scorer), None
    if earlier and basis and basis.still_holds(ledger):
        return Predictor(scorer, earlier.rule), basis
    rows = ledger.rows_in(TRAINING)
    validation = data.design.validation(ledger.labels, ledger.use)
    tune = partial(_tune, data, ledger.settings.goal, scorer, rows, ledger.labels[rows], validation)
    if mitigation.post_processes or not mitigation.enforces_goal:
        return Predictor(scorer, tune), None
    return Predictor(scorer, tune()), RuleBasis.of(ledger, np.flatnonzero(ledger.labels != NO_LABEL).tolist())


def _tune(data: Dataset, goal: Goal, scorer: Scorer, rows: Array, labels: Array, sample: Sample) -> DecisionRule:
    plan, design = data.plan, data.design
    training, validation = Sample(data.matrix[rows], data.groups[rows], labels), sample if len(sample.labels) else None
    pools: list[Sample] = [design.measured, design.tuning if len(design.tuning.rows) else design.measured]
    with one_thread():
        families = data.rows.groups.families(intersect=goal.intersect)
        measured, tuning = populations(pools, design.pool_sizes, families, scorer, training, validation)
        problem = Problem(
            goal=goal,
            learner=plan.learner,
            scorer=scorer,
            training=training,
            measured=measured,
            tuning=tuning,
            seed=plan.settings.seed,
            validation=validation,
            group_model=_group_model(data, tuning) if plan.mitigation.post_processes else None,
        )
    return plan.mitigation.fit(problem)


def _group_model(data: Dataset, tuning: Population) -> GroupModel:
    plan, key = data.plan, data.design.tuning
    if key not in _group_models:
        known = read_group_model(plan.encoder, plan.settings.sensitive, data.rows.groups.keys, len(data.group_names))
        _group_models[key] = known or fit_group_model(tuning)
    return _group_models[key]
