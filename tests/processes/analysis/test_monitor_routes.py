"""Monitors in a real service."""

import io
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
from prometheus_client.parser import text_string_to_metric_families
from standardwebhooks import Webhook

from fairloop.api.monitor import Monitor
from tests.analysis.test_monitor import HIRING, changes, decided
from tests.people import SETTINGS, hide, people, play
from tests.running import eventually
from tests.vendors.receiver import receiving


def samples(service, monitor_id):
    families = text_string_to_metric_families(service.http("GET", "/metrics").data.decode())
    found = (sample for family in families for sample in family.samples if sample.labels.get("monitor") == monitor_id)
    return {
        (sample.name.removeprefix("fairloop_monitor_"), sample.labels.get("kind")): sample.value for sample in found
    }


def test_the_loop_closes_over_http(service):
    client = service.client
    origin = client.create(hide(people(500))[0], **SETTINGS, budget=50, strategy="entropy", batch_size=7)
    with receiving() as receiver:
        body = {"campaign": origin.id, "window": 400, "keep_rows": 800, "webhook_url": receiver.url}
        monitor = client.call("POST", "/v1/monitors", json=body)
        path = f"/v1/monitors/{monitor['id']}"
        rows, outcomes = decided(1200, 1)
        for part in (rows[:600], rows[600:], rows[600:]):
            client.call("POST", f"{path}/decisions", json={"rows": part.to_dict("records")})
        late = [{"id": name, "outcome": value} for name, value in outcomes[390:500].items()]
        assert client.call("POST", f"{path}/outcomes", json={"outcomes": late})["unknown"] == 10
        assert samples(service, monitor["id"]).items() >= {("alert", "gap"): 1, ("decisions_total", None): 1200}.items()

        started = [client.call("POST", f"{path}/alerts/1/campaign", json={"budget": 14}) for _ in range(2)]
        assert started[0]["id"] == started[1]["id"] == client.call("GET", path)["alerts"][0]["campaign"]
        assert (started[0]["rows"]["training"], started[0]["rows"]["unlabeled"]) == (100, 400)
        assert list(map(len, play(client.campaign(started[0]["id"]), outcomes))) == [7, 7]

        client.call("POST", f"{path}/decisions", json={"rows": decided(800, 2, "skill")[0].to_dict("records")})
        eventually(lambda: client.call("GET", path)["webhook"]["delivered"] == 2)
    events = [Webhook(monitor["webhook_secret"]).verify(body, headers) for headers, body in receiver.received]
    assert [event["type"] for event in events] == ["monitor.alert.raised", "monitor.alert.cleared"]
    assert samples(service, monitor["id"]).items() >= {("alert", "gap"): 0, ("alerts_raised_total", "gap"): 1}.items()
    assert monitor["webhook_secret"] not in service.http("GET", path).data.decode() + service.log
    assert len(pd.read_csv(io.BytesIO(service.http("GET", f"{path}/rows").data))) == 800
    assert service.http("POST", f"{path}/alerts/9/campaign", json={"budget": 5}).status == 404
    assert [service.http(verb, path).status for verb in ("DELETE", "GET", "DELETE")] == [204, 404, 404]


def test_posts_at_once_count_as_in_the_library(service):
    client, local = service.client, Monitor(**HIRING)
    path = "/v1/monitors/" + client.call("POST", "/v1/monitors", json=HIRING)["id"]
    rows, _ = decided(200, 0)
    local.record(rows)
    posts = [{"rows": rows[start : start + 20].to_dict("records")} for start in range(0, 200, 10)]
    with ThreadPoolExecutor(6) as threads:
        receipts = list(threads.map(lambda body: client.call("POST", f"{path}/decisions", json=body), posts))
    assert sum(receipt["accepted"] for receipt in receipts) == 200
    assert client.call("GET", path)["windows"][0]["groups"] == local.status()["windows"][0]["groups"]
    for part, body in (
        ("decisions", {"rows": []}),
        ("decisions", {"rows": [1]}),
        ("decisions", {"rows": [{"id": 1, "decision": "yes"}]}),
        ("outcomes", {"outcomes": [{"id": "0-0000"}]}),
        ("outcomes", {"outcomes": [{"id": "0-0000", "outcome": ["yes"]}]}),
    ):
        assert service.http("POST", f"{path}/{part}", json=body).status == 422
    for body in ({"campaign": "none"}, HIRING | {"positive": "hire"}, HIRING | {"webhook_url": "mail"}, {}):
        assert service.http("POST", "/v1/monitors", json=body).status == 422


def alerting(client, body, rows):
    monitor = client.call("POST", "/v1/monitors", json=body | {"window": 400})
    path = f"/v1/monitors/{monitor['id']}"
    rows = rows.rename(columns={"decision": monitor["settings"]["prediction"]})
    return path, changes(client.call("POST", f"{path}/decisions", json={"rows": rows.to_dict("records")}))


def test_no_two_campaigns_get_the_same_rows_and_none_gets_extra_columns(service):
    client, table = service.client, hide(people(500))[0].rename(columns={"hired": "decision"})
    origin = client.create(table, **SETTINGS | {"label": "decision"}, budget=50, strategy="entropy")
    path, raised = alerting(client, {"campaign": origin.id}, decided(400, 1)[0].assign(job="pilot", risk=range(400)))
    assert raised == [("gap", "open"), ("drift", "open")]
    first, second = (client.call("POST", f"{path}/alerts/{alert}/campaign", json={"budget": 20}) for alert in (1, 2))
    assert first["id"] == second["id"]
    assert service.http("POST", f"{path}/alerts/2/campaign", json={"budget": 30}).status == 409
    assert set(client.campaign(first["id"]).ask().items[0]["data"]) == {"skill", "network", "job"}

    for rows in (decided(800, 2, "skill")[0].assign(decision="no"), decided(400, 3)[0]):
        records = rows.rename(columns={"decision": "model_decision"}).to_dict("records")
        client.call("POST", f"{path}/decisions", json={"rows": records})
    later = client.call("POST", f"{path}/alerts/3/campaign", json={"budget": 20})
    assert later["rows"]["unlabeled"] == 1200

    for deleted in (origin.id, first["id"]):
        client.campaign(deleted).delete()
    status = client.call("GET", path)
    assert [status["campaign"], *(alert["campaign"] for alert in status["alerts"])] == [None, None, None, later["id"]]


def test_an_alert_starts_a_campaign_that_verifies_even_from_the_named_columns_alone(service):
    client, (rows, outcomes) = service.client, decided(400, 1)
    origin = client.create(hide(people(500))[0], **SETTINGS, budget=50)
    harmless = ["skill", "job"]  # `network` gives the decision away
    for posted, body, shown in ((rows, {"verify": True}, harmless), (rows[["id", "sex", "decision"]], {}, [])):
        path, _ = alerting(client, {"campaign": origin.id}, posted)
        body |= {"budget": 200, "batch_size": 100, "metric": "equal_opportunity"}
        campaign = client.campaign(client.call("POST", f"{path}/alerts/1/campaign", json=body)["id"])
        assert list(campaign.ask().items[0]["data"]) == shown
        play(campaign, outcomes)
        assert campaign.status()["verdict"] == "not met"
