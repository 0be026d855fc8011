"""`falcon` against its authors' code.

The exit code counts the lines whose gap is over 0.03 wider, or whose accuracy is over 0.02 lower.
"""

import sys

import numpy as np

from benchmarks import tasks


def main() -> int:
    missed = 0
    print("| Task | Metric | Gap | Authors' gap | Accuracy | Authors' accuracy |\n|---|---|---|---|---|---|")
    for name in tasks.NAMES:
        for metric in tasks.METRICS:
            authors = tasks.reference()["falcon"][name][metric]
            results = []
            for seed in range(authors["seeds"]):
                task = tasks.load(name, seed)
                campaign = task.campaign(strategy="falcon", metric=metric, group_aware=True)
                tasks.play(campaign, task.answers)
                results.append(task.result(campaign, metric))
            gap, accuracy = np.mean(results, axis=0)
            theirs = 1 - authors["fairness"][-1], authors["accuracy"][-1]
            missed += not (gap <= theirs[0] + 0.03 and accuracy >= theirs[1] - 0.02)
            figures = f"{gap:.3f} | {theirs[0]:.3f} | {accuracy:.3f} | {theirs[1]:.3f}"
            print(f"| {name} | {metric} | {figures} |", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
