"""The dashboard's guards and forms, over plain HTTP."""

import re

import pytest
import redis
from flask import Flask

from fairloop.broker.connection import campaign_key
from fairloop_gateway.web import BLUEPRINT
from tests.people import SETTINGS, hide, people, play
from tests.processes.web.visitor import Parsed, Visitor
from tests.running import TOKEN, eventually

PUBLIC = {"/sign-in", "/session", "/label", "/assets/<name>"}
FORM = SETTINGS | {"budget": 40, "strategy": "falcon"}


@pytest.fixture
def visitor(service):
    return Visitor(service).signed_in()


@pytest.fixture
def campaign(service):
    return service.client.create(hide(people(200))[0], **FORM)


def every_route(campaign):
    (app := Flask("routes", static_folder=None)).register_blueprint(BLUEPRINT)
    rules = [rule for rule in app.url_map.iter_rules() if rule.rule not in PUBLIC]
    assert len(rules) > 15
    for rule in rules:
        path = re.sub("<.*?>", "1", rule.rule.replace("<campaign_id>", campaign.id).replace("<name>", "labels.csv"))
        yield ("POST" if "POST" in rule.methods else "GET"), path


def error_beside(response, field):
    assert response.status == 422
    return " ".join(Parsed(re.search(rf'id="{field}-error">(.*?)</p>', response.data.decode(), re.S)[1]).texts)


def test_every_page_needs_a_session(service, campaign):
    stranger = Visitor(service)
    stranger.get("/sign-in")
    key = {"Authorization": f"Bearer {campaign.create_key('desk')}"}
    for method, path in every_route(campaign):
        response = stranger.get(path, headers=key) if method == "GET" else stranger.post(path, key)
        assert (response.status, response.headers["Location"].partition("?")[0]) == (303, "/sign-in"), path


def test_every_form_needs_the_sessions_own_csrf_token(service, visitor, campaign):
    other = Visitor(service).signed_in()
    for path in ["/sign-in", *(path for method, path in every_route(campaign) if method == "POST")]:
        for csrf in ("", "é", other.csrf):
            assert visitor.post(path, csrf=csrf, token=TOKEN, paused="true").status == 403, path
        assert visitor.post(path, {"Sec-Fetch-Site": "same-site"}, token=TOKEN, paused="true").status == 403, path
    assert campaign.status()["state"] == "running"


def test_only_the_token_signs_in_and_signing_out_ends_the_session(service, campaign):
    visitor = Visitor(service)
    visitor.get("/sign-in")
    before = visitor.cookie
    assert "not the token" in error_beside(visitor.post("/sign-in", token="wrong é"), "token")
    assert "labeler key" in error_beside(visitor.post("/sign-in", token=campaign.create_key("desk")), "token")
    assert visitor.get("/").status == 303
    cookie = visitor.post("/sign-in", token=f" {TOKEN} ").headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=Lax" in cookie
    assert TOKEN not in cookie
    assert visitor.get("/", headers={"Cookie": before}).status == 303
    page = visitor.get("/")
    assert page.status == 200
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    assert page.headers["Cache-Control"] == "no-store"
    assert visitor.get(f"/v1/campaigns/{campaign.id}").status == 401  # the API takes no cookie
    visitor.post("/sign-out")
    assert visitor.get("/").status == 303


@pytest.mark.parametrize(
    ("wanted", "reached"), [("/audit", "/audit"), ("//audit", "/"), ("/%5Caudit", "/"), ("a:b", "/")]
)
def test_signing_in_leads_only_to_the_dashboards_own_pages(service, wanted, reached):
    visitor = Visitor(service)
    visitor.get("/sign-in")
    assert visitor.post(f"/sign-in?next={wanted}", token=TOKEN).headers["Location"] == reached


