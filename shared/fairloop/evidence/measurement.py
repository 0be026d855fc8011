"""A model's measured figures, as the trainer stores them and the status shows them."""

from typing import TypedDict, cast

import msgspec

from fairloop.arrays import Json
from fairloop.evidence.ranking import UNRANKED, Ranking
from fairloop.fairness.figures import AccuracyFigures, GapFigures, RateFigure
from fairloop.fairness.intervals import Estimate, Z
from fairloop.formats import migrated

WEIGHTED_SAMPLE = "weighted sample"  # the source of figures from evidence that was drawn in waves


class MeasuredOn(TypedDict):
    source: str
    rows: int


class Comparison(GapFigures):
    """The gap and the ratio between the known groups."""

    ratio: float | None  # of the selection rates or, where the goal has `min_ratio`, of its metric's rates
    ratio_interval: list[float] | None


class Findings(AccuracyFigures):
    """What a verdict is read from."""

    comparison: Comparison
    gain: Estimate  # the share of the best single answer's cost that the model saves


class Forecast(TypedDict):
    labels_to_decide: int | None  # about how many more labels would give a verdict; None if no number would
    rows_to_decide: int | None  # about how large the sample that the gap is measured on would then be
    provable_gap: float | None  # the smallest `max_gap` that the budget could show to be met


class Fairness(Comparison, Forecast):
    measured_on: MeasuredOn | None


class Accuracy(AccuracyFigures):
    accuracy_measured_on: MeasuredOn | None


class Figures(Accuracy):
    fairness: Fairness
    gain: Estimate
    rates: list[dict[str, RateFigure]]  # for each group


class ModelFigures(Figures):
    test: Figures | None


class PoolGroup(TypedDict):
    name: str
    rows: int
    steers: bool


class GoalOption(TypedDict):
    """A goal, with the gap and the accuracy that its rule is expected to have."""

    max_gap: float
    min_ratio: float | None
    gap: float
    accuracy: float


class Evidence(TypedDict):
    """All that was measured at one revision of the ledger."""

    format: int
    revision: int
    spent: int
    version: int | None  # of the model that was measured
    groups: list[PoolGroup]
    notes: list[str]
    unanswered: int  # rows that were drawn as evidence, and got no label
    unsampled: int  # rows that joined the pool after the evidence was drawn
    unknown_share: float | None  # of the pool, whose group is not known
    validation_table: int | None  # its rows
    models: dict[str, ModelFigures]  # "current" and, for a campaign's own model, "start" and "unsteered"
    cost_interval: list[float] | None  # of the unsteered model's accuracy less the current one's
    ranking: Ranking
    trade_off: list[GoalOption]


class HistoryPoint(AccuracyFigures):
    spent: int
    gap: float | None
    partial_gap: float | None
    interval: list[float] | None


class Checkpoint(msgspec.Struct, frozen=True, omit_defaults=True):
    """A point of the history, as the log holds it: the `point` itself, or plain counts by group to work it out from."""

    spent: int
    rows: list[int]  # labels that were bought in place of ones to learn from
    point: HistoryPoint | None = None
    counts: list[list[list[int]]] = []
    correct: list[int] = []
    weights: list[int] = []
    look: float = Z  # the critical value for those counts


NO_FORECAST: Forecast = {"labels_to_decide": None, "rows_to_decide": None, "provable_gap": None}


def load_evidence(stored: Json) -> Evidence:
    return cast(Evidence, migrated({"format": 1} | stored, _from_format_1))


def _from_format_1(stored: Json) -> Json:
    """Format 1 had no ratio or forecast. It serves until the campaign is next measured."""

    def completed(figures: Json, positives: float | None) -> Json:
        gain: Estimate = {"value": None, "interval": None}
        if figures["accuracy"] is not None and (errors := min(positives or 0, 1 - (positives or 0))):
            value, *interval = (1 - (1 - end) / errors for end in (figures["accuracy"], *figures["accuracy_interval"]))
            gain = {"value": value, "interval": interval}
        fairness = {"ratio": None, "ratio_interval": None, **NO_FORECAST} | figures["fairness"]
        test = figures.get("test")
        return figures | {"fairness": fairness, "gain": gain, "test": test and completed(test, None)}

    models = {name: completed(figures, figures["positive_labels"]) for name, figures in stored["models"].items()}
    added: Json = {"version": None, "unanswered": 0, "unsampled": 0, "unknown_share": None, "ranking": UNRANKED}
    return stored | added | {"trade_off": [], "cost_interval": None, "models": models}
