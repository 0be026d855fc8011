"""A campaign's decision rule: its `mitigation`, tuned on the pool."""

import zlib
from collections.abc import Callable

import msgspec
import numpy as np

from fairloop.arrays import Array, one_thread
from fairloop.campaign.assessing import Assessor, adopt_group_model, group_model, learning_rows, population_of, rows_in
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.looks import present_look
from fairloop.campaign.plan import Plan
from fairloop.campaign.tightening import tightened_rule
from fairloop.evidence.samples import Sample
from fairloop.evidence.uses import POSTPONED, TRAINING, VALIDATION
from fairloop.fairness.goal import Goal
from fairloop.learners.base import Scorer
from fairloop.rules.problem import Problem, populations
from fairloop.rules.rules import DecisionRule, Predictor, Thresholded
from fairloop.rules.thresholds import Tuner

_RULE_GROWTH = 1.1  # the costlier rules are fitted anew when the labels have grown by so much
_MODEL_GROWTH = 1.2  # and likewise the default model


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
    look: float = 0.0  # the critical value that it was set to pass


def refit_growth(plan: Plan) -> float:
    """By how much the labels must grow before the scorer is refitted."""
    in_steps = plan.mitigation.guides_picks or (plan.mitigation.post_processes and plan.learner.refits_in_steps)
    return _MODEL_GROWTH if in_steps else 1.0


def reuse_group_model(data: Dataset, model: Predictor | None, basis: RuleBasis | None) -> None:
    """A stored rule holds the model of the groups, which takes longer to fit than anything else in a campaign."""
    if model and basis and basis.table_rows == data.rows.given and isinstance(model.rule, Thresholded):
        adopt_group_model(data, model.rule.group_model)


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
    look = present_look(ledger, 0) if mitigation.post_processes else 0.0
    if (
        earlier
        and basis
        and (refits or scorer is earlier.scorer)
        and (basis.goal, basis.table_rows, basis.look) == (goal, table_rows, look)
        and basis.labels.still_holds(ledger, sum(ledger.use_counts[use] for use in uses), growth)
    ):
        return earlier if scorer is earlier.scorer else Predictor(scorer, earlier.rule), basis
    assessor = Assessor(data, ledger, scorer, as_bought=True) if mitigation.post_processes else None
    problem = deferred_problem(data, ledger, scorer, assessor)

    def tune() -> DecisionRule:
        with one_thread():
            return tightened_rule(Tuner(problem()), assessor, look) if assessor else mitigation.fit(problem())

    if growth == 1:
        return Predictor(scorer, tune), None
    return Predictor(scorer, tune()), RuleBasis(goal, table_rows, Basis.of(ledger, rows_in(ledger, uses)), look)


def deferred_problem(data: Dataset, ledger: Ledger, scorer: Scorer, assessor: Assessor | None) -> Callable[[], Problem]:
    """Builds a rule's problem when it is needed, from the labels as they are now."""
    plan, design, goal, rows = data.plan, data.design, ledger.settings.goal, learning_rows(data.plan, ledger)
    labels, sample = ledger.labels[rows], design.validation(ledger.labels, ledger.use)
    validation = sample if len(sample.labels) and not data.draws_evidence else None

    def problem() -> Problem:
        training = Sample(data.matrix[rows], data.groups[rows], labels)
        if assessor and data.draws_evidence:
            measured = tuning = population_of(data, design.measured, assessor.probabilities)
        else:
            pools: list[Sample] = [design.measured, design.tuning if len(design.tuning.rows) else design.measured]
            measured, tuning = populations(pools, design.pool_sizes, data.families, scorer, training, validation)
        return Problem(
            goal=goal,
            learner=plan.learner,
            scorer=scorer,
            training=training,
            measured=measured,
            tuning=tuning,
            seed=plan.settings.seed,
            validation=validation,
            group_model=group_model(data) if plan.mitigation.post_processes else None,
        )

    return problem
