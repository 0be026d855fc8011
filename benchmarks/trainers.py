"""Eight campaigns on a slow learner, with one trainer and with two; and what a round costs the shared parts."""

import argparse
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.people import SETTINGS, hide, people
from tests.running import Cluster, eventually


def cpu_seconds(cluster):
    used = {}
    for name, process in cluster.processes.items():
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
        kind = name.split()[0]
        used[kind] = used.get(kind, 0) + sum(sum(member.cpu_times()[:2]) for member in family)
    return used


def retrains_a_second(cluster, rounds, retrains):
    """Over so many retrains, from the end of one to the end of another."""
    already = len(rounds)
    eventually(lambda: len(rounds) >= already + 8, 300)  # every campaign warms each cache
    first, before = len(rounds) - 1, cpu_seconds(cluster)
    written = cluster.redis.info()["aof_current_size"]
    eventually(lambda: len(rounds) > first + retrains, 300)
    costs = {name: (used - before[name]) / retrains for name, used in cpu_seconds(cluster).items()}
    written = (cluster.redis.info()["aof_current_size"] - written) / retrains
    rate = retrains / (rounds[first + retrains][1] - rounds[first][1])
    shares = [sum(client is other for other, _ in rounds[first + 1 :]) for client in {client for client, _ in rounds}]
    print(
        f"{rate:.2f} retrains a second, {min(shares)} to {max(shares)} for each campaign. A round's CPU time: "
        + ", ".join(f"{name} {cost * 1e3:.1f} ms" for name, cost in costs.items())
        + f". Redis wrote {written / 1e3:.0f} kB a round."
    )
    return rate


def main(retrains):
    table, answers = hide(people(14_000), seed_rows=12_000)
    settings = SETTINGS | {"budget": 2000, "learner": "mlp", "strategy": "entropy", "validation": people(500, seed=1)}
    rounds, stop = [], threading.Event()

    def label(client):
        while not stop.is_set():
            batch = client.ask()
            rounds.append((client, time.monotonic()))
            client.tell({row_id: answers[row_id] for row_id in batch.ids})

    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder) / "data", FAIRLOOP_MAX_PROCESSES="1") as cluster,  # a trainer stands for one core
        ThreadPoolExecutor(8) as pool,
    ):
        cluster.start("redis", "gateway", "trainer", "selector")
        for _ in range(8):
            pool.submit(label, cluster.client.create(table, **settings))
        try:
            one = retrains_a_second(cluster, rounds, retrains)
            two = retrains_a_second(cluster.start("trainer 2"), rounds, 2 * retrains)
        finally:
            stop.set()
    print(f"Two trainers retrain {two / one:.2f}x as fast as one.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--retrains", type=int, default=32, help="How many to time for each trainer.")
    main(parser.parse_args().retrains)
