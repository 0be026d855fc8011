"""What shortlists, samples and closed forms cost: each strategy against itself with no shortcut.

Campaigns of 200 labels in batches of 10, on the same splits. A cell is the mean test accuracy with the shortcut
less that without it, and the standard error of that difference. For `fal` and `decoupled` it is of the test gap.
"""

import argparse
from contextlib import ExitStack
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks import tasks

EVERYTHING = 10**9
# The shortcut in words, the pool rows kept, and the constants with the shortcut and without it.
SHORTCUTS: dict[str, tuple[str, int | None, dict[str, int], dict[str, int]]] = {
    "expected_error": (
        "128 rows scored on 1,000",
        3000,
        {},
        {"look_ahead._ERROR_SHORTLIST": EVERYTHING, "look_ahead._REFERENCE": EVERYTHING},
    ),
    "variance_reduction": (
        "512 rows scored on 1,000",
        3000,
        {},
        {"look_ahead._VARIANCE_SHORTLIST": EVERYTHING, "look_ahead._REFERENCE": EVERYTHING},
    ),
    "density": (
        "1,024 rows scored on 256",
        3000,
        {},
        {"geometry._DENSITY_SHORTLIST": EVERYTHING, "geometry._DENSITY_REFERENCE": EVERYTHING},
    ),
    "committee": (
        "a sample, here of 1,000",
        None,
        {"disagreement._JUDGED_ROWS": 1000},
        {"disagreement._JUDGED_ROWS": EVERYTHING},
    ),
    "decoupled": (
        "a sample, here of 1,000",
        None,
        {"disagreement._JUDGED_ROWS": 1000},
        {"disagreement._JUDGED_ROWS": EVERYTHING},
    ),
    "badge": ("a sample, here of 1,000", None, {"geometry._MAX_CANDIDATES": 1000}, {}),
    "coreset": ("a sample, here of 1,000", None, {"geometry._MAX_CANDIDATES": 1000}, {}),
    "fal": ("the closed form", None, {"look_ahead._FEW_ROWS": 0}, {"look_ahead._FEW_ROWS": EVERYTHING}),
}


def result(task: tasks.Task, strategy: str, pool_rows: int | None, constants: dict[str, Any]) -> float:
    task = replace(task, parts=task.parts | {"pool": task.parts["pool"].sample(frac=1, random_state=0)[:pool_rows]})
    with ExitStack() as patches:
        for name, value in constants.items():
            patches.enter_context(patch(f"fairloop.strategies.{name}", value))
        campaign = task.campaign(strategy=strategy, budget=200, batch_size=10, postponing=False, group_aware=True)
        tasks.play(campaign, task.answers)
    gap, accuracy = task.result(campaign, "demographic_parity")
    return gap if strategy in ("fal", "decoupled") else accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("strategies", nargs="*", default=list(SHORTCUTS))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    splits = {name: [tasks.load(name, seed) for seed in range(arguments.seeds)] for name in ("compas", "adult")}
    print(f"| Strategy | Shortcut | {' | '.join(splits)} |\n|---|---|---|---|")
    for strategy in arguments.strategies:
        shortcut, pool_rows, short, full = SHORTCUTS[strategy]
        cells = []
        for some in splits.values():
            leads = [
                result(task, strategy, pool_rows, short) - result(task, strategy, pool_rows, full) for task in some
            ]
            cells.append(f"{np.mean(leads):+.4f} ± {np.std(leads, ddof=1) / np.sqrt(len(leads)):.4f}")
        print(f"| `{strategy}` | {shortcut} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
