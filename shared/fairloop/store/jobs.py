"""Work that the trainers share: a job has numbered parts, each of which gives the same result wherever it runs.

So a part may safely run twice. One whose trainer died is claimed again when its lease ends.
"""

import uuid
from typing import NamedTuple

import msgspec

from fairloop.arrays import Array, unpack
from fairloop.broker.connection import PREFIX, campaign_key
from fairloop.formats import json_bytes
from fairloop.simulation.comparison import Comparison, Replay
from fairloop.store.campaigns import Store
from fairloop.store.leases import JOBS, Lease, Task
from fairloop.strategies.refits import RefitRequest, Refits

PART = Task(JOBS)
DONE = f"{PREFIX}:jobs:done"  # parts that trainers have finished, by kind
KEPT_SECONDS = 7 * 86_400

# KEYS: the job, DONE. ARGV: the field, its value, the job's kind. A job that was deleted takes no more writes.
_FINISH = """
if redis.call('EXISTS', KEYS[1]) == 0 then return end
if redis.call('HSETNX', KEYS[1], ARGV[1], ARGV[2]) == 1 and ARGV[1] ~= 'error' then
  redis.call('HINCRBY', KEYS[1], 'done', 1)
  redis.call('HINCRBY', KEYS[2], ARGV[3], 1)
end
"""


class SimulationJob(msgspec.Struct, tag_field="kind", tag="simulation"):
    table: str
    comparison: Comparison


class RefitsJob(msgspec.Struct, tag_field="kind", tag="refits"):
    campaign: str
    refits: RefitRequest


Job = SimulationJob | RefitsJob


class Progress(NamedTuple):
    job: Job
    done: int
    error: str | None


def simulation_key(job_id: str) -> str:
    return f"{PREFIX}:job:{job_id}"


def _part_name(key: str, place: int) -> str:
    return f"{key}#{place}"


class Part:
    """The part that a lease is on."""

    def __init__(self, store: Store, lease: Lease) -> None:
        self._redis, self._lease = store.redis, lease
        self.key, _, place = lease.subject.rpartition("#")
        self.place = int(place)

    def finish(self, job: Job, result: object) -> None:
        arguments = [f"result:{self.place}", json_bytes(result), job.__struct_config__.tag]
        self._lease.commit(self._redis, _FINISH, [self.key, DONE], arguments)

    def fail(self, reason: str) -> None:
        self._lease.commit(self._redis, _FINISH, [self.key, DONE], ["error", reason])


class Jobs:
    def __init__(self, store: Store) -> None:
        self._store, self._redis = store, store.redis

    def submit(self, key: str, job: Job, ranks: dict[int, int]) -> None:
        """`ranks` holds the places of its parts; of all jobs' parts, the lowest goes first."""
        with self._redis.pipeline() as writes:
            writes.hset(key, "job", msgspec.json.encode(job)).expire(key, KEPT_SECONDS)
            writes.zadd(JOBS.due_key, {_part_name(key, place): rank for place, rank in ranks.items()}).execute()
        self._store.wake(JOBS)

    def progress(self, key: str) -> Progress | None:
        """None if there is no such job."""
        job, done, error = self._redis.hmget(key, ["job", "done", "error"])
        return Progress(msgspec.json.decode(job, type=Job), int(done or 0), error and error.decode()) if job else None

    def simulated_tables(self) -> set[str]:
        """The tables of the simulations that still have a part to run."""
        with self._redis.pipeline() as reads:
            due, leased = reads.zrange(JOBS.keys[0], 0, -1).zrange(JOBS.keys[1], 0, -1).execute()
        keys = {name.decode().rpartition("#")[0] for name in (*due, *leased)}
        found = [self.progress(key) for key in keys if key.startswith(simulation_key(""))]
        return {each.job.table for each in found if each and isinstance(each.job, SimulationJob) and not each.error}

    def replays(self, key: str, places: range) -> list[Replay]:
        stored = self._redis.hmget(key, [f"result:{place}" for place in places])
        return [msgspec.json.decode(text, type=Replay) for text in stored]

    def take_back(self, key: str, place: int) -> Array | None:
        """Close a part to the trainers, and return its result if one of them has it already."""
        with self._redis.pipeline() as steps:
            _, text = steps.zrem(JOBS.due_key, _part_name(key, place)).hget(key, f"result:{place}").execute()
        return unpack(msgspec.json.decode(text)) if text else None

    def delete(self, key: str, places: range = range(0)) -> None:
        """Forget the job, and stop the parts at these places. Other parts are dropped as they come up."""
        with self._redis.pipeline() as writes:
            for place in places:
                PART.cancel(writes, _part_name(key, place))
            writes.delete(key).execute()


def over_trainers(store: Store, campaign_id: str, refits: Refits, indices: range) -> list[Array]:
    """With a store and a campaign, an `Executor` that shares a strategy's refits with the trainers.

    They start from the last fit and this process from the first. It never waits for them, so busy or dead
    trainers cost nothing but their help.
    """
    jobs, key = Jobs(store), campaign_key(campaign_id, f"job:{uuid.uuid4().hex}")
    jobs.submit(key, RefitsJob(campaign_id, refits.request()), {index: -index for index in indices})
    try:
        return [refits(index) if (done := jobs.take_back(key, index)) is None else done for index in indices]
    finally:
        jobs.delete(key)
