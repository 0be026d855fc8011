"""The selector's step: credit the bandits, postpone or recall, and hand out batches."""

import time
from functools import partial

import orjson

from fairloop.campaign.events import BatchLeased, Event, Finished, LeasesExpired, RowsMoved, Stopped, WaveDrawn
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.selection import Selection, select
from fairloop.formats import json_bytes
from fairloop.store.campaigns import LULL_SECONDS, Notice
from fairloop.store.jobs import over_trainers
from fairloop.store.journal import RedisJournal
from fairloop.store.steps import Step

_MAX_EVENTS = 20  # in one step; then other campaigns go first


def select_batches(step: Step, journal: RedisJournal) -> float | None:
    ledger, executor = journal.ledger, partial(over_trainers, journal.store, journal.id)
    for _ in range(_MAX_EVENTS):
        trained, stored, measured, error = journal.read("trained", "selection", "measured", "error:selector")
        if not journal.is_embedded():
            return None  # the trainer calls when it is
        selection = Selection.from_json(orjson.loads(stored)) if stored else Selection()
        fresh, event = select(journal.data, ledger, journal.trained_from(trained), selection, time.time(), executor)
        if isinstance(event, Finished) and orjson.loads(measured or b"[0]")[0] != ledger.revision:
            event = None  # a finished campaign shows its final figures; the trainer calls when it has them
        if event or error or fresh != selection:
            labeler = event.labeler if isinstance(event, BatchLeased) else None
            step.commit(
                {"selection": json_bytes(fresh.to_json())},
                event,
                drop=["error:selector"],
                other_in=_trainer_due_in(event, ledger),
                notice=Notice(journal.id, labeler) if isinstance(event, BatchLeased | Finished) else None,
            )
        if event is None:
            return min((lease.expires_at for lease in ledger.leases.values()), default=None)
    return time.time()


def _trainer_due_in(event: Event | None, ledger: Ledger) -> float | None:
    match event:
        case RowsMoved(retrains=True) | LeasesExpired() | Stopped():
            return 0
        case WaveDrawn() if ledger.settings.prediction:
            return 0
        case WaveDrawn() if not ledger.free[event.wave.rows].all():  # their labels change only the figures
            return LULL_SECONDS
    return None
