"""One party's rows, encoded by the server's plan, and what a logistic model does on them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import expit

from fairloop.arrays import Array, Matrix, dense
from fairloop.campaign.plan import NO_LABEL, Plan, make_plan
from fairloop.campaign.rows import groups_of
from fairloop.campaign.settings import load_settings
from fairloop.errors import InputError, listing
from fairloop.fairness.counts import count, metric_gap
from fairloop.fairness.groups import Groups
from fairloop.fairness.intervals import gap_interval, wilson
from fairloop.methods.federated.results import TableScores
from fairloop.methods.federated.settings import COLUMN_SETTINGS, Settings
from fairloop.tables.names import find_column

_MIN_DENSE_FILL = 1 / 16  # from this share of filled entries, small batches are quicker dense
_MAX_DENSE_CELLS = 50_000_000


def binary_plan(table: pa.Table, settings: Settings) -> Plan:
    columns = {name: getattr(settings, name) for name in COLUMN_SETTINGS}
    plan = make_plan(load_settings(columns | {"budget": 1, "text": []}), table, [])[0]
    if len(plan.classes) != 2:
        raise InputError(f"The label must have two values, and has {listing(plan.classes)}. Merge them into two.")
    return plan


def _for_batches(matrix: Matrix) -> Matrix:
    cells = matrix.shape[0] * matrix.shape[1]
    if isinstance(matrix, np.ndarray) or cells <= min(_MAX_DENSE_CELLS, matrix.nnz / _MIN_DENSE_FILL):
        return np.ascontiguousarray(dense(matrix))
    return matrix


@dataclass(frozen=True)
class Cell:
    """The rows of one group with one label."""

    group: tuple[str, ...]
    label: int


@dataclass(frozen=True)
class Rows:
    matrix: Matrix
    labels: Array
    groups: Groups

    @classmethod
    def read(cls, plan: Plan, table: pa.Table, owner: str) -> "Rows":
        try:
            find_column(table.column_names, plan.settings.label, "label column")
            labels, matrix = plan.labels_of(table), plan.encoder.transform(table)
            if (labels == NO_LABEL).any():
                raise InputError(f"Row {np.argmin(labels) + 1} has no label. Label it or take it out.")
            return cls(_for_batches(matrix), labels, groups_of(plan, table))
        except InputError as error:
            raise InputError(f"In the table of {owner}: {error}") from None

    def inside(self, cell: Cell) -> Array:
        code = self.groups.keys.index(cell.group) if cell.group in self.groups.keys else -1
        return np.asarray((self.groups.codes == code) & (self.labels == cell.label))

    def counts(self, weights: Array) -> Array:
        return count(self.groups.codes, self.labels, self.matrix @ weights > 0, len(self.groups.keys))

    def expected_counts(self, weights: Array) -> Array:
        """The counts if each decision were drawn with its probability; they move smoothly with the weights."""
        cells, probabilities = self.groups.codes * 2 + self.labels, expit(self.matrix @ weights)
        shares = [np.bincount(cells, share, 2 * len(self.groups.keys)) for share in (1 - probabilities, probabilities)]
        return np.stack(shares, -1).reshape(-1, 2, 2)

    def loss(self, weights: Array, cell: Cell) -> float:
        margins = self.matrix[self.inside(cell)] @ weights
        return float(np.logaddexp(0, -margins if cell.label else margins).sum())

    def descent(self, weights: Array, cell: Cell) -> Array:
        """The negative gradient of the cell's loss."""
        matrix = self.matrix[self.inside(cell)]
        return np.asarray((cell.label - expit(matrix @ weights)) @ matrix)

    def scores(self, weights: Array, metric: str) -> TableScores:
        """Fairness and accuracy, with 95% intervals."""
        counts = self.counts(weights)
        fair, (low, high) = fairness(counts, metric), gap_interval(counts, metric)
        right = np.array(_correct(counts))
        return {
            "fairness": None if fair is None else {"value": fair, "interval": [1 - high, 1 - low]},
            "accuracy": {"value": accuracy(counts), "interval": [float(end) for end in wilson(right, counts.sum())]},
        }


def fairness(counts: Array, metric: str) -> float | None:
    gap = metric_gap(counts, metric)
    return None if gap is None else 1 - gap


def _correct(counts: Array) -> int:
    return int(counts[:, 0, 0].sum() + counts[:, 1, 1].sum())


def accuracy(counts: Array) -> float:
    return _correct(counts) / int(counts.sum())
