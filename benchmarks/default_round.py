"""A default round against a LightGBM fit, scoring the pool and tuning OxonFair. Loops only, one thread, one run."""

import argparse
import time
import warnings
from statistics import geometric_mean

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from oxonfair import DataDict, FairPredictor, group_metrics
from threadpoolctl import threadpool_limits

import fairloop
from benchmarks import tasks
from benchmarks.cold_start import TABLES

BUDGET, BATCH_SIZE, MAX_GAP = 2000, 10, 0.05
PEER_LABELS = range(200, BUDGET, 400)  # the middles of five equal parts of the campaign
LEARNING_SHARE = 0.7


def peer_round_seconds(spec: dict, pool: pd.DataFrame) -> float:
    """With both libraries' defaults. Encoding the table and fitting the model of the groups are not timed."""
    features = pool.drop(columns=[spec["label"], spec["sensitive"]])
    words = [name for name in features if name in spec["categorical"] or features[name].dtype.kind not in "if"]
    matrix = features.assign(**{name: features[name].factorize()[0] for name in words}).to_numpy(float)
    labels, groups = (pool[spec["label"]] == spec["positive"]).to_numpy(int), pool[spec["sensitive"]].factorize()[0]
    group_model, times = LGBMClassifier(n_jobs=1, verbose=-1).fit(matrix[:10_000], groups[:10_000]), []
    for count in PEER_LABELS:
        start, cut = time.perf_counter(), round(LEARNING_SHARE * count)
        model = LGBMClassifier(n_jobs=1, verbose=-1).fit(matrix[:cut], labels[:cut])
        np.argpartition(np.abs(model.predict_proba(matrix[count:])[:, 1] - 0.5), BATCH_SIZE)
        tuning = DataDict(labels[cut:count], matrix[cut:count], groups[cut:count])
        rule = FairPredictor(model, tuning, inferred_groups=group_model)
        rule.fit(group_metrics.accuracy, group_metrics.demographic_parity, MAX_GAP)
        times.append(time.perf_counter() - start)
    return float(np.mean(times))


def own_round_seconds(spec: dict, pool: pd.DataFrame, seed: int) -> float:
    """The mean over a whole campaign, so the rounds that refit, the model of the groups and the ending all count."""
    settings = {name: spec[name] for name in ("label", "positive", "sensitive", "categorical")}
    answers = dict(zip(map(str, pool.index), pool[spec["label"]], strict=True))
    campaign = fairloop.Campaign(
        pool.drop(columns=spec["label"]),
        **settings,
        classes=sorted(set(answers.values())),
        budget=BUDGET,
        batch_size=BATCH_SIZE,
        max_gap=MAX_GAP,
        seed=seed,
    )
    campaign.ask()
    start = time.perf_counter()
    rounds = len(tasks.play(campaign, answers))
    return (time.perf_counter() - start) / rounds


def ratios(seeds: range = range(10, 12)) -> dict[str, float]:
    found = {}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in TABLES:
            spec, table = tasks.cold_table(name)
            pools = {seed: tasks.cold_split(table, seed)[0] for seed in seeds}
            times = [
                (peer_round_seconds(spec, pool), own_round_seconds(spec, pool, seed)) for seed, pool in pools.items()
            ]
            peer, ours = np.mean(times, axis=0)
            found[name] = float(peer / ours)
            print(f"{name}, default: {ours * 1e3:.2f} ms against {peer * 1e3:.0f} ms, {peer / ours:.1f}x", flush=True)
    return found


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    by_table = ratios().values()
    print(f"{geometric_mean(by_table):.1f}x in geometric mean, {min(by_table):.1f}x at least")
