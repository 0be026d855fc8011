import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairloop
from fairloop.campaign.events import StreamState
from fairloop.campaign.streaming import admit
from tests.people import SETTINGS, hide, people
from tests.running import eventually
from tests.strategies.rounds import three_classes

STREAMING = SETTINGS | {"strategy": "entropy", "budget": 500, "stream_rate": 0.1}


def started(create=fairloop.Campaign, table=people, **settings):
    return create(hide(table(500))[0], **STREAMING | {"validation": table(400, seed=1)} | settings)


def arriving(rows, seed=2, table=people):
    whole = table(rows, seed=seed)
    return whole.drop(columns="hired"), dict(zip(whole["id"], whole["hired"], strict=True))


def run(campaign, rows, answers, at_a_time=100):
    """Offer the rows, and label what is sent before more arrive. Returns the answer for each row."""
    decided = []
    for start in range(0, len(rows), at_a_time):
        decided += (ids := campaign.offer(rows[start : start + at_a_time]))
        waiting = set(ids) - {None}
        while waiting:
            batch = campaign.ask()
            assert batch.ids
            waiting -= set(batch.ids)
            campaign.tell({row_id: answers[row_id] for row_id in batch.ids})
        eventually(lambda: campaign.status()["model"]["up_to_date"])
    return decided


@given(st.sampled_from([0.01, 0.1, 0.5, 0.9, 1]), st.sampled_from([0.2, 1, 8]), st.integers(0, 99))
def test_the_rate_is_never_passed_and_mostly_used(rate, skew, seed):
    sent, state = admit(StreamState(rate), np.random.default_rng(seed).random(int(200 / rate)) ** skew, rate, 10**6)
    assert all(order + 1 <= rate * (place + 1) + 1e-9 for order, place in enumerate(sent))
    assert state.sent >= 0.75 * rate * state.seen


@pytest.mark.parametrize("strategy", ["auto", "falcon", "fal"])
def test_a_stream_runs_to_its_budget_under_a_strategy_that_steers(strategy):
    campaign = started(strategy=strategy, budget=15)
    assert len(set(run(campaign, *arriving(300))) - {None}) == 15
    assert campaign.ask() is None


@pytest.mark.parametrize("table", [people, three_classes])
def test_a_stream_sends_uncertain_rows_at_the_rate(table):
    campaign, (rows, _) = started(table=table, max_gap=1), arriving(3000, table=table)
    sent = np.array([row_id is not None for row_id in campaign.offer(rows)])
    assert 260 <= sent.sum() <= 300
    model = campaign.model
    chances = np.sort(model.predictor.predict_proba(model._encode(rows)), axis=1)
    leads = chances[:, -1] - chances[:, -2]
    assert leads[sent].mean() < leads.mean() / 3


def test_rows_are_decided_alike_one_by_one_or_together():
    rows, _ = arriving(60)
    single = started(stream_rate=0.3)
    assert [single.offer([row])[0] for row in rows.to_dict("records")] == started(stream_rate=0.3).offer(rows)


@pytest.mark.parametrize("metric", ["demographic_parity", "equal_opportunity"])
def test_a_stream_steers_to_the_goal(metric):
    (rows, answers), test, gaps = arriving(3000), people(6000, seed=3), {}
    for max_gap in (0.05, 1):
        campaign = started(metric=metric, max_gap=max_gap)
        run(campaign, rows, answers)
        decisions = campaign.model.predict(test)
        gaps[max_gap] = fairloop.gap(test["hired"], decisions, groups=test["sex"], metric=metric, positive="yes")
    assert gaps[0.05] < gaps[1] - 0.05


def test_the_pool_is_not_bought_and_the_budget_is_not_passed():
    campaign, (rows, answers) = started(budget=12), arriving(1000)
    assert campaign.ask().ids == []
    sent = set(run(campaign, rows, answers)) - {None}
    assert len(sent) == 12
    assert campaign.ask() is None
    labels = campaign.labels()
    assert set(labels["id"][labels["origin"] == "stream"]) == sent


def test_streamed_rows_never_measure_and_leave_the_sample_its_budget():
    (table, known), (rows, answers) = hide(people(500)), arriving(2000)
    campaign = fairloop.Campaign(table, **STREAMING | {"budget": 100})
    measured_on = campaign.status()["fairness"]["measured_on"]
    assert len(set(campaign.offer(rows)) - {None}) == 80
    while batch := campaign.ask():
        campaign.tell({row_id: (known | answers)[row_id] for row_id in batch.ids})
    labels = campaign.labels()
    assert labels["origin"][labels["use"] == "validation"].tolist() == ["pool"] * 20
    assert campaign.status()["fairness"]["measured_on"] == measured_on


def test_a_row_that_comes_again_is_not_added_twice():
    campaign, (rows, _) = started(stream_rate=1), arriving(5)
    assert campaign.offer(rows) == campaign.offer(rows) == rows["id"].tolist()
    assert campaign.status()["rows"]["unlabeled"] == 445


