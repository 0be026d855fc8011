"""The answers in a filled-in sheet, or in a labeling tool's export."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, repeat
from typing import Any, TypeVar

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
from fairloop.vendors.files.forms import EMPTY, SKIP, form_fields, label_fields, single
from fairloop.vendors.files.options import ImportOptions
from fairloop.vendors.label_studio.project import REJECTED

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
            row_id, given = _RECORDS[str(options.preset)](_ToolRecord(record, plan, options))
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
        answers.set_aside += label is _SET_ASIDE
        answers.ids.append(id_text(row_id).encode().decode())  # JSON can spell half a character
        answers.labels.append(EMPTY if label is _SET_ASIDE else label)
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


_SET_ASIDE = object()
Answer = TypeVar("Answer")
Record = tuple[Any, list[tuple[Any, Any]]]  # an id, and pairs of label and worker


@dataclass
class _ToolRecord:
    """One record of a labeling tool's export, with a reader for each tool."""

    record: Json
    plan: Plan
    options: ImportOptions

    def _question(self, found: Mapping[str, Answer]) -> Answer | None:
        """The answer to the question that holds the label, among the answers by question."""
        if self.options.label_column and found:
            return found[find_column(found, self.options.label_column, "question")]
        if len(found) > 1 and "label" not in found:
            raise InputError(f"It answers {listing(found)}. Name the label's question with --label-column.")
        return found.get("label", next(iter(found.values()), None))

    def _unreadable(self, found: Iterable[str], wanted: str) -> InputError:
        return InputError(
            f"It answers {listing(found)}, with no {wanted}. Ask for one of {listing(self.plan.choices)}."
        )

    def ground_truth(self) -> Record:
        row_id, column = self.record[self.options.id_column or "item_id"], self.options.label_column
        jobs = {name.removesuffix("-metadata"): job for name, job in self.record.items() if name.endswith("-metadata")}
        # A custom job's field is named as `job.field`.
        fields_of = [job for job in jobs if column and fold(column).startswith(f"{fold(job)}.")]
        job = fields_of[0] if fields_of else self._question({name: name for name in jobs})
        if job is None:
            return row_id, []
        about, answer = jobs[job], self.record.get(job)
        if about.get("human-annotated") == "no":
            label = _SET_ASIDE
        elif about.get("class-name"):
            label = about["class-name"]
        elif answer is None or about.get("failure-reason"):
            label = EMPTY
        elif "class-map" in about:
            indices = answer if isinstance(answer, list) else [answer]
            label = single([about["class-map"][str(index)] for index in indices])
        elif fold(about.get("type", "")) == "groundtruth/custom":
            fields = form_fields({job: answer}, self.plan.class_codes)
            paths = [find_column(fields, column, "field")] if fields_of and column else label_fields(fields)
            if len(paths) != 1:
                raise InputError(f"It has the fields {listing(fields)}. Name the label's with --label-column.")
            label = fields[paths[0]]
        else:  # an index, in an order that only the job knows
            raise self._unreadable([job], "`class-name` or `class-map`")
        return row_id, [(label, "")]

    def prodigy(self) -> Record:
        record, column = self.record, self.options.label_column
        if (verdict := key(record["answer"])) not in ("accept", "reject", "ignore"):
            raise InputError(f"Its `answer` is {listing([record['answer']])}; Prodigy writes accept, reject or ignore.")
        is_binary = record.get("_view_id") == "classification" or ("label" in record and "accept" not in record)
        if is_binary and column in (None, "label") and verdict != "ignore":
            label = record["label"] if verdict == "accept" else self._opposite(record["label"])
        else:
            label = SKIP if verdict != "accept" else record[column] if column else single(record["accept"])
        return record[self.options.id_column or "item_id"], [(label, record.get("_annotator_id"))]

    def _opposite(self, label: Any) -> Any:
        """What it means that the label is wrong. One that is no class stays, to be refused."""
        if key(label) not in self.plan.class_codes:
            return label
        others = [choice for choice in self.plan.choices if key(choice) != key(label)]
        return others[0] if len(others) == 1 else SKIP

    def labelbox(self) -> Record:
        given = []
        for project in self.record["projects"].values():
            is_rejected = project.get("project_details", {}).get("workflow_status") == "IN_REWORK"
            for label in project["labels"]:
                answer = _SET_ASIDE if is_rejected else self._labelbox_answer(label)
                given.append((answer, label.get("label_details", {}).get("created_by")))
        return self.record["data_row"][self.options.id_column or "global_key"], given

    def _labelbox_answer(self, label: Json) -> Any:
        if label.get("performance_details", {}).get("skipped"):
            return SKIP
        asked = {each["name"]: each for each in label["annotations"]["classifications"]}
        radios = {name: [each["radio_answer"]] for name, each in asked.items() if "radio_answer" in each}
        lists = {name: each["checklist_answers"] for name, each in asked.items() if "checklist_answers" in each}
        options = self._question(radios | lists if self.options.label_column else radios or lists)
        if options is None and asked:
            raise self._unreadable(asked, "radio or checklist answer")
        return single(
            [each["name" if key(each["name"]) in self.plan.class_codes else "value"] for each in options or ()]
        )

    def label_studio(self) -> Record:
        given = {}
        for annotation in sorted(self.record["annotations"], key=lambda each: each.get("updated_at") or ""):
            user = annotation.get("completed_by")
            author = user.get("email") or user["id"] if isinstance(user, dict) else user and f"annotator {user}"
            answer = self._label_studio_answer(annotation)
            if answer not in (_SET_ASIDE, EMPTY) or author not in given:
                given[author] = answer
        return self.record["data"][self.options.id_column or "item_id"], [pair[::-1] for pair in given.items()]

    def _label_studio_answer(self, annotation: Json) -> Any:
        if annotation.get("was_cancelled"):  # a skip may still hold a choice that was ticked before it
            return SKIP
        if annotation.get("last_action") == REJECTED:
            return _SET_ASIDE
        parts = {part["from_name"]: part["value"] for part in annotation["result"] if "value" in part}
        chosen = self._question({name: value["choices"] for name, value in parts.items() if "choices" in value})
        if chosen is None and parts:
            raise self._unreadable(parts, "`Choices` among them")
        return single(chosen)


_RECORDS: dict[str, Callable[[_ToolRecord], Record]] = {
    "ground-truth": _ToolRecord.ground_truth,
    "prodigy": _ToolRecord.prodigy,
    "labelbox": _ToolRecord.labelbox,
    "label-studio": _ToolRecord.label_studio,
}
