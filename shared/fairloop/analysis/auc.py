"""How well scores tell a group from the rest: the area under the ROC curve, with DeLong's interval."""

from typing import TypedDict

import numpy as np

from fairloop.arrays import Array
from fairloop.fairness.intervals import ALPHA, critical_value


class Auc(TypedDict):
    """The area under the ROC curve, with its 95% interval."""

    auc: float
    interval: list[float]


def best_auc(scores: Array, counts: Array, judged: int) -> Auc:
    """The highest area among the first `judged` groups, whose intervals share their level.

    Both are by [kind of row, group]: that kind's score for being in the group, and how many of its rows are.

    >>> best_auc(np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[30, 10], [10, 30]]), 2)["auc"]
    0.75
    """
    compared, rows = 1 if judged == scores.shape[1] == 2 else judged, counts.sum(axis=1)
    auc, error = max(_area(scores[:, group], counts[:, group], rows) for group in range(compared))
    margin = critical_value(ALPHA / compared) * error
    return {"auc": auc, "interval": [max(auc - margin, 0.0), min(auc + margin, 1.0)]}


def _area(scores: Array, members: Array, rows: Array) -> tuple[float, float]:
    """With its standard error."""
    order = scores.argsort()
    ranked = scores[order]
    starts = np.flatnonzero(np.append(True, ranked[1:] > ranked[:-1]))
    inside, outside = (np.add.reduceat(part[order], starts) for part in (members, rows - members))
    (auc, of_inside), (_, of_outside) = _placement(inside, outside), _placement(outside, inside)
    return auc, (of_inside + of_outside) ** 0.5


def _placement(own: Array, others: Array) -> tuple[float, float]:
    """The mean share of the others that a row beats, and that mean's variance, from the counts at each rising score."""
    below, size = others.cumsum(), own.sum()
    beaten = (below - others / 2) / below[-1]
    mean = own @ beaten / size
    return float(mean), float(own @ (beaten - mean) ** 2 / size**2)
