"""How far a column's values are from the pool's, as the total variation between their histograms."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from fairloop.analysis.monitor.topics import Topics
from fairloop.arrays import Array
from fairloop.features.encoder import encoder_of
from fairloop.features.roles import read_columns
from fairloop.features.text import sampled_texts, texts_of
from fairloop.tables.cells import Categories, categories, numbers
from fairloop.tables.settings import ColumnSettings

MAX_COLUMNS = 100
_MAX_ROWS, _MAX_CATEGORIES = 200_000, 15
_MAX_TEXTS, _TOPIC_TEXTS = 50_000, 4000


class Histogram(msgspec.Struct, frozen=True):
    """One column of the pool: numbers by decile, the commonest categories, or topics. The last bin takes the rest."""

    edges: list[float] | None
    keys: list[str] | None
    counts: list[int]
    topics: Topics | None = None
    missing: tuple[str, ...] = ()  # words that stand for no number

    def bins(self, column: Any, name: str) -> Array:
        if self.topics:
            return self.topics.of(texts_of(column))
        if self.edges is None:
            return self._binned(categories(column))
        return self._binned(numbers(column, name, required=True, missing=self.missing))

    def _binned(self, values: Any) -> Array:
        if self.edges is not None:
            return np.where(np.isnan(values), len(self.edges) + 1, np.searchsorted(self.edges, values))
        codes: Array = values.recode({name: code for code, name in enumerate(self.keys or ())})
        return np.where(codes < 0, len(self.keys or ()), codes)

    def surplus(self, counts: Array) -> Array:
        """Each bin's share of `counts` less its share of the pool."""
        return np.asarray(counts / counts.sum() - np.divide(self.counts, sum(self.counts)))

    def distance(self, counts: Array) -> float:
        return float(self.surplus(counts).clip(0).sum())

    def error(self, counts: Array, alpha: float) -> float:
        """Hoeffding's bound on the distance's error, over every set of bins."""
        rows = 1 / counts.sum() + 1 / sum(self.counts)
        return float(np.sqrt((len(counts) * np.log(2) - np.log(alpha)) * rows / 2))


def histograms(pool: pa.Table, names: Sequence[str], settings: ColumnSettings) -> dict[str, Histogram]:
    if pool.num_rows > _MAX_ROWS:
        pool = pool.select(names).take(np.random.default_rng(0).choice(pool.num_rows, _MAX_ROWS, replace=False))
    encoder, parsed = encoder_of(read_columns(pool, names, settings), settings)
    watched = [name for name in names if name in parsed or name in encoder.texts][:MAX_COLUMNS]
    shapes = {name: _histogram(parsed[name]) if name in parsed else _text_histogram(pool[name]) for name in watched}
    for name in shapes.keys() & encoder.numbers:
        feature = encoder.numbers[name]
        shapes[name] = msgspec.structs.replace(shapes[name], missing=feature.words + feature.missing)
    return shapes


def _text_histogram(column: Any) -> Histogram:
    """Topics fit the texts that they were found in better than new ones, so they are counted on others."""
    cells = sampled_texts(column, _MAX_TEXTS)
    found_in = min(len(cells) // 2, _TOPIC_TEXTS)
    topics = Topics.fit(cells[:found_in])
    return Histogram(None, None, np.bincount(topics.of(cells[found_in:]), minlength=topics.bins).tolist(), topics)


def _histogram(values: Array | Categories) -> Histogram:
    if isinstance(values, Categories):
        commonest = np.argsort(-np.bincount(values.codes), kind="stable")[:_MAX_CATEGORIES]
        shape, size = Histogram(None, [values.keys[code] for code in commonest], []), len(commonest) + 1
    else:
        edges = np.unique(np.nanquantile(values, np.arange(1, 10) / 10, method="lower")).tolist()
        shape, size = Histogram(edges, None, []), len(edges) + 2
    return Histogram(shape.edges, shape.keys, np.bincount(shape._binned(values), minlength=size).tolist())
