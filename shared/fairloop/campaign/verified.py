"""The decisions that a campaign verifies, and a first guess at each row's label."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairloop.arrays import Array
from fairloop.campaign.rows import Rows
from fairloop.errors import InputError, field_errors
from fairloop.evidence.cross_fitting import margins_from
from fairloop.fairness.decisions import read_outcomes
from fairloop.learners.logistic import ROUGH_TOLERANCE, fit_logistic
from fairloop.tables.cells import parse
from fairloop.tables.columns import as_column
from fairloop.tables.style import Style
from fairloop.tables.text import plain

_IMITATED_ROWS = 5_000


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
