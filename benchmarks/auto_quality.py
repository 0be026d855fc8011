"""`auto` against Falcon's authors' code, on Falcon's tasks."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks import tasks


def pairs() -> Iterator[tuple[str, str, dict[str, Any], list[tasks.Task]]]:
    """Each task and metric, with the authors' results and the splits that they were measured on."""
    for name in tasks.NAMES:
        authors = tasks.reference()["falcon"][name]
        splits = [tasks.load(name, seed) for seed in range(authors[tasks.METRICS[0]]["seeds"])]
        for metric in tasks.METRICS:
            yield name, metric, authors[metric], splits


def mean_result(splits: list[tasks.Task], metric: str, share: float = 1.0, **settings: Any) -> tuple[float, float]:
    results = []
    for task in splits:
        budget = max(1, round(share * task.spec["budget"]))
        campaign = task.campaign(
            **{"strategy": "auto", "metric": metric, "group_aware": True, "budget": budget} | settings
        )
        tasks.play(campaign, task.answers)
        results.append(task.result(campaign, metric))
    gap, accuracy = np.mean(results, axis=0)
    return float(gap), float(accuracy)


def goal_of(authors: dict[str, Any]) -> float:
    return max(0.02, 1 - authors["fairness"][-1])


def line(*cells: Any) -> None:
    shown = (f"{cell[0]:.3f} / {cell[1]:.3f}" if isinstance(cell, tuple) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def header(*titles: str) -> None:
    line(*titles)
    print("|---" * len(titles) + "|")


def quarter() -> None:
    """Gap / accuracy with a quarter of the budget, and `max_gap` at Falcon's gap."""
    header("Task", "Metric", "Falcon, whole budget", "`auto`, a quarter")
    for name, metric, authors, splits in pairs():
        falcon = 1 - authors["fairness"][-1], authors["accuracy"][-1]
        line(name, metric, falcon, mean_result(splits, metric, 0.25, max_gap=goal_of(authors)))


def whole() -> None:
    """Gap / accuracy with the whole budget, and a `max_gap` of 0.02."""
    header("Task", "Metric", "Seed labels alone", "`auto`")
    for name, metric, authors, splits in pairs():
        line(
            name,
            metric,
            (1 - authors["fairness"][0], authors["accuracy"][0]),
            mean_result(splits, metric, max_gap=0.02),
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quarter, whole)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    for chosen in parser.parse_args().parts or parts:
        print(f"\n{parts[chosen].__doc__}\n")
        parts[chosen]()
