"""Columns of users or items as bags of tokens, each with an embedding."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array
from fairloop.features.columns import MAX_CATEGORIES, NumberFeature
from fairloop.features.encoder import fit_encoder
from fairloop.methods.clover.settings import Settings
from fairloop.tables.cells import categories, numbers
from fairloop.tables.text import fold, key, plain

PADDING = 0
_BANDS = 8
_MAX_IN_A_CELL = 20


@dataclass(frozen=True)
class Field:
    """Entry 0 stands for every value that is missing, rare or new, so that it is trained too."""

    name: str
    values: list[str]
    edges: list[float] | None = None  # a number column is cut into bands
    separator: str | None = None

    @property
    def size(self) -> int:
        return 1 + (len(self.values) if self.edges is None else len(self.edges) + 1)

    def entries(self, column: Any) -> Array:
        """A row of entries for each cell, padded with -1."""
        if self.edges is not None:
            found = np.asarray(numbers(column, self.name, required=True))
            return np.where(np.isnan(found), 0, 1 + np.searchsorted(self.edges, found, side="right"))[:, None]
        index = {value: entry for entry, value in enumerate(self.values, 1)}
        codes, bags = _bags(column, self.separator)
        table = np.full((len(bags), max(map(len, bags))), -1)
        for row, bag in zip(table, bags, strict=True):
            row[: len(bag)] = [index.get(value, 0) for value in bag]
        return np.asarray(table[codes])


def _bags(column: Any, separator: str | None) -> tuple[Array, list[list[str]]]:
    """Each row's index into the distinct cells, and the values in each of those."""
    if separator is not None and pa.types.is_nested(column.type):
        column = pa.array([separator.join(map(str, cell or ())) for cell in column.to_pylist()])
    found = categories(column)
    if separator is None:
        return found.codes, [[value] for value in found.keys]
    parts = [{key(part) for part in str("" if cell is None else cell).split(separator)} - {""} for cell in found.values]
    return found.codes, [sorted(bag)[:_MAX_IN_A_CELL] or [""] for bag in parts]


def _counted(name: str, column: Any, least: int, separator: str | None = None) -> Field:
    codes, bags = _bags(column, separator)
    counts: Counter[str] = Counter()
    for bag, rows in zip(bags, np.bincount(codes).tolist(), strict=True):
        counts.update(dict.fromkeys(bag, rows))
    common = [value for value, rows in counts.most_common(MAX_CATEGORIES) if value and rows >= least]
    return Field(name, sorted(common), separator=separator)


def fit_fields(table: pa.Table, names: list[str], settings: Settings) -> tuple[list[Field], dict[str, str]]:
    """A field for each usable column, and why the others are left out."""
    several, codes = ({fold(name) for name in listed} for listed in (settings.multi_valued, settings.categorical))
    fields, left_out = [], dict[str, str]()
    for name in names:
        column = plain(table[name])
        if fold(name) in several:
            fields.append(_counted(name, column, settings.least_count, settings.separator))
            continue
        # The constant column spares the encoder's complaint when it leaves this one out.
        alone = pa.table([column, np.zeros(len(column))], names=[name, ""])
        encoder, parsed = fit_encoder(alone, alone.column_names, [name] if fold(name) in codes else [])
        if encoder.left_out:
            left_out |= encoder.left_out
        elif isinstance(encoder.features[0], NumberFeature):
            edges = np.nanquantile(np.asarray(parsed[name]), np.arange(1, _BANDS) / _BANDS)
            fields.append(Field(name, [], np.unique(edges).tolist()))
        else:
            fields.append(_counted(name, column, settings.least_count))
    return fields, left_out


def encode(fields: list[Field], table: pa.Table) -> Array:
    """Tokens by [row, field, place in the bag]. A column that is absent reads as missing."""
    columns = {fold(name): table[name] for name in table.column_names}
    absent = np.zeros((table.num_rows, 1), dtype=np.int64)
    entries = [field.entries(columns[fold(field.name)]) if fold(field.name) in columns else absent for field in fields]
    tokens = np.full((table.num_rows, len(fields), max(each.shape[1] for each in entries)), PADDING)
    start = PADDING + 1
    for place, (field, each) in enumerate(zip(fields, entries, strict=True)):
        tokens[:, place, : each.shape[1]] = np.where(each < 0, PADDING, start + each)
        start += field.size
    return tokens


def token_count(fields: list[Field]) -> int:
    return 1 + sum(field.size for field in fields)
