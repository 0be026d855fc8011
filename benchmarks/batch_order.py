"""Can a row's group be told from its batch's number and its place in the batch?

    python -m benchmarks.batch_order [STRATEGY]

A classifier learns from four campaigns on a task, and guesses the groups in a fifth; each has its turn. It stands
against always guessing the group that those four were sent most.
"""

import sys

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import fairloop
from benchmarks import tasks

SEEDS, BUDGET = range(5), 400


def sent_rows(name: str, seed: int, *, with_labels: bool, **changes: str) -> list[tuple[int, int, int, str]]:
    """The seed, batch number, place and group of each row that a campaign sends."""
    task = tasks.load(name, seed)
    settings = task.settings(budget=BUDGET, **changes)
    del settings["batch_size"]
    if with_labels:
        campaign = fairloop.Campaign(task.table, validation=task.parts["validation"], **settings)
    else:
        pool, label = task.parts["pool"], task.spec["label"]
        campaign = fairloop.Campaign(pool.drop(columns=label), classes=sorted(set(task.answers.values())), **settings)
    groups = dict(zip(task.table["id"].astype(str), task.table[task.spec["sensitive"]].astype(str), strict=True))
    batches = enumerate(tasks.play(campaign, task.answers))
    return [(seed, number, place, groups[row_id]) for number, ids in batches for place, row_id in enumerate(ids)]


def main(**changes: str) -> None:
    print("task        labels at the start  rows  by shares  classifier  AUC")
    for name in tasks.NAMES:
        for with_labels in (False, True):
            rows = [row for seed in SEEDS for row in sent_rows(name, seed, with_labels=with_labels, **changes)]
            seeds, numbers, places, groups = map(np.array, zip(*rows, strict=True))
            known, folds = np.column_stack([numbers, places, places % 2]), LeaveOneGroupOut()
            classifier = HistGradientBoostingClassifier(max_iter=30, max_depth=4)
            chances = cross_val_predict(classifier, known, groups, groups=seeds, cv=folds, method="predict_proba")
            names, codes = np.unique(groups, return_inverse=True)
            commonest = np.array([np.bincount(codes[seeds != seed]).argmax() for seed in SEEDS])[seeds]
            largest = np.bincount(codes).argmax()
            auc = np.mean(
                [roc_auc_score(codes[own] == largest, chances[own, largest]) for own in seeds == np.c_[SEEDS]]
            )
            print(
                f"{name:<11} {'some' if with_labels else 'none':<19} {len(rows):>5}  {(commonest == codes).mean():9.3f}"
                f"  {(names[chances.argmax(axis=1)] == groups).mean():10.3f}  {auc:.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main(**dict(zip(["strategy"], sys.argv[1:], strict=False)))
