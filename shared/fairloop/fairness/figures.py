"""A table of counts as figures: rates, gaps and the impact ratio, each with its interval.

`decided` counts every row and gives the selection rates. `labeled` counts the rows with a label and gives the rest.
"""

from typing import TypedDict

import numpy as np

from fairloop.arrays import Array
from fairloop.fairness.counts import METRICS, RATES, metric_gap, undefined_rates, widest_spread
from fairloop.fairness.intervals import ALPHA, Estimate, gap_interval, wilson


class RateFigure(Estimate):
    rows: int  # in its denominator


class AccuracyFigures(TypedDict):
    accuracy: float | None
    accuracy_interval: list[float] | None


class GroupFigures(TypedDict):
    name: str
    rows: int
    rates: dict[str, RateFigure]


class GapFigures(TypedDict):
    """`gap` is None when a group's rate is undefined; `partial_gap` leaves those groups out."""

    gap: float | None
    interval: list[float] | None
    partial_gap: float | None
    rate: str | None
    lowest: str | None
    highest: str | None
    undefined: list[str]


class ImpactFigures(Estimate):
    lowest: str | None
    highest: str | None


def rate_figure(hits: float, rows: int, alpha: float = ALPHA) -> RateFigure:
    interval = [float(end) for end in wilson(np.array(hits), np.array(rows), alpha)]
    return {"value": hits / rows if rows else None, "interval": interval if rows else None, "rows": rows}


def accuracy_figures(correct: int, rows: int) -> AccuracyFigures:
    found = rate_figure(correct, rows)
    return {"accuracy": found["value"], "accuracy_interval": found["interval"]}


def group_figures(names: list[str], decided: Array, labeled: Array) -> list[GroupFigures]:
    groups: list[GroupFigures] = [
        {"name": name, "rows": rows, "rates": {}}
        for name, rows in zip(names, decided.sum(axis=(1, 2)).tolist(), strict=True)
    ]
    for name, rate in RATES.items():
        hits, total = rate.parts(labeled if rate.needs_labels else decided)
        intervals = np.column_stack(wilson(hits, total)).tolist()
        for group, some, rows, interval in zip(groups, hits.tolist(), total.tolist(), intervals, strict=True):
            group["rates"][name] = {
                "value": some / rows if rows else None,
                "interval": interval if rows else None,
                "rows": rows,
            }
    return groups


def counts_for(metric: str, decided: Array, labeled: Array) -> Array:
    return labeled if METRICS[metric].needs_labels else decided


def gap_figures(names: list[str], counts: Array, metric: str) -> GapFigures:
    spread = widest_spread(counts, metric)
    return {
        "gap": metric_gap(counts, metric),
        "interval": list(gap_interval(counts, metric)) if spread else None,
        "partial_gap": spread.gap if spread else None,
        "rate": spread.rate if spread else None,
        "lowest": names[spread.lowest] if spread else None,
        "highest": names[spread.highest] if spread else None,
        "undefined": undefined_rates(counts, metric, names),
    }


def impact_figures(names: list[str], decided: Array) -> ImpactFigures:
    """The lowest selection rate over the highest; undefined when nobody is selected."""
    hits, total = RATES["selection_rate"].parts(decided)
    if len(names) < 2 or not hits.any():
        return {"value": None, "interval": None, "lowest": None, "highest": None}
    rates = hits / total
    low, high = wilson(hits, total, ALPHA / (len(names) * (len(names) - 1) // 2))
    # Each pair's ratio gets Newcombe's treatment on the log scale; a rate of zero falls back on the ends themselves.
    with np.errstate(divide="ignore", invalid="ignore"):
        down, up, ratios = np.log(rates / low), np.log(high / rates), rates[:, None] / rates
        has_zero = (hits == 0)[:, None] | (hits == 0)
        least = np.where(has_zero, low[:, None] / high, ratios / np.exp(np.hypot(down[:, None], up)))
        most = np.where(has_zero, high[:, None] / low, ratios * np.exp(np.hypot(up[:, None], down)))
    np.fill_diagonal(least, 1)
    np.fill_diagonal(most, 1)
    value = float(rates.min() / rates.max())
    return {
        "value": value,
        "interval": [min(float(least.min()), value), float(most.min())],
        "lowest": names[rates.argmin()],
        "highest": names[rates.argmax()],
    }
