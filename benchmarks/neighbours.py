"""A small campaign's rounds under a default `serve`, alone and beside campaigns whose every pick is slow.

A slow campaign has 100,000 rows, `random_forest` and `fal`. A round is labels posted and the next batch received.
At the end the slow campaigns are deleted, and the service's CPU use shows whether their work stopped.
"""

import argparse
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from fairloop.errors import NotFoundError
from tests.people import SETTINGS, hide, people
from tests.running import serving

SLOW = SETTINGS | {"learner": "random_forest", "strategy": "fal", "budget": 1000}


def rounds(campaign, answers, seconds):
    taken, batch, until = [], campaign.ask(), time.perf_counter() + seconds
    while (start := time.perf_counter()) < until:
        campaign.tell({row_id: answers[row_id] for row_id in batch.ids})
        batch = campaign.ask()
        taken.append(time.perf_counter() - start)
        time.sleep(0.1)
    return f"{len(taken)} rounds, median {median(taken):.3f} s, longest {max(taken):.3f} s"


def keep_labeling(campaign, answers, stop):
    with suppress(NotFoundError):
        while not stop.is_set() and (batch := campaign.ask()):
            campaign.tell({row_id: answers[row_id] for row_id in batch.ids})


def cores_in_use(service):
    family = psutil.Process(service.process.pid).children(recursive=True)
    before = [sum(process.cpu_times()[:2]) for process in family]
    time.sleep(1)
    return sum(sum(process.cpu_times()[:2]) - used for process, used in zip(family, before, strict=True))


def main(counts, seconds):
    (small, answers), (large, large_answers) = hide(people(6000)), hide(people(100_000))
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder) / "data") as service:
        for count in [0, *counts]:
            campaign, stop = service.client.create(small, **SETTINGS, budget=5000), threading.Event()
            slow = [service.client.create(large, **SLOW) for _ in range(count)]
            with ThreadPoolExecutor(count + 1) as pool:
                for each in slow:
                    pool.submit(keep_labeling, each, large_answers, stop)
                print(f"Beside {count} slow campaigns: {rounds(campaign, answers, seconds)}.", flush=True)
                busy = cores_in_use(service)
                stop.set()
                for each in slow:
                    each.delete()
            if slow:
                time.sleep(1)
                print(f"  Cores in use: {busy:.2f}, and {cores_in_use(service):.2f} a second after deleting them.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slow", type=int, nargs="+", default=[1, 4], help="How many slow campaigns, in each run.")
    parser.add_argument("--seconds", type=float, default=40, help="How long to time each run for.")
    options = parser.parse_args()
    main(options.slow, options.seconds)
