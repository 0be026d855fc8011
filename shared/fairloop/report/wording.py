"""The measures in plain words, and the pieces that several reports share."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from fairloop.analysis.trade_off import GapAndAccuracy
from fairloop.fairness import intervals
from fairloop.fairness.figures import AccuracyFigures, GapFigures, GroupFigures
from fairloop.phrases import figure, rate_text, words
from fairloop.report.blocks import Bullets, Pairs, Section, Table
from fairloop.report.charts import Estimate, Series

METRIC_MEANINGS = {
    "demographic_parity": "Every group gets the positive decision equally often.",
    "equal_opportunity": "Among those whose true label is positive, every group is recognised equally often.",
    "false_positive_rate": "Among those whose true label is negative, every group gets a wrong yes equally often.",
    "equalized_odds": "Both kinds of mistake, a wrong yes and a wrong no, are equally likely in every group.",
    "predictive_parity": "A decision, yes or no, is equally likely to be right whichever group gets it.",
    "error_rate": "The model is wrong equally often in every group.",
}
RATE_MEANINGS = {
    "selection_rate": "Share given the positive decision",
    "true_positive_rate": "Share of true positives recognised",
    "false_positive_rate": "Share of true negatives called positive",
    "false_omission_rate": "Share of negative decisions that are wrong",
    "precision": "Share of positive decisions that are right",
    "error_rate": "Share of decisions that are wrong",
}
GAP_MEANING = "A gap is the highest group's rate less the lowest group's, so 0 is equal."
INTERVAL_METHOD = (
    "Ranges are 95% intervals: Wilson's for a rate, and Newcombe's for a gap, whose lower end allows for the "
    "number of pairs of groups compared. A rate with no rows to count is undefined, never zero."
)
ONE_METRIC = (
    "Fairness metrics disagree: closing one gap can widen another. A small gap does not show that a model is "
    "lawful or fair in every sense, and says nothing of groups that were not named."
)
LABELS_ON_TRUST = "The labels are taken as the truth. A bias in them is in these figures too."


def estimate(rate: intervals.Estimate | None) -> Estimate:
    return Estimate(rate["value"], rate["interval"]) if rate else Estimate(None)


def series(name: Literal["gap", "accuracy"], places: list[int], scores: Sequence[GapAndAccuracy]) -> Series:
    """The "gap" or the "accuracy" at each place, with no band where it is undefined."""
    interval: Literal["interval", "accuracy_interval"] = "interval" if name == "gap" else "accuracy_interval"
    bands = [None if each[name] is None else each[interval] for each in scores]
    return Series(f"{words(name)}, with its 95% interval", places, [each[name] for each in scores], bands)


def scores_of(fairness: GapFigures, rest: AccuracyFigures) -> GapAndAccuracy:
    gap, interval = fairness["gap"], fairness["interval"]
    return GapAndAccuracy(
        gap=gap, interval=interval, accuracy=rest["accuracy"], accuracy_interval=rest["accuracy_interval"]
    )


def gap_and_accuracy(scores: GapAndAccuracy | None) -> list[str]:
    if scores is None:
        return ["", ""]
    return [figure(scores["gap"], scores["interval"]), figure(scores["accuracy"], scores["accuracy_interval"])]


def trust_section(method: list[str], limits: list[str]) -> Section:
    """How the figures were measured, and their limits, with those that every report shares."""
    limits = [*limits, ONE_METRIC, LABELS_ON_TRUST]
    return Section("How far to trust this", [Bullets(method, "How it was measured"), Bullets(limits, "Limits")])


def metric_meaning(metric: str) -> str:
    return f"{words(metric)}: {METRIC_MEANINGS[metric]} {GAP_MEANING}"


def range_of(interval: list[float] | None) -> str:
    return f"95% interval: {interval[0]:.3f} to {interval[1]:.3f}." if interval else ""


def rates_table(groups: Sequence[GroupFigures], title: str, rows: str = "Rows") -> Table:
    """Each rate that is defined for some group."""
    defined = {name for group in groups for name, rate in group["rates"].items() if rate["value"] is not None}
    names = [name for name in RATE_MEANINGS if name in defined]
    lines = [
        [group["name"], f"{group['rows']:,}", *(rate_text(group["rates"][name]) for name in names)] for group in groups
    ]
    return Table(["Group", rows, *map(words, names)], lines, title)


def settings_list(settings: Mapping[str, Any], title: str = "") -> Pairs:
    return Pairs({name: _shown(value) for name, value in settings.items()}, title)


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value)) or "none"
    return "not set" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
