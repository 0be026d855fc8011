"""What users and labelers ask of a campaign, checked and turned into events for its ledger."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, cast

import msgspec
import numpy as np
import pyarrow as pa

from fairloop.arrays import Array
from fairloop.batch import check_labeler
from fairloop.campaign import events
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import NO_LABEL, POOL, check_shown
from fairloop.campaign.rows import Rows
from fairloop.campaign.settings import CHANGEABLE, load_changes
from fairloop.checks import Whole, checked, described, number
from fairloop.errors import InputError, listing
from fairloop.limits import MAX_BATCH_ROWS, MAX_BUDGET, MAX_LEASE_SECONDS, MAX_LISTED_ERRORS
from fairloop.tables.names import spell_columns
from fairloop.tables.text import id_text, key

Answers = events.LabelsReceived | events.LabelsWithdrawn

BOUNDS = {
    "max_rows": described(Whole(1, MAX_BATCH_ROWS), "The largest batch that the labeler may hold.", None),
    "max_lease_seconds": described(number(0, MAX_LEASE_SECONDS, above=True), "The longest lease.", None),
    "max_skips": described(
        Whole(1, MAX_BUDGET), "How many more rows the labeler may skip, withdraw or let lapse than they label.", None
    ),
}


def batch_request(
    labeler: str, now: float, until: float, size: int | None = None, lease_seconds: float | None = None
) -> events.BatchRequested:
    """A labeler waits for a batch, until the given time."""
    if size is not None and not (is_number(size, whole=True) and 1 <= size <= MAX_BATCH_ROWS):
        raise InputError(f"A batch has a whole number of rows, from 1 to {MAX_BATCH_ROWS:,}, not {size!r}.")
    if lease_seconds is not None and not (is_number(lease_seconds) and 0 < lease_seconds <= MAX_LEASE_SECONDS):
        raise InputError(f"A lease lasts more than 0 and at most {MAX_LEASE_SECONDS:,} seconds, not {lease_seconds!r}.")
    return events.BatchRequested(
        check_labeler(labeler), until, size and int(size), lease_seconds and float(lease_seconds), now
    )


def is_number(value: object, *, whole: bool = False) -> bool:
    """Python's and NumPy's numbers count; True and "10" do not."""
    return isinstance(value, Integral if whole else Real) and not isinstance(value, bool)


def labels(
    rows: Rows,
    ledger: Ledger,
    labeler: str,
    answers: Iterable[tuple[Any, Any]],
    now: float,
    only_given: bool = False,
    message: str | None = None,
) -> events.LabelsReceived:
    """Pairs of id and label, where an empty label is a skip. One bad pair refuses them all.

    With `only_given`, the labeler may answer only rows that it was sent.
    """
    labeler = check_labeler(labeler)
    pairs = list(answers)
    ids = [id_text(row_id) for row_id, _ in pairs]
    located, problems = _locate(rows, ids, ledger.given.get(labeler, set()) if only_given else None)
    known, unknown = rows.plan.class_codes, 0
    spellings: dict[str, int | None] = {}
    first_answers: dict[int | None, int | None] = {}
    for place, (_, label) in enumerate(pairs):
        spelling = repr(label)
        if spelling not in spellings:
            spellings[spelling] = known.get(text) if (text := key(label)) else NO_LABEL
        if (code := spellings[spelling]) is None:
            remedy = f" Use one of {listing(rows.plan.choices, 100)}." if unknown < MAX_LISTED_ERRORS else ""
            problems.append((place, f"{label!r} is not a label.{remedy}"))
            unknown += 1
        elif first_answers.setdefault(located[place], code) != code and located[place] is not None:
            problems.append((place, "It has two different answers here. Send the right one."))
    _refuse(problems, ids)
    answered = cast("dict[int, int]", first_answers)
    return events.LabelsReceived(
        labeler,
        [*answered.values()],
        at=now,
        rows=[*answered],
        message=message,
        outsider=only_given,
        rules=events.RULES,
    )


def withdrawal(
    rows: Rows,
    ledger: Ledger,
    labeler: str | None,
    ids: Iterable[Any],
    now: float,
    only_given: bool = False,
    message: str | None = None,
) -> events.LabelsWithdrawn:
    """Take back a labeler's answers or, with no labeler, all answers to the rows."""
    labeler = None if labeler is None else check_labeler(labeler)
    names = [id_text(row_id) for row_id in ids]
    located, problems = _locate(rows, names, ledger.given.get(labeler or "", set()) if only_given else None)
    _refuse(problems, names)
    once = cast("list[int]", list(dict.fromkeys(located)))
    return events.LabelsWithdrawn(labeler, at=now, rows=once, message=message, outsider=only_given, rules=events.RULES)


