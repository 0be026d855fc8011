"""Measure a model, only ever on rows that were drawn at random, and as if it had seen none of them."""

from dataclasses import replace

import numpy as np

from fairloop.arrays import Array, one_thread, take_rows
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.drawing import Drawn, verified_probabilities
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.looks import forecast, present_findings
from fairloop.campaign.plan import NO_LABEL
from fairloop.campaign.rule_fitting import learning_rows
from fairloop.evidence.assessment import Assessment
from fairloop.evidence.history import point_of
from fairloop.evidence.measurement import WEIGHTED_SAMPLE, Checkpoint, Evidence, Figures, ModelFigures, PoolGroup
from fairloop.evidence.samples import Sample
from fairloop.evidence.tally import Tally
from fairloop.evidence.unseen import KnownMargins, held_out_margins
from fairloop.evidence.uses import POSTPONED, TRAINING, VALIDATION
from fairloop.fairness.count_table import CountTable
from fairloop.fairness.goal import MIN_STEERING_ROWS
from fairloop.formats import FORMAT
from fairloop.rules.rules import Predictor


def _assessment(data: Dataset, ledger: Ledger, decided: Array, labeled: Tally) -> Assessment:
    """`decided` counts the measured rows by [group, decision]."""
    source = "table" if data.verified else "pool"
    pool = Tally.of_counts(source, CountTable.of(np.stack([decided, 0 * decided], axis=1)), data.design.pool_sizes)
    return Assessment(ledger.settings.goal, data.group_names, data.families, pool, labeled, tuned=not data.verified)


def assess_verified(data: Dataset, ledger: Ledger) -> Assessment:
    """The user's own decisions, on the evidence that is back."""
    assert data.verified is not None
    drawn, frame = Drawn(data.rows, ledger), data.design.measured
    decisions = data.verified.decisions[frame.rows]
    estimate = drawn.estimate(frame, decisions, verified_probabilities(data, ledger, drawn.teaching(latest=False)))
    return _assessment(
        data, ledger, frame.count(decisions), Tally.of_estimate(WEIGHTED_SAMPLE, estimate, frame.weights)
    )


def _assess(data: Dataset, ledger: Ledger, model: Predictor, trained_on: Array) -> Assessment:
    return _assessment(
        data, ledger, _pool_decisions(data, ledger, model, trained_on), _on_validation(data, ledger, model)
    )


def _pool_decisions(data: Dataset, ledger: Ledger, model: Predictor, trained_on: Array) -> Array:
    """By [group, decision], with each training row decided as it would be by a fit without it."""
    counts, seen = data.design.pool_counts(model)[:, 0].copy(), data.design.measured.holds(trained_on)
    if seen.any():
        plan, rows = data.plan, trained_on[seen]
        matrix = take_rows(data.matrix, rows, data.matrix.dtype)
        margins = held_out_margins(plan.learner, model.scorer, data.matrix, trained_on, ledger.labels[trained_on])[seen]
        before = model.predict(matrix) == 1
        if plan.mitigation.post_processes or not plan.mitigation.enforces_goal:
            after = model.rule.margins(KnownMargins(margins), matrix) > 0
        else:  # the rule may hold a second scorer, which is taken to have memorised the same rows as the first
            after = np.where((margins > 0) == (model.decision_function(matrix) > 0), before, margins > 0)
        counts += np.outer(np.bincount(data.groups[rows], after * 1 - before, len(counts)).astype(int), [-1, 1])
    return counts


def _on_sample(data: Dataset, model: Predictor, sample: Sample, source: str, sizes: Array | None = None) -> Tally:
    shape = len(data.group_names), len(data.plan.classes)
    return Tally.of_rows(source, sample.groups, sample.labels, model.predict(sample.matrix), shape, sizes)


def _on_validation(data: Dataset, ledger: Ledger, model: Predictor) -> Tally:
    if table := data.design.validation_table:
        return _on_sample(data, model, table, "validation table")
    rows = np.concatenate([ledger.rows_in(VALIDATION), _unanswered(ledger)])
    sample = Sample(take_rows(data.matrix, rows, data.matrix.dtype), data.groups[rows], ledger.labels[rows])
    return _on_sample(data, model, sample, "validation sample", data.design.pool_sizes)


def _unanswered(ledger: Ledger) -> Array:
    """Rows that were drawn to measure on, and then skipped, withdrawn or tied."""
    tried = {*ledger.skips, *(np.fromiter(ledger.votes, int)[ledger.labels[list(ledger.votes)] == NO_LABEL].tolist())}
    rows = [row for row in sorted(tried) if row in ledger.picks and ledger.picks[row][1].keep == "validation"]
    return np.array([row for row in rows if ledger.labels[row] == NO_LABEL], dtype=int)


