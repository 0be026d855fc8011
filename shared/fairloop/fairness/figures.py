"""A table of counts as figures: rates, gaps and the impact ratio, each with its interval.

`decided` counts every row and gives the selection rates. `labeled` counts the rows with a label and gives the rest.
"""

from functools import partial
from operator import itemgetter
from typing import TypedDict, TypeVar

import numpy as np

from fairloop.arrays import Array
from fairloop.fairness.count_table import CountTable
from fairloop.fairness.counts import METRICS, RATES, Rate, undefined_rates
from fairloop.fairness.intervals import ALPHA, BoundsAt, Estimate, RateBounds, Z, gap_bounds, ratio_bounds, wilson

Counts = Array | CountTable  # plain counts by [group, label, decision], or an estimate of them
Either = TypeVar("Either", bound=Counts)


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


def _table(counts: Counts) -> CountTable:
    return counts if isinstance(counts, CountTable) else CountTable.of(counts)


def rate_figures(counts: Counts, rate: Rate) -> list[RateFigure]:
    """One rate, for each group."""
    table = _table(counts)
    return _rate_figures(table.bounds(rate, Z), table.rows_behind(rate))


def _rate_figures(bounds: RateBounds, rows_behind: Array) -> list[RateFigure]:
    return [
        {"value": value if defined else None, "interval": [low, high] if defined else None, "rows": rows}
        for value, low, high, defined, rows in zip(*(part.tolist() for part in (*bounds, rows_behind)), strict=True)
    ]


def group_figures(names: list[str], decided: Counts, labeled: Counts) -> list[GroupFigures]:
    rates = {}
    for table, needs_labels in ((_table(decided), False), (_table(labeled), True)):
        own = {name: rate for name, rate in RATES.items() if rate.needs_labels == needs_labels}
        for (name, rate), bounds in zip(own.items(), table.bounds_of(tuple(own.values()), Z), strict=True):
            rates[name] = _rate_figures(bounds, table.rows_behind(rate))
    return [
        {
            "name": name,
            "rows": rates["selection_rate"][group]["rows"],
            "rates": {rate: rates[rate][group] for rate in rates},
        }
        for group, name in enumerate(names)
    ]


def counts_for(metric: str, decided: Either, labeled: Either) -> Either:
    return labeled if METRICS[metric].needs_labels else decided


def gap_figures(names: list[str], counts: Counts, metric: str, z: float = Z, *, tuned: bool = False) -> GapFigures:
    """A metric's gap. `z` and `tuned` are as in `gap_bounds`."""
    table = _table(counts)
    bounds_at, undefined = _bounds_at(table, metric), undefined_rates(table.labeled, metric, names)
    found = dict(zip(METRICS[metric], bounds_at(z), strict=True))
    spreads = {
        name: np.ptp(bounds.values[bounds.defined]) for name, bounds in found.items() if bounds.defined.sum() > 1
    }
    widest = max(spreads, key=spreads.__getitem__, default=None)
    lowest, highest = _ends(names, found[widest]) if widest else (None, None)
    return {
        "gap": float(spreads[widest]) if widest and not undefined else None,
        "interval": list(gap_bounds(bounds_at, z, tuned=tuned)) if widest else None,
        "partial_gap": float(spreads[widest]) if widest else None,
        "rate": widest,
        "lowest": lowest,
        "highest": highest,
        "undefined": undefined,
    }


def impact_figures(
    names: list[str], counts: Counts, metric: str = "demographic_parity", z: float = Z, *, tuned: bool = False
) -> ImpactFigures:
    """The lowest group's rate over the highest's: by default the impact ratio. Undefined where all rates are zero."""
    bounds_at = _bounds_at(_table(counts), metric)
    if len(names) < 2 or not all(rates.defined.all() and rates.values.any() for rates in bounds_at(z)):
        return {"value": None, "interval": None, "lowest": None, "highest": None}
    value, worst = min(((rates.values.min() / rates.values.max(), rates) for rates in bounds_at(z)), key=itemgetter(0))
    lowest, highest = _ends(names, worst)
    interval = list(ratio_bounds(bounds_at, z, tuned=tuned))
    return {"value": float(value), "interval": interval, "lowest": lowest, "highest": highest}


def _bounds_at(table: CountTable, metric: str) -> BoundsAt:
    return partial(table.bounds_of, tuple(RATES[name] for name in METRICS[metric]))


def _ends(names: list[str], rates: RateBounds) -> tuple[str, str]:
    """The groups with the lowest and the highest rate."""
    groups = np.flatnonzero(rates.defined)
    return names[groups[rates.values[groups].argmin()]], names[groups[rates.values[groups].argmax()]]
