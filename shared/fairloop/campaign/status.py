"""The status: the ledger's live counts, and the latest evidence."""

import math
from collections.abc import Iterator
from typing import Any, Literal, TypedDict

import numpy as np

from fairloop.arrays import Json
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import Plan
from fairloop.errors import listing
from fairloop.evidence.assessment import findings_in
from fairloop.evidence.history import history_point, point_of, stopped_helping
from fairloop.evidence.measurement import (
    NO_FORECAST,
    Accuracy,
    Evidence,
    Fairness,
    Figures,
    GoalOption,
    HistoryPoint,
    ModelFigures,
    PoolGroup,
)
from fairloop.evidence.ranking import UNRANKED, Ranking
from fairloop.evidence.tally import UNMEASURED
from fairloop.evidence.uses import USES
from fairloop.evidence.verdict import UNSURE, Outcome, Verdict, verdict
from fairloop.fairness.figures import RateFigure, gap_figures
from fairloop.fairness.goal import Goal
from fairloop.fairness.intervals import Estimate
from fairloop.formats import FORMAT
from fairloop.phrases import counted

_LARGE_COST = 0.05  # in accuracy
_UNMEASURED: Figures = {
    "fairness": {
        **gap_figures([], np.zeros((0, 2, 2)), Goal.metric),
        **NO_FORECAST,
        "ratio": None,
        "ratio_interval": None,
        "measured_on": None,
    },
    "accuracy": None,
    "accuracy_interval": None,
    "accuracy_measured_on": None,
    "gain": UNMEASURED,
    "rates": [],
}
_NO_EVIDENCE: Evidence = {
    "format": FORMAT,
    "revision": 0,
    "spent": 0,
    "version": None,
    "groups": [],
    "notes": [],
    "unanswered": 0,
    "unsampled": 0,
    "unknown_share": None,
    "validation_table": None,
    "models": {},
    "cost_interval": None,
    "ranking": UNRANKED,
    "trade_off": [],
}
State = Literal["preparing", "running", "waiting", "paused", "finished", "failed"]


class Preparing(TypedDict):
    """Texts that have been embedded, and all that are to be."""

    done: int
    total: int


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
    min_ratio: float | None
    unknown_share: float | None
    unanswered: int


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
    preparing: Preparing | None
    verdict: Outcome
    verdict_reason: str
    stopped_helping: bool
    budget: Budget
    rows: dict[str, int | None]
    fairness: GoalFairness
    accuracy_cost: float | None
    accuracy_cost_interval: list[float] | None
    gain: Estimate
    ranking: Ranking
    trade_off: list[GoalOption]
    groups: list[GroupStatus]
    start: Summary | None
    unsteered: Summary | None
    test: TestSummary | None
    model: ModelStatus
    batches: int
    text: list[str]
    shown: list[str]
    left_out: dict[str, str]
    notes: list[str]
    choices: list[Any]
    settings: Json


def status(
    campaign_id: str,
    plan: Plan,
    ledger: Ledger,
    evidence: Evidence | None,
    error: str | None = None,
    preparing: Preparing | None = None,
) -> Status:
    """`evidence` is None until the first measurement, and `error` is why the last step failed."""
    settings, evidence = ledger.settings, evidence or _NO_EVIDENCE
    models = evidence["models"]
    current, start, unsteered = map(models.get, ("current", "start", "unsteered"))
    state, reason = _state(ledger, error, preparing, has_model=bool(current or settings.prediction))
    (outcome, why), (cost, cost_interval) = _verdict(ledger, evidence), _cost(evidence)
    return {
        "id": campaign_id,
        "state": state,
        "reason": reason,
        "preparing": preparing,
        "verdict": outcome,
        "verdict_reason": why,
        "stopped_helping": not settings.prediction and stopped_helping(ledger.history.checkpoints, settings.goal),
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
            "min_ratio": settings.goal.min_ratio,
            **(current or _UNMEASURED)["fairness"],
            "unknown_share": evidence["unknown_share"],
            "unanswered": evidence["unanswered"],
        },
        **_accuracy(current or _UNMEASURED),
        "accuracy_cost": cost,
        "accuracy_cost_interval": cost_interval,
        "gain": (current or _UNMEASURED)["gain"],
        "ranking": evidence["ranking"],
        "trade_off": evidence["trade_off"],
        "groups": [_group(group, place, models) for place, group in enumerate(evidence["groups"])],
        "start": _summary(start) if start else None,
        "unsteered": _summary(unsteered) if unsteered else None,
        "test": _summary(current)["test"] if current else None,
        "model": {
            "version": len(ledger.history.versions) or None,
            "up_to_date": evidence["revision"] == ledger.revision,
        },
        "batches": ledger.batches,
        "text": list(plan.encoder.texts),
        "shown": plan.shown_under(settings),
        "left_out": plan.encoder.left_out,
        "notes": plan.encoder.notes()
        + evidence["notes"]
        + _unknown_notes(evidence["unknown_share"])
        + _cost_notes(models),
        "choices": plan.choices,
        "settings": settings.public(),
    }


