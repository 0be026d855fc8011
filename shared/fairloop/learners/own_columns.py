"""The user's own columns, for a classifier that needs them in place of the design matrix."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from fairloop.arrays import Array, Json, Matrix, dense
from fairloop.errors import InputError, listing
from fairloop.features.columns import CategoryFeature, NumberFeature
from fairloop.features.encoder import Encoder
from fairloop.learners.classifiers import (
    BOOSTERS,
    is_trained,
    known_categories,
    library_of,
    needs_category_type,
    needs_own_columns,
)
from fairloop.tables.text import fold, key

_REFUSED_IN_NAMES = re.compile(r'[][{}":,<]')  # by LightGBM or XGBoost
_SECONDS_A_DAY = 86_400
ROW_NUMBER_UNIT = 2.0**-200  # exact in double precision, and zero in single: no model can learn from a row's number


@dataclass(frozen=True)
class DecodedColumns:
    """A campaign's columns, read back from its design matrix, so that the classifier gets what was measured."""

    encoder: Encoder
    names: list[str]
    as_categories: bool = False  # pandas' `category` type, and dates as seconds
    as_array: bool = False

    @cached_property
    def features(self) -> list[tuple[NumberFeature | CategoryFeature, int]]:
        """Each column's feature, with its first column in the matrix."""
        found = decodable(self.encoder)
        return [found[name] for name in self.names]

    @cached_property
    def reader(self) -> Matrix:
        """`matrix @ reader` has two columns for each feature: its number or category (from 1), and its missing flag."""
        reader = sparse.lil_array((self.encoder.width, 2 * len(self.names)), dtype=np.float32)
        for place, (feature, start) in enumerate(self.features):
            if isinstance(feature, CategoryFeature):
                reader[start : start + len(feature.keys), [2 * place]] = np.arange(1, len(feature.keys) + 1)[:, None]
            else:
                reader[start, 2 * place] = 1
                if feature.has_missing:
                    reader[start + 1, 2 * place + 1] = 1
        return reader.tocsr()

    def lines(self, matrix: Matrix) -> Iterator[tuple[NumberFeature | CategoryFeature, Array]]:
        """Each feature, with the rows' standard scores (NaN where flagged) or category codes (-1 for none)."""
        lines = dense(matrix @ self.reader).T
        for (feature, _), values, flags in zip(self.features, lines[::2], lines[1::2], strict=True):
            is_category = isinstance(feature, CategoryFeature)
            yield feature, values.astype(int) - 1 if is_category else np.where(flags, np.nan, values)

    def __call__(self, matrix: Matrix) -> Any:
        columns = {}
        for feature, values in self.lines(matrix):
            if isinstance(feature, CategoryFeature):
                cells = self.categories(feature).take(values, allow_fill=True)
                if self.as_categories and holds_truth_values(cells):  # which XGBoost takes only as numbers
                    cells = np.asarray(cells, dtype=float)
                columns[feature.name] = cells if self.as_categories else np.asarray(cells)
            else:
                numbers = _unscaled(feature, values.astype(np.float32))
                is_date = feature.is_date and not self.as_categories
                columns[feature.name] = pd.to_datetime(numbers, unit="s") if is_date else numbers
        frame = pd.DataFrame(columns)
        return frame.to_numpy() if self.as_array else frame

    @staticmethod
    def categories(feature: CategoryFeature) -> Any:
        """The value for each of the feature's columns."""
        return pd.Categorical([None if value == "" else value for value in feature.values or feature.keys])

    def to_json(self) -> Json:
        options = {"as_categories": self.as_categories, "as_array": self.as_array}
        return {"encoder": self.encoder.to_json(), "names": self.names, **options}

    @classmethod
    def from_json(cls, stored: Json) -> "DecodedColumns":
        return cls(Encoder.from_json(stored["encoder"]), stored["names"], stored["as_categories"], stored["as_array"])


def holds_truth_values(cells: Any) -> bool:
    return bool(cells.categories.dtype == bool)


