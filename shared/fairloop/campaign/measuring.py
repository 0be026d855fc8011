"""A campaign's figures: its model's gap, accuracy and forecast, beside its first model's and an unsteered one's."""

import numpy as np

from fairloop.arrays import one_thread
from fairloop.campaign.assessing import Assessor, assess_verified, rows_in, tally_on, unanswered_rows, unsampled_rows
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.leaks import leak_notes
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.looks import final_look, forecast, present_findings, present_look
from fairloop.campaign.plan import POOL
from fairloop.campaign.proving import evidence_planned
from fairloop.campaign.tightening import would_tighten
from fairloop.campaign.trade_off import Forecaster, trade_off
from fairloop.evidence.assessment import Assessment
from fairloop.evidence.history import point_of
from fairloop.evidence.measurement import NO_FORECAST, Checkpoint, Evidence, Figures, ModelFigures, PoolGroup
from fairloop.evidence.ranking import UNRANKED
from fairloop.evidence.uses import POSTPONED, TRAINING
from fairloop.fairness.counts import count
from fairloop.fairness.goal import MIN_STEERING_ROWS, Goal
from fairloop.fairness.intervals import Z
from fairloop.formats import FORMAT
from fairloop.rules.rules import Predictor
from fairloop.rules.thresholds import Tuner


def checkpoint(data: Dataset, ledger: Ledger, model: Predictor | None, spent: int) -> Checkpoint:
    """A point of the history, for a campaign's own model or, with none, for the decisions that it verifies."""
    is_plain = not (data.draws_evidence or ledger.skips) and len(data.families) == 1
    if model and is_plain and data.plan.learner.is_linear and POOL not in ledger.added.tables.values():
        return _counted_checkpoint(data, ledger, model, spent)
    assessment = Assessor(data, ledger, model.scorer).assess(model) if model else assess_verified(data, ledger)
    # Evidence within its usual share takes no labels from learning, so `stopped_helping` need not allow for it.
    labels = assessment.labeled.rows
    keeps_step = data.draws_evidence and labels <= ledger.settings.validation_share * ledger.spent
    return Checkpoint(spent, [] if keeps_step else [labels], point_of(spent, present_findings(ledger, assessment)))


def _counted_checkpoint(data: Dataset, ledger: Ledger, model: Predictor, spent: int) -> Checkpoint:
    """Only counts, since figures would cost more than several rounds. A linear model memorises little."""
    design, groups = data.design, len(data.group_names)
    sample = design.validation(ledger.labels, ledger.use)
    decisions, rows = model.predict(sample.matrix), np.bincount(sample.groups, minlength=groups)
    labeled = count(sample.groups, sample.labels == 1, decisions == 1, groups)
    counts = (labeled if ledger.settings.goal.needs_labels else design.pool_counts(model))[data.families[0].codes >= 0]
    correct, weights = (
        np.bincount(sample.groups[decisions == sample.labels], minlength=groups),
        design.validation_weights(rows),
    )
    return Checkpoint(
        spent, rows.tolist(), None, counts.tolist(), correct.tolist(), weights.tolist(), present_look(ledger, 0)
    )


def on_test(data: Dataset, goal: Goal, model: Predictor | None) -> Figures | None:
    """The model's figures on the test table, if there are both."""
    if not data.test or not model:
        return None
    test = tally_on(data, model, data.test, "test table")
    families = data.families_of(test.table.counts.sum(axis=(1, 2)) > 0)
    return Assessment(goal, data.group_names, families, test, test).figures()


def _current_figures(
    data: Dataset, ledger: Ledger, assessment: Assessment, model: Predictor | None, tuner: Tuner | None = None
) -> ModelFigures:
    """With intervals that allow for the earlier looks, and the forecast."""
    settings, design, labels = ledger.settings, data.design, assessment.labeled.rows
    rest = 0 if ledger.ending and not ledger.stopped else (ledger.left + ledger.in_flight) // settings.votes
    if data.draws_evidence:
        at_end = labels + rest if data.verified else evidence_planned(ledger, assessment)
        most, price = len(design.measured.rows), float(settings.votes)
    elif design.validation_table or not settings.validation_share:
        at_end, most, price = labels, labels, 0.0
    else:
        at_end = round(settings.validation_share * settings.budget / settings.votes)
        most = round(settings.validation_share * design.pool_sizes.sum())
        price = settings.votes / settings.validation_share
    findings = present_findings(ledger, assessment)
    at_end, goal = max(labels, min(at_end, labels + rest, most)), settings.goal
    tightens = tuner is not None and (
        goal.needs_labels or would_tighten(tuner, goal, assessment.margin_needed(final_look(ledger)))
    )
    outlook = forecast(ledger, assessment, findings, at_end, most, price, tightens=tightens)
    if outlook["labels_to_decide"] != 0 and unsampled_rows(data, ledger):  # nothing is known of those yet
        outlook = NO_FORECAST
    return {**assessment.figures(findings, outlook), "test": on_test(data, assessment.goal, model)}


