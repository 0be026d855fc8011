"""The default model from no labels, on the five cold-start tables: its gap, accuracy and ranking, and its parts."""

import argparse
import time
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairloop
from benchmarks import tasks

TABLES = ["adult", "bank", "credit", "dutch", "income"]
SEEDS = list(range(5))
RANDOM_PICKS = {"accuracy_strategy": "random"}


class Result(NamedTuple):
    gap: float
    accuracy: float
    auc: float
    ratio: float
    met: float
    plain_gap: float  # of scikit-learn's logistic regression on `training_set()`
    plain_accuracy: float
    seconds: float


def _with_rare_positives(table: pd.DataFrame, spec: dict[str, Any], share: float) -> pd.DataFrame:
    positive = table[spec["label"]] == spec["positive"]
    kept = table[positive].sample(round(share / (1 - share) * (~positive).sum()), random_state=0)
    return pd.concat([table[~positive], kept], ignore_index=True)


def _plain_decisions(training: pd.DataFrame, test: pd.DataFrame, spec: dict[str, Any]) -> Any:
    features = test.drop(columns=[spec["label"], spec["sensitive"]])
    numbers = [name for name in features.select_dtypes("number") if name not in spec["categorical"]]
    categories = [name for name in features if name not in numbers]
    encode = make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(handle_unknown="ignore"), categories))
    model = make_pipeline(encode, LogisticRegression(max_iter=1000))
    return model.fit(training[features.columns], training[spec["label"]]).predict(features)


@cache
def run(name: str, seed: int, positives: float | None = None, **changes: Any) -> Result:
    """One campaign, scored on the test table. A setting of None is left out."""
    spec, table = tasks.cold_table(name)
    pool, test = tasks.cold_split(_with_rare_positives(table, spec, positives) if positives else table, seed)
    label, positive = spec["label"], spec["positive"]
    settings = {key: spec[key] for key in ("label", "positive", "sensitive", "categorical")}
    settings |= {"classes": sorted(set(table[label])), "seed": seed, "max_gap": 0.05, "batch_size": 50} | changes
    answers, started = dict(zip(map(str, pool.index), pool[label], strict=True)), time.process_time()
    campaign = fairloop.Campaign(
        pool.drop(columns=label), **{key: one for key, one in settings.items() if one is not None}
    )
    tasks.play(campaign, answers)
    seconds, (decisions, scores) = time.process_time() - started, campaign.model.predict_with_scores(test)
    truth, groups, plain = test[label], test[spec["sensitive"]], _plain_decisions(campaign.training_set(), test, spec)
    measure = {"groups": groups, "metric": settings.get("metric", "demographic_parity"), "positive": positive}
    rates = pd.Series(decisions == positive).groupby(groups).mean()
    return Result(
        fairloop.gap(truth, decisions, **measure),
        (decisions == truth).mean(),
        roc_auc_score(truth == positive, scores),
        rates.min() / rates.max() if rates.max() else np.nan,
        campaign.status()["verdict"] == "met",
        fairloop.gap(truth, plain, **measure),
        (plain == truth).mean(),
        seconds,
    )


def show(variants: dict[str, dict[str, Any]], *figures: str, only: list[str] | None = None) -> None:
    """A line for each variant, with the figures' means over the seeds for each table and for all."""
    names = only or TABLES
    print(f"| {' / '.join(figures)} | {' | '.join(names)} | Mean |\n{'|---' * (len(names) + 2)}|")
    for title, settings in variants.items():
        means = [np.mean([run(name, seed, **settings) for seed in SEEDS], axis=0) for name in names]
        results = [Result(*mean) for mean in (*means, np.mean(means, axis=0))]
        cells = (
            " / ".join(f"{getattr(one, figure):.{3 + (figure in ('accuracy', 'auc'))}f}" for figure in figures)
            for one in results
        )
        print(f"| {title} | {' | '.join(cells)} |", flush=True)
    print()


def parity() -> None:
    """A parity goal of 0.05; the share of campaigns that say "met"; and a plain model on the training set."""
    budgets = {"1,000 labels": {"budget": 1000}, "4,000 labels": {"budget": 4000}}
    show(budgets, "gap", "accuracy")
    show(budgets, "met", "seconds")
    show(budgets, "plain_gap", "plain_accuracy")


def opportunity() -> None:
    """An opportunity goal of 0.05."""
    show({"4,000 labels": {"budget": 4000, "metric": "equal_opportunity"}}, "gap", "accuracy")


def ranking() -> None:
    """AUC with 1,000 labels, against random picks with the same learner; then with 5% positives."""
    for rows in ({"budget": 1000}, {"budget": 1000, "positives": 0.05}):
        show({"Near the rule": rows, "Random picks": rows | RANDOM_PICKS}, "auc")


def batches() -> None:
    """Small and large batches, with 2,000 labels."""
    show(
        {f"Batches of {size}": {"budget": 2000, "batch_size": size} for size in (10, 400)}, "accuracy", "auc", "seconds"
    )


def ratio() -> None:
    """The impact ratio on bank with 1,000 labels."""
    goals = {"No `max_gap`": {"budget": 1000, "max_gap": None}, "`max_gap=0.05`": {"budget": 1000}}
    show(goals, "ratio", "accuracy", "met", only=["bank"])


def ablation() -> None:
    """A parity goal of 0.05 with 1,000 labels, and one part of the default taken away."""
    without = {
        "The default": {},
        "Logistic scorer": {"learner": "logistic"},
        "Postponing for the rule": {"mitigation": "none"},
        "Random picks": RANDOM_PICKS,
        "Logistic scorer and postponing": {"learner": "logistic", "mitigation": "none"},
    }
    show({title: {"budget": 1000} | changes for title, changes in without.items()}, "gap", "accuracy")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (parity, opportunity, ranking, batches, ratio, ablation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    arguments = parser.parse_args()
    SEEDS, TABLES = arguments.seeds, arguments.tables
    for chosen in arguments.parts or parts:
        print(f"{parts[chosen].__doc__}\n")
        parts[chosen]()
