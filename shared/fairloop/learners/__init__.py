"""Learners by name, and their scorers by stored kind. Each is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairloop.arrays import Json
from fairloop.learners.base import Learner, Scorer

if TYPE_CHECKING:
    from fairloop.features.encoder import Encoder

MATRIX_LEARNERS = ("logistic", "mlp", "random_forest", "gradient_boosting")  # these need no encoder
LEARNERS = (*MATRIX_LEARNERS, "cfa")
_SCORERS = {
    "logistic": "logistic:Logistic",
    "boosted": "boosted:Boosted",
    "estimator": "estimators:FittedEstimator",
    "network": "combined:Network",
    "blend": "combined:Blend",
    "cfa": "cfa.learner:RobustPredictor",
}


def make_learner(
    setting: Any, *, classes: int = 2, seed: int = 0, encoder: "Encoder | None" = None, epsilon: float = 0.0
) -> Learner:
    """The learner for one of LEARNERS, or for a scikit-learn classifier."""
    match setting:
        case "logistic" if classes == 2:
            from fairloop.learners.linear import LinearLearner

            return LinearLearner()
        case "cfa":
            from fairloop.learners.cfa.learner import CfaLearner

            assert encoder is not None
            return CfaLearner(classes, seed, encoder, epsilon)
    from fairloop.learners.estimators import EstimatorLearner

    return EstimatorLearner(setting, classes, seed)


def load_scorer(stored: Json) -> Scorer:
    module, name = _SCORERS[stored["kind"]].split(":")
    scorer: Scorer = getattr(import_module(f".{module}", __name__), name).from_json(stored)
    return scorer
