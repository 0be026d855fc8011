"""Learners by name, and their scorers by stored kind. Each is imported on first use."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairloop.arrays import Json
from fairloop.learners.base import Learner, Scorer

if TYPE_CHECKING:
    from fairloop.features.encoder import Encoder

# These need no encoder.
MATRIX_LEARNERS = ("auto", "logistic", "mlp", "random_forest", "gradient_boosting", "lightgbm")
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
    setting: Any,
    *,
    labels: Sequence[object] = (0, 1),
    seed: int = 0,
    encoder: "Encoder | None" = None,
    epsilon: float = 0.0,
    parameters: Mapping[str, object] | None = None,
) -> Learner:
    """The learner for one of LEARNERS, or for a scikit-learn classifier, which is shown the `labels` by code."""
    match setting:
        case "auto" if len(labels) == 2:
            from fairloop.learners.boosted import BoostedLearner

            return BoostedLearner(seed)
        case "auto":
            setting = "logistic"
        case "logistic" if len(labels) == 2:
            from fairloop.learners.linear import LinearLearner

            return LinearLearner()
        case "cfa":
            from fairloop.learners.cfa.learner import CfaLearner

            assert encoder is not None
            return CfaLearner(len(labels), seed, encoder, epsilon)
    from fairloop.learners.estimators import estimator_learner

    return estimator_learner(setting, labels, seed, encoder, parameters or {})


def load_scorer(stored: Json) -> Scorer:
    module, name = _SCORERS[stored["kind"]].split(":")
    scorer: Scorer = getattr(import_module(f".{module}", __name__), name).from_json(stored)
    return scorer
