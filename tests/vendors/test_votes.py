"""Several votes for a row, and the report on the labelers."""

from collections import Counter, defaultdict
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import fairloop
from tests.people import SETTINGS, hide, people

TABLE, ANSWERS = hide(people(), 100)
SEX = dict(zip(TABLE["id"], TABLE["sex"], strict=True))
SEEDS, POOL = set(TABLE["id"][:100]), list(TABLE["id"][100:])


def start(table=TABLE, **settings):
    return fairloop.Campaign(table, **SETTINGS, **{"votes": 3, "budget": 90, "strategy": "random"} | settings)


def honest(row_id):
    return ANSWERS[row_id]


def contrary(row_id):
    return {"yes": "no", "no": "yes"}[ANSWERS[row_id]]


def work(campaign, **labelers):
    """Take turns until the campaign is finished. Returns each row's answers by labeler."""
    asked = defaultdict(dict)
    for _ in range(500):
        for name, decide in labelers.items():
            batch = campaign.ask(name)
            if batch is None:
                return asked
            for row_id in batch.ids:
                assert name not in asked[row_id]
                asked[row_id][name] = decide(row_id)
            if batch.ids:
                campaign.tell({row_id: asked[row_id][name] for row_id in batch.ids}, name)
    raise AssertionError("the campaign never finished")


def labels_of(campaign):
    labels = campaign.labels()
    return {row_id: label for row_id, label in zip(labels["id"], labels["label"], strict=True) if row_id not in SEEDS}


def test_three_labelers_answer_each_row_each_vote_is_charged_and_the_majority_stands():
    campaign = start()
    asked = work(campaign, first=contrary, second=honest, third=honest)
    assert [len(votes) for votes in asked.values()] == [3] * 30
    assert campaign.status()["budget"]["spent"] == 90
    assert labels_of(campaign) == {row_id: ANSWERS[row_id] for row_id in asked}


def test_a_tie_gets_one_further_vote():
    campaign = start(votes=2, budget=200)
    asked = work(campaign, a=honest, b=lambda row_id: "no", c=honest)
    for votes in asked.values():
        cast = list(votes.values())
        assert len(cast) <= 2 + (len(set(cast[:2])) == 2)
    assert any(len(votes) == 3 for votes in asked.values())
    tied = {row_id for row_id, votes in asked.items() if sorted(votes.values()) == ["no", "yes"]}
    short = {row_id for row_id, votes in asked.items() if len(votes) == 1}
    labels, rows = labels_of(campaign), campaign.labelers()["rows"]
    assert labels.keys() == asked.keys() - tied
    assert all(labels[row_id] == ANSWERS[row_id] for row_id in labels.keys() - short)
    assert rows["tied"] == len(tied)
    assert rows["awaiting"] == len(tied | short) <= 10, "only the end of the budget may leave a row unsettled"
    assert campaign.status()["budget"]["spent"] == sum(map(len, asked.values()))


@pytest.mark.parametrize(
    ("votes", "labelers"),
    [
        (3, {"a": honest, "b": honest, "c": lambda row_id: None if row_id.endswith(("1", "2")) else honest(row_id)}),
        (2, {"a": honest, "b": lambda _: "no"}),
    ],
    ids=["a skip", "a tie"],
)
def test_a_vote_that_nobody_is_left_to_give_does_not_hold_up_the_end(votes, labelers):
    campaign = start(votes=votes)
    work(campaign, **labelers)
    assert campaign.status()["budget"]["left"] < votes
    assert campaign.labelers()["rows"]["awaiting"] > 0


@pytest.mark.parametrize("budget", [50, 97, 200])
def test_known_answers_are_charged_change_no_label_and_take_no_rows_votes(budget):
    campaign = start(budget=budget, known_answers=2)
    before = campaign.labels()
    asked = work(campaign, a=honest, b=honest, c=contrary)
    assert campaign.status()["budget"]["spent"] == sum(map(len, asked.values())) <= budget
    assert {len(votes) for row_id, votes in asked.items() if row_id not in SEEDS} == {3}
    assert campaign.labels().query("id in @SEEDS")["label"].tolist() == before["label"].tolist()
    known = {each["labeler"]: each["known_answers"]["value"] for each in campaign.labelers()["labelers"]}
    assert known == {"a": 1, "b": 1, "c": 0}


def test_alpha_is_the_one_in_krippendorffs_worked_example():
    # Krippendorff, "Computing Krippendorff's Alpha-Reliability" (2011), example C.
    observers = {"A": "123321412...", "B": "1233224125.3", "C": ".3332342251.", "D": "12332441251."}
    table = TABLE.assign(hired=None)
    settings = SETTINGS | {"positive": "1", "classes": list("12345"), "votes": 4, "budget": 100, "strategy": "random"}
    campaign = fairloop.Campaign(table, **settings)
    for name, values in observers.items():
        campaign.tell({row_id: value for row_id, value in zip(POOL, values, strict=False) if value != "."}, name)
    assert campaign.labelers()["alpha"] == pytest.approx(0.743, abs=5e-4)