def without_repeats(ledger: Ledger, event: Answers) -> Answers:
    """The part of the event that tells the ledger something new; the event itself if all of it does."""
    if isinstance(event, events.LabelsReceived):
        news = [pair for pair in zip(event.rows, event.labels, strict=True) if ledger.judge(event, *pair)]
        parts = {"rows": [row for row, _ in news], "labels": [label for _, label in news]}
    else:
        parts = {"rows": [row for row in event.rows if ledger.withdrawn_from(event, row)]}
    return event if len(parts["rows"]) == len(event.rows) else msgspec.structs.replace(event, **parts)


def bounds_change(labeler: str, given: Mapping[str, object], now: float) -> events.BoundsSet:
    changes = {name: value for name, value in checked(given, BOUNDS).items() if value is not None}
    return events.BoundsSet(now, check_labeler(labeler), changes)


def digest(table: pa.Table, request_id: str = "") -> str:
    """Of a table's content, by which the same request is known when it comes again."""
    hashed = hashlib.sha256(repr((request_id, table.column_names)).encode())
    for batch in table.to_batches(100_000):
        hashed.update(batch.serialize())
        for column in batch.columns:
            if pa.types.is_dictionary(column.type):  # a batch holds only the codes
                hashed.update(pa.record_batch([column.dictionary], [""]).serialize())
    return hashed.hexdigest()[:32]


def settings_change(rows: Rows, ledger: Ledger, given: Mapping[str, object], now: float) -> events.SettingsChanged:
    plan, changes = rows.plan, load_changes(dict(given))
    if not changes:
        raise InputError(f"Name a setting to change: {', '.join(CHANGEABLE)}.")
    committed = ledger.spent + ledger.in_flight
    if changes.get("budget", committed) < committed:
        raise InputError(f"`budget` cannot go under the {committed:,} labels that are spent or in flight.")
    if changes.get("batch_size", ledger.settings.batch_size) <= ledger.settings.known_answers:
        raise InputError("`batch_size` must be more than `known_answers`.")
    if plan.settings.prediction and changes.get("stream_rate"):
        raise InputError("A campaign with `prediction` takes no `stream_rate`. Give it new rows with `add_rows`.")
    if why := plan.mitigation.refusal(replace(ledger.settings, **changes).goal, plan.learner, 0, len(plan.classes)):
        raise InputError(why)
    if "show" in changes:
        check_shown(spelled := spell_columns(replace(plan.settings, **changes), rows.column_names, "show"))
        changes["show"] = spelled.show
    return events.SettingsChanged(now, changes)


def added_rows(
    table_id: str,
    seed_labels: Array,
    now: float,
    follows: int,
    origin: str = POOL,
    keep: list[str | None] | None = None,
) -> events.RowsAdded:
    """Rows from another `origin` than the pool are labeled first; `keep` is each one's `Pick.keep`."""
    labeled, count = np.flatnonzero(seed_labels != NO_LABEL), len(seed_labels)
    keep = None if origin == POOL else keep or [None] * count
    return events.RowsAdded(
        now, table_id, origin, keep, count, labeled.tolist(), seed_labels[labeled].tolist(), follows
    )


def _locate(rows: Rows, ids: list[str], allowed: set[int] | None) -> tuple[list[int | None], list[tuple[int, str]]]:
    located = rows.locate(ids)
    if allowed is None:
        return located, [(place, "No row has this id.") for place, row in enumerate(located) if row is None]
    return located, [
        (place, "This row was not sent to you.") for place, row in enumerate(located) if row not in allowed
    ]


def _refuse(problems: list[tuple[int, str]], ids: list[str]) -> None:
    if problems:
        raise refusal([{"index": place, "id": ids[place], "detail": why} for place, why in sorted(problems)])


def refusal(errors: list[dict[str, str | int]], max_listed: int | None = None) -> InputError:
    """For answers of which some are bad: each error has an `id` and a `detail`."""
    first = " ".join(f"Id {error['id']!r}: {error['detail']}" for error in errors[:3])
    more = f" And {len(errors) - 3:,} more." if len(errors) > 3 else ""
    return InputError(f"Nothing was stored. {first}{more}", errors[:max_listed])