def _other_figures(
    data: Dataset, ledger: Ledger, assessor: Assessor, current: Assessment, model: Predictor, first: Predictor
) -> tuple[dict[str, ModelFigures], list[float] | None]:
    """The first model's and an unsteered one's, and an interval for what steering has cost."""

    def figures(other: Predictor, assessor: Assessor) -> ModelFigures:
        assessment = current if other is model else assessor.assess(other)
        return {**assessment.figures(), "test": on_test(data, assessment.goal, other)}

    plan = data.plan
    if ledger.use_counts[POSTPONED] and not plan.mitigation.guides_picks:  # the same learner, on all labels
        rows = rows_in(ledger, (TRAINING, POSTPONED))
        plain = Predictor(plan.learner.fit(data.matrix, rows, ledger.labels[rows], model.scorer))
        unsteered = figures(plain, Assessor(data, ledger, plain.scorer, rows))
    else:
        plain = Predictor(model.scorer) if plan.mitigation.enforces_goal else model
        unsteered = figures(plain, assessor)
    # The best label model serves for the first model too, which has seen next to none of the measured rows.
    for_first = assessor if data.draws_evidence else Assessor(data, ledger, first.scorer, np.zeros(0, dtype=int))
    return {"start": figures(first, for_first), "unsteered": unsteered}, assessor.lead_interval(plain, model)


def measure(data: Dataset, ledger: Ledger, model: Predictor | None, first: Predictor | None, version: int) -> Evidence:
    """`version` is the model's. The ledger may not hold the event that records it yet."""
    design, figures, ranking, options, cost_interval = data.design, {}, UNRANKED, [], None
    with one_thread():
        if model:
            assessor = Assessor(data, ledger, model.scorer)
            current = assessor.assess(model)
            ranking, tuner = assessor.ranking(), None
            if data.plan.mitigation.post_processes:
                tuner = Forecaster(data, ledger, assessor)
                if (accuracy := current.labeled.accuracy(Z)["value"]) is not None:
                    margin = current.margin_needed(present_look(ledger, 0))
                    options = trade_off(tuner, assessor.goal, model, accuracy, margin)
            figures["current"] = _current_figures(data, ledger, current, model, tuner)
            others, cost_interval = _other_figures(data, ledger, assessor, current, model, first or model)
            figures |= others
        if data.verified:
            figures["current"] = _current_figures(data, ledger, assess_verified(data, ledger), None)
    groups: list[PoolGroup] = [
        {"name": name, "rows": int(rows), "steers": bool(steers)}
        for name, rows, steers in zip(data.group_names, design.pool_sizes, design.large_groups, strict=True)
    ]
    small = np.flatnonzero(design.known_groups & ~design.large_groups & (not data.verified))
    return {
        "format": FORMAT,
        "revision": ledger.revision,
        "spent": ledger.spent,
        "version": version if model else None,
        "groups": groups,
        "notes": [
            f"Group {data.group_names[group]!r} has fewer than {MIN_STEERING_ROWS} pool rows, "
            "so it does not steer the campaign."
            for group in small
        ]
        + (leak_notes(data.rows, ledger.labels, is_last=bool(ledger.ending)) if model else []),
        "unanswered": len(unanswered_rows(ledger)),
        "unsampled": unsampled_rows(data, ledger),
        "unknown_share": data.unknown_share,
        "validation_table": len(design.validation_table.labels) if design.validation_table else 0,
        "models": figures,
        "cost_interval": cost_interval,
        "ranking": ranking,
        "trade_off": options,
    }
