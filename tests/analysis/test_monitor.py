import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairloop
from benchmarks.monitor_alerts import Traffic
from fairloop import InputError
from fairloop.analysis.monitor.state import MonitorState
from fairloop.analysis.monitor.views import summary
from fairloop.analysis.monitor.watch import Watch
from fairloop.api.monitor import Monitor
from fairloop.fairness.goal import Goal
from fairloop.formats import json_bytes
from fairloop.report.monitor import monitor_summary
from tests.people import people, play

PLAIN = {"sensitive": "group", "positive": 1}
HIRING = {"sensitive": "sex", "positive": "yes", "label": "hired"}


def decided(rows, seed, by="network"):
    """Rows as production would post them: by network the decisions are unfair, and by skill they are fair."""
    table = people(rows, seed)
    return table.drop(columns="hired").assign(decision=np.where(table[by] > 0, "yes", "no")), table.set_index("id")[
        "hired"
    ]


def changes(receipt):
    return [(alert["kind"], alert["state"]) for alert in receipt["alerts"]]


@given(st.lists(st.tuples(st.integers(0, 59), st.sampled_from([0, 1, None, "post"])), max_size=150))
def test_windows_equal_a_recount_after_any_repeats_and_corrections(steps):
    monitor, posted, outcomes = Monitor(**PLAIN, window=20), {}, {}
    for row in [*range(30), *(row for row, what in steps if what == "post")]:
        posted.setdefault(row, {"id": row, "group": "ab"[row % 2], "decision": int(row % 3 == 0)})
    order = list(posted.values())
    assert monitor.record(order[:25] + order[:5])["duplicates"] == 5
    assert monitor.record(order[10:])["accepted"] == len(order) - 25
    for row, outcome in (step for step in steps if step[1] != "post"):
        assert monitor.outcomes({row: outcome})["unknown"] == (row not in posted)
        outcomes[row] = outcome
    frame = pd.DataFrame(order).assign(outcome=lambda rows: rows["id"].map(outcomes))
    status = monitor.status()
    assert status["outcomes"] == frame["outcome"].notna().sum()
    for window, start in zip(status["windows"], range(0, len(frame), 20), strict=True):
        rows = frame[start : start + 20]
        known = rows.dropna()
        assert window["fairness"]["gap"] == fairloop.gap(None, rows["decision"], groups=rows["group"])
        assert window["outcomes"] == len(known)
        assert window["accuracy"] == ((known["decision"] == known["outcome"]).mean() if len(known) else None)


@pytest.mark.parametrize("metric", ["demographic_parity", "equal_opportunity"])
def test_a_rise_alerts_once_and_clears_once(metric):
    traffic = Traffic([0.5, 0.5], metric, window=2000, seed=0)
    seen = [traffic.send(gap) for gap in [0.05] * 6 + [0.15] * 5 + [0.0] * 5]
    assert [alert["state"] for alerts in seen for alert in alerts] == ["open", "cleared"]
    raised, cleared = np.flatnonzero(list(map(len, seen)))
    assert raised in (6, 7)
    assert cleared in (11, 12, 13)
    assert traffic.monitor.status()["open_alerts"] == 0


def test_windows_at_the_limit_rarely_alert_even_when_their_gap_is_over_it():
    traffic = Traffic([0.5, 0.5], "demographic_parity", window=300, seed=1)
    raised = sum(alert["state"] == "open" for _ in range(500) for alert in traffic.send(0.05))
    assert raised < 5
    status = traffic.monitor.status()
    assert np.mean([window["fairness"]["gap"] > 0.05 for window in status["windows"]]) > 0.35
    assert "too few" in status["notes"][0]


def test_a_tiny_group_raises_no_alert_and_is_not_named_in_one():
    monitor = Monitor(**HIRING, window=500)
    for seed, by, expected in ((0, "skill", []), (1, "network", [("gap", "open")])):
        rows = decided(500, seed, by)[0]
        rows.loc[0, ["sex", "decision"]] = None, "yes"
        assert changes(receipt := monitor.record(rows)) == expected
    assert "unknown" not in receipt["alerts"][0]["message"]
    assert "unknown" in [group["name"] for group in monitor.status()["windows"][0]["groups"]]


def test_drift_is_the_total_variation_and_names_its_column():
    pool = people(3000, 7)
    monitor = Monitor(pool, **HIRING, window=1000)
    rows = decided(1000, 0, "skill")[0]
    assert changes(monitor.record(rows)) == []
    apart = (rows["job"].value_counts(normalize=True) - pool["job"].value_counts(normalize=True)).abs().sum() / 2
    assert monitor.status()["windows"][0]["drift"]["columns"]["job"] == pytest.approx(apart)
    (alert,) = monitor.record(decided(1000, 1, "skill")[0].eval("network = network + 2"))["alerts"]
    assert (alert["kind"], "'network'" in alert["message"]) == ("drift", True)
    assert changes(monitor.record(decided(2000, 2, "skill")[0])) == [("drift", "cleared")]


