"""scikit-learn classifiers as learners: the named ones, and the user's own."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags
from sklearn.utils.multiclass import type_of_target

from fairloop.arrays import Array, Json, Matrix, dense
from fairloop.errors import InputError, listing
from fairloop.features.encoder import Encoder
from fairloop.learners.base import Learner, Scorer, WeightedFit
from fairloop.learners.classifiers import fresh_copy, is_trained, library_of, parts_of, weight_parameter
from fairloop.learners.labels import label_array, sorted_codes
from fairloop.learners.lightgbm_parameters import classifier_parameters
from fairloop.learners.own_columns import DecodedColumns, columns_for
from fairloop.learners.storing import dump_estimator, load_estimator
from fairloop.tables.text import key

_DENSE_CELLS = 20_000_000  # how much of a sparse matrix is made dense at a time
MIN_PROBABILITY = 1e-6  # keeps log-odds finite

Columns = Callable[[Matrix], Any]  # from rows of the design matrix to the same rows in the user's own columns


def named_estimator(name: str, parameters: Mapping[str, Any], encoder: Encoder | None) -> Any:
    if name == "lightgbm":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(**classifier_parameters(parameters, encoder))
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier

    return {
        "logistic": LogisticRegression(max_iter=1000),
        "mlp": MLPClassifier(hidden_layer_sizes=(10,), solver="lbfgs", alpha=1.0),
        "random_forest": RandomForestClassifier(min_samples_leaf=2),
        "gradient_boosting": HistGradientBoostingClassifier(max_depth=4, min_samples_leaf=10, early_stopping=False),
    }[name]


def _inputs(estimator: Any, columns: Columns | None, matrix: Matrix) -> Any:
    if columns:
        return columns(matrix)
    features = matrix[:, :-1]  # estimators bring their own intercept
    if not (sparse.issparse(features) and get_tags(estimator).input_tags.sparse):
        return dense(features)
    return sparse.csr_matrix(features) if library_of(estimator) == "lightgbm" else features  # it warns of an array


def _has_xgboost(estimator: Any) -> bool:
    return any(library_of(part) == "xgboost" for part in parts_of(estimator))


@dataclass(frozen=True)
class FittedEstimator:
    estimator: Any
    classes: int
    codes: list[int]  # of the estimator's `classes_`
    columns: Columns | None = None
    linear = None

    def _in_pieces(self, method: str, matrix: Matrix) -> Array:
        size = max(1, _DENSE_CELLS // matrix.shape[1])
        pieces = (matrix[start : start + size] for start in range(0, matrix.shape[0], size))
        call = getattr(self.estimator, method)
        return np.concatenate([call(_inputs(self.estimator, self.columns, piece)) for piece in pieces])

    def predict_proba(self, matrix: Matrix) -> Array:
        result = np.zeros((matrix.shape[0], self.classes))
        if not len(result):
            return result
        if hasattr(self.estimator, "predict_proba"):
            result[:, self.codes] = self._in_pieces("predict_proba", matrix)
        elif hasattr(self.estimator, "decision_function"):
            scores = self._in_pieces("decision_function", matrix)
            scores = scores if scores.ndim == 2 else np.column_stack([np.zeros_like(scores), scores])
            result[:, self.codes] = softmax(scores, axis=1)
        else:
            result[np.arange(len(result)), self.predict(matrix)] = 1
        return result

    def decision_function(self, matrix: Matrix) -> Array:
        return np.asarray(logit(self.predict_proba(matrix)[:, 1].clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)))

    def predict(self, matrix: Matrix) -> Array:
        if not matrix.shape[0]:
            return np.zeros(0, dtype=int)
        places = (self._in_pieces("predict", matrix)[:, None] == self.estimator.classes_).argmax(axis=1)
        return np.asarray(np.array(self.codes)[places])

    @cached_property
    def _stored(self) -> Json:
        columns = self.columns.to_json() if isinstance(self.columns, DecodedColumns) else None
        skops = dump_estimator(self.estimator)
        return {"kind": "estimator", "classes": self.classes, "codes": self.codes, "columns": columns, "skops": skops}

    def to_json(self) -> Json:
        return self._stored

    @classmethod
    def from_json(cls, stored: Json) -> "FittedEstimator":
        estimator = load_estimator(stored["skops"])
        if "codes" not in stored:  # format 1 fitted every classifier on the codes and the design matrix
            stored = stored | {"codes": estimator.classes_.tolist(), "columns": None}
        columns = stored["columns"] and DecodedColumns.from_json(stored["columns"])
        scorer = cls(estimator, stored["classes"], stored["codes"], columns)
        vars(scorer)["_stored"] = stored  # saving it anew could give other bytes, and so another digest
        return scorer


@dataclass(frozen=True)
class EstimatorLearner(Learner):
    estimator: Any
    labels: Sequence[Any]  # what it is shown for each class code
    seed: int
    columns: Columns | None = None
    is_named: bool = field(default=False, kw_only=True)

    @property
    def hidden_layers(self) -> tuple[int, ...] | None:
        return self.estimator.get_params().get("hidden_layer_sizes") if self.is_named else None

    @property
    def takes_weights(self) -> bool:
        return weight_parameter(self.estimator) is not None

    @property
    def is_trained(self) -> bool:
        return is_trained(self.estimator)

    def fit(self, matrix: Matrix, rows: Array, labels: Array, start: Scorer | None = None) -> FittedEstimator:
        return self._fit(matrix[rows], labels)

    def weighted_fit(self, matrix: Matrix, labels: Array) -> WeightedFit:
        return lambda labels, weights: self._fit(matrix, labels, **{str(weight_parameter(self.estimator)): weights})

    def _fit(self, training: Matrix, codes: Array, **options: Array) -> FittedEstimator:
        estimator, shown = fresh_copy(self.estimator, self.seed), self._shown(codes)
        values = label_array(list(shown.values()))[np.searchsorted(list(shown), codes)]
        with warnings.catch_warnings():
            if self.is_named:  # the user did not choose its iteration limit, so cannot act on this
                warnings.simplefilter("ignore", ConvergenceWarning)
            estimator.fit(_inputs(estimator, self.columns, training), values, **options)
        return FittedEstimator(estimator, len(self.labels), _codes_of(estimator.classes_.tolist(), shown), self.columns)

    def _shown(self, codes: Array) -> dict[int, Any]:
        """The user's own labels, by code. Where the classifier could not take them, their ranks."""
        is_alike = len({type(value) for value in self.labels}) == 1
        is_readable = is_alike and type_of_target(label_array(self.labels)) != "continuous"
        if self.is_trained or (is_readable and not _has_xgboost(self.estimator)):
            return dict(enumerate(self.labels))
        present = [code for code in sorted_codes(self.labels) if code in codes]
        return {code: present.index(code) for code in sorted(present)}


