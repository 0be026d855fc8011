"""Campaigns against a real Label Studio. `make test-label-studio` installs it and runs this file."""

import json
import os
import subprocess
import time

import pytest

from fairloop.vendors.label_studio.project import label_config, new_task
from tests.processes.vendors import adult
from tests.processes.vendors.label_studio_server import USER, running_label_studio
from tests.processes.vendors.label_studio_stories import NO, STORIES, start_campaign, telling
from tests.processes.vendors.tape import Recorder
from tests.processes.web.visitor import chromium
from tests.running import FAIRLOOP, eventually

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    with running_label_studio(tmp_path_factory.mktemp("label-studio")) as running:
        yield running


@pytest.fixture(scope="module")
def tokens(studio):
    return {"legacy": studio.legacy_token, "personal": studio.call("POST", "/api/token/")["token"]}


class Annotator:
    def __init__(self, studio):
        self._call, self._annotations = studio.call, {}

    def open(self, project_url):
        self._project = project_url.rpartition("/")[2]

    def tasks(self):
        query = f"project={self._project}&page_size=1000&include=id,data,total_annotations"
        return self._call("GET", f"/api/tasks/?{query}")["tasks"]

    def _task(self, row_id):
        return max(task["id"] for task in self.tasks() if task["data"]["item_id"] == row_id)

    def choose(self, row_id, choice, task=None, **more):
        path = f"/api/tasks/{task or self._task(row_id)}/annotations/"
        self._annotations[row_id] = self._call("POST", path, _result(choice) | more)["id"]

    def draft(self, row_id, choice):
        self._call("POST", f"/api/tasks/{self._task(row_id)}/drafts", _result(choice))

    def edit(self, row_id, choice):
        self._call("PATCH", f"/api/annotations/{self._annotations[row_id]}/", _result(choice))

    def delete_annotation(self, row_id):
        self._call("DELETE", f"/api/annotations/{self._annotations[row_id]}/")

    def delete_task(self, row_id):
        self._call("DELETE", f"/api/tasks/{self._task(row_id)}/")


def _result(choice):
    return {"result": [{"from_name": "label", "to_name": "row", "type": "choices", "value": {"choices": [choice]}}]}


def connect(service, studio, token, campaign, *options):
    """Run the command, and return an annotator for each project."""
    command = [*FAIRLOOP, "connect", "label-studio", campaign.id, studio.url, "--json", *options]
    printed = subprocess.run(
        command, env=service.env | {"LABEL_STUDIO_API_KEY": token}, capture_output=True, check=True
    )
    annotators = []
    for connection in json.loads(printed.stdout)["connections"]:
        assert not connection["notes"]
        annotators.append(Annotator(studio))
        annotators[-1].open(connection["project_url"])
    return annotators


def label_until_finished(campaign, annotators, decide):
    def work():
        time.sleep(0.5)  # leaves Label Studio time to answer the gateway
        for annotator in annotators:
            for task in annotator.tasks():
                if not task["total_annotations"]:
                    annotator.choose(task["data"]["item_id"], decide(task["data"]["item_id"]), task["id"])
        status = campaign.status()
        assert status["state"] != "failed", status["reason"]
        return status["state"] == "finished"

    eventually(work, 900)


@pytest.mark.parametrize("tell", STORIES)
def test_a_story(service, studio, tokens, tell):
    recorder = Recorder(tell.__name__, studio.url)
    with telling(service, start_campaign(service), recorder) as story:
        tell(story, Annotator(studio), tokens)
    if os.environ.get("FAIRLOOP_RECORD"):
        recorder.save()


def test_text_is_shown_whole_wrapped_and_as_text(studio, tmp_path):
    text = "<b>Not bold</b> $row\n\nA second paragraph, " + "which goes on " * 80 + "x" * 300
    project = studio.call("POST", "/api/projects/", {"title": "Text", "label_config": label_config(["no", "yes"])})
    studio.call("POST", f"/api/projects/{project['id']}/import", [new_task({"id": "1", "data": {"message": text}})])
    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.route(lambda url: not url.startswith(studio.url), lambda route: route.abort())
        page.goto(f"{studio.url}/user/login/")
        page.fill("[name=email]", USER)
        page.fill("[name=password]", studio.password)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        page.goto(f"{studio.url}/projects/{project['id']}/data?labeling=1")
        cell = page.locator(".ant-table td", has_text="Not bold")
        shown, box = cell.inner_text(), cell.bounding_box()
        page.screenshot(path=tmp_path / "text.png")
    assert shown == text
    assert box["x"] + box["width"] <= 1280


def test_a_whole_adult_campaign_hurried_only_by_webhooks(service, studio, tokens):
    campaign = adult.start(service, budget=200, batch_size=25)
    options = "--gateway-url", service.url, "--poll-seconds", "3600"
    (annotator,) = connect(service, studio, tokens["personal"], campaign, *options)
    label_until_finished(campaign, [annotator], adult.scenario().answers.get)
    adult.assert_whole(campaign, 200)
    assert len(annotator.tasks()) == 200
    adult.assert_nothing_sensitive(json.dumps(annotator.tasks()).encode())


def test_three_votes_by_polling_alone(service, studio, tokens):
    campaign = adult.start(service, budget=45, votes=3, batch_size=5)
    options = "--labeler", "first", "--labeler", "second", "--labeler", "third", "--poll-seconds", "1"
    annotators = connect(service, studio, tokens["legacy"], campaign, *options)
    label_until_finished(campaign, annotators, adult.scenario().answers.get)
    report = campaign.labelers()
    assert [each["answered"] for each in report["labelers"]] == [15] * 3
    assert report["rows"]["compared"] == 15


def test_a_lapsed_batch_leaves_no_tasks_behind_but_one_with_a_draft(service, studio, tokens):
    campaign = start_campaign(service)
    (annotator,) = connect(service, studio, tokens["legacy"], campaign, "--lease-seconds", "15")
    drafted = eventually(annotator.tasks)[0]["data"]["item_id"]
    campaign.pause()
    annotator.draft(drafted, NO)
    eventually(lambda: len(annotator.tasks()) == 1)
    annotator.choose(drafted, NO)
    assert eventually(lambda: adult.answers_of(campaign)) == {drafted: NO}
    assert campaign.labelers()["labelers"][0]["skipped"] == 0
