"""The whole job from the command line."""

import io
import json
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import fairloop
from tests.people import SETTINGS, hide, people, play
from tests.vendors.files import tools

FLAGS = ["--label", "hired", "--positive", "yes", "--sensitive", "sex", "--id-column", "id", "--strategy", "entropy"]


@pytest.fixture
def answers(run):
    table, answers = hide(people())
    table.assign(sex=table["sex"].replace({"F": "[red]F\x1b"})).to_excel("people.xlsx", index=False)
    return answers


@pytest.fixture
def campaign(run, answers):
    return run("campaign", "create", "people.xlsx", *FLAGS, "--budget", 10).stdout.strip()


def test_from_a_file_to_predictions(service, run, campaign, answers):
    assert campaign in run("campaign", "list").stdout
    run("campaign", "watch", campaign, "--timeout", 0, code=4)
    run("batch", "export", campaign, "-o", "batch.xlsx")
    tools.workbook(Path("batch.xlsx"), answers)
    assert "may hold labels" in run("batch", "export", campaign, "-o", "batch.xlsx", code=2).stderr
    assert "would take 10 new answers" in run("labels", "import", campaign, "batch.xlsx", "--dry-run").stdout
    assert run("campaign", "status", campaign, "--json")["budget"]["spent"] == 0
    assert "10 spent" in run("labels", "import", campaign, "batch.xlsx").stdout

    shown, status = run("campaign", "watch", campaign).stdout, run("campaign", "status", campaign, "--json")
    assert status == service.client.campaign(campaign).status()
    assert f"{status['fairness']['gap']:.3f}" in shown
    assert "[red]F\\x1b" in shown
    run("campaign", "status", campaign, "--check", code=5)
    assert f"{status['fairness']['gap']:.3f}" in run("campaign", "history", campaign).stdout
    assert "default" in run("campaign", "labelers", campaign).stdout
    assert "training rows" in run("campaign", "models", campaign).stdout

    labels = pd.read_csv(io.StringIO(run("export", campaign, "labels").stdout))
    assert len(labels) == 70
    assert labels["label"].tolist() == labels["id"].map(answers).tolist()
    run("export", campaign, "training-set", "-o", "training.csv")
    assert len(pd.read_csv("training.csv")) == status["rows"]["training"]
    run("export", campaign, "model", "-o", "model.json")
    assert json.loads(run("export", campaign, "model", "--version", 1).stdout)["version"] == 1

    new = people(30, seed=5).assign(score="=1+1")
    new.to_csv("new.csv", index=False)
    expected, scores = fairloop.Model.load("model.json").predict_with_scores(new)
    printed = pd.read_csv(io.StringIO(run("predict", "new.csv", "--model", "model.json").stdout))
    assert printed["prediction"].tolist() == expected.tolist()
    assert printed["model_score"].tolist() == pytest.approx(scores)
    assert set(printed["score"]) == {"'=1+1"}
    run("predict", "new.csv", "--campaign", campaign, "--keep", "id", "-o", "out.xlsx")
    assert pd.read_excel("out.xlsx", engine="openpyxl").to_dict("list") == {
        "id": new["id"].tolist(),
        "prediction": expected.tolist(),
        "score": pytest.approx(scores),
    }
    run("predict", "new.csv", "--model", "model.json", "-o", "new.csv", code=2)
    assert run("labels", "withdraw", campaign, labels["id"].iloc[-1], "--json")["accepted"] == 1


def test_a_campaign_is_paused_changed_extended_and_deleted(service, run, campaign):
    assert "is paused" in run("campaign", "pause", campaign).stdout
    assert "paused" in run("batch", "export", campaign, "-o", "b.csv", "--wait", 0.1, code=4).stderr
    assert not Path("b.csv").exists()
    assert run("campaign", "resume", campaign, "--json")["state"] == "running"
    assert run("campaign", "update", campaign, "--budget", 25, "--json")["budget"]["total"] == 25
    people(20, seed=3).drop(columns="hired").to_parquet("more.parquet")
    assert run("campaign", "add-rows", campaign, "more.parquet", "--json")["rows"]["unlabeled"] == 560

    token = run("campaign", "keys", "create", campaign, "acme").stdout.strip()
    vendor = fairloop.Client(service.url, token, campaign)
    Path("own.csv").write_text(f"id,label\n{vendor.ask().ids[0]},yes\n")
    with pytest.raises(fairloop.FairloopError):  # a file may name any labeler, so only the operator imports one
        vendor.import_labels("own.csv", labeler="acme")
    (key,) = run("campaign", "keys", "list", campaign, "--json")
    run("campaign", "keys", "revoke", campaign, key["id"])
    with pytest.raises(fairloop.FairloopError):
        vendor.ask()

    run("campaign", "delete", campaign, code=1)
    run("campaign", "delete", campaign, "--yes")
    assert campaign in run("campaign", "status", campaign, code=1).stderr


