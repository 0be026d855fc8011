"""Moving files to and from an object store. Run as a program, this does so for the process that started it."""

import errno
import json
import logging
import os
import re
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal

import pyarrow as pa
import pyarrow.fs

from fairloop.errors import FairloopError

log = logging.getLogger(__name__)

Action = Literal["download", "upload", "delete", "find"]
# Takes the action, the object's path in the store, and a local file's path.
Transfer = Callable[[Action, str, str], None]

PROGRAM = [sys.executable, "-P", "-m", "fairloop.store.objects"]
_AWS_ERROR = re.compile(r"AWS Error (\w+).* during (\w+) operation")  # as Arrow words it
_DENIED = "ACCESS_DENIED"
_NO_BUCKET = "That bucket does not exist. Make it, or correct the URL."
_BAD_KEYS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
_REMEDIES = {
    "NO_SUCH_BUCKET": _NO_BUCKET,
    "RESOURCE_NOT_FOUND": _NO_BUCKET,
    _DENIED: f"{_BAD_KEYS} They need s3:GetObject, s3:PutObject and s3:DeleteObject in that folder.",
    "INVALID_ACCESS_KEY_ID": _BAD_KEYS,
    "SIGNATURE_DOES_NOT_MATCH": _BAD_KEYS,
    "UNKNOWN": "Check the URL's `region` and `endpoint_override`.",
}
_PASSING = re.compile(r"HTTP status (5\d\d|429)")


@cache
def _object_store() -> tuple[Any, str]:
    files, folder = pyarrow.fs.FileSystem.from_uri(os.environ["FAIRLOOP_TABLES_URL"])
    return files, folder


def is_denied(error: OSError, operation: str) -> bool:
    return bool((found := _AWS_ERROR.search(str(error))) and found.groups() == (_DENIED, operation))


def _probe() -> None:
    """Write, read and delete a file."""
    files, folder = _object_store()
    path = f"{folder}/{uuid.uuid4().hex}.probe"
    with files.open_output_stream(path) as file:
        file.write(b"1")
    with files.open_input_file(path) as file:
        file.read()
    files.delete_file(path)


@contextmanager
def _telling_absence() -> Iterator[None]:
    """Without `s3:ListBucket`, S3 denies access to a key that is absent. That is so if other keys can be used."""
    try:
        yield
    except OSError as error:
        if not is_denied(error, "HeadObject"):
            raise
        _probe()
        raise FileNotFoundError from None


def transfer(action: Action, remote: str, local: str) -> None:
    files, _ = _object_store()
    if action == "upload":
        pyarrow.fs.copy_files(local, remote, destination_filesystem=files)
        return
    with _telling_absence():
        if action == "delete":
            files.delete_file(remote)
            return
        source = files.open_input_file(remote)
    with source:
        if action == "download":
            with open(local, "wb") as copy:
                while piece := source.read(8 * 2**20):
                    copy.write(piece)


def check() -> None:
    """Refuse a bucket that is set up wrongly. One that is only away may come back, so that is just logged.

    Another process does the check, since Arrow's S3 client cannot be used again after a fork.
    """
    printed = subprocess.run([*PROGRAM, "check"], capture_output=True, text=True, check=False).stdout.strip()
    if not printed:
        return
    bucket, code, operation = printed.split()
    if code in _REMEDIES:
        raise FairloopError(
            f"FAIRLOOP_TABLES_URL names {bucket!r}, where {operation} fails ({code}). {_REMEDIES[code]}"
        )
    log.warning("The bucket %r cannot be used at present (%s). Check FAIRLOOP_TABLES_URL", bucket, code)


def _print_fault() -> None:
    """Arrow's own message may quote a key."""
    try:
        _probe()
    except (OSError, pa.ArrowException) as error:
        found = None if _PASSING.search(str(error)) else _AWS_ERROR.search(str(error))
        print(_object_store()[1].partition("/")[0], *(found.groups() if found else ("UNAVAILABLE", "access")))


def _serve() -> None:
    """A line of arguments in, and an error number out."""
    for line in sys.stdin:
        try:
            transfer(*json.loads(line))
            print(0, flush=True)
        except OSError as error:
            print(errno.ENOENT if isinstance(error, FileNotFoundError) else error.errno or errno.EIO, flush=True)


if __name__ == "__main__":
    _print_fault() if sys.argv[1:] == ["check"] else _serve()
