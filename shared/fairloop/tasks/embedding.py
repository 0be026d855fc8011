"""Embedding a campaign's texts before it is trained on.

The campaign's trainer takes the pieces from the first, and the other trainers help from the last. Each piece is stored
as it is done, so a kill costs one at most, and a helper is waited for only briefly.
"""

import time
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import msgspec

from fairloop.campaign.status import Preparing
from fairloop.errors import NotFoundError
from fairloop.features.pieces import PIECE_ROWS, embedded, piece_key
from fairloop.features.sentences import SentenceModel
from fairloop.features.text import texts_of
from fairloop.store.journal import Embedded, RedisJournal
from fairloop.store.leases import JOBS, Lease, Task
from fairloop.store.runner import Context
from fairloop.store.steps import Step
from fairloop.tables.names import columns_by_name

HELP = Task(JOBS, "embed")  # its subject is a campaign, a table, and a piece's place in that table
_OFFERED_PIECES, _PATIENCE_SECONDS = 64, 2


@dataclass(frozen=True)
class _Piece:
    subject: str
    key: str
    model: SentenceModel
    cells: Any

    def embed(self, journal: RedisJournal) -> None:
        embedded(self.model, texts_of(self.cells), journal.pieces)


_known: WeakKeyDictionary[RedisJournal, dict[str, list[_Piece]]] = WeakKeyDictionary()


def _pieces_of(journal: RedisJournal, table_id: str) -> list[_Piece]:
    known, features = _known.setdefault(journal, {}), journal.plan.encoder.texts
    if table_id not in known:
        parts = [
            (model, column[start : start + PIECE_ROWS])
            for name, column in columns_by_name(journal.tables.get(table_id), list(features)).items()
            if (model := features[name].model)
            for start in range(0, len(column), PIECE_ROWS)
        ]
        known[table_id] = [
            _Piece(f"{journal.id} {table_id} {place}", piece_key(model, texts_of(cells)), model, cells)
            for place, (model, cells) in enumerate(parts)
        ]
    return known[table_id]


def embed_some(step: Step, journal: RedisJournal) -> None:
    """Embed one piece of the tables that are not ready, and record the progress."""
    ready, tables = journal.embedded().tables, journal.table_ids
    pieces = [piece for table_id in tables[ready:] for piece in _pieces_of(journal, table_id)]
    if len(pieces) > 1:  # a stream's few rows need no listing of what is stored
        stored, total = set(journal.pieces), sum(len(piece.cells) for piece in pieces)
        missing = [piece for piece in pieces if piece.key not in stored]
        if missing:
            progress = Preparing(done=total - sum(len(piece.cells) for piece in missing), total=total)
            step.commit({"embedded": msgspec.json.encode(Embedded(ready, progress))}, drop=["error:trainer"])
            _embed_one(journal, missing)
            return
    else:
        for piece in pieces:
            piece.embed(journal)
    step.commit({"embedded": msgspec.json.encode(Embedded(len(tables)))}, other_in=0)
    _known.pop(journal, None)


def _embed_one(journal: RedisJournal, missing: list[_Piece]) -> None:
    """The first that no helper holds. A helper that shares this core finishes its own soon once this leaves it room."""
    held = set(journal.store.redis.zrange(JOBS.keys[1], 0, -1))
    if free := [piece for piece in missing if HELP.name(piece.subject).encode() not in held]:
        _offer(journal, free[:0:-1][:_OFFERED_PIECES])
    else:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while journal.pieces.get(missing[0].key) is None and time.monotonic() < deadline:
            time.sleep(0.05)
    (free or missing)[0].embed(journal)


def _offer(journal: RedisJournal, pieces: list[_Piece]) -> None:
    with journal.store.redis.pipeline() as writes:
        for rank, piece in enumerate(pieces):
            HELP.schedule(writes, piece.subject, at=rank)
        writes.execute()
    journal.store.wake(JOBS)


def help_embed(context: Context, lease: Lease) -> None:
    campaign_id, table_id, place = lease.subject.split()
    try:
        journal = context.journals[campaign_id]
        if lease.attempt == 1:  # after a death, the campaign's own trainer does the piece or reports why it cannot
            _pieces_of(journal, table_id)[int(place)].embed(journal)
    except NotFoundError:  # the campaign was deleted
        context.journals.forget(campaign_id)
