"""Rows that arrive over time: each is sent for labeling or let go, at once. No I/O.

A row is wanted if it lies nearer to the decision boundary than a threshold, which moves until the wanted share
is the labeling rate (Zliobaite et al., 2014). Every row earns that share of a label in credit, and a label
needs a whole one, so the rate is never passed.
"""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array, Matrix, one_thread
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.events import StreamAdvanced, StreamState
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import NO_LABEL
from fairloop.campaign.rows import groups_of
from fairloop.campaign.training import Fit
from fairloop.errors import InputError, NotReadyError, TooLargeError
from fairloop.evidence.uses import VALIDATION
from fairloop.fairness.counts import widest_spread
from fairloop.limits import MAX_BATCH_ROWS
from fairloop.strategies.base import Round
from fairloop.strategies.falcon import kept_answer, target_cells
from fairloop.strategies.state import Cell
from fairloop.strategies.uncertainty import margin_scores
from fairloop.tables.blocks import table_rows
from fairloop.tables.style import Style

_STEP = 0.2  # in the threshold's logarithm, for each label
_MIN_THRESHOLD, _MAX_THRESHOLD = 1e-4, 2.5
_MAX_CREDIT = 20.0  # labels; so a quiet spell does not pay for a flood
_JITTER = 0.01  # spreads out equal scores, which no threshold could split
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def admit(state: StreamState, distances: Array, rate: float, room: int) -> tuple[list[int], StreamState]:
    """The places of the rows that are sent for labeling, at most `room` of them, and the state after them."""
    rise, fall = math.exp(_STEP * rate), math.exp(_STEP * (rate - 1))
    threshold, credit, sent = _MAX_THRESHOLD if rate == 1 else state.threshold, state.credit, list[int]()
    for place, distance in enumerate(distances.tolist()):
        if credit < _MAX_CREDIT:
            credit += rate
        if distance > threshold:
            threshold *= rise
            continue
        threshold = max(threshold * fall, _MIN_THRESHOLD)
        if credit >= 1.0 and len(sent) < room:
            credit -= 1.0
            sent.append(place)
    return sent, StreamState(threshold, state.seen + len(distances), state.sent + len(sent), credit)


@dataclass(frozen=True)
class StreamDecisions:
    ids: list[str | None]  # for each row, its id or None if it is let go
    rows: pa.Table | None  # those to add to the campaign
    keep: list[str | None]
    event: StreamAdvanced


def room_for_rows(data: Dataset, ledger: Ledger) -> int:
    """How many more added rows the budget covers, after those that wait and the validation sample."""
    settings = ledger.settings
    waiting = len(data.rows.waiting(ledger.free))
    sample = 0 if data.design.validation_table else settings.validation_share * (settings.budget // settings.votes)
    to_sample = max(
        0, round(min(sample, settings.validation_share * data.design.pool_sizes.sum())) - ledger.use_counts[VALIDATION]
    )
    return max(0, (ledger.left - sum(ledger.awaiting.values())) // settings.votes - waiting - to_sample)


def sample_stream(data: Dataset, ledger: Ledger, fit: Fit, table: pa.Table, at: float) -> StreamDecisions:
    """Decide on each row in turn. A row whose id the campaign has already is answered with that id, and not counted."""
    rate = _rate(ledger, table)
    matrix, groups = data.plan.encoder.transform(table), groups_of(data.plan, table).coded_as(data.rows.groups).codes
    ids, is_new = _identify(data, table)
    state = ledger.added.stream or StreamState(threshold=rate)
    jitter = (state.seen + np.cumsum(is_new) + ledger.settings.seed) * _GOLDEN_RATIO % 1
    keep: dict[int, str | None] = {}
    if fit.model is None:
        distances = jitter
    else:
        with one_thread():
            context = fit.round(data, ledger)
            targets = _targets(context)
            keep = {group: kept_answer(context, targets, group) for _, group in targets}
            distances = _distances(context, matrix, groups, list(keep)) + _JITTER * jitter
    admitted, state = admit(state, distances[is_new], rate, room_for_rows(data, ledger))
    sent = np.flatnonzero(is_new)[admitted].tolist()
    answers: list[str | None] = [None] * table.num_rows
    for place in np.flatnonzero(~is_new).tolist():
        answers[place] = ids[place]
    for order, place in enumerate(sent):
        answers[place] = ids[place] if data.plan.settings.id_column else str(len(data.rows) + order)
    rows = data.rows.aligned(table_rows(table, np.array(sent)), Style(table)) if sent else None
    return StreamDecisions(
        answers, rows, [keep.get(group) for group in groups[sent].tolist()], StreamAdvanced(at, state)
    )


def _rate(ledger: Ledger, table: pa.Table) -> float:
    if ledger.settings.stream_rate is None:
        raise InputError("This campaign takes no stream. Set `stream_rate` to the share of rows that may be labeled.")
    if table.num_rows > MAX_BATCH_ROWS:
        raise TooLargeError(f"A stream takes at most {MAX_BATCH_ROWS:,} rows at a time. Send them in parts.")
    if ledger.stopped:
        raise NotReadyError(f"The campaign takes no more rows. {ledger.stopped}")
    return ledger.settings.stream_rate


def _identify(data: Dataset, table: pa.Table) -> tuple[list[str], Array]:
    """Check the rows as the campaign's first ones were. Returns their ids, and which are new to it."""
    plan = data.plan
    if (labeled := plan.labels_of(table) != NO_LABEL).any():
        raise InputError(
            f"Row {labeled.argmax() + 1} has a label already. Leave {plan.settings.label!r} out of a stream's rows, "
            "or add them with `add_rows`."
        )
    ids, known = data.rows.check_new(table)
    is_all_new = known.count(None) == len(known)
    return ids, np.ones(len(ids), dtype=bool) if is_all_new else np.array([row is None for row in known])


def _targets(context: Round) -> list[Cell]:
    """The cells whose labels would narrow the gap; none while it is within the goal."""
    goal, design, model = context.settings.goal, context.data.design, context.model
    counts = context.validation_counts(model) if goal.needs_labels else design.pool_counts(model)
    spread = widest_spread(counts, goal.metric, design.large_groups)
    return target_cells(spread) if spread and goal.excess(counts, design.large_groups) else []


def _distances(context: Round, matrix: Matrix, groups: Array, targeted: list[int]) -> Array:
    """From 0 at the boundary to 1 far from it; rows outside the target groups come after all that are in one."""
    distances = 1 - margin_scores(context.model.predict_proba(matrix))
    return np.asarray(distances + (groups != np.array(targeted)[:, None]).all(axis=0) if targeted else distances)
