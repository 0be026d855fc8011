"""Classifiers and trees in ONNX, through skl2onnx and onnxmltools."""

import copy
import re
import warnings
from typing import Any

import numpy as np
import onnxmltools
import skl2onnx
from onnxmltools.convert.common import data_types as booster_types
from skl2onnx.common import data_types
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from fairloop.features.columns import CategoryFeature
from fairloop.learners.classifiers import BOOSTERS, library_of, parts_of, unwrapped
from fairloop.learners.estimators import FittedEstimator
from fairloop.learners.own_columns import DecodedColumns, holds_truth_values
from fairloop.learners.trees import Trees, rounded_down
from fairloop.onnx_export.features import Features
from fairloop.onnx_export.graph import DOUBLE, FLOAT, OPSETS, Graph, NotConvertibleError

_MISSING = "nan"  # how a missing category is written for skl2onnx

Inputs = dict[str, tuple[str, Any]]  # by the name that the estimator knows: a tensor, and its type for skl2onnx


def tree_sums(graph: Graph, trees: Trees, matrix: str) -> str:
    booster = _booster(re.sub(r"(?m)^objective=.*", "objective=regression", trees.text))
    booster.params["objective"] = "regression"  # so that no sigmoid is applied
    return graph.cast(_lightgbm(graph, booster, graph.columns(matrix, trees.columns)), DOUBLE)


def class_scores(graph: Graph, scorer: FittedEstimator, features: Features, width: int) -> str:
    """The probabilities, with a column for each of the estimator's own classes."""
    estimator = copy.deepcopy(unwrapped(scorer.estimator))  # it is adjusted for the converters
    for part in parts_of(estimator):
        if isinstance(part, SimpleImputer) and isinstance(vars(part).get("statistics_", [0])[0], str):
            part.missing_values = _MISSING
    try:
        with warnings.catch_warnings(action="ignore"):  # of the converters' own use of their libraries
            if isinstance(scorer.columns, DecodedColumns):
                inputs = _own_columns(graph, scorer.columns, estimator, features)
            else:
                inputs = {"X": (graph.columns(features.matrix, range(width - 1)), _floats(width - 1))}
            scores = graph.cast(_converted(graph, estimator, inputs, is_single=scorer.columns is None), DOUBLE)
    except Exception as error:  # the converters raise many kinds
        reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        raise NotConvertibleError(f"the classifier {type(estimator).__name__}", reason) from error
    if hasattr(estimator, "predict_proba"):
        return scores
    if len(scorer.codes) == 2:  # the log-odds are the only column, or from an SVC the first of two
        scores = graph.op("Mul", graph.columns(scores, [0 if hasattr(estimator, "support_") else -1]), [0.0, 1.0])
    return graph.op("Softmax", scores)


def _floats(width: int | None) -> Any:
    return data_types.FloatTensorType([None, width])


def _own_columns(graph: Graph, columns: DecodedColumns, estimator: Any, features: Features) -> Inputs:
    inputs: Inputs = {}
    is_booster = library_of(estimator) in BOOSTERS
    known = iter(estimator.booster_.pandas_categorical or []) if library_of(estimator) == "lightgbm" else None
    for feature, _ in columns.features:
        cells, kind = features.cells[feature.name], _floats(1)
        if isinstance(feature, CategoryFeature):
            values = columns.categories(feature)
            if is_booster and not holds_truth_values(values):
                # Boosters split on a category's place among those that they were trained with.
                codes = (values.set_categories(next(known)) if known else values).codes
                by_place = np.append(np.nan, np.where(codes < 0, np.nan, codes))
            elif values.categories.dtype.kind in "biuf":
                by_place = np.append(np.nan, np.asarray(values, dtype=float))
            else:
                by_place, kind = np.array([_MISSING, *map(str, values)], object), data_types.StringTensorType([None, 1])
            cells = graph.op("Gather", by_place, cells)
        inputs[feature.name] = graph.cast(cells, FLOAT) if isinstance(kind, data_types.FloatTensorType) else cells, kind
    if is_booster or columns.as_array:
        return {"X": (graph.side_by_side([tensor for tensor, _ in inputs.values()]), _floats(len(inputs)))}
    return inputs


def _converted(graph: Graph, estimator: Any, inputs: Inputs, *, is_single: bool) -> str:
    """`is_single` says that the estimator itself gets its numbers in single precision, as ONNX's trees do."""
    tensors = [tensor for tensor, _ in inputs.values()]
    if isinstance(estimator, Pipeline) and library_of(estimator[-1]) in BOOSTERS:
        tensors, estimator = [_scikit_learn(graph, estimator[:-1], inputs)], estimator[-1]
    if library_of(estimator) == "lightgbm":
        booster = _booster(estimator.booster_.model_to_string()) if is_single else estimator.booster_
        return _lightgbm(graph, booster, tensors[0])
    if library_of(estimator) == "xgboost":
        estimator.get_booster().feature_names = None  # the converter takes only numbered features
        types = [("X", booster_types.FloatTensorType([None, estimator.n_features_in_]))]
        return graph.embed(onnxmltools.convert_xgboost(estimator, "trees", types), tensors)
    if isinstance(estimator, HistGradientBoostingClassifier) and is_single:
        for tree in (tree for trees in estimator._predictors for tree in trees):
            tree.nodes["num_threshold"] = rounded_down(tree.nodes["num_threshold"])
    return _scikit_learn(graph, estimator, inputs, zipmap=False)


def _scikit_learn(graph: Graph, estimator: Any, inputs: Inputs, **options: bool) -> str:
    types = [(name, kind) for name, (_, kind) in inputs.items()]
    model = skl2onnx.convert_sklearn(estimator, "classifier", types, target_opset=OPSETS, options=options or None)
    return graph.embed(model, [tensor for tensor, _ in inputs.values()])


def _booster(text: str) -> Any:
    """LightGBM's model, with thresholds that single precision holds exactly. The converter would round some up."""
    import lightgbm

    def rounded(line: re.Match[str]) -> str:
        return " ".join(map(repr, rounded_down(np.array(line[0].split(), dtype=float)).tolist()))

    return lightgbm.Booster(model_str=re.sub(r"(?<=\nthreshold=).+", rounded, re.sub(r"\ntree_sizes=.*", "", text)))


def _lightgbm(graph: Graph, booster: Any, values: str) -> str:
    types = [("X", booster_types.FloatTensorType([None, booster.num_feature()]))]
    return graph.embed(onnxmltools.convert_lightgbm(booster, "trees", types, zipmap=False), [values])
