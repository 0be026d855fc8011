import pytest

import fairloop
from tests.tickets import tickets


def posted(messages, first_id):
    ids = range(first_id, first_id + len(messages))
    return {"id": list(ids), "message": messages, "region": ["north", "south"] * 500, "decision": [0, 0, 1, 1] * 250}


@pytest.mark.parametrize(
    "changed",
    [
        lambda messages: [message for message in messages if "fire" in message],
        lambda messages: [f"Der Drucker im Raum {place} ist schon wieder kaputt." for place in range(len(messages))],
    ],
    ids=["one subject", "another language"],
)
def test_a_monitor_sees_text_drift(changed):
    pool = {name: cells for name, cells in tickets(2000).items() if name != "urgent"}
    monitor = fairloop.Monitor(pool, sensitive="region", positive=1, window=1000)
    assert monitor.record(posted(tickets(1000, seed=1)["message"], 0))["alerts"] == []
    (alert,) = monitor.record(posted((changed(pool["message"]) * 9)[:1000], 1000))["alerts"]
    assert (alert["kind"], "'message'" in alert["message"]) == ("drift", True)


def test_an_audit_names_the_words_that_give_a_group_away():
    table = tickets(600) | {"other": tickets(600, seed=1)["message"]}
    (proxies,) = fairloop.audit(table, prediction="urgent", positive="yes", sensitive="region")["proxies"]
    message, other = proxies["features"]
    assert (message["name"], message["is_proxy"], other["is_proxy"], "words" in other) == (
        "message",
        True,
        False,
        False,
    )
    assert message["words"] == {"north": ["howdy", "folks"], "south": ["dear", "all"]}


def test_short_texts_are_read_once_they_are_named():
    table = tickets(600)
    table["query"] = [f"{message.split()[0]} {row}" for row, message in enumerate(table.pop("message"))]
    settings = {"prediction": "urgent", "positive": "yes", "sensitive": "region"}
    assert fairloop.audit(table, **settings)["proxies"] == []
    assert fairloop.audit(table, **settings, text="Query")["proxies"][0]["features"][0]["words"]["north"] == ["howdy"]
    monitor = fairloop.Monitor(table, **settings, text="Query", window=600)
    monitor.record(table | {"id": list(range(600))})
    assert "query" in monitor.status()["windows"][0]["drift"]["columns"]
