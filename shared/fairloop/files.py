"""Files that are private to their owner, and are either whole or absent."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fairloop.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path to write to; it becomes `path`, durably, if the block succeeds."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        yield Path(temporary)
        os.fsync(descriptor)
        os.replace(temporary, path)
        folder = os.open(path.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
    finally:
        os.close(descriptor)
        Path(temporary).unlink(missing_ok=True)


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
