"""The table of counts, indexed [group, label, decision], and the rates and gaps that follow from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairloop.arrays import Array


@dataclass(frozen=True)
class Rate:
    """A ratio of cells. The masks list the cells in the order TN, FP, FN, TP."""

    numerator: tuple[int, int, int, int]
    denominator: tuple[int, int, int, int]
    needs: str  # the rows that the denominator counts

    @cached_property
    def needs_labels(self) -> bool:
        return any(mask[:2] != mask[2:] for mask in (self.numerator, self.denominator))

    def parts(self, counts: Array) -> tuple[Array, Array]:
        cells = counts.reshape(*counts.shape[:-2], 4)
        return cells @ self._masks[0], cells @ self._masks[1]

    @cached_property
    def _masks(self) -> tuple[Array, Array]:
        return np.array(self.numerator), np.array(self.denominator)

    def values(self, counts: Array) -> Array:
        """The rate of each group; NaN where it has no denominator."""
        hits, total = self.parts(counts)
        return np.asarray(hits / np.where(total > 0, total, np.nan))


RATES = {
    "selection_rate": Rate((0, 1, 0, 1), (1, 1, 1, 1), "rows"),
    "true_positive_rate": Rate((0, 0, 0, 1), (0, 0, 1, 1), "rows with a positive label"),
    "false_positive_rate": Rate((0, 1, 0, 0), (1, 1, 0, 0), "rows with a negative label"),
    "false_omission_rate": Rate((0, 0, 1, 0), (1, 0, 1, 0), "labeled rows with a negative decision"),
    "precision": Rate((0, 0, 0, 1), (0, 1, 0, 1), "labeled rows with a positive decision"),
    "error_rate": Rate((0, 1, 1, 0), (1, 1, 1, 1), "labeled rows"),
}


class Metric(tuple[str, ...]):
    """The names of the rates to equalise. Its gap is their widest spread, highest group less lowest."""

    @property
    def needs_labels(self) -> bool:
        return any(RATES[name].needs_labels for name in self)


METRICS = {
    "demographic_parity": Metric(["selection_rate"]),
    "equal_opportunity": Metric(["true_positive_rate"]),
    "false_positive_rate": Metric(["false_positive_rate"]),
    "equalized_odds": Metric(["false_positive_rate", "true_positive_rate"]),
    "predictive_parity": Metric(["false_omission_rate", "precision"]),
    "error_rate": Metric(["error_rate"]),
}

# A model has collapsed when it gives its rarer answer less often than this share of the rarer label's rate.
MIN_RARE_SHARE = 0.25


def count(groups: Array, labels: Array, decisions: Array, group_count: int) -> Array:
    """Count rows by group code, boolean label and boolean decision."""
    cells = groups * 4 + labels * np.int8(2) + decisions
    return np.bincount(cells, minlength=4 * group_count).reshape(group_count, 2, 2)


@dataclass(frozen=True)
class Spread:
    rate: str
    gap: float
    lowest: int
    highest: int


def widest_spread(counts: Array, metric: str, among: Array | None = None, min_rows: float = 0) -> Spread | None:
    """The metric's gap over the groups in `among` whose denominator exceeds `min_rows`.

    The first rate wins a tie. None if no rate has two such groups.
    """
    widest = None
    for name in METRICS[metric]:
        hits, total = RATES[name].parts(counts)
        usable = total > min_rows
        groups = (usable if among is None else usable & among).nonzero()[0]
        if len(groups) < 2:
            continue
        rates = hits[groups] / total[groups]
        lowest, highest = rates.argmin(), rates.argmax()
        if widest is None or rates[highest] - rates[lowest] > widest.gap:
            widest = Spread(name, float(rates[highest] - rates[lowest]), int(groups[lowest]), int(groups[highest]))
    return widest


def undefined_rates(counts: Array, metric: str, names: list[str]) -> list[str]:
    """Why the metric is undefined, a sentence for each rate with no denominator."""
    return [
        f"The {rate.replace('_', ' ')} of group {names[group]!r} is undefined: it has no {RATES[rate].needs}."
        for rate in METRICS[metric]
        for group in np.flatnonzero(RATES[rate].parts(counts)[1] == 0)
    ]


def metric_gap(counts: Array, metric: str) -> float | None:
    """The gap over all groups; None if any of them has an undefined rate."""
    if any((RATES[rate].parts(counts)[1] == 0).any() for rate in METRICS[metric]):
        return None
    spread = widest_spread(counts, metric)
    return spread.gap if spread else None
