"""Copy everything in Redis and the table store to an archive, and back."""

import json
import os
import re
import shutil
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any, TypedDict

import orjson

from fairloop.broker.connection import PREFIX, campaign_key
from fairloop.campaign.archive import SERVICE, Archive, Saved, new_archive, open_archive
from fairloop.campaign.events import decode, encode
from fairloop.campaign.plan import Plan
from fairloop.errors import InputError, NotFoundError, listing
from fairloop.formats import json_bytes
from fairloop.store.campaigns import CAMPAIGNS, DELETED_TABLES, Store
from fairloop.store.leases import SELECTOR, TRAINER, Task
from fairloop.store.pieces import StoredPieces

_OWNER = re.compile(campaign_key("([0-9a-f]{32})", ".*"))
# Keys that a running service makes for itself, or that `restore` works out.
_TRANSIENT = re.compile(
    rf"{PREFIX}:(queue:.*|heartbeat:.*|timings:.*|due:.*|call:.*|.*:holders|campaigns|deleting|deleted-tables"
    r"|campaign:\w+:(lease|queued|again):.*)"
)
_LASTING_FIELD = re.compile(r"definition|trained|selection|evidence|measured|(model|served):\d+")
_PIECE_BYTES = 8 * 2**20

# Reads keys of any type as of one moment: for each, its type, when it expires and its content.
_SNAPSHOT = """
local readers = {
  string = {'GET'}, hash = {'HGETALL'}, set = {'SMEMBERS'}, list = {'LRANGE', 0, -1},
  zset = {'ZRANGE', 0, -1, 'WITHSCORES'}, stream = {'XRANGE', '-', '+'}}
local found = {}
for _, key in ipairs(KEYS) do
  local kind = redis.call('TYPE', key).ok
  local reader = readers[kind]
  if reader then
    table.insert(found, {key, kind, redis.call('PTTL', key), redis.call(reader[1], key, unpack(reader, 2))})
  end
end
return found
"""


class Contents(TypedDict):
    campaigns: list[str]
    tables: int


def backup(store: Store, path: str | os.PathLike[str]) -> Contents:
    """Each campaign is copied as of one moment, while the service runs on."""
    keys: dict[str | None, set[str]] = defaultdict(set)
    campaign_ids = store.campaign_ids()
    for key in map(bytes.decode, store.redis.scan_iter(f"{PREFIX}:*", count=1000)):
        if not _TRANSIENT.fullmatch(key):
            keys[owner[1] if (owner := _OWNER.fullmatch(key)) else None].add(key)
    with new_archive(path) as archive:
        others = store.run(_SNAPSHOT, list(keys[None]), [])
        needed: set[str] = set()
        for campaign_id in campaign_ids:
            state, log = campaign_key(campaign_id, "state"), campaign_key(campaign_id, "log")
            found = {
                entry[0].decode(): entry for entry in store.run(_SNAPSHOT, list(keys[campaign_id] | {state, log}), [])
            }
            if state not in found:  # deleted meanwhile
                continue
            fields = {name.decode(): value for name, value in _pairs(found.pop(state)[3])}
            saved = Saved(
                campaign_id,
                {name: orjson.loads(value) for name, value in fields.items() if _LASTING_FIELD.fullmatch(name)},
                [decode(event) for event in (found.pop(log)[3] if log in found else [])],
            )
            archive.add(saved)
            for key in (pieces := StoredPieces(store, campaign_id)):
                with (
                    suppress(NotFoundError),
                    pieces.files.reading(key) as source,
                    archive.open_piece(campaign_id, key) as copy,
                ):
                    shutil.copyfileobj(source, copy)
            needed.update(saved.table_ids)
            others += found.values()
        with archive.open(SERVICE) as file:
            file.writelines(f"{json.dumps(entry, default=_as_text)}\n".encode() for entry in others)
        for table_id in sorted(needed | set(store.tables.sizes())):
            try:
                with store.tables.reading(table_id) as source, archive.open_table(table_id) as copy:
                    shutil.copyfileobj(source, copy, _PIECE_BYTES)
            except NotFoundError:
                raise InputError(
                    f"The table {table_id} is missing. Unless it was deleted just now, check that FAIRLOOP_DATA_DIR "
                    "and FAIRLOOP_TABLES_URL are those of the service."
                ) from None
        return _contents(archive)


