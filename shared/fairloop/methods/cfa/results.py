"""What training and evaluating a robust classifier report."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np

from fairloop.arrays import Array
from fairloop.fairness.figures import rate_figure
from fairloop.fairness.intervals import ALPHA, weighted_rate, wilson
from fairloop.learners.cfa.scores import Scores
from fairloop.learners.cfa.training import EpochRecord

Label = str | int | float | bool
_NamedClass = TypedDict("_NamedClass", {"class": Label})


class ClassAccuracy(_NamedClass):
    rows: int
    clean: float | None
    clean_interval: list[float] | None
    robust: float | None
    robust_interval: list[float] | None


class AccuracySummary(TypedDict):
    mean: float  # over the classes
    mean_interval: list[float]
    worst: float
    worst_interval: list[float]
    worst_class: Label


class Evaluation(TypedDict):
    """Accuracy on clean inputs and under attack, with 95% intervals."""

    epsilon: float
    steps: int
    rows: int
    clean: AccuracySummary
    robust: AccuracySummary
    classes: list[ClassAccuracy]


class TrainingRecord(TypedDict):
    settings: Mapping[str, str | int | float | bool | None]
    rows: int
    history: list[EpochRecord]
    kept: dict[str, int]  # the checkpoint's `epoch`, and how many epochs are `averaged` in it
    validation: Evaluation
    notes: list[str]


def evaluation(scores: Scores, classes: Sequence[Label], epsilon: float, steps: int) -> Evaluation:
    counts = zip(classes, scores.rows.tolist(), scores.clean.tolist(), scores.robust.tolist(), strict=True)
    return Evaluation(
        epsilon=epsilon, steps=steps, rows=int(scores.rows.sum()), clean=_summary(scores, scores.clean, classes),
        robust=_summary(scores, scores.robust, classes), classes=[_class_accuracy(*each) for each in counts],
    )  # fmt: skip


def _class_accuracy(name: Label, rows: int, clean_hits: int, robust_hits: int) -> ClassAccuracy:
    clean, robust = rate_figure(clean_hits, rows), rate_figure(robust_hits, rows)
    return {
        "class": name, "rows": rows, "clean": clean["value"], "clean_interval": clean["interval"],
        "robust": robust["value"], "robust_interval": robust["interval"],
    }  # fmt: skip


def _summary(scores: Scores, hits: Array, classes: Sequence[Label]) -> AccuracySummary:
    seen, rates = scores.rows > 0, scores.accuracies(hits)
    mean = weighted_rate(hits, scores.rows, seen.astype(float))
    assert mean is not None
    low, high = wilson(hits[seen], scores.rows[seen], ALPHA / seen.sum())  # any class may be the worst
    return AccuracySummary(
        mean=mean[0], mean_interval=list(mean[1]), worst=float(np.nanmin(rates)),
        worst_interval=[float(low.min()), float(high.min())], worst_class=classes[int(np.nanargmin(rates))],
    )  # fmt: skip
