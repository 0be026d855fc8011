"""The Label Studio connection, against exchanges recorded from a real one by `make record-label-studio`."""

import re
from unittest.mock import Mock

import pytest

from fairloop.errors import InputError
from tests.processes.vendors.label_studio_stories import STORIES, start_campaign, telling
from tests.processes.vendors.tape import FOLDER, Player

TOKENS = {"personal": "a.masked.jwt", "legacy": "f" * 40}


@pytest.mark.parametrize("tell", STORIES)
def test_a_recorded_story(service, tell):
    campaign = start_campaign(service)
    player = Player(tell.__name__, campaign.id)
    with telling(service, campaign, player) as story:
        tell(story, Mock(), TOKENS)
    assert not player.strays
    assert not player.left


@pytest.mark.parametrize("tell", STORIES)
def test_a_recording_holds_no_secret_and_nothing_of_a_machine(tell):
    recording = (FOLDER / f"{tell.__name__}.jsonl").read_text()
    assert not re.search(r"eyJ|whsec_|[0-9a-f]{20}|/(home|tmp|Users|var)/|site-packages|127\.0\.0\.1", recording)


def test_a_server_that_is_not_label_studio_is_refused(service):
    with telling(service, start_campaign(service), None) as story:
        for answer, cause in ((b"<html>", "does not answer as"), (b"{}", "does not answer as"), (None, "closed")):
            story.studio = lambda *_, answer=answer: answer and (200, {"Date": "Sat, 02 Jan 2027 10:00:00 GMT"}, answer)
            with pytest.raises(InputError, match=cause):
                story.connect(TOKENS["legacy"])
        with pytest.raises(InputError, match="no spaces") as refusal:
            story.connect("hidden\ntoken")
        assert "hidden" not in str(refusal.value)
        assert story.campaign.call("GET", story.campaign.path("/connections")) == {"connections": []}
