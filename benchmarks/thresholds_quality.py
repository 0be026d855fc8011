"""`thresholds` on half the budget against Fairlearn on all of it.

The exit code counts the lines whose gap is over 0.01 wider, or whose accuracy is over 0.003 lower.

Fairlearn was also trained on the validation rows. A campaign keeps those out of training, so that they can
measure it; `--same-rows` gives them to the campaign as further seed rows instead.
"""

import sys

import numpy as np
import pandas as pd

import fairloop
from benchmarks import tasks

PEERS = {"threshold_optimizer": True, "exponentiated_gradient": False}  # whether it reads the group


def _run(task: tasks.Task, same_rows: bool, **changes: object) -> fairloop.Campaign:
    changes |= {"strategy": "entropy", "mitigation": "thresholds", "budget": task.spec["budget"] // 2}
    if same_rows:
        table = pd.concat([task.parts["validation"], task.table], ignore_index=True)
        campaign = fairloop.Campaign(table, **task.settings(**changes, validation_share=0))
    else:
        campaign = task.campaign(**changes)
    tasks.play(campaign, task.answers)
    return campaign


def main(arguments: list[str]) -> int:
    missed = 0
    print("| Task | Metric | Group-aware | Gap | Fairlearn's gap | Accuracy | Fairlearn's accuracy |")
    print("|---|---|---|---|---|---|---|")
    for name in [name for name in tasks.NAMES if name in arguments] or tasks.NAMES:
        for metric in [metric for metric in tasks.METRICS if metric in arguments] or tasks.METRICS:
            for peer, group_aware in PEERS.items():
                theirs = tasks.reference()[peer][name][metric]
                settings = {"metric": metric, "group_aware": group_aware, "max_gap": 1 - theirs["fairness"]}
                splits = (tasks.load(name, seed) for seed in range(theirs["seeds"]))
                results = [task.result(_run(task, "--same-rows" in arguments, **settings), metric) for task in splits]
                gap, accuracy = np.mean(results, axis=0)
                within = gap <= settings["max_gap"] + 0.01 and accuracy >= theirs["accuracy"] - 0.003
                missed += not within
                figures = f"{gap:.3f} | {1 - theirs['fairness']:.3f} | {accuracy:.4f} | {theirs['accuracy']:.3f}"
                print(f"| {name} | {metric} | {'yes' if group_aware else 'no'} | {figures} |", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
