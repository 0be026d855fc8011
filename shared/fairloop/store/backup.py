"""Copy everything in Redis and the table store to an archive, and back. Both ways, each campaign is replayed first."""

import os
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa

from fairloop.broker.connection import PREFIX, campaign_key
from fairloop.campaign.archive import SERVICE, Archive, Saved, new_archive, open_archive
from fairloop.campaign.events import decode, encode
from fairloop.campaign.journal import Definition
from fairloop.campaign.memory import MemoryJournal
from fairloop.campaign.rescue import RESCUED_EXPORTS, Remains
from fairloop.campaign.status import status
from fairloop.errors import MALFORMED, DamagedError, InputError, NotFoundError, listing
from fairloop.evidence.measurement import load_evidence
from fairloop.formats import json_bytes
from fairloop.store.acknowledged import LossError
from fairloop.store.campaigns import CAMPAIGNS, DELETED_TABLES, Store
from fairloop.store.deleting import finish_deleting
from fairloop.store.leases import SELECTOR, TRAINER, Task
from fairloop.store.monitors import MONITORS
from fairloop.store.pieces import StoredPieces
from fairloop.store.served import FIELD, ServedModels
from fairloop.store.snapshots import Entry, pairs, snapshot
from fairloop.tables.write import csv_bytes

_OWNER = re.compile(rf"{PREFIX}:(campaign|monitor):([0-9a-f]{{32}}):.*")
# Keys that a running service makes for itself, or that `restore` works out.
_TRANSIENT = re.compile(
    rf"{PREFIX}:(queue:.*|heartbeat:.*|timings:.*|due:.*|call:.*|.*:(holders|unsynced)|campaigns|deleting.*"
    r"|deleted-tables|sessions|campaign:\w+:((lease|queued|again):.*|pieces|models))"
)
_LASTING_FIELD = re.compile(r"definition|trained|selection|evidence|measured|model:\d+")
_PIECE_BYTES = 8 * 2**20
_OR_FORCE = "Nothing was written. Choose another name, or replace it with --force."


@dataclass
class Copied:
    campaigns: list[str] = field(default_factory=list)
    tables: int = 0
    damaged: dict[str, str] = field(default_factory=dict)  # what was left out, and why
    kept: list[str] = field(default_factory=list)  # campaigns that the service had already
    lost: int = 0  # changes that were acknowledged after the backup


def backup(store: Store, path: str | os.PathLike[str], *, force: bool = False) -> Copied:
    """Each campaign is copied as of one moment, while the service runs on."""
    keys: dict[str | None, set[str]] = defaultdict(set)
    campaign_ids = store.campaign_ids()
    for key in map(bytes.decode, store.redis.scan_iter(f"{PREFIX}:*", count=1000)):
        if not _TRANSIENT.fullmatch(key):
            owner = _OWNER.fullmatch(key)
            keys[owner[2] if owner and owner[1] == "campaign" else None].add(key)
    with new_archive(path) as archive:
        others = list(snapshot(store.redis, keys[None]).values())
        for campaign_id in campaign_ids:
            others += _copy_campaign(store, archive, campaign_id, keys[campaign_id])
        with archive.open(SERVICE) as file:
            file.writelines(entry.line() for entry in others)
        for table_id in sorted(set(store.tables.sizes(strict=False)) - set(archive.table_ids)):
            try:
                archive.add_table(table_id, _whole_table(store, table_id))
            except DamagedError as error:
                if table_id in store.tables.sizes():  # else it was deleted meanwhile
                    archive.damaged[table_id] = str(error)
        if not force and Path(path).exists() and Path(path).stat().st_size:
            _check_replaces_nothing_better(store, archive, path)
        return Copied(archive.campaign_ids, len(archive.table_ids), archive.damaged)


def _copy_campaign(store: Store, archive: Archive, campaign_id: str, keys: set[str]) -> list[Entry]:
    """Returns its other keys. Of a damaged campaign, the labels and the keys as they are go under `damaged`."""
    state, log = campaign_key(campaign_id, "state"), campaign_key(campaign_id, "log")
    found = snapshot(store.redis, keys | {state, log})
    if state not in found:  # deleted meanwhile
        return []
    fields = {name.decode(): value for name, value in pairs(found[state].content)}
    events = found[log].content if log in found else []
    try:
        lasting = {name: orjson.loads(value) for name, value in fields.items() if _LASTING_FIELD.fullmatch(name)}
        served = ServedModels(store, campaign_id)
        lasting |= {name: served.get(key) for name, key in fields.items() if name.startswith(FIELD)}
        saved = Saved(campaign_id, lasting, list(map(decode, events)))
        tables = {table_id: _whole_table(store, table_id) for table_id in saved.table_ids}
        stored = StoredPieces(store, campaign_id)
        pieces = {key: piece for key in stored if (piece := stored.get(key)) is not None}
        _check(saved, tables, pieces)
    except (DamagedError, *MALFORMED) as error:
        if store.redis.exists(state):
            why = str(error) if isinstance(error, DamagedError) else "Its log or its state cannot be read."
            archive.damaged[campaign_id] = why
            archive.write(f"damaged/{campaign_id}/keys.jsonl", b"".join(entry.line() for entry in found.values()))
            with suppress(*MALFORMED):  # without its definition, only the keys are left
                remains = Remains(Definition.from_json(orjson.loads(fields["definition"])), events, store.tables)
                for name in RESCUED_EXPORTS:
                    archive.write(f"damaged/{campaign_id}/{name}.csv", csv_bytes(remains.export(name)))
        return []
    archive.add(saved, tables, pieces)
    return [entry for key, entry in found.items() if key not in (state, log)]


