"""New rows near the decision boundary. No I/O.

Each lies on a path between two real rows of one group that the model decides differently (Wang et al., 2015).
Along it numbers move evenly and other cells switch from one row's value to the other's, so every value is one
that its column could hold. Bisection finds where the decision turns, for any learner.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array, one_thread
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.streaming import room_for_rows
from fairloop.errors import InputError, NotReadyError
from fairloop.features.columns import NumberFeature
from fairloop.rules.rules import Predictor
from fairloop.seeds import Stream
from fairloop.strategies.uncertainty import margin_scores
from fairloop.tables.text import plain

MAX_SYNTHETIC_ROWS = 10_000  # at a time
_PATHS_PER_ROW, _MIN_PATHS = 4, 64
_END_ROWS = 20_000  # the sample that paths start and end in
_BISECTIONS = 12
_DECIMALS = 3  # kept beyond a column's standard deviation


@dataclass(frozen=True)
class _Column:
    """One column along every path."""

    ends: Any  # the paths' first cells, then their last
    switches: Array  # where a cell that cannot move evenly changes over
    number: NumberFeature | None

    def at(self, steps: Array) -> Any:
        places = np.arange(len(steps)) + len(steps) * (steps > self.switches)
        if self.number is None:
            return self.ends.take(places)
        values = self.number.read(self.ends)
        first, last = values.reshape(2, -1)
        decimals = 0 if self.number.whole else _DECIMALS - int(np.log10(self.number.scale))
        between = (first + steps * (last - first)).round(decimals)
        between = between.clip(np.minimum(first, last), np.maximum(first, last))
        return self.number.typed(np.where(np.isnan(between), values[places], between))


def synthesize(data: Dataset, ledger: Ledger, model: Predictor | None, count: int) -> tuple[pa.Table, list[str]]:
    """Up to `count` distinct new rows, nearest to the boundary first, and their ids."""
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or not 1 <= count <= MAX_SYNTHETIC_ROWS:
        raise InputError(f"`count` is a whole number from 1 to {MAX_SYNTHETIC_ROWS:,}, not {count!r}.")
    if data.plan.encoder.text_columns:
        raise InputError(
            "Synthesis cannot write text or embeddings, so it would only copy rows. Add real rows instead."
        )
    if model is None:
        raise NotReadyError("There is no decision boundary yet: a model needs labels of at least two classes.")
    if count > (room := room_for_rows(data, ledger)):
        raise InputError(f"The budget covers {room:,} more rows, not {count:,}. Ask for fewer, or raise `budget`.")
    random = Stream.SYNTHESIS.generator(ledger.settings.seed, len(data.rows))
    encode = data.plan.encoder.transform
    with one_thread():
        ends = _path_ends(data, model, max(_MIN_PATHS, _PATHS_PER_ROW * count), random)
        columns, paths = _columns(data, ends, random), len(ends) // 2
        start = model.predict(data.matrix[ends[:paths]])
        near, far = np.zeros(paths), np.ones(paths)
        for _ in range(_BISECTIONS):
            middle = (near + far) / 2
            unturned = model.predict(encode(_rows_at(columns, middle))) == start
            near, far = np.where(unturned, middle, near), np.where(unturned, far, middle)
        sides = [margin_scores(model.predict_proba(encode(_rows_at(columns, steps)))) for steps in (near, far)]
        table = _rows_at(columns, np.where(sides[0] >= sides[1], near, far))
    # A path may hold no rows but its ends, and a row that is labeled or waiting must not be bought again.
    known = np.concatenate([ends, np.flatnonzero(~ledger.free), np.array(list(ledger.added.queued), dtype=int)])
    seen = set(_signatures(data.matrix[known]))
    signatures, chosen = _signatures(encode(table)), list[int]()
    for place in np.argsort(-np.maximum(*sides), kind="stable").tolist():
        if signatures[place] not in seen and len(chosen) < count:
            seen.add(signatures[place])
            chosen.append(place)
    if not chosen:
        raise NotReadyError("No new row was found between the real ones: the columns have too few distinct values.")
    return _named(data, table.take(chosen))


def _path_ends(data: Dataset, model: Predictor, paths: int, random: np.random.Generator) -> Array:
    """The first rows of the paths, then their last rows."""
    real = np.flatnonzero(data.design.in_pool)
    rows = random.choice(real, min(len(real), _END_ROWS), replace=False)
    groups, decisions = data.groups[rows], model.predict(data.matrix[rows])
    split = [group for group in np.unique(groups) if np.ptp(decisions[groups == group])]
    if not split:
        raise NotReadyError("The model decides alike on all rows of each group, so there is no boundary to be near.")
    starts = random.choice(np.flatnonzero(np.isin(groups, split)), paths)
    stops = np.empty_like(starts)
    for group, decision in np.unique(np.column_stack([groups[starts], decisions[starts]]), axis=0):
        alike = (groups[starts] == group) & (decisions[starts] == decision)
        stops[alike] = random.choice(np.flatnonzero((groups == group) & (decisions != decision)), alike.sum())
    return np.asarray(rows[np.concatenate([starts, stops])])


def _columns(data: Dataset, ends: Array, random: np.random.Generator) -> dict[str, _Column]:
    encoder = data.plan.encoder
    moving = {name: each for name, each in encoder.numbers.items() if not (each.is_date or each.keeps_its_text)}
    cells = data.rows.take(ends, list(dict.fromkeys([*encoder.columns, *data.plan.settings.sensitive])))
    return {
        name: _Column(plain(cells[name]), random.random(len(ends) // 2), moving.get(name))
        for name in cells.column_names
    }


def _rows_at(columns: dict[str, _Column], steps: Array) -> pa.Table:
    return pa.table({name: column.at(steps) for name, column in columns.items()})


def _signatures(matrix: Any) -> list[float]:
    """A number that is equal for equal rows."""
    weights = np.random.default_rng(0).random(matrix.shape[1])
    signatures: list[float] = np.round(matrix @ weights, 9).tolist()
    return signatures


def _named(data: Dataset, table: pa.Table) -> tuple[pa.Table, list[str]]:
    """With ids. Shown columns that are no features stay empty: they may name a real person."""
    id_column, first = data.plan.settings.id_column, len(data.rows)
    ids = [f"{'synthetic-' * bool(id_column)}{row}" for row in range(first, first + table.num_rows)]
    if id_column:
        table = table.append_column(id_column, pa.array(ids))
    for name in data.plan.shown:
        if name not in table.column_names:
            table = table.append_column(name, pa.nulls(table.num_rows, data.rows.take([0], [name])[name].type))
    return table, ids
