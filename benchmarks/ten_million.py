"""A million rows and ten million, of 20 columns, from a CSV file to batches through the services. Linux only.

One campaign builds a model and one verifies a column of decisions, each with default settings on services of its own.
"""

import argparse
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

from tests.people import SETTINGS, hide, people
from tests.running import Cluster

PIECE, ROUNDS = 250_000, 10
JOBS = {"building": {}, "verifying": {"prediction": "decision"}}


class Cost(NamedTuple):
    seconds: float  # from the start of the upload to the end of the rounds
    round_seconds: float  # their mean
    gigabytes: float  # the peak of the largest process


def write_csv(path, rows, decided=False):
    """An id, a group, 20 numbers, a label that only the first rows show, and any decision. Returns every label."""
    random, labels = np.random.default_rng(0), []
    with path.open("wb") as file:
        for start in range(0, rows, PIECE):
            ids, group = np.arange(start, start + PIECE), random.integers(2, size=PIECE)
            numbers = random.normal(size=(20, PIECE))
            numbers[0] += group
            labels.append(numbers[:4].sum(axis=0) + random.normal(size=PIECE) > 0.5)
            columns = {"id": ids, "sex": pa.array(["F", "M"]).take(group)}
            columns |= {f"x{place}": (column * 1000).astype(np.int32) for place, column in enumerate(numbers)}
            columns["hired"] = pa.array(["no", "yes"]).take(pa.array(labels[-1].astype(np.int8), mask=ids >= 2000))
            if decided:  # the same for both groups, so that only labels can give a verdict
                columns["decision"] = pa.array(["no", "yes"]).take((numbers[1:4].sum(axis=0) > 0).astype(np.int8))
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, options)
    return np.concatenate(labels)


def peak_gigabytes(process):
    """The most that it or its child held, mapped files included."""
    family = [process.pid, *(child.pid for child in psutil.Process(process.pid).children())]
    return (
        max(int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) for pid in family) / 976_562
    )


def run(rows):
    """The cost of each job."""
    return {job: cost(rows, job) for job in JOBS}


def cost(rows, job):
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder) / "data") as cluster,
        ThreadPoolExecutor() as pool,
    ):
        labels = write_csv(path := Path(folder) / "table.csv", rows, decided=bool(JOBS[job]))
        client = cluster.start("redis", "gateway", "trainer", "selector").client
        small = client.create(hide(people())[0], **SETTINGS, budget=10)
        small.ask()
        marks = [time.perf_counter()]

        def campaign():
            large = client.create(path, **SETTINGS, **JOBS[job], budget=1000)
            marks.append(time.perf_counter())
            batch = large.ask()
            marks.append(time.perf_counter())
            while batch and len(marks) < 3 + ROUNDS:  # a verdict may come sooner
                large.tell({name: "yes" if labels[int(name)] else "no" for name in batch.ids})
                batch = large.ask()
                marks.append(time.perf_counter())
            return large.status()["verdict"]

        work, waits = pool.submit(campaign), []
        while len(marks) < 3 and not work.done():
            began = time.perf_counter()
            small.status()
            waits.append(time.perf_counter() - began)
            time.sleep(0.05)
        verdict = work.result()
        peaks = {name: peak_gigabytes(process) for name, process in cluster.processes.items()}
    create, first, *rounds = np.diff(marks)
    print(
        f"{rows:,} rows, {job}: upload and start {create:.1f} s, first batch {first:.1f} s, "
        f"{len(rounds)} rounds of {np.mean(rounds):.3f} s, then {verdict!r}. "
        f"Peak GB: {', '.join(f'{name} {peak:.2f}' for name, peak in peaks.items())}. "
        f"Another campaign's status meanwhile: median {np.median(waits) * 1e3:.0f} ms, "
        f"p95 {np.percentile(waits, 95) * 1e3:.0f} ms, longest {max(waits) * 1e3:.0f} ms.",
        flush=True,
    )
    return Cost(marks[-1] - marks[0], float(np.mean(rounds)), max(peaks.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=10)
    small, large = run(1_000_000), run(parser.parse_args().millions * 1_000_000)
    for job in JOBS:
        total, each, memory = np.divide(large[job], small[job])
        print(f"{job}: {total:.1f}x the time, {each:.1f}x the round and {memory:.1f}x the memory of a million rows.")
