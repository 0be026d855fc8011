"""What a user's scikit-learn classifier is made of, and what it needs."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils.validation import has_fit_parameter

BOOSTERS = ("lightgbm", "xgboost")


def parts_of(value: Any) -> Iterator[Any]:
    """An estimator, and every estimator within it."""
    if isinstance(value, BaseEstimator):
        yield value
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from parts_of(inner)


def library_of(estimator: Any) -> str:
    """The package that its class, or a subclass of the user's, comes from."""
    packages = [kind.__module__.partition(".")[0] for kind in type(estimator).__mro__]
    return next((name for name in packages if name in BOOSTERS), packages[0])


def is_trained(estimator: Any) -> bool:
    """As in scikit-learn, any other classifier is cloned and fitted anew, even if it was fitted before."""
    return isinstance(estimator, FrozenEstimator)


def unwrapped(estimator: Any) -> Any:
    return unwrapped(estimator.estimator) if is_trained(estimator) else estimator


def _selections(estimator: Any) -> list[Any]:
    transformers = (part.transformers for part in parts_of(estimator) if isinstance(part, ColumnTransformer))
    return [columns for steps in transformers for *_, columns in steps]


def needs_own_columns(estimator: Any) -> bool:
    """Whether it picks columns by name or by type, or has learned from the user's own."""
    return is_trained(estimator) or any(map(_is_by_name, _selections(estimator)))


def _is_by_name(columns: Any) -> bool:
    if isinstance(columns, slice):
        columns = [columns.start, columns.stop]
    return (
        callable(columns)
        or isinstance(columns, str)
        or (hasattr(columns, "__len__") and any(isinstance(each, str) for each in columns))
    )


def needs_category_type(estimator: Any) -> bool:
    """Whether it finds the categories by pandas' `category` type."""
    selectors = [each for each in _selections(estimator) if isinstance(each, make_column_selector)]
    return (
        library_of(unwrapped(estimator)) in BOOSTERS
        or getattr(estimator, "categorical_features", None) == "from_dtype"
        or any("category" in str([each.dtype_include, each.dtype_exclude]) for each in selectors)
    )


def known_categories(estimator: Any) -> Iterator[list[Any]]:
    """The categories of each column that a trained model has learned them for."""
    for part in parts_of(estimator):
        yield from (values.tolist() for values in vars(part).get("categories_", ()))
        if library_of(part) == "lightgbm" and part.__sklearn_is_fitted__():
            yield from part.booster_.pandas_categorical or ()


def weight_parameter(estimator: Any) -> str | None:
    """The name under which `fit` takes the rows' weights, if it does."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return (inner := weight_parameter(last)) and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") and not is_trained(estimator) else None


def fresh_copy(estimator: Any, seed: int) -> Any:
    """A clone that repeats itself, and that takes categories which its few training rows did not have."""
    if is_trained(estimator):
        return estimator
    copy = clone(estimator)
    parameters = copy.get_params()
    copy.set_params(
        **{name: seed for name, value in parameters.items() if name.endswith("random_state") and value is None}
    )
    trained = {id(inner) for part in parts_of(copy) if is_trained(part) for inner in parts_of(part)}
    for part in (part for part in parts_of(copy) if id(part) not in trained):
        if isinstance(part, OneHotEncoder) and part.handle_unknown == "error":
            part.set_params(handle_unknown="ignore")
        elif isinstance(part, OrdinalEncoder) and part.handle_unknown == "error":
            part.set_params(handle_unknown="use_encoded_value", unknown_value=-1)
        elif library_of(part) == "lightgbm" and not {"verbose", "verbosity"} & set(part.get_params()):
            part.set_params(verbosity=-1)
        elif library_of(part) == "xgboost":
            part.set_params(enable_categorical=True)
    return copy