def test_late_outcomes_raise_an_accuracy_alert():
    monitor = Monitor(**HIRING, window=300, min_accuracy=0.9)
    rows, outcomes = decided(900, 0, "skill")
    monitor.record(rows)
    assert changes(monitor.outcomes(outcomes[:299])) == []
    assert changes(monitor.outcomes(outcomes[:300])) == [("accuracy", "open")]


def test_memory_is_bounded():
    monitor = Monitor(people(100), **HIRING, window=20, keep_rows=250)
    sizes = []
    for seed in range(3):
        rows = decided(2010, seed, "skill")[0]
        for start in range(0, 2010, 201):
            monitor.record(rows[start : start + 201])
        sizes.append(len(json_bytes(monitor._state)))
        assert 250 <= len(monitor.rows()) == len(monitor._marks) < 270
    assert sizes[2] < 1.05 * sizes[0]
    assert len(monitor.status()["windows"]) <= 100
    assert monitor.outcomes({"0-0000": "yes", "2-2009": "yes"})["unknown_ids"] == ["0-0000"]
    with pytest.raises(InputError, match="at most 250 rows"):
        monitor.record(rows)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"decision": 0.7}, "probability"),
        ({"decision": "maybe"}, "row 2 is 'maybe', but the classes are 0, 1"),
        ({"decision": None}, "Row 2 has no decision"),
        ({"id": " "}, "Row 2 has no id"),
        ({"outcome": 3}, "'outcome' in row 2"),
        ({"note": "x" * 20_000}, "over 10,000 bytes"),
        ({"note": {"a": 1}}, "flat rows"),
    ],
)
def test_a_bad_post_stores_nothing(row, message):
    monitor, good = Monitor(**PLAIN), {"id": "a", "group": "g", "decision": 1}
    with pytest.raises(InputError, match=message):
        monitor.record([good, good | {"id": "b"} | row])
    assert monitor.status()["decisions"] == 0


def test_a_campaign_takes_old_outcomes_as_seeds_and_the_newer_rows_as_its_pool():
    monitor = Monitor(**HIRING)
    rows, outcomes = decided(400, 0)
    monitor.record(rows)
    monitor.outcomes(outcomes[::2])
    campaign = monitor.campaign(budget=20, strategy="entropy")
    assert campaign.training_set()["id"].tolist() == rows["id"][:200:2].tolist()
    assert "decision" not in campaign.training_set()
    assert campaign.status()["rows"]["unlabeled"] == 200
    assert {*np.concatenate(play(campaign, outcomes))} <= {*rows["id"][200:]}


def test_alerts_that_were_open_in_format_1_clear_when_their_causes_recover():
    monitor = Monitor(people(2000).drop(columns="hired"), **HIRING, window=400)
    unfair = decided(400, 1)[0].assign(job="pilot")
    assert changes(monitor.record(unfair)) == [("gap", "open"), ("drift", "open")]
    stored = json.loads(json_bytes(before := monitor._state))
    gap, drift = stored.pop("causes").values()
    for alert in stored["alerts"]:
        del alert["measure"]
    stored["alerts"][0]["subject"] = [gap["name"], *gap["places"]]
    stored["alerts"][1]["subject"] = [drift["name"], drift["places"]]
    monitor._state = MonitorState.from_json(stored | {"format": 1})
    assert monitor._state == before
    assert changes(monitor.record(decided(800, 2, "skill")[0])) == [("gap", "cleared"), ("drift", "cleared")]


def post(monitor, size=1000, **rates):
    """`size` decisions for each group, with exactly its rate of yeses."""
    start = monitor.status()["decisions"]
    rows = pd.DataFrame(
        {"group": np.repeat(list(rates), size), "decision": (np.arange(size) < np.c_[[*rates.values()]] * size).ravel()}
    )
    return changes(monitor.record(rows.assign(id=start + rows.index)))


def test_the_state_is_ok_only_when_the_interval_is_within_the_limit():
    monitor = Monitor(**PLAIN, window=400)
    states = [monitor.status()["state"]]
    for rate in [0.5] * 6 + [0.62]:
        post(monitor, 200, a=0.5, b=rate)
        states.append(monitor.status()["state"])
    assert states == ["collecting", *["undecided"] * 4, "ok", "ok", "undecided"]


def test_a_gap_just_over_the_limit_is_seldom_called_met():
    traffic = Traffic([0.5, 0.5], "demographic_parity", window=2000, seed=2)
    met = 0
    for _ in range(60):
        traffic.send(0.051)
        met += summary(traffic.monitor._watch, traffic.monitor._state)["verdict"] == "met"
    assert met <= 0.05 * 60


