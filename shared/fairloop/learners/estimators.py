"""scikit-learn classifiers as learners, stored with skops."""

import base64
import re
import warnings
import zipfile
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit, softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fairloop.arrays import Array, Json, Matrix, dense
from fairloop.errors import InputError, listing
from fairloop.learners.base import Learner, Scorer, WeightedFit

_ARRAY_TYPES = re.compile(r"numpy\.dtype|scipy\.sparse\._cs[rc]\.cs[rc]_(array|matrix)")
_DENSE_CELLS = 20_000_000  # how much of a sparse matrix is made dense at a time


def named_estimator(name: str) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier

    return {
        "logistic": LogisticRegression(max_iter=1000),
        "mlp": MLPClassifier(hidden_layer_sizes=(10,), solver="lbfgs", alpha=1.0),
        "random_forest": RandomForestClassifier(min_samples_leaf=2),
        "gradient_boosting": HistGradientBoostingClassifier(max_depth=4, min_samples_leaf=10, early_stopping=False),
    }[name]


def _features(estimator: Any, matrix: Matrix) -> Matrix:
    features = matrix[:, :-1]  # estimators bring their own intercept
    return features if get_tags(estimator).input_tags.sparse else dense(features)


@dataclass(frozen=True)
class FittedEstimator:
    estimator: Any
    classes: int
    linear = None

    def _in_pieces(self, method: str, matrix: Matrix) -> Array:
        size = max(1, _DENSE_CELLS // matrix.shape[1])
        pieces = (matrix[start : start + size] for start in range(0, matrix.shape[0], size))
        return np.concatenate([getattr(self.estimator, method)(_features(self.estimator, piece)) for piece in pieces])

    def predict_proba(self, matrix: Matrix) -> Array:
        result = np.zeros((matrix.shape[0], self.classes))
        if not len(result):
            return result
        if hasattr(self.estimator, "predict_proba"):
            result[:, self.estimator.classes_] = self._in_pieces("predict_proba", matrix)
        elif hasattr(self.estimator, "decision_function"):
            scores = self._in_pieces("decision_function", matrix)
            scores = scores if scores.ndim == 2 else np.column_stack([np.zeros_like(scores), scores])
            result[:, self.estimator.classes_] = softmax(scores, axis=1)
        else:
            result[np.arange(len(result)), self.predict(matrix)] = 1
        return result

    def decision_function(self, matrix: Matrix) -> Array:
        return np.asarray(logit(self.predict_proba(matrix)[:, 1].clip(1e-6, 1 - 1e-6)))

    def predict(self, matrix: Matrix) -> Array:
        return self._in_pieces("predict", matrix) if matrix.shape[0] else np.zeros(0, dtype=int)

    @cached_property
    def _stored(self) -> Json:
        return {"kind": "estimator", "classes": self.classes, "skops": dump_estimator(self.estimator)}

    def to_json(self) -> Json:
        return self._stored

    @classmethod
    def from_json(cls, stored: Json) -> "FittedEstimator":
        return cls(load_estimator(stored["skops"]), stored["classes"])


@dataclass(frozen=True)
class EstimatorLearner(Learner):
    setting: Any  # a name, or the user's classifier
    classes: int
    seed: int

    def _unfitted(self) -> Any:
        estimator = named_estimator(self.setting) if isinstance(self.setting, str) else clone(self.setting)
        parameters = estimator.get_params().items()
        unseeded = [name for name, value in parameters if name.endswith("random_state") and value is None]
        return estimator.set_params(**dict.fromkeys(unseeded, self.seed))

    @property
    def hidden_layers(self) -> tuple[int, ...] | None:
        return self._unfitted().get_params().get("hidden_layer_sizes") if isinstance(self.setting, str) else None

    @property
    def takes_weights(self) -> bool:
        return bool(has_fit_parameter(self._unfitted(), "sample_weight"))

    def fit(self, matrix: Matrix, rows: Array, labels: Array, start: Scorer | None = None) -> FittedEstimator:
        return self._fit(matrix[rows], labels)

    def weighted_fit(self, matrix: Matrix, labels: Array) -> WeightedFit:
        return lambda labels, weights: self._fit(matrix, labels, sample_weight=weights)

    def _fit(self, training: Matrix, labels: Array, **options: Array) -> FittedEstimator:
        estimator = self._unfitted()
        with warnings.catch_warnings():
            if isinstance(self.setting, str):  # the user did not choose its iteration limit, so cannot act on this
                warnings.simplefilter("ignore", ConvergenceWarning)
            estimator.fit(_features(estimator, training), labels.astype(int), **options)
        return FittedEstimator(estimator, self.classes)


def dump_estimator(estimator: Any) -> str:
    """Refuses what could not be loaded again."""
    import skops.io

    stored = skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
    _trusted_types(stored, "This model cannot be saved: it")
    return base64.b64encode(stored).decode()


def load_estimator(text: str) -> Any:
    import skops.io

    stored = base64.b64decode(text)
    return skops.io.loads(stored, trusted=_trusted_types(stored, "The stored model"))


def _trusted_types(stored: bytes, subject: str) -> list[str]:
    """A model may be made of scikit-learn's classes and of arrays, and of nothing else: loading must run no code."""
    import skops.io

    asked: list[str] = skops.io.get_untrusted_types(data=stored)
    if refused := [name for name in asked if not _is_trusted(name)]:
        raise InputError(f"{subject} needs {listing(refused)}, which is not a scikit-learn class.")
    return asked


def _is_trusted(name: str) -> bool:
    is_class = name.rpartition(".")[2].lstrip("_")[:1].isupper()
    return bool(_ARRAY_TYPES.fullmatch(name)) or (
        is_class and name.startswith("sklearn.") and ".externals." not in name
    )