def _unscaled(feature: NumberFeature, scores: Array) -> Array:
    """Of the numbers that have these standard scores, the roundest, since trees tell 0 from 0.000001."""
    values = scores.astype(np.float64) * feature.scale + feature.mean
    precision = np.spacing(np.fmax(np.abs(scores), 1)).astype(np.float64) * feature.scale
    factor = 10 ** np.floor(-np.log10(precision)).clip(0, 300)
    whole_days = [np.rint(values / _SECONDS_A_DAY) * _SECONDS_A_DAY] * feature.is_date
    for rounder in (np.rint(values * factor) / factor, *whole_days, np.zeros_like(values)):
        values = np.where(((rounder - feature.mean) / feature.scale).astype(np.float32) == scores, rounder, values)
    return np.asarray(values)


def decodable(encoder: Encoder) -> dict[str, tuple[NumberFeature | CategoryFeature, int]]:
    starts = np.cumsum([0, *(feature.width for feature in encoder.features)]).tolist()
    pairs = zip(encoder.features, starts, strict=False)
    return {each.name: (each, start) for each, start in pairs if isinstance(each, NumberFeature | CategoryFeature)}


def columns_for(estimator: Any, encoder: Encoder) -> DecodedColumns | None:
    """What a campaign gives the user's classifier; None for the design matrix, which any classifier can read."""
    names, as_categories = list(decodable(encoder)), needs_category_type(estimator)
    known = list(known_categories(estimator)) if is_trained(estimator) else None
    features = [_respelled(each, known) if isinstance(each, CategoryFeature) else each for each in encoder.features]
    encoder = msgspec.structs.replace(encoder, features=features)
    if not needs_own_columns(estimator):
        can_read = library_of(estimator) in BOOSTERS and names == encoder.columns
        return (
            DecodedColumns(encoder, names, True) if can_read and not _REFUSED_IN_NAMES.search("".join(names)) else None
        )
    if known is None:
        return DecodedColumns(encoder, names, as_categories)
    if not hasattr(estimator, "feature_names_in_"):
        return _with_known_bands(DecodedColumns(encoder, names, as_array=True), known)
    spelled = {fold(name).replace(" ", "_"): name for name in names}  # LightGBM writes spaces so
    wanted = {str(name): spelled.get(fold(name).replace(" ", "_")) for name in estimator.feature_names_in_}
    if absent := [name for name, found in wanted.items() if found is None]:
        raise InputError(
            f"The trained `learner` reads {listing(absent)}, but the campaign's numbers and categories are "
            f"{listing(names)}. A sensitive column is among them only with `group_aware`, and one that is left out "
            "only under `keep`."
        )
    return _with_known_bands(DecodedColumns(encoder, list(filter(None, wanted.values())), as_categories), known)


def _with_known_bands(columns: DecodedColumns, known: list[list[Any]]) -> DecodedColumns:
    """The matrix holds only a row's band, which a model that learned from the numbers would take for a new value."""
    learned = {key(value) for values in known for value in values} - {""}
    for feature, _ in columns.features:
        if isinstance(feature, CategoryFeature) and feature.cuts and learned.isdisjoint(feature.keys):
            raise InputError(
                f"The trained `learner` reads {feature.name!r}, of which `bands` leaves only the band. Put the bands "
                "in a column of their own, name that under `sensitive`, and list this one under `keep`."
            )
    return columns


def _respelled(feature: CategoryFeature, known: list[list[Any]] | None) -> CategoryFeature:
    """With its categories written as a trained model knows them: it would not take "1" for 1, or "a" for " a".

    A word for no value, such as "NA", becomes None, unless a trained model may know it as a category.
    """
    by_code = ({feature.codes.get(key(each), -1): each for each in values if key(each)} for values in known or ())
    best = max(by_code, key=lambda found: len(found.keys() - {-1}), default={})
    if "" in feature.keys and (known is None or best.keys() - {-1}):
        best.setdefault(feature.keys.index(""), None)
    return msgspec.structs.replace(feature, values=[best.get(code, own) for code, own in enumerate(feature.values)])


@dataclass(frozen=True)
class GivenRows:
    """Rows exactly as an estimator was given them. The matrix holds their numbers, just before its column of ones."""

    rows: Any

    def __call__(self, matrix: Matrix) -> Any:
        return _safe_indexing(self.rows, np.rint(dense(matrix[:, [-2]])[:, 0] / ROW_NUMBER_UNIT).astype(np.intp))