def restore(store: Store, path: str | os.PathLike[str]) -> Contents:
    """Add an archive's contents to the service, all at once. No campaign is overwritten."""
    with open_archive(path) as archive, store.redis.pipeline() as writes:
        if present := set(archive.campaign_ids) & set(store.campaign_ids()):
            raise InputError(
                f"Nothing was restored: the service already has the campaign {listing(sorted(present))}. "
                "Restore into a new service, or delete that campaign first."
            )
        if archive.table_ids:
            writes.srem(DELETED_TABLES, *archive.table_ids)
        for campaign_id in archive.campaign_ids:
            saved = archive.campaign(campaign_id)
            if missing := set(saved.table_ids) - set(archive.table_ids):
                raise KeyError(missing)
            _queue_campaign(writes, saved)
            files = StoredPieces(store, campaign_id).files
            for key in archive.piece_keys(campaign_id):
                files.put(archive.piece(campaign_id, key), key)
        if SERVICE in archive:
            with archive.open(SERVICE) as file:
                for line in file:
                    _queue_key(store, writes, *_as_bytes(json.loads(line)))
        for table_id in set(archive.table_ids) - set(store.tables.sizes()):
            with archive.open_table(table_id) as source, store.tables.writing(table_id) as copy:
                shutil.copyfileobj(source, copy, _PIECE_BYTES)
        writes.execute()
        return _contents(archive)


def _contents(archive: Archive) -> Contents:
    return {"campaigns": archive.campaign_ids, "tables": len(archive.table_ids)}


def _queue_campaign(writes: Any, saved: Saved) -> None:
    Plan.from_json(saved.state["definition"]["plan"])
    now = time.time()
    state, log, tables = (campaign_key(saved.id, part) for part in ("state", "log", "tables"))
    writes.delete(state, log)
    writes.hset(state, mapping={name: json_bytes(value) for name, value in saved.state.items()} | {"epoch": now})
    for start in range(0, len(saved.events), 1000):
        writes.rpush(log, *map(encode, saved.events[start : start + 1000]))
    writes.sadd(tables, *saved.table_ids)
    writes.zadd(CAMPAIGNS, {saved.id: float(saved.state["definition"]["created_at"])})
    for queue in (TRAINER, SELECTOR):
        Task(queue).schedule(writes, saved.id)


def _queue_key(store: Store, writes: Any, key: bytes, kind: bytes, milliseconds: int, content: Any) -> None:
    """Collections are merged with what the service has; otherwise the service's own value stays."""
    if not key.startswith(f"{PREFIX}:".encode()):
        raise KeyError(key)
    if kind == b"hash":
        for name, value in _pairs(content):
            writes.hsetnx(key, name, value)
    elif kind == b"set":
        writes.sadd(key, *content)
    elif kind == b"zset":
        writes.zadd(key, dict(_pairs(content)), nx=True)
    elif store.redis.exists(key):
        return
    elif kind == b"string":
        writes.set(key, content)
    elif kind == b"list":
        writes.rpush(key, *content)
    else:
        for entry_id, fields in content:
            writes.xadd(key, dict(_pairs(fields)), entry_id)
    if milliseconds > 0:
        writes.pexpire(key, milliseconds)


def _pairs(flat: list[bytes]) -> list[tuple[bytes, bytes]]:
    return list(zip(flat[::2], flat[1::2], strict=True))


def _as_text(value: bytes) -> str:
    return value.decode(errors="surrogateescape")


def _as_bytes(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_bytes(inner) for inner in value]
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value
