"""How many changes the service has acknowledged, counted in Redis and again in a file, so that a loss shows.

Redis loses writes only from the end of its log. Each data directory has its own count there, which a write raises in
the same step. The file follows before the write is acknowledged, so it is ahead only if Redis has lost something.
"""

import logging
import os
import struct
import uuid
from functools import cache
from typing import Any, NamedTuple

from redis import RedisError

from fairloop import config
from fairloop.broker.connection import PREFIX, run_script
from fairloop.files import create_once

log = logging.getLogger(__name__)

ACKNOWLEDGED = f"{PREFIX}:acknowledged"
# The directory's name, and the latest counts. Each has its own slot, so that processes need no lock to write them.
_NAME_BYTES, _SLOTS = 32, 60
_FILE = struct.Struct(f"<{_NAME_BYTES}s{_SLOTS}Q")

# Starts a script whose last key is ACKNOWLEDGED, and whose last arguments are a `Mark`. It takes those off.
CHECK_MARK = """
local counts, mark, directory = table.remove(KEYS), table.remove(ARGV), table.remove(ARGV)
local missing = mark - (redis.call('HGET', counts, directory) or 0)
if missing > 0 then return missing end
local function acknowledge() return redis.call('HINCRBY', counts, directory, 1) end
"""


class LossError(RedisError):
    """Redis holds less than was acknowledged. Nothing goes on until the operator says how."""


class Mark(NamedTuple):
    directory: bytes
    changes: int


class Acknowledged:
    def __init__(self, redis: Any) -> None:
        self._redis, self._path = redis, config.private_dir() / "acknowledged"

    def _mark(self) -> Mark:
        try:
            with open(self._path, "rb", buffering=0) as file:
                directory, *counts = _FILE.unpack(file.read(_FILE.size).ljust(_FILE.size, b"\0"))
        except FileNotFoundError:
            create_once(self._path, uuid.uuid4().hex.encode().ljust(_FILE.size, b"\0"))
            return self._mark()
        return Mark(directory, max(counts))

    def run(self, script: str, keys: list[str], arguments: list[Any]) -> Any:
        """Run a script unless there is a loss. It may call `acknowledge()`, and must not return a bare number."""
        answer = run_script(self._redis, CHECK_MARK + script, [*keys, ACKNOWLEDGED], [*arguments, *self._mark()])
        if isinstance(answer, int):
            _log_once(answer)
            raise LossError(
                f"Redis has lost the last {answer:,} of the changes that this service acknowledged, labels perhaps "
                "among them: its files were cut short or removed, or it is another Redis. Put its files back, or "
                "`fairloop restore` a backup into an empty Redis. To go on with what is left, run "
                "`fairloop accept-loss`."
            )
        return answer

    def note(self, count: int) -> None:
        """Write down what `acknowledge()` returned. It is not synced: after a power cut the file can only be behind."""
        descriptor = os.open(self._path, os.O_WRONLY)
        try:
            os.pwrite(descriptor, count.to_bytes(8, "little"), _NAME_BYTES + count % _SLOTS * 8)
        finally:
            os.close(descriptor)

    def check(self) -> None:
        self.run("", [], [])

    def count_change(self) -> None:
        """For a change that has just been stored by other means."""
        self.note(*self.run("return {acknowledge()}", [], []))

    def missing(self) -> int:
        """How many changes Redis has lost."""
        mark = self._mark()
        return max(0, mark.changes - int(self._redis.hget(ACKNOWLEDGED, mark.directory) or 0))

    def write_off(self, writes: Any) -> None:
        """Have a transaction bring Redis's count up to the file's."""
        writes.hset(ACKNOWLEDGED, *self._mark())


@cache
def _log_once(missing: int) -> None:
    log.error("Redis has lost %d acknowledged changes", missing)
