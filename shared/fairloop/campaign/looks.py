"""How strict a campaign's present look at the evidence is, and what later looks could show."""

import math

from fairloop.campaign.ledger import Ledger
from fairloop.evidence.assessment import Assessment
from fairloop.evidence.forecast import Stage, size_to_decide
from fairloop.evidence.looks import TIGHTEST_AT, any_look, planned_look
from fairloop.evidence.measurement import Findings, Forecast
from fairloop.evidence.verdict import UNSURE, Check, checks, fairness_checks, outcome_of

_MAX_GROWTH = 10  # of a table that labels cannot add to; a forecast of more is no use to anyone


def final_look(ledger: Ledger, more_plans: int = 0) -> float:
    """The critical value for when the budget is spent."""
    return min(planned_look(ledger.draws.plans + more_plans), any_look(TIGHTEST_AT))


def present_look(ledger: Ledger, labels: int) -> float:
    """The critical value for now, with so many labels to measure on."""
    if ledger.ending and not ledger.stopped:  # an early stop is timed by the figures, and so is no planned look
        return final_look(ledger)
    # A campaign's own model changes from look to look, more than the sample does.
    return any_look(labels if ledger.settings.prediction else TIGHTEST_AT)


def findings_at(ledger: Ledger, assessment: Assessment, z: float) -> Findings:
    """The parity of decisions that were given is the same at every look, and so changes only with added rows."""
    is_fixed = ledger.settings.prediction and not assessment.goal.needs_labels
    return assessment.findings(z, min(planned_look(1 + len(ledger.added.tables)), z) if is_fixed else z)


def present_findings(ledger: Ledger, assessment: Assessment) -> Findings:
    return findings_at(ledger, assessment, present_look(ledger, assessment.labeled.rows))


def forecast(
    ledger: Ledger, assessment: Assessment, findings: Findings, at_end: int, most: int, price: float, *, tightens: bool
) -> Forecast:
    """What more labels would show.

    Args:
        ledger: The campaign.
        assessment: Its model's counts.
        findings: What they show now.
        at_end: The labels that the model will be measured on once the budget is spent.
        most: The labels that it could be measured on with any budget.
        price: What each of those beyond `at_end` would cost.
        tightens: Whether a rule is set anew on the evidence, so that only the intervals' widths count.
    """
    settings, goal, labels = ledger.settings, assessment.goal, assessment.labeled.rows
    is_open, remaining = outcome_of(checks(findings, goal)) == UNSURE, ledger.left + ledger.in_flight
    if not labels or findings["comparison"]["gap"] is None:
        return {"labels_to_decide": None if is_open else 0, "rows_to_decide": None, "provable_gap": None}

    def checks_at(size: float, z: float) -> list[Check]:
        then = assessment.with_labels(size)
        found = checks(findings_at(ledger, then.levelled() if tightens else then, z), goal)
        return [_without_luck(check) if tightens and check.name in ("gap", "ratio") else check for check in found]

    final, further = final_look(ledger), final_look(ledger, int(2 * ledger.spent >= settings.budget))
    gap = checks_at(at_end, final)[0]
    provable = min(gap.high, 1.0)
    if not is_open:
        return {"labels_to_decide": 0, "rows_to_decide": None, "provable_gap": provable}
    stages = [Stage(at_end, most, lambda _: further)]
    if not ledger.ending:
        early = [Stage(labels, at_end - 1, any_look)] if settings.prediction else []
        stages = [*early, Stage(at_end, at_end, lambda _: final), *stages]
    more, size = None, size_to_decide(checks_at, labels, stages)
    if size is not None:
        more = max(1, round(remaining + (size - at_end) * price))
    rows = size if goal.needs_labels and most > labels else _rows_to_decide(assessment, findings, final)
    return {"labels_to_decide": more, "rows_to_decide": rows, "provable_gap": provable}


def _without_luck(check: Check) -> Check:
    return check._replace(value=check.high, low=-math.inf)


def _rows_to_decide(assessment: Assessment, findings: Findings, z: float) -> int | None:
    """How large the pool or the validation table would have to be, where that is what the gap rests on."""
    goal, rows = assessment.goal, assessment.for_gap.rows
    if outcome_of(fairness_checks(findings["comparison"], goal)) != UNSURE:
        return None
    found = size_to_decide(
        lambda size, z: fairness_checks(assessment.with_gap_rows(size).comparison(z), goal),
        rows,
        [Stage(rows, rows, lambda _: z), Stage(rows, _MAX_GROWTH * rows, lambda _: z)],
    )
    return found if found != rows else None
