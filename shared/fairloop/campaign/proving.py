"""The select step's part in buying evidence: how much of a batch, which rows, and when to stop."""

import numpy as np

from fairloop.arrays import Array
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.drawing import Drawn, verified_probabilities
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.looks import present_findings
from fairloop.campaign.measuring import assess_verified
from fairloop.evidence.draws import Wave
from fairloop.evidence.verdict import MET, UNSURE, checks, fairness_checks, outcome_of

# Shares of the draws that measure accuracy: as a rule, with a floor under it, and once only that is in doubt.
_FOR_ACCURACY, _FOR_FLOOR, _FOR_LAST_DOUBT = 0.02, 0.3, 0.7


def has_verdict(data: Dataset, ledger: Ledger) -> bool:
    """Whether the evidence decides about the model that the campaign verifies."""
    findings = present_findings(ledger, assess_verified(data, ledger))
    return outcome_of(checks(findings, ledger.settings.goal)) != UNSURE


def waiting_rows(ledger: Ledger, free: Array) -> Array:
    """The drawn rows that are still to go out, in their order."""
    drawn = np.fromiter(ledger.draws.first_batch, np.intp, len(ledger.draws.first_batch))
    return np.asarray(drawn[free[drawn]])


def draw_wave(data: Dataset, ledger: Ledger, size: int) -> Wave:
    """At least `size` more rows, if there are so many."""
    assert data.verified is not None
    drawn, goal = Drawn(data.rows, ledger), ledger.settings.goal
    for_accuracy = _FOR_ACCURACY if goal.min_accuracy is None else _FOR_FLOOR
    if ledger.settings.stop_early:
        found = present_findings(ledger, assess_verified(data, ledger))["comparison"]
        for_accuracy = _FOR_LAST_DOUBT if outcome_of(fairness_checks(found, goal)) == MET else for_accuracy
    probabilities = verified_probabilities(data, ledger, drawn.teaching(latest=True))
    return drawn.next_wave(data, data.verified.decisions[data.design.measured.rows], probabilities, size, for_accuracy)
