"""The benchmark tasks, read from the reference folder (`FAIRLOOP_BENCHMARK_DIR`, or ../shared/benchmark)."""

import json
import os
import runpy
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

import fairloop

FOLDER = Path(os.environ.get("FAIRLOOP_BENCHMARK_DIR", Path(__file__).parents[2] / "shared" / "benchmark"))
NAMES = ("compas", "adult", "employment", "income")
METRICS = ("demographic_parity", "equal_opportunity")


@cache
def reference() -> dict[str, Any]:
    return json.loads((FOLDER / "reference.json").read_text())


@cache
def _splitter() -> dict[str, Any]:
    return runpy.run_path(str(FOLDER / "split.py"))


@cache
def _whole_table(name: str) -> pd.DataFrame:
    return _splitter()["read"](_splitter()["TASKS"][name])


@dataclass(frozen=True)
class Task:
    spec: dict[str, Any]
    seed: int
    parts: dict[str, pd.DataFrame]  # seed, pool, validation and test

    @property
    def table(self) -> pd.DataFrame:
        """The seed rows, and the pool with its labels hidden."""
        return pd.concat([self.parts["seed"], self.parts["pool"].drop(columns=self.spec["label"])], ignore_index=True)

    @property
    def answers(self) -> dict[str, Any]:
        pool = self.parts["pool"]
        return dict(zip(pool["id"].astype(str).tolist(), pool[self.spec["label"]].tolist(), strict=True))

    def settings(self, **changes: Any) -> dict[str, Any]:
        names = ("label", "positive", "categorical", "batch_size", "budget")
        own = {"sensitive": [self.spec["sensitive"]], "id_column": "id", "seed": self.seed}
        return {name: self.spec[name] for name in names} | own | changes

    def campaign(self, **changes: Any) -> fairloop.Campaign:
        return fairloop.Campaign(self.table, validation=self.parts["validation"], **self.settings(**changes))

    def score(self, decisions: Any, metric: str) -> tuple[float, float]:
        """The gap (NaN when undefined) and the accuracy of decisions on the test table."""
        test = self.parts["test"]
        truth = test[self.spec["label"]]
        gap = fairloop.gap(
            truth, decisions, groups=test[self.spec["sensitive"]], metric=metric, positive=self.spec["positive"]
        )
        return float("nan") if gap is None else gap, float((truth.to_numpy() == decisions).mean())

    def result(self, campaign: fairloop.Campaign, metric: str) -> tuple[float, float]:
        return self.score(campaign.model.predict(self.parts["test"]), metric)


def load(name: str, seed: int) -> Task:
    spec = _splitter()["TASKS"][name]
    return Task(spec, seed, _splitter()["split"](_whole_table(name), spec, seed))


@cache
def cold_table(name: str) -> tuple[dict[str, Any], pd.DataFrame]:
    """A cold-start task's columns and its whole table."""
    spec = _splitter()["COLD_TASKS"][name]
    return spec, _splitter()["read_cold"](spec)


def cold_split(table: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The pool and the test table."""
    return _splitter()["cold_split"](table, seed)


def play(campaign: Any, answers: dict[str, Any]) -> list[list[str]]:
    """Answer every batch; returns their ids."""
    batches = []
    while batch := campaign.ask():
        campaign.tell({row_id: answers[row_id] for row_id in batch.ids})
        batches.append(batch.ids)
    return batches
