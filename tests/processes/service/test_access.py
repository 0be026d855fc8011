"""Who may call what, and what stays private."""

import io
import re
import stat

import pandas as pd
import pytest

from fairloop import Client
from tests.people import SETTINGS, hide, people, play
from tests.running import TOKEN

TABLE, ANSWERS = hide(people(200))
FOR_LABELERS = {("GET", "batch"), ("POST", "labels"), ("POST", "withdrawals")}


@pytest.fixture
def campaign(service):
    return service.client.create(TABLE, **SETTINGS, budget=50, strategy="falcon")


def calls(service, campaign):
    """Every call of the OpenAPI document that does not say that it is open."""
    for path, item in service.http("GET", "/openapi.json").json()["paths"].items():
        filled = re.sub(r"\{\w+\}", "1", path.replace("{campaign_id}", campaign.id))
        yield from (
            (method.upper(), filled)
            for method, call in item.items()
            if method != "parameters" and call.get("security") != []
        )


@pytest.mark.parametrize("token", [None, "wrong", TOKEN[:-1], "é", f"flk_{'0' * 32}_x"])
def test_nothing_but_health_checks_is_open(service, campaign, token):
    for method, path in [*calls(service, campaign), ("GET", "/openapi.json"), ("GET", "/v1/nothing")]:
        response = service.http(method, path, token=token)
        assert response.status == 401, (method, path)
        assert response.headers["WWW-Authenticate"].startswith("Bearer")
    assert [service.http("GET", path, token=token).status for path in ("/healthz", "/readyz")] == [200, 200]


def test_a_key_reaches_only_batches_and_labels_in_its_own_campaign(service, campaign):
    key, other = campaign.create_key("ann"), service.client.create(TABLE, **SETTINGS, budget=5)
    for method, path in calls(service, campaign):
        if path == "/v1/labeler":  # tells a key whose it is
            continue
        if (method, path.removeprefix(campaign.path("/"))) not in FOR_LABELERS:
            assert service.http(method, path, token=key).status == 403, (method, path)
    assert {service.http(method, other.path(f"/{rest}"), token=key).status for method, rest in FOR_LABELERS} == {403}
    assert service.http("GET", other.path("/batch"), token=key.replace(campaign.id, other.id)).status == 401


def test_a_key_speaks_for_its_own_labeler_and_rows(service, campaign):
    key = campaign.create_key("ann")
    ann = Client(service.url, key, campaign.id)
    mine, theirs = ann.ask(), campaign.ask("bob").ids
    assert {name for item in mine.items for name in item["data"]} == {"skill", "network", "job"}
    campaign.tell({theirs[0]: "yes"}, "bob")
    assert service.http("GET", campaign.path("/batch?labeler=bob"), token=key).status == 403
    for path, body in [
        ("/labels", {"labels": [{"id": theirs[1], "label": "no"}]}),
        ("/labels", {"labels": [{"id": TABLE["id"][0], "label": "no"}]}),
        ("/labels", {"labels": [{"id": "no such row", "label": "no"}]}),
        ("/withdrawals", {"ids": theirs[:1]}),
    ]:
        assert "not sent to you" in service.http("POST", campaign.path(path), token=key, json=body).json()["detail"]
        assert service.http("POST", campaign.path(path), token=key, json=body | {"labeler": "bob"}).status == 403
    ann.tell({mine.ids[0]: "no"})
    answers = pd.read_csv(io.BytesIO(campaign.download("answers")))
    assert answers[["id", "labeler"]].to_numpy().tolist() == [[theirs[0], "bob"], [mine.ids[0], "ann"]]


def test_a_revoked_key_stops_working_and_no_key_is_stored(service, campaign):
    keys = {name: campaign.create_key(name) for name in ("ann", "bob")}
    listed = {key["labeler"]: key["id"] for key in campaign.keys()}  # noqa: SIM118
    campaign.revoke_key(listed["ann"])
    assert [service.http("GET", campaign.path("/batch"), token=key).status for key in keys.values()] == [401, 200]
    assert [key["labeler"] for key in campaign.keys()] == ["bob"]  # noqa: SIM118
    written = b"".join(path.read_bytes() for path in (service.folder / "redis").rglob("*.aof"))
    assert listed["bob"].encode() in written
    assert keys["bob"][-30:].encode() not in written


def test_files_are_private_and_logs_hold_no_secret_or_row(service):
    campaign = service.client.create(TABLE.assign(job="a-private-value"), **SETTINGS, budget=20)
    key = campaign.create_key("ann")
    play(campaign, ANSWERS)
    service.http("POST", campaign.path("/predictions"), json={"rows": [{"skill": "a-private-value"}]})
    service.http("POST", "/v1/tables", body=b'a,b\n"a-private-value",1,2,3\n\xff\x00')
    assert campaign.id in service.log
    assert not [secret for secret in (TOKEN, key, "a-private-value") if secret in service.log]
    paths = [service.folder, *service.folder.rglob("*")]
    assert [path for path in paths if path.exists() and stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_markup_and_formulas_stay_text_in_exports(service):
    campaign = service.client.create(TABLE.assign(job=["=1+1", "<script>"] * 100), **SETTINGS, budget=10)
    batch = campaign.ask("=cmd")
    assert {item["data"]["job"] for item in batch.items} <= {"=1+1", "<script>"}
    campaign.tell(dict.fromkeys(batch.ids, "no"), "=cmd")
    exports = {name: pd.read_csv(io.BytesIO(campaign.download(name))) for name in ("training-set", "labels", "answers")}
    assert set(exports["training-set"]["job"]) == {"'=1+1", "<script>"}
    assert set(exports["labels"]["labeler"].dropna()) == set(exports["answers"]["labeler"]) == {"'=cmd"}
