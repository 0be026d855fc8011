"""The status: the ledger's live counts, and the latest evidence."""

from typing import Any, Literal, TypedDict

import numpy as np

from fairloop.arrays import Json
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import Plan
from fairloop.errors import listing
from fairloop.evidence.measurement import Accuracy, Evidence, Fairness, Figures, HistoryPoint, ModelFigures, PoolGroup
from fairloop.evidence.uses import USES
from fairloop.evidence.verdict import history_point, stopped_helping, verdict
from fairloop.fairness.figures import RateFigure, gap_figures
from fairloop.fairness.goal import Goal

_UNMEASURED: Figures = {
    "fairness": {**gap_figures([], np.zeros((0, 2, 2)), Goal.metric), "measured_on": None, "rows_to_decide": None},
    "accuracy": None,
    "accuracy_interval": None,
    "accuracy_measured_on": None,
    "rates": [],
}
_NO_EVIDENCE: Evidence = {"revision": 0, "spent": 0, "groups": [], "notes": [], "models": {}, "validation_table": None}
State = Literal["running", "waiting", "paused", "finished", "failed"]


class Budget(TypedDict):
    """`total` is `spent` + `in_flight` + `left`. `extra` counts late labels that it no longer covered."""

    total: int
    spent: int
    in_flight: int
    left: int
    extra: int


class GoalFairness(Fairness):
    metric: str
    max_gap: float


class TestSummary(Fairness, Accuracy):
    pass


class Summary(TestSummary):
    test: TestSummary | None


class GroupStatus(PoolGroup):
    rates: dict[str, RateFigure] | None
    start_rates: dict[str, RateFigure] | None
    change: dict[str, float | None] | None
    change_from_unsteered: dict[str, float | None] | None


class ModelStatus(TypedDict):
    version: int | None
    up_to_date: bool


class Status(Accuracy):
    """A campaign's status. `docs/status.md` explains each member."""

    id: str
    state: State
    reason: str | None
    verdict: str
    verdict_reason: str
    stopped_helping: bool
    budget: Budget
    rows: dict[str, int | None]
    fairness: GoalFairness
    accuracy_cost: float | None
    groups: list[GroupStatus]
    start: Summary | None
    unsteered: Summary | None
    test: TestSummary | None
    model: ModelStatus
    batches: int
    left_out: dict[str, str]
    notes: list[str]
    choices: list[Any]
    settings: Json


def status(campaign_id: str, plan: Plan, ledger: Ledger, evidence: Evidence | None, error: str | None = None) -> Status:
    """`evidence` is None until the first measurement, and `error` is why the last step failed."""
    settings, evidence = ledger.settings, evidence or _NO_EVIDENCE
    models = evidence["models"]
    current = models.get("current")
    state, reason = _state(ledger, error, has_model=current is not None)
    outcome, why = verdict(current, settings.goal)
    return {
        "id": campaign_id,
        "state": state,
        "reason": reason,
        "verdict": outcome,
        "verdict_reason": why,
        "stopped_helping": stopped_helping(ledger.history.checkpoints, settings.goal),
        "budget": {
            "total": settings.budget,
            "spent": ledger.spent,
            "in_flight": ledger.in_flight,
            "left": ledger.left,
            "extra": ledger.extra,
        },
        "rows": dict(zip(USES, ledger.use_counts, strict=True)) | {"validation_table": evidence["validation_table"]},
        "fairness": {"metric": settings.metric, "max_gap": settings.max_gap, **(current or _UNMEASURED)["fairness"]},
        **_accuracy(current or _UNMEASURED),
        "accuracy_cost": _change(current["accuracy"], models["unsteered"]["accuracy"]) if current else None,
        "groups": [_group(group, place, models) for place, group in enumerate(evidence["groups"])],
        "start": _summary(models["start"]) if current else None,
        "unsteered": _summary(models["unsteered"]) if current else None,
        "test": _summary(current)["test"] if current else None,
        "model": {
            "version": len(ledger.history.versions) or None,
            "up_to_date": evidence["revision"] == ledger.revision,
        },
        "batches": ledger.batches,
        "left_out": plan.encoder.left_out,
        "notes": plan.encoder.notes() + evidence["notes"],
        "choices": plan.choices,
        "settings": settings.public(),
    }


def history(ledger: Ledger, evidence: Evidence | None) -> list[HistoryPoint]:
    """The gap and the accuracy against labels spent, up to the current model."""
    points = [history_point(point, ledger.settings.metric) for point in ledger.history.checkpoints]
    if evidence and (current := evidence["models"].get("current")):
        fairness = current["fairness"]
        points.append(
            {
                "spent": evidence["spent"],
                "gap": fairness["gap"],
                "partial_gap": fairness["partial_gap"],
                "interval": fairness["interval"],
                "accuracy": current["accuracy"],
                "accuracy_interval": current["accuracy_interval"],
            }
        )
    return points


def _state(ledger: Ledger, error: str | None, *, has_model: bool) -> tuple[State, str | None]:
    if error:
        return "failed", error
    if ledger.finished:
        return "finished", ledger.finished
    if ledger.paused:
        return "paused", "No new batches are made; labels are still taken."
    if ledger.ending:
        return "running", "The last labels are being trained on."
    if ledger.stopped or not ledger.affordable_rows:
        return "waiting", "The remaining rows are in flight, or wait for further votes."
    return (
        "running",
        None if has_model else "No model yet: batches are drawn to cover the groups until one can be fitted.",
    )


def _change(before: float | None, after: float | None) -> float | None:
    return None if before is None or after is None else after - before


def _group(group: PoolGroup, place: int, models: dict[str, ModelFigures]) -> GroupStatus:
    rates = {name: figures["rates"][place] for name, figures in models.items()}

    def since(other: str) -> dict[str, float | None] | None:
        before = rates.get(other, {}).items()
        return {name: _change(rate["value"], rates["current"][name]["value"]) for name, rate in before} or None

    return {
        **group,
        "rates": rates.get("current"),
        "start_rates": rates.get("start"),
        "change": since("start"),
        "change_from_unsteered": since("unsteered"),
    }


def _accuracy(figures: Figures) -> Accuracy:
    return {
        "accuracy": figures["accuracy"],
        "accuracy_interval": figures["accuracy_interval"],
        "accuracy_measured_on": figures["accuracy_measured_on"],
    }


def _summary(figures: ModelFigures) -> Summary:
    test = figures.get("test")  # format 1 left it out where there was none
    return {
        **figures["fairness"],
        **_accuracy(figures),
        "test": {**test["fairness"], **_accuracy(test)} if test else None,
    }


def why_idle(ledger: Ledger) -> str:
    """Why a labeler gets no rows from a campaign that is not finished."""
    if ledger.paused:
        return "The campaign is paused."
    if ledger.owed_votes:
        return f"Each row needs {ledger.settings.votes} votes, so ask under as many labelers' names."
    if ledger.leases:
        return f"The remaining rows are in flight with {listing(ledger.leases)}."
    return "The campaign waits for rows of its stream: call `offer`."
