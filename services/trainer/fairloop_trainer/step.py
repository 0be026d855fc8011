"""The trainer's step: retrain and reward, then measure."""

import time

import orjson

from fairloop.campaign.ledger import Ledger
from fairloop.campaign.measuring import measure
from fairloop.campaign.training import Trained, train
from fairloop.formats import json_bytes
from fairloop.store.journal import RedisJournal
from fairloop.store.steps import Step
from fairloop.tasks.embedding import embed_some

# Measuring waits for a lull in the labels, so that it delays no batch; but the figures never get stale.
_LULL_SECONDS = 0.05
_STALEST_SECONDS = 1.0
_BURST_REQUESTS, _BURST_SECONDS = 4, 0.1


def train_and_measure(step: Step, journal: RedisJournal) -> float | None:
    ledger, answers = journal.ledger, len(journal.ledger.answers)
    stored, measured = journal.read("trained", "measured")
    if len(ledger.answers) - answers >= _BURST_REQUESTS and not _is_awaited(ledger):
        time.sleep(_BURST_SECONDS)  # more are coming, and one retrain will do for them all
        stored, measured = journal.read("trained", "measured")
    if not journal.is_embedded():
        embed_some(step, journal)
        return time.time()
    trained = journal.trained_from(stored)
    measured_revision, measured_at = orjson.loads(measured) if measured else (0, 0.0)
    if trained.revision != ledger.revision:
        trained = _retrain(step, journal, trained)
        if not ledger.ending and time.time() - measured_at < _STALEST_SECONDS:
            return time.time() + _LULL_SECONDS
    fields = {}
    if measured_revision != ledger.revision:
        evidence = measure(journal.data, ledger, trained.latest.model, trained.first.model, trained.latest.version)
        fields = {"evidence": json_bytes(evidence), "measured": orjson.dumps([ledger.revision, time.time()])}
    step.commit(fields, drop=["error:trainer"], wake_other=True)
    return None


def _is_awaited(ledger: Ledger) -> bool:
    now = time.time()
    return not ledger.paused and any(request.until >= now for request in ledger.requests.values())


def _retrain(step: Step, journal: RedisJournal, trained: Trained) -> Trained:
    fresh, event = train(journal.data, journal.ledger, trained, time.time())
    before, after = trained.models(), fresh.models()
    fields = {
        f"model:{version}": json_bytes(model.to_json()) for version, model in after.items() if version not in before
    }
    fields["trained"] = json_bytes(fresh.to_json())
    outdated = [f"model:{version}" for version in before if version not in after]
    step.commit(fields, event, drop=[*outdated, "error:trainer"], wake_other=True)
    journal.remember(fresh, fields["trained"])
    return fresh
