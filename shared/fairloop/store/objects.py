"""Moving files to and from an object store. Run as a program, this does so for the process that started it."""

import errno
import json
import os
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import pyarrow.fs

Action = Literal["download", "upload", "delete"]
# Takes the action, the object's path in the store, and a local file's path.
Transfer = Callable[[Action, str, str], None]


@cache
def _object_store() -> Any:
    return pyarrow.fs.FileSystem.from_uri(os.environ["FAIRLOOP_TABLES_URL"])[0]


def transfer(action: Action, remote: str, local: str) -> None:
    if action == "download":
        with _object_store().open_input_file(remote) as source, open(local, "wb") as copy:
            while piece := source.read(8 * 2**20):
                copy.write(piece)
    elif action == "upload":
        pyarrow.fs.copy_files(local, remote, destination_filesystem=_object_store())
    else:
        _object_store().delete_file(remote)


if __name__ == "__main__":  # a line of arguments in, and an error number out
    for line in sys.stdin:
        try:
            transfer(*json.loads(line))
            print(0, flush=True)
        except OSError as error:
            print(errno.ENOENT if isinstance(error, FileNotFoundError) else error.errno or errno.EIO, flush=True)
