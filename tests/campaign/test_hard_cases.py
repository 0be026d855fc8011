"""Awkward tables and awkward labelers."""

import pandas as pd
import pytest

import fairloop
from fairloop.campaign import requests
from fairloop.errors import InputError, NotReadyError
from tests.people import SETTINGS, hide, people, play

TABLE, ANSWERS = hide(people(300))
VALIDATION = people(200, seed=1)


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


@pytest.fixture(params=["falcon", "auto"])
def start(request):
    def campaign(table=TABLE, **settings):
        return fairloop.Campaign(table, **SETTINGS | {"budget": 100, "strategy": request.param} | settings)

    return campaign


def truth(ids):
    return {row_id: ANSWERS[row_id] for row_id in ids}


def budget(campaign):
    parts = campaign.status()["budget"]
    assert parts["spent"] + parts["in_flight"] + parts["left"] == parts["total"]
    return parts["spent"], parts["in_flight"], parts["extra"]


@pytest.mark.parametrize("kept", [[], ["no"]], ids=["no labels", "one class"])
def test_batches_cover_the_groups_until_a_model_can_be_fitted(start, kept):
    table = TABLE.assign(hired=TABLE["hired"].where(TABLE["hired"].isin(kept)))
    campaign = start(table, classes=["no", "yes"], validation=VALIDATION)
    assert "No model yet" in campaign.status()["reason"]
    with pytest.raises(NotReadyError, match="two classes"):
        _ = campaign.model
    (first,) = play(campaign, ANSWERS, 1)
    assert table["sex"][table["id"].isin(first)].value_counts().tolist() == [5, 5]
    assert campaign.status()["model"]["version"] == 1


def test_the_last_rows_make_a_short_batch(start):
    campaign = start(TABLE[:63])
    assert [len(ids) for ids in play(campaign, ANSWERS)] == [3]
    assert (campaign.status()["state"], campaign.status()["reason"]) == ("finished", "No rows are left to label.")


def test_the_last_of_the_budget_makes_a_short_batch(start):
    campaign = start(budget=25)
    assert [len(ids) for ids in play(campaign, ANSWERS)] == [10, 10, 5]
    assert campaign.status()["reason"] == "The budget is spent."


def test_the_campaign_goes_on_when_the_target_group_is_used_up(start):
    pool = TABLE[60:]
    table = pd.concat([TABLE[:60], pool[pool["sex"] == "F"][:12], pool[pool["sex"] == "M"]])
    campaign = start(table, metric="equal_opportunity", validation=VALIDATION, max_gap=0.0)
    assert [len(ids) for ids in play(campaign, ANSWERS)] == [10] * 10


def test_no_batch_is_filled_with_copies_of_one_row(start):
    pool = pd.concat([TABLE[60:62]] * 50 + [TABLE[62:72]])
    original = dict(zip(map(str, range(110)), pool["id"], strict=True))
    campaign = start(pd.concat([TABLE[:60], pool.assign(id=list(original))]), validation=VALIDATION, budget=110)
    batches = play(campaign, {name: ANSWERS[source] for name, source in original.items()})
    assert sorted(name for ids in batches for name in ids) == sorted(original)
    assert all(len({original[name] for name in ids}) > 1 for ids in batches[:2])


def test_two_labelers_get_disjoint_rows(start):
    campaign = start()
    ann, bob = campaign.ask("ann"), campaign.ask("bob")
    assert len({*ann.ids, *bob.ids}) == 20
    assert campaign.ask("ann").ids == ann.ids


def test_leased_rows_mean_waiting_and_an_expired_lease_returns_them(start):
    campaign = start(TABLE[:70], clock=(clock := Clock()), lease_seconds=60)
    held = campaign.ask("ann").ids
    assert campaign.ask("bob").ids == []
    assert campaign.status()["state"] == "waiting"
    clock.now += 61
    assert budget(campaign) == (0, 0, 0)
    assert sorted(campaign.ask("bob").ids) == sorted(held)


def test_late_partial_unordered_and_repeated_labels_count_once(start):
    campaign = start(clock=(clock := Clock()), lease_seconds=60)
    first, second = campaign.ask("ann").ids, campaign.ask("bob").ids
    assert campaign.tell(truth(second[::-1]), "bob") == {"accepted": 10, "duplicates": 0}
    campaign.tell(truth(first[6:]), "ann")
    assert campaign.ask("ann").ids == first[:6]
    clock.now += 61
    assert budget(campaign) == (14, 0, 0)
    assert campaign.tell(truth(first), "ann") == {"accepted": 6, "duplicates": 4}
    assert budget(campaign) == (20, 0, 0)
    assert set(campaign.labels()["id"]) >= {*first, *second}


def test_a_late_label_that_the_budget_no_longer_covers_is_kept_and_counted_apart(start):
    campaign = start(clock=(clock := Clock()), lease_seconds=60, budget=10)
    late = campaign.ask("ann").ids
    clock.now += 61
    assert budget(campaign) == (0, 0, 0)
    campaign.tell(truth([name for name in TABLE["id"][60:] if name not in late][:10]), "bob")
    campaign.tell(truth(late), "ann")
    assert budget(campaign) == (10, 0, 10)
    assert set(campaign.labels()["id"]) >= set(late)