def assert_rate(rate, outcomes):
    assert rate["rows"] == len(outcomes)
    assert rate["value"] == (pytest.approx(np.mean(outcomes)) if outcomes else None)


@given(st.lists(st.tuples(st.sampled_from(POOL[:8]), st.sampled_from("abcd"), st.sampled_from(["yes", "no", "undo"]))))
def test_the_report_agrees_with_counting_by_hand(answers):
    campaign, votes = start(TABLE[80:120]), defaultdict(dict)
    for row_id, name, label in answers:
        if label == "undo":
            campaign.withdraw([row_id], name)
            votes[row_id].pop(name, None)
        else:
            campaign.tell({row_id: label}, name)
            votes[row_id][name] = label
    report = campaign.labelers()
    compared = {row_id: cast for row_id, cast in votes.items() if len(cast) > 1}
    for group in report["groups"]:
        splits = [len(set(cast.values())) > 1 for row_id, cast in compared.items() if SEX[row_id] == group["group"]]
        assert_rate(group["disagreement"], splits)
        if splits:
            interval = binomtest(sum(splits), len(splits)).proportion_ci(method="wilson")
            assert group["disagreement"]["interval"] == pytest.approx(list(interval))
    for labeler in report["labelers"]:
        name = labeler["labeler"]
        assert labeler["answered"] == sum(name in cast for cast in votes.values())
        own = [
            (SEX[row_id], cast[name], Counter(label for other, label in cast.items() if other != name))
            for row_id, cast in compared.items()
            if name in cast
        ]
        assert_rate(labeler["agreement"], [others[label] / others.total() for _, label, others in own])
        for group in labeler["groups"]:
            cases = [
                (label == "yes", set(others))
                for sex, label, others in own
                if sex == group["group"] and others.total() > 1
            ]
            assert_rate(group["true_positive_rate"], [said_yes for said_yes, others in cases if others == {"yes"}])
            assert_rate(group["false_positive_rate"], [said_yes for said_yes, others in cases if others == {"no"}])
    values = [label for cast in compared.values() for label in cast.values()]
    if len(set(values)) < 2:
        assert report["alpha"] is None
    else:
        within = sum(
            (a != b) / (len(cast) - 1) for cast in compared.values() for a, b in permutations(cast.values(), 2)
        )
        by_chance = np.mean([a != b for a, b in permutations(values, 2)])
        assert report["alpha"] == pytest.approx(1 - within / len(values) / by_chance)


def flagged(campaign):
    biases = {each["labeler"]: each["bias"] for each in campaign.labelers()["labelers"]}
    return {name: (bias["favours"], bias["over"]) for name, bias in biases.items() if bias and bias["flagged"]}


def biased(row_id):
    return "no" if SEX[row_id] == "F" else ANSWERS[row_id]


def test_a_biased_labeler_is_named_and_a_careless_one_is_not():
    random = np.random.default_rng(0)
    campaign = start(budget=2000, votes=4, batch_size=100)
    work(
        campaign, a=honest, b=honest, c=biased, d=lambda row_id: (contrary if random.random() < 0.3 else honest)(row_id)
    )
    assert flagged(campaign) == {"c": ("M", "F")}
    assert "'c'" in campaign.labelers()["notes"][0]


def test_of_two_labelers_only_the_biased_one_is_named():
    campaign = start(budget=900, votes=2, batch_size=100, known_answers=50)
    work(campaign, a=honest, b=biased)
    assert flagged(campaign) == {"b": ("M", "F")}
    assert any("Tied rows" in note for note in campaign.labelers()["notes"])


def test_a_bias_that_all_share_shows_only_on_known_answers():
    blind, checked = start(budget=600, batch_size=100), start(budget=600, batch_size=100, known_answers=50)
    for campaign in (blind, checked):
        work(campaign, a=biased, b=biased, c=biased)
    assert blind.labelers()["disagreement"]["value"] == 0
    assert not flagged(blind)
    assert "known_answers" in blind.labelers()["notes"][0]
    assert flagged(checked) == dict.fromkeys("abc", ("M", "F"))


def test_progress_is_counted_and_a_correction_is_not_a_disagreement():
    campaign = start(votes=1)
    first, second, third, *_ = campaign.ask("a").ids
    campaign.tell({first: "yes", second: "yes", third: None}, "a")
    campaign.withdraw([second], "a")
    campaign.tell({first: "no"}, "operator")
    report = campaign.labelers()
    counts = {name: report["labelers"][0][name] for name in ("sent", "answered", "skipped", "withdrawn", "open")}
    assert counts == {"sent": 10, "answered": 1, "skipped": 1, "withdrawn": 1, "open": 7}
    assert report["disagreement"] == {"value": None, "interval": None, "rows": 0}
