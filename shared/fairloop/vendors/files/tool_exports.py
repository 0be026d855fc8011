"""One record of a labeling tool's JSON export, read as an id and its answers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from fairloop.arrays import Json
from fairloop.campaign.plan import Plan
from fairloop.errors import InputError, listing
from fairloop.tables.names import find_column
from fairloop.tables.text import fold, key
from fairloop.vendors.files.forms import EMPTY, SKIP, form_fields, label_fields, single
from fairloop.vendors.files.options import ImportOptions
from fairloop.vendors.label_studio.project import REJECTED

SET_ASIDE = object()  # in place of a label: rejected work, or a machine's
Answer = TypeVar("Answer")
Record = tuple[Any, list[tuple[Any, Any]]]  # an id, and pairs of label and worker


@dataclass
class ToolRecord:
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
            label = SET_ASIDE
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
                answer = SET_ASIDE if is_rejected else self._labelbox_answer(label)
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
            if answer not in (SET_ASIDE, EMPTY) or author not in given:
                given[author] = answer
        return self.record["data"][self.options.id_column or "item_id"], [pair[::-1] for pair in given.items()]

    def _label_studio_answer(self, annotation: Json) -> Any:
        if annotation.get("was_cancelled"):  # a skip may still hold a choice that was ticked before it
            return SKIP
        if annotation.get("last_action") == REJECTED:
            return SET_ASIDE
        parts = {part["from_name"]: part["value"] for part in annotation["result"] if "value" in part}
        chosen = self._question({name: value["choices"] for name, value in parts.items() if "choices" in value})
        if chosen is None and parts:
            raise self._unreadable(parts, "`Choices` among them")
        return single(chosen)


READERS: dict[str, Callable[[ToolRecord], Record]] = {
    "ground-truth": ToolRecord.ground_truth,
    "prodigy": ToolRecord.prodigy,
    "labelbox": ToolRecord.labelbox,
    "label-studio": ToolRecord.label_studio,
}
