"""The whole file, which is run against the model before it is handed out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime
import pyarrow as pa
from onnx import helper

from fairloop.arrays import Array
from fairloop.features.columns import CategoryFeature
from fairloop.features.embeddings import EmbeddingFeature
from fairloop.features.encoder import Encoder
from fairloop.learners.labels import label_array
from fairloop.onnx_export.features import OUTPUTS, add_features, input_name
from fairloop.onnx_export.graph import DOUBLE, Graph, NotConvertibleError
from fairloop.onnx_export.predictor import PredictorGraph
from fairloop.rules.rules import Predictor
from fairloop.tables.cells import stand_ins

_TRIAL_ROWS, _MAX_DIFFERING = 2000, 10
_PROBABILITY_TOLERANCE = 1e-3
_MISSING_SHARE = 0.05
_ERRORS_ONLY = 3


def onnx_file(encoder: Encoder, classes: Sequence[Any], predictor: Predictor, metadata: dict[str, str]) -> bytes:
    graph, labels = Graph(), label_array(classes)
    labels = np.array([str(label) for label in labels], dtype=object) if labels.dtype == object else labels
    parts = PredictorGraph(graph, add_features(graph, encoder), encoder.width)
    decisions, kind = (
        graph.op("Gather", labels, parts.decision(predictor)),
        helper.np_dtype_to_tensor_dtype(labels.dtype),
    )
    graph.output(OUTPUTS[0], decisions, kind, "The decision, under the fair rule.")
    graph.output(OUTPUTS[1], parts.probability(predictor.scorer), DOUBLE, f"The probability of {classes[1]!r}.")
    content = graph.finished(metadata)
    _compare(content, encoder, labels, predictor)
    return content


def _compare(content: bytes, encoder: Encoder, labels: Array, predictor: Predictor) -> None:
    """A converter may get a classifier wrong without a word, and the file would then decide about people."""
    table, inputs = _made_up_rows(encoder)
    scorer = getattr(predictor.scorer, "estimator", predictor.scorer)
    part = f"this model, with its scorer {type(scorer).__name__}"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _ERRORS_ONLY
    try:
        decisions, probabilities = onnxruntime.InferenceSession(content, options).run(None, inputs)
    except Exception as error:  # ONNX Runtime's errors have no base class of their own
        raise NotConvertibleError(part, f"ONNX Runtime says: {error}") from error
    matrix = encoder.transform(table)
    is_close = np.abs(probabilities - predictor.predict_proba(matrix)[:, 1]) < _PROBABILITY_TOLERANCE
    if (differing := np.count_nonzero(~is_close | (decisions != labels[predictor.predict(matrix)]))) > _MAX_DIFFERING:
        raise NotConvertibleError(part, f"converted, it differs on {differing:,} of {_TRIAL_ROWS:,} made-up rows")


def _made_up_rows(encoder: Encoder) -> tuple[pa.Table, dict[str, Array]]:
    """As a table, and as the file's inputs."""
    random, columns, inputs = np.random.default_rng(0), {}, {}
    for feature in encoder.features:
        if isinstance(feature, CategoryFeature) and feature.cuts:
            edges = [*feature.cuts, *np.nextafter(feature.cuts, -np.inf), *stand_ins(feature.missing), np.nan]
            columns[feature.name] = cells = random.choice(edges, _TRIAL_ROWS)
        elif isinstance(feature, CategoryFeature):
            spellings = ["" if value is None else str(value) for value in feature.values or feature.keys]
            columns[feature.name] = cells = random.choice(np.array(spellings, dtype=object), _TRIAL_ROWS)
        elif isinstance(feature, EmbeddingFeature):
            spread = feature.scale / np.sqrt(feature.width)
            cells = random.normal(feature.mean, spread, (_TRIAL_ROWS, feature.width)).astype(np.float32)
            columns[feature.name] = pa.FixedSizeListArray.from_arrays(cells.ravel(), feature.width)
        else:
            number = encoder.numbers[feature.name]
            cells = random.normal(number.mean, number.scale, _TRIAL_ROWS)
            cells = cells.round() if number.whole or number.is_date else cells
            no_values = [np.nan, *stand_ins(number.missing, is_date=number.is_date, spelling=number.spelling)]
            cells = np.where(random.random(_TRIAL_ROWS) < _MISSING_SHARE, random.choice(no_values, _TRIAL_ROWS), cells)
            columns[feature.name] = number.typed(cells)
        inputs[input_name(feature.name, encoder)] = cells.reshape(_TRIAL_ROWS, -1)
    return pa.table(columns), inputs
