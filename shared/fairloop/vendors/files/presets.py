"""The answers in a filled-in sheet, or in a labeling tool's export."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from fairloop.arrays import Json
from fairloop.campaign.plan import Plan
from fairloop.errors import InputError, listing
from fairloop.limits import MAX_BATCH_ROWS
from fairloop.tables.names import find_column
from fairloop.tables.read import read_records, read_table
from fairloop.tables.size import check_size
from fairloop.tables.text import fold, id_text, key, texts
from fairloop.vendors.files.options import ImportOptions

MAX_LINES = 10 * MAX_BATCH_ROWS
SKIP, EMPTY = None, ""  # the labeler gave the row up; the labeler has not got to it


@dataclass
class Answers:
    ids: list[str] = field(default_factory=list)
    labels: list[Any] = field(default_factory=list)
    workers: list[str] = field(default_factory=list)  # empty where the file names none
    set_aside: int = 0  # rejected work, and labels that a machine gave


def read_answers(path: str | os.PathLike[str], plan: Plan, options: ImportOptions) -> Answers:
    is_table = options.preset in (None, "mturk")
    lines = read_table(path) if is_table else read_records(path)
    check_size(len(lines), MAX_LINES, "lines of labels", "Import it in parts.")
    if is_table:
        return (_mturk if options.preset else _sheet)(lines, plan, options)
    answers = Answers()
    for number, record in enumerate(lines, start=1):
        try:
            row_id, given = _RECORDS[str(options.preset)](_ToolRecord(record, plan, options))
        except (KeyError, TypeError, AttributeError) as error:
            cause = f"has no {error}" if isinstance(error, KeyError) else "has another shape"
            raise InputError(f"Record {number} {cause}, so it is not a {options.preset} export of a batch.") from None
        for label, worker in given or [(EMPTY, "")]:
            answers.set_aside += label is _SET_ASIDE
            answers.ids.append(id_text(row_id))
            answers.labels.append(EMPTY if label is _SET_ASIDE else label)
            answers.workers.append(str(worker or "").strip())
    return answers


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
    answered = ["answer.label"] if "answer.label" in names else [name for name in names if name.startswith("answer.")]
    ids = _column(table, options.id_column, ["input.id", "input.item_id"], "id").to_pylist()
    labels = _labels(_column(table, options.label_column, answered, "label"), plan)
    workers = _column(table, options.labeler_column, ["WorkerId"], "labeler").to_pylist()
    states = texts(table[names["assignmentstatus"]]).to_pylist() if "assignmentstatus" in names else []  # not in Turkle
    rejected = [place for place, state in enumerate(states) if state.lower() == "rejected"]
    for place in rejected:
        labels[place] = EMPTY
    return Answers(ids, labels, workers, len(rejected))


_SET_ASIDE = object()
Answer = TypeVar("Answer")
Record = tuple[Any, list[tuple[Any, Any]]]  # an id, and pairs of label and worker


def _single(chosen: list[Any] | None) -> Any:
    """Several ticked choices are left as they are, to be refused as no label."""
    return EMPTY if not chosen else chosen[0] if len(chosen) == 1 else repr(chosen)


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
            raise InputError(f"The export answers {listing(found)}. Name the label's question with --label-column.")
        return found.get("label", next(iter(found.values()), None))

    def ground_truth(self) -> Record:
        jobs = {name.removesuffix("-metadata"): job for name, job in self.record.items() if name.endswith("-metadata")}
        about = self._question(jobs) or {}
        label = _SET_ASIDE if about.get("human-annotated") == "no" else about.get("class-name") or EMPTY
        return self.record[self.options.id_column or "item_id"], [(label, "")]

    def prodigy(self) -> Record:
        record, column = self.record, self.options.label_column
        if (verdict := key(record["answer"])) not in ("accept", "reject", "ignore"):
            raise InputError(f"A record's `answer` is {record['answer']!r}; Prodigy writes accept, reject or ignore.")
        label = SKIP if verdict != "accept" else record[column] if column else _single(record["accept"])
        return record[self.options.id_column or "item_id"], [(label, record.get("_annotator_id"))]

    def labelbox(self) -> Record:
        given = []
        for label in (label for project in self.record["projects"].values() for label in project["labels"]):
            answer: object = SKIP
            if not label.get("performance_details", {}).get("skipped"):
                asked = label["annotations"]["classifications"]
                radio = self._question({each["name"]: each["radio_answer"] for each in asked if "radio_answer" in each})
                is_named = radio is not None and key(radio["name"]) in self.plan.class_codes
                answer = EMPTY if radio is None else radio["name" if is_named else "value"]
            given.append((answer, label.get("label_details", {}).get("created_by")))
        return self.record["data_row"][self.options.id_column or "global_key"], given

    def label_studio(self) -> Record:
        given = []
        for annotation in sorted(self.record["annotations"], key=lambda each: each.get("updated_at") or ""):
            answer, user = SKIP, annotation.get("completed_by")
            if not annotation.get("was_cancelled"):  # a skip may still hold a choice that was ticked before it
                parts = [part for part in annotation["result"] if "choices" in part.get("value", ())]
                answer = _single(self._question({part["from_name"]: part["value"]["choices"] for part in parts}))
            author = user.get("email") or user["id"] if isinstance(user, dict) else user and f"annotator {user}"
            given.append((answer, author))
        return self.record["data"][self.options.id_column or "item_id"], given


_RECORDS: dict[str, Callable[[_ToolRecord], Record]] = {
    "ground-truth": _ToolRecord.ground_truth,
    "prodigy": _ToolRecord.prodigy,
    "labelbox": _ToolRecord.labelbox,
    "label-studio": _ToolRecord.label_studio,
}
