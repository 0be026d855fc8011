"""Real responses hold to the OpenAPI document."""

import pytest
import schemathesis

from tests.people import SETTINGS, hide, people, play
from tests.running import TOKEN

TABLE, ANSWERS = hide(people())


@pytest.fixture(scope="module")
def document(service):
    return service.http("GET", "/openapi.json").json()


def test_responses_and_errors_match_their_schemas(service, document):
    schema, campaign = schemathesis.openapi.from_dict(document), service.client.create(TABLE, **SETTINGS, budget=90)

    def check(method, path, status=200, **parts):
        operation = schema[path][method]
        case = operation.Case(path_parameters={"campaign_id": campaign.id} if "{" in path else {}, **parts)
        response = case.call(base_url=service.url, headers={"Authorization": f"Bearer {TOKEN}"})
        assert response.status_code == status, (path, response.text)
        operation.validate_response(response, case=case)

    own = "/v1/campaigns/{campaign_id}"
    check("GET", own)
    play(campaign, ANSWERS, 3)
    check("POST", f"{own}/keys", 201, body={"labeler": "ann"})
    for path in ("", "/batch", "/history", "/models", "/keys", "/connections", "/labelers"):
        check("GET", own + path)
    for path in ("/v1/campaigns", "/v1/tables", "/v1/monitors", "/readyz"):
        check("GET", path)
    check("POST", f"{own}/predictions", body={"rows": people(2).to_dict("records")})
    check("POST", f"{own}/labels", 202, body={"labels": [{"id": TABLE["id"][100], "label": "no"}]})
    check("POST", f"{own}/labels", 422, body={"labels": [{"id": "nobody", "label": "no"}]})
    audited = {"table": service.client.upload(people()), "prediction": "hired", "positive": "yes", "sensitive": ["sex"]}
    check("POST", "/v1/audits", body=audited)


def test_every_response_with_a_body_is_described(document):
    undescribed = [
        (method, path)
        for path, item in document["paths"].items()
        for method, operation in item.items()
        if method != "parameters"
        for status, response in operation["responses"].items()
        if status in ("200", "201", "202") and "content" not in response
    ]
    assert undescribed == [("post", "/v1/campaigns/{campaign_id}/connections/{connection_id}/retry")]  # it has none
