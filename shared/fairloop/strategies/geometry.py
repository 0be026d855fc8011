"""Pickers that look at the distances between rows: information density, BADGE and core-set."""

from collections.abc import Iterator

import numpy as np

from fairloop.arrays import Array, Matrix, dense
from fairloop.evidence.uses import TRAINING, UNUSED
from fairloop.strategies.base import Round
from fairloop.strategies.candidates import best_of, filled, reference_rows, some_free_rows, uncertain_rows
from fairloop.strategies.uncertainty import entropy_scores, squared_lengths

_DENSITY_SHORTLIST, _DENSITY_REFERENCE = 1024, 256
_MAX_CANDIDATES = 200_000  # BADGE and core-set pick among a random sample of a larger pool
_PIECE = 2**17  # distances held at a time
_FIRST_CENTRES = 16
_ROUNDING = 1e-5  # a squared distance under this share of a squared length is none


def _distance_parts(points: Matrix, others: Matrix) -> Iterator[Array]:
    """Squared distances less the points' squared lengths: a line for each other, for some points at a time."""
    lengths, doubled = squared_lengths(others)[:, None], -2 * others
    if not isinstance(others, np.ndarray) and np.prod(others.shape) <= 64 * _PIECE:
        doubled = doubled.toarray(order="F")
    step = max(64, _PIECE // others.shape[0])
    for start in range(0, points.shape[0], step):
        parts = dense(doubled @ points[start : start + step].T)
        parts += lengths
        yield parts


def nearest_distances(points: Matrix, centres: Matrix) -> Array:
    """Each point's squared distance to its nearest centre."""
    nearest = np.concatenate([parts.min(axis=0) for parts in _distance_parts(points, centres)])
    return np.asarray(nearest + squared_lengths(points))


def information_density(points: Matrix, reference: Matrix) -> Array:
    """Each point's mean similarity, 1 / (1 + distance), to the reference rows (Settles and Craven, 2008)."""
    lengths, means, done = squared_lengths(points), [], 0
    for parts in _distance_parts(points, reference):
        parts += lengths[done : done + parts.shape[1]]
        means.append(np.reciprocal(1 + np.sqrt(np.abs(parts))).mean(axis=0))
        done += parts.shape[1]
    return np.concatenate(means)


def density(context: Round, size: int) -> Array:
    def choose(size: int) -> Array:
        rows = uncertain_rows(context, size, _DENSITY_SHORTLIST)
        points, reference = context.data.matrix[rows], context.data.matrix[reference_rows(context, _DENSITY_REFERENCE)]
        scores = entropy_scores(context.model.predict_proba(points)) * information_density(points, reference)
        return best_of(context, rows, scores, size)

    return filled(context, size, choose)


def _candidates(context: Round) -> tuple[Array, Matrix, Array]:
    """Rows, their features, and which of them are free. A pool of moderate size is not copied."""
    if len(context.free) <= _MAX_CANDIDATES:
        return np.arange(len(context.free)), context.data.matrix, context.free
    rows = some_free_rows(context, _MAX_CANDIDATES)
    return rows, context.data.matrix[rows], np.ones(len(rows), dtype=bool)


def _products(points: Matrix, place: int) -> Array:
    return np.asarray(points @ dense(points[place : place + 1])[0])


class GradientDistances:
    """Squared distances between rows' gradients for their likeliest labels.

    A gradient is the outer product of a row and its residuals, so it never has to be written out.
    """

    def __init__(self, points: Matrix, probabilities: Array) -> None:
        self._points = points
        self._residuals = np.asfortranarray(probabilities, dtype=points.dtype).copy(order="F")
        self._residuals[np.arange(len(probabilities)), probabilities.argmax(axis=1)] -= 1
        self.lengths = squared_lengths(self._residuals) * squared_lengths(points)

    def to(self, place: int) -> Array:
        distances = _products(self._points, place)
        distances *= self._residuals @ (-2 * self._residuals[place])
        distances += self.lengths
        distances += self.lengths[place]
        return distances


def _draw(weights: Array, uniform: float) -> int:
    """A place with a chance in proportion to its weight. Summing by blocks spares most of a running sum."""
    starts = np.arange(0, len(weights), 256)
    ends = np.add.reduceat(weights, starts).cumsum(dtype=np.float64)
    point = uniform * ends[-1]
    block = int(ends.searchsorted(point, "right"))
    before = ends[block - 1] if block else 0.0
    within = weights[starts[block] : starts[block] + 256].cumsum(dtype=np.float64)
    share = min((point - before) / (ends[block] - before), 1 - 1e-12)
    return int(starts[block] + within.searchsorted(share * within[-1], "right"))


def badge(context: Round, size: int) -> Array:
    """k-means++ seeding among the gradients, from the longest (Ash et al., 2020).

    Zero counts as a centre, so a row that the model is sure of is not drawn for being far from the picks.
    """

    def choose(size: int) -> Array:
        rows, points, free = _candidates(context)
        gradients = GradientDistances(points, context.model.predict_proba(points))
        places = [int(np.where(free, gradients.lengths, -1).argmax())]
        weights = gradients.lengths * free
        for uniform in context.random.random(size - 1).tolist():
            np.minimum(weights, gradients.to(places[-1]), out=weights)
            weights[weights <= _ROUNDING * gradients.lengths[places[-1]]] = 0
            if not weights.any():
                break
            places.append(_draw(weights, uniform))
        return np.asarray(rows[places])

    return filled(context, size, choose)


def _farthest_first(points: Matrix, distances: Array, size: int) -> tuple[list[int], float]:
    """Places in order, each the farthest from the centres and the earlier ones, and the last one's distance."""
    lengths, places, reach = squared_lengths(points), list[int](), 0.0
    for _ in range(size):
        place = int(distances.argmax())
        if distances[place] <= _ROUNDING * lengths[place]:
            return places, 0.0
        reach = float(distances[place])
        places.append(place)
        np.minimum(distances, lengths - 2 * _products(points, place) + lengths[place], out=distances)
        distances[place] = 0
    return places, reach


def coreset(context: Round, size: int) -> Array:
    """Greedy k-centre (Sener and Savarese, 2018). The centres are the training rows and those in flight.

    A row's distance to a few centres bounds its distance to all, so most rows are never measured in full.
    """

    def choose(size: int) -> Array:
        rows, points, free = _candidates(context)
        centres = context.data.matrix[
            np.flatnonzero((context.use == TRAINING) | ((context.use == UNUSED) & ~context.free))
        ]
        central = np.argsort(squared_lengths(centres), kind="stable")[:_FIRST_CENTRES]  # near to most rows
        rest = np.flatnonzero(free)
        bounds = nearest_distances(points, centres[central])[rest]
        measured, distances, step = rest[:0], bounds[:0], max(256, 4 * size)
        while True:
            split = np.argpartition(-bounds, min(step, len(rest) - 1))
            fresh, rest, bounds = rest[split[:step]], rest[split[step:]], bounds[split[step:]]
            measured = np.concatenate([measured, fresh])
            distances = np.concatenate([distances, nearest_distances(points[fresh], centres)])
            # A row that is nearer than the floor cannot be picked, unless the last pick turns out nearer still.
            floor = float(bounds.max(initial=0))
            far = np.flatnonzero(distances >= floor) if len(rest) else np.arange(len(measured))
            if len(far) >= size or not len(rest):
                far = far[np.argsort(context.data.priority[rows[measured[far]]])]
                places, reach = _farthest_first(points[measured[far]], distances[far], size)
                if reach >= floor:
                    return np.asarray(rows[measured[far[places]]])
            step *= 2

    return filled(context, size, choose)
