"""Simulated audits: a model whose true figure is just beyond the limit passes in at most 5% of them."""

import sys
from typing import NamedTuple

import numpy as np

import fairloop

RUNS, GAP, RATIO = 1000, 0.1, 0.8


class Case(NamedTuple):
    title: str
    metric: str
    rows: int
    shares: tuple[float, ...] = (0.5, 0.5)  # the last group is the one treated worse
    rate: float = 0.6  # of the others
    by_ratio: bool = False
    weighted: bool = False  # labels are then drawn by the decision and by a hint of the label


CASES = [
    Case("Parity gap", "demographic_parity", 2000),
    Case("Parity gap, five groups", "demographic_parity", 5000, (0.4, 0.2, 0.2, 0.1, 0.1)),
    Case("Impact ratio, 5% selected", "demographic_parity", 10_000, rate=0.05, by_ratio=True),
    Case("Opportunity gap", "equal_opportunity", 2000, (0.8, 0.2), 0.9),
    Case("Opportunity gap, weighted labels", "equal_opportunity", 10_000, weighted=True),
    Case("False positive gap, weighted labels", "false_positive_rate", 10_000, rate=0.2, weighted=True),
]


def share_of_passes(case: Case, runs: int, *, fair: bool = False) -> float:
    """With `fair`, all groups have the same rates."""
    random, passes = np.random.default_rng(0), 0
    lower = case.rate if fair else case.rate * (RATIO - 0.001) if case.by_ratio else case.rate - GAP - 0.001
    goal = {"max_gap": 1, "min_ratio": RATIO} if case.by_ratio else {"max_gap": GAP}
    for _ in range(runs):
        groups, labels = random.choice(len(case.shares), case.rows, p=case.shares), random.random(case.rows) < 0.4
        decisions = random.random(case.rows) < np.where(groups == len(case.shares) - 1, lower, case.rate)
        hints = labels ^ (random.random(case.rows) < 0.2)
        chances = (0.05 + 0.25 * hints) * (1 + decisions) if case.weighted else np.ones(case.rows)
        drawn = random.random(case.rows) < chances
        table = {"group": groups, "label": labels, "decision": decisions, "weight": 1 / chances}
        passes += fairloop.audit(
            {name: column[drawn] for name, column in table.items()},
            prediction="decision", label="label", positive=1, sensitive="group", metric=case.metric,
            weight="weight" if case.weighted else None, proxies=False, **goal,
        )["verdict"] == "pass"  # fmt: skip
    return passes / runs


def main() -> int:
    missed = 0
    print("| Check | Rows | Passes, just beyond the limit | Passes, with equal rates |")
    print("|---|---|---|---|")
    for case in CASES:
        false, true = share_of_passes(case, RUNS), share_of_passes(case, RUNS // 5, fair=True)
        missed += false > 0.05
        print(f"| {case.title} | {case.rows:,} | {false:.1%} | {true:.0%} |", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
