"""What each kind of vendor does with a batch file. The layouts follow each tool's documentation."""

import json

import openpyxl
import pandas as pd


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def european_excel(path, answers):
    sheet = pd.read_csv(path, dtype=str)
    sheet["label"] = sheet["id"].map(answers).str.lower() + " "
    sheet.rename(columns=str.title).to_csv(path, sep=";", index=False, encoding="utf-16")


def workbook(path, answers):
    book = openpyxl.load_workbook(path)
    for row in book.active.iter_rows(min_row=2):
        row[-1].value = answers[row[0].value]
    book.save(path)


def script(path, answers):
    write_lines(path, [record | {"label": answers[record["id"]]} for record in read_lines(path)])


def manifest_line(task, label, by_human="yes"):
    about = {"class-name": label, "confidence": 0, "human-annotated": by_human, "job-name": "round-1"}
    return task | {"verdict": 0, "verdict-metadata": about}


def ground_truth(path, answers):
    write_lines(path, [manifest_line(task, answers[task["item_id"]]) for task in read_lines(path)])


def mturk(path, answers):
    results = pd.read_csv(path, dtype=str).add_prefix("Input.")
    results["Answer.decision"] = results["Input.id"].map(answers)
    results.assign(HITId="H1", WorkerId="W9", AssignmentStatus="Approved").to_csv(path, index=False)


def prodigy(path, answers):
    tasks = read_lines(path)
    assert all(answers[task["item_id"]] in [option["id"] for option in task["options"]] for task in tasks)
    write_lines(path, [task | {"accept": [answers[task["item_id"]]], "answer": "accept"} for task in tasks])


def labelbox_line(row_id, label):
    radio = [{"name": "decision", "radio_answer": {"name": label, "value": "an_option"}}] if label else []
    given = {
        "label_details": {"created_by": "ann@example.com"},
        "performance_details": {"skipped": label is None},
        "annotations": {"classifications": radio},
    }
    return {"data_row": {"id": "d1", "global_key": row_id}, "projects": {"p1": {"labels": [given]}}}


def labelbox(path, answers):
    write_lines(path, [labelbox_line(row["global_key"], answers[row["global_key"]]) for row in read_lines(path)])


def annotation(label, **more):
    result = [{"from_name": "label", "to_name": "row", "type": "choices", "value": {"choices": [label]}}]
    return {"completed_by": 4, "was_cancelled": False, "updated_at": "2027-01-05T10:00:00Z", "result": result} | more


def label_studio(path, answers):
    tasks = json.loads(path.read_text())
    done = [task | {"id": 1, "annotations": [annotation(answers[task["data"]["item_id"]])]} for task in tasks]
    path.write_text(json.dumps(done))