def checkpoint(data: Dataset, ledger: Ledger, model: Predictor | None, spent: int) -> Checkpoint:
    """A point of the history, for a campaign's own model or, with none, for the decisions that it verifies."""
    assessment = (
        _assess(data, ledger, model, learning_rows(data.plan, ledger)) if model else assess_verified(data, ledger)
    )
    return Checkpoint(spent, [assessment.labeled.rows], point_of(spent, present_findings(ledger, assessment)))


def _figures(data: Dataset, assessment: Assessment, model: Predictor | None) -> ModelFigures:
    return {**assessment.figures(), "test": _on_test(data, assessment, model)}


def _on_test(data: Dataset, assessment: Assessment, model: Predictor | None) -> Figures | None:
    if not data.test or not model:
        return None
    test = _on_sample(data, model, data.test, "test table")
    families = data.families_of(test.table.counts.sum(axis=(1, 2)) > 0)
    return replace(assessment, families=families, decided=test, labeled=test, tuned=False).figures()


def _current_figures(data: Dataset, ledger: Ledger, assessment: Assessment, model: Predictor | None) -> ModelFigures:
    """With intervals that allow for the earlier looks, and the forecast."""
    settings, design, labels = ledger.settings, data.design, assessment.labeled.rows
    if data.verified:
        at_end = labels + (ledger.left + ledger.in_flight) // settings.votes
        most, price = len(design.measured.rows), float(settings.votes)
    elif design.validation_table or not settings.validation_share:
        at_end, most, price = labels, labels, 0.0
    else:
        at_end = max(
            labels, 0 if ledger.ending else round(settings.validation_share * settings.budget / settings.votes)
        )
        most = round(settings.validation_share * design.pool_sizes.sum())
        price = settings.votes / settings.validation_share
    findings = present_findings(ledger, assessment)
    outlook = forecast(ledger, assessment, findings, min(at_end, max(most, labels)), most, price)
    return {**assessment.figures(findings, outlook), "test": _on_test(data, assessment, model)}


def measure(data: Dataset, ledger: Ledger, model: Predictor | None, first: Predictor | None) -> Evidence:
    """The current model's figures. A campaign's own stands beside its first model and an unsteered one."""
    design, figures, unanswered = data.design, {}, len(_unanswered(ledger))
    with one_thread():
        if data.verified:
            figures["current"] = _current_figures(data, ledger, assess_verified(data, ledger), None)
        elif model:
            training = learning_rows(data.plan, ledger)
            current = _assess(data, ledger, model, training)
            figures["current"] = _current_figures(data, ledger, current, model)
            others = {"start": (first or model, training[:0]), "unsteered": _unsteered(data, ledger, model)}
            for name, (other, rows) in others.items():
                figures[name] = _figures(data, current if other is model else _assess(data, ledger, other, rows), other)
    groups: list[PoolGroup] = [
        {"name": name, "rows": int(rows), "steers": bool(steers)}
        for name, rows, steers in zip(data.group_names, design.pool_sizes, design.large_groups, strict=True)
    ]
    return {
        "format": FORMAT,
        "revision": ledger.revision,
        "spent": ledger.spent,
        "version": len(ledger.history.versions) if model else None,
        "groups": groups,
        "notes": _notes(data),
        "unanswered": unanswered,
        "unknown_share": data.unknown_share,
        "validation_table": len(design.validation_table.labels) if design.validation_table else 0,
        "models": figures,
    }


def _notes(data: Dataset) -> list[str]:
    small = np.flatnonzero(data.design.known_groups & ~data.design.large_groups & (not data.verified))
    return [
        f"Group {data.group_names[group]!r} has fewer than {MIN_STEERING_ROWS} pool rows, "
        "so it does not steer the campaign."
        for group in small
    ]


def _unsteered(data: Dataset, ledger: Ledger, model: Predictor) -> tuple[Predictor, Array]:
    """The same learner, trained on the postponed labels too, and with no mitigation; and its training rows."""
    rows = np.flatnonzero((ledger.use == TRAINING) | (ledger.use == POSTPONED))
    if not ledger.use_counts[POSTPONED] or data.plan.mitigation.guides_picks:
        return Predictor(model.scorer) if data.plan.mitigation.enforces_goal else model, rows
    return Predictor(data.plan.learner.fit(data.matrix, rows, ledger.labels[rows], model.scorer)), rows
