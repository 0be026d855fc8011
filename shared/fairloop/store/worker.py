"""A worker: it claims tasks, runs them side by side in processes that it forks, and keeps their leases.

The worker itself computes nothing and starts no thread. So it renews leases on time however busy its tasks are,
it can fork safely, and it stops a task by killing that task's process.
"""

import gc
import logging
import math
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection, wait

import joblib
import msgspec
from redis import RedisError

from fairloop import config
from fairloop.broker.connection import connect, heartbeat_key
from fairloop.broker.queue import forward_wake_ups
from fairloop.errors import FairloopError
from fairloop.store.leases import Lease, Queue, Task
from fairloop.store.process import StopSignal, check_at_start, ending_with_parent
from fairloop.store.runner import Handler, Outcome, run_tasks
from fairloop.store.tables import TableStore

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 5
_RECONCILE_SECONDS = 0.25  # how soon a task is found whose wake-up or worker was lost
_RENEW_SECONDS = 0.5
_SLOW_SECONDS = 0.25  # no task waits longer than this for another to end
_IDLE_SECONDS = 120
_DEADLINE_SECONDS = 3600


class _Child:
    """A forked process, with a pipe to it."""

    def __init__(self, main: Callable[[Connection], None]) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(target=self._run, args=(main, theirs))
        self.process.start()
        theirs.close()

    def _run(self, main: Callable[[Connection], None], pipe: Connection) -> None:
        self.pipe.close()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        ending_with_parent(signal.SIGKILL)()
        try:
            main(pipe)
        except FairloopError as error:
            print(f"Error: {error}", file=sys.stderr, flush=True)
            os._exit(os.EX_CONFIG)
        os._exit(0)  # without waiting for the tasks' threads

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


@dataclass
class _Running:
    lease: Lease
    started_at: float
    renewed_at: float


@dataclass
class _Runner:
    child: _Child
    running: dict[str, _Running] = field(default_factory=dict)  # by the lease's token
    topics: dict[str, float] = field(default_factory=dict)  # when it last had a task on each campaign
    used_at: float = 0.0


@dataclass
class Pool:
    """The processes that run one queue's tasks.

    They are forked as they are needed. Quick tasks share `cores` of them, and a slow one has its own.
    """

    queue: Queue
    max_processes: int = field(default_factory=config.max_processes)
    cores: int = field(default_factory=joblib.cpu_count)
    threads: int = 1  # tasks at once in one process
    niceness: int = 0
    runners: list[_Runner] = field(default_factory=list, init=False)
    look_at: float = field(default=0.0, init=False)  # when to look for a task that is due

    @property
    def running(self) -> list[_Running]:
        return [each for runner in self.runners for each in runner.running.values()]

    def room_at(self) -> float:
        """From when another task may start, if none ends before."""
        starts = sorted((each.started_at for each in self.running), reverse=True)
        if len(starts) >= self.max_processes * self.threads:
            return math.inf
        return starts[self.cores - 1] + _SLOW_SECONDS if len(starts) >= self.cores else 0

    def free_runner(self, topic: str) -> _Runner | None:
        """The one that last had the topic, which has it cached; or else the one that has been idle for longest."""
        free = [runner for runner in self.runners if len(runner.running) < self.threads]
        return max(free, key=lambda runner: (runner.topics.get(topic, 0), -runner.used_at), default=None)


def _when_to_look(due_at: float | None) -> float:
    return time.monotonic() + min(_RECONCILE_SECONDS, math.inf if due_at is None else due_at - time.time())


