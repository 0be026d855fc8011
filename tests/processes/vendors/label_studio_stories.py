"""What happens between a connection and Label Studio. Each story runs on a real one, and on its recording.

`annotator` works in the real one, and does nothing in a replay. Polls happen only when a story nudges.
"""

import json
import subprocess
from contextlib import contextmanager

import pytest
import urllib3

from fairloop.errors import InputError
from tests.people import SETTINGS, hide, people
from tests.processes.vendors.adult import answers_of
from tests.running import FAIRLOOP, eventually
from tests.vendors.receiver import receiving

YES, NO = '$50K & "up"', "<=50K"
YES_ON_SCREEN = YES.replace("$", "$\N{ZERO WIDTH SPACE}")
NOTE = "<script>alert(1)</script> =1+1"


def start_campaign(service):
    table, _ = hide(people(400).replace({"yes": YES, "no": NO}))
    settings = SETTINGS | {"positive": YES, "budget": 300, "strategy": "random", "show": ["note", "remote"]}
    return service.client.create(table.assign(note=NOTE, remote=False), **settings)


class Story:
    """A campaign, and a server that stands between it and `studio`, where it can lose requests and answers."""

    def __init__(self, service, campaign, studio, front, inbox):
        self.service, self.campaign, self.studio, self.front, self.inbox = service, campaign, studio, front, inbox
        self.options = {"url": front.url, "gateway_url": inbox.url, "poll_seconds": 3600}
        self.imports, self.fault = [], None
        front.respond = self._respond

    def _respond(self, method, path, headers, body):
        if path == "/api/webhooks/":
            self._hook = json.loads(body)
        if path.endswith("/import"):
            self.imports.append([task["data"]["item_id"] for task in json.loads(body)])
        if self.fault and self.fault[0] in path:
            (_, fault), self.fault = self.fault, None
            return fault(method, path, headers, body)
        return self.studio(method, path, headers, body)

    def connect(self, token, **options):
        body = self.options | {"token": token} | options
        return self.campaign.call("POST", self.campaign.path("/connections/label-studio"), json=body)

    @property
    def status(self):
        return self.campaign.call("GET", self.campaign.path("/connections"))["connections"][0]

    def until(self, polled_before=None, **tasks):
        def has_them():
            assert not getattr(self.studio, "strays", None), self.studio.strays
            status = self.status
            return status["tasks"] == tasks and status["polled_at"] != polled_before and not status["error"]

        eventually(has_them)

    def nudge(self, **tasks):
        """Call the gateway as Label Studio's webhook would, and wait until the project has these tasks."""
        before, url = self.status["polled_at"], self._hook["url"].replace(self.inbox.url, self.service.url)
        assert urllib3.request("POST", url, json={"action": "ANNOTATION_CREATED"}).status == 401
        assert urllib3.request("POST", url, json={"action": "NEW"}, headers=self._hook["headers"]).status == 202
        self.until(before, **tasks)

    def assert_budget(self, spent, in_flight):
        budget = self.campaign.status()["budget"]
        assert (budget["spent"], budget["in_flight"], budget["extra"]) == (spent, in_flight, 0)


@contextmanager
def telling(service, campaign, studio):
    with receiving() as front, receiving() as inbox:
        try:
            yield Story(service, campaign, studio, front, inbox)
        finally:
            campaign.delete()


