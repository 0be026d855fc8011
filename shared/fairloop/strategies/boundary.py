"""The rows nearest to a logistic model's boundary in a large table, without scoring most of it.

A band keeps the rows that lay at a small angle to an earlier boundary, in order of angle. A row's angle changes by
no more than the boundary has turned since, which tells how much of the band can hold the nearest rows.
The last word goes to scores worked out row by row, so picks are the same with any band or none.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairloop.arrays import Array, many_rows, nbytes
from fairloop.learners.encoded import EncodedRows
from fairloop.strategies.picking import best_rows, shortlist

MIN_CELLS = 4_000_000  # a smaller matrix is scanned in less time than a band saves
_BAND_SHARE, _RINGS = 0.4, 32
_ROUNDS_TO_PAY = 6  # a band is made only if it would outlast so many turns like the last
_SAMPLE = 2000


@dataclass(frozen=True)
class _Band:
    normal: Array  # of the boundary that it was made for
    ring_width: float  # in the sine of the angle
    ends: Array  # of each ring, in `rows`
    rows: Array
    matrix: Array

    @classmethod
    def around(cls, normal: Array, reach: float, matrix: Array, lengths: Array) -> "_Band":
        rings = np.abs(matrix @ (normal * _RINGS / reach).astype(matrix.dtype)) / lengths
        rows = np.flatnonzero(rings < _RINGS)
        rings = rings[rows].astype(np.uint8)
        rows = rows[np.argsort(rings, kind="stable")]
        return cls(normal, reach / _RINGS, np.bincount(rings, minlength=_RINGS).cumsum(), rows, many_rows(matrix, rows))

    def part_for(self, normal: Array) -> tuple[int, float] | None:
        """How many first rows to scan, and a distance from the boundary that all other rows exceed."""
        kept = float(normal @ self.normal)
        turned = float(np.linalg.norm(normal - kept * self.normal))
        clear = kept * self.ring_width * np.arange(1, _RINGS + 1) - turned  # no row is shorter than its intercept
        ring = int(np.argmax(clear > self.ring_width / 4))
        return (int(self.ends[ring]), float(clear[ring])) if clear[ring] > self.ring_width / 4 else None


class Boundary:
    """A cache for one table, which must be dense."""

    def __init__(self, features: EncodedRows) -> None:
        self._features = features
        self._band: _Band | None = None
        self._last: Array | None = None

    @property
    def nbytes(self) -> int:
        return nbytes(self._band.rows, self._band.matrix) if self._band else 0

    @cached_property
    def _lengths(self) -> Array:
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", self._features.matrix, self._features.matrix)))

    @cached_property
    def _rounding(self) -> float:
        matrix = self._features.matrix
        return float(4 * matrix.shape[1] * float(np.finfo(matrix.dtype).eps * self._lengths.max()))

    def nearest(self, weights: Array, free: Array, size: int) -> Array:
        normal = weights / (np.linalg.norm(weights) or 1)
        part = self._band.part_for(normal) if self._band else None
        if part is None:
            self._band = self._new_band(self._features.matrix, normal)
            part = self._band.part_for(normal) if self._band else None
        self._last = normal
        picks = None
        if self._band and part:
            rows = self._band.rows[: part[0]]
            picks = self._among(normal, self._band.matrix[: part[0]], rows, free[rows], size, part[1])
        if picks is None:
            picks = self._among(normal, self._features.matrix, None, free, size, np.inf)
        assert picks is not None
        return picks

    def _new_band(self, matrix: Array, normal: Array) -> _Band | None:
        if self._last is None:
            return None
        step = max(1, len(matrix) // _SAMPLE)
        reach = float(np.quantile(np.abs(matrix[::step] @ normal) / self._lengths[::step], _BAND_SHARE))
        pays = reach > _ROUNDS_TO_PAY * np.linalg.norm(normal - self._last) + self._rounding
        return _Band.around(normal, reach, matrix, self._lengths) if pays else None

    def _among(
        self, normal: Array, matrix: Array, rows: Array | None, free: Array, size: int, clear: float
    ) -> Array | None:
        """The picks, if they are sure to be among `matrix`'s rows; all others lie further off than `clear`."""
        rough = matrix @ normal.astype(matrix.dtype)
        np.copysign(rough, -1, out=rough)
        wanted = 2 * size
        while True:
            near = shortlist(rough, free, wanted)
            reach = -float(rough[near].min()) + self._rounding if len(near) >= wanted else np.inf
            if reach + self._rounding > clear:
                return None
            near = np.flatnonzero(rough >= -reach - self._rounding)
            near = near[free[near]]
            found = near if rows is None else rows[near]
            distances = np.abs((np.ascontiguousarray(matrix[near]) * normal).sum(axis=1))
            picks = best_rows(self._features, -distances, distances <= reach, size, found)
            if reach == np.inf or len(np.unique(self._features.fingerprints(picks))) == size:
                return picks
            wanted = 4 * len(near)
