"""A model in use is watched from the command line alone, with the library's results."""

import json

from click.testing import CliRunner

import fairloop
from fairloop.cli import main
from tests.analysis.test_monitor import decided
from tests.people import people


def test_files_of_decisions_raise_an_alert_which_starts_a_campaign(service, tmp_path, monkeypatch):
    def run(*arguments, code=0):
        result = CliRunner().invoke(main, ["monitor", *map(str, arguments)], env=service.env)
        assert result.exit_code == code, result.output
        return result

    monkeypatch.chdir(tmp_path)
    rows, outcomes = decided(1200, 1)
    people(500).drop(columns="hired").to_csv("pool.csv", index=False)
    rows.to_csv("decisions.csv", index=False, sep=";", decimal=",")
    rows.assign(outcome=rows["id"].map(outcomes))[-500:].to_csv("outcomes.csv", index=False)
    rows.assign(decision=[*rows["decision"][:-1], "maybe"]).to_csv("bad.csv", index=False, sep=";", decimal=",")
    settings = {"sensitive": "sex", "positive": "yes", "window": 400, "keep_rows": 800}
    options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    tables = service.client.call("GET", "/v1/tables")
    monitor = run("create", "--pool", "pool.csv", *options).stdout.strip()
    assert service.client.call("GET", "/v1/tables") == tables

    assert "The first 800 were taken" in run("record", monitor, "bad.csv", code=2).stderr
    assert "Took 400 new rows; 800 were known" in run("record", monitor, "decisions.csv").stdout
    assert json.loads(run("outcomes", monitor, "outcomes.csv", "--json").stdout)["accepted"] == 500
    local = fairloop.Monitor("pool.csv", **settings)
    local.record(rows[:600])
    local.record(rows[600:])
    local.outcomes("outcomes.csv")
    served = json.loads(run("status", monitor, "--json").stdout)
    for figure in ("fairness", "accuracy", "drift"):
        assert [each[figure] for each in served["windows"]] == [each[figure] for each in local.status()["windows"]]

    assert "Alert 1 (gap) is open." in run("status", monitor, "--check", code=5).stdout
    campaign = service.client.campaign(run("campaign", monitor, 1, "--budget", 20, "--verify").stdout.strip())
    assert campaign.status()["settings"]["prediction"] == "decision"
    assert monitor in run("list").stdout
    run("delete", monitor, "--yes")
    assert monitor not in run("list").stdout
