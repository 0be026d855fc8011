"""The command line shows how a table is read, and never ends a mishap with a verdict's code."""

import json

import pytest
from click.testing import CliRunner

import fairloop
from fairloop.cli import main

AUDIT = ["--prediction", "let", "--positive", "1", "--sensitive", "town"]


@pytest.fixture
def rents(tmp_path):
    lines = (f"{'Köln' if row % 2 else 'Łódź'},{20 + row % 47},{row // 2 % 2}\n" for row in range(4000))
    (path := tmp_path / "rents.csv").write_text("town,age,let\n" + "".join(lines), encoding="utf-8")
    return str(path)


def test_inspect_asks_for_bands_and_takes_them(rents):
    asked = CliRunner().invoke(main, ["inspect", rents, "--sensitive", "age"])
    assert (asked.exit_code, "`bands`" in asked.output) == (2, True)
    shown = CliRunner().invoke(main, ["inspect", rents, "--sensitive", "age", "--bands", "age=30,50", "--json"])
    assert json.loads(shown.output) == fairloop.inspect(rents, sensitive="age", bands={"age": [30, 50]})


@pytest.mark.parametrize(
    "command",
    [["audit", "f", *AUDIT, "--prediction=age"], ["campaign", "update", "c", "--budget", "1", "--budget", "2"]],
)
def test_a_repeated_option_is_refused(command):
    result = CliRunner().invoke(main, command)
    assert (result.exit_code, "is given 2 times" in result.output) == (2, True)


def test_accents_survive_an_ascii_terminal(rents):
    result = CliRunner(charset="ascii").invoke(main, ["audit", rents, *AUDIT, "--no-proxies"])
    assert (result.exit_code, "K\\xf6ln" in result.output) == (0, True)


@pytest.mark.parametrize(("mishap", "code"), [(KeyError, 70), (OSError, 70), (KeyboardInterrupt, 130)])
def test_a_crash_is_no_verdict(rents, monkeypatch, mishap, code):
    def crash(*_, **__):
        raise mishap

    monkeypatch.setattr("fairloop.cli.audit.run_audit", crash)
    assert CliRunner().invoke(main, ["audit", rents, *AUDIT]).exit_code == code
