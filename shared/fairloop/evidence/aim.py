"""The gap to aim for, so that the evidence can show the goal to be met."""

import numpy as np

from fairloop.arrays import Array
from fairloop.fairness.goal import Goal
from fairloop.fairness.intervals import gap_interval

TOLERANCE = 0.004  # how far over its aim a gap may drift before it is brought back
_MAX_SHARE_OF_GOAL = 0.75  # the aim lies at most this share of `max_gap` inside it
_MAX_MARGIN = 0.05  # where rates need labels: about the label model's bias; more would seldom prove the goal


def aim_for(goal: Goal, measured: Array) -> float:
    """A gap so far inside the goal that its whole interval fits, where that is within reason.

    `measured` is the table of counts of the sample that the verdict will rest on, for the groups that steer.
    """
    rates = [rate.values(measured) for rate in goal.rates]
    gap = max((float(np.ptp(known)) for values in rates if len(known := values[~np.isnan(values)])), default=0.0)
    margin = gap_interval(measured, goal.metric)[1] - gap + TOLERANCE if len(measured) else 0.0
    if goal.needs_labels:
        margin = min(margin, _MAX_MARGIN)
    allowed = goal.allowed_gap(measured)
    return allowed - min(margin, _MAX_SHARE_OF_GOAL * allowed)
