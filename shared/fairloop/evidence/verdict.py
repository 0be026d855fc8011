"""What the evidence says about a goal. Campaigns, audits and monitors all decide here, and by the interval."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from fairloop.evidence.measurement import Comparison, Findings
from fairloop.fairness.goal import Goal

Outcome = Literal["met", "not met", "not enough evidence"]
MET: Outcome = "met"
NOT_MET: Outcome = "not met"
UNSURE: Outcome = "not enough evidence"

# A model must save this share of the cost of the best single answer, and be shown to add at most that share to it.
MIN_GAIN, _TOLERATED_LOSS = 0.02, 0.05
_ROUNDING = 1e-9
_MAX_UNDEFINED = 3


class Verdict(NamedTuple):
    outcome: Outcome
    reason: str


class Check(NamedTuple):
    """One figure against its limit, turned so that lower is better."""

    name: Literal["gap", "ratio", "accuracy", "gain"]
    value: float
    low: float
    high: float
    limit: float

    @property
    def excess(self) -> float:
        """How far the interval reaches over the limit, as a share of the way from there to equal rates."""
        return (self.high - self.limit) / max(self.limit + (self.name == "ratio"), _ROUNDING)

    @property
    def outcome(self) -> Outcome:
        """A figure that is exactly at its limit passes."""
        return MET if self.high <= self.limit + _ROUNDING else NOT_MET if self.low > self.limit + _ROUNDING else UNSURE


def at_least(
    name: Literal["ratio", "accuracy", "gain"], value: float | None, interval: Sequence[float] | None, limit: float
) -> Check:
    """The check of a figure that should be high. With no interval, it is undecided."""
    low, high = interval or (-1.0, 1.0)
    return Check(name, -(limit if value is None else value), -high, -low, -limit)


def fairness_checks(found: Comparison, goal: Goal) -> list[Check]:
    """The gap's check and, if the goal has `min_ratio`, the ratio's. An undefined figure passes none."""
    low, high = found["interval"] or (0.0, 1.0)
    gap = Check("gap", found["partial_gap"] or 0.0, low, high if found["gap"] is not None else 2.0, goal.max_gap)
    return (
        [gap, at_least("ratio", found["ratio"], found["ratio_interval"], goal.min_ratio)] if goal.min_ratio else [gap]
    )


def checks(findings: Findings, goal: Goal) -> list[Check]:
    """All that a model must pass: to be fair, to keep any floor under its accuracy, and to beat one answer for all."""
    found, gain = fairness_checks(findings["comparison"], goal), findings["gain"]
    if goal.min_accuracy is not None:
        found.append(at_least("accuracy", findings["accuracy"], findings["accuracy_interval"], goal.min_accuracy))
    worth = at_least("gain", gain["value"], gain["interval"], MIN_GAIN)
    return [*found, worth._replace(high=max(worth.value, worth.high - MIN_GAIN - _TOLERATED_LOSS))]


def outcome_of(found: Sequence[Check]) -> Outcome:
    """One failed check fails the goal, and it is met only if every check passes."""
    outcomes = {check.outcome for check in found}
    return NOT_MET if NOT_MET in outcomes else UNSURE if UNSURE in outcomes else MET


def fairness_verdict(found: Comparison, goal: Goal) -> Verdict:
    """Whether the groups are shown to be within the goal, or outside it.

    Args:
        found: The figures from `fairloop.evidence.assessment.compare_groups`.
        goal: The limits.

    Returns:
        "met", "not met" or "not enough evidence", and the reason in a sentence.

    Example:
        >>> found = {"gap": 0.03, "partial_gap": 0.03, "interval": [0.0, 0.19], "undefined": []}
        >>> fairness_verdict(found, Goal(max_gap=0.05)).reason
        'The gap is between 0.000 and 0.190; the goal of 0.05 lies in that range.'
    """
    return _verdict(fairness_checks(found, goal), found)


def verdict(findings: Findings, goal: Goal) -> Verdict:
    """As `fairness_verdict`, for a model that must also be worth using."""
    return _verdict(checks(findings, goal), findings["comparison"], findings)


def _verdict(found: Sequence[Check], comparison: Comparison, findings: Findings | None = None) -> Verdict:
    outcome = outcome_of(found)
    told = [check for check in found if check.outcome == outcome and not (outcome == MET and check.name == "gain")]
    if outcome == UNSURE:  # the first open question is enough
        told = [*(check for check in found[:1] if check.outcome == MET), told[0]]
    return Verdict(outcome, " ".join(_sentence(check, comparison, findings) for check in told))


def _sentence(check: Check, comparison: Comparison, findings: Findings | None) -> str:
    if check.name == "gap":
        if check.outcome == UNSURE and comparison["gap"] is None:
            return " ".join(comparison["undefined"][:_MAX_UNDEFINED]) or "The gap needs two known groups to compare."
        return {
            MET: f"The gap is at most {check.high:.3f}, within the goal of {check.limit:g}.",
            NOT_MET: f"The gap is at least {check.low:.3f}, over the goal of {check.limit:g}.",
            UNSURE: f"The gap is between {check.low:.3f} and {check.high:.3f}; "
            f"the goal of {check.limit:g} lies in that range.",
        }[check.outcome]
    if check.name == "ratio" and comparison["ratio"] is None:
        return "The ratio between the groups' rates is undefined."
    if check.name != "ratio" and findings and findings["accuracy"] is None:
        return "Accuracy has not been measured yet."
    if check.name == "gain":
        if check.outcome == NOT_MET:
            return (
                "The model does no better than giving everyone the same answer. "
                "If its errors differ in cost, set `cutoff`."
            )
        return "The model is not yet shown to do better than giving everyone the same answer."
    name, low, high, limit = "The ratio" if check.name == "ratio" else "Accuracy", -check.high, -check.low, -check.limit
    return {
        MET: f"{name} is at least {low:.3f}, above the floor of {limit:g}.",
        NOT_MET: f"{name} is at most {high:.3f}, under the floor of {limit:g}.",
        UNSURE: f"{name} is between {low:.3f} and {high:.3f}; the floor of {limit:g} lies in that range.",
    }[check.outcome]
