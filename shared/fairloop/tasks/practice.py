"""Practice campaigns: a labeled table with its labels hidden, and a simulated labeler who gives them back."""

import time
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from fairloop.broker.connection import campaign_key
from fairloop.campaign.operations import Operations
from fairloop.errors import NotFoundError, field_errors
from fairloop.simulation import hide_labels
from fairloop.store.calls import call
from fairloop.store.campaigns import Store
from fairloop.store.leases import CALLS, Lease, Task
from fairloop.store.runner import Context
from fairloop.tables.names import find_column, unused_name
from fairloop.tables.read import ADULT, read_table
from fairloop.tasks.campaigns import create_campaign

PLAY = Task(CALLS, "practice")  # its subject is a campaign's id, and then `run` or a step's own id
BY_HAND = "by hand"
_RUN = "run"
_TURN_SECONDS, _POLL_SECONDS = 2, 0.02


@call
def start_practice(
    context: Context, campaign_id: str, table_id: str | None, given: Mapping[str, object], attached: dict[str, str]
) -> None:
    """Start on a labeled table, or on the Adult sample. With no test table `attached`, some of its rows make one."""
    store, settings = context.store, dict(given)
    if store.fields(campaign_id, "epoch") != [None]:
        return
    table = store.tables.get(table_id) if table_id else read_table(ADULT)
    with field_errors("label"):
        label = find_column(table.column_names, str(settings["label"]), "label column")
    settings["practice"] = answers = unused_name("hidden_label", table.column_names, "practice")
    table = table.append_column(answers, table[label])
    if not settings.get("id_column"):  # rows are shuffled and set apart, and must keep the numbers that they had
        settings["id_column"] = numbers = unused_name("row", table.column_names, "file")
        table = table.append_column(numbers, pa.array(np.arange(table.num_rows)))
    scenario = hide_labels(table, settings, free_labels=str(settings.get("known_answers", 0)) != "0")
    parts = {"table": scenario.table, "validation": scenario.validation, "test": scenario.test}
    made = {role: store.tables.put(part) for role, part in parts.items() if part.num_rows and role not in attached}
    try:
        create_campaign(context, campaign_id, settings | {"classes": scenario.classes}, made | attached)
    except Exception:
        for each in made.values():
            store.tables.delete(each)
        raise
    if table_id:  # so that the upload is deleted with the campaign
        store.redis.sadd(campaign_key(campaign_id, "tables"), table_id)


def _labelers(campaign: Operations) -> list[str]:
    return [f"simulated {number + 1}" for number in range(campaign.journal.ledger.settings.votes)]


def is_running(store: Store, campaign_id: str) -> bool:
    due, leased, *_ = PLAY.queue.keys
    name = PLAY.name(f"{campaign_id} {_RUN}")
    return any(score is not None for score in store.redis.pipeline().zscore(due, name).zscore(leased, name).execute())


def go_on(store: Store, campaign: Operations, step: str | None) -> None:
    """Have the simulated labeler answer to the end, or one batch for a `step`. The same step counts once."""
    campaign.release(BY_HAND)  # or the end would wait for those rows
    if campaign.journal.ledger.paused:
        campaign.set_paused(False)
    PLAY.schedule(store.redis, f"{campaign.journal.id} {step or _RUN}")
    store.wake(PLAY.queue)


def stop(store: Store, campaign: Operations) -> None:
    PLAY.cancel(store.redis, f"{campaign.journal.id} {_RUN}")
    for labeler in _labelers(campaign):
        campaign.release(labeler)


def play(context: Context, lease: Lease) -> float | None:
    """Answer batches for a short turn. Returns when to go on."""
    campaign_id, step = lease.subject.split()
    try:
        campaign, until = context.campaign(campaign_id), time.monotonic() + _TURN_SECONDS
        while time.monotonic() < until and lease.renew(context.store.redis):
            if _answer_next(campaign, None if step == _RUN else step):
                return None
    except NotFoundError:  # deleted meanwhile
        return None
    return time.time()


def _answer_next(campaign: Operations, step: str | None) -> bool:
    """Returns whether the run or the step is over."""
    journal, ledger = campaign.journal, campaign.journal.ledger
    _, error = journal.measured()
    waiting = [name for name in _labelers(campaign) if not step or (name, step) not in ledger.messages]
    if error or ledger.paused or not waiting:
        return True
    column = find_column(journal.rows.column_names, str(ledger.settings.practice))
    batches = {labeler: campaign.ask(labeler) for labeler in waiting}
    ready = {labeler: batch.ids for labeler, batch in batches.items() if batch and batch.ids}
    for labeler, ids in ready.items():
        hidden = journal.rows.take([row for row in journal.rows.locate(ids) if row is not None], [column])
        campaign.tell(zip(ids, hidden[column].to_pylist(), strict=True), labeler, message=step)
    if not ready:
        time.sleep(_POLL_SECONDS if ledger.affordable_rows else 10 * _POLL_SECONDS)
    return all(batch is None for batch in batches.values())