def test_a_group_with_no_outcomes_is_named_as_the_reason_that_it_cannot_tell():
    monitor = Monitor(**PLAIN, metric="equal_opportunity", window=1000)
    post(monitor, a=0.5, b=0.5)
    monitor.outcomes(dict.fromkeys(range(1000), 1))
    status = monitor.status()
    assert (status["state"], status["verdict"]) == ("undecided", "not enough evidence")
    assert "No outcome has come for 'b'" in status["verdict_reason"]
    assert not [note for note in status["notes"] if "`window`" in note]
    assert monitor_summary(status)[0].blocks[0].headline == "Cannot tell"


def test_outcomes_for_the_approved_alone_are_never_ok():
    monitor = Monitor(**PLAIN, metric="equal_opportunity", window=1000)
    post(monitor, a=0.5, b=0.5)
    monitor.outcomes(dict.fromkeys([*range(500), *range(1000, 1500)], 1))
    assert monitor.status()["state"] == "undecided"
    assert "100% of positive decisions but 0%" in monitor.status()["verdict_reason"]


def test_an_open_alert_gives_the_rates_of_now_after_the_gap_reverses_and_closes():
    monitor = Monitor(**PLAIN, window=2000)
    assert post(monitor, a=0.3, b=0.6) == [("gap", "open")]
    for a, b in ((0.7, 0.2), (0.7, 0.2), (0.51, 0.5)):
        assert post(monitor, a=a, b=b) == []
        banner = monitor_summary(monitor.status())[0].blocks[0].detail
        assert f"is {a:.3f} for 'a' and {b:.3f} for 'b'" in banner
        assert "clears when, over 2 windows, the gap is at most 0.05" in banner
    assert "was 0.600 for 'b'" in monitor.status()["alerts"][0]["message"]
    assert post(monitor, a=0.5, b=0.5) == [("gap", "cleared")]
    assert (monitor.status()["state"], monitor.status()["alerts"][0]["now"]) == ("ok", None)


def test_unknown_and_tiny_groups_are_shown_and_not_compared():
    monitor = Monitor(**PLAIN, window=9003)
    post(monitor, 3, c=0)
    assert post(monitor, 3000, a=0.5, b=0.5, NA=1) == []
    status = monitor.status()
    assert (status["state"], status["fairness"]["ratio"], status["windows"][0]["fairness"]["gap"]) == ("ok", 1, 0)
    assert all(part in status["verdict_reason"] for part in ("unknown for 3,000", "'c'"))
    nobody = Monitor(**PLAIN, window=20)
    post(nobody, 20, NA=0.5)
    assert nobody.status()["state"] == "undecided"


def test_rare_positives_alert_by_their_ratio_unless_only_a_gap_was_asked_for():
    monitor, by_gap = Monitor(**PLAIN, window=4000), Monitor(**PLAIN, window=4000, max_gap=0.05)
    assert [post(each, 2000, a=0.01, b=0.04) for each in (monitor, by_gap)] == [[("gap", "open")], []]
    assert monitor.status()["alerts"][0].items() >= {"measure": "ratio", "value": 0.25, "limit": 0.8}.items()
    assert by_gap.status()["fairness"]["ratio"] == 0.25
    assert [post(monitor, 2000, a=rate, b=0.04) for rate in (0.028, 0.028, 0.04)] == [[], [], [("gap", "cleared")]]


def test_a_format_1_monitor_gets_no_ratio_and_no_new_alerts():
    stored = Monitor(**PLAIN)._watch.to_json() | {"format": 1}
    for name in ("score", "min_ratio", "intersect", "selection_rate", "cutoff"):
        del stored["settings"][name]
    assert Watch.from_json(stored).goal == Goal()


@pytest.mark.parametrize(("intersect", "alerts"), [(True, [("gap", "open")]), (False, [])])
def test_intersect_says_whether_pairings_are_compared(intersect, alerts):
    monitor = Monitor(sensitive=["x", "y"], positive=1, window=400, intersect=intersect)
    x, y = np.arange(400) % 2, np.arange(400) // 200
    assert changes(monitor.record({"id": range(400), "x": x, "y": y, "decision": x ^ y})) == alerts
    monitor.record({"id": range(400, 800), "x": x, "y": y, "decision": y})
    assert monitor.status()["open_alerts"] == 1
    assert monitor.record({"id": range(800, 1600), "x": [*x, *x], "y": [*y, *y], "decision": [1] * 800})["alerts"]


