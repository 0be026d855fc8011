"""Work that the trainers share: a job has numbered parts, each of which gives the same result wherever it runs.

So a part may safely run twice. One whose trainer died is claimed again when its lease ends.
"""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import orjson

from fairloop.arrays import Array, Json, pack, unpack
from fairloop.formats import json_bytes
from fairloop.store.connection import PREFIX, campaign_key
from fairloop.store.replica import Replica
from fairloop.strategies.refits import Refits, Work, spreader

PARTS = f"{PREFIX}:jobs"  # open parts, by the time from which they may be claimed; small scores only rank them
DONE = f"{PREFIX}:jobs:done"  # parts that trainers have finished, by kind
LEASE_SECONDS = 10
KEPT_SECONDS = 7 * 86_400
_MAX_ATTEMPTS = 3

_CLAIM = """
local part = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'LIMIT', 0, 1)[1]
if part then redis.call('ZADD', KEYS[1], ARGV[2], part) end
return part
"""
# A job that was deleted or has failed takes no more writes, and its parts are dropped as they come up.
_ATTEMPT = """
if redis.call('EXISTS', KEYS[2]) == 0 or redis.call('HEXISTS', KEYS[2], 'error') == 1 then
  redis.call('ZREM', KEYS[1], ARGV[1])
  return false
end
return {redis.call('HINCRBY', KEYS[2], 'attempts:' .. ARGV[1], 1), redis.call('HGET', KEYS[2], 'job')}
"""
_FINISH = """
redis.call('ZREM', KEYS[1], ARGV[1])
if redis.call('EXISTS', KEYS[2]) == 0 then return end
if redis.call('HSETNX', KEYS[2], ARGV[2], ARGV[3]) == 1 and ARGV[2] ~= 'error' then
  redis.call('HINCRBY', KEYS[2], 'done', 1)
  redis.call('HINCRBY', KEYS[3], ARGV[4], 1)
end
"""


def simulation_key(job_id: str) -> str:
    return f"{PREFIX}:job:{job_id}"


def _part_name(key: str, place: int) -> str:
    return f"{key}#{place}"


@dataclass(frozen=True)
class Part:
    key: str
    place: int
    job: Json

    @property
    def name(self) -> str:
        return _part_name(self.key, self.place)


class Jobs:
    def __init__(self, redis: Any) -> None:
        self._redis = redis

    def submit(self, key: str, job: Json, ranks: dict[int, int]) -> None:
        """`job` names its `kind`. `ranks` holds the places of its parts; of all jobs' parts, the lowest goes first."""
        with self._redis.pipeline() as writes:
            writes.hset(key, "job", json_bytes(job)).expire(key, KEPT_SECONDS)
            writes.zadd(PARTS, {_part_name(key, place): rank for place, rank in ranks.items()}).execute()

    def any_open(self) -> bool:
        return bool(self._redis.zcount(PARTS, "-inf", time.time()))

    def claim(self) -> Part | None:
        while name := self._redis.eval(_CLAIM, 1, PARTS, time.time(), time.time() + LEASE_SECONDS):
            key, _, place = name.decode().rpartition("#")
            if found := self._redis.eval(_ATTEMPT, 2, PARTS, key, name):
                part = Part(key, int(place), orjson.loads(found[1]))
                if found[0] <= _MAX_ATTEMPTS:
                    return part
                self.fail(part, f"Trainers died {_MAX_ATTEMPTS} times on one run. They may be short of memory.")
        return None

    def renew(self, part: Part) -> None:
        self._redis.zadd(PARTS, {part.name: time.time() + LEASE_SECONDS}, xx=True)

    def finish(self, part: Part, result: Json) -> None:
        self._close(part, f"result:{part.place}", json_bytes(result))

    def fail(self, part: Part, reason: str) -> None:
        self._close(part, "error", reason.encode())

    def _close(self, part: Part, field: str, value: bytes) -> None:
        self._redis.eval(_FINISH, 3, PARTS, part.key, DONE, part.name, field, value, part.job["kind"])

    def progress(self, key: str) -> tuple[Json, int, str | None] | None:
        """The job, how many parts are done, and why it failed; None if there is no such job."""
        job, done, error = self._redis.hmget(key, ["job", "done", "error"])
        return (orjson.loads(job), int(done or 0), error and error.decode()) if job else None

    def results(self, key: str, places: range) -> list[Json]:
        return [orjson.loads(text) for text in self._redis.hmget(key, [f"result:{place}" for place in places])]

    def take_back(self, key: str, place: int) -> Json | None:
        """Close a part to the trainers, and return its result if one of them has it already."""
        with self._redis.pipeline() as steps:
            _, text = steps.zrem(PARTS, _part_name(key, place)).hget(key, f"result:{place}").execute()
        return orjson.loads(text) if text else None

    def delete(self, key: str, places: range) -> None:
        with self._redis.pipeline() as writes:
            writes.delete(key).zrem(PARTS, *(_part_name(key, place) for place in places)).execute()


@contextmanager
def over_trainers(replica: Replica) -> Iterator[None]:
    """Share a strategy's refits with the trainers.

    They start from the last fit and this process from the first. It never waits for them, so busy or dead
    trainers cost nothing but their help.
    """

    def spread(refits: Refits, work: Work, places: range) -> list[Array]:
        jobs, key = Jobs(replica.store.redis), campaign_key(replica.id, f"job:{uuid.uuid4().hex}")
        job = {"kind": "refits", "campaign": replica.id, "refits": refits.to_json()}
        jobs.submit(key, job, {place: -place for place in places})
        try:
            return [unpack(jobs.take_back(key, place) or pack(work(place))) for place in places]
        finally:
            jobs.delete(key, places)

    token = spreader.set(spread)
    try:
        yield
    finally:
        spreader.reset(token)
