"""Whole Falcon rounds over HTTP: COMPAS must get the library's batches, and income is timed against the baseline.

Default rounds' trips to the workers are counted.
"""

import tempfile
import time
from pathlib import Path
from statistics import mean, median

from threadpoolctl import threadpool_limits

from benchmarks import tasks
from benchmarks.round_speed import plain_round_seconds
from tests.running import Cluster
from tests.trips import trips_by_round

FALCON = {"strategy": "falcon", "group_aware": True}


def remote_campaign(service, task, **changes):
    return service.client.create(task.table, validation=task.parts["validation"], **task.settings(**changes))


def same_batches(service):
    task = tasks.load("compas", 0)
    for changes in (FALCON, {"strategy": "auto"}):
        ours = tasks.play(task.campaign(**changes), task.answers)
        served = tasks.play(remote_campaign(service, task, **changes), task.answers)
        print(
            f"compas, {changes['strategy']}: {len(served)} batches,", "the library's" if served == ours else "CHANGED"
        )


def ratio(service, repeats=3):
    """Labels posted, retrained and the next batch received, against the baseline's round in one process."""
    plain, ours = [], []
    for seed in range(repeats):
        task = tasks.load("income", seed)
        with threadpool_limits(1):
            plain.append(plain_round_seconds(task))
        client, answers = remote_campaign(service, task, **FALCON), task.answers
        client.ask()  # encodes the table and makes the first fit, which the baseline also has outside its loop
        start = time.perf_counter()
        rounds = len(tasks.play(client, answers))
        ours.append((time.perf_counter() - start) / rounds)
    found = median(plain) / median(ours)
    print(f"income, falcon over HTTP: {median(ours) * 1e3:.1f} ms against {median(plain) * 1e3:.1f} ms, {found:.1f}x")
    return found


def trips(service):
    """For "trainer" and "selector": the mean and the most tasks that it claims in a default round, on income."""
    task = tasks.load("income", 0)
    client = service.client.create(task.table, **task.settings(budget=1000, batch_size=10))
    client.ask()
    with trips_by_round(service, client.id) as rounds:
        tasks.play(client, task.answers)
    found = {}
    for worker in ("trainer", "selector"):
        counts = [each[worker] for each in rounds]
        found[worker] = mean(counts), max(counts)
        print(f"income, {len(counts)} default rounds: {mean(counts):.2f} trips to the {worker}, {max(counts)} at most")
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder) / "data") as service:
        service.start("redis", "gateway", "trainer", "selector")
        same_batches(service)
        ratio(service)
        trips(service)
