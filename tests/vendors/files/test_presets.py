"""The layouts that each tool's exports really have, whole and damaged."""

import copy
import csv
import io
import json
import random

import pytest

import fairloop
from fairloop.vendors.files.batches import write_batch
from tests.people import SETTINGS, hide, people
from tests.vendors.files import tools
from tests.vendors.files.test_import import EXPORTS, bought, campaign, file, start  # noqa: F401

# ruff: noqa: F811


def results(questions, *answers):
    """As MTurk writes them: rows end before `Approve` and `Reject`. The third assignment is rejected."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(["HITId", "Title", "WorkerId", "AssignmentStatus", "Input.id", *questions, "Approve", "Reject"])
    for row_id, state, cells in zip("abc", ["Approved", "Submitted", "Rejected"], answers, strict=False):
        writer.writerow([f"H{row_id}", "Hire,\nor not?", f"W{row_id}", state, row_id, *cells])
    return text.getvalue()


def task_answers(form):
    return results(["Answer.taskAnswers"], *([json.dumps([form(label)])] for label in ("yes", "no", "yes")))


def manifest(answer, kind, about=lambda _: {}):
    metadata = {"type": f"groundtruth/{kind}", "human-annotated": "yes"}
    return [
        {"item_id": row_id, "round": answer(label), "round-metadata": metadata | about(label)}
        for row_id, label in {"a": "yes", "b": "no"}.items()
    ]


def consensus(row_id, *labels, kind="radio_answer", **project):
    def label(name):
        option = {"name": name.title(), "value": name}
        answer = {"name": "Hire?", kind: option if kind == "radio_answer" else [option]}
        return {"annotations": {"objects": [], "classifications": [answer]}}

    return {"data_row": {"global_key": row_id}, "projects": {"p": {"labels": list(map(label, labels)), **project}}}


def binary(row_id, label, answer):
    return {"item_id": row_id, "label": label, "answer": answer, "_view_id": "classification"}


def studio_task(row_id, *annotations):
    return {"data": {"item_id": row_id}, "annotations": list(annotations)}


LAYOUTS = {  # in each, a is yes and b is no
    "mturk short": results(["Answer.kind.label", "Answer.note"], ["yes", "sure"], ["no"], ["yes"]),
    "mturk reviewed": results(["Answer.label"], ["yes", "x", ""], ["no"]) + "H,T,W,Submitted,c,no,,careless\r\n",
    "mturk buttons": results(["Answer.hire.no", "Answer.hire.yes"], ["false", "true"], ["true", "false"]),
    "mturk classifier": task_answers(lambda label: {"kind": {"label": label}, "note": "é"}),
    "mturk group": task_answers(lambda label: {"hire": {"yes": label == "yes", "no": label == "no"}}),
    "mturk on": task_answers(lambda label: {"yes": {"on": label == "yes"}, "no": {"on": label == "no"}}),
    "ground-truth map": manifest(
        lambda label: [len(label)], "text-classification-multilabel", lambda label: {"class-map": {len(label): label}}
    ),
    "ground-truth custom": manifest(lambda label: {"workerId": "w", "answer": {"label": label}}, "custom"),
    "ground-truth plain": manifest(str, "custom"),
    "prodigy yes": [binary("a", "yes", "accept"), binary("b", "yes", "reject"), binary("c", "yes", "ignore")],
    "prodigy no": [binary("a", "NO", "reject"), binary("b", "NO", "accept")],
    "labelbox consensus": [consensus("a", "no", "yes", "yes"), consensus("b", "no"), consensus("c", "yes", "no")],
    "labelbox checklist": [
        consensus("a", "yes", kind="checklist_answers"),
        consensus("b", "no", kind="checklist_answers"),
        consensus("c", "yes", project_details={"workflow_status": "IN_REWORK"}),
    ],
    "label-studio reviewed": [
        studio_task("a", tools.annotation("yes", last_action="accepted")),
        studio_task("b", tools.annotation("no"), tools.annotation("yes", completed_by=5, last_action="rejected")),
        studio_task("c", tools.annotation("yes", last_action="rejected")),
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_labels_that_people_gave(campaign, file, layout):
    for _ in range(2):
        receipt = campaign.import_labels(file(LAYOUTS[layout]), preset=layout.split()[0])
        assert bought(campaign) == {"a": "yes", "b": "no"}
        assert receipt["budget"]["spent"] == 2


@pytest.mark.parametrize(
    ("preset", "export", "cause"),
    [
        ("ground-truth", manifest(len, "text-classification"), "no `class-name`"),
        ("ground-truth", manifest(lambda label: {"hire": label, "why": "x"}, "custom"), "'round.hire', 'round.why'"),
        ("ground-truth", manifest(lambda _: [0, 1], "x", lambda _: {"class-map": {0: "no", 1: "yes"}}), "not a label"),
        ("mturk", results(["Answer.taskAnswers"], ["[{"]), "row 1"),
        ("mturk", results(["Answer.label"], ["yes"], ["no"])[:-4], "never closed"),
        ("mturk", results(["Answer.q.no", "Answer.q.yes"], ["true", "true"]), "not a label"),
        ("prodigy", [binary("a", "HIRE", "reject")], "'HIRE' is not a label"),
        ("labelbox", [consensus("a", "yes", kind="text_answer")], "no radio"),
        (
            "label-studio",
            [studio_task("a", {"result": [{"from_name": "stars", "value": {"rating": 4}}]})],
            "'stars', with no `Choices`",
        ),
    ],
)
def test_work_that_cannot_be_read_is_refused_and_not_taken_for_none(campaign, file, preset, export, cause):
    with pytest.raises(fairloop.InputError, match=cause):
        campaign.import_labels(file(export), preset=preset)


@pytest.mark.parametrize(("preset", "name"), [("ground-truth", "round.hire"), ("mturk", "Answer.hire")])
def test_a_forms_field_can_be_named(campaign, file, preset, name):
    def form(label):
        return {"hire": label, "why": "x"}

    export = task_answers(form) if preset == "mturk" else manifest(form, "custom")
    campaign.import_labels(file(export), preset=preset, label_column=name)
    assert bought(campaign) == {"a": "yes", "b": "no"}


def test_unnamed_workers_vote_once_each_however_often_the_export_grows(file):
    campaign = start(votes=3)
    campaign.ask("acme")
    for labels in (["no"], ["no", "yes"], ["no", "yes", "yes"], ["no", "yes", "yes"]):
        receipt = campaign.import_labels(file([consensus("a", *labels)]), preset="labelbox", labeler="acme")
        assert receipt["budget"]["spent"] == len(labels)
    assert bought(campaign) == {"a": "yes"}


def test_prodigy_can_tell_rows_with_the_same_text_apart(tmp_path):
    table, _ = hide(people(60), 40)
    campaign = fairloop.Campaign(table, **SETTINGS | {"budget": 10, "strategy": "random", "show": ["job"]})
    write_batch(campaign.ask(), path := tmp_path / "tasks.jsonl", "prodigy")
    tasks = tools.read_lines(path)
    assert len({task["text"] for task in tasks}) < len(tasks)
    for name in ("_input_hash", "_task_hash", "input"):
        assert len({task[name] for task in tasks}) == len(tasks)


ROUNDS = 20  # for each layout
JUNK = [None, True, 0, -1, 1e400, 10**30, "", " ", "\0", "\ud83d", "x" * 500, "yes", [], [[]], ["yes", 1], {}, {"": {}}]


def with_junk(records, rng):
    """One member, at any depth, is replaced, renamed or dropped."""
    records = holder = copy.deepcopy(records)
    while True:
        name = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[name], dict | list) and holder[name] and rng.random() < 0.85):
            break
        holder = holder[name]
    if rng.random() < 0.8:
        holder[name] = rng.choice(JUNK)
    elif isinstance(value := holder.pop(name), str | dict) and isinstance(holder, dict):
        holder[rng.choice(["", "\ud83d", "x-metadata"])] = value
    return records


def damaged(export, rng):
    if not isinstance(export, str) and rng.random() < 0.8:
        return json.dumps(with_junk(export, rng)).encode()
    content = (export if isinstance(export, str) else "\n".join(map(json.dumps, export))).encode()
    start = rng.randrange(len(content))
    end = rng.choice([start, start + 1, start + rng.randrange(40), len(content)])
    return content[:start] + rng.choice([b"", b'"', b",", b"\n", b"\0", b"\xff", b"[", b"."]) + content[end:]


def test_a_damaged_export_is_read_or_clearly_refused(campaign, tmp_path):
    rng, path, refusals = random.Random(0), tmp_path / "export", []
    for layout, export in (EXPORTS | LAYOUTS).items():
        for _ in range(ROUNDS):
            path.write_bytes(damaged(export, rng))
            try:
                campaign.import_labels(path, preset=layout.split()[0], dry_run=True)
            except fairloop.InputError as error:
                refusals.append(str(error).encode())
    assert len(refusals) > 5 * ROUNDS
    assert max(map(len, refusals)) < 2000
