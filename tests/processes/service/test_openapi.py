"""Real responses hold to the OpenAPI document, and a client that is generated from it works."""

import importlib
import io
import json
import re
import subprocess
import sys

import orjson
import pytest
import schemathesis
from schemathesis.specs.openapi import checks

from fairloop.tables.write import FORMATS
from tests.analysis.test_monitor import HIRING, decided
from tests.people import SETTINGS, hide, people, play
from tests.processes.vendors.test_webhooks import SECRET, signed
from tests.running import TOKEN, eventually
from tests.vendors.paid_edition import PaidEdition
from tests.vendors.receiver import receiving

TABLE, ANSWERS = hide(people(300))
CONFORMANCE = [checks.status_code_conformance, checks.content_type_conformance, checks.response_schema_conformance]
OWN, MONITOR = "/v1/campaigns/{campaign_id}", "/v1/monitors/{monitor_id}"


@pytest.fixture(scope="module")
def document(service):
    return service.http("GET", "/openapi.json").json()


def operations(document):
    for path, item in document["paths"].items():
        yield from ((method.upper(), path, each) for method, each in item.items() if method != "parameters")


class Tour:
    """Calls whose responses schemathesis checks. `ids` fill the paths, and `left` has had no success yet."""

    def __init__(self, service, document):
        self.service, self.schema, self.ids = service, schemathesis.openapi.from_dict(document), {}
        self.left = {(method, path): each for method, path, each in operations(document)}

    def call(self, method, path, body=None, *, token=TOKEN, headers=None, fails=False, **query):
        parts = {"path_parameters": {name: self.ids.get(name, 1) for name in re.findall(r"{(\w+)}", path)}}
        if body is not None:
            parts |= {
                "body": body,
                "media_type": f"application/{'octet-stream' if isinstance(body, bytes) else 'json'}",
            }
        case = self.schema[path][method].Case(query=query, **parts)
        response = case.call(base_url=self.service.url, headers={"Authorization": f"Bearer {token}"} | (headers or {}))
        case.validate_response(response, checks=CONFORMANCE)
        assert (response.status_code >= 400) == fails, (method, path, response.text)
        if not fails:
            self.left.pop((method, path), None)
        return (
            response.json()
            if response.headers.get("content-type", [""])[0].endswith("json") and response.content
            else None
        )

    def read_all(self, prefix=""):
        for method, path in list(self.left):
            if method == "GET" and path.startswith(prefix):
                self.call(method, path)


def tour_other_kinds(tour):
    """A campaign that reweighs and one that verifies, before any label and at the end."""
    table = tour.service.client.upload(TABLE.assign(decision=TABLE["skill"].gt(0).map({True: "yes", False: "no"})))
    for settings, part in (({"mitigation": "reweighing"}, "weights"), ({"prediction": "decision"}, "history")):
        body = SETTINGS | {"table": table, "budget": 10} | settings
        tour.ids["campaign_id"] = tour.call("POST", "/v1/campaigns", body)["id"]
        play(tour.service.client.campaign(tour.ids["campaign_id"]), ANSWERS)
        for path in (OWN, f"{OWN}/pack", f"{OWN}/{part}", "/v1/campaigns"):
            tour.call("GET", path)
        tour.call("GET", f"{OWN}/batch", fails=True)


def tour_a_campaign(tour):
    settings = SETTINGS | {"table": tour.service.client.upload(TABLE), "budget": 90}
    tour.ids["campaign_id"] = tour.call("POST", "/v1/campaigns", settings)["id"]
    tour.call("GET", OWN)
    play(tour.service.client.campaign(tour.ids["campaign_id"]), ANSWERS, 2)
    key = tour.call("POST", f"{OWN}/keys", {"labeler": "ann"})
    tour.ids["key_id"] = key["id"]
    tour.call("GET", "/v1/labeler", token=key["token"])
    first, second, *_ = (item["id"] for item in tour.call("GET", f"{OWN}/batch", token=key["token"])["items"])
    tour.call("POST", f"{OWN}/labels", {"labels": [{"id": first, "label": "no"}]}, token=key["token"])
    tour.call("POST", f"{OWN}/labels", {"labels": [{"id": "nobody", "label": "no"}]}, fails=True)
    tour.call("POST", f"{OWN}/label-files", f"id,label\n{second},yes\n".encode())
    tour.call("POST", f"{OWN}/withdrawals", {"ids": [first]})
    tour.call("POST", f"{OWN}/predictions", {"rows": people(2).to_dict("records")})
    tour.call("POST", f"{OWN}/rows", {"table": tour.service.client.upload(people(20, seed=5))})
    tour.call("PATCH", OWN, {"stream_rate": 0.5})
    tour.call("POST", f"{OWN}/stream", {"rows": people(5, seed=6).drop(columns="hired").to_dict("records")})
    tour.call("POST", f"{OWN}/synthetic-rows", {"count": 2})
    for file_format in FORMATS:
        tour.call("GET", f"{OWN}/labels", format=file_format)
    for part in ("bounds", "releases", "set-asides"):
        tour.call("POST", f"{OWN}/{part}", {"labeler": "ann"})
    tour.call("POST", f"{OWN}/pause")
    tour.call("GET", f"{OWN}/batch", wait=0)
    with receiving() as vendor, receiving(PaidEdition()) as studio:
        for _ in range(2):
            tour.call("POST", f"{OWN}/connections/label-studio", {"url": studio.url, "token": "t"})
            made = tour.call("POST", f"{OWN}/connections/webhook", {"url": vendor.url, "secret": SECRET})
        tour.ids["connection_id"], message = made["id"], {"type": "other"}
        headers = signed("a", json.dumps(message).encode())
        tour.call("POST", f"{OWN}/callbacks/{{connection_id}}", message, headers=headers)
        tour.call("POST", f"{OWN}/connections/{{connection_id}}/retry")
        for connection in tour.call("GET", f"{OWN}/connections")["connections"]:
            tour.ids["connection_id"] = connection["id"]
            tour.call("DELETE", f"{OWN}/connections/{{connection_id}}")
    tour.call("POST", f"{OWN}/resume")