def test_bad_input_exits_with_2_and_names_the_cause(run, campaign):
    Path("bad.csv").write_text("id,label\n" + "".join(f"x{row},yes\n" for row in range(5)))
    for arguments, cause in [
        (["campaign", "create", "people.xlsx", *FLAGS], "`budget`"),
        (["campaign", "create", "people.xlsx", *FLAGS, "--budget", 5, "--ignore", "jbo"], "Did you mean 'job'"),
        (["campaign", "update", campaign], "Name a setting"),
        (["batch", "export", campaign, "-o", "batch.pdf"], ".xlsx"),
        (["batch", "export", campaign, "-o", "nowhere/batch.csv"], "folder"),
        (["labels", "import", campaign, "bad.csv"], "Id 'x4': No row has this id"),
        (["labels", "import", campaign, "bad.csv", "--preset", "prodigy"], "not JSON"),
        (["export", campaign, "labels", "-o", "labels.pdf"], ".csv"),
        (["predict", "bad.csv"], "--model"),
        (["predict", "bad.csv", "--model", "bad.csv"], "not a model"),
    ]:
        assert cause in run(*arguments, code=2).stderr
    assert len(json.loads(run("labels", "import", campaign, "bad.csv", "--json", code=2).stdout)["errors"]) == 5
    assert run("campaign", "status", campaign, "--json")["budget"]["in_flight"] == 0


@pytest.mark.parametrize(
    "command",
    [
        ["audit", "--prediction", "hired", "--report"],
        ["compare", "--label", "hired", "--weights"],
        ["compare", "--label", "hired", "--report"],
        ["simulate", "--label", "hired", "--report"],
    ],
)
def test_no_output_replaces_the_input(run, command):
    people().to_csv(file := Path("mine.csv"), index=False)
    before = file.read_bytes()
    assert "would replace" in run(*command, file, file, "--positive", "yes", "--sensitive", "sex", code=2).stderr
    assert file.read_bytes() == before


def test_a_setting_is_turned_off(run, campaign):
    assert run("campaign", "update", campaign, "--min-accuracy", 0.7, "--json")["settings"]["min_accuracy"] == 0.7
    assert run("campaign", "update", campaign, "--min-accuracy", "off", "--json")["settings"]["min_accuracy"] is None


def test_rows_are_streamed_and_made(run, campaign):
    run("campaign", "update", campaign, "--stream-rate", 1, "--budget", 100)
    run("campaign", "status", campaign)
    (rows := people(5, seed=3).drop(columns="hired")).to_csv("new.csv", index=False)
    assert run("campaign", "offer", campaign, "new.csv").stdout.split() == rows["id"].tolist()
    assert run("campaign", "synthesize", campaign, 2).stdout.split() == ["synthetic-605", "synthetic-606"]


def test_the_client_and_every_kind_of_export_give_the_librarys_results(service, run, tmp_path):
    table, answers = hide(people())
    settings = SETTINGS | {"budget": 40, "mitigation": "reweighing"}
    local, remote = fairloop.Campaign(table, **settings), service.client.create(table, **settings)
    assert play(local, answers) == play(remote, answers)
    for name in ("labels", "training_set", "weights"):
        pd.testing.assert_frame_equal(getattr(remote, name)(), getattr(local, name)())
    pd.testing.assert_frame_equal(remote.answers().drop(columns="at"), local.answers().drop(columns="at"))
    assert (remote.model.predict(table) == local.model.predict(table)).all()
    assert (remote.model_version(1).predict(table) == local.model_version(1).predict(table)).all()
    for file, read in (
        ("a.xlsx", partial(pd.read_excel, engine="openpyxl")),
        ("a.parquet", pd.read_parquet),
        ("a.csv", pd.read_csv),
    ):
        run("export", remote.id, "labels", "-o", file)
        assert read(file)["id"].tolist() == local.labels()["id"].tolist()
