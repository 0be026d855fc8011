"""Bad input gets a problem that names the cause, and stores nothing."""

import os
import socket

import orjson
import pytest
import schemathesis
from hypothesis import Phase, given, settings
from schemathesis import GenerationMode

from tests.people import SETTINGS, hide, people
from tests.processes.service.test_openapi import CONFORMANCE
from tests.running import TOKEN

TABLE, _ = hide(people(200))
ROW, CSV = TABLE["id"][100], TABLE.to_csv(index=False).encode()


@pytest.fixture(scope="module")
def campaign(service):
    campaign = service.client.create(TABLE, **SETTINGS, budget=50, strategy="falcon")
    campaign.ask()
    return campaign


@pytest.fixture(scope="module")
def table_id(service):
    return service.client.upload(TABLE)


def assert_problem(response, status, words):
    assert (response.status, response.headers["Content-Type"]) == (status, "application/problem+json")
    assert response.json()["status"] == status
    assert words in response.json()["detail"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"budgett": 5}, "Did you mean 'budget'"),
        ({"budget": 0}, "`budget`"),
        ({"budget": 2.5}, "`budget`"),
        ({"batch_size": 100_001}, "100000"),
        ({"sensitive": ["gender"]}, "'gender'"),
        ({"positive": "hired"}, "'yes'"),
        ({"id_column": "job"}, "unique"),
        ({"learner": {"skops": "AAAA"}}, "`learner`"),
        ({"table": "../token"}, "No table"),
        ({"validation": "0" * 32}, "No table"),
        ({"table": None}, "`table`"),
    ],
)
def test_a_bad_campaign(service, table_id, change, words):
    before = service.client.campaigns()
    response = service.http("POST", "/v1/campaigns", json=SETTINGS | {"table": table_id, "budget": 5} | change)
    assert_problem(response, 422, words)
    assert len(service.client.campaigns()) == len(before)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("POST", "/labels", {"labels": [{"id": ROW, "label": "yes"}, {"id": "x", "label": "no"}]}, 422, "'x'"),
        ("POST", "/labels", {"labels": [{"id": ROW, "label": "maybe"}]}, 422, "'no', 'yes'"),
        ("POST", "/labels", {"labels": [{"id": ROW, "label": ["yes"]}]}, 422, "not a label"),
        (
            "POST",
            "/labels",
            {"labels": [{"id": ROW, "label": "yes"}, {"id": ROW, "label": "no"}]},
            422,
            "two different",
        ),
        ("POST", "/labels", {"labels": [{"id": ROW}]}, 422, "labels.0.label"),
        ("POST", "/labels", {"labels": [{"id": ROW, "label": "no", "sure": 1}]}, 422, "labels.0.sure"),
        ("POST", "/labels", {"labels": {ROW: "yes"}}, 422, "list"),
        ("POST", "/labels", {"labels": [0] * 100_001}, 413, "100,000"),
        ("POST", "/labels", {"labels": [], "labeler": "a\nb"}, 422, "printable"),
        ("POST", "/labels", [], 422, "`body`"),
        ("POST", "/withdrawals", {"ids": ["x"]}, 422, "No row"),
        ("GET", "/batch?wait=61", None, 422, "60"),
        ("GET", "/batch?wait=nan", None, 422, "`wait`"),
        ("GET", "/batch?size=100001", None, 422, "100000"),
        ("PATCH", "", {"budget": 5}, 422, "spent or in flight"),
        ("PATCH", "", {"metric": "error_rate"}, 422, "fixed"),
        ("PATCH", "", {}, 422, "max_gap"),
        ("POST", "/predictions", {"rows": [{"skill": 1}]}, 422, "network"),
        ("POST", "/rows", {"table": "x"}, 422, "No table"),
        ("DELETE", "/keys/x", None, 404, "no key"),
        ("GET", "0", None, 404, "No campaign"),
        ("PUT", "", None, 405, "not allowed"),
    ],
)
def test_a_bad_call(service, campaign, method, path, body, status, words):
    assert_problem(service.http(method, campaign.path(path), json=body), status, words)
    assert campaign.status()["budget"] == {"total": 50, "spent": 0, "in_flight": 10, "left": 40, "extra": 0}


@pytest.mark.parametrize("body", [b'{"labels": [', b"\xff\xfe", b"[" * 100_000], ids=["cut", "bytes", "deep"])
def test_a_body_that_is_not_json(service, campaign, body):
    response = service.http("POST", campaign.path("/labels"), body=body, headers={"Content-Type": "application/json"})
    assert_problem(response, 400, "JSON")


def test_json_that_is_sent_as_a_form_is_told_the_remedy(service, campaign):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    response = service.http("POST", campaign.path("/labels"), body=b'{"labels": []}', headers=headers)
    assert_problem(response, 415, "application/json")


