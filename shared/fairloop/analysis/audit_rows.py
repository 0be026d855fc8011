"""An audited table's decisions, labels, scores and weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from fairloop.analysis.settings import AuditSettings
from fairloop.arrays import Array
from fairloop.errors import InputError, field_errors, listing
from fairloop.fairness.count_table import CountTable
from fairloop.fairness.counts import RATES, count
from fairloop.fairness.decisions import ClassCodes, check_labels, opposite, outcome_key, read_outcomes
from fairloop.fairness.figures import AccuracyFigures, rate_figures
from fairloop.fairness.groups import Groups
from fairloop.tables.cells import categories, numbers
from fairloop.tables.settings import ColumnSettings


@dataclass(frozen=True, eq=False)
class AuditedRows:
    """The rows as codes. A weight is how many people a row stands for, and 0 where the row was not drawn."""

    outcomes: ClassCodes
    weights: Array | None
    scores: Array | None
    threshold: float | None = None  # the score from which the decision is positive

    @cached_property
    def people(self) -> Array | None:
        """The weights for rates that need no labels. A table that holds the undrawn rows too needs none."""
        if self.weights is None or ((self.weights == 0) & (self.outcomes.labels < 0)).any():
            return None
        return self.weights

    @cached_property
    def is_labeled(self) -> Array:
        known = self.outcomes.labels >= 0
        return np.asarray(known if self.weights is None else known & (self.weights > 0))

    def quantile(self, values: Array, share: float) -> float:
        return float(np.quantile(values, share, weights=self.people, method="inverted_cdf"))

    @cached_property
    def median(self) -> float | None:
        if self.scores is None:
            return None
        return float(np.median(self.scores)) if self.people is None else self.quantile(self.scores, 0.5)

    def decided(self, groups: Groups) -> CountTable:
        return self._selected(groups, self.outcomes.decisions == 1)

    def above_median(self, groups: Groups) -> CountTable | None:
        return None if self.scores is None else self._selected(groups, self.scores > self.median)

    def _selected(self, groups: Groups, chosen: Array) -> CountTable:
        return _counted(groups.codes, np.zeros(len(chosen), bool), chosen, self.people, len(groups.names))

    def labeled(self, groups: Groups) -> CountTable:
        """A row that was drawn and has no label widens every interval by what its label could be."""

        def of(rows: Array) -> CountTable:
            labels, decisions = self.outcomes.labels[rows] == 1, self.outcomes.decisions[rows] == 1
            weights = None if self.weights is None else self.weights[rows]
            return _counted(groups.codes[rows], labels, decisions, weights, len(groups.names))

        table = of(self.is_labeled)
        if self.weights is None or not self.is_labeled.any():
            return table
        missing = of(self.outcomes.labels < 0)
        shares = (table.counts + 1e-9) / (table.counts + 1e-9).sum(axis=1, keepdims=True)
        counts, squares = missing.counts[:, :1] * shares, missing.squares[:, :1] * shares
        return replace(table, counts=table.counts + counts, squares=table.squares + squares, unanswered=counts)

    def accuracy(self) -> AccuracyFigures:
        rows = self.is_labeled
        right, weights = (self.outcomes.labels == self.outcomes.decisions)[rows], self.weights
        nobody = np.zeros(len(right), np.int8)
        table = _counted(nobody, nobody, right, None if weights is None else weights[rows], 1)
        (found,) = rate_figures(table, RATES["selection_rate"])
        return {"accuracy": found["value"], "accuracy_interval": found["interval"]}


def _counted(groups: Array, labels: Array, decisions: Array, weights: Array | None, size: int) -> CountTable:
    if weights is None:
        return CountTable.of(count(groups, labels, decisions, size))
    return CountTable.weighted(groups, labels, decisions, weights, size)


def read_rows(table: pa.Table, settings: AuditSettings) -> AuditedRows:
    """Check the columns that the settings name. With no `prediction`, the decisions come from the scores."""
    scores = _numbers(table, settings.score, "score") if settings.score else None
    if scores is not None and np.isnan(scores).any():
        with field_errors("score"):
            row = np.isnan(scores).argmax() + 1
            raise InputError(f"Column {settings.score!r} is empty in row {row}. Leave such rows out.")
    weights = _weights(table, settings.weight) if settings.weight else None
    rows = AuditedRows(_outcomes(table, settings), weights, scores)
    if settings.prediction or scores is None:
        return rows
    threshold = settings.cutoff if settings.selection_rate is None else -rows.quantile(-scores, settings.selection_rate)
    chosen = scores > rows.median if threshold is None else scores >= threshold
    return AuditedRows(replace(rows.outcomes, decisions=chosen.astype(np.int8)), weights, scores, threshold)


def _numbers(table: pa.Table, name: str, setting: str) -> Array:
    with field_errors(setting):
        if (values := numbers(table[name], name)) is None:
            raise InputError(f"Column {name!r} must hold numbers, to be the `{setting}`.")
    return values


def _weights(table: pa.Table, name: str) -> Array:
    weights = np.nan_to_num(_numbers(table, name, "weight"))
    with field_errors("weight"):
        if weights.min() < 0:
            raise InputError(f"Column {name!r} is negative in row {weights.argmin() + 1}. Weights count people.")
        if not weights.any():
            raise InputError(f"Column {name!r} gives no row a weight.")
    return np.asarray(weights / weights.max() * len(weights))  # only their ratios matter, and squares must not overflow


def _outcomes(table: pa.Table, settings: AuditSettings) -> ClassCodes:
    label, prediction, positives = settings.label, settings.prediction, settings.positive or []
    columns = ColumnSettings.of(settings)
    if prediction and len(positives) == 1:
        with field_errors("prediction"):
            names = f"Column {label!r}", f"Column {prediction!r}"
            labels, advice = table[label] if label else None, "Spell them alike, or give `positive` a value of each."
            return read_outcomes(labels, table[prediction], positives[0], names, columns, if_unlike=advice)
    wanted, seen = {outcome_key(value): value for value in positives}, set[str]()
    codes = {name: np.full(table.num_rows, -1) for name in ("prediction", "label")}
    for setting, name in (("prediction", prediction), ("label", label)):
        if name:
            with field_errors(setting):
                codes[setting], keys = _yes_or_no(
                    table, name, set(wanted), seen if setting == "label" else None, columns
                )
                if setting == "prediction" and codes[setting].min() < 0:
                    row = codes[setting].argmin() + 1
                    raise InputError(f"Column {name!r} is empty in row {row}. Leave such rows out.")
            seen |= keys
    if seen and (absent := [value for key, value in wanted.items() if not {key, opposite(key)} & seen]):
        with field_errors("positive"):
            raise InputError(
                f"`positive` has {listing(absent)}, which is not among the values: {listing(sorted(seen))}."
            )
    return ClassCodes(codes["label"], codes["prediction"])


def _yes_or_no(
    table: pa.Table, name: str, wanted: set[str], decisions: set[str] | None, settings: ColumnSettings
) -> tuple[Array, set[str]]:
    """Codes for a column, and its values. Labels are checked against the `decisions`."""
    found = categories(table[name])
    values = dict(zip(map(outcome_key, found.keys), found.values, strict=True))
    values = {key: value for key, value in values.items() if key in wanted or key not in settings.missing_labels}
    if values and not wanted & values.keys() and set(map(opposite, values)) - wanted:
        raise InputError(f"Column {name!r} has {listing(values.values())}. Add the positive one to `positive`.")
    if decisions is not None:
        check_labels(found, decisions, wanted, f"Column {name!r}", settings)
    codes = {key: int(outcome_key(key) in wanted) for key in found.keys if outcome_key(key) in values}
    return found.recode(codes), set(values)
