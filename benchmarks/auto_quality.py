"""`auto` against Falcon's authors' code, from a cold start, and with parts taken away."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import fairloop
from benchmarks import tasks
from fairloop.campaign.events import Stopped
from fairloop.fairness.counts import METRICS

SHARES = (0.01, 0.05, 0.1, 0.25)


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
        if share:
            tasks.play(campaign, task.answers)
        else:
            campaign._journal.record(Stopped(0, "No labels are bought."))
        results.append(task.result(campaign, metric))
    fairness, accuracy = np.mean(results, axis=0)
    return float(fairness), float(accuracy)


def goal_of(authors: dict[str, Any]) -> float:
    return max(0.02, 1 - authors["fairness"][-1])


def line(*cells: Any) -> None:
    shown = (f"{cell[0]:.3f} / {cell[1]:.3f}" if isinstance(cell, tuple) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def header(*titles: str) -> None:
    line(*titles)
    print("|---" * len(titles) + "|")


def yes(holds: object) -> str:
    return "yes" if holds else "no"


def quarter() -> None:
    """A quarter of the budget, at Falcon's gap: within 0.015 in fairness and 0.005 in accuracy."""
    header("Task", "Metric", "Falcon, whole budget", "auto, a quarter", "Reached", "Smallest share")
    for name, metric, authors, splits in pairs():
        goal, accuracy = goal_of(authors), authors["accuracy"][-1]
        results = {share: mean_result(splits, metric, share, max_gap=goal) for share in SHARES}
        reached = {
            share: ours[0] >= 1 - goal - 0.015 and ours[1] >= accuracy - 0.005 for share, ours in results.items()
        }
        # The smallest share from which every larger one reaches it too, so that one lucky share does not count.
        steady = [share for share in reached if all(held for larger, held in reached.items() if larger >= share)]
        smallest = f"{min(steady):.0%}" if steady else "none"
        line(name, metric, (authors["fairness"][-1], accuracy), results[0.25], yes(reached[0.25]), smallest)


def whole() -> None:
    """The whole budget and max_gap 0.02: at most half of Falcon's gap, or under 0.05."""
    header("Task", "Metric", "Start", "Falcon", "auto", "Reached")
    for name, metric, authors, splits in pairs():
        ours, falcon = mean_result(splits, metric, max_gap=0.02), (authors["fairness"][-1], authors["accuracy"][-1])
        reached = 1 - ours[0] <= (1 - falcon[0]) / 2 or 1 - ours[0] < 0.05
        line(name, metric, (authors["fairness"][0], authors["accuracy"][0]), falcon, ours, yes(reached))


def _from_nothing(task: tasks.Task, table: pd.DataFrame, **settings: Any) -> fairloop.Campaign:
    label = task.spec["label"]
    classes = table[label].unique().tolist()
    campaign = fairloop.Campaign(table.drop(columns=label), **task.settings(classes=classes, **settings))
    tasks.play(campaign, dict(zip(table["id"].astype(str), table[label], strict=True)))
    return campaign


def cold() -> None:
    """Adult with no labels, default settings and a budget of 1,000, in batches of 10 and of 200."""
    header("Batch size", "Gap / accuracy")
    splits = [tasks.load("adult", seed) for seed in range(10)]
    for size in (10, 200):
        campaigns = (_from_nothing(task, task.parts["pool"], batch_size=size) for task in splits)
        results = [
            task.result(campaign, "demographic_parity") for task, campaign in zip(splits, campaigns, strict=True)
        ]
        fairness, accuracy = np.mean(results, axis=0)
        line(size, (1 - fairness, accuracy))


def batches() -> None:
    """Batches of 200 against batches of 10, with the whole budget and default settings: within 0.01."""
    header("Task", "Metric", "Batches of 10", "Batches of 200", "Within")
    for name, metric, _, splits in pairs():
        small, large = (mean_result(splits, metric, batch_size=size, group_aware=False) for size in (10, 200))
        line(name, metric, small, large, yes(np.abs(np.subtract(small, large)).max() <= 0.01))


def coverage(runs: int = 30) -> None:
    """How often the status's interval holds the gap on rows that the campaign never saw."""
    header("Metric", "Runs", "Gap's interval holds", "Accuracy's interval holds", "Said met, and was not")
    splits = [tasks.load(name, 0) for name in ("adult", "employment", "income")]
    for metric in METRICS:
        held = []
        for task in splits:
            for seed in range(runs):
                table = task.parts["pool"].sample(3000, random_state=seed)
                campaign = _from_nothing(task, table, metric=metric, budget=600, batch_size=50, seed=seed, max_gap=0.1)
                status, (fairness, accuracy) = campaign.status(), task.result(campaign, metric)
                (low, high), (least, most) = status["fairness"]["interval"] or (0, 1), status["accuracy_interval"]
                false_win = status["verdict"] == "met" and 1 - fairness > 0.1
                held.append([low <= 1 - fairness <= high, least <= accuracy <= most, false_win])
        line(metric, len(held), *(f"{share:.0%}" for share in np.mean(held, axis=0)))


def ablation() -> None:
    """A quarter of the budget, at Falcon's gap, with one part of `auto` taken away."""
    variants: dict[str, dict[str, Any]] = {
        "auto": {},
        "No new labels": {"share": 0},
        "Random picks": {"fairness_share": 0, "accuracy_strategy": "random"},
        "Entropy picks": {"fairness_share": 0},
        "No postponing": {"postponing": False},
        "`falcon`": {"strategy": "falcon"},
    }
    header("Task", "Metric", *variants)
    for name, metric, authors, splits in pairs():
        shared = {"share": 0.25, "max_gap": goal_of(authors)}
        line(name, metric, *(mean_result(splits, metric, **shared | variant) for variant in variants.values()))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quarter, whole, cold, batches, coverage, ablation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    for chosen in parser.parse_args().parts or parts:
        print(f"\n{parts[chosen].__doc__}\n")
        parts[chosen]()
