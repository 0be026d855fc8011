import csv
import html
import io
import json

import openpyxl
import pytest

import fairloop
from fairloop.vendors.files import PRESETS
from fairloop.vendors.files.batches import batch_writer, write_batch
from tests.tickets import tickets

TEXT = '=1+1 <b>Not bold</b> & "quoted"\n\nA second paragraph, שלום 👍' + " and so on" * 20
INSTRUCTIONS = "Say <yes> if it cannot wait.\nSkip adverts."


def campaign_of(text, rows=12):
    table = tickets(rows) | {"message": [f"{text} {row}" for row in range(rows)], "urgent": [None] * rows}
    settings = {"label": "urgent", "classes": ["no", "yes"], "positive": "yes", "sensitive": "region"}
    return fairloop.Campaign(table, **settings, budget=rows, batch_size=2, instructions=INSTRUCTIONS)


def strings(value):
    if isinstance(value, dict | list):
        return [text for inner in (value.values() if isinstance(value, dict) else value) for text in strings(inner)]
    return [str(value)]


@pytest.mark.parametrize("preset", [None, *(preset for preset in PRESETS if preset != "mturk")])
def test_a_tool_gets_the_whole_text_and_the_instructions(preset):
    first = json.loads(batch_writer("batch.jsonl", preset)(campaign_of(TEXT).ask()).split(b"\n")[0])
    assert all(any(wanted in text for text in strings(first)) for wanted in (TEXT, INSTRUCTIONS))


def test_mturk_gets_html_that_shows_as_the_text():
    content = batch_writer("batch.csv", "mturk")(campaign_of(TEXT).ask()).decode()
    rows = list(csv.DictReader(io.StringIO(content)))
    assert (len(content.splitlines()), "<b>" in content, max(content) < "\uffff") == (3, False, True)
    for row in rows:
        assert html.unescape(row["message"].replace("<br>", "\n")) == f"{TEXT} {row['id']}"
        assert html.unescape(row["instructions"].replace("<br>", "\n")) == INSTRUCTIONS


@pytest.mark.parametrize("repeats", [1, 300])
def test_a_workbook_wraps_text_cuts_none_and_comes_back(tmp_path, repeats):
    campaign, path = campaign_of(TEXT * repeats), tmp_path / "batch.xlsx"
    write_batch(campaign.ask(), path)
    book = openpyxl.load_workbook(path)
    header, *rows = book["rows"].iter_rows()
    assert book["instructions"]["A1"].value == INSTRUCTIONS
    for row_id, *parts, label in rows:
        assert "".join(part.value for part in parts) == f"{TEXT * repeats} {row_id.value}"
        assert {(part.data_type, part.alignment.wrap_text) for part in parts} == {("s", True)}
        assert bool(parts[0].comment) == (repeats > 1)
        label.value = "yes"
    assert (header[2].value == "message (part 2)") == (repeats > 1)
    book.save(path)
    assert campaign.import_labels(path)["accepted"] == 2


def test_a_csv_has_no_cell_that_a_spreadsheet_would_cut():
    content = batch_writer("batch.csv")(campaign_of("word " * 8000).ask()).decode("utf-8-sig")
    first, second = csv.DictReader(io.StringIO(content))
    assert (first["instructions"], second["instructions"]) == (INSTRUCTIONS, "")
    assert max(map(len, first.values())) < 32_767
    assert sum(cell.count("o") for name, cell in first.items() if name.startswith("message")) == 8000
