"""A library round against a Falcon round written the obvious way. Loops only, one thread, one run."""

import argparse
import time
import warnings
from statistics import geometric_mean

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks import tasks

SPLITS = range(10, 15)


def plain_round_seconds(task: tasks.Task, most_seconds: float = 4.0) -> float:
    """The baseline: dense arrays, a fresh fit, a full sort of the target group, and np.delete.

    Its rounds slow as the training set grows, so stopping early only favours it.
    """
    spec = task.spec
    whole = pd.concat([task.parts[part] for part in ("seed", "pool", "validation")], ignore_index=True)
    features = whole.drop(columns=["id", spec["label"]])
    numeric = [name for name in features.select_dtypes("number") if name not in spec["categorical"]]
    features[numeric] = (features[numeric] - features[numeric].mean()) / features[numeric].std()
    encoded = pd.get_dummies(features, columns=[name for name in features if name not in numeric]).to_numpy(float)
    ends = np.cumsum([len(task.parts["seed"]), len(task.parts["pool"])])
    train_x, pool_x, validation_x = np.split(np.ascontiguousarray(encoded), ends)
    train_y, pool_y, _ = np.split((whole[spec["label"]] == spec["positive"]).to_numpy(), ends)
    _, pool_z, validation_z = np.split(pd.factorize(whole[spec["sensitive"]])[0], ends)
    random, rounds = np.random.default_rng(0), 0
    model = LogisticRegression().fit(train_x, train_y)
    start = time.perf_counter()
    while rounds < spec["budget"] // spec["batch_size"] and time.perf_counter() - start < most_seconds:
        decisions = model.predict(validation_x)
        rates = [decisions[validation_z == group].mean() for group in range(validation_z.max() + 1)]
        label, group = [(1, np.argmin(rates)), (0, np.argmax(rates))][random.integers(2)]
        members = np.flatnonzero(pool_z == group)
        chances = model.predict_proba(pool_x[members])[:, label]
        picked = members[np.argsort(np.abs(chances - random.choice([0.3, 0.4, 0.5, 0.6, 0.7])))[: spec["batch_size"]]]
        kept = picked[pool_y[picked] == label]
        train_x, train_y = np.vstack([train_x, pool_x[kept]]), np.append(train_y, pool_y[kept])
        pool_x, pool_y, pool_z = (np.delete(array, picked, axis=0) for array in (pool_x, pool_y, pool_z))
        model = LogisticRegression().fit(train_x, train_y)
        rounds += 1
    return (time.perf_counter() - start) / rounds


def library_round_seconds(task: tasks.Task, strategy: str) -> float:
    campaign, answers = task.campaign(strategy=strategy, group_aware=True), task.answers
    campaign.ask()  # encodes the table and makes the first fit, which the baseline also has outside its loop
    start = time.perf_counter()
    rounds = len(tasks.play(campaign, answers))
    return (time.perf_counter() - start) / rounds


def ratios(strategies: list[str]) -> dict[str, dict[str, float]]:
    found: dict[str, dict[str, float]] = {strategy: {} for strategy in strategies}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for name in tasks.NAMES:
            splits = [tasks.load(name, seed) for seed in SPLITS]
            # Split by split, so that both sides meet the same load on the machine.
            times = [
                [plain_round_seconds(task), *(library_round_seconds(task, strategy) for strategy in strategies)]
                for task in splits
            ]
            plain, *own = np.mean(times, axis=0)
            for strategy, ours in zip(strategies, own, strict=True):
                found[strategy][name] = float(plain / ours)
                print(f"{name}, {strategy}: {ours * 1e3:.2f} ms against {plain * 1e3:.1f} ms, {plain / ours:.1f}x")
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("strategies", nargs="*", default=["falcon"])
    for strategy, by_task in ratios(parser.parse_args().strategies).items():
        mean, least = geometric_mean(by_task.values()), min(by_task.values())
        print(f"{strategy}: {mean:.1f}x in geometric mean, {least:.1f}x at least")