def test_the_model_follows_a_correction_and_a_withdrawal(start):
    def campaign_told(*rounds):
        campaign = start(validation=VALIDATION, strategy="entropy")
        for labels in rounds:
            campaign.tell(labels)
            campaign.status()
        return campaign

    def scores(campaign):
        return campaign.model.predict_with_scores(VALIDATION)[1]

    ids = TABLE["id"][60:80].tolist()
    wrong = {name: "yes" if label == "no" else "no" for name, label in truth(ids).items()}
    corrected = campaign_told(wrong, truth(ids))
    assert scores(corrected) == pytest.approx(scores(campaign_told(truth(ids))), abs=1e-3)
    assert scores(corrected) != pytest.approx(scores(campaign_told(wrong)), abs=0.05)
    corrected.withdraw(ids)
    assert scores(corrected) == pytest.approx(scores(campaign_told()), abs=1e-3)
    assert budget(corrected) == (20, 0, 0)
    history = corrected.answers().query("id == @ids[0]")
    assert history["action"].tolist() == ["label", "label", "withdrawal"]
    assert history["label"].tolist()[:2] == [wrong[ids[0]], ANSWERS[ids[0]]]


def test_a_skip_costs_nothing_and_the_row_is_not_asked_again(start):
    campaign = start(TABLE[:75])
    skipped = campaign.ask().ids
    campaign.tell(dict.fromkeys(skipped))
    assert budget(campaign) == (0, 0, 0)
    (rest,) = play(campaign, ANSWERS)
    assert len({*skipped, *rest}) == 15


def test_labels_are_read_leniently_but_never_guessed(start):
    campaign = start()
    first, second, *_ = campaign.ask().ids
    with pytest.raises(InputError, match=r"'maybe' is not a label\. Use one of 'no', 'yes'"):
        campaign.tell({first: "yes", second: "maybe"})
    assert budget(campaign) == (0, 10, 0)
    campaign.tell({first: "Yes "})
    assert campaign.labels().set_index("id").loc[first, "label"] == "yes"


def test_a_group_of_one_row_is_reported_but_does_not_steer(start):
    campaign = start(TABLE.assign(sex=TABLE["sex"].where(TABLE.index != 200, "X")))
    status = campaign.status()
    lone = next(group for group in status["groups"] if group["name"] == "X")
    low, high = lone["rates"]["selection_rate"]["interval"]
    assert high - low > 0.75
    assert not lone["steers"]
    assert any("'X'" in note and "does not steer" in note for note in status["notes"])


def test_empty_sensitive_cells_are_a_group(start):
    groups = start(TABLE.assign(sex=TABLE["sex"].where(TABLE.index < 270))).status()["groups"]
    assert {group["name"]: group["rows"] for group in groups}["unknown"] == 30


def test_prediction_copes_with_new_values_and_column_orders(start):
    model, rows = start().model, people(20, seed=5)
    assert set(model.predict(rows.assign(job="astronaut", skill=None))) <= {"yes", "no"}
    assert (
        model.predict_with_scores(rows[rows.columns[::-1]])[1].tolist() == model.predict_with_scores(rows)[1].tolist()
    )
    with pytest.raises(InputError, match="skill"):
        model.predict(rows.drop(columns="skill"))


def test_unique_text_is_left_out_and_the_status_says_so(start):
    campaign = start(TABLE.assign(email=[f"person{row}@example.org" for row in range(len(TABLE))]))
    assert list(campaign.status()["left_out"]) == ["email"]
    assert campaign.model.encoder.width == start().model.encoder.width


def test_a_repeated_id_is_refused_by_name(start):
    with pytest.raises(InputError, match="0-0007"):
        start(pd.concat([TABLE, TABLE[7:8]]))
    campaign = start()
    with pytest.raises(InputError, match="0-0007"):
        campaign.add_rows(TABLE[7:8])
    assert campaign.status()["rows"]["unlabeled"] == 240


def test_votes_that_nobody_can_give_do_not_hold_a_campaign_open(start):
    campaign = start(TABLE[:62], votes=2)
    for name, label in (("ann", "yes"), ("bob", "no")):
        campaign.tell(dict.fromkeys(campaign.ask(name).ids, label), name)
    assert campaign.ask("ann") is None


def test_a_want_that_crosses_with_its_batch_brings_no_second_batch(start):
    campaign = start(clock=Clock())
    batch = campaign.ask("ann")
    campaign._journal.record(requests.batch_request("ann", Clock.now, Clock.now + 80))
    campaign.tell(truth(batch.ids), "ann")
    assert budget(campaign) == (10, 0, 0)


def test_a_labelers_next_batch_waits_for_labels_sent_under_another_name(start):
    campaign = start()
    campaign.tell(truth(campaign.ask("ann").ids))
    assert (
        campaign._journal.ledger.revisions.by_labeler["ann"]
        == campaign._journal.ledger.revision
        > campaign._journal.trained().revision
    )
