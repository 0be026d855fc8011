"""Tasks in Redis, and the lease under which one worker at a time runs each.

A queue is a sorted set of task names by the time from which they are due. Claiming a task moves it to a second set,
by the time at which its lease ends, so a task whose worker died is claimed again, and one that is scheduled while it
runs is run once more. A lease has a fencing token: after a later claim, the earlier worker's commits are refused.

Only scheduling and commits wait for Redis's disk. Claims and releases reach it with the next `Queue.sync`, so after a
restart Redis has its latest tasks as due again. That is harmless: any task may run twice, as when its worker dies.
"""

import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from fairloop.broker.connection import PREFIX, UNSYNCED, run_script

LEASE_SECONDS = 2

# Every script takes `Queue.keys`, and a task's name and a lease's token as its first arguments.
# Leases end by Redis's clock, which all workers share.
_NAMES = """
local due, leased, holders, unsynced = unpack(KEYS)
local name, token = unpack(ARGV)
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local function is_held() return string.sub(redis.call('HGET', holders, 'fence ' .. name) or '', 1, #token) == token end
"""
_IN_MEMORY = f"""{_NAMES} {UNSYNCED}
local function first_waiting()
  local first = redis.call('ZRANGE', due, 0, redis.call('ZCARD', leased), 'WITHSCORES')
  for i = 1, #first, 2 do
    if not redis.call('ZSCORE', leased, first[i]) then return first[i + 1], first[i] end
  end
  return false
end
"""
# Returns the task's name and its attempt, if one is due, and when the next task is.
_CLAIM = f"""{_IN_MEMORY}
local since = ARGV[3]
name = redis.call('ZRANGEBYSCORE', leased, '-inf', now, 'LIMIT', 0, 1)[1]
if not name then
  since, name = first_waiting()
  if not since or tonumber(since) > tonumber(ARGV[3]) then return since end
end
redis.call('ZADD', leased, now + {LEASE_SECONDS}, name)
redis.call('ZREM', due, name)
redis.call('SADD', unsynced, name)
redis.call('HSET', holders, 'fence ' .. name, token .. ':0')
redis.call('HSETNX', holders, 'since ' .. name, since)
local next_due = redis.call('ZCOUNT', leased, '-inf', now) > 0 and ARGV[3] or first_waiting()
return {{name, redis.call('HINCRBY', holders, 'attempt ' .. name, 1), next_due}}
"""
# A lease that ran out while no other worker claimed the task is taken up again.
_RENEW = f"{_IN_MEMORY} return is_held() and redis.call('ZADD', leased, now + {LEASE_SECONDS}, name)"
_EXPIRE = f"{_IN_MEMORY} return is_held() and redis.call('ZADD', leased, 0, name)"
_RELEASE = f"""{_IN_MEMORY}
if is_held() then
  if ARGV[3] ~= '' then redis.call('ZADD', due, 'LT', ARGV[3], name) end
  redis.call('ZREM', leased, name)
  redis.call('HDEL', holders, 'fence ' .. name, 'attempt ' .. name, 'since ' .. name)
  redis.call('SADD', unsynced, name)
end
return (first_waiting())
"""
# Redis logs only a command that changes something, so each entry is overwritten before it is put back.
_SYNC = f"""{_NAMES}
for _, name in ipairs(redis.call('SMEMBERS', unsynced)) do
  for _, key in ipairs({{due, leased}}) do
    local score = redis.call('ZSCORE', key, name)
    redis.call('ZADD', key, '-inf', name)
    if score then redis.call('ZADD', key, score, name) else redis.call('ZREM', key, name) end
  end
  for _, field in ipairs({{'fence ' .. name, 'attempt ' .. name, 'since ' .. name}}) do
    local value = redis.call('HGET', holders, field)
    redis.call('HSET', holders, field, value or '')
    if not value then redis.call('HDEL', holders, field) end
  end
end
redis.call('DEL', unsynced)
"""
# The fence counts commits, so that one which the client sends twice is made once.
_FENCE = f"""{_NAMES}
if redis.call('HGET', holders, 'fence ' .. name) ~= token .. ':' .. ARGV[3] then return false end
redis.call('HSET', holders, 'fence ' .. name, token .. ':' .. (ARGV[3] + 1), 'attempt ' .. name, 0)
local KEYS, ARGV = {{unpack(KEYS, 5)}}, {{unpack(ARGV, 4)}}
"""


class FencedError(Exception):
    """Another worker has claimed the task, or it was cancelled, so this worker's results are void."""