def _whole_table(store: Store, table_id: str) -> pa.Table:
    try:
        (table := store.tables.get(table_id)).validate(full=True)
    except NotFoundError:
        raise DamagedError(f"The table {table_id} is missing. Is FAIRLOOP_TABLES_URL that of the service?") from None
    except pa.ArrowInvalid:
        raise DamagedError(f"The table {table_id} is damaged.") from None
    return table


def _check(saved: Saved, tables: dict[str, pa.Table], pieces: dict[str, pa.Table]) -> None:
    """Open the campaign as `Campaign.load` and the service would."""
    journal, evidence = MemoryJournal.restored(saved, tables, pieces), saved.state.get("evidence")
    status(saved.id, journal.plan, journal.ledger, evidence and load_evidence(evidence))


def _check_replaces_nothing_better(store: Store, new: Archive, path: str | os.PathLike[str]) -> None:
    if store.acknowledged.missing():
        raise InputError(f"Redis has lost data, which {path} may still hold. {_OR_FORCE}")
    with open_archive(path) as earlier:
        fuller = [held for held in earlier.campaign_ids if earlier.length(held) > new.lengths.get(held, -1)]
        fuller += set(earlier.damaged) - {*new.damaged, *new.lengths, *new.table_ids}
    if fuller:
        raise InputError(
            f"{path} has more of {listing(fuller)} than the service, where that is deleted or damaged. {_OR_FORCE}"
        )


def restore(store: Store, path: str | os.PathLike[str], only: Collection[str] = ()) -> Copied:
    """Add what the service lacks, all at once, or `only` these campaigns. No campaign or monitor is overwritten."""
    finish_deleting(store)  # or it would go on to delete what comes back
    present = {*store.campaign_ids(), *map(bytes.decode, store.redis.zrange(MONITORS, 0, -1))}
    with open_archive(path) as archive, store.redis.pipeline() as writes:
        if absent := set(only) - set(archive.campaign_ids):
            raise InputError(f"{path} lacks {listing(sorted(absent))}. It has: {listing(archive.campaign_ids)}.")
        done, needed = Copied(damaged={} if only else archive.damaged), set[str]()
        for campaign_id in dict.fromkeys(only or archive.campaign_ids):
            needed.update((saved := archive.campaign(campaign_id)).table_ids)
            (done.kept if campaign_id in present else done.campaigns).append(campaign_id)
            if campaign_id not in present:
                _check(saved, archive.tables_of(saved), archive.pieces_of(saved))
                _queue_campaign(writes, saved)
        has_more = SERVICE in archive and _queue_other_keys(store, archive, writes, partial(_is_wanted, present, only))
        lacking = [name for name in (needed if only else archive.table_ids) if not _has_table(store, name)]
        if done.kept and not (done.campaigns or lacking or has_more):
            raise InputError(f"Nothing was restored: the service already has the campaign {listing(done.kept)}.")
        for table_id in lacking:
            archive.table(table_id)  # all are checked before any is written
        for table_id in lacking:
            with archive.open_table(table_id) as source, store.tables.writing(table_id) as copy:
                shutil.copyfileobj(source, copy, _PIECE_BYTES)
        for table_id in {*needed, *lacking}:
            writes.srem(DELETED_TABLES, table_id)
        for campaign_id in done.campaigns:
            ServedModels(store, campaign_id).restore(writes, archive.campaign(campaign_id).numbered("served"))
            for key in archive.piece_keys(campaign_id):
                (pieces := StoredPieces(store, campaign_id)).files.put(archive.piece(campaign_id, key), key)
                writes.sadd(pieces.index, key)
        writes.execute()
        done.tables = len(lacking)
        if SERVICE in archive and not (only or present):  # the service is now the backup, as the operator asked
            done.lost = store.accept_loss()
        with suppress(LossError):
            store.acknowledged.count_change()
        return done


def _is_wanted(present: set[str], only: Collection[str], owner: str | None) -> bool:
    return owner not in present and (not only or owner in only)


def _queue_other_keys(store: Store, archive: Archive, writes: Any, is_wanted: Callable[[str | None], bool]) -> bool:
    """Returns whether any belong to a campaign or a monitor."""
    has_owned = False
    with archive.open(SERVICE) as file:
        for entry in map(Entry.from_line, file):
            owner = _OWNER.fullmatch(key := entry.key.decode())
            if is_wanted(owner[2] if owner else None) and not _TRANSIENT.fullmatch(key):
                entry.write(store.redis, writes)
                has_owned |= bool(owner)
    return has_owned


def _has_table(store: Store, table_id: str) -> bool:
    with suppress(DamagedError):
        return _whole_table(store, table_id) is not None
    return False


def _queue_campaign(writes: Any, saved: Saved) -> None:
    state, log, tables = (campaign_key(saved.id, part) for part in ("state", "log", "tables"))
    writes.delete(state, log)
    fields = {name: json_bytes(value) for name, value in saved.state.items() if not name.startswith(FIELD)}
    writes.hset(state, mapping=fields | {"epoch": time.time()})
    for start in range(0, len(saved.events), 1000):
        writes.rpush(log, *map(encode, saved.events[start : start + 1000]))
    writes.sadd(tables, *saved.table_ids)
    writes.zadd(CAMPAIGNS, {saved.id: float(saved.state["definition"]["created_at"])})
    for queue in (TRAINER, SELECTOR):
        Task(queue).schedule(writes, saved.id)
