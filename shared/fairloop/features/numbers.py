"""Columns of numbers, read and standardised many at a time, so that a wide table does not cost a call for each."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array
from fairloop.features.columns import MAX_DEVIATIONS, Encoding, NumberFeature
from fairloop.tables.amounts import floats, plain_numbers
from fairloop.tables.blocks import float_columns, float_lines
from fairloop.tables.style import Style
from fairloop.tables.text import is_text

_PLAIN_TYPES = {
    kind.id for kind in (pa.string(), pa.large_string(), pa.float64(), pa.float32(), pa.int64(), pa.int32())
}
_CACHED_CELLS = 2**15  # values scaled at once, within the processor's cache
_SHORT_CHUNK = 500  # cells; shorter chunks are quicker to join than to cast one by one


class NumberBlock:
    """Some number features of an encoder. `places` are theirs in a draft, and `order` among the encoder's features."""

    def __init__(
        self, features: Sequence[NumberFeature], places: Mapping[str, tuple[int, int]], order: Mapping[str, int]
    ) -> None:
        self._features, self._order = features, [order[feature.name] for feature in features]
        self._columns, self._entries = np.array([places[feature.name] for feature in features]).T
        self._means, self._scales = np.array([(feature.mean, feature.scale) for feature in features]).T[:, :, None]
        self._flagged = np.flatnonzero([feature.has_missing for feature in features])

    @cached_property
    def _is_plain(self) -> bool:
        return all(feature.is_plain for feature in self._features)

    def encode(self, job: Encoding) -> None:
        scaled = self._standardised(lines := self._lines(job))
        if len(flagged := self._flagged):
            job.draft.put(self._columns[flagged] + 1, self._entries[flagged] + 1, ~np.isfinite(lines[flagged]))
        if not -MAX_DEVIATIONS <= scaled.min(initial=0) <= scaled.max(initial=0) <= MAX_DEVIATIONS:  # NaN too
            scaled.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS, out=scaled)
            scaled[~np.isfinite(lines)] = 0
        job.draft.put(self._columns, self._entries, scaled)

    def _lines(self, job: Encoding) -> Array:
        """A value that is not finite is missing."""
        if self._features[0].name in job.parsed:
            known = [np.asarray(job.parsed.pop(feature.name)) for feature in self._features]
            return np.stack(known) if known[1:] else known[0][None]
        cells = job.cells.select(self._order)
        lines = float_lines(cells) if self._is_plain and self._order[1:] else None
        return read_numbers(self._features, cells.columns, job.style) if lines is None else lines

    def _standardised(self, lines: Array) -> Array:
        scaled, (count, rows) = np.empty(lines.shape, dtype=np.float32), lines.shape
        height = max(1, _CACHED_CELLS // max(1, rows))
        with np.errstate(over="ignore"):
            for first in range(0, count, height):
                own = slice(first, first + height)
                for start in range(0, rows, _CACHED_CELLS):
                    block = lines[own, start : start + _CACHED_CELLS] - self._means[own]
                    block /= self._scales[own]
                    scaled[own, start : start + _CACHED_CELLS] = block
        return scaled


def read_numbers(features: Sequence[NumberFeature], columns: Sequence[pa.ChunkedArray], style: Style | None) -> Array:
    """A line of values for each feature. Plain columns of one type share a cast.

    With no `style`, the cells are from the table that was fitted.
    """
    if len(features) == 1:
        return np.asarray(features[0].read(columns[0], style)[None])
    values, alike = np.empty((len(features), len(columns[0]))), defaultdict(list)
    for place, (feature, column) in enumerate(zip(features, columns, strict=True)):
        alike[column.type.id if feature.is_plain else None].append(place)
    for kind, places in alike.items():
        together = None
        if kind in _PLAIN_TYPES:
            cells = pa.chunked_array(
                [chunk for place in places for chunk in columns[place].chunks], columns[places[0]].type
            )
            cells = cells.combine_chunks() if len(cells) < _SHORT_CHUNK * cells.num_chunks else cells
            together = (
                plain_numbers(cells, style or Style.known(".", None), one_column=False)
                if is_text(cells)
                else floats(cells)
            )
        if together is None:
            values[places] = [features[place].read(columns[place], style) for place in places]
        elif len(places) == len(features):
            return together.reshape(values.shape)
        else:
            values[places] = together.reshape(len(places), -1)
    return values


def typed_columns(features: Sequence[NumberFeature], lines: Array) -> list[pa.Array]:
    """Each feature's line of values as Arrow's numbers, dates or times."""
    is_float = [not (feature.is_date or feature.whole) for feature in features]
    fractions = iter(float_columns(lines if all(is_float) else lines[is_float]))
    return [next(fractions) if own else features[place].typed(lines[place]) for place, own in enumerate(is_float)]
