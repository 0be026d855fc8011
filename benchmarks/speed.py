"""Every speed target in one table. Each figure is a ratio taken in one run; progress goes to standard error."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from statistics import geometric_mean

from benchmarks import files, http_round, long_campaign, round_speed, strategy_speed, ten_million
from tests.running import serving

Line = tuple[str, str, str, bool]  # what, the target, the figure, and whether it meets the target


def rounds() -> Iterator[Line]:
    found = round_speed.ratios(["falcon", "auto"])
    for strategy, mean_target, least_target in (("falcon", 40, 15), ("auto", 10, 4)):
        mean, each = geometric_mean(found[strategy].values()), found[strategy]
        yield (
            f"A library round of `{strategy}`, against the plain baseline",
            f"{mean_target}x in geometric mean, {least_target}x on each task",
            f"{mean:.0f}x ({', '.join(f'{name} {ratio:.1f}x' for name, ratio in each.items())})",
            mean >= mean_target and min(each.values()) >= least_target,
        )


def http() -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder) / "data") as service:
        ratio = http_round.ratio(service)
    yield "A `falcon` round over HTTP on income, against the same", "5x", f"{ratio:.1f}x", ratio >= 5


def entropy() -> Iterator[Line]:
    ratio = strategy_speed.entropy_round_ratio()
    yield "An `entropy` round on 1,000,000 x 20, against modAL and a fit", "10x", f"{ratio:.0f}x", ratio >= 10


def _at_most(what: str, most: float, ratios: dict[str, float]) -> Line:
    figures = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
    return what, f"at most {most:g}", figures, max(ratios.values()) <= most


def csv() -> Iterator[Line]:
    first, predicted = {}, {}
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder) / "data") as service:
        for shape, categories in files.SHAPES.items():
            path = files.write_table(Path(folder) / "table.csv", 1_000_000, categories)
            first[shape], predicted[shape] = files.first_batch(path, service.client), files.prediction(path)["ratio"]
    for route in ("library", "service"):
        what = f"A 1,000,000-row CSV to the first batch, in the {route}, over `pandas.read_csv`"
        yield _at_most(what, 2, {shape: ratios[route] for shape, ratios in first.items()})
    yield _at_most("Prediction on that file, over a scikit-learn pipeline", 1, predicted)


def scale() -> Iterator[Line]:
    million, ten = (ten_million.run(rows) for rows in (1_000_000, 10_000_000))
    what = "10,000,000 x 20 through the services"
    for name, part, most in (("time", "seconds", 12), ("a round", "round_seconds", 3)):
        ratios = {job: getattr(cost, part) / getattr(million[job], part) for job, cost in ten.items()}
        yield _at_most(f"{what}, {name} over a million's", most, ratios)
    yield _at_most(f"{what}, the largest process in GB", 8, {job: cost.gigabytes for job, cost in ten.items()})


def long() -> Iterator[Line]:
    growth = long_campaign.growth()
    yield (
        "Round 5,000 of `auto`, over round 500",
        "time grows as the training set at most; storage about 10x",
        ", ".join(f"{name} {ratio:.1f}x" for name, ratio in growth.items()),
        growth["time"] <= growth["training rows"] and growth["bytes"] <= 10.5,  # later events hold longer numbers
    )


def start() -> Iterator[Line]:
    commands = [Path(sys.executable).with_name("fairloop"), "--help"], [sys.executable, "-c", "import sklearn"]
    ours, peer = files.seconds(*(lambda command=command: subprocess.check_output(command) for command in commands))
    yield _at_most("`fairloop --help`, over `import sklearn`", 0.5, {"time": ours[0] / peer[0]})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rounds, http, entropy, csv, scale, long, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    with redirect_stdout(sys.stderr):
        lines = [line for name in parser.parse_args().parts or parts for line in parts[name]()]
    print("| What | Target | Measured | Met |\n|---|---|---|---|")
    for what, target, figure, met in lines:
        print(f"| {what} | {target} | {figure} | {'yes' if met else 'no'} |")
