"""What an import takes, leaves open and refuses."""

import json

import openpyxl
import pandas as pd
import pytest

import fairloop
from fairloop.tables.read import read_table
from fairloop.vendors.files.batches import write_batch
from tests.people import SETTINGS, hide, people
from tests.vendors.files import tools


def start(ids=("a", "b", "c", "d"), **settings):
    """A campaign whose pool has just these ids."""
    table, _ = hide(people(40 + len(ids)), 40)
    table.loc[40:, "id"] = ids
    return fairloop.Campaign(table, **SETTINGS | {"budget": 30, "strategy": "random"} | settings)


def bought(campaign):
    labels = campaign.labels()
    return {row.id: row.label for row in labels.itertuples() if not row.id.startswith("0-")}


@pytest.fixture
def file(tmp_path):
    def write(content):
        (path := tmp_path / "returned").write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return write


@pytest.fixture
def campaign():
    campaign = start()
    assert sorted(campaign.ask().ids) == ["a", "b", "c", "d"]
    return campaign


def test_an_empty_label_stays_open_and_skip_gives_a_row_up(campaign, file):
    path = file("id,label\na,Yes \nb,\nc,SKIP\nd,no\n")
    receipt = campaign.import_labels(path)
    assert [receipt[name] for name in ("lines", "accepted", "skips", "empty", "open")] == [4, 3, 1, 1, 1]
    assert bought(campaign) == {"a": "yes", "d": "no"}
    assert campaign.ask().ids == ["b"]
    assert campaign.import_labels(path, skip_empty=True)["budget"] == {"spent": 2, "in_flight": 0, "left": 28}


def test_a_dry_run_says_what_the_import_does_and_stores_nothing(campaign, file):
    campaign.tell({"a": "no", "b": "no"})
    path, before = file("id,label\na,yes\nb,no\nc,no\n"), campaign.status()
    trial = campaign.import_labels(path, dry_run=True)
    assert campaign.status() == before
    assert [trial[name] for name in ("accepted", "duplicates", "corrections")] == [2, 1, 1]
    assert campaign.import_labels(path) == trial | {"dry_run": False}


def test_every_bad_line_is_named_and_nothing_is_stored(campaign, file):
    with pytest.raises(fairloop.InputError) as refusal:
        campaign.import_labels(file("id,label\na,yes\nb,maybe\nc,yes\nc,no\nz,no\n,no\n0-0001,no\n1.23457E+18,no\n"))
    why = {error["id"]: error["detail"] for error in refusal.value.errors}
    causes = {"b": "'no', 'yes'", "c": "two different", "z": "No row", "": "no id", "0-0001": "in no batch"}
    assert why.keys() == {*causes, "1.23457E+18"}
    assert all(cause in why[row_id] for row_id, cause in causes.items())
    assert "spreadsheet" in why["1.23457E+18"]
    assert not bought(campaign)


def test_too_many_lines_or_an_unknown_option_are_refused(campaign, file):
    with pytest.raises(fairloop.InputError, match="1,000,000 lines"):
        campaign.import_labels(file("id,label\n" + "a,yes\n" * 1_000_001))
    with pytest.raises(fairloop.InputError, match="dryrun"):
        campaign.import_labels(file("id,label\na,yes\n"), dryrun=True)
    with pytest.raises(fairloop.InputError, match="'agree'"):
        campaign.import_labels(file([{"item_id": "a", "accept": ["yes"], "answer": "agree"}]), preset="prodigy")


def test_rows_that_were_never_sent_need_leave(file):
    campaign, path = start(), file("id,hired\na,yes\n")
    with pytest.raises(fairloop.InputError, match="allow-unsent"):
        campaign.import_labels(path)
    assert campaign.import_labels(path, allow_unsent=True)["budget"]["spent"] == 1


def test_columns_are_mapped_by_name_and_never_guessed_between(campaign, file):
    with pytest.raises(fairloop.InputError, match=r"'Case', 'Verdict'.*--id-column"):
        campaign.import_labels(file("Case,Verdict\na,yes\n"))
    campaign.import_labels(file("Case,Verdict\na,yes\n"), id_column="case", label_column="verdict")
    with pytest.raises(fairloop.InputError, match="'id', 'item_id'"):
        campaign.import_labels(file("id,item_id,label\nb,c,yes\n"))
    assert bought(campaign) == {"a": "yes"}


def test_ids_that_a_spreadsheet_changed_are_restored(file):
    campaign = start(["007", "1E3", "2.50", "1234567890123456789", "12"])
    campaign.ask()
    receipt = campaign.import_labels(file("id,label\n7,yes\n1000,no\n2.5,no\n1234567890123450000,yes\n12.0,no\n"))
    assert len(receipt["restored_ids"]) == 5
    assert bought(campaign) == {"007": "yes", "1E3": "no", "2.50": "no", "1234567890123456789": "yes", "12": "no"}


