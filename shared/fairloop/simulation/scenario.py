"""A labeled table with most of its labels hidden, and a labeler who knows them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.campaign.plan import NO_LABEL, make_plan
from fairloop.campaign.rows import Rows
from fairloop.campaign.settings import load_settings
from fairloop.campaign.verified import verifying_plan
from fairloop.errors import InputError
from fairloop.tables.names import find_column
from fairloop.tables.read import read_table
from fairloop.tables.text import plain

ADULT_SETTINGS: dict[str, object] = {"label": "income", "positive": ">50K", "sensitive": ["sex"]}
_TEST_SHARE, _VALIDATION_SHARE, _SEED_SHARE = 0.3, 0.02, 0.01
_MIN_ROWS = 40


@dataclass(frozen=True)
class Scenario:
    """A campaign's tables, and the hidden answers."""

    table: pa.Table
    validation: pa.Table
    test: pa.Table
    answers: dict[str, str | int | float]
    classes: list[object]


def hide_labels(source: Any, settings: dict[str, object], *, free_labels: bool = True) -> Scenario:
    """Split the labeled rows at random: 30% to test on, the pool, and with `free_labels` some seed and validation rows.

    Decisions that are to be verified need no test rows or validation rows.
    """
    table = read_table(source)
    given = load_settings(settings)
    plan, _ = verifying_plan(given, table) if given.prediction else make_plan(given, table, [])
    label = find_column(table.column_names, plan.settings.label, "`label` column")
    labels = plan.labels_of(table)
    order = np.random.default_rng(plan.settings.seed).permutation(np.flatnonzero(labels != NO_LABEL))
    if len(order) < _MIN_ROWS:
        raise InputError(f"A simulation needs at least {_MIN_ROWS} labeled rows, and the table has {len(order)}.")
    validation_rows = int(np.clip(_VALIDATION_SHARE * len(order), min(200, len(order) // 7), 5000))
    seed_rows = int(np.clip(_SEED_SHARE * len(order), min(100, len(order) // 10), 1000))
    held_out = np.array([int(_TEST_SHARE * len(order)), validation_rows * free_labels]) * (not given.prediction)
    test, validation, rest = np.split(order, held_out.cumsum())
    visible = table.take(rest)
    shown = pc.if_else(np.arange(len(rest)) < seed_rows * free_labels, plain(visible[label]), None)
    visible = visible.set_column(table.column_names.index(label), label, shown)
    ids = Rows(plan, visible).ids(range(len(rest)))
    answers = {row_id: plan.classes[code] for row_id, code in zip(ids, labels[rest].tolist(), strict=True)}
    return Scenario(visible, table.take(validation), table.take(test), answers, plan.classes)


def play(
    campaign: Any,
    answers: dict[str, str | int | float],
    on_batch: Callable[[int], None] = lambda _: None,
    labelers: int = 1,
) -> None:
    """Answer every batch of a `Campaign` or a `Client`, and report the size of each."""
    while True:
        for labeler in range(labelers):
            batch = campaign.ask(f"simulated-{labeler + 1}")
            if batch is None:
                return
            campaign.tell({row_id: answers[row_id] for row_id in batch.ids}, f"simulated-{labeler + 1}")
            on_batch(len(batch.ids))
