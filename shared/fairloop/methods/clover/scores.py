"""Accuracy and fairness from each test user's predictions, with bootstrap intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairloop.arrays import Array
from fairloop.fairness.intervals import ALPHA, Estimate

TITLES = {
    "mae": "MAE",
    "ndcg": "NDCG@3",
    "ndcg_authors": "NDCG@3, the authors'",
    "attacker_auc": "Attacker AUC",
    "cf": "CF",
    "gf": "GF",
}
Summary = dict[str, Estimate | None]  # by the keys of TITLES; None where a figure does not apply
TOP = 3
_RESAMPLES = 1000
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Scores:
    """An entry for each user."""

    users: Array
    groups: Array
    values: dict[str, Array]  # mae, ndcg, ndcg_authors and cf; NaN where undefined
    attack: Array | None = None  # the attacker's probability for each group


def ndcg(gains: Array, ranking: Array) -> Array:
    """NDCG@3 of each row. Tied items share their gains, which is the mean over their orders."""
    tied = ranking[:, :, None] == ranking[:, None, :]
    shared = (tied @ gains[:, :, None])[:, :, 0] / tied.sum(2)
    found = np.take_along_axis(shared, np.argsort(-ranking, axis=1)[:, :TOP], 1)
    discounts = 1 / np.log2(np.arange(found.shape[1]) + 2)
    ideal = -np.sort(-gains, axis=1)[:, :TOP] @ discounts
    return np.asarray(found @ discounts / np.where(ideal > 0, ideal, np.nan))


def accuracy(truth: Array, predicted: Array, expected: Array, scale: Array) -> dict[str, Array]:
    """Each user's figures, from ratings by [user, item]. Gains take the scale as 1 to 5."""
    stars = 1 + 4 * (truth - scale[0]) / (scale[-1] - scale[0])
    later_first = np.argsort(np.argsort(predicted, axis=1, kind="stable"), axis=1)
    return {
        "mae": np.abs(predicted - truth).mean(1),
        "ndcg": ndcg(2**stars - 1, expected),
        "ndcg_authors": ndcg(stars**2 - 1, later_first),
    }


def _ratio(above: Array, below: Array) -> Array:
    return np.asarray(above / np.where(below > 0, below, np.nan))


def _mean_of_known(values: Array, axis: int) -> Array:
    return _ratio(np.nansum(values, axis), (~np.isnan(values)).sum(axis))


def _auc(scores: Array, positive: Array, weights: Array) -> Array:
    """The area under the ROC curve, for each row of weights."""
    order = scores.argsort()
    ranked, weights = scores[order], weights.take(order, axis=1)
    ties = np.flatnonzero(np.concatenate([[True], ranked[1:] != ranked[:-1]]))
    hits = weights * positive[order]
    misses = weights - hits
    if len(ties) < len(ranked):
        hits, misses = (np.add.reduceat(each, ties, axis=1) for each in (hits, misses))
    return _ratio((hits * (misses.cumsum(1) - misses / 2)).sum(1), hits.sum(1) * misses.sum(1))


def mean_auc(probabilities: Array, groups: Array, weights: Array) -> Array:
    """The mean over the groups of one group against the rest."""
    areas = [_auc(probabilities[:, group], groups == group, weights) for group in np.unique(groups)]
    return _mean_of_known(np.array(areas), 0)


def _group_errors(run: Scores, weights: Array) -> Array:
    members = run.groups[:, None] == np.unique(run.groups)
    return _ratio((weights * run.values["mae"]) @ members, weights @ members)


def _spread(values: Array) -> Array:
    return np.asarray(np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1))


def group_gap(run: Scores, weights: Array) -> Array:
    """GF for each row of weights: the highest group's mean error less the lowest's."""
    errors = _group_errors(run, weights)
    return np.where((~np.isnan(errors)).sum(1) > 1, _spread(errors), np.nan)


def _figures(run: Scores, weights: Array) -> dict[str, Array]:
    figures = {
        name: _ratio(weights @ np.nan_to_num(values), weights @ ~np.isnan(values))
        for name, values in run.values.items()
    }
    if run.attack is not None:
        figures["attacker_auc"] = mean_auc(run.attack, run.groups, weights)
    drift = _group_errors(run, weights) - _group_errors(run, np.ones((1, len(run.users))))
    return figures | {"gf": group_gap(run, weights), "gf_drift": _spread(drift)}


def summarise(runs: Sequence[Scores]) -> Summary:
    """Each figure's mean over the runs, and a 95% interval from resampling users (one user in two runs is one)."""
    users = np.unique(np.concatenate([run.users for run in runs]))

    def averaged(weights: Array) -> dict[str, Array]:
        each = [_figures(run, weights[:, np.searchsorted(users, run.users)]) for run in runs]
        return {name: _mean_of_known(np.array([figures[name] for figures in each]), 0) for name in each[0]}

    random = np.random.default_rng(0)
    points = averaged(np.ones((1, len(users))))
    chunks = np.array_split(np.arange(_RESAMPLES), min(_RESAMPLES, 1 + _RESAMPLES * len(users) // _CELLS_AT_ONCE))
    parts = [averaged(random.poisson(size=(len(chunk), len(users))).astype(np.float64)) for chunk in chunks]
    draws = {name: np.concatenate([part[name] for part in parts]) for name in points}
    summary: Summary = dict.fromkeys(TITLES)
    for name in [name for name in summary if name in points and not np.isnan(points[name][0])]:
        value = float(points[name][0])
        if name == "gf":  # A gap's own percentiles never reach zero; it moves no further than the groups drift.
            reach = float(np.nanquantile(draws["gf_drift"], 1 - ALPHA))
            interval = [max(0.0, value - reach), value + reach]
        else:
            interval = np.nanquantile(draws[name], [ALPHA / 2, 1 - ALPHA / 2]).tolist()
        summary[name] = {"value": value, "interval": interval}
    return summary
