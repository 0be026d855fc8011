"""The file that `Campaign.save` and `fairloop backup` write: a zip of JSON and Arrow files.

fairloop.json                    the format, and the campaigns' ids
campaigns/ID/log.jsonl           the events
campaigns/ID/state.json          the definition, the workers' state and the models
campaigns/ID/pieces/KEY.arrow    its sentence embeddings, if it has a `text_model`
tables/ID.arrow                  each table
service.jsonl                    in a backup: labeler keys, connections, monitors and the like
"""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import msgspec
import orjson
import pyarrow as pa

from fairloop.arrays import Json
from fairloop.campaign.events import Event, RowsAdded, decode, encode
from fairloop.errors import InputError
from fairloop.files import check_writable, replacing
from fairloop.formats import FORMAT, json_bytes, migrated

_ID = "[0-9a-f]{32}"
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


def _read_table(file: IO[bytes]) -> pa.Table:
    with file:
        table = pa.ipc.open_file(pa.py_buffer(file.read())).read_all()
    table.validate(full=True)
    return table


class Archive:
    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file
        self.campaign_ids: list[str] = []

    def open(self, name: str) -> IO[bytes]:
        """A member to read or, in a new archive, to write."""
        return self._file.open(name, "w", force_zip64=True) if self._file.mode == "w" else self._file.open(name)

    def open_table(self, table_id: str) -> IO[bytes]:
        return self.open(f"tables/{table_id}.arrow")

    def __contains__(self, name: str) -> bool:
        return name in self._file.namelist()

    @property
    def table_ids(self) -> list[str]:
        return [found[1] for name in self._file.namelist() if (found := re.fullmatch(rf"tables/({_ID})\.arrow", name))]

    def table(self, table_id: str) -> pa.Table:
        return _read_table(self.open_table(table_id))

    def open_piece(self, campaign_id: str, key: str) -> IO[bytes]:
        return self.open(f"campaigns/{campaign_id}/pieces/{key}.arrow")

    def piece_keys(self, campaign_id: str) -> list[str]:
        pattern = re.compile(rf"campaigns/{campaign_id}/pieces/({_ID})\.arrow")
        return [found[1] for found in map(pattern.fullmatch, self._file.namelist()) if found]

    def piece(self, campaign_id: str, key: str) -> pa.Table:
        return _read_table(self.open_piece(campaign_id, key))

    def add(self, saved: Saved) -> None:
        self._file.writestr(f"campaigns/{saved.id}/state.json", json_bytes(saved.state))
        self._file.writestr(
            f"campaigns/{saved.id}/log.jsonl", b"".join(encode(event) + b"\n" for event in saved.events)
        )
        self.campaign_ids.append(saved.id)

    def campaign(self, campaign_id: str) -> Saved:
        if not re.fullmatch(_ID, campaign_id):
            raise KeyError(campaign_id)
        with self.open(f"campaigns/{campaign_id}/log.jsonl") as log:
            events = list(map(decode, log))
        return Saved(campaign_id, orjson.loads(self._file.read(f"campaigns/{campaign_id}/state.json")), events)


def _is_archive(path: str | os.PathLike[str]) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, "fairloop.json").exists()


@contextmanager
def new_archive(path: str | os.PathLike[str]) -> Iterator[Archive]:
    """The file is private to its owner, and appears only if the block succeeds."""
    check_writable(Path(path))
    if Path(path).is_file() and Path(path).stat().st_size and not _is_archive(path):
        raise InputError(f"{path} exists, and is not a file that Fairloop saved. Choose another name.")
    with replacing(Path(path)) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        archive = Archive(file)
        yield archive
        file.writestr("fairloop.json", json_bytes({"format": FORMAT, "campaigns": archive.campaign_ids}))


@contextmanager
def open_archive(path: str | os.PathLike[str]) -> Iterator[Archive]:
    """Damage that shows anywhere in the block becomes an InputError."""
    if not (Path(path).is_file() and os.access(path, os.R_OK)):
        raise InputError(f"Cannot read {path}: it is not a readable file.")
    try:
        with zipfile.ZipFile(path) as file:
            manifest = orjson.loads(file.read("fairloop.json"))
            migrated(manifest)
            archive = Archive(file)
            archive.campaign_ids = list(manifest["campaigns"])
            yield archive
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, *_MALFORMED) as error:
        raise InputError(f"{path} is damaged, or is not a file that Fairloop saved.") from error


_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, pa.ArrowException, msgspec.DecodeError)