def test_a_key_tells_its_holder_whose_it_is_until_it_is_revoked(service, visitor, campaign):
    page = Parsed(visitor.get(visitor.post(f"/campaigns/{campaign.id}/labelers", labeler="desk").headers["Location"]))
    key = next(tag["value"] for _, tag in page.tags if tag.get("id") == "key")
    expected = {"campaign": campaign.id, "labeler": "desk", "label": "hired", "state": "open"}
    assert service.http("GET", "/v1/labeler", key).json().items() >= expected.items()
    assert [service.http("GET", "/v1/labeler", token).status for token in (None, "wrong", TOKEN)] == [401, 401, 403]
    assert service.http("GET", f"/v1/campaigns/{campaign.id}/report", key).status == 403
    visitor.post(f"/campaigns/{campaign.id}/labelers/keys/{campaign.keys()[0]['id']}/revoke")
    assert service.http("GET", "/v1/labeler", key).status == 401


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"positive": "maybe"}, "positive", "'no', 'yes'"),
        ({"sensitive": []}, "sensitive", "Tick at least one"),
        ({"sensitive": ["hired"]}, "sensitive", "label column"),
        ({"budget": "many"}, "budget", "integer"),
        ({"max_gap": "5"}, "max_gap", "1"),
        ({"label": "job", "positive": "cook"}, "label", "already has a label"),
        ({"id_column": "job"}, "id_column", "id"),
        ({"votes": "99"}, "votes", "15"),
    ],
)
def test_an_error_stands_beside_its_field_and_the_form_keeps_its_values(visitor, change, field, words):
    form = visitor.upload("/campaigns/new", hide(people(200))[0].to_csv(index=False)).headers["Location"]
    response = visitor.post(form, **FORM | {"batch_size": 7} | change)
    assert words in error_beside(response, field)
    tags = Parsed(response).tags
    assert next(tag["value"] for _, tag in tags if tag.get("id") == "batch_size") == "7"
    assert any("open" in tag for name, tag in tags if name == "details") == (field == "votes")


@pytest.mark.parametrize("path", ["/campaigns/new", "/audit"])
def test_a_file_that_cannot_be_read_is_explained(visitor, path):
    assert "no rows" in error_beside(visitor.upload(path, "only,a,header\n"), "file")
    assert "Choose a file" in error_beside(visitor.post(path), "file")


def test_the_audit_job_leads_to_the_audits_form(visitor):
    fields = {"csrf": visitor.csrf, "job": "audit", "file": ("table.csv", people(100).to_csv(index=False))}
    assert (
        "Run the audit"
        in Parsed(visitor.get(visitor.send("POST", "/campaigns/new", fields=fields).headers["Location"])).texts
    )


def test_unknown_ids_get_a_page_that_says_so(visitor):
    for path in ("/campaigns/none", "/campaigns/none/report", "/campaigns/new/none", "/audit/none", "/monitors/none"):
        response = visitor.get(path)
        assert (response.status, response.headers["Content-Type"]) == (404, "text/html; charset=utf-8")
        assert "'none'" in Parsed(response).text


def test_pause_resume_and_a_new_budget(visitor, campaign):
    own = f"/campaigns/{campaign.id}"
    for paused, state, button in (("true", "paused", "Resume"), ("false", "running", "Pause")):
        visitor.post(f"{own}/pause", paused=paused)
        assert campaign.status()["state"] == state
        assert button in Parsed(visitor.get(own)).texts
    play(campaign, hide(people(200))[1], 2)
    assert "20 labels" in error_beside(visitor.post(f"{own}/settings", budget=5, max_gap=0.1), "budget")
    visitor.post(f"{own}/settings", budget=50, max_gap=0.1)
    assert [campaign.status()["settings"][name] for name in ("budget", "max_gap")] == [50, 0.1]


def test_a_stale_tab_changes_only_what_its_user_changed(visitor, campaign):
    own, stale = f"/campaigns/{campaign.id}/settings", {"budget.was": 40, "max_gap.was": 0.05}
    campaign.update(budget=60)
    for _ in range(2):
        assert visitor.post(own, **stale, budget=40, max_gap=0.1).status == 303
    assert "changed to 60" in error_beside(visitor.post(own, **stale, budget=70, max_gap=0.05), "budget")
    assert error_beside(visitor.post(own, **stale, budget=40, max_gap=""), "max_gap")
    assert [campaign.status()["settings"][name] for name in ("budget", "max_gap")] == [60, 0.1]


