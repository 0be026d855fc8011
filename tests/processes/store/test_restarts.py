"""What a killed Redis remembers of leases and calls, which do not wait for its disk."""

import sys

import pytest

from fairloop.store.calls import PendingCall, UnavailableError, call, call_handlers
from fairloop.store.leases import CALLS, TRAINER, FencedError, Task
from fairloop.store.runner import Context
from tests.running import Cluster, eventually

COUNT = "return redis.call('INCR', KEYS[1])"


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    with Cluster(tmp_path / "data") as running:
        for name in ("FAIRLOOP_DATA_DIR", "FAIRLOOP_REDIS_URL"):
            monkeypatch.setenv(name, running.env[name])
        yield running.start("redis")


def restart(cluster):
    cluster.kill("redis")
    cluster.start("redis")


def logged_bytes(cluster):
    return cluster.redis.info("persistence")["aof_current_size"]


def test_a_task_that_was_put_off_is_never_forgotten_and_a_synced_one_keeps_its_time(cluster):
    client, later = cluster.redis, 2e10
    for subject in ("done", "later"):
        Task(TRAINER).schedule(client, subject, 1)
    for is_synced in (False, True):
        size = logged_bytes(cluster)
        done, put_off = TRAINER.claim(client), TRAINER.claim(client)
        assert (done.subject, put_off.subject) == ("done", "later")
        done.release(client, None)
        put_off.release(client, later)
        assert logged_bytes(cluster) == size
        if is_synced:
            TRAINER.sync(client)
        restart(cluster)
    assert client.zrange(TRAINER.due_key, 0, -1, withscores=True) == [(b"later", later)]
    assert client.keys() == [TRAINER.due_key.encode()]


def test_a_restart_gives_no_lease_back_to_a_worker_whose_successor_has_committed(cluster):
    client = cluster.redis
    Task(TRAINER).schedule(client, "a")
    old = TRAINER.claim(client)
    TRAINER.sync(client)
    old.expire(client)
    TRAINER.claim(client).commit(client, COUNT, ["counter"], [])
    restart(cluster)
    with pytest.raises(FencedError):
        old.commit(client, COUNT, ["counter"], [])
    assert eventually(lambda: TRAINER.claim(client)).commit(client, COUNT, ["counter"], []) == 2


@call
def count(context: Context) -> int:
    return context.store.redis.incr("counter")


def serve_one(context):
    (handle,) = call_handlers([sys.modules[__name__]]).values()
    lease = CALLS.claim(context.store.redis)
    lease.release(context.store.redis, handle(context, lease))


def test_a_call_that_a_snapshot_brings_back_does_not_run_again(cluster):
    context = Context()
    (pending := PendingCall(context.store, count)).send()
    assert not pending.is_answered()
    cluster.redis.bgrewriteaof()
    eventually(lambda: not cluster.redis.info("persistence")["aof_rewrite_in_progress"])
    serve_one(context)
    assert (pending.is_answered(), pending.result()) == (True, 1)
    restart(cluster)
    serve_one(context)
    assert cluster.redis.get("counter") == b"1"


def test_a_caller_learns_that_a_restart_lost_its_request(cluster):
    size, pending = logged_bytes(cluster), PendingCall(Context().store, count)
    pending.send()
    assert logged_bytes(cluster) == size
    restart(cluster)
    with pytest.raises(UnavailableError, match="restarted"):
        pending.is_answered()
