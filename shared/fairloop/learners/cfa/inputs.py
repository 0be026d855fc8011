"""A user's arrays, tables and labels as checked tensors."""

from collections.abc import Collection, Sequence
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array, Matrix, dense
from fairloop.errors import InputError, TooLargeError, listing
from fairloop.features.columns import NumberFeature
from fairloop.features.encoder import Encoder
from fairloop.learners.cfa.scores import Examples
from fairloop.pytorch import Tensor, torch
from fairloop.tables.cells import Categories, categories
from fairloop.tables.columns import as_column
from fairloop.tables.text import key

MAX_VALUES = 1_000_000_000  # 4 GB as float32
MAX_CLASSES = 1000
NO_LABEL = ("", "?")
_MAX_HELD_OUT = 500  # of a class: a standard error of about two points


def check_size(shape: Sequence[int]) -> None:
    if prod(shape) > MAX_VALUES:
        raise TooLargeError(
            f"The inputs come to {prod(shape):,} values, and the limit is {MAX_VALUES:,}. Use fewer or smaller ones."
        )


def as_array(values: Any) -> Array:
    return np.asarray(values.detach().cpu() if isinstance(values, Tensor) else values)


def array_inputs(values: Any, bounds: tuple[float, float] | None) -> Tensor:
    """Float32, one input to a row. Bytes are pixels, and are divided by 255."""
    try:
        array = as_array(values)
    except ValueError:
        raise InputError("The inputs differ in shape. Give them all the same one.") from None
    if array.dtype.kind not in "biuf" or array.ndim < 2 or not array.size:
        raise InputError(
            f"The inputs must be numbers, one input to a row, but they are {array.dtype} of shape {array.shape}."
        )
    check_size(array.shape)
    inputs = torch.from_numpy(array.astype(np.float32, order="C"))
    if array.dtype == np.uint8 and bounds == (0, 1):
        return inputs.div_(255)
    low, high = (float(end) for end in inputs.aminmax())
    if not np.isfinite([low, high]).all():
        raise InputError("The inputs hold NaN or infinity. Fill those values in.")
    if bounds and (low < np.float32(bounds[0]) or high > np.float32(bounds[1])):
        raise InputError(
            f"The inputs run from {low:g} to {high:g}, outside the bounds {bounds[0]:g} to {bounds[1]:g}. "
            "Scale them, and normalise inside the network; or train with other `bounds`."
        )
    return inputs


def matrix_inputs(matrix: Matrix) -> Tensor:
    """A design matrix, less its last column of ones."""
    check_size(matrix.shape)
    return torch.from_numpy(np.array(dense(matrix)[:, :-1], dtype=np.float32, order="C"))


def number_columns(encoder: Encoder, names: Collection[str] | None = None) -> Tensor:
    """Marks the standardised numbers among the encoded columns: no category, missing-value flag or sparse matrix."""
    marks = [
        offset == 0 and isinstance(feature, NumberFeature) and (names is None or feature.name in names)
        for feature in encoder.features
        for offset in range(feature.width)
    ]
    return torch.tensor(marks)


def read_labels(labels: Any, rows: int) -> Categories:
    if not isinstance(labels, pa.Array | pa.ChunkedArray):
        array = np.array(labels, dtype=object) if isinstance(labels, list) else as_array(labels)
        if array.ndim != 1:
            raise InputError(f"Give one label for each input, not an array of shape {array.shape}.")
        labels = as_column(np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array)
    if len(labels) != rows:
        raise InputError(f"There are {rows:,} inputs but {len(labels):,} labels. Give one label for each input.")
    return categories(labels)


def find_classes(labels: Categories) -> list[Any]:
    """The label values in order: whole numbers by size, then text."""
    named = {name: value for name, value in zip(labels.keys, labels.values, strict=True) if name not in NO_LABEL}
    if not 2 <= len(named) <= MAX_CLASSES:
        raise InputError(f"A classifier needs from 2 to {MAX_CLASSES:,} classes, but the labels have {len(named):,}.")
    order = sorted(named, key=lambda name: int(name) if name.removeprefix("-").isdecimal() else np.inf)
    return [named[name] for name in order]


def labeled(inputs: Tensor, labels: Categories, classes: Sequence[Any]) -> Examples:
    """The rows that have a label."""
    codes = {key(value): code for code, value in enumerate(classes)}
    for name, value in zip(labels.keys, labels.values, strict=True):
        if name not in codes and name not in NO_LABEL:
            raise InputError(f"The label {value!r} is not among the model's classes: {listing(classes)}.")
    examples = Examples(inputs, torch.from_numpy(labels.recode(codes)).long())
    known = examples.labels >= 0
    if not known.any():
        raise InputError("No row has a label. Label some.")
    return examples if known.all() else examples.take(known)


def hold_out(examples: Examples, share: float, seed: int) -> tuple[Examples, Examples]:
    """Training and validation rows. Every class of two or more rows is in both."""
    order = np.random.default_rng(seed).permutation(len(examples))
    codes = examples.labels.numpy()[order]
    held = np.zeros(len(order), dtype=bool)
    for code, size in enumerate(np.bincount(codes)):
        held[order[codes == code][: min(size - 1, _MAX_HELD_OUT, max(1, round(share * size)))]] = True
    if not held.any():
        raise InputError("Every class has a single row, so none can be held out for validation. Label more rows.")
    return examples.take(np.flatnonzero(~held)), examples.take(np.flatnonzero(held))
