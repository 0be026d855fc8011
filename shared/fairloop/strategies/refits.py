"""Many fits of the learner on small changes to its training set, spread over cores or over the trainers."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

import numpy as np

from fairloop.arrays import Array, Json, Matrix, one_thread, pack, unpack
from fairloop.evidence.uses import TRAINING
from fairloop.learners.base import Predictor, is_logistic
from fairloop.strategies.base import Round
from fairloop.strategies.view import DataView

SLOW_SECONDS = 0.02  # quicker fits are not worth handing out
_WORTH_PROCESSES = 2.0  # seconds of fits; starting processes takes about as long


@dataclass(frozen=True)
class Refits:
    """A change is {"resample": seed}, {"group": code} or {"row": row, "label": class}."""

    rows: Array
    labels: Array
    changes: list[Json]
    judged: Array | None  # None stands for the validation table
    answer: str  # the fitted model's method: "predict" or "decision_function"

    def work(self, data: DataView, start: Predictor | None = None) -> "Work":
        table = data.design.validation_table
        judged = table.matrix if table and self.judged is None else data.matrix[self.judged]
        return Work(self, data, judged, start)

    def changed(self, data: DataView, change: Json) -> tuple[Array, Array]:
        if "row" in change:
            return np.append(self.rows, change["row"]), np.append(self.labels, np.int8(change["label"]))
        if "group" in change:
            places = np.flatnonzero(data.groups[self.rows] == change["group"])
        else:  # within each class, so that no member misses one
            random = np.random.default_rng(change["resample"])
            classes = [np.flatnonzero(self.labels == label) for label in np.unique(self.labels)]
            places = np.concatenate([random.choice(members, len(members)) for members in classes])
        return self.rows[places], self.labels[places]

    def to_json(self) -> Json:
        return {name: pack(value) if isinstance(value, np.ndarray) else value for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, stored: Json) -> "Refits":
        judged = stored["judged"] and unpack(stored["judged"])
        return cls(unpack(stored["rows"]), unpack(stored["labels"]), stored["changes"], judged, stored["answer"])


@dataclass(frozen=True)
class Work:
    refits: Refits
    data: DataView
    judged: Matrix
    start: Predictor | None

    def __call__(self, place: int) -> Array:
        """Make the fit for one change, and return what it says of the judged rows."""
        model = self.data.fitter(
            self.data.matrix, *self.refits.changed(self.data, self.refits.changes[place]), start=self.start
        )
        return _said(model, self.judged, self.refits.answer)

    def detached(self, place: int) -> Callable[[], Array]:
        """The same fit with only the rows that it needs, for another process."""
        rows, labels = self.refits.changed(self.data, self.refits.changes[place])
        fit = partial(self.data.fitter, self.data.matrix[rows], np.arange(len(rows)), labels)
        return partial(_fit_and_judge, fit, self.judged, self.refits.answer)


def _said(model: Predictor, judged: Matrix, answer: str) -> Array:
    return np.asarray(getattr(model, answer)(judged), dtype=np.int8 if answer == "predict" else np.float32)


def _fit_and_judge(fit: Callable[[], Predictor], judged: Matrix, answer: str) -> Array:
    with one_thread():
        return _said(fit(), judged, answer)


# Does the work for some places, in any order and anywhere, and returns the results in order.
Spreader = Callable[[Refits, Work, range], list[Array]]


def in_turn(refits: Refits, work: Work, places: range) -> list[Array]:
    return [work(place) for place in places]


def over_cores(refits: Refits, work: Work, places: range) -> list[Array]:
    """In processes, since scikit-learn's fits change the warning filters, which threads share."""
    from joblib import Parallel, delayed

    started = time.perf_counter()
    first, rest = in_turn(refits, work, places[:1]), places[1:]
    if (time.perf_counter() - started) * len(rest) < _WORTH_PROCESSES:
        return first + in_turn(refits, work, rest)
    return first + list(Parallel(-1)(delayed(work.detached(place))() for place in rest))


spreader: ContextVar[Spreader] = ContextVar("spreader", default=over_cores)


def has_own_solver(context: Round) -> bool:
    """Whether the learner is Fairloop's two-class logistic model, whose refits are cheap."""
    return is_logistic(context.settings.learner) and context.data.n_classes == 2


def refit(context: Round, changes: list[Json], judged: Array | None, answer: str = "predict") -> Array:
    """A line for each change: what the refitted learner says of the judged rows. Where it ran makes no difference."""
    rows = context.rows_in(TRAINING)
    refits, places = Refits(rows, context.labels[rows], changes, judged, answer), range(len(changes))
    if has_own_solver(context):
        return np.array(in_turn(refits, refits.work(context.data, context.model), places))
    work, started = refits.work(context.data), time.perf_counter()
    first = work(0)
    spread = spreader.get() if time.perf_counter() - started > SLOW_SECONDS else in_turn
    if spread is over_cores and context.settings.learner == "cfa":
        spread = in_turn
    return np.array([first, *spread(refits, work, places[1:])])
