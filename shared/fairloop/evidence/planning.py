"""What a budget could show, before there is any label or model to go by."""

import numpy as np

from fairloop.arrays import Array
from fairloop.evidence.design import tuning_shares
from fairloop.fairness.counts import METRICS, RATES
from fairloop.fairness.goal import Goal
from fairloop.fairness.intervals import Z, gap_bounds, rate_bounds

MAX_EVIDENCE_SHARE = 0.8  # of the budget of a campaign that also learns
_MISSED = 0.3  # the share of the rarer class that the model is taken to miss, with as many mistakes the other way


def rough_provable_gap(sizes: Array, positive_shares: Array, goal: Goal, labels: int, *, builds: bool) -> float:
    """Where the gap's interval would end if groups of these sizes had the same rates.

    Labels are taken as spread evenly over the groups, and drawn at random within each.
    """
    rows = sizes * (1 - tuning_shares(sizes, labels, goal)) if builds else sizes
    if goal.needs_labels:
        rows = np.minimum(rows, labels * (MAX_EVIDENCE_SHARE if builds else 1) / len(sizes))
    share = float(np.average(positive_shares, weights=sizes))
    wrong = _MISSED * min(share, 1 - share)
    whole = np.array([[1 - share - wrong, wrong], [wrong, share - wrong]])
    # A group with few positives has few rows to count some rates on, though its rates are taken as everyone's.
    own = np.stack([1 - positive_shares, positive_shares], axis=1)[:, :, None] * whole / whole.sum(1, keepdims=True)
    parts = [(RATES[name].values(whole), rows * RATES[name].parts(own)[1]) for name in METRICS[goal.metric]]
    return float(gap_bounds(lambda z: [rate_bounds(rate * total, total, z) for rate, total in parts], Z)[1])