def test_a_form_that_is_sent_twice_makes_one_thing(service, visitor, campaign):
    form = visitor.upload("/campaigns/new", hide(people(200))[0].to_csv(index=False)).headers["Location"]
    for path, values in ((form, FORM), (f"/campaigns/{campaign.id}/labelers", {"labeler": "desk"})):
        assert len({visitor.post(path, once="one page", **values).headers["Location"] for _ in range(2)}) == 1
    assert len(campaign.keys()) == 1
    revoke = f"/campaigns/{campaign.id}/labelers/keys/{campaign.keys()[0]['id']}/revoke"
    assert [visitor.post(revoke).status for _ in range(2)] == [303, 303]


def test_an_error_keeps_the_attached_files_and_speaks_in_the_forms_words(service, visitor):
    form = visitor.upload("/campaigns/new", hide(people(200))[0].to_csv(index=False)).headers["Location"]
    test = ("held out.csv", people(100, seed=5).drop(columns="id").to_csv(index=False))
    values = FORM | {"sensitive": "sex", "csrf": visitor.csrf, "id_column": ""}
    refused = visitor.send("POST", form, fields=values | {"test": test, "known_answers": 10})
    assert "“Known answers in a batch” must be less than “Batch size”" in error_beside(refused, "known_answers")
    kept = {tag["name"]: tag["value"] for _, tag in Parsed(refused).tags if tag.get("name", "").startswith("test.")}
    assert kept["test.name"] == "held out.csv"
    started = service.client.campaign(visitor.post(form, **values | kept).headers["Location"].rpartition("/")[2])
    assert eventually(lambda: started.status()["test"])["accuracy_measured_on"]["rows"] == 100


def test_an_address_that_is_no_page_leads_to_one(visitor, campaign):
    own = f"/campaigns/{campaign.id}"
    assert [visitor.get(path).headers["Location"] for path in ("/campaigns/", f"{own}/pause")] == ["/", own]
    assert "no page at this address" in Parsed(visitor.get("/nowhere")).text


def test_a_live_page_is_sent_again_only_when_it_has_changed(visitor, campaign):
    own = f"/campaigns/{campaign.id}"
    eventually(lambda: campaign.status()["model"]["up_to_date"])
    known = {"If-None-Match": visitor.get(own).headers["ETag"]}
    assert visitor.get(own, headers=known).status == 304
    play(campaign, hide(people(200))[1], 1)
    assert Parsed(visitor.get(own, headers=known)).after("Labels spent") == "10"


def test_a_campaign_with_no_model_says_what_to_do(service, visitor):
    campaign = service.client.create(hide(people(200), seed_rows=0)[0], **FORM, classes=["no", "yes"])
    text = Parsed(visitor.get(f"/campaigns/{campaign.id}")).text
    assert "Label the first batch" in text
    assert "Invite a labeler" in text
    assert "no model yet" in Parsed(visitor.get(f"/campaigns/{campaign.id}/files/model.json")).text


def test_a_failed_campaign_says_why_and_what_to_do(service, visitor, campaign):
    eventually(lambda: campaign.status()["model"]["up_to_date"])
    with redis.from_url((service.folder / "redis.url").read_text()) as store:
        store.hset(campaign_key(campaign.id, "state"), "error:trainer", "The trainer failed on <b>this</b>.")
    page = Parsed(visitor.get(f"/campaigns/{campaign.id}"))
    assert "Failed" in page.texts
    assert "The trainer failed on <b>this</b>. No label is lost." in page.text


