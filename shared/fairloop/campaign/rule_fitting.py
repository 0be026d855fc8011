"""A campaign's decision rule: its `mitigation`, tuned on the pool."""

import zlib
from functools import partial
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from fairloop.arrays import Array, one_thread
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import Plan
from fairloop.evidence.samples import PoolSample, Sample
from fairloop.evidence.uses import POSTPONED, TRAINING, VALIDATION
from fairloop.fairness.goal import Goal
from fairloop.learners.base import Scorer
from fairloop.rules.group_model import GroupModel, fit_group_model, read_group_model
from fairloop.rules.population import Population
from fairloop.rules.problem import Problem, populations
from fairloop.rules.rules import DecisionRule, Predictor

_RULE_GROWTH = 1.1  # the costlier rules are fitted anew when the labels have grown by so much
_MODEL_GROWTH = 1.2  # and likewise the default model
_group_models: WeakKeyDictionary[PoolSample, GroupModel] = WeakKeyDictionary()  # fitted once: they need no labels


class Basis(msgspec.Struct, frozen=True):
    """The labeled rows that something was fitted on."""

    rows: bytes  # little-endian int32
    checksum: int  # of their labels, and of which are for validation

    @classmethod
    def of(cls, ledger: Ledger, rows: Array) -> "Basis":
        checksum = zlib.crc32(ledger.labels[rows].tobytes() + (ledger.use[rows] == VALIDATION).tobytes())
        return cls(rows.astype("<i4").tobytes(), checksum)

    def still_holds(self, ledger: Ledger, labels: int, growth: float) -> bool:
        """Whether it will do now that there are so many labels. After a correction, or at the end, it will not."""
        rows = np.frombuffer(self.rows, "<i4")
        is_recent = labels == len(rows) or (labels < growth * len(rows) and not ledger.ending)
        return is_recent and self == self.of(ledger, rows)


class RuleBasis(msgspec.Struct, frozen=True):
    goal: Goal
    table_rows: int
    labels: Basis


def refit_growth(plan: Plan) -> float:
    """By how much the labels must grow before the scorer is refitted."""
    in_steps = plan.mitigation.guides_picks or (plan.mitigation.post_processes and plan.learner.refits_in_steps)
    return _MODEL_GROWTH if in_steps else 1.0


def learning_uses(plan: Plan) -> tuple[int, ...]:
    """The uses of the rows that the scorer learns from. Under a rule, postponed labels do no harm."""
    return (TRAINING, POSTPONED) if plan.mitigation.guides_picks else (TRAINING,)


def learning_rows(plan: Plan, ledger: Ledger) -> Array:
    return _rows_in(ledger, learning_uses(plan))


def _rows_in(ledger: Ledger, uses: tuple[int, ...]) -> Array:
    return np.sort(np.concatenate([ledger.rows_in(use) for use in uses])) if uses[1:] else ledger.rows_in(uses[0])


def with_rule(
    data: Dataset, ledger: Ledger, scorer: Scorer, earlier: Predictor | None, basis: RuleBasis | None
) -> tuple[Predictor, RuleBasis | None]:
    """The scorer with a rule for the ledger's goal. The `earlier` predictor's is kept while its `basis` holds."""
    mitigation, goal, growth = data.plan.mitigation, ledger.settings.goal, refit_growth(data.plan)
    if not (mitigation.enforces_goal or goal.moves_threshold):
        return Predictor(scorer), None
    # A rule that holds a scorer of its own follows all labels. One that moves thresholds follows its scorer.
    refits = mitigation.enforces_goal and not mitigation.post_processes
    uses, growth = ((TRAINING, POSTPONED, VALIDATION), _RULE_GROWTH) if refits else ((VALIDATION,), growth)
    table_rows = len(ledger.labels) if refits else data.rows.given
    if (
        earlier
        and basis
        and (refits or scorer is earlier.scorer)
        and (basis.goal, basis.table_rows) == (goal, table_rows)
        and basis.labels.still_holds(ledger, sum(ledger.use_counts[use] for use in uses), growth)
    ):
        return earlier if scorer is earlier.scorer else Predictor(scorer, earlier.rule), basis
    rows = learning_rows(data.plan, ledger)
    validation = data.design.validation(ledger.labels, ledger.use)
    tune = partial(_tune, data, goal, scorer, rows, ledger.labels[rows], validation)
    if growth == 1:
        return Predictor(scorer, tune), None
    return Predictor(scorer, tune()), RuleBasis(goal, table_rows, Basis.of(ledger, _rows_in(ledger, uses)))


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
        boosts = plan.learner.refits_in_steps and key is not data.design.measured
        known = read_group_model(plan.encoder, plan.settings.sensitive, data.rows.groups.keys, len(data.group_names))
        _group_models[key] = known or fit_group_model(tuning, boosts=boosts, seed=plan.settings.seed)
    return _group_models[key]
