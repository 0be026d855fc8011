"""The status: the ledger's live counts, and the latest evidence."""

from typing import Any

from fairloop.arrays import Json
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import Plan
from fairloop.errors import listing
from fairloop.evidence.uses import USES
from fairloop.evidence.verdict import history_point, stopped_helping, verdict

_UNMEASURED: Json = {
    "gap": None,
    "interval": None,
    "partial_gap": None,
    "undefined": [],
    "measured_on": None,
    "rows_to_decide": None,
    "rate": None,
    "lowest": None,
    "highest": None,
}
_ACCURACY = ("accuracy", "accuracy_interval", "accuracy_measured_on")


def status(campaign_id: str, plan: Plan, ledger: Ledger, evidence: Json | None, error: str | None = None) -> Json:
    """`evidence` is None until the first measurement, and `error` is why the last step failed."""
    settings = ledger.settings
    evidence = evidence or {"revision": 0, "groups": [], "notes": [], "models": {}, "validation_table": None}
    models = evidence["models"]
    current = models.get("current")
    state, reason = _state(ledger, error, has_model=current is not None)
    outcome, why = verdict(current, settings)
    return {
        "id": campaign_id,
        "state": state,
        "reason": reason,
        "verdict": outcome,
        "verdict_reason": why,
        "stopped_helping": stopped_helping(ledger.history.checkpoints, settings),
        "budget": {
            "total": settings.budget,
            "spent": ledger.spent,
            "in_flight": ledger.in_flight,
            "left": ledger.left,
            "extra": ledger.extra,
        },
        "rows": dict(zip(USES, ledger.use_counts, strict=True)) | {"validation_table": evidence["validation_table"]},
        "fairness": {
            "metric": settings.metric,
            "max_gap": settings.max_gap,
            **(current["fairness"] if current else _UNMEASURED),
        },
        **{name: current[name] if current else None for name in _ACCURACY},
        "accuracy_cost": _change(current["accuracy"], models["unsteered"]["accuracy"]) if current else None,
        "groups": [_group(group, place, models) for place, group in enumerate(evidence["groups"])],
        "start": _summary(models.get("start")),
        "unsteered": _summary(models.get("unsteered")),
        "test": _summary(current.get("test")) if current else None,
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


def history(ledger: Ledger, evidence: Json | None) -> list[Json]:
    """The gap and the accuracy against labels spent, up to the current model."""
    points = [history_point(point, ledger.settings.metric) for point in ledger.history.checkpoints]
    if evidence and (current := _summary(evidence["models"].get("current"))):
        points.append(
            {"spent": evidence["spent"]}
            | {name: current[name] for name in ("gap", "partial_gap", "interval", "accuracy", "accuracy_interval")}
        )
    return points


def _state(ledger: Ledger, error: str | None, *, has_model: bool) -> tuple[str, str | None]:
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


def _group(group: Json, place: int, models: Json) -> Json:
    if not models:
        return group | {"rates": None, "start_rates": None, "change": None, "change_from_unsteered": None}
    rates = models["current"]["rates"][place]
    changes = {
        title: {
            name: _change(rate["value"], rates[name]["value"]) for name, rate in models[other]["rates"][place].items()
        }
        for title, other in (("change", "start"), ("change_from_unsteered", "unsteered"))
    }
    return group | {"rates": rates, "start_rates": models["start"]["rates"][place]} | changes


def _summary(scores: Json | None) -> dict[str, Any] | None:
    if scores is None:
        return None
    summary: Json = scores["fairness"] | {name: scores[name] for name in _ACCURACY}
    return summary | ({"test": _summary(scores["test"])} if "test" in scores else {})


def why_idle(ledger: Ledger) -> str:
    """Why a labeler gets no rows from a campaign that is not finished."""
    if ledger.paused:
        return "The campaign is paused."
    if ledger.owed_votes:
        return f"Each row needs {ledger.settings.votes} votes, so ask under as many labelers' names."
    if ledger.leases:
        return f"The remaining rows are in flight with {listing(ledger.leases)}."
    return "The campaign waits for rows of its stream: call `offer`."