@pytest.mark.parametrize("body", [b"", b"a,b\n", b"PAR1junk", b"\x1f\x8bjunk", b"PK\x03\x04junk"])
def test_an_unreadable_upload(service, body):
    before = service.client.call("GET", "/v1/tables")
    assert service.http("POST", "/v1/tables", body=body).status == 422
    assert service.client.call("GET", "/v1/tables") == before
    assert list((service.folder / "uploads").iterdir()) == []


def start_with_table(service, settings, file, length=None, **headers):
    head = settings if isinstance(settings, bytes) else orjson.dumps(SETTINGS | {"budget": 5} | settings)
    headers["Fairloop-Json-Length"] = str(len(head) if length is None else length)
    return service.http("POST", "/v1/campaigns/with-table", body=head + file, headers=headers)


@pytest.mark.parametrize(
    ("settings", "file", "length", "status", "cause"),
    [
        ({"budget": 0}, CSV, None, 422, "budget"),
        ({"sensitive": ["absent"]}, CSV, None, 422, "absent"),
        ({"table": "0" * 32}, CSV, None, 422, "no `table`"),
        ({}, b"PAR1junk", None, 422, "no rows"),
        (b"[1]", CSV, None, 422, "object of settings"),
        ({}, CSV, 9, 400, "JSON"),
        ({}, CSV, -1, 422, "Fairloop-Json-Length"),
    ],
    ids=range(7),
)
def test_a_refused_start_keeps_nothing_of_the_table_that_came_with_it(service, settings, file, length, status, cause):
    before = set((service.folder / "tables").iterdir())
    assert_problem(start_with_table(service, settings, file, length), status, cause)
    assert set((service.folder / "tables").iterdir()) <= before


def test_a_start_that_is_sent_again_stores_its_table_once(service):
    before = set((service.folder / "tables").iterdir())
    first, again = (start_with_table(service, {}, CSV, **{"Idempotency-Key": "twice"}).json()["id"] for _ in range(2))
    assert first == again
    assert len(set((service.folder / "tables").iterdir()) - before) == 1
    service.client.campaign(first).delete()
    assert set((service.folder / "tables").iterdir()) <= before


def test_an_upload_that_is_cut_short_stores_nothing(service):
    before = service.client.call("GET", "/v1/tables")
    head = f"POST /v1/tables HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 99\r\n\r\n"
    with socket.create_connection(("127.0.0.1", int(service.url.rpartition(":")[2])), timeout=60) as connection:
        connection.sendall(f"{head}a,b\n1,2\n3,4\n".encode())
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(12) == b"HTTP/1.1 400"
    assert service.client.call("GET", "/v1/tables") == before


def fuzz(service, operation, table_id, campaign_id):
    """Requests made from the OpenAPI document, valid and not, on a campaign and a table that exist."""
    answers = []

    @settings(max_examples=int(os.environ.get("FAIRLOOP_FUZZ_EXAMPLES", "8")), phases=[Phase.generate])
    @given(operation.as_strategy() | operation.as_strategy(generation_mode=GenerationMode.NEGATIVE))
    def send(case):
        if "campaign_id" in (case.path_parameters or {}):
            case.path_parameters["campaign_id"] = campaign_id
        if isinstance(case.body, dict):
            case.body = {name: value for name, value in case.body.items() if "url" not in str(name)}
            if isinstance(case.body.get("table"), str):
                case.body["table"] = table_id
        params = {"wait": 0} if case.path.endswith("/batch") else None
        response = case.call(base_url=service.url, headers={"Authorization": f"Bearer {TOKEN}"}, params=params)
        case.validate_response(response, checks=CONFORMANCE)
        answers.append((response.status_code, case.method, case.path, case.query, case.body))

    send()
    return answers


def test_no_request_made_from_the_openapi_document_brings_a_500(service, table_id):
    schema = schemathesis.openapi.from_dict(service.http("GET", "/openapi.json").json())
    service.client.call("POST", "/v1/campaigns", json=SETTINGS | {"table": table_id, "budget": 5})  # keeps the table
    body, answers, campaign_ids = SETTINGS | {"table": table_id, "budget": 50, "strategy": "falcon"}, [], []
    for operation in (found.ok() for found in schema.get_all_operations()):
        # These would have the service call made-up addresses.
        if operation.method == "get" or not ("connections" in operation.path or "webhook" in operation.path):
            campaign_ids.append(service.client.call("POST", "/v1/campaigns", json=body)["id"])
            answers += fuzz(service, operation, table_id, campaign_ids[-1])
    service.delete(campaign_ids)
    assert [answer for answer in answers if answer[0] >= 500] == []
    assert {200, 202, 404, 422} <= {answer[0] for answer in answers}
