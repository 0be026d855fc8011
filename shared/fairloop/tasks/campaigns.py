"""Calls for the operations on a campaign that can take long."""

import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import TypedDict

import orjson

from fairloop.batch import Item
from fairloop.campaign.dataset import plan_for, prepare
from fairloop.campaign.journal import Definition, Journal
from fairloop.campaign.pack import pack_of
from fairloop.campaign.rescue import RESCUED_EXPORTS
from fairloop.campaign.settings import load_settings
from fairloop.errors import DamagedError, NotFoundError
from fairloop.store import deleting
from fairloop.store.calls import call
from fairloop.store.erasing import RETRY_SECONDS
from fairloop.store.journal import remains
from fairloop.store.leases import Lease
from fairloop.store.matrices import encoded
from fairloop.store.runner import Context
from fairloop.tables import arrow_stream
from fairloop.tables.read import read_table
from fairloop.tables.write import MEDIA_TYPES, table_pieces
from fairloop.tasks.bodies import Body, body_of, json_body, streamed_body
from fairloop.tasks.tables import named_table, read_upload, storing_upload

_CLEAN_UP_SECONDS = 3600
_ROWS = "rows"  # new rows are checked against all before them, so a campaign takes one set at a time


class Predictions(TypedDict):
    labels: list[object]
    scores: list[float]
    model_version: int


class StreamReceipt(TypedDict):
    """`ids` has each row's id if it is sent for labeling, or null. `seen` and `sent` count the whole stream."""

    ids: list[str | None]
    seen: int
    sent: int


@call(exclusive="start")
def create_campaign(
    context: Context,
    campaign_id: str,
    settings: Mapping[str, object],
    table_ids: dict[str, str],
    file_id: str | None = None,
) -> None:
    """Check the settings and the tables, whose ids are given by role, and store the campaign.

    With a `file_id`, that upload is the main table. It is stored while it is encoded.
    """
    store = context.store
    if store.fields(campaign_id, "epoch") != [None]:  # the request was sent again
        store.transit.delete(file_id or "")
        return
    checked = load_settings(dict(settings))
    tables = {role: named_table(context, table_id, role) for role, table_id in table_ids.items()}
    main = storing_upload(context, file_id) if file_id else nullcontext((table_ids["table"], tables.pop("table")))
    with main as (table_id, table):
        data = prepare(replace(checked, text_model=None), table, tables)  # embedding is left to the trainer's steps
        plan = plan_for(checked, table, tables)[0] if checked.text_model else data.plan
        matrix = encoded(plan.encoder, data.rows)
    del data, table  # the trainer is about to need the memory
    is_stored = False
    try:
        with store.matrices.storing(campaign_id, matrix):
            store.create(campaign_id, Definition(plan, {"table": table_id} | table_ids, time.time()))
        is_stored = matrix is None or store.fields(campaign_id, "epoch") != [None]  # or it was deleted meanwhile
    finally:
        if not is_stored:
            store.matrices.delete(campaign_id)


@call
def finish_deleting(context: Context) -> None:
    deleting.finish_deleting(context.store)
    context.store.transit.remove_drafts()
    context.journals.tidy()


def clean_up(context: Context, _: Lease) -> float:
    """A recurring duty: finish the deletions and remove the files that killed processes left."""
    is_done = deleting.finish_deleting(context.store)
    context.store.transit.remove_abandoned()
    return time.time() + (_CLEAN_UP_SECONDS if is_done else RETRY_SECONDS)


@call(exclusive=_ROWS)
def add_rows(context: Context, campaign_id: str, table_id: str) -> None:
    context.campaign(campaign_id).add_rows(named_table(context, table_id, "table"), table_id)


@call(exclusive=_ROWS)
def offer_rows(context: Context, campaign_id: str, file_id: str, media_type: str, request_id: str) -> StreamReceipt:
    if media_type == arrow_stream.MEDIA_TYPE:
        table = arrow_stream.read_stream(context.store.transit.take_whole(file_id))
    elif media_type == "application/json":
        table = read_table(_records(context, file_id))
    else:
        table = read_upload(context, file_id)
    campaign = context.campaign(campaign_id)
    ids, stream = campaign.offer(table, request_id), campaign.journal.ledger.added.stream
    assert stream is not None  # the offer has just recorded it
    return {"ids": ids, "seen": stream.seen, "sent": stream.sent}


@call(exclusive=_ROWS)
def synthesize_rows(context: Context, campaign_id: str, count: int) -> list[str]:
    return context.campaign(campaign_id).synthesize(count)


def items_of(journal: Journal, ids: list[str], written: bool) -> list[Item]:
    rows = [row for row in journal.rows.locate(ids) if row is not None]
    return journal.rows.items(rows, journal.shown, written=written)


@call
def batch_items(context: Context, campaign_id: str, ids: list[str], written: bool) -> list[Item]:
    journal = context.journals[campaign_id]
    journal.refresh()
    return items_of(journal, ids, written)


@call
def export(context: Context, campaign_id: str, name: str, file_format: str = "csv") -> Body:
    try:
        table = context.campaign(campaign_id).export(name)
    except (DamagedError, NotFoundError):
        if name not in RESCUED_EXPORTS:
            raise
        table = remains(context.store, campaign_id).export(name)
    if file_format == "arrow":
        return body_of(context, arrow_stream.stream_bytes(table), arrow_stream.MEDIA_TYPE)
    return streamed_body(context, table_pieces(table, file_format), MEDIA_TYPES[file_format])


@call
def model_file(context: Context, campaign_id: str, version: int | None = None, file_format: str = "json") -> Body:
    model = context.campaign(campaign_id).model(version)
    if file_format == "onnx":
        return body_of(context, model.to_onnx(), "application/octet-stream")
    return json_body(context, model.to_json())


@call
def pack(context: Context, campaign_id: str) -> Body:
    return json_body(context, pack_of(context.campaign(campaign_id)))


@call
def predict(context: Context, campaign_id: str, file_id: str) -> Body:
    records, model = _records(context, file_id), context.campaign(campaign_id).model()
    labels, scores = model.predict_with_scores(records)
    return json_body(context, Predictions(labels=labels.tolist(), scores=scores.tolist(), model_version=model.version))


@call
def labelers(context: Context, campaign_id: str) -> Body:
    return json_body(context, context.campaign(campaign_id).labelers())


def _records(context: Context, file_id: str) -> object:
    """People's rows come as a file, however few, so that Redis never writes them to its disk."""
    return orjson.loads(context.store.transit.take_whole(file_id))["rows"]
