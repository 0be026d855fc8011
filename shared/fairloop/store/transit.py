"""Files on their way between a gateway and a worker, kept beside the tables: uploads, and large results."""

import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from fairloop import config
from fairloop.files import remove_unheld, replacing
from fairloop.store.objects import Transfer
from fairloop.store.tables import FileStore

PIECE_BYTES = 2**20
_DRAFT = re.compile(r"\.[0-9a-f]{32}\.")
_ABANDONED_SECONDS = 86_400


class Transit(FileStore):
    """Each file is written once and taken once. None is synced to disk, since none outlives its request."""

    def __init__(self, transfer: Transfer) -> None:
        super().__init__(".1.transit", transfer)

    @contextmanager
    def writing(self, file_id: str) -> Iterator[IO[bytes]]:
        """A file that a worker or a gateway can take, if the block succeeds."""
        if self.is_local:
            with replacing(Path(self._path(file_id)), sync=False) as draft, draft.open("r+b") as file:
                yield file
        else:
            with self._uploading(file_id) as file:
                yield file

    def put(self, pieces: Iterable[bytes]) -> str:
        with self.writing(file_id := uuid.uuid4().hex) as file:
            file.writelines(pieces)
        return file_id

    def put_whole(self, content: bytes | memoryview) -> str:
        """As `put`. Content that is at hand needs no draft, since nobody learns its id until it is written."""
        if not self.is_local:
            return self.put([bytes(content)])
        try:
            with open(self._path(file_id := uuid.uuid4().hex), "xb") as file:
                file.write(content)
        except OSError:
            self.delete(file_id)
            raise
        return file_id

    def take_whole(self, file_id: str) -> bytes:
        try:
            with self._local_copy(file_id) as path, open(path, "rb", buffering=0) as file:
                return file.readall()
        finally:
            self.delete(file_id)

    def take(self, file_id: str) -> Iterator[bytes]:
        try:
            with self._local_copy(file_id) as path, open(path, "rb") as file:
                yield from iter(partial(file.read, PIECE_BYTES), b"")
        finally:
            self.delete(file_id)

    @contextmanager
    def taken_as_file(self, file_id: str) -> Iterator[Path]:
        """The file on this machine, which is gone after the block. Error messages call it "the upload"."""
        try:
            with (
                self._local_copy(file_id) as copy,
                tempfile.TemporaryDirectory(dir=config.private_dir("uploads")) as folder,
            ):
                (path := Path(folder) / "the upload").symlink_to(copy)
                yield path
        finally:
            self.delete(file_id)

    def remove_drafts(self) -> None:
        """Remove the files that killed processes were writing."""
        remove_unheld(config.private_dir("uploads").iterdir())
        if self.is_local:
            remove_unheld(path for path in Path(self._root).iterdir() if _DRAFT.match(path.name))

    def remove_abandoned(self) -> None:
        """Also remove whole files that nobody took. Newer ones may still be waited for."""
        self.remove_drafts()
        before = time.time() - _ABANDONED_SECONDS
        for file_id, file in self._listing().items():
            if file.mtime.timestamp() < before:
                self.delete(file_id)
        for path in config.private_dir("uploads").iterdir():
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < before:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