def test_a_quota_a_cutoff_and_false_positives_have_their_alerts():
    quota = Monitor(**PLAIN, window=2000, selection_rate=0.1)
    assert [post(quota, a=rate, b=rate) for rate in (0.11, 0.2)] == [[], [("selection_rate", "open")]]
    rows = {"id": range(400), "group": ["a", "b"] * 200, "decision": [1] * 200 + [0] * 200}
    rows["outcome"] = [1] * 140 + [0] * 260  # a yes is right 7 times in 10
    alerts = [changes(Monitor(**PLAIN, window=400, cutoff=cutoff).record(rows)) for cutoff in (0.5, 0.9)]
    assert alerts == [[], [("worth", "open")]]
    wrong = Monitor(**PLAIN, window=400, metric="false_positive_rate")
    assert changes(wrong.record(rows | {"decision": [1, 0] * 200})) == [("gap", "open")]


@pytest.mark.parametrize("verify", [False, True])
@pytest.mark.parametrize("pool", [None, people(200, 5)], ids=["no pool", "pool"])
def test_labelers_see_no_score_or_decision_under_any_name(pool, verify):
    monitor, rows = Monitor(pool, **HIRING), people(600).drop(columns="hired")
    output = rows["skill"] + np.random.default_rng(0).normal(size=600)
    monitor.record(
        rows.assign(decision=np.where(output > 0, "yes", "no"), out=output, score=0.5, old_score=rows["skill"])
    )
    campaign = monitor.campaign(budget=20, verify=verify, metric="equal_opportunity")
    assert {name for item in campaign.ask().items for name in item["data"]} == {"skill", "network", "job"}
    assert campaign.status()["settings"]["prediction"] == ("decision" if verify else None)


def test_the_named_columns_alone_start_a_campaign_that_verifies():
    monitor, (rows, outcomes) = Monitor(**HIRING, metric="equal_opportunity"), decided(2000, 0)
    monitor.record(rows[["id", "sex", "decision"]])
    play(campaign := monitor.campaign(budget=400, batch_size=100), outcomes)
    assert campaign.status()["verdict"] == "not met"
    with pytest.raises(InputError, match="no features"):
        monitor.campaign(budget=10, verify=False)


def test_a_default_column_name_gives_way_to_the_users():
    assert Monitor(**PLAIN, label="decision").status()["settings"]["prediction"] == "model_decision"


def test_outcomes_may_come_as_a_table_whose_empty_cells_take_nothing_back(tmp_path):
    monitor = Monitor(sensitive="sex", positive="yes")
    monitor.record({"id": ["007", "8", "9"], "sex": ["f", "m", "m"], "decision": ["yes"] * 3})
    monitor.outcomes({"9": "yes"})
    (path := tmp_path / "outcomes.csv").write_text("ID;Outcome\n007;No\n8;Yes\n9;\n")
    assert monitor.outcomes(path)["accepted"] == 2
    assert monitor.rows()["outcome"].tolist() == ["no", "yes", "yes"]


def test_kept_numbers_come_back_as_they_were_posted():
    monitor = fairloop.Monitor(sensitive="sex", positive=1)
    amounts = {"pay": [0.1, 3e10, None], "count": [2**60 + 1, -1, 0], "kids": [1, None, 2]}
    monitor.record({"id": [1, 2, 3], "sex": ["f", "m", "f"], "decision": [0, 1, 1]} | amounts)
    monitor.record([{"id": 4, "sex": "m", "decision": 1, "pay": " 7.50"}])
    assert monitor.rows()[list(amounts)].fillna("-").to_dict("list") == {
        "pay": ["0.1", "30000000000", "", "7.50"],
        "count": [str(2**60 + 1), "-1", "0", "-"],
        "kids": ["1", "", "2", "-"],
    }


def test_a_row_of_many_short_numbers_is_not_too_long():
    row = {"id": 1, "sex": "f", "decision": 1}
    monitor = fairloop.Monitor(sensitive="sex", positive=1)
    assert monitor.record([row | {f"x{place}": 1 for place in range(1500)}])["accepted"] == 1
    with pytest.raises(fairloop.InputError, match="over 10,000 bytes"):
        monitor.record([row | {f"x{place}": 1 / 3 for place in range(1500)}])


def test_a_status_that_its_reader_changes_leaves_the_next_as_it_was():
    monitor = fairloop.Monitor(sensitive="sex", positive=1)
    monitor.record({"id": range(4), "sex": ["f", "f", "m", "m"], "decision": [0, 1, 1, 1]})
    monitor.status()["windows"][0]["fairness"].clear()
    assert monitor.status()["windows"][0]["fairness"]["gap"] == 0.5


def test_a_column_that_is_not_posted_is_named_with_its_setting():
    with pytest.raises(InputError, match="`id_column` column 'id'"):
        Monitor(sensitive="sex", positive=1).record([{"case": "a", "sex": "f", "decision": 1}])