def test_a_changed_id_never_labels_another_row(file):
    campaign = start(["007", "7", "08", "008"])
    campaign.ask()
    for returned in ("7,yes\n7,yes", "8,yes"):
        with pytest.raises(fairloop.InputError, match="could be any of"):
            campaign.import_labels(file(f"id,label\n{returned}\n"))
    campaign.import_labels(file("id,label\n7,yes\n007,no\n"))
    assert bought(campaign) == {"7": "yes", "007": "no"}


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl"])
def test_awkward_ids_columns_and_choices_survive_the_round_trip(tmp_path, ending):
    ids, choices = ["007", "=1+1", "-é", "1-2"], {"yes": "=ja, gewiß", "no": "-nein"}
    table, _ = hide(people(44), 40)
    table = table.assign(key=[*table["id"][:40], *ids], hired=table["hired"].map(choices), id=range(44), Label="@x")
    settings = SETTINGS | {
        "id_column": "key",
        "positive": choices["yes"],
        "show": ["id", "skill", "network", "job", "Label"],
    }
    campaign = fairloop.Campaign(table, **settings, budget=4, strategy="random")
    write_batch(batch := campaign.ask(), path := tmp_path / f"batch.{ending}")
    sheet = read_table(path).to_pandas()
    assert list(sheet) == ["id", "id (data)", "skill", "network", "job", "Label (data)", "label"]
    assert sheet["id"].tolist() == batch.ids
    sheet.assign(label=choices["yes"]).to_csv(tmp_path / "back.csv", index=False)
    campaign.import_labels(tmp_path / "back.csv")
    assert bought(campaign) == dict.fromkeys(ids, choices["yes"])
    if ending == "xlsx":
        book = openpyxl.load_workbook(path)
        (rule,) = book.active.data_validations.dataValidation
        name, cells = rule.formula1.split("!")
        assert (rule.type, str(rule.sqref)) == ("list", "G2:G5")
        assert [cell.value for (cell,) in book[name][cells]] == batch.choices
        assert {cell.number_format for cell in book.active["A"][1:]} == {"@"}


EXPORTS = {
    "ground-truth": [
        tools.manifest_line({"item_id": "a"}, "yes"),
        tools.manifest_line({"item_id": "b"}, "no", by_human="no"),
        {"item_id": "c", "verdict-metadata": {"failure-reason": "expired"}},
        {"item_id": "d"},
    ],
    "mturk": "WorkerId,AssignmentStatus,Input.id,Answer.label,Answer.note\nW1,Submitted,a,yes,\nW1,Rejected,b,no,x\n",
    "prodigy": [
        {"item_id": "a", "accept": ["yes"], "answer": "accept"},
        {"item_id": "b", "accept": ["no"], "answer": "ignore"},
        {"item_id": "c", "accept": ["no"], "answer": "reject"},
        {"item_id": "d", "accept": [], "answer": "accept"},
    ],
    "labelbox": [
        tools.labelbox_line("a", "Yes"),
        tools.labelbox_line("b", None),
        {"data_row": {"global_key": "c"}, "projects": {"p1": {"labels": []}}},
    ],
    "label-studio": [
        {"data": {"item_id": "a"}, "annotations": [tools.annotation("yes", updated_at="2028"), tools.annotation("no")]},
        {"data": {"item_id": "b"}, "annotations": [tools.annotation("no", was_cancelled=True)]},
        {"data": {"item_id": "c"}, "annotations": []},
    ],
}


@pytest.mark.parametrize(
    ("preset", "still_open"),
    [("ground-truth", "bcd"), ("mturk", "bcd"), ("prodigy", "d"), ("labelbox", "cd"), ("label-studio", "cd")],
)
def test_a_preset_counts_only_what_a_person_stands_by(campaign, file, preset, still_open):
    campaign.import_labels(file(EXPORTS[preset]), preset=preset)
    assert bought(campaign) == {"a": "yes"}
    assert sorted(campaign.ask().ids) == list(still_open)
    with pytest.raises(fairloop.InputError, match=r"Record 1|Cannot tell"):
        campaign.import_labels(file([{"something": "else"}]), preset=preset)


WORKERS = "id,label,by\na,yes,W1\na,no,W2\na,yes,W3\nb,yes,W1\nb,no,W2\n"


def test_with_one_vote_a_row_the_workers_majority_stands(campaign, file):
    for _ in range(2):
        receipt = campaign.import_labels(file(WORKERS), labeler_column="by")
        assert (receipt["outvoted"], receipt["tied"], receipt["budget"]["spent"]) == (1, ["b"], 1)
        assert bought(campaign) == {"a": "yes"}


def test_with_three_votes_a_row_each_worker_is_charged_once(file):
    campaign = start(votes=3)
    campaign.ask()
    for _ in range(2):
        receipt = campaign.import_labels(file(WORKERS), labeler_column="by")
        assert receipt["budget"] == {"spent": 5, "in_flight": 2, "left": 23}
    assert bought(campaign) == {"a": "yes"}


def test_a_wrong_known_answer_never_corrects_the_seed_label(file):
    campaign = start(known_answers=1, batch_size=5)
    (known,) = [row_id for row_id in campaign.ask("acme").ids if row_id.startswith("0-")]
    before = campaign.labels()
    wrong = {"yes": "no", "no": "yes"}[before.set_index("id")["label"][known]]
    path = file(f"id,label,by\n{known},{wrong},W1\n")
    with pytest.raises(fairloop.InputError, match="sent to 'acme'"):
        campaign.import_labels(path)
    assert campaign.import_labels(path, labeler="acme", labeler_column="by")["accepted"] == 1
    pd.testing.assert_series_equal(campaign.labels()["label"], before["label"])


def test_a_file_with_no_labeler_named_is_credited_to_the_one_who_was_sent_it(file):
    campaign = start()
    campaign.ask(size=2)
    theirs = campaign.ask("acme").ids
    receipt = campaign.import_labels(file("id,label\n" + "".join(f"{row_id},yes\n" for row_id in theirs)))
    assert (receipt["accepted"], receipt["open"]) == (2, 0)
    assert set(campaign.answers()["labeler"]) == {"acme"}
