"""What a fitted model offers, and how one is fitted and stored."""

from importlib import import_module
from typing import Any, Protocol

from fairloop.arrays import Array, Json, Matrix

# Each kind of stored model, and the class whose `from_json` reads it.
_KINDS = {
    "logistic": "fairloop.learners.logistic:Logistic",
    "estimator": "fairloop.learners.estimators:FittedEstimator",
    "mitigated": "fairloop.campaign.mitigated:Mitigated",
    "cfa": "fairloop.methods.cfa.learner:RobustPredictor",
}
LEARNERS = ("logistic", "mlp", "random_forest", "gradient_boosting", "cfa")


class Predictor(Protocol):
    def decision_function(self, matrix: Matrix) -> Array:
        """Log-odds of the positive class."""

    def predict_proba(self, matrix: Matrix) -> Array:
        """A column for each class."""

    def predict(self, matrix: Matrix) -> Array:
        """The class of each row."""

    def to_json(self) -> Json:
        """The stored form, whose `kind` names its reader."""


def is_logistic(learner: Any) -> bool:
    """Whether it is the learner of that name, and not a user's classifier."""
    return isinstance(learner, str) and learner == "logistic"


def fit_learner(
    learner: Any, matrix: Matrix, rows: Array, labels: Array, *, classes: int, seed: int, start: Predictor | None = None
) -> Predictor:
    """Fit a named learner or a scikit-learn classifier on `matrix[rows]`; `start` only saves time."""
    from fairloop.learners.logistic import Logistic, fit_logistic

    if is_logistic(learner) and classes == 2:
        return fit_logistic(matrix, rows, labels, start if isinstance(start, Logistic) else None)
    from fairloop.learners.estimators import fit_estimator

    return fit_estimator(learner, matrix[rows], labels, classes=classes, seed=seed)


def load_predictor(stored: Json) -> Predictor:
    module, name = _KINDS[stored["kind"]].split(":")
    predictor: Predictor = getattr(import_module(module), name).from_json(stored)
    return predictor
