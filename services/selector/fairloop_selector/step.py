"""The selector's step: credit the bandits, postpone or recall, and hand out batches."""

import time
from functools import partial

import numpy as np
import orjson

from fairloop.arrays import one_thread
from fairloop.campaign.dataset import Dataset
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
        fitted, stored, measured, error = journal.read("trained", "selection", "measured", "error:selector")
        if not journal.is_embedded():
            return None  # the trainer starts this step again once the text is embedded
        selection = Selection.from_json(orjson.loads(stored)) if stored else Selection()
        data, trained = journal.data, journal.trained_from(fitted)
        if not trained.revision:
            _prepare(data)
        journal.store.scores.adopt(journal.id, data, trained.latest.model)
        fresh, event = select(data, ledger, trained, selection, time.time(), executor)
        if isinstance(event, Finished) and orjson.loads(measured or b"[0]")[0] != ledger.revision:
            event = None  # finish only with the final figures: the trainer starts this step again then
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


def _prepare(data: Dataset) -> None:
    """While the trainer makes the first model, work out what picking needs besides."""
    with one_thread():
        data.features.fingerprints(np.arange(1))
        _ = data.design.measured, data.verified and data.verified.margins
        if data.plan.mitigation.guides_picks:
            _ = data.design.measured.for_linear, data.design.tuning


def _trainer_due_in(event: Event | None, ledger: Ledger) -> float | None:
    match event:
        case RowsMoved(retrains=True) | LeasesExpired() | Stopped():
            return 0
        case WaveDrawn() if ledger.settings.prediction:
            return 0
        case WaveDrawn() if not ledger.free[event.wave.rows].all():  # their labels change only the figures
            return LULL_SECONDS
    return None
