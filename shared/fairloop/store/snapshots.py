"""Redis keys of any type, read as of one moment into lines of JSON, and written back."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from fairloop.broker.connection import PREFIX, run_script

_SNAPSHOT = """
local readers = {
  string = {'GET'}, hash = {'HGETALL'}, set = {'SMEMBERS'}, list = {'LRANGE', 0, -1},
  zset = {'ZRANGE', 0, -1, 'WITHSCORES'}, stream = {'XRANGE', '-', '+'}}
local found = {}
for _, key in ipairs(KEYS) do
  local kind = redis.call('TYPE', key).ok
  local reader = readers[kind]
  if reader then
    table.insert(found, {key, kind, redis.call('PTTL', key), redis.call(reader[1], key, unpack(reader, 2))})
  end
end
return found
"""


class Entry(NamedTuple):
    key: bytes
    kind: bytes
    milliseconds: int  # until it expires
    content: Any

    def line(self) -> bytes:
        return f"{json.dumps(self, default=lambda value: value.decode(errors='surrogateescape'))}\n".encode()

    @classmethod
    def from_line(cls, line: bytes) -> "Entry":
        entry = cls(*_as_bytes(json.loads(line)))
        if not entry.key.startswith(f"{PREFIX}:".encode()):
            raise KeyError(entry.key)
        return entry

    def write(self, redis: Any, writes: Any) -> None:
        """Collections are merged with what Redis has; otherwise its own value stays."""
        key, kind, milliseconds, content = self
        if kind == b"hash":
            for name, value in pairs(content):
                writes.hsetnx(key, name, value)
        elif kind == b"set":
            writes.sadd(key, *content)
        elif kind == b"zset":
            writes.zadd(key, {name: float(score) for name, score in pairs(content)}, nx=True)
        elif redis.exists(key):
            return
        elif kind == b"string":
            writes.set(key, content)
        elif kind == b"list":
            writes.rpush(key, *content)
        else:
            for entry_id, fields in content:
                writes.xadd(key, dict(pairs(fields)), entry_id)
        if milliseconds > 0:
            writes.pexpire(key, milliseconds)


def snapshot(redis: Any, keys: Iterable[str]) -> dict[str, Entry]:
    return {found[0].decode(): Entry(*found) for found in run_script(redis, _SNAPSHOT, list(keys), [])}


def pairs(flat: list[bytes]) -> list[tuple[bytes, bytes]]:
    return list(zip(flat[::2], flat[1::2], strict=True))


def _as_bytes(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_bytes(inner) for inner in value]
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value
