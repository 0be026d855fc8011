"""What a learner and the scorer that it fits offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, TypeAlias

import numpy as np

from fairloop.arrays import Array, Json, Matrix

if TYPE_CHECKING:
    from fairloop.learners.logistic import Logistic


class Scorer(Protocol):
    """A fitted model of the label. Its matrices end in a column of ones, and class 1 is the positive one."""

    @property
    def linear(self) -> "Logistic | None":
        """The logistic model that makes the same decisions, if there is one. It allows several shortcuts."""

    def decision_function(self, matrix: Matrix) -> Array:
        """Log-odds of the positive class."""

    def predict_proba(self, matrix: Matrix) -> Array:
        """A column for each class."""

    def predict(self, matrix: Matrix) -> Array:
        """The class of each row."""

    def to_json(self) -> Json:
        """The stored form, whose `kind` tells `load_scorer` how to read it."""


WeightedFit: TypeAlias = Callable[[Array, Array], Scorer]  # from labels and row weights


class BinaryScorer(ABC):
    """The rest of a scorer for two classes, given its log-odds."""

    @property
    def linear(self) -> "Logistic | None":
        return None

    @abstractmethod
    def decision_function(self, matrix: Matrix) -> Array: ...

    def predict_proba(self, matrix: Matrix) -> Array:
        from scipy.special import expit

        positive = expit(self.decision_function(matrix).astype(np.float64))
        return np.column_stack([1 - positive, positive])

    def predict(self, matrix: Matrix) -> Array:
        return (self.decision_function(matrix) > 0).view(np.int8)


class Learner(ABC):
    """A way to fit scorers. Callers ask what it can do, and never what it is."""

    is_linear = False  # its scorers are logistic models, whose refits are cheap
    takes_mitigation = True
    refits_in_steps = False  # under a decision rule, it is refitted only once the labels have grown by a share

    @property
    def hidden_layers(self) -> tuple[int, ...] | None:
        """Their widths, if the scorer is a plain network that another method could train in its place."""
        return None

    @property
    def takes_weights(self) -> bool:
        return False

    @property
    def is_trained(self) -> bool:
        """Whether it was trained elsewhere, so that `fit` learns nothing from its rows."""
        return False

    @abstractmethod
    def fit(self, matrix: Matrix, rows: Array, labels: Array, start: Scorer | None = None) -> Scorer:
        """Fit on `matrix[rows]`. `start` only saves time."""

    def out_of_fold(self, scorer: Scorer, matrix: Matrix, rows: Array) -> Array | None:
        """The log-odds of these rows from fits that did not see them, if fitting the scorer has given those."""
        return None

    def weighted_fit(self, matrix: Matrix, labels: Array) -> WeightedFit:
        """Prepare for many fits on these rows, with other labels and weights. Only if it `takes_weights`."""
        raise NotImplementedError
