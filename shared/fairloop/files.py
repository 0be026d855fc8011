"""Files that are private to their owner, and are either whole or absent."""

import fcntl
import os
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

from fairloop.errors import InputError

_SYNC_PAUSE_SECONDS = 0.005


@contextmanager
def replacing(path: Path, *, sync: bool = True) -> Iterator[Path]:
    """A temporary path to write to; it becomes `path` if the block succeeds, and with `sync` durably so."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        hold(descriptor)
        yield Path(temporary)
        if sync:
            os.fsync(descriptor)
        os.replace(temporary, path)
        if sync:
            folder = os.open(path.parent, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)
    finally:
        os.close(descriptor)
        Path(temporary).unlink(missing_ok=True)


@contextmanager
def syncing(descriptor: int) -> Iterator[None]:
    """Have the disk take a file while the block writes it, so that the last sync finds little left to do."""
    is_written = Event()

    def sync() -> None:
        while not is_written.wait(_SYNC_PAUSE_SECONDS):
            os.fsync(descriptor)

    with ThreadPoolExecutor(1) as thread:
        synced = thread.submit(sync)
        try:
            yield
        finally:
            is_written.set()
        synced.result()


def hold(descriptor: int) -> None:
    """Mark a draft as in use, for as long as it is open."""
    with suppress(OSError):  # a file system without locks, on which `remove_unheld` removes nothing
        fcntl.flock(descriptor, fcntl.LOCK_EX)


def remove_unheld(drafts: Iterable[Path]) -> None:
    """Remove the drafts of processes that were killed. An empty one may not be held yet."""
    for path in drafts:
        with suppress(OSError), path.open("r+b") as draft:
            if path.stat().st_size:
                fcntl.flock(draft, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()


def create_once(path: Path, content: bytes) -> None:
    """Of processes that do this together, the first wins."""
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, path)


def check_writable(path: Path) -> None:
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists, and that you may write to.")


def write_private(path: Path, content: bytes) -> None:
    check_writable(path)
    with replacing(path) as temporary:
        temporary.write_bytes(content)