def tour_a_monitor(tour):
    tour.ids["monitor_id"] = tour.call("POST", "/v1/monitors", HIRING | {"window": 400})["id"]
    rows, outcomes = decided(900, 1)
    tour.call("POST", f"{MONITOR}/decisions", {"rows": rows.to_dict("records")})
    late = [{"id": name, "outcome": value} for name, value in outcomes[-50:].items()]
    tour.call("POST", f"{MONITOR}/outcomes", {"outcomes": late})
    started = tour.call("POST", f"{MONITOR}/alerts/{{alert_id}}/campaign", {"budget": 14})
    with receiving() as receiver:
        tour.call("PUT", f"{MONITOR}/webhook", {"url": receiver.url})
    tour.read_all("/v1/monitors")
    tour.call("DELETE", MONITOR)
    tour.service.client.campaign(started["id"]).delete()


def test_every_operations_success_matches_the_document(service, document):
    tour = Tour(service, document)
    table = tour.ids["table_id"] = tour.call("POST", "/v1/tables", people(300).to_csv(index=False).encode())["id"]
    head = orjson.dumps(SETTINGS | {"budget": 10})
    framed = head + TABLE.to_csv(index=False).encode()
    started = tour.call("POST", "/v1/campaigns/with-table", framed, headers={"Fairloop-Json-Length": str(len(head))})
    service.client.campaign(started["id"]).delete()
    tour_other_kinds(tour)
    tour_a_campaign(tour)
    tour_a_monitor(tour)
    tour.call("POST", "/v1/audits", {"table": table, "prediction": "hired", "positive": "yes", "sensitive": ["sex"]})
    tour.call("POST", "/v1/inspections", SETTINGS | {"table": table})
    replay = SETTINGS | {"table": table, "budget": 10, "strategy": "random", "seeds": 2}
    tour.ids["simulation_id"] = tour.call("POST", "/v1/simulations", replay)["id"]
    eventually(lambda: tour.call("GET", "/v1/simulations/{simulation_id}")["state"] == "finished")
    tour.read_all()
    for method, path in sorted(tour.left, key=lambda each: -len(each[1])):
        if method == "DELETE":
            tour.call(method, path)
    assert list(tour.left) == [], "call these operations in this test"


def test_every_operations_refusals_match_the_document(service, document):
    tour = Tour(service, document)
    for method, path, operation in operations(document):
        is_json = "application/json" in operation.get("requestBody", {}).get("content", {})
        if operation.get("security") != []:
            assert tour.call(method, path, token="wrong", fails=True)["status"] == 401
        if "{" in path or is_json:
            assert str(tour.call(method, path, [] if is_json else None, fails=True)["status"]) in operation["responses"]


def test_every_operation_has_a_name_and_describes_its_bodies(document):
    names = [operation["operationId"] for *_, operation in operations(document)]
    assert len(set(names)) == len(names)
    for method, path, operation in operations(document):
        assert operation["summary"], path
        for status, response in operation["responses"].items():
            is_empty = status == "204" or (status, path.rpartition("/")[2]) == ("202", "retry")
            assert "$ref" in response or "content" in response or is_empty, (method, path, status)
    assert all(schema.get("properties") for schema in document["components"]["schemas"].values())


def test_a_generated_client_runs_a_campaign(service, document, tmp_path, monkeypatch):
    pytest.importorskip("openapi_python_client")
    (tmp_path / "openapi.json").write_text(json.dumps(document))
    (tmp_path / "config.yaml").write_text("post_hooks: []")
    options = "--path openapi.json --config config.yaml --meta none --output-path generated --fail-on-warning"
    subprocess.run(
        [sys.executable, "-m", "openapi_python_client", "generate", *options.split()], cwd=tmp_path, check=True
    )
    monkeypatch.syspath_prepend(tmp_path)
    package, models, types = (importlib.import_module(f"generated{part}") for part in ("", ".models", ".types"))

    def call(tag, name, *path, **parts):
        return importlib.import_module(f"generated.api.{tag}.{tag}_{name}").sync(*path, client=client, **parts)

    with package.AuthenticatedClient(service.url, TOKEN, timeout=90, httpx_args={"trust_env": False}) as client:
        table = call("tables", "upload", body=types.File(io.BytesIO(TABLE.to_csv(index=False).encode())))
        started = call("campaigns", "create", body=models.NewCampaign(**SETTINGS, table=table.id, budget=10))
        assert started.settings["min_ratio"] == 0.8, "no default is sent as if the user had chosen it"
        call("campaigns", "change", started.id, body=models.Settings(batch_size=8))
        call("campaigns", "change", started.id, body=models.Settings(budget=16))
        sizes = []
        while not isinstance(batch := call("labeling", "poll", started.id), models.ProblemDetails):
            if batch is not None:
                answers = [models.Answer(item.id, ANSWERS[item.id]) for item in batch.items]
                sizes.append(call("labeling", "post_labels", started.id, body=models.Labels(answers)).accepted)
        status = call("campaigns", "show", started.id)
        assert (batch.status, sizes, status.state, status.budget.spent) == (410, [8, 8], "finished", 16)
        rows = models.Rows.from_dict({"rows": people(3).to_dict("records")})
        assert len(call("results", "predict", started.id, body=rows).labels) == 3
        assert call("results", "labels", started.id).count("\n") == 1 + TABLE["hired"].count() + 16
        call("campaigns", "delete", started.id)
