"""The inspection of an estimator's `X`. A column that is left out keeps its place, with one value in every row."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.utils import _safe_indexing

from fairloop.analysis.estimator_rows import as_table
from fairloop.arrays import Array
from fairloop.campaign.inspection import inspect_table
from fairloop.errors import InputError, listing, unknown
from fairloop.features.dependence import balanced_rows
from fairloop.tables.cells import categories, stand_ins
from fairloop.tables.columns import as_column
from fairloop.tables.settings import ColumnSettings

_LABEL = "X[label]"
_MIN_ENTRIES = 10  # of a sparse column, among the sampled rows; fewer show nothing


def _shape(X: Any) -> tuple[int, ...]:
    return tuple(X.shape if hasattr(X, "shape") else np.asarray(X, dtype=object).shape)


def names_of(X: Any) -> list[Any]:
    """A frame's column names; else the columns' places."""
    return list(X.columns) if hasattr(X, "columns") else list(range((*_shape(X), 1)[1]))


def placed(setting: str, given: Any, X: Any, others: Sequence[str] = ()) -> list[str]:
    """A setting's columns, as `as_table` names them. It may also name `others`."""
    names, given = names_of(X), [given] if np.isscalar(given) else list(given)
    for name in (name for name in given if name not in (*names, *others)):
        raise InputError(unknown(f"`{setting}` column", name, map(str, [*names, *others])))
    return [f"X[{place}]" for place, name in enumerate(names) if name in given] + [n for n in others if n in given]


@dataclass(frozen=True)
class Cleaning:
    """What is done to every `X` before a model sees it."""

    missing: tuple[str, ...]
    held: dict[int, Any]  # by place, the columns that are left out, each as an array of its one value

    def __call__(self, X: Any) -> Any:
        if not (self.missing or self.held) or len(_shape(X)) != 2:
            return X
        if sparse.issparse(X):
            return X @ sparse.diags_array(1.0 * ~np.isin(np.arange(X.shape[1]), list(self.held)), format="csr")
        frame = pd.DataFrame(X, copy=True)
        for place in range(frame.shape[1]):
            cells = frame.iloc[:, place]
            if place in self.held:
                frame.isetitem(place, self.held[place].repeat(len(frame)))
            elif self.missing and (is_missing := self._marks(cells)).any():
                frame.isetitem(place, cells.mask(is_missing))
        return frame if isinstance(X, pd.DataFrame) else frame.to_numpy()

    def _marks(self, cells: Any) -> Array:
        if cells.dtype.kind in "iuf":
            return np.asarray(cells.isin(stand_ins(self.missing)))
        found = categories(as_column(cells))
        return np.asarray(np.isin(found.keys, self.missing)[found.codes])


def inspected(
    X: Any, labels: Array, groups: Array, sensitive: pa.Table, settings: ColumnSettings
) -> tuple[Cleaning, dict[Any, str]]:
    """Find the copies of a sensitive column and the leaks of the label. Also returns why each is left out."""
    names, rows = names_of(X), np.union1d(balanced_rows(groups), balanced_rows(labels))
    missing = settings.further_missing
    X = X.tocsr() if sparse.issparse(X) else X if isinstance(X, pd.DataFrame | list) else np.asarray(X)
    sample, places = _safe_indexing(X, rows), np.arange(len(names))
    if sparse.issparse(sample):
        places = np.flatnonzero(np.bincount(sample.indices, minlength=len(names)) >= _MIN_ENTRIES)
        sample = sample[:, places].toarray()
    if len(_shape(sample)) != 2 or not len(places):
        return Cleaning(missing, {}), {}
    own = [f"X[{place}]" for place in places]
    columns = [*as_table(sample).columns, *sensitive.take(rows).columns, labels[rows]]
    # Which words mean no value is settled, and a sample must not ask again.
    settings = replace(settings, label=_LABEL, classes=[0, 1], missing=sorted(settings.missing_values - {"0", "1"}))
    readings = inspect_table(pa.table(columns, names=[*own, *settings.sensitive, _LABEL]), settings).readings
    frame, held, left_out = pd.DataFrame(sample), {}, {}
    for column, place in enumerate(places.tolist()):
        if (reading := readings[own[column]]).role in ("copy", "leak") and reading.feature is None:
            cells = frame.iloc[:, column]
            held[place], left_out[names[place]] = cells.array.take([cells.notna().argmax()]), reading.reason
        elif reading.role == "leak":
            remedy = "If it is known before the decision, list it under `keep`; else drop it."
            warnings.warn(f"Column {names[place]!r} of `X`: {reading.reason}. {remedy}", UserWarning, stacklevel=4)
    if len(held) == len(names):
        raise InputError(f"`X` has no column left to learn from. {reasons(left_out)}")
    return Cleaning(missing, held), left_out


def reasons(left_out: dict[Any, str]) -> str:
    return " ".join(f"Column {name!r} of `X` is left out: {why}." for name, why in left_out.items())


def check_unread(trained: Any, X: Any, cleaned: Any, left_out: dict[Any, str]) -> None:
    """A trained model cannot unlearn a column, and would be another model without it."""
    scores = getattr(trained, "predict_proba", None) or getattr(trained, "decision_function", None)
    if scores and not np.allclose(scores(X), scores(cleaned)):
        raise InputError(
            f"The trained `estimator` depends on {listing(left_out)}, which this one would leave out: "
            f"{'. '.join(left_out.values())}."
        )
