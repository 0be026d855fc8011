"""The Falcon paper's tables, redone on our tasks: comparison, ablation, batch size, policy count and bandits.

A cell is the mean test gap at the end of the budget, with its standard error over the split seeds,
then the mean accuracy. As in the paper, the model reads the group and lambda is 1.
"""

import argparse
import json
from functools import cache
from typing import Any

import numpy as np

from benchmarks import tasks

PARITY, OPPORTUNITY = tasks.METRICS
RISKS = {
    1: [0.5],
    2: [0.3, 0.7],
    3: [0.3, 0.5, 0.7],
    5: [0.3, 0.4, 0.5, 0.6, 0.7],
    9: [0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7],
}
COMPARISON = {
    "No new labels": None,
    "Random": {"strategy": "random"},
    "Entropy": {"strategy": "entropy"},
    "FAL": {"strategy": "fal", "postponing": False},
    "D-FA²L": {"strategy": "decoupled", "postponing": False},
    "Falcon": {},
}
TABLES: dict[str, tuple[str, dict[str, Any]]] = {
    "comparison": (PARITY, COMPARISON | {"FAL+": {"strategy": "fal"}, "D-FA²L+": {"strategy": "decoupled"}}),
    "opportunity": (OPPORTUNITY, COMPARISON),
    "ablation": (
        PARITY,
        {
            "No postponing, no bandit": {"postponing": False, "bandit": "uniform"},
            "No bandit": {"bandit": "uniform"},
            "No normalisation or propagation": {"normalisation": False, "propagation": False},
            "No propagation": {"propagation": False},
            "Falcon": {},
        },
    ),
    "batch": (
        PARITY,
        {f"{times} x the task's batch": {"times": times} if times > 1 else {} for times in (1, 2, 5, 10, 20)},
    ),
    "policies": (
        PARITY,
        {f"Risk {risk} alone": {"bandit": "uniform", "risks": [risk]} for risk in (0.3, 0.5, 0.7)}
        | {f"{count} a cell": {"risks": risks} if count != 5 else {} for count, risks in RISKS.items()},
    ),
    "bandits": (PARITY, {"EXP3": {}, "EXP3-IX": {"bandit": "exp3_ix"}, "EXP4.P": {"bandit": "exp4p"}}),
}

load = cache(tasks.load)


@cache
def result(name: str, seed: int, metric: str, variant: str) -> tuple[float, float]:
    """`variant` is JSON, so that a campaign that several tables show runs once."""
    task, changes = load(name, seed), json.loads(variant)
    settings = {"strategy": "falcon", "metric": metric, "group_aware": True} | (changes or {})
    campaign = task.campaign(batch_size=task.spec["batch_size"] * settings.pop("times", 1), **settings)
    if changes is not None:
        tasks.play(campaign, task.answers)
    return task.result(campaign, metric)


def cell(results: list[tuple[float, float]]) -> str:
    gaps, accuracy = np.array(results).T
    error = gaps.std(ddof=1) / np.sqrt(len(gaps))
    return f"{gaps.mean():.3f} ± {error:.3f} / {accuracy.mean():.3f}".replace("0.", ".")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--tasks", nargs="+", default=tasks.NAMES)
    arguments = parser.parse_args()
    for title in arguments.tables:
        metric, variants = TABLES[title]
        print(f"\n{title}: {metric}\n\n| | {' | '.join(arguments.tasks)} |\n|---|{'---|' * len(arguments.tasks)}")
        for variant, changes in variants.items():
            cells = [
                cell([result(name, seed, metric, json.dumps(changes)) for seed in range(arguments.seeds)])
                for name in arguments.tasks
            ]
            print(f"| {variant} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
