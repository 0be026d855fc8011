"""The file that `Campaign.save` and `fairloop backup` write: a zip of JSON and Arrow files.

fairloop.json                    the format, the campaigns' ids, the other members, and what is damaged
campaigns/ID/log.jsonl           the events
campaigns/ID/state.json          the definition, the workers' state and the models
campaigns/ID/pieces/KEY.arrow    its sentence embeddings, if it has a `text_model`
tables/ID.arrow                  each table
service.jsonl                    in a backup: labeler keys, connections, monitors and the like
damaged/ID/                      in a backup: the labels and the raw keys of a campaign that cannot be opened
"""

import errno
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import orjson
import pyarrow as pa

from fairloop.arrays import Json
from fairloop.campaign.events import Event, RowsAdded, decode, encode
from fairloop.errors import MALFORMED, InputError
from fairloop.files import check_writable, replacing
from fairloop.formats import FORMAT, json_bytes, migrated

_ID = "[0-9a-f]{32}"
_MANIFEST = "fairloop.json"
SERVICE = "service.jsonl"


@dataclass(frozen=True)
class Saved:
    """One campaign. `state` has `definition` and may have `trained`, `selection`, `evidence` and models."""

    id: str
    state: Json
    events: list[Event]

    def numbered(self, kind: str) -> dict[int, Json]:
        """By version: the trainer's models (`model:N`), or those that were handed out (`served:N`)."""
        return {int(name.partition(":")[2]): model for name, model in self.state.items() if name.startswith(f"{kind}:")}

    @property
    def table_ids(self) -> list[str]:
        added = [event.table for event in self.events if isinstance(event, RowsAdded)]
        return [*self.state["definition"]["tables"].values(), *added]


def write_table(table: pa.Table, file: Any) -> None:
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table.unify_dictionaries())


def read_table_file(file: Any) -> pa.Table:
    """Raises a ValueError if the file is damaged."""
    try:
        return pa.ipc.open_file(file).read_all()
    except (OSError, pa.ArrowException) as error:
        raise ValueError("This is not a whole Arrow file.") from error


class Archive:
    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file
        self.campaign_ids: list[str] = []
        self.damaged: dict[str, str] = {}  # by id: why a campaign or a table is left out
        self.lengths: dict[str, int] = {}  # of the logs that were added

    def open(self, name: str) -> IO[bytes]:
        """A member to read or, in a new archive, to write."""
        return self._file.open(name, "w", force_zip64=True) if self._file.mode == "w" else self._file.open(name)

    def write(self, name: str, content: bytes) -> None:
        self._file.writestr(name, content)

    def open_table(self, table_id: str) -> IO[bytes]:
        return self.open(f"tables/{table_id}.arrow")

    def __contains__(self, name: str) -> bool:
        return name in self._file.NameToInfo

    @property
    def table_ids(self) -> list[str]:
        return self._ids_in("tables")

    def piece_keys(self, campaign_id: str) -> list[str]:
        return self._ids_in(f"campaigns/{campaign_id}/pieces")

    def _ids_in(self, folder: str) -> list[str]:
        pattern = re.compile(rf"{folder}/({_ID})\.arrow")
        return [found[1] for found in map(pattern.fullmatch, self._file.namelist()) if found]

    def _read_table(self, name: str) -> pa.Table:
        table = read_table_file(pa.py_buffer(self._file.read(name)))
        table.validate(full=True)
        return table

    def table(self, table_id: str) -> pa.Table:
        return self._read_table(f"tables/{table_id}.arrow")

    def piece(self, campaign_id: str, key: str) -> pa.Table:
        return self._read_table(f"campaigns/{campaign_id}/pieces/{key}.arrow")

    def tables_of(self, saved: Saved) -> dict[str, pa.Table]:
        return {table_id: self.table(table_id) for table_id in saved.table_ids}

    def pieces_of(self, saved: Saved) -> dict[str, pa.Table]:
        return {key: self.piece(saved.id, key) for key in self.piece_keys(saved.id)}

    def add_table(self, table_id: str, table: pa.Table) -> None:
        if f"tables/{table_id}.arrow" not in self:
            with self.open_table(table_id) as file:
                write_table(table, file)

    def add(self, saved: Saved, tables: Mapping[str, pa.Table], pieces: Mapping[str, pa.Table]) -> None:
        self.write(f"campaigns/{saved.id}/state.json", json_bytes(saved.state))
        self.write(f"campaigns/{saved.id}/log.jsonl", b"".join(encode(event) + b"\n" for event in saved.events))
        for table_id, table in tables.items():
            self.add_table(table_id, table)
        for key, piece in pieces.items():
            with self.open(f"campaigns/{saved.id}/pieces/{key}.arrow") as file:
                write_table(piece, file)
        self.campaign_ids.append(saved.id)
        self.lengths[saved.id] = len(saved.events)

    def length(self, campaign_id: str) -> int:
        """How many events the campaign has."""
        with self.open(f"campaigns/{campaign_id}/log.jsonl") as log:
            return sum(1 for _ in log)

    def campaign(self, campaign_id: str) -> Saved:
        if not re.fullmatch(_ID, campaign_id):
            raise KeyError(campaign_id)
        with self.open(f"campaigns/{campaign_id}/log.jsonl") as log:
            events = list(map(decode, log))
        return Saved(campaign_id, orjson.loads(self._file.read(f"campaigns/{campaign_id}/state.json")), events)


def _holds(path: str | os.PathLike[str], member: str) -> bool:
    with suppress(zipfile.BadZipFile, NotImplementedError, ValueError, OSError), zipfile.ZipFile(path) as file:
        return member in file.NameToInfo
    return False


def is_backup(path: str | os.PathLike[str]) -> bool:
    return _holds(path, SERVICE)


@contextmanager
def new_archive(path: str | os.PathLike[str]) -> Iterator[Archive]:
    """The file is private to its owner. It appears only if the block succeeds, and it reads back as it was written."""
    check_writable(Path(path))
    if Path(path).is_file() and Path(path).stat().st_size and not _holds(path, _MANIFEST):
        raise InputError(f"{path} exists, and is not a file that Fairloop saved. Choose another name.")
    with replacing(Path(path)) as draft:
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
            archive = Archive(file)
            yield archive
            listed = {"campaigns": archive.campaign_ids, "members": file.namelist(), "damaged": archive.damaged}
            archive.write(_MANIFEST, json_bytes({"format": FORMAT} | listed))
        with zipfile.ZipFile(draft) as file:
            if file.testzip():
                raise OSError(errno.EIO, f"What was written for {path} does not read back. Check the disk.")


@contextmanager
def open_archive(path: str | os.PathLike[str]) -> Iterator[Archive]:
    """Damage that shows anywhere in the block becomes an InputError."""
    if not (Path(path).is_file() and os.access(path, os.R_OK)):
        raise InputError(f"Cannot read {path}: it is not a readable file.")
    try:
        with zipfile.ZipFile(path) as file:
            for member in file.infolist():
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.header_offset < 0:
                    raise zipfile.BadZipFile(member.filename)
            manifest = migrated(orjson.loads(file.read(_MANIFEST)))
            if absent := set(manifest.get("members", ())) - set(file.namelist()):
                raise KeyError(absent)
            archive = Archive(file)
            archive.campaign_ids, archive.damaged = list(manifest["campaigns"]), dict(manifest.get("damaged", {}))
            yield archive
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError, pa.ArrowException, *MALFORMED) as error:
        raise InputError(f"{path} is damaged, or is not a file that Fairloop saved.") from error