def test_with_no_id_column_sent_rows_are_numbered_on():
    campaign, (rows, _) = started(id_column=None, ignore=["id"]), arriving(200)
    decided = campaign.offer(rows)
    sent = {row_id: skill for row_id, skill in zip(decided, rows["skill"], strict=True) if row_id}
    assert list(sent) == [str(500 + place) for place in range(len(sent))]
    items = campaign.ask(size=100).items
    assert {item["id"]: item["data"]["skill"] for item in items} == sent


def test_with_no_model_yet_rows_go_at_the_rate():
    campaign = fairloop.Campaign(hide(people(200), 0)[0], **STREAMING, classes=["no", "yes"])
    assert 85 <= len(set(campaign.offer(arriving(1000)[0])) - {None}) <= 100


BAD_ROWS = {
    "skill": lambda rows: rows.drop(columns="skill"),
    "sex": lambda rows: rows.drop(columns="sex"),
    "'id'": lambda rows: rows.drop(columns="id"),
    "unique": lambda rows: rows.assign(id="same"),
    "holds numbers": lambda rows: rows.assign(skill="high"),
    "has a label already": lambda rows: rows.assign(hired="yes"),
}


def refuses_bad_rows(campaign):
    rows, _ = arriving(50)
    for cause, spoil in BAD_ROWS.items():
        with pytest.raises(fairloop.InputError, match=cause):
            campaign.offer(spoil(rows))
    assert campaign.offer(rows) == started().offer(rows)


def test_bad_rows_are_refused_and_change_nothing():
    refuses_bad_rows(started())
    with pytest.raises(fairloop.InputError, match="stream_rate"):
        started(stream_rate=None).offer(arriving(50)[0])


@pytest.mark.parametrize("strategy", ["auto", "falcon"])
def test_batches_do_not_depend_on_how_offers_are_grouped_or_on_a_reload(strategy, tmp_path):
    rows, answers = arriving(900)
    rows.loc[500:600, "sex"] = "A"  # a new group, which sorts first

    def batches(at_a_time, reload):
        campaign, found = started(strategy=strategy, stream_rate=0.3), []
        for start in range(0, len(rows), 60):
            for part in range(start, start + 60, at_a_time):
                campaign.offer(rows[part : part + at_a_time])
                if reload and part % 180 == 0:
                    campaign.status()
                    campaign.save(tmp_path / "saved.zip")
                    campaign = fairloop.Campaign.load(tmp_path / "saved.zip")
            found.append(campaign.ask().items)
            campaign.tell({item["id"]: answers[item["id"]] for item in found[-1]})
        return found, campaign.status()["groups"]

    assert batches(60, reload=False) == batches(4, reload=False) == batches(20, reload=True)


def test_a_sent_row_is_read_as_its_whole_offer_was():
    campaign = started(stream_rate=1)
    campaign.update(budget=1)
    rows = arriving(2)[0].assign(skill=["1,250", "0,5"], network="1")
    assert campaign.offer(rows) == [rows["id"][0], None]
    assert campaign.ask().items[0]["data"]["skill"] == 1.25


@pytest.mark.parametrize("strategy", ["auto", "falcon"])
def test_a_matrix_is_let_go_as_soon_as_a_longer_one_replaces_it(strategy):
    campaign, (rows, answers) = started(strategy=strategy), arriving(600)
    gc.disable()
    try:
        run(campaign, rows[:300], answers)
        earlier = weakref.ref(campaign._journal.data.matrix)
        run(campaign, rows[300:], answers)
        assert earlier() is None
    finally:
        gc.enable()


def test_a_files_rows_and_added_ones_come_back_in_order_and_as_numbers(tmp_path):
    table, answers = hide(people(300))
    table.assign(remark="kept").to_csv(path := tmp_path / "first.csv", index=False)
    campaign = fairloop.Campaign(path, **STREAMING | {"stream_rate": None, "ignore": ["remark"], "batch_size": 40})
    rows, more = arriving(300)
    campaign.add_rows(rows.astype(str).rename(columns=str.upper))
    whole, shown = pd.concat([table, rows]).set_index("id"), []
    for _ in range(5):
        shown += (batch := campaign.ask()).items
        campaign.tell({row_id: (answers | more)[row_id] for row_id in batch.ids})
    assert {item["id"][0] for item in shown[-40:]} == {"0", "2"}
    assert [item["data"] for item in shown] == whole.loc[
        [item["id"] for item in shown], ["skill", "network", "job"]
    ].to_dict("records")
    trained = campaign.training_set().set_index("id")
    assert trained["skill"].tolist() == whole["skill"][trained.index].tolist()
    assert trained["remark"].notna().tolist() == [row_id in answers for row_id in trained.index]