@dataclass(frozen=True)
class Queue:
    name: str
    due_key: str

    @property
    def keys(self) -> list[str]:
        return [self.due_key, *(f"{self.due_key}:{part}" for part in ("leased", "holders", "unsynced"))]

    def claim(self, redis: Any) -> "Lease | float | None":
        """A lease on the task that has been due for longest. If none is due, when the next one is."""
        token = uuid.uuid4().hex
        found = run_script(redis, _CLAIM, self.keys, ["", token, time.time()])
        if isinstance(found, list):
            return Lease(self, found[0].decode(), token, attempt=found[1], others_due=found[2] and float(found[2]))
        return None if found is None else float(found)

    def sync(self, redis: Any) -> None:
        """Write down what claims and releases have changed. `redis` may be a pipeline."""
        run_script(redis, _SYNC, self.keys, [])

    def backlog(self, redis: Any) -> dict[str, float]:
        """The tasks that are due or running, each with the time at which it became due."""
        with redis.pipeline() as reads:
            waiting, holders = (
                reads.zrangebyscore(self.due_key, "-inf", time.time(), withscores=True).hgetall(self.keys[2]).execute()
            )
        running = [(field[len("since ") :], since) for field, since in holders.items() if field.startswith(b"since ")]
        return {name.decode(): float(since) for name, since in [*waiting, *running]}


TRAINER = Queue("trainer", f"{PREFIX}:due:trainer")  # campaigns to retrain and measure
SELECTOR = Queue("selector", f"{PREFIX}:due:selector")  # campaigns to pick rows for
CALLS = Queue("calls", f"{PREFIX}:due:calls")  # work that a request waits for
AUDITS = Queue("audits", f"{PREFIX}:due:audits")  # such work that is heavy, and that no labeler waits for
JOBS = Queue("jobs", f"{PREFIX}:jobs")  # parts of simulations and refits; their scores only rank them
DUTIES = Queue("duties", f"{PREFIX}:duties")  # work that mostly waits for another server


@dataclass(frozen=True)
class Task:
    """A kind of work. One task of the kind exists for each subject, such as a campaign's id."""

    queue: Queue
    kind: str = ""  # a queue's only kind needs no name

    def name(self, subject: str) -> str:
        return f"{self.kind} {subject}" if self.kind else subject

    def schedule(self, redis: Any, subject: str, at: float | None = None) -> None:
        """Make the task due now or `at` a time, unless it is due sooner. `redis` may be a pipeline."""
        redis.zadd(self.queue.due_key, {self.name(subject): time.time() if at is None else at}, lt=True)

    def cancel(self, redis: Any, subject: str) -> None:
        """Drop the task. If it is running, its commits are refused and its process is stopped."""
        name, (due, leased, holders, _) = self.name(subject), self.queue.keys
        redis.zrem(due, name)
        redis.zrem(leased, name)
        redis.hdel(holders, *(f"{field} {name}" for field in ("fence", "attempt", "since")))


class Lease(msgspec.Struct):
    queue: Queue
    name: str
    token: str
    attempt: int  # claims in a row that ended with no commit and no release, this one included
    commits: int = 0
    others_due: float | None = None  # when the queue's next task was due, as this one was claimed

    @property
    def kind(self) -> str:
        return self.name.partition(" ")[0] if " " in self.name else ""

    @property
    def subject(self) -> str:
        return self.name.partition(" ")[2] if " " in self.name else self.name

    def commit(
        self, redis: Any, script: str, keys: Sequence[str], arguments: Sequence[object], *, synced: bool = True
    ) -> Any:
        """Run a Lua script and return its result, if the lease is still held. Raises FencedError if not."""
        fenced = f"{'' if synced else UNSYNCED} {_FENCE} return {{(function() {script} end)()}}"
        own = [self.name, self.token, self.commits]
        found = run_script(redis, fenced, [*self.queue.keys, *keys], [*own, *arguments])
        if found is None:
            raise FencedError
        self.commits += 1
        return found[0] if found else None

    def renew(self, redis: Any) -> bool:
        """False if the lease is lost."""
        return self._run(redis, _RENEW) is not None

    def release(self, redis: Any, next_due: float | None) -> float | None:
        """Returns when the queue's next task is due, if it has one."""
        found = self._run(redis, _RELEASE, "" if next_due is None else next_due)
        return None if found is None else float(found)

    def expire(self, redis: Any) -> None:
        """End the lease as a failed attempt, so that the task is claimed again at once."""
        self._run(redis, _EXPIRE)

    def _run(self, redis: Any, script: str, *arguments: object) -> Any:
        return run_script(redis, script, self.queue.keys, [self.name, self.token, *arguments])
