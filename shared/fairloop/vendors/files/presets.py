"""The answers in a filled-in sheet, or in a labeling tool's export."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, repeat
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.arrays import Json
from fairloop.campaign.plan import Plan
from fairloop.errors import InputError, listing
from fairloop.limits import MAX_BATCH_ROWS
from fairloop.tables.names import find_column
from fairloop.tables.read import read_records, read_table
from fairloop.tables.size import check_shape, check_size
from fairloop.tables.text import fold, id_text, key, texts
from fairloop.vendors.files.forms import EMPTY, SKIP, form_fields, label_fields
from fairloop.vendors.files.options import ImportOptions
from fairloop.vendors.files.tool_exports import READERS, SET_ASIDE, ToolRecord

MAX_LINES = 10 * MAX_BATCH_ROWS
_TASK_ANSWERS = "answer.taskanswers"  # all of a form's answers, as JSON
_MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError, RecursionError)


@dataclass
class Answers:
    ids: list[str] = field(default_factory=list)
    labels: list[Any] = field(default_factory=list)
    workers: list[str | int] = field(default_factory=list)  # a name, "" for none, or the place among a row's unnamed
    set_aside: int = 0  # rejected work, and labels that a machine gave


def read_answers(path: str | os.PathLike[str], plan: Plan, options: ImportOptions) -> Answers:
    is_table = options.preset in (None, "mturk")
    # MTurk leaves out the empty cells at the end of a row.
    lines = read_table(path, short_rows=bool(options.preset)) if is_table else read_records(path)
    check_size(len(lines), MAX_LINES, "lines of labels", "Import it in parts.")
    if is_table:
        return (_mturk if options.preset else _sheet)(lines, plan, options)
    answers = Answers()
    for number, record in enumerate(lines, start=1):
        try:
            row_id, given = READERS[str(options.preset)](ToolRecord(record, plan, options))
            _add(answers, row_id, given or [(EMPTY, "")])
        except InputError as error:
            raise InputError(f"Record {number}: {error}") from None
        except _MISSHAPEN as error:
            cause = f"has no {str(error)[:80]}" if isinstance(error, KeyError) else "has another shape"
            raise InputError(f"Record {number} {cause}, so it is not a {options.preset} export of a batch.") from None
    return answers


def _add(answers: Answers, row_id: Any, given: list[tuple[Any, Any]]) -> None:
    if not isinstance(row_id, str | int | float):
        raise TypeError
    places: Iterator[str | int] = count(1) if sum(not worker for _, worker in given) > 1 else repeat("")
    for label, worker in given:
        answers.set_aside += label is SET_ASIDE
        answers.ids.append(id_text(row_id).encode().decode())  # JSON can spell half a character
        answers.labels.append(EMPTY if label is SET_ASIDE else label)
        answers.workers.append(str(worker).strip() if worker else next(places))


def _column(table: pa.Table, chosen: str | None, usual: Sequence[str | None], role: str) -> Any:
    """The `chosen` column as text, or else the one that has a usual name."""
    if chosen:
        return texts(table[find_column(table.column_names, chosen, f"{role} column")])
    wanted = {fold(name) for name in usual if name}
    found = {name: texts(table[name]) for name in table.column_names if fold(name) in wanted}
    filled = {name: cells for name, cells in found.items() if pc.any(pc.not_equal(cells, "")).as_py()} or found
    first = next(iter(filled.values()), None)
    if first is None or any(not pc.all(pc.equal(first, other)).as_py() for other in filled.values()):
        raise InputError(
            f"Cannot tell which column holds the {role}s: the file has {listing(filled or table.column_names, 20)}. "
            f"Name it with --{role}-column, or name the tool that wrote the file with --preset."
        )
    return first


def _labels(cells: Any, plan: Plan) -> list[Any]:
    labels: list[Any] = cells.to_pylist()
    skips = {label for label in set(labels) if key(label) == "skip" and "skip" not in plan.class_codes}
    return [SKIP if label in skips else label for label in labels] if skips else labels


def _sheet(table: pa.Table, plan: Plan, options: ImportOptions) -> Answers:
    ids = _column(table, options.id_column, ["id", "item_id", plan.settings.id_column], "id").to_pylist()
    labels = _labels(_column(table, options.label_column, ["label", plan.settings.label], "label"), plan)
    if options.labeler_column is None:
        return Answers(ids, labels, [""] * len(ids))
    return Answers(ids, labels, _column(table, options.labeler_column, [], "labeler").to_pylist())


def _mturk(table: pa.Table, plan: Plan, options: ImportOptions) -> Answers:
    names = {fold(name): name for name in table.column_names}
    ids = _column(table, options.id_column, ["input.id", "input.item_id"], "id").to_pylist()
    workers = _column(table, options.labeler_column, ["WorkerId"], "labeler").to_pylist()
    asked = [name for folded, name in names.items() if folded.startswith("answer.")]
    forms = [_mturk_form(row, number, plan) for number, row in enumerate(table.select(asked).to_pylist(), start=1)]
    paths = dict.fromkeys(path for form in forms for path in form)
    check_shape(len(forms), len(paths))
    columns = {name: table[name] for name in table.column_names if name not in asked}
    columns |= {path: pa.array([form.get(path, EMPTY) for form in forms]) for path in paths}
    labels = _labels(_column(pa.table(columns), options.label_column, label_fields(paths), "label"), plan)
    # Turkle has neither column. `Reject` is where a requester marks work before uploading the file again.
    states, reasons = (
        texts(table[names[name]]).to_pylist() if name in names else [""] * len(ids)
        for name in ("assignmentstatus", "reject")
    )
    rejected = [place for place, state in enumerate(states) if state.lower() == "rejected" or reasons[place]]
    for place in rejected:
        labels[place] = EMPTY
    return Answers(ids, labels, workers, len(rejected))


def _mturk_form(row: Json, number: int, plan: Plan) -> dict[str, str]:
    try:
        for name in [name for name in row if fold(name) == _TASK_ANSWERS]:
            row["Answer"] = orjson.loads(row.pop(name) or "{}")
        fields = form_fields(row, plan.class_codes)
    except _MISSHAPEN:
        raise InputError(f"In row {number}, `Answer.taskAnswers` is not the JSON that MTurk writes.") from None
    return {path: EMPTY if value is None else str(value) for path, value in fields.items()}
