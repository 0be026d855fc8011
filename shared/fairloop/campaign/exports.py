"""A campaign's labels and training set as tables."""

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array
from fairloop.campaign.drawing import Drawn
from fairloop.campaign.events import LabelsReceived
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import NO_LABEL, POOL, Plan
from fairloop.campaign.rows import Rows
from fairloop.errors import InputError, NotReadyError
from fairloop.evidence.uses import POSTPONED, TRAINING, USES
from fairloop.phrases import timestamp
from fairloop.rules.rules import Predictor
from fairloop.tables.columns import as_column
from fairloop.tables.names import unused_name

EXPORTS = {
    "labels": "A line for each labeled row, postponed ones included.",
    "answers": "Every answer as it came, with those that were later corrected or withdrawn.",
    "training-set": "The rows that the model is trained on.",
    "weights": "With `mitigation` set to `reweighing`, each training row's weight.",
}


def export(name: str, rows: Rows, ledger: Ledger, model: Predictor | None) -> pa.Table:
    """One of EXPORTS. Only the weights need the model."""
    if name == "weights":
        return weights_table(rows, ledger, model)
    return {"labels": labels_table, "answers": answers_table, "training-set": training_table}[name](rows, ledger)


def labels_table(rows: Rows, ledger: Ledger) -> pa.Table:
    """A line for each labeled row: its label and use, who gave it, and why it was picked and so used.

    A campaign that verifies also lists the drawn rows that got no label, since an audit of the others would flatter.
    """
    weights, is_listed = _evidence_weights(rows, ledger), ledger.labels != NO_LABEL
    labeled = np.flatnonzero(
        is_listed | (weights > 0) if weights is not None and ledger.settings.prediction else is_listed
    ).tolist()
    picks = [ledger.picks.get(row) for row in labeled]
    return pa.table(
        {
            "id": pa.array(rows.ids(labeled), pa.string()),
            "label": as_column(rows.plan.classes).take(pa.array(ledger.labels[labeled], mask=~is_listed[labeled])),
            "use": pa.array(USES).take(ledger.use[labeled]),
            "labeler": pa.array(
                [
                    ", ".join(name for name, vote in ledger.votes.get(row, {}).items() if vote != NO_LABEL)
                    for row in labeled
                ],
                pa.string(),
            ),
            "batch": pa.array([pick[0] if pick else None for pick in picks], pa.int64()),
            "picked_for": pa.array(
                [
                    pick[1].reason
                    if pick
                    else "not asked for"
                    if ledger.seed_labels[row] == NO_LABEL
                    else "came with the table"
                    for row, pick in zip(labeled, picks, strict=True)
                ],
                pa.string(),
            ),
            "use_reason": pa.array([_use_reason(ledger, row) for row in labeled], pa.string()),
            "origin": _origins(ledger, labeled),
            **({} if weights is None else {"weight": pa.array(weights[labeled], mask=weights[labeled] == 0)}),
        }
    )


def _evidence_weights(rows: Rows, ledger: Ledger) -> Array | None:
    """Where evidence is drawn in waves: how many of the pool's rows each row stands for, and 0 if it is no evidence."""
    if not (drawn := Drawn(rows, ledger)).waves:
        return np.zeros(len(ledger.labels)) if ledger.settings.prediction else None
    weights, by_group = np.zeros(len(ledger.labels)), drawn.waves[-1].group_weights or [1.0]
    weights[drawn.rows] = drawn.weights * np.take(by_group, rows.groups.codes[drawn.rows], mode="clip")
    return weights


def _origins(ledger: Ledger, rows: list[int]) -> pa.Array:
    queued = ledger.added.queued
    return pa.array([queued[row].origin if row in queued else POOL for row in rows], pa.string())


def _use_reason(ledger: Ledger, row: int) -> str:
    if row in ledger.moved:
        return ledger.moved[row][1]
    return "postponed: this answer would not narrow the gap" if ledger.use[row] == POSTPONED else ""


def answers_table(rows: Rows, ledger: Ledger) -> pa.Table:
    """Every answer as it came, with those that were later corrected or withdrawn."""
    answered, columns = answer_lines(rows.plan, ledger)
    return pa.table({"id": pa.array(rows.ids(answered), pa.string()), **columns})


def answer_lines(plan: Plan, ledger: Ledger) -> tuple[list[int], dict[str, pa.Array]]:
    """Each answer's row, and the other columns."""
    lines: list[tuple[int, int | None, str, str | None, str]] = []
    for event in ledger.answers:
        at = timestamp(event.at)
        labels = event.labels if isinstance(event, LabelsReceived) else [None] * len(event.rows)
        for row, label in zip(event.rows, labels, strict=True):
            action = "withdrawal" if label is None else "skip" if label == NO_LABEL else "label"
            lines.append((row, label if action == "label" else None, action, event.labeler, at))
    return [line[0] for line in lines], {
        "label": as_column(plan.classes).take(pa.array([line[1] for line in lines], pa.int64())),
        **{
            name: pa.array([line[place] for line in lines], pa.string())
            for place, name in enumerate(("action", "labeler", "at"), start=2)
        },
    }


def training_table(rows: Rows, ledger: Ledger) -> pa.Table:
    """The rows that the model is trained on, with all of their columns."""
    chosen, label = ledger.rows_in(TRAINING), rows.plan.settings.label
    table = rows.take(chosen, [name for name in rows.column_names if name != label])
    if ledger.added.queued:
        name = unused_name("origin", [*table.column_names, label], "row")
        table = table.append_column(name, _origins(ledger, chosen.tolist()))
    return table.append_column(label, as_column(rows.plan.classes).take(ledger.labels[chosen]))


def weights_table(rows: Rows, ledger: Ledger, model: Predictor | None) -> pa.Table:
    """Each training row's id, group, label and weight, for fitting another model as `reweighing` did."""
    if not rows.plan.mitigation.weighs_rows:
        raise InputError("Only a campaign with `mitigation` set to `reweighing` has weights.")
    if model is None or model.rule.cell_weights is None:
        raise NotReadyError("There are no weights yet: they need labels of both classes.")
    chosen = ledger.rows_in(TRAINING)
    groups, labels = rows.groups.codes[chosen], ledger.labels[chosen]
    return pa.table(
        {
            "id": pa.array(rows.ids(chosen.tolist()), pa.string()),
            "group": pa.array(rows.groups.names).take(groups),
            "label": as_column(rows.plan.classes).take(labels),
            "weight": model.rule.cell_weights[groups, labels],
        }
    )
