"""Set a decision rule just so far inside the goal that the evidence can show it to be met.

The rule is chosen by the evidence that then judges it. That is safe because it has only a threshold for each group to
choose, and the verdict's interval holds for all pairs of groups at once, wherever their estimates were moved to.
"""

from fairloop.arrays import Array
from fairloop.campaign.assessing import Assessor
from fairloop.evidence.verdict import MET, fairness_checks, outcome_of
from fairloop.fairness.goal import Goal
from fairloop.rules.rules import Predictor, Thresholded
from fairloop.rules.thresholds import Tuner

_STEPS = 7
_FEW_GROUPS = 3
_NEAR_ENOUGH = 0.03  # of the goal
_CHEAP_SHARES, _CHEAP = (0.75, 0.5, 0.25), 0.002  # shares of the goal to try, and the accuracy that one may cost
_MAX_COST, _MAX_COST_SHARE = 0.006, 0.1  # in accuracy, and of the lead over giving everyone one answer


def tightened_rule(tuner: Tuner, assessor: Assessor, z: float) -> Thresholded:
    """The loosest rule that a look with the critical value `z` would pass.

    If there is none, or it costs too much, the rule keeps as far inside the goal as costs little, to be
    within it more often.
    """
    goal, loose = assessor.goal, tuner.rule(assessor.goal)
    floored = assessor.corrected_probabilities(Predictor(assessor.scorer, loose)) if goal.min_accuracy else None
    loose = loose if floored is None else tuner.rule(goal, floored)
    rule, passed, share = loose, None, 0.0
    for step in range(_STEPS):
        model = Predictor(assessor.scorer, rule)
        assessment = assessor.assess(model)
        found = fairness_checks(assessment.comparison(z), goal)
        excess = max(check.excess for check in found)
        if outcome_of(found) == MET:
            passed = min(passed or (share, rule), (share, rule), key=lambda tried: tried[0])
            if not share or excess > -_NEAR_ENOUGH:
                break
        if step:
            share = min(max(share + excess + _NEAR_ENOUGH / 3, 0), 1)
        elif (share := assessment.margin_needed(z)) > 1:
            break
        rule = tuner.rule(goal.tightened(share), assessor.corrected_probabilities(model))
    if passed and not _costs_too_much(tuner, goal, loose, passed[1]):
        return passed[1]
    allowance = _CHEAP
    if goal.needs_labels and not assessor.data.draws_evidence:  # a plain sample tells these rates far less well
        allowance = _MAX_COST
    elif assessor.data.design.large_groups.sum() > _FEW_GROUPS:  # a gap fitted among many is wider on other rows
        allowance = 2 * _worth_of_proof(tuner, goal, loose)
    return _cheaply_inside(tuner, goal, loose, floored, allowance)


def would_tighten(tuner: Tuner, goal: Goal, share: float) -> bool:
    """Whether a rule would be set this share inside the goal, should the verdict need it."""
    return not _costs_too_much(tuner, goal, tuner.rule(goal), tuner.rule(goal.tightened(min(share, 1))))


def _costs_too_much(tuner: Tuner, goal: Goal, loose: Thresholded, tight: Thresholded) -> bool:
    """Parity's interval narrows with unlabeled rows, which are free, so its proof is not worth much of the model."""
    if goal.needs_labels or goal.selection_rate:
        return False
    return tuner.cost(tight, goal) - tuner.cost(loose, goal) > _worth_of_proof(tuner, goal, loose)


def _worth_of_proof(tuner: Tuner, goal: Goal, loose: Thresholded) -> float:
    negatives, positives = tuner.population.whole(tuner.counts(loose)).sum(axis=1)
    one_answer = 2 * min(goal.cutoff * negatives, (1 - goal.cutoff) * positives)
    return float(max(_MAX_COST, _MAX_COST_SHARE * (one_answer - tuner.cost(loose, goal))))


def _cheaply_inside(
    tuner: Tuner, goal: Goal, loose: Thresholded, probabilities: Array | None, allowance: float
) -> Thresholded:
    affordable = tuner.cost(loose, goal) + allowance
    rules = (tuner.rule(goal.tightened(share), probabilities) for share in _CHEAP_SHARES)
    return next((rule for rule in rules if tuner.cost(rule, goal) <= affordable), loose)
