"""One trainer against two: on eight campaigns with a slow learner, and on one campaign's heavy work. Linux only."""

import argparse
import os
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks.text import TEXT_MODEL
from tests.people import SETTINGS, hide, people
from tests.running import Cluster, eventually

LETTER = "she has worked for years as a careful nurse cook clerk or pilot and left after one late night shift"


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


def _encode_texts(client, rows, seed):
    """From the upload to the first batch. No two texts are alike, in one run or across runs."""
    words = np.random.default_rng(seed).choice(LETTER.split(), size=(rows, 24))
    table, _ = hide(people(rows, seed).assign(letter=list(map(" ".join, words))))
    assert client.create(table, **SETTINGS, budget=100, text=["letter"], text_model=TEXT_MODEL).ask().items


def _simulate(client, seeds, seed):
    """From the upload to the result. Each seed is replayed with `auto` and with random labels."""
    body = SETTINGS | {"table": client.upload(people(5000, seed)), "budget": 300, "seeds": seeds}
    path = f"/v1/simulations/{client.call('POST', '/v1/simulations', json=body)['id']}"
    while (state := client.call("GET", path)["state"]) == "running":
        time.sleep(0.1)
    assert state == "finished"


def _start_on_core(cluster, name, core):
    """It inherits this process's cores."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {sorted(cores)[core]})
    try:
        cluster.launch(name)
    finally:
        os.sched_setaffinity(0, cores)


def heavy_work(texts=5000, seeds=10):
    """How many times as fast two trainers do each kind of work as one. Each trainer is held to a core of its own."""
    jobs = {"encoding text": (_encode_texts, texts), "a simulation": (_simulate, seeds)}
    seconds = {name: {} for name in jobs}
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder) / "data", FAIRLOOP_MAX_PROCESSES="1") as cluster:
        cluster.start("redis")
        for core, name in enumerate(("trainer", "trainer 2")):
            _start_on_core(cluster, name, core)
        client = cluster.start("gateway", "selector").client
        eventually(lambda: cluster.is_up("trainer") and cluster.is_up("trainer 2"))
        _encode_texts(client, 600, seed=0)  # so that neither count pays for loading libraries
        _simulate(client, 1, seed=0)
        for trainers in (2, 1):
            for name, (work, size) in jobs.items():
                start = time.perf_counter()
                work(client, size, seed=trainers)
                seconds[name][trainers] = time.perf_counter() - start
            if trainers == 2:
                cluster.kill("trainer 2")
    for name, taken in seconds.items():
        print(f"{name}: {taken[1]:.1f} s on one trainer and {taken[2]:.1f} s on two, {taken[1] / taken[2]:.2f}x.")
    return {name: taken[1] / taken[2] for name, taken in seconds.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--retrains", type=int, default=32, help="How many to time for each trainer.")
    parser.add_argument("--heavy", action="store_true", help="Time one campaign's heavy work instead.")
    arguments = parser.parse_args()
    heavy_work() if arguments.heavy else main(arguments.retrains)