def history(ledger: Ledger, evidence: Evidence | None) -> list[HistoryPoint]:
    """The gap and the accuracy against labels spent, up to the current model."""
    points = [history_point(point, ledger.settings.metric) for point in ledger.history.checkpoints]
    if evidence and (current := evidence["models"].get("current")):
        earlier = [point for point in points if point["spent"] != evidence["spent"]]
        return [*earlier, point_of(evidence["spent"], findings_in(current))]
    return points


def _verdict(ledger: Ledger, evidence: Evidence) -> Verdict:
    """With what would settle an open one, which model it is about, and what fairness has cost if that is much."""
    models = evidence["models"]
    if not (current := models.get("current")):
        why = "No model yet: fitting one needs labels of at least two classes."
        return Verdict(UNSURE, "Nothing has been measured yet." if ledger.settings.prediction else why)
    if evidence["revision"] < ledger.revisions.grounds:
        return Verdict(UNSURE, "The goal, the rows or the answers have changed, and are being measured again.")
    outcome, reason = verdict(findings_in(current), ledger.settings.goal)
    sentences = [reason, *(_remedies(ledger, current["fairness"], evidence) if outcome == UNSURE else [])]
    sentences += _cost_notes(models)
    if outcome != UNSURE and evidence["version"]:
        sentences.append(f"This is about model version {evidence['version']}.")
    return Verdict(outcome, " ".join(sentences))


def _cost(evidence: Evidence) -> tuple[float | None, list[float] | None]:
    """The two accuracies may lean on the label model, and the interval does not, so it is stretched to hold them."""
    current, unsteered = map(evidence["models"].get, ("current", "unsteered"))
    if not current or not unsteered or (cost := _change(current["accuracy"], unsteered["accuracy"])) is None:
        return None, None
    interval = evidence["cost_interval"]
    return cost, interval and [min(interval[0], cost), max(interval[1], cost)]


def _cost_notes(models: dict[str, ModelFigures]) -> list[str]:
    accuracy, best = (models[name]["accuracy"] if name in models else None for name in ("current", "unsteered"))
    if accuracy is None or best is None or best - accuracy < _LARGE_COST:
        return []
    return [
        f"Fairness is costly here: accuracy is {accuracy:.3f}, against {best:.3f} with no steering. "
        "To give up less, raise `max_gap` or set `min_accuracy`."
    ]


def _remedies(ledger: Ledger, fairness: Fairness, evidence: Evidence) -> Iterator[str]:
    more, provable, sample = fairness["labels_to_decide"], fairness["provable_gap"], fairness["measured_on"]
    if unsampled := evidence["unsampled"]:
        yield (
            f"The evidence does not cover {counted(unsampled, 'added row')} yet, so the intervals allow for any labels "
            + ("there. Further batches draw from them." if ledger.left else "there: raise the budget.")
        )
    if unanswered := evidence["unanswered"]:
        yield f"No label came for {counted(unanswered, 'drawn row')}, so the intervals allow for any."
    if more:
        over = more - ledger.left - ledger.in_flight
        yield f"About {counted(more, 'more label')} would decide it" + (
            f": raise the budget by {over:,}." if over > 0 else "."
        )
    elif sample and (rows := fairness["rows_to_decide"]):
        yield f"About {rows:,} rows in the {sample['source']}, which has {sample['rows']:,}, would decide it."
    elif provable is not None:
        yield "No number of labels from this table is likely to decide it."
    if provable is not None and ledger.settings.max_gap < provable < 1:
        yield f"This budget could show a goal of {math.ceil(1000 * provable) / 1000:g}."


def _unknown_notes(share: float | None) -> list[str]:
    if not share:
        return []
    part = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
    return [f"The group is unknown for {part} of the rows. They count towards accuracy, but are in no comparison."]


def _state(
    ledger: Ledger, error: str | None, preparing: Preparing | None, *, has_model: bool
) -> tuple[State, str | None]:
    if error:
        return "failed", error
    if preparing:
        return "preparing", "Embedding the texts: {done:,} of {total:,} are done. Batches follow.".format(**preparing)
    if ledger.finished:
        return "finished", ledger.finished
    if ledger.paused:
        return "paused", "No new batches are made; labels are still taken."
    if ledger.ending:
        return "running", "The last labels are being trained on."
    if ledger.passed and ledger.free_count == len(ledger.passed) and not ledger.leases:
        return "waiting", "The remaining rows were skipped, and wait for another labeler."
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
    test = figures["test"]
    return {
        **figures["fairness"],
        **_accuracy(figures),
        "test": {**test["fairness"], **_accuracy(test)} if test else None,
    }


def why_idle(ledger: Ledger) -> str:
    """Why a labeler gets no rows from a campaign that is not finished."""
    if ledger.paused:
        return "The campaign is paused."
    if ledger.owed_votes and ledger.settings.votes > 1:
        return f"Each row needs {ledger.settings.votes} votes, so ask under as many labelers' names."
    if ledger.leases:
        return f"The remaining rows are in flight with {listing(ledger.leases)}."
    if ledger.awaiting or (ledger.passed and not ledger.settings.stream_rate):
        return "The remaining rows were skipped or set aside, so ask under another labeler's name."
    return "The campaign waits for rows of its stream: call `offer`."
