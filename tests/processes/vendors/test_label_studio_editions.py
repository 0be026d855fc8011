"""What only Label Studio's paid editions do, against a stand-in."""

import pytest

from fairloop.errors import InputError
from tests.processes.vendors.adult import answers_of
from tests.processes.vendors.label_studio_stories import NO, start_campaign, telling
from tests.running import eventually
from tests.vendors.paid_edition import PaidEdition


@pytest.fixture
def story(service):
    with telling(service, start_campaign(service), PaidEdition()) as story:
        story.options |= {"gateway_url": None, "poll_seconds": 0.1, "size": 4}
        yield story


def retry(story):
    story.campaign.request("POST", story.campaign.path(f"/connections/{story.status['id']}/retry"))


def test_the_project_is_published_and_a_rejected_annotation_does_not_count(story):
    studio = story.studio
    assert story.connect("token")["notes"] == []
    assert studio.project["is_published"]
    eventually(lambda: studio.jobs)
    story.until(story.status["polled_at"])
    studio.finish()
    story.until(open=4)
    assert len(studio.jobs) == 1
    kept, doubted = studio.annotate(0, NO, "accepted"), studio.annotate(1, NO, "submitted")
    studio.annotate(2, NO, "rejected")
    story.until(labeled=2, rejected=1, open=1)
    assert answers_of(story.campaign) == {kept: NO, doubted: NO}
    studio.annotate(1, NO, "rejected")
    story.until(labeled=1, rejected=2, open=1)
    assert answers_of(story.campaign) == {kept: NO}
    studio.annotate(1, NO, "updated")
    story.until(labeled=2, rejected=1, open=1)
    assert answers_of(story.campaign) == {kept: NO, doubted: NO}
    story.assert_budget(spent=2, in_flight=1)


def test_a_failed_import_is_shown_with_its_reason_and_not_sent_again_at_once(story):
    story.connect("token")
    eventually(lambda: story.studio.jobs)
    story.studio.finish("The plan's limit\nis reached at a private row")
    eventually(lambda: story.status["failures"] > 1)
    assert "failed to import the batch. It says: The plan's limit is reached" in story.status["error"]
    assert "a private row" not in story.service.log
    assert len(story.imports) == 1
    retry(story)
    eventually(lambda: len(story.studio.jobs) == 2)
    story.studio.finish()
    story.until(open=4)


def test_a_refusal_gives_its_reason(story):
    refusals = story.studio.refusals
    invalid = 400, {"detail": "Validation error", "validation_errors": {"workspace": ["This field is required."]}}
    refusals["POST /api/projects/"] = invalid
    with pytest.raises(InputError, match=r"400.*workspace.*is required"):
        story.connect("token")
    refusals.clear()
    refusals["PATCH /api/projects/1/"] = 403, {"detail": "Only managers publish."}
    refusals["POST /api/projects/1/import"] = invalid
    (note,) = story.connect("token")["notes"]
    assert "Only managers publish." in note
    assert "is required" in eventually(lambda: story.status["error"])


def test_an_import_that_is_too_large_is_halved(story):
    def with_a_limit(method, path, headers, body):
        studio.max_bytes = limit if path.endswith("/import") else 2**30
        answer = studio(method, path, headers, body)
        if path.endswith("/import") and answer[0] == 201:
            studio.finish()
        return answer

    studio, story.studio, limit = story.studio, with_a_limit, 10
    story.connect("token", size=5)
    assert "413" in eventually(lambda: story.status["error"])
    assert [len(ids) for ids in story.imports[:3]] == [5, 2, 1]
    limit = 300
    retry(story)
    story.until(open=5)
    assert [len(job["tasks"]) for job in studio.jobs] in ([2, 2, 1], [1] * 5)