class Worker:
    def __init__(
        self, service: str, pools: list[Pool], handlers: Mapping[Task, Handler], recurring: Iterable[Task] = ()
    ) -> None:
        """The `recurring` tasks are scheduled as the worker starts; their handlers say when they are next due."""
        self._unscheduled = list(recurring)
        self._service, self._pools, self._handlers = service, pools, handlers
        self._redis = connect()
        self._beat_at = 0.0

    def run(self) -> None:
        """Work until SIGTERM or SIGINT."""
        while not check_at_start():
            time.sleep(0.2)
        TableStore().check()
        gc.freeze()  # or the children's collections would copy the pages that they share
        self._consumer = self._start_consumer()
        stop = StopSignal()
        try:
            self._start_runner(self._pools[0])  # bad settings fail now, not with the first task
            log.info("Ready")
            while not stop.has_come:
                try:
                    self._keep_leases()
                    self._start_due_tasks()
                except RedisError:
                    time.sleep(_RECONCILE_SECONDS)
                self._await_news()
        finally:
            self._stop()

    def _start_consumer(self) -> _Child:
        return _Child(partial(forward_wake_ups, queues=[pool.queue.name for pool in self._pools]))

    def _start_runner(self, pool: Pool) -> _Runner:
        main = partial(run_tasks, handlers=self._handlers, threads=pool.threads, niceness=pool.niceness)
        pool.runners.append(runner := _Runner(_Child(main), used_at=time.monotonic()))
        return runner

    def _start_due_tasks(self) -> None:
        while self._unscheduled:
            self._unscheduled[-1].schedule(self._redis, self._service)
            self._unscheduled.pop()
        for pool in self._pools:
            if max(pool.look_at, pool.room_at()) > (now := time.monotonic()):
                continue
            found = pool.queue.claim(self._redis)
            pool.look_at = _when_to_look(found.others_due if isinstance(found, Lease) else found)
            if not isinstance(found, Lease):
                continue
            topic = found.subject.partition(" ")[0]
            runner = pool.free_runner(topic) or self._start_runner(pool)
            runner.running[found.token] = _Running(found, now, now)
            runner.topics[topic] = runner.used_at = now
            with suppress(ConnectionError):  # it has just died, which its pipe will show
                runner.child.pipe.send_bytes(msgspec.json.encode(found))

    def _keep_leases(self) -> None:
        now = time.monotonic()
        if now - self._beat_at > HEARTBEAT_SECONDS / 3:
            self._beat_at = now
            with self._redis.pipeline() as writes:
                for key in (heartbeat_key(self._service), heartbeat_key(self._service, anywhere=True)):
                    writes.set(key, 1, ex=HEARTBEAT_SECONDS)
                for pool in self._pools:
                    pool.queue.sync(writes)
                writes.execute()
            self._retire_idle_runners(now)
        for pool in self._pools:
            for runner in list(pool.runners):
                for each in [each for each in runner.running.values() if now - each.renewed_at > _RENEW_SECONDS]:
                    each.renewed_at = now
                    if now - each.started_at > _DEADLINE_SECONDS:
                        log.error("The task hung, so its process is stopped", extra={"task": each.lease.name})
                    elif each.lease.renew(self._redis) or pool.threads > 1:  # a thread ends at its next commit
                        continue
                    else:
                        log.warning("Lost the lease, so the task is stopped", extra={"task": each.lease.name})
                    self._drop(pool, runner)
                    break

    def _retire_idle_runners(self, now: float) -> None:
        """A pool keeps one, with what it has cached."""
        for pool in self._pools:
            for runner in sorted(pool.runners, key=lambda runner: runner.used_at):
                runner.topics = {topic: at for topic, at in runner.topics.items() if now - at < _DEADLINE_SECONDS}
                if len(pool.runners) > 1 and not runner.running and now - runner.used_at > _IDLE_SECONDS:
                    self._drop(pool, runner)

    def _await_news(self) -> None:
        """Wait for a wake-up, for a task to end, or until there is something else to do."""
        runners = {runner.child.pipe: (pool, runner) for pool in self._pools for runner in pool.runners}
        pause = min(max(pool.look_at, pool.room_at()) for pool in self._pools) - time.monotonic()
        ready = wait([self._consumer.pipe, *runners], max(0.0, min(pause, _RECONCILE_SECONDS)))
        for pipe, (pool, runner) in runners.items():
            if pipe in ready:
                self._take_outcome(pool, runner)
        try:
            while self._consumer.pipe.poll():
                self._pools[int(self._consumer.pipe.recv_bytes())].look_at = 0
        except (EOFError, ConnectionError):
            log.warning("The Celery consumer stopped, and is started again")
            self._consumer.stop()
            time.sleep(_RECONCILE_SECONDS)
            self._consumer = self._start_consumer()

    def _take_outcome(self, pool: Pool, runner: _Runner) -> None:
        runner.used_at = time.monotonic()
        try:
            outcome = msgspec.json.decode(runner.child.pipe.recv_bytes(), type=Outcome)
        except (EOFError, ConnectionError):
            runner.child.process.join(1)
            self._drop(pool, runner)
            if runner.child.process.exitcode == os.EX_CONFIG:
                raise FairloopError(f"The {self._service} cannot run with these settings.") from None
            log.warning("A process of the %s died", self._service)
            return
        lease = runner.running.pop(outcome.token).lease
        if not outcome.is_abandoned:
            with suppress(RedisError):
                pool.look_at = min(pool.look_at, _when_to_look(lease.release(self._redis, outcome.next_due)))

    def _drop(self, pool: Pool, runner: _Runner) -> None:
        """Kill a process. Its tasks are claimed again, by this worker or by another."""
        runner.child.stop()
        pool.runners.remove(runner)
        pool.look_at = 0
        with suppress(RedisError):
            for each in runner.running.values():
                each.lease.expire(self._redis)

    def _stop(self) -> None:
        for child in multiprocessing.active_children():
            child.kill()
        for pool in self._pools:
            for runner in list(pool.runners):
                self._drop(pool, runner)
