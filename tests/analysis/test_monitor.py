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
from fairloop.api.monitor import Monitor
from fairloop.formats import json_bytes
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
    assert traffic.monitor.status()["state"] == "ok"


def test_windows_at_the_limit_rarely_alert_even_when_their_gap_is_over_it():
    traffic = Traffic([0.5, 0.5], "demographic_parity", window=300, seed=1)
    raised = sum(alert["state"] == "open" for _ in range(500) for alert in traffic.send(0.05))
    assert raised < 5
    status = traffic.monitor.status()
    assert np.mean([window["fairness"]["gap"] > 0.05 for window in status["windows"]]) > 0.35
    assert "too rare" in status["notes"][0]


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
    stored["alerts"][0]["subject"] = [gap["name"], *gap["places"]]
    stored["alerts"][1]["subject"] = [drift["name"], drift["places"]]
    monitor._state = MonitorState.from_json(stored | {"format": 1})
    assert monitor._state == before
    assert changes(monitor.record(decided(800, 2, "skill")[0])) == [("gap", "cleared"), ("drift", "cleared")]
