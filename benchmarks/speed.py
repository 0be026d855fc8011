"""Every speed target in one table, and then the interface table. Progress goes to standard error."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks import (
    default_round,
    files,
    http_round,
    interfaces,
    long_campaign,
    round_speed,
    strategy_speed,
    ten_million,
    trainers,
)
from tests.running import Cluster, serving

ALLOWANCE = 0.025  # seconds that a job may take over the plain one, for the network and the disk
timed_cells: list[interfaces.Cell] = []


class Line(NamedTuple):
    what: str
    target: str
    measured: str
    is_reached: bool


def _listed(ratios: dict[str, float], digits: int = 1) -> str:
    return ", ".join(f"{name} {ratio:.{digits}f}" for name, ratio in ratios.items())


def _at_most(what: str, most: float, ratios: dict[str, float]) -> Line:
    return Line(what, f"at most {most:g}", _listed(ratios, 2), max(ratios.values()) <= most)


def _at_least(what: str, least: float, ratios: dict[str, float]) -> Line:
    return Line(what, f"at least {least:g}x", _listed(ratios, 2), min(ratios.values()) >= least)


def _on_average(what: str, mean_target: float, least_target: float, ratios: dict[str, float]) -> Line:
    mean = geometric_mean(ratios.values())
    return Line(
        what,
        f"{mean_target}x in geometric mean, {least_target}x on each",
        f"{mean:.1f}x ({_listed(ratios)})",
        mean >= mean_target and min(ratios.values()) >= least_target,
    )


def _every_cell(what: str, target: str, cells: list[interfaces.Cell], missed: list[interfaces.Cell]) -> Line:
    timed_cells.extend(cells)
    worst = sorted(missed, key=lambda cell: cell.ratio)[:3]
    named = ", ".join(f"{cell.interface} {cell.job} on {cell.shape} {cell.ratio:.2f}x" for cell in worst)
    return Line(
        what, target, f"{len(cells) - len(missed)} of {len(cells)}" + f"; worst: {named}" * bool(missed), not missed
    )


@contextmanager
def _service() -> Iterator[tuple[Path, Cluster]]:
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder) / "data") as service:
        yield Path(folder), service


def rounds() -> Iterator[Line]:
    yield _on_average("A default round, against LightGBM and OxonFair", 20, 8, default_round.ratios())
    yield _on_average("A `falcon` round, against the plain baseline", 40, 15, round_speed.ratios(["falcon"])["falcon"])


def library() -> Iterator[Line]:
    cells = interfaces.measure(["library"])
    yield _every_cell("Library cells of the interface table", "2x", cells, [cell for cell in cells if cell.ratio < 2])


def http() -> Iterator[Line]:
    cells = interfaces.measure(["HTTP", "dashboard"])
    missed = [cell for cell in cells if cell.own > cell.plain + ALLOWANCE]
    yield _every_cell("HTTP and dashboard cells", "1x, or at most 25 ms over the plain job", cells, missed)


def trips() -> Iterator[Line]:
    with _service() as (_, service):
        found = http_round.trips(service)
    measured = ", ".join(f"{worker} {mean:.2f} on average and {most} at most" for worker, (mean, most) in found.items())
    yield Line(
        "Trips of a default round over HTTP",
        "one to each worker",
        measured,
        all(most <= 1 for _, most in found.values()),
    )


def csv() -> Iterator[Line]:
    with _service() as (folder, service):
        paths = {
            shape: files.write_table(folder / f"{shape}.csv", 1_000_000, kinds) for shape, kinds in files.SHAPES.items()
        }
        first = {shape: files.first_batch(path, service.client) for shape, path in paths.items()}
    for route, most in (("service", 3), ("library", 2)):
        what = f"A 1,000,000-row CSV to the first batch in the {route}, over `pandas.read_csv`"
        yield _at_most(what, most, {shape: ratios[route] for shape, ratios in first.items()})


def scale() -> Iterator[Line]:
    million, ten = (ten_million.run(rows) for rows in (1_000_000, 10_000_000))
    what = "10,000,000 rows"
    yield _at_most(f"{what}: the largest process in GB", 8, {job: cost.gigabytes for job, cost in ten.items()})
    for name, part, most in (("the time", "seconds", 12), ("a round", "round_seconds", 3)):
        ratios = {job: getattr(cost, part) / getattr(million[job], part) for job, cost in ten.items()}
        yield _at_most(f"{what}: {name}, over a million's", most, ratios)


def workers() -> Iterator[Line]:
    yield _at_least("One campaign's heavy work on two trainers, against one", 1.6, trainers.heavy_work())


def others() -> Iterator[Line]:
    with _service() as (_, service):
        ratio = http_round.ratio(service)
    yield _at_least("A `falcon` round over HTTP, against the plain baseline", 5, {"income": ratio})
    ratio = strategy_speed.entropy_round_ratio()
    yield _at_least("An `entropy` round, against modAL and a fit", 10, {"1,000,000 x 20": ratio})
    growth = long_campaign.growth()
    yield Line(
        "Default round 5,000, over round 500",
        "time grows as the training set at most; storage about 10x",
        _listed(growth),
        growth["time"] <= growth["training rows"] and growth["bytes"] <= 10.5,  # later events hold longer numbers
    )
    commands = [Path(sys.executable).with_name("fairloop"), "--help"], [sys.executable, "-c", "import sklearn"]
    ours, peer = files.seconds(*(lambda command=command: subprocess.check_output(command) for command in commands))
    yield _at_most("`fairloop --help`, over `import sklearn`", 0.5, {"time": ours[0] / peer[0]})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rounds, library, http, trips, csv, scale, workers, others)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    names = parser.parse_args().parts or list(parts)
    if unknown := set(names) - set(parts):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    with redirect_stdout(sys.stderr):
        lines = [line for name in names for line in parts[name]()]
    print("| What | Target | Measured | Reached |\n|---|---|---|---|")
    for line in lines:
        print(f"| {line.what} | {line.target} | {line.measured} | {'yes' if line.is_reached else 'no'} |")
    if timed_cells:
        print(f"\n{interfaces.table(timed_cells)}")
