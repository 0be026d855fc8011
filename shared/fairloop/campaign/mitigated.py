"""A campaign's `mitigation`: the plain model ranks the pool, and a rule tuned on the pool decides."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array, Json, Matrix, one_thread, pack, unpack
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import NO_LABEL
from fairloop.campaign.rows import Rows
from fairloop.campaign.settings import Settings
from fairloop.errors import InputError, NotReadyError, field_errors
from fairloop.evidence.samples import Sample
from fairloop.evidence.uses import TRAINING
from fairloop.learners.base import Predictor, load_predictor
from fairloop.learners.logistic import exact_chances
from fairloop.rules import mitigate, refusal
from fairloop.rules.problem import Population, Problem, joined, label_chances
from fairloop.rules.rules import Reweighed, Rule, Thresholded, load_rule
from fairloop.rules.thresholds import fit_group_weights, read_group_weights
from fairloop.tables.columns import as_column

GROWTH = 1.1  # the costlier methods are fitted anew when the labels have grown by so much


@dataclass
class Mitigated:
    plain: Predictor
    _rule: Rule | Callable[[], Rule]  # picking rows needs no rule, so it may be left until it is used
    basis: Json  # what the rule was fitted on

    @property
    def rule(self) -> Rule:
        if callable(self._rule):
            self._rule = self._rule()
        return self._rule

    def decision_function(self, matrix: Matrix) -> Array:
        return self.plain.decision_function(matrix)

    def predict_proba(self, matrix: Matrix) -> Array:
        return self.plain.predict_proba(matrix)

    def predict(self, matrix: Matrix) -> Array:
        return (self.rule.decision_function(matrix) > 0).view(np.int8)

    def to_json(self) -> Json:
        plain = None if isinstance(self.rule, Thresholded) and self.rule.plain is self.plain else self.plain.to_json()
        return {"kind": "mitigated", "plain": plain, "rule": self.rule.to_json(), "basis": self.basis}

    @classmethod
    def from_json(cls, stored: Json) -> "Mitigated":
        rule = load_rule(stored["rule"])
        plain = rule.plain if isinstance(rule, Thresholded) and not stored["plain"] else load_predictor(stored["plain"])
        return cls(plain, rule, stored["basis"])


def check_mitigation(data: Dataset) -> None:
    settings = data.plan.settings
    why = refusal(settings.mitigation, settings.metric, settings.learner, len(data.group_names))
    if len(data.plan.classes) > 2:
        why = f"A mitigation needs a label with two values, and {settings.label!r} has {len(data.plan.classes)}."
    if why:
        with field_errors("mitigation"):
            raise InputError(why)


def fit_mitigated(data: Dataset, ledger: Ledger, start: Predictor | None) -> Predictor:
    settings, rows = ledger.settings, ledger.rows_in(TRAINING)
    earlier = start if isinstance(start, Mitigated) else None
    plain = data.fit(rows, ledger.labels[rows], earlier.plain if earlier else None)
    labeled = np.flatnonzero(ledger.labels != NO_LABEL)
    tune = partial(_tune, data, settings, plain, labeled, ledger.labels[labeled], ledger.use[labeled] == TRAINING)
    if settings.mitigation == "thresholds":
        return Mitigated(plain, tune, {})
    if earlier and _still_holds(earlier.basis, ledger):
        return Mitigated(plain, earlier.rule, earlier.basis)
    return Mitigated(plain, tune(), _basis(ledger, labeled) | {"rows": pack(labeled.astype(np.int32))})


def _basis(ledger: Ledger, rows: Array) -> Json:
    checksum = zlib.crc32(ledger.labels[rows].tobytes() + ledger.use[rows].tobytes())
    return {"max_gap": ledger.settings.max_gap, "table_rows": len(ledger.labels), "checksum": checksum}


def _still_holds(basis: Json, ledger: Ledger) -> bool:
    """A corrected label, a new goal, added rows and the campaign's end all call for a new rule."""
    rows, labeled = unpack(basis["rows"]), np.count_nonzero(ledger.labels != NO_LABEL)
    is_recent = labeled == len(rows) if ledger.ending else labeled < GROWTH * len(rows)
    return bool(is_recent) and _basis(ledger, rows).items() <= basis.items()


def _tune(data: Dataset, settings: Settings, plain: Predictor, rows: Array, labels: Array, trains: Array) -> Rule:
    """`rows` are all that have a label; those that are kept for validation help to tune, but teach no model."""
    groups, is_thresholds = len(data.group_names), settings.mitigation == "thresholds"
    if "pool" not in data.memo:
        data.memo["pool"] = joined([data.population, data.guide])
    pool, measured = data.memo["pool"], len(data.population.rows)
    with one_thread():
        if settings.metric == "demographic_parity" and settings.mitigation != "reweighing":
            chances = exact_chances(
                plain.decision_function(pool.matrix)
            )  # they only tell which fair rule is the more accurate
        else:
            samples = [Sample(data.matrix[rows], data.groups[rows], labels)]
            samples += [data.held_out["validation"]] if "validation" in data.held_out else []
            chances = label_chances(settings.learner, samples, pool, groups, settings.seed)
        population = Population(data.population.matrix, data.population.groups, chances[:measured], data.pool_sizes)
        guide = Population(data.guide.matrix, data.guide.groups, chances[measured:], data.pool_sizes)
        if is_thresholds and "group_weights" not in data.memo:
            known = read_group_weights(data.plan.encoder, settings.sensitive, data.rows.groups.keys, groups)
            data.memo["group_weights"] = (
                fit_group_weights(guide if len(guide.groups) else population) if known is None else known
            )
    training = Sample(data.matrix[rows[trains]], data.groups[rows[trains]], labels[trains])
    goal = settings.metric, settings.max_gap, settings.learner, settings.seed
    return mitigate(
        settings.mitigation, Problem(training, population, plain, *goal, data.memo.get("group_weights"), guide)
    )


def weights_table(rows: Rows, ledger: Ledger, model: Predictor | None) -> pa.Table:
    """Each training row's id, group, label and weight, for fitting another model as `reweighing` did."""
    if ledger.settings.mitigation != "reweighing":
        raise InputError("Only a campaign with `mitigation` set to `reweighing` has weights.")
    if not isinstance(model, Mitigated) or not isinstance(model.rule, Reweighed):
        raise NotReadyError("There are no weights yet: they need labels of both classes.")
    chosen = ledger.rows_in(TRAINING)
    groups, labels = rows.groups.codes[chosen], ledger.labels[chosen]
    return pa.table(
        {
            "id": pa.array(rows.ids(chosen.tolist()), pa.string()),
            "group": pa.array(rows.groups.names).take(groups),
            "label": as_column(rows.plan.classes).take(labels),
            "weight": model.rule.cell_weights[groups, labels],
        }
    )