def _codes_of(classes: list[Any], shown: dict[int, Any]) -> list[int]:
    by_value = {key(value): code for code, value in shown.items()} | {value: code for code, value in shown.items()}
    codes = [by_value.get(value, by_value.get(key(value), -1)) for value in classes]
    if -1 in codes:
        raise InputError(
            f"The trained model's classes are {listing(classes)}, but the labels are {listing(shown.values())}. "
            "Write the labels as the model does."
        )
    return codes


@dataclass(frozen=True, repr=False)
class OnCodes:
    """The classifier of a campaign from format 1, which goes on seeing the class codes and the design matrix."""

    estimator: Any

    def __repr__(self) -> str:
        return repr(self.estimator)


def estimator_learner(
    setting: Any, labels: Sequence[Any], seed: int, encoder: Encoder | None, parameters: Mapping[str, Any]
) -> EstimatorLearner:
    """For a name, or for the user's classifier."""
    if isinstance(setting, str):
        return EstimatorLearner(named_estimator(setting, parameters, encoder), range(len(labels)), seed, is_named=True)
    if isinstance(setting, OnCodes):
        return EstimatorLearner(setting.estimator, range(len(labels)), seed)
    return EstimatorLearner(setting, labels, seed, columns_for(setting, encoder) if encoder else None)


def dump_setting(learner: Any) -> Json:
    """The stored form of a `learner` that is the user's classifier."""
    if isinstance(learner, OnCodes):
        return {"skops": dump_estimator(learner.estimator)}
    return {"skops": dump_estimator(learner), "own_labels": True}


def load_setting(stored: Json) -> Any:
    estimator = load_estimator(stored["skops"])
    return estimator if "own_labels" in stored else OnCodes(estimator)
