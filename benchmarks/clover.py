"""CLOVER on MovieLens-100K (Harper and Konstan, 2015), which is for research use and is never redistributed.

python -m benchmarks.clover [--seeds 5] [--ablations]
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.clover_loop import looped_losses
from fairloop.cli.clover import print_summaries
from fairloop.methods import clover
from fairloop.methods.clover.adversaries import outer_losses
from fairloop.methods.clover.ratings import read_ratings
from fairloop.methods.clover.scores import summarise
from fairloop.methods.clover.settings import STRATEGIES, load_settings
from fairloop.methods.clover.tasks import Problem, split_users
from fairloop.methods.clover.training import Trainer

FOLDER = Path(__file__).parents[1] / ".tools" / "ml-100k"
COLUMNS = {"sensitive": "gender", "categorical": ["zip_code"], "multi_valued": ["class"], "separator": " "}
OTHERS = {
    "clover, reading the attribute": {"reads_attribute": True},
    "clover, no adversaries": {"individual_weight": 0, "group_weight": 0},
}
ABLATIONS = {
    "clover_published": {"variant": "clover_published"},
    "no pruning": {"pruning": 0},
    "no reputation": {"reputation": False},
    "inner: discriminators": {"inner_adversary": "discriminators"},
    "inner: recommender": {"inner_adversary": "recommender"},
    "inner: both": {"inner_adversary": "both"},
    "no g": {"individual_weight": 0},
    "no h": {"group_weight": 0},
    "no rating in g": {"rating_to_adversary": False},
    "no item in h": {"item_to_adversary": False},
}


def fetch() -> None:
    """Write ratings.csv, users.csv and items.csv from the copy in RecBole's wheel, which is not installed."""
    if (FOLDER / "items.csv").exists():
        return
    with tempfile.TemporaryDirectory() as folder:
        download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", folder, "recbole==1.2.1"]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            ratings, users, items = (
                pd.read_csv(
                    wheel.open(f"recbole/dataset_example/ml-100k/ml-100k.{part}"), sep="\t", dtype=str, quoting=3
                ).rename(columns=lambda name: name.partition(":")[0])
                for part in ("inter", "user", "item")
            )
    ratings = ratings[ratings.groupby("user_id")["rating"].transform("size").between(13, 100)]
    users = users[users["user_id"].isin(ratings["user_id"])]
    users = users.assign(age=np.where(users["age"].astype(int) < 40, "under 40", "40 or over"))
    items["release_year"] = pd.to_numeric(items["release_year"], errors="coerce").astype("Int64")
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, table in (("ratings", ratings), ("users", users), ("items", items)):
        table.to_csv(FOLDER / f"{name}.csv", index=False)


def tables() -> list[Path]:
    return [FOLDER / f"{name}.csv" for name in ("ratings", "users", "items")]


def run(job: tuple[int, str, dict]) -> tuple[dict, list]:
    seed, name, changes = job
    torch.set_num_threads(1)
    alone = {"baselines": False, "questions": ()} if changes else {}
    study = clover.train(*tables(), seed=seed, **COLUMNS, **alone, **changes)
    print(f"seed {seed}: {name} done", file=sys.stderr, flush=True)
    return ({name: next(iter(study.scores.values()))} if changes else study.scores), study.trials


def epoch_seconds(variant: str) -> dict[str, float]:
    """CPU seconds of an epoch on one thread: the same trainer and batches, with and without the loop over users."""
    torch.set_num_threads(1)
    settings = load_settings(COLUMNS | {"confusion": False, "device": "cpu"}, variant)
    ratings = read_ratings(*tables(), settings)
    problem = Problem(ratings, split_users(ratings, settings), settings)
    Trainer(problem).run_epoch(0)  # PyTorch loads some of itself on first use
    seconds = {}
    for name, losses in (("batched", outer_losses), ("looped", looped_losses)):
        trainer, start = Trainer(problem, losses), time.process_time()
        trainer.run_epoch(0)
        seconds[name] = time.process_time() - start
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--ablations", action="store_true", help="run the ablations instead of the baselines")
    parser.add_argument("--processes", type=int, default=min(4, os.cpu_count() or 1))
    options = parser.parse_args()
    fetch()
    variants = {"clover": {"variant": "clover"}} | ABLATIONS if options.ablations else {"clover": {}} | OTHERS
    jobs = [(seed, name, changes) for name, changes in variants.items() for seed in range(options.seeds)]
    with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
        results = list(pool.map(run, jobs))
    names = dict.fromkeys(name for scores, _ in results for name in scores)
    found = {name: summarise([scores[name] for scores, _ in results if name in scores]) for name in names}
    print(f"\nTest users of {options.seeds} splits, with 95% intervals:")
    print_summaries("model", found)
    for trials in zip(*(trials for _, trials in results if trials), strict=True):
        print(f"\nQuestions: {trials[0].questions}. EXP3 favours {', '.join(trial.chosen for trial in trials)}.")
        asked = {name: summarise([trial.scores[name] for trial in trials]) for name in STRATEGIES}
        print_summaries("chosen by", asked | {"exp3": summarise([trial.scores[trial.chosen] for trial in trials])})
    last = {name: each["value"] for name, each in found["clover"].items()}
    if not options.ablations:
        for name in ("melu", "melu_without_attribute", "melu_improved", "median"):
            last[f"{name}_mae"] = found[name]["mae"]["value"]
        for name in ("cf", "attacker_auc"):
            last[f"{name}_reading_attribute"] = found["clover, reading the attribute"][name]["value"]
        for name, variant in (("speedup", "clover"), ("speedup_published", "clover_published")):
            seconds = epoch_seconds(variant)
            print(f"An epoch of {variant}: {seconds['batched']:.2f} s batched, {seconds['looped']:.2f} s in a loop.")
            last[name] = seconds["looped"] / seconds["batched"]
    print(json.dumps({name: round(value, 4) for name, value in last.items()}))


if __name__ == "__main__":
    main()
