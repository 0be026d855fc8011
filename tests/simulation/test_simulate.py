import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

import fairloop
from fairloop import simulate
from fairloop.cli import main
from fairloop.simulation import hide_labels, play
from tests.people import SETTINGS, people

OPTIONS = ["--label", "hired", "--positive", "yes", "--sensitive", "sex", "--id-column", "id", "--budget", "40"]


@pytest.fixture
def file(tmp_path):
    people().to_csv(tmp_path / "people.csv", index=False)
    return tmp_path / "people.csv"


def command(*arguments):
    return CliRunner().invoke(main, ["simulate", *map(str, arguments)], catch_exceptions=False)


def by_hand(table, **settings):
    """The held-out gap and accuracy of one campaign."""
    scenario = hide_labels(table, settings)
    campaign = fairloop.Campaign(scenario.table, validation=scenario.validation, **settings)
    play(campaign, scenario.answers)
    test = scenario.test.to_pandas()
    positive = campaign.model.predict(test) == "yes"
    gap = abs(positive[test["sex"] == "F"].mean() - positive[test["sex"] == "M"].mean())
    return gap, (positive == (test["hired"] == "yes")).mean()


def test_the_figures_are_those_of_campaigns_run_by_hand():
    table, settings = people(), SETTINGS | {"budget": 50}
    falcon, random = simulate(table, strategy="falcon", seeds=4, seed=7, processes=1, free_labels=True, **settings)[
        "variants"
    ]
    own, theirs = (
        np.array([by_hand(table, **settings, strategy=strategy, seed=seed) for seed in range(7, 11)])
        for strategy in ("falcon", "random")
    )
    assert (falcon["gap"], falcon["accuracy"]) == pytest.approx(own.mean(axis=0))
    assert (random["gap"], random["accuracy"]) == pytest.approx(theirs.mean(axis=0))
    assert falcon["accuracy_interval"] == pytest.approx(stats.ttest_1samp(own[:, 1], 0).confidence_interval())
    paired = stats.ttest_rel(own[:, 0], theirs[:, 0]).confidence_interval()
    assert falcon["against_random"]["interval"] == pytest.approx(paired)
    assert [point["spent"] for point in falcon["curve"]] == [0, 10, 10, 20, 20, 30, 30, 40, 40, 50, 50]
    assert falcon["curve"][0] == random["curve"][0]
    assert falcon["curve"][-1]["gap"] == falcon["gap"]


def test_a_replay_starts_from_no_labels_and_gives_the_chance_of_each_verdict():
    table = people(3000)
    table["decision"] = np.where(table["skill"] > 0.2, "yes", "no")
    settings = {"prediction": "decision", "metric": "equal_opportunity", "max_gap": 0.35, "batch_size": 100}
    small, large = simulate(table, **SETTINGS, **settings, budget=[20, 1500], seeds=3, processes=1)["variants"]
    assert small["curve"][0]["accuracy"] is None
    assert small["verdicts"] == {"met": 0, "not met": 0, "not enough evidence": 1}
    assert large["verdicts"]["met"] == 1
    assert large["curve"][-1]["spent"] < 1500


def test_every_budget_and_batch_size_has_its_random_labels():
    result = simulate(
        people(200), **SETTINGS, strategy=["falcon", "margin"], budget=[10, 500], batch_size=50,
        fairness_share=[0.5, 1], seeds=1, processes=1,
    )  # fmt: skip
    assert sorted(variant["name"] for variant in result["variants"]) == [
        "falcon, budget 10, λ 0.5", "falcon, budget 10, λ 1.0", "falcon, budget 500, λ 0.5",
        "falcon, budget 500, λ 1.0", "margin, budget 10", "margin, budget 500", "random, budget 10",
        "random, budget 500",
    ]  # fmt: skip
    assert all(variant["interval"] is None for variant in result["variants"])
    assert "random, budget 500 ended after 140 of its 500 labels." in result["notes"]


def test_an_undefined_gap_is_said_to_be_so():
    table = people(200).assign(hired=lambda rows: rows["hired"].where(rows["sex"] == "M", "no"))
    result = simulate(table, **SETTINGS, strategy="random", budget=10, metric="equal_opportunity", seeds=2, processes=1)
    assert result["variants"][0]["gap"] is None
    assert "undefined for 2 of 2 seeds" in result["notes"][-1]


def test_the_command_prints_before_and_after_and_random_labels(file):
    output = command(file, *OPTIONS, "--strategy", "falcon", "--free-labels").stdout
    gap, accuracy = by_hand(people(), **SETTINGS, budget=40, strategy="falcon")
    after = next(line for line in output.splitlines() if line.startswith("after"))
    assert f"{gap:.3f} (" in after
    assert f"{accuracy:.3f} (" in after
    assert "before" in output
    assert f"random labels, the gap is {by_hand(people(), **SETTINGS, budget=40, strategy='random')[0]:.3f}" in output


def test_with_no_file_the_command_narrows_the_gap_on_adult():
    status = json.loads(command("--budget", 300, "--json").stdout)
    assert status["test"]["gap"] < min(status["unsteered"]["test"]["gap"], status["random"]["gap"])


def test_the_command_compares_and_plots(file, tmp_path):
    more = ["--strategy", "falcon", "--strategy", "badge", "--seeds", 2, "--processes", 1, "--free-labels"]
    output = command(file, *OPTIONS, *more, "--report", tmp_path / "plots.html").stdout
    assert [line.split()[0] for line in output.splitlines()[4:8]] == ["before", "falcon", "badge", "random"]
    assert "not enough evidence" in output.split("The chance of each verdict")[1]
    assert (tmp_path / "plots.html").read_text().count("<svg") >= 3


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--strategy", "entropy", "--strategy", "best"], "'best' is not one of"),
        (["--seeds", "0"], "`seeds`"),
        (["--seeds", "many"], "`seeds`"),
        (["--budget", "-1"], "`budget`"),
        (["--sensitive", "colour", "--seeds", "2"], "colour"),
        (["--positive", "maybe"], "--positive is given 2 times"),
        (["--strategy", "entropy", "--fairness-share", "0.5"], "Falcon's lambda"),
        ([part for size in range(1, 102) for part in ("--batch-size", size)], "at most 100"),
        (["--report", "no/such/folder.html"], "folder that exists"),
        (["--service", "--processes", "2"], "Leave it out"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_options_are_refused_with_the_cause(file, more, cause):
    result = command(file, *OPTIONS, *more)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_bad_files_are_refused_with_the_cause(tmp_path):
    people(20).to_csv(tmp_path / "few.csv", index=False)
    for name, cause in (("few.csv", "at least 40 labeled rows"), ("none.csv", "none.csv")):
        result = command(tmp_path / name, *OPTIONS)
        assert result.exit_code == 2
        assert cause in result.stderr
