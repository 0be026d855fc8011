import pytest

import fairloop
from tests.api.examples import check_call, public_calls
from tests.people import SETTINGS, hide, people
from tests.running import TOKEN


@pytest.mark.parametrize("name", public_calls(fairloop.Client))
def test_each_call_names_its_parameters_and_its_example_runs(name, service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FAIRLOOP_URL", service.url)
    monkeypatch.setenv("FAIRLOOP_TOKEN", TOKEN)
    check_call(fairloop.Client, name)


def test_a_size_is_not_taken_for_a_labeler_and_must_be_whole(service):
    campaign = service.client.create(hide(people())[0], **SETTINGS, budget=60)
    with pytest.raises(fairloop.InputError, match="labeler's name"):
        campaign.ask(5)
    with pytest.raises(fairloop.InputError, match="size"):
        campaign.ask(size=2.5)
