"""The select step's part in buying evidence: how much of the budget, which rows, and when to stop."""

import math

import numpy as np

from fairloop.arrays import Array
from fairloop.campaign.assessing import Assessor, assess_verified
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.drawing import Drawn, verified_probabilities
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.looks import final_look, present_findings
from fairloop.evidence.assessment import Assessment
from fairloop.evidence.draws import Wave
from fairloop.evidence.forecast import smallest_size
from fairloop.evidence.planning import MAX_EVIDENCE_SHARE
from fairloop.evidence.verdict import MET, UNSURE, checks, fairness_checks, outcome_of
from fairloop.rules.rules import Predictor

_RESERVE = 0.15  # of the budget
_AMPLE_MARGIN, _BARE_MARGIN = 0.85, 1.0  # the share of the goal that the interval may take up
_MIN_WAVE, _MIN_OWN_WAVE = 50, 20
FIRST_SEED_ROWS = 40  # of a large first batch, so many train the first model before a plain sample is bought


def has_verdict(data: Dataset, ledger: Ledger) -> bool:
    """Whether the evidence decides about the model that the campaign verifies."""
    findings = present_findings(ledger, assess_verified(data, ledger))
    return outcome_of(checks(findings, ledger.settings.goal)) != UNSURE


def evidence_planned(ledger: Ledger, assessment: Assessment) -> int:
    """How many labels a campaign's own model should be measured on in the end. The others go to learning.

    Beyond `validation_share`, evidence gets what a verdict needs, and nothing if no affordable number would give one.
    """
    settings, z = ledger.settings, final_look(ledger)
    rows, labels = settings.budget // settings.votes, assessment.labeled.rows
    least = round(settings.validation_share * rows)
    most = max(
        least, min(round(MAX_EVIDENCE_SHARE * rows), labels + (ledger.left + ledger.in_flight) // settings.votes)
    )
    if not least or not labels:
        return least

    def margin(size: float) -> float:
        return assessment.with_labels(size).margin_needed(z)

    def shows_accuracy(size: float) -> bool:
        found = checks(assessment.with_labels(size).findings(z), settings.goal)
        return all(check.outcome != UNSURE for check in found if check.name in ("accuracy", "gain"))

    if margin(most) > _BARE_MARGIN:
        return least
    for_gap = least
    if settings.goal.needs_labels and margin(least) > _AMPLE_MARGIN:
        for_gap = smallest_size(lambda size: margin(size) <= _AMPLE_MARGIN, least, most) or most
    if shows_accuracy(for_gap):
        return for_gap
    return smallest_size(shows_accuracy, for_gap, min(most, max(for_gap, 2 * least))) or for_gap


def evidence_due(data: Dataset, ledger: Ledger, planned: int | None, size: int) -> int:
    """How many of a batch's `size` new rows are evidence. `planned` is None until there is a model to measure.

    `validation_share` of the labels are bought along the way. The rest come late, when the draws can aim at a good
    scorer's mistakes, but before a reserve that goes to evidence too if they tell less than was planned. With no
    model yet, a batch buys only what the rest of the budget could not.
    """
    settings, drawn = ledger.settings, len(ledger.draws.first_batch) - len(waiting_rows(ledger, ledger.free))
    if data.verified:
        return size
    if planned is None:
        in_all = (ledger.spent + ledger.in_flight) / settings.votes + ledger.affordable_rows
        due = round(settings.validation_share * in_all) - drawn - (ledger.affordable_rows - size)
        return max(0, min(due, size))
    later = max(0, ledger.affordable_rows - size - round(_RESERVE * settings.budget / settings.votes))
    in_step = math.floor(settings.validation_share * ((ledger.spent + ledger.in_flight) / settings.votes + size) + 1e-9)
    is_extended = planned > round(settings.validation_share * (settings.budget // settings.votes))
    return int(np.clip(max(in_step, planned - later if is_extended else 0) - drawn, 0, size))


def waiting_rows(ledger: Ledger, free: Array) -> Array:
    """The drawn rows that are still to go out, in their order."""
    drawn = np.fromiter(ledger.draws.first_batch, np.intp, len(ledger.draws.first_batch))
    return np.asarray(drawn[free[drawn]])


def draw_wave(data: Dataset, ledger: Ledger, model: Predictor | None, size: int) -> Wave:
    """At least `size` more rows if there are so many, to measure this model, a verified one or one yet to come."""
    if model:
        assessor = Assessor(data, ledger, model.scorer)
        return assessor.drawn.next_wave(data, assessor.decisions(model), assessor.probabilities, size, _MIN_OWN_WAVE)
    if not data.verified:
        return Drawn(data.rows, ledger).plain_wave(data, size)
    found = present_findings(ledger, assess_verified(data, ledger))["comparison"]
    is_fair = ledger.settings.stop_early and outcome_of(fairness_checks(found, ledger.settings.goal)) == MET
    drawn, decisions = Drawn(data.rows, ledger), data.verified.decisions[data.design.measured.rows]
    probabilities = verified_probabilities(data, ledger, drawn.teaching(latest=True))
    return drawn.next_wave(data, decisions, probabilities, size, _MIN_WAVE, is_fair=is_fair)
