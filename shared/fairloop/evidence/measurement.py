"""A model's measured figures, as the trainer stores them and the status shows them."""

from typing import TypedDict

import msgspec

from fairloop.fairness.figures import AccuracyFigures, GapFigures, RateFigure


class MeasuredOn(TypedDict):
    source: str
    rows: int


class Fairness(GapFigures):
    measured_on: MeasuredOn | None
    rows_to_decide: int | None  # about how many rows would settle an open verdict


class Accuracy(AccuracyFigures):
    accuracy_measured_on: MeasuredOn | None


class Figures(Accuracy):
    fairness: Fairness
    rates: list[dict[str, RateFigure]]  # for each group


class ModelFigures(Figures):
    positive_decisions: float
    positive_labels: float | None
    test: Figures | None


class PoolGroup(TypedDict):
    name: str
    rows: int
    steers: bool


class Evidence(TypedDict):
    """All that was measured at one revision of the ledger."""

    revision: int
    spent: int
    groups: list[PoolGroup]
    notes: list[str]
    validation_table: int | None  # its rows
    models: dict[str, ModelFigures]  # "current", "start" and "unsteered", once there is a model


class Checkpoint(msgspec.Struct, frozen=True):
    """A point of the campaign's history, as counts by group. It is turned into figures only when asked for."""

    spent: int
    counts: list[list[list[int]]]
    correct: list[int]
    rows: list[int]
    weights: list[int]


class HistoryPoint(AccuracyFigures):
    spent: int
    gap: float | None
    partial_gap: float | None
    interval: list[float] | None
