"""Files on their way between a gateway and a worker, kept beside the tables: uploads, and large results."""

import shutil
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fairloop import config
from fairloop.store.tables import FileStore

PIECE_BYTES = 2**20
_ABANDONED_SECONDS = 86_400


class Transit(FileStore):
    """Each file is written once and taken once. None is synced to disk, since none outlives its request."""

    def __init__(self) -> None:
        super().__init__(".1.transit")

    def put(self, pieces: Iterable[bytes]) -> str:
        file_id = uuid.uuid4().hex
        try:
            with self._files.open_output_stream(self._path(file_id)) as file:
                for piece in pieces:
                    file.write(piece)
        except BaseException:
            self.delete(file_id)
            raise
        return file_id

    def size(self, file_id: str) -> int:
        return int(self._files.get_file_info(self._path(file_id)).size)

    def take(self, file_id: str) -> Iterator[bytes]:
        try:
            with self.reading(file_id) as file:
                while piece := file.read(PIECE_BYTES):
                    yield piece
        finally:
            self.delete(file_id)

    @contextmanager
    def taken_as_file(self, file_id: str) -> Iterator[Path]:
        """The file on this machine, which is gone after the block. Error messages call it "the upload"."""
        with tempfile.TemporaryDirectory(dir=config.private_dir("uploads")) as folder:
            path = Path(folder) / "the upload"
            try:
                if self._is_local:
                    path.symlink_to(self._path(file_id))
                else:
                    with path.open("wb") as copy:
                        copy.writelines(self.take(file_id))
                yield path
            finally:
                self.delete(file_id)

    def remove_abandoned(self) -> None:
        """Remove what killed processes left behind. Newer files may still be in use."""
        before = time.time() - _ABANDONED_SECONDS
        for file_id, file in self._listing().items():
            if file.mtime.timestamp() < before:
                self.delete(file_id)
        for path in config.private_dir("uploads").iterdir():
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < before:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
