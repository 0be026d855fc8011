"""The decisions that a campaign verifies, and a first guess at each row's label."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array
from fairloop.campaign.plan import Plan, make_plan, typed_like
from fairloop.campaign.rows import Rows
from fairloop.campaign.settings import Settings
from fairloop.errors import InputError, field_errors
from fairloop.evidence.cross_fitting import margins_from
from fairloop.fairness.decisions import outcome_key, read_outcomes
from fairloop.features.encoder import ParsedColumns
from fairloop.learners.logistic import ROUGH_TOLERANCE, fit_logistic
from fairloop.tables.cells import categories, parse
from fairloop.tables.columns import as_column
from fairloop.tables.names import columns_by_name, spell_columns
from fairloop.tables.style import Style
from fairloop.tables.text import MISSING_LABELS, fold, plain

_IMITATED_ROWS = 5_000


def verifying_plan(settings: Settings, table: pa.Table) -> tuple[Plan, ParsedColumns]:
    """As `make_plan`, with the decisions and scores kept from labelers.

    The features only guess at labels and decide about nobody, so they include the groups.
    """
    settings = spell_columns(settings, table.column_names, "prediction", "score")
    own = {name: column for name in ("prediction", "score") if (column := getattr(settings, name))}
    taken = {"label": [settings.label], "sensitive": settings.sensitive, "show": settings.show or []}
    for (name, column), (other, columns) in product(own.items(), taken.items()):
        if fold(column) in map(fold, columns):
            with field_errors(name):
                raise InputError(f"The `{name}` column {column!r} cannot also be in `{other}`. Leave it out there.")
    planned = replace(settings, ignore=[*settings.ignore, *own.values()], group_aware=True)
    if not settings.classes and not _shows_classes(table, settings.label):
        planned = replace(planned, classes=_classes_decided(table[own["prediction"]], settings))
    plan, parsed = make_plan(planned, table, [])
    ignored = [name for name in plan.settings.ignore if name not in own.values()]
    return replace(plan, settings=replace(plan.settings, ignore=ignored, group_aware=settings.group_aware)), parsed


def _shows_classes(table: pa.Table, label: str) -> bool:
    return any(
        len(set(categories(cells).keys) - MISSING_LABELS) > 1 for cells in columns_by_name(table, [label]).values()
    )


def _classes_decided(decisions: pa.ChunkedArray, settings: Settings) -> list[object]:
    """With no labels to show the classes, the decisions do."""
    with field_errors("prediction"):
        read_outcomes(None, decisions, settings.positive, ("", f"The `prediction` column {settings.prediction!r}"))
    others = [value for value in categories(decisions).values if outcome_key(value) != outcome_key(settings.positive)]
    return [settings.positive, *(typed_like(value, settings.positive) for value in others)]


@dataclass(frozen=True, eq=False)
class Verified:
    """The user's model, as far as the table shows it."""

    rows: Rows
    decisions: Array  # 1 for the positive class, else 0
    scores: Array | None

    @classmethod
    def read(cls, rows: Rows, prediction: str, score: str | None) -> "Verified":
        plan, table, scores = rows.plan, rows.table, None
        with field_errors("prediction"):
            names = f"the label {plan.settings.label!r}", f"`prediction` column {prediction!r}"
            found = read_outcomes(as_column(plan.classes), table[prediction], plan.settings.positive, names)
        if score:
            with field_errors("score"):
                if not (parsed := parse(plain(table[score]), score, Style(table))):
                    raise InputError(f"The `score` column {score!r} must hold numbers, such as probabilities.")
            scores = parsed.values
        return cls(rows, (found.decisions == 1).view(np.int8), scores)

    @cached_property
    def margins(self) -> Array:
        """Log-odds of a positive label. With no score, a model that imitates the decisions shows which were close."""
        scores, matrix = self.scores, self.rows.matrix
        if scores is None:
            rows = np.arange(0, len(self.decisions), len(self.decisions) // _IMITATED_ROWS + 1)
            if np.ptp(decided := self.decisions[rows]):
                scores = fit_logistic(matrix, rows, decided == 1, None, ROUGH_TOLERANCE).decision_function(matrix)
        return margins_from(np.zeros(len(self.decisions)) if scores is None else scores, self.decisions)
