"""The one lease mechanism, on a real Redis."""

import time
import uuid

import pytest
import redis

from fairloop.store.leases import FencedError, Lease, Queue, Task
from tests.running import eventually

COUNT = "return redis.call('INCRBY', KEYS[1], ARGV[1])"


@pytest.fixture
def client(service):
    with redis.from_url((service.folder / "redis.url").read_text()) as opened:
        yield opened


@pytest.fixture
def queue():
    """One that no worker looks at."""
    return Queue("test", f"test:{uuid.uuid4().hex}")


def test_tasks_are_claimed_oldest_first_once_each_and_not_before_they_are_due(client, queue):
    task, later = Task(queue, "kind"), time.time() + 500
    for subject, at in (("new one", None), ("old", 5), ("later", later), ("old", later)):
        task.schedule(client, subject, at)
    first, second = queue.claim(client), queue.claim(client)
    assert [(lease.kind, lease.subject) for lease in (first, second)] == [("kind", "old"), ("kind", "new one")]
    assert queue.claim(client) == later
    assert queue.backlog(client).keys() == {"kind old", "kind new one"}
    assert queue.backlog(client)["kind old"] == 5
    assert second.others_due == later > first.others_due
    assert (first.release(client, None), second.release(client, later - 1)) == (later, later - 1)
    assert (queue.claim(client), queue.backlog(client)) == (later - 1, {})


def test_a_task_scheduled_while_it_runs_waits_holds_up_no_other_and_runs_again(client, queue):
    Task(queue).schedule(client, "a", 1)
    running = queue.claim(client)
    Task(queue).schedule(client, "a", 2)
    Task(queue).schedule(client, "b", 3)
    assert (queue.claim(client).subject, queue.claim(client)) == ("b", None)
    running.release(client, time.time() + 500)
    again = queue.claim(client)
    assert (again.subject, again.attempt) == ("a", 1)


def test_a_lease_that_is_not_renewed_passes_on_and_its_old_holder_can_do_nothing(client, queue):
    counter = f"{queue.due_key}:counter"
    Task(queue).schedule(client, "a")
    old = queue.claim(client)
    new = eventually(lambda: queue.claim(client))
    assert (new.subject, new.attempt, old.renew(client), new.renew(client)) == ("a", 2, False, True)
    with pytest.raises(FencedError):
        old.commit(client, COUNT, [counter], [100])
    old.release(client, 0)
    old.expire(client)
    assert queue.claim(client) is None
    assert new.commit(client, COUNT, [counter], [1]) == 1


def test_a_commit_that_is_sent_twice_is_made_once_and_ends_a_run_of_failed_attempts(client, queue):
    counter = f"{queue.due_key}:counter"
    Task(queue).schedule(client, "a")
    queue.claim(client).expire(client)
    lease = queue.claim(client)
    resent = Lease(queue, lease.name, lease.token, lease.attempt)
    assert [lease.commit(client, COUNT, [counter], [1]) for _ in range(2)] == [1, 2]
    with pytest.raises(FencedError):
        resent.commit(client, COUNT, [counter], [1])
    lease.expire(client)
    assert (lease.attempt, queue.claim(client).attempt, client.get(counter)) == (2, 1, b"2")


def test_a_cancelled_task_loses_its_lease_and_leaves_nothing(client, queue):
    Task(queue).schedule(client, "a")
    lease = queue.claim(client)
    Task(queue).cancel(client, "a")
    assert not lease.renew(client)
    lease.release(client, 0)
    queue.sync(client)
    assert client.keys(f"{queue.due_key}*") == []
