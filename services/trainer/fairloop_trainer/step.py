"""The trainer's step: retrain and reward, then measure."""

import time

import orjson

from fairloop.campaign.measuring import measure
from fairloop.campaign.training import Trained, train
from fairloop.formats import json_bytes
from fairloop.store.campaigns import LULL_SECONDS
from fairloop.store.connections import sync_connections
from fairloop.store.journal import RedisJournal
from fairloop.store.steps import Step
from fairloop.tasks.embedding import embed_some

# Measuring follows retraining in the same step, but would hold up rounds that come faster than this. Those are measured
# so often, in a lull, and whenever somebody reads the figures.
_MEASURING_SECONDS = 1.0
_ASKING_SECONDS = 0.5  # a labeler who has answered is expected to ask for more within this
_BURST_REQUESTS, _BURST_SECONDS = 4, 0.1


def train_and_measure(step: Step, journal: RedisJournal) -> float | None:
    ledger, answers = journal.ledger, len(journal.ledger.answers)
    stored, measured = journal.read("trained", "measured")
    if len(ledger.answers) - answers >= _BURST_REQUESTS and not journal.is_awaited():
        time.sleep(_BURST_SECONDS)  # more are coming, and one retrain will do for them all
        stored, measured = journal.read("trained", "measured")
    if not journal.is_embedded():
        embed_some(step, journal)
        return time.time()
    trained = journal.trained_from(stored)
    journal.store.scores.adopt(journal.id, journal.data, trained.latest.model)
    measured_revision, measured_at = orjson.loads(measured) if measured else (0, 0.0)
    if retrains := trained.revision != ledger.revision:
        trained = _retrain(step, journal, trained)
        if not ledger.ending and time.time() - measured_at < _MEASURING_SECONDS:
            return time.time() + LULL_SECONDS
        sync_connections(journal.store, journal.id)  # vendors need not wait for the figures
    fields = {}
    if measured_revision != ledger.revision:
        evidence = measure(journal.data, ledger, trained.latest.model, trained.first.model, trained.latest.version)
        measured_at = time.time() if retrains else 0.0  # after a lull or a reader, the next round is measured at once
        fields = {"evidence": json_bytes(evidence), "measured": orjson.dumps([ledger.revision, measured_at])}
    step.commit(fields, drop=["error:trainer"], other_in=None if retrains and not ledger.ending else 0)
    return None


def _retrain(step: Step, journal: RedisJournal, trained: Trained) -> Trained:
    ledger = journal.ledger
    fresh, event = train(journal.data, ledger, trained, time.time())
    are_kept = journal.store.scores.put(journal.id, journal.data, fresh.latest.model, trained.latest.model)
    if are_kept and journal.store.fields(journal.id, "epoch") == [None]:  # the campaign was deleted meanwhile
        journal.store.scores.delete(journal.id)
    before, after = trained.models(), fresh.models()
    fields = {
        f"model:{version}": json_bytes(model.to_json()) for version, model in after.items() if version not in before
    }
    fields |= {"trained": json_bytes(fresh.to_json()), "reached": b"%d" % fresh.revision}
    outdated = [f"model:{version}" for version in before if version not in after]
    # Steering that cannot change the model waits for the labeler's request, so that the selector does both in one step.
    is_answer = ledger.revision in ledger.revisions.by_labeler.values()
    can_wait = is_answer and journal.plan.mitigation.guides_picks and not (ledger.ending or journal.is_awaited())
    other_in = _ASKING_SECONDS if can_wait else 0
    step.commit(fields, event, drop=[*outdated, "error:trainer"], other_in=other_in, position=ledger.position)
    journal.remember(fresh, fields["trained"])
    return fresh
