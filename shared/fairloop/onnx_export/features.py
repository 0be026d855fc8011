"""The column encoders in ONNX."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from fairloop.features.columns import MAX_DEVIATIONS, CategoryFeature, NumberFeature
from fairloop.features.embeddings import EmbeddingFeature
from fairloop.features.encoder import Encoder
from fairloop.onnx_export.graph import DOUBLE, FLOAT, INT64, STRING, Graph, NotConvertibleError
from fairloop.tables.bands import band_names
from fairloop.tables.cells import stand_ins
from fairloop.tables.names import unused_name
from fairloop.tables.text import key

OUTPUTS = ("label", "probability")
_SPACE = r"[\s\p{Z}]"
_DECIMAL = re.compile(r"(-?)(\d{1,15})(?:\.(\d+))?", re.ASCII)


@dataclass(frozen=True)
class Features:
    matrix: str  # the design matrix, in single precision
    cells: dict[str, str]  # by column: its numbers, with NaN for a flagged one, or its categories' places from 1


def input_name(column: str, encoder: Encoder) -> str:
    """An input cannot share an output's name."""
    return unused_name(column, encoder.columns, "input") if column in OUTPUTS else column


def add_features(graph: Graph, encoder: Encoder) -> Features:
    parts, cells = [], {}
    for feature in encoder.features:
        name = input_name(feature.name, encoder)
        if isinstance(feature, NumberFeature):
            cells[feature.name], columns = _number(graph, name, feature)
        elif isinstance(feature, CategoryFeature):
            cells[feature.name] = place = (_band if feature.cuts else _category)(graph, name, feature)
            columns = [graph.cast(graph.op("Equal", place, np.arange(1, len(feature.keys) + 1)), FLOAT)]
        elif isinstance(feature, EmbeddingFeature):
            columns = [_embedding(graph, name, feature)]
        else:
            kind = "free text" if feature.name in encoder.texts else "a sparse matrix"
            raise NotConvertibleError(f"the encoder of column {feature.name!r}", f"it reads {kind}")
        parts += columns
    ones = graph.op("Expand", np.float32(1), graph.op("Shape", graph.columns(parts[0], [0])))
    return Features(graph.side_by_side([*parts, ones]), cells)


def _number_input(graph: Graph, name: str, meaning: str, no_values: list[float]) -> tuple[str, str]:
    """The input, and whether each of its cells has a value."""
    given = graph.input(name, DOUBLE, f"{meaning}; NaN if missing.")
    is_known = graph.op("Less", graph.op("Abs", given), np.inf)
    for value in no_values:
        is_known = graph.op("And", is_known, graph.op("Not", graph.op("Equal", given, value)))
    return given, is_known


def _number(graph: Graph, name: str, feature: NumberFeature) -> tuple[str, list[str]]:
    no_values = stand_ins(feature.missing, is_date=feature.is_date, spelling=feature.spelling)
    given, is_known = _number_input(graph, name, "Seconds since 1970" if feature.is_date else "A number", no_values)
    filled = graph.op("Where", is_known, given, feature.mean)
    scores = graph.op("Div", graph.op("Sub", filled, feature.mean), feature.scale)
    columns = [graph.cast(graph.op("Clip", scores, -MAX_DEVIATIONS, MAX_DEVIATIONS), FLOAT)]
    if not feature.has_missing:
        return filled, columns
    return graph.op("Where", is_known, given, np.nan), [*columns, graph.cast(graph.op("Not", is_known), FLOAT)]


def _embedding(graph: Graph, name: str, feature: EmbeddingFeature) -> str:
    given = graph.input(name, FLOAT, "A vector; NaN if missing.", feature.width)
    scaled = graph.op("Div", graph.op("Sub", given, np.array(feature.mean, np.float32)), np.float32(feature.scale))
    limit = np.float32(MAX_DEVIATIONS)
    return graph.op("Where", graph.op("IsNaN", given), np.float32(0), graph.op("Clip", scaled, -limit, limit))


def _band(graph: Graph, name: str, feature: CategoryFeature) -> str:
    given, is_known = _number_input(graph, name, "A number", stand_ins(feature.missing))
    places = np.array([feature.codes.get(key(band), -1) + 1 for band in (*band_names(feature.cuts), "")], np.int64)
    reached = graph.cast(graph.op("GreaterOrEqual", given, np.array(feature.cuts, dtype=float)), INT64)
    return graph.op("Where", is_known, graph.op("Gather", places, graph.op("ReduceSum", reached, [1])), places[-1])


def _category(graph: Graph, name: str, feature: CategoryFeature) -> str:
    """ONNX looks up only exact text, so regular expressions find the category: one for each bit of its place."""
    given = graph.input(name, STRING, "A category; empty if missing.")
    spellings = [(text, code) for text, code in feature.codes.items() if code >= 0 and key(text) == text]
    spellings += [
        (unicodedata.normalize(form, value), code)
        for code, value in enumerate(feature.values)
        for form in ("NFC", "NFD")
        if isinstance(value, str) and not (value.isascii() and key(value) == value.lower())  # as Straße, or 12E3
    ]
    place = None
    for bit in (2**power for power in range(len(feature.keys).bit_length())):
        choices = "|".join(dict.fromkeys(_pattern(text) for text, code in spellings if (code + 1) & bit))
        pattern = f"(?i){_SPACE}*(?:{choices}){_SPACE}*" if choices else r"[^\s\S]"
        value = graph.op("Mul", graph.cast(graph.op("RegexFullMatch", given, pattern=pattern), INT64), bit)
        place = graph.op("Add", place, value) if place else value
    assert place is not None
    return place


def _pattern(text: str) -> str:
    """The ways to write a category that `key` takes for one, in RE2's syntax."""
    if (number := _DECIMAL.fullmatch(text)) and key(text) == text:
        sign, whole, fraction = number[1] or r"\+?", number[2].lstrip("0"), number[3]
        digits = rf"0*{whole}\.{fraction}0*" if fraction else rf"0*{whole or 0}(?:\.0*|,00?)?"
        return rf"{sign}{digits}\.*"
    words = f"{_SPACE}+".join(map(re.escape, text.split()))
    return words + "[. ]*" if text.strip(". ") else words
