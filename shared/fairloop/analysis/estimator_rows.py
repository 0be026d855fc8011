"""The rows that an estimator is given: as numbers for Fairloop's models, and as they came for the user's classifier."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairloop.arrays import Matrix
from fairloop.features.encoder import Encoder, encoder_of
from fairloop.features.roles import read_columns
from fairloop.learners.base import Scorer
from fairloop.learners.classifiers import BOOSTERS, library_of, needs_own_columns
from fairloop.learners.combined import Blend
from fairloop.learners.estimators import FittedEstimator
from fairloop.learners.own_columns import ROW_NUMBER_UNIT, GivenRows
from fairloop.rules.rules import DecisionRule
from fairloop.tables.read import read_table
from fairloop.tables.settings import ColumnSettings


def has_other_cells(X: Any) -> bool:
    """Whether it is a frame that holds more than numbers."""
    if not isinstance(X, pd.DataFrame):
        return False
    return not all(map(pd.api.types.is_numeric_dtype, X.dtypes)) or bool(X.isna().any(axis=None))


def gets_given_rows(estimator: Any, X: Any, *, group_aware: bool) -> bool:
    """Whether the classifier sees `X` itself. If not, it sees X's numbers, after the groups if `group_aware`."""
    if not hasattr(estimator, "fit"):
        return False
    is_text = isinstance(X, pd.Series | list) and isinstance(next(iter(X), None), str)
    if needs_own_columns(estimator) or has_other_cells(X) or is_text:
        return True
    return not group_aware and (isinstance(X, pd.DataFrame) or library_of(estimator) in BOOSTERS)


def as_table(X: Any) -> Any:
    """With its columns known by their places, as scikit-learn knows them."""
    frame = pd.DataFrame(X).reset_index(drop=True).infer_objects()
    return read_table(frame.set_axis([f"X[{place}]" for place in range(frame.shape[1])], axis=1))


def encoder_for(X: Any, settings: ColumnSettings) -> Encoder:
    table = as_table(X)
    return encoder_of(read_columns(table, table.column_names, settings), settings)[0]


def encoded(encoder: Encoder, X: Any) -> Matrix:
    return encoder.transform(as_table(X))[:, :-1].astype(np.float64)


def numbered(features: Matrix, first: int = 0) -> Matrix:
    """With a last column by which `GivenRows` finds each row again."""
    numbers = (first + np.arange(features.shape[0]))[:, None] * ROW_NUMBER_UNIT
    return (
        sparse.hstack([features, numbers], format="csr")
        if sparse.issparse(features)
        else np.hstack([features, numbers])
    )


def given_rows(names: list[Any] | None, *parts: Any) -> GivenRows:
    """The rows of these tables. `names` are the columns of the frame that was fitted, since explainers pass arrays."""
    if names is not None:
        parts = tuple(
            part if isinstance(part, pd.DataFrame) else pd.DataFrame(part, columns=names).infer_objects()
            for part in parts
        )
    X = parts[0]
    if sparse.issparse(X):
        return GivenRows(sparse.vstack(parts, format="csr"))
    if isinstance(X, pd.DataFrame | pd.Series):
        return GivenRows(pd.concat(parts))
    return GivenRows(np.concatenate(parts) if parts[1:] else X)


def reading(rows: GivenRows | None, scorer: Scorer, rule: DecisionRule) -> tuple[Scorer, DecisionRule]:
    """The scorer and the rule, with the user's classifiers in them reading these rows."""

    def changed(part: Scorer) -> Scorer:
        if isinstance(part, Blend):
            return replace(part, members=list(map(changed, part.members)))
        return replace(part, columns=rows) if isinstance(part, FittedEstimator) else part

    return changed(scorer), rule.with_own_scorer(changed)
