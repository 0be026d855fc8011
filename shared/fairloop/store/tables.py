"""Uploaded tables: immutable Arrow files in a folder or an object store, mapped into memory rather than read."""

import os
import re
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.fs

from fairloop import config
from fairloop.campaign.archive import read_table_file, write_table
from fairloop.errors import DamagedError, FairloopError, NotFoundError, NotReadyError
from fairloop.files import hold, replacing, syncing
from fairloop.store import objects

_MIN_MAPPED_BYTES = 2**20  # a stream adds many small tables, and a process may map only some 65,000 files
_STALLED_SECONDS = 2
_WRITE_BYTES = 2**21  # the system caches, and later maps, large writes in large pages


def no_table(table_id: str) -> NotFoundError:
    return NotFoundError(f"No table has the id {table_id[:64]!r}. Upload it to /v1/tables first.")


class FileStore:
    """The folder or bucket at FAIRLOOP_TABLES_URL, or else `tables` in the data directory."""

    def __init__(self, suffix: str, transfer: objects.Transfer = objects.transfer) -> None:
        self._suffix = suffix  # its number is the format
        self._transfer = transfer
        url = os.environ.get("FAIRLOOP_TABLES_URL") or str(config.private_dir("tables"))
        try:
            self._files, self._root = pyarrow.fs.FileSystem.from_uri(url)
        except pa.ArrowException:  # its message would quote the URL, with any secret in it
            raise FairloopError(
                "FAIRLOOP_TABLES_URL must be an absolute path, or a URL such as s3://bucket/folder?region=eu-west-1."
            ) from None
        except OSError:  # Arrow asks Amazon for the bucket's region if the URL has none
            raise FairloopError(
                f"Cannot find the bucket {urlsplit(url).hostname!r}. Check FAIRLOOP_TABLES_URL, and give its `region`."
            ) from None
        self.is_local = isinstance(self._files, pyarrow.fs.LocalFileSystem)
        if self.is_local:
            Path(self._root).mkdir(mode=0o700, parents=True, exist_ok=True)

    def _path(self, table_id: str) -> str:
        if not re.fullmatch("[0-9a-f]{32}", table_id):
            raise no_table(table_id)
        return f"{self._root}/{table_id}{self._suffix}"

    def check(self) -> None:
        """At the start: refuse a bucket that cannot be used."""
        if not self.is_local:
            objects.check()

    def require(self, table_id: str) -> None:
        try:
            os.stat(self._path(table_id)) if self.is_local else self._transfer("find", self._path(table_id), "")
        except FileNotFoundError:
            raise no_table(table_id) from None

    def _listing(self, strict: bool = False) -> dict[str, Any]:
        """Empty for a bucket that may not be listed, unless `strict`."""
        try:
            found = self._files.get_file_info(pyarrow.fs.FileSelector(self._root, allow_not_found=True))
        except OSError as error:
            if not objects.is_denied(error, "ListObjectsV2"):
                raise
            if strict:
                raise NotReadyError("Listing the tables needs the permission s3:ListBucket on their bucket.") from None
            return {}
        return {file.base_name[: -len(self._suffix)]: file for file in found if file.base_name.endswith(self._suffix)}

    @contextmanager
    def _local_copy(self, table_id: str) -> Iterator[str]:
        """The path of the file on this machine, for the block."""
        try:
            if self.is_local:
                yield self._path(table_id)
            else:
                with _scratch_file() as copy:
                    self._transfer("download", self._path(table_id), copy.name)
                    yield copy.name
        except FileNotFoundError:
            raise no_table(table_id) from None

    @contextmanager
    def _uploading(self, table_id: str) -> Iterator[Any]:
        with _scratch_file() as draft:  # Arrow would complete an upload that an error cut short
            yield draft
            draft.flush()
            self._transfer("upload", self._path(table_id), draft.name)

    def delete(self, table_id: str) -> None:
        with suppress(FileNotFoundError, NotFoundError):
            os.unlink(self._path(table_id)) if self.is_local else self._transfer("delete", self._path(table_id), "")


class TableStore(FileStore):
    def __init__(self, suffix: str = ".1.arrow", transfer: objects.Transfer = objects.transfer) -> None:
        super().__init__(suffix, transfer)

    def sizes(self, strict: bool = True) -> dict[str, int]:
        """The bytes of every table, by id. Unless `strict`, a bucket that may not be listed shows none."""
        return {table_id: file.size for table_id, file in self._listing(strict).items()}

    @contextmanager
    def writing(self, table_id: str, *, is_small: bool = False) -> Iterator[Any]:
        """A file that becomes the table, whole and durable, if the block succeeds."""
        if self.is_local:
            with (
                replacing(Path(self._path(table_id))) as path,
                pa.OSFile(str(path), "wb") as file,
                pa.BufferedOutputStream(file, _WRITE_BYTES) as buffered,
                nullcontext() if is_small else syncing(file.fileno()),
            ):
                yield buffered
        else:
            with self._uploading(table_id) as file:
                yield file

    def put(self, table: pa.Table, table_id: str | None = None) -> str:
        table_id = table_id or uuid.uuid4().hex
        with self.writing(table_id, is_small=table.get_total_buffer_size() < _WRITE_BYTES) as file:
            write_table(table, file)
        return table_id

    def await_writer(self, table_id: str) -> None:
        """Wait while the table is being written to the folder, unless its writer has stalled or died."""
        path = Path(self._path(table_id))
        for draft in path.parent.glob(f".{path.name}.*") if self.is_local and not path.exists() else ():
            with suppress(FileNotFoundError):
                while abs(time.time() - draft.stat().st_mtime) < _STALLED_SECONDS:
                    time.sleep(0.002)

    def get(self, table_id: str) -> pa.Table:
        """A mapping keeps a downloaded copy alive for just as long as the table."""
        with self._local_copy(table_id) as path, pa.memory_map(path) as file:
            is_small = file.size() < _MIN_MAPPED_BYTES
            content = pa.py_buffer(file.read()) if is_small else file
            try:
                return read_table_file(content)
            except ValueError:
                raise DamagedError(f"The table {table_id} is damaged.") from None


def _scratch_file() -> Any:
    file = tempfile.NamedTemporaryFile(dir=config.private_dir("uploads"))  # noqa: SIM115
    hold(file.fileno())
    return file