def test_a_file_that_is_labeled_already_can_be_practised_on(service, visitor):
    form = visitor.upload("/campaigns/new", people(400).to_csv(index=False)).headers["Location"]
    assert "already has a label" in error_beside(visitor.post(form, **FORM), "label")
    started = visitor.post(form, **FORM, practice="true").headers["Location"].rpartition("/")[2]
    assert set(service.client.campaign(started).ask().ids) < set(people(400)["id"])


def test_practice_runs_to_its_end_with_votes_and_known_answers_and_takes_its_upload_along(service, visitor):
    table = people(400).assign(hired=lambda table: (table["hired"] == "yes").astype(int))
    form = visitor.upload("/campaigns/new", table.to_csv(index=False)).headers["Location"]
    own = visitor.post(form, **FORM | {"positive": 1}, practice="true", votes=2, known_answers=2).headers["Location"]
    campaign = service.client.campaign(own.rpartition("/")[2])
    visitor.post(f"{own}/practice", do="run")
    eventually(lambda: campaign.status()["state"] == "finished")
    assert campaign.labelers()["rows"]["compared"] > 10
    assert [each["known_answers"]["value"] for each in campaign.labelers()["labelers"]] == [1, 1]
    assert [visitor.post(f"{own}/delete").status for _ in range(2)] == [303, 303]
    assert visitor.get(form).status == 404


def test_the_sample_starts_with_one_button(service, visitor):
    started = visitor.post("/campaigns/sample").headers["Location"].rpartition("/")[2]
    campaign = service.client.campaign(started)
    for _ in range(2):
        visitor.post(f"/campaigns/{started}/practice", do="step", once="one page")
        eventually(lambda: campaign.status()["budget"]["spent"] == 20)
    assert "Practice: the Adult sample, income by sex" in Parsed(visitor.get("/")).texts
    assert campaign.status()["batches"] == 1
    assert "Run to the end" in Parsed(visitor.get(f"/campaigns/{started}")).texts


@pytest.mark.parametrize(
    ("labels", "change", "field", "words"),
    [
        ([None], {}, "classes", "shows no label"),
        (["no", None], {"positive": "yse"}, "classes", "only 'no'"),
        ([None], {"classes": "no\nyes", "known_answers": 2}, "known_answers", "it has none"),
        ([None], {"classes": "no\nyes", "practice": "true"}, "practice", "filled in"),
    ],
)
def test_labels_that_the_file_does_not_show_are_not_guessed(visitor, labels, change, field, words):
    table = people(200).assign(hired=labels * (200 // len(labels)))
    form = visitor.upload("/campaigns/new", table.to_csv(index=False)).headers["Location"]
    assert words in error_beside(visitor.post(form, **FORM | change), field)


@pytest.mark.parametrize("more", [{"classes": "no\nyes"}, {"job": "verify", "prediction": "hired"}])
def test_a_file_with_no_label_column_starts_with_only_the_required_fields(service, visitor, more):
    table = people(200) if "job" in more else people(200).drop(columns="hired")
    form = visitor.upload("/campaigns/new", table.to_csv(index=False)).headers["Location"]
    required = {"label": "label", "positive": "yes", "sensitive": "sex", "budget": 20} | more
    started = visitor.post(f"{form}&job={more.get('job')}", **required).headers["Location"].rpartition("/")[2]
    assert service.client.campaign(started).status()["choices"] == ["no", "yes"]


def test_the_report_comes_from_the_api_the_client_and_the_command(service, campaign, tmp_path):
    play(campaign, hide(people(200))[1])
    eventually(lambda: campaign.status()["model"]["up_to_date"])
    assert service.http("GET", f"/v1/campaigns/{campaign.id}/report", token=None).status == 401
    assert service.cli("report", campaign.id, "-o", tmp_path / "out.html").returncode == 0
    for page in (campaign.report(), (tmp_path / "out.html").read_text(encoding="utf-8")):
        assert Parsed(page).after("Gap") == f"{campaign.status()['fairness']['gap']:.3f}"
    refused = service.cli("report", campaign.id, "-o", tmp_path / "no" / "out.html")
    assert (refused.returncode, "Choose another path" in refused.stderr) == (2, True)
