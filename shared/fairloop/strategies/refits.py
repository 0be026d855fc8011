"""Many fits of the learner on small changes to its training set, and the executors that run them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from msgspec import Struct

from fairloop.arrays import Array, Matrix, one_thread
from fairloop.learners.base import Scorer
from fairloop.strategies.view import DataView

SLOW_SECONDS = 0.02  # quicker fits are not worth handing out
_WORTH_PROCESSES = 2.0  # seconds of fits; starting processes takes about as long


class Bootstrap(Struct, frozen=True, tag=True):
    """Resample within each class, so that none goes missing."""

    seed: int


class OneGroup(Struct, frozen=True, tag=True):
    """Keep one group's rows."""

    group: int


class AddedLabel(Struct, frozen=True, tag=True):
    """Add one row, with a supposed label."""

    row: int
    label: int


Change = Bootstrap | OneGroup | AddedLabel


@dataclass(frozen=True)
class Refits:
    """One fit for each change to the training `rows`. Call it with a change's index for that fit's output.

    The output is the `judged` rows' classes or, with `scores`, their log-odds. None stands for the validation table.
    """

    data: DataView
    rows: Array
    labels: Array
    changes: Sequence[Change]
    judged: Array | None
    scores: bool = False
    start: Scorer | None = None

    def __call__(self, index: int) -> Array:
        fit = partial(self.data.learner.fit, self.data.matrix, *self._changed(index), self.start)
        return _output(fit, self._judged_matrix, self.scores)

    def detached(self, index: int) -> Callable[[], Array]:
        """The same fit with only the rows that it needs, for another process."""
        rows, labels = self._changed(index)
        fit = partial(self.data.learner.fit, self.data.matrix[rows], np.arange(len(rows)), labels)
        return partial(_output_on_one_thread, fit, self._judged_matrix, self.scores)

    def request(self) -> "RefitRequest":
        judged = None if self.judged is None else self.judged.tolist()
        return RefitRequest(self.rows.tolist(), self.labels.tolist(), list(self.changes), judged, self.scores)

    @cached_property
    def _judged_matrix(self) -> Matrix:
        table = self.data.design.validation_table
        return table.matrix if table and self.judged is None else self.data.matrix[self.judged]

    def _changed(self, index: int) -> tuple[Array, Array]:
        match self.changes[index]:
            case AddedLabel(row, label):
                return np.append(self.rows, row), np.append(self.labels, np.int8(label))
            case OneGroup(group):
                places = np.flatnonzero(self.data.groups[self.rows] == group)
            case Bootstrap(seed):
                random = np.random.default_rng(seed)
                classes = [np.flatnonzero(self.labels == label) for label in np.unique(self.labels)]
                places = np.concatenate([random.choice(members, len(members)) for members in classes])
        return self.rows[places], self.labels[places]


class RefitRequest(Struct, frozen=True):
    """`Refits` as a message, for a worker that has the campaign's data."""

    rows: list[int]
    labels: list[int]
    changes: list[Change]
    judged: list[int] | None
    scores: bool

    def on(self, data: DataView) -> Refits:
        judged = None if self.judged is None else np.array(self.judged, dtype=int)
        return Refits(data, np.array(self.rows), np.array(self.labels, np.int8), self.changes, judged, self.scores)


def _output(fit: Callable[[], Scorer], judged: Matrix, scores: bool) -> Array:
    return np.asarray(fit().decision_function(judged), np.float32) if scores else fit().predict(judged).astype(np.int8)


def _output_on_one_thread(fit: Callable[[], Scorer], judged: Matrix, scores: bool) -> Array:
    with one_thread():
        return _output(fit, judged, scores)


# Runs the refits with these indices, in any order and anywhere, and returns their outputs in order.
Executor = Callable[[Refits, range], list[Array]]


def in_turn(refits: Refits, indices: range) -> list[Array]:
    return [refits(index) for index in indices]


def over_cores(refits: Refits, indices: range) -> list[Array]:
    """In processes, since scikit-learn's fits change the warning filters, which threads share."""
    from joblib import Parallel, delayed

    started = time.perf_counter()
    first, rest = in_turn(refits, indices[:1]), indices[1:]
    if (time.perf_counter() - started) * len(rest) < _WORTH_PROCESSES:
        return first + in_turn(refits, rest)
    return first + list(Parallel(-1)(delayed(refits.detached(index))() for index in rest))


def run_refits(refits: Refits, executor: Executor) -> Array:
    """Every fit's output, one to a line. The executor is used only if the first fit was slow."""
    started, rest = time.perf_counter(), range(1, len(refits.changes))
    first = refits(0)
    is_slow = not refits.data.learner.is_linear and time.perf_counter() - started > SLOW_SECONDS
    return np.array([first, *(executor if is_slow else in_turn)(refits, rest)])
