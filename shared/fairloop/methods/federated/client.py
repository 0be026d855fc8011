"""A client: its answer is a pure function of its rows, its name and the request."""

import hashlib
import re
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fairloop.arrays import Array, Matrix, one_thread
from fairloop.errors import InputError
from fairloop.fairness.counts import metric_gap
from fairloop.methods.federated.rows import Cell, Rows, accuracy

_BLOCK_ROWS = 1024  # shuffled rows are gathered about so many at a time, and then stay in the processor's cache


def check_name(name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]{1,100}", name):
        raise InputError(f"A client's name is up to 100 letters, digits, dots, dashes or underscores, not {name!r}.")
    return name


@dataclass(frozen=True)
class Request:
    """Train for an epoch from `weights` or, with no `key`, only measure them."""

    weights: Array
    key: tuple[int, ...] = ()  # the seed, the stage and the round
    learning_rate: float = 0.0
    batch_size: int = 1
    cell: Cell | None = None
    cell_weight: float = 1.0
    check: str | None = None  # the metric by which to withhold an update that does not help


@dataclass(frozen=True)
class Reply:
    rows: int
    update: Array | None = None
    accuracy: float | None = None

    @property
    def uploaded(self) -> int:
        return 0 if self.update is None else self.update.nbytes


def answer(name: str, rows: Rows, request: Request) -> Reply:
    size = len(rows.labels)
    with one_thread():
        if not request.key:
            return Reply(size, accuracy=accuracy(rows.counts(request.weights)))
        trained = _epoch(name, rows, request)
        return Reply(size, trained - request.weights if _helps(rows, request, trained) else None)


def _epoch(name: str, rows: Rows, request: Request) -> Array:
    # Keyed by name, not by place in a list: who else takes part must not change a client's order.
    random = np.random.default_rng([*request.key, *hashlib.sha256(name.encode()).digest()[:8]])
    order = random.permutation(len(rows.labels))
    steps = np.full(len(order), request.learning_rate / min(request.batch_size, len(order)), dtype=np.float32)
    if request.cell:
        steps[rows.inside(request.cell)[order]] *= request.cell_weight
    weights, labels, size = request.weights.copy(), rows.labels[order].astype(np.float32), request.batch_size
    descend = _descend_dense if isinstance(rows.matrix, np.ndarray) else _descend_sparse
    span = size * max(1, _BLOCK_ROWS // size)
    for start in range(0, len(order), span):
        block = slice(start, start + span)
        descend(weights, rows.matrix, order[block], labels[block], steps[block], size)
    return weights


def _descend_dense(weights: Array, matrix: Array, order: Array, labels: Array, steps: Array, size: int) -> None:
    matrix = matrix.take(order, axis=0)
    for start in range(0, len(order), size):
        batch = slice(start, start + size)
        some = matrix[batch]
        weights += ((labels[batch] - expit(some.dot(weights))) * steps[batch]).dot(some)


def _descend_sparse(weights: Array, matrix: Matrix, order: Array, labels: Array, steps: Array, size: int) -> None:
    """The same steps on the bare arrays, as SciPy takes longer to slice a batch than to multiply it."""
    matrix = matrix[order]
    starts, lengths, all_columns = matrix.indptr, np.diff(matrix.indptr), matrix.indices.astype(np.intp)
    for start in range(0, len(order), size):
        batch = slice(start, min(start + size, len(order)))
        entries = slice(starts[start], starts[batch.stop])
        columns, values = all_columns[entries], matrix.data[entries]
        margins = np.add.reduceat(values * weights.take(columns), starts[batch] - entries.start)  # no row is empty
        np.add.at(weights, columns, values * ((labels[batch] - expit(margins)) * steps[batch]).repeat(lengths[batch]))


def _helps(rows: Rows, request: Request, trained: Array) -> bool:
    """Whether the gap narrows on the client's own rows or, where they define none, the target cell's loss falls."""
    if request.check is None or request.cell is None:
        return True
    before, after = (metric_gap(rows.counts(weights), request.check) for weights in (request.weights, trained))
    if before is None or after is None:
        return rows.loss(trained, request.cell) < rows.loss(request.weights, request.cell)
    return after < before