def annotations(story, annotator, tokens):
    """Labels, skips, edits and deletions, through the command and a personal access token."""
    command = [*FAIRLOOP, "connect", "label-studio", story.campaign.id, story.front.url, "--size", "8"]
    command += ["--gateway-url", story.inbox.url, "--poll-seconds", "3600", "--instructions", "Judge <each> row."]
    env = story.service.env | {"LABEL_STUDIO_API_KEY": tokens["personal"]}
    printed = subprocess.run(command, env=env, capture_output=True, text=True, check=True, timeout=200).stdout
    story.until(open=8)
    assert story.status["project_url"] in printed
    annotator.open(story.status["project_url"])
    kept, edited, undone, skipped, garbled, declined, overtaken, drafted = story.imports[0]

    for row_id in (kept, edited, undone):
        annotator.choose(row_id, YES_ON_SCREEN)
    annotator.choose(skipped, NO, was_cancelled=True)
    annotator.choose(garbled, "maybe")
    story.nudge(labeled=3, skipped=1, unreadable=1, open=3)
    assert answers_of(story.campaign) == dict.fromkeys((kept, edited, undone), YES)
    story.assert_budget(spent=3, in_flight=3)

    annotator.edit(edited, NO)
    annotator.delete_annotation(undone)
    for row_id in (kept, declined):
        annotator.delete_task(row_id)
    story.fault = "/api/tasks/", lambda *call: story.studio(*call[:2], {"authorization": "Bearer run-out"}, call[3])
    story.nudge(labeled=1, skipped=1, unreadable=1, open=3)
    assert answers_of(story.campaign) == {kept: YES, edited: NO}
    story.assert_budget(spent=3, in_flight=2)

    annotator.choose(undone, NO)
    story.campaign.withdraw([edited])
    story.nudge(labeled=2, skipped=1, unreadable=1, open=2)
    assert answers_of(story.campaign) == {kept: YES, undone: NO}, "a poll must not undo the operator's withdrawal"
    story.assert_budget(spent=3, in_flight=2)

    annotator.draft(drafted, NO)
    story.campaign.tell({overtaken: NO, drafted: NO, edited: NO}, "operator")
    story.until(labeled=2, skipped=1, unreadable=1, open=1 + 8)
    assert len(story.imports) == 2
    assert tokens["personal"] not in story.service.log + json.dumps(story.status) + printed


def timeouts(story, annotator, tokens):
    """Imports whose answer is lost, or that land late, through a legacy token."""
    with pytest.raises(InputError, match="refused the token"):
        story.connect("0" * 40)
    story.fault = "/import", lambda *call: story.studio(*call) and None
    annotator.open(story.connect(tokens["legacy"], size=3)["project_url"])
    story.until(open=3)
    assert len(story.imports) == 1

    for row_id in story.imports[0]:
        annotator.choose(row_id, NO)
    held, errors = [], []

    def hold(*call):
        held.append(call)
        # The error lasts only until the next poll ends, so it is read during that poll.
        story.fault = "/api/tasks/", lambda *poll: errors.append(story.status["error"]) or story.studio(*poll)

    story.fault = "/import", hold
    story.nudge(labeled=3)
    assert eventually(lambda: errors)[0]
    story.until(labeled=3)
    story.nudge(labeled=3)
    assert len(story.imports) == 2, "an import that may still land is not sent again"

    story.campaign.request("POST", story.campaign.path(f"/connections/{story.status['id']}/retry"))
    story.until(labeled=3, open=3)
    story.studio(*held[0])
    annotator.choose(story.imports[1][0], YES_ON_SCREEN)  # in the late copy
    story.nudge(labeled=4, open=2)
    story.assert_budget(spent=4, in_flight=2)

    annotator.choose(story.imports[1][1], NO)
    story.fault = "/api/tasks/", lambda *_: 503
    story.nudge(labeled=5, open=1)
    story.assert_budget(spent=5, in_flight=1)

    project = story.status["project_url"]
    story.campaign.pause()
    story.campaign.request("DELETE", story.campaign.path(f"/connections/{story.status['id']}"))
    annotator.choose(story.imports[1][2], NO)
    assert story.connect(tokens["legacy"], gateway_url=None)["project_url"] == project
    story.until(labeled=6)
    story.assert_budget(spent=6, in_flight=0)


def pages(story, annotator, tokens):
    """250 tasks, at a Label Studio that gives 100 at a time."""
    annotator.open(story.connect(tokens["legacy"], size=250)["project_url"])
    story.until(open=250)
    chosen = story.imports[0][::83]
    for row_id in chosen:
        annotator.choose(row_id, NO)
    story.nudge(labeled=4, open=246)
    assert answers_of(story.campaign) == dict.fromkeys(chosen, NO)
    assert len(story.imports) == 1


STORIES = [annotations, timeouts, pages]
