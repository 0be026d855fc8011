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


def test_offers_and_exports_are_the_librarys_however_they_travel(service):
    table, settings = hide(people())[0], SETTINGS | {"budget": 300, "stream_rate": 0.2}
    local, remote = fairloop.Campaign(table, **settings), service.client.create(table, **settings)
    assert remote.ask().ids == local.ask().ids
    new = people(90, seed=4).drop(columns="hired")
    offers = [new[:1], new[1:30], new[30:60].astype({"sex": "category"}), new[60:].to_dict("records")]
    sent = [remote.offer(rows) for rows in offers]
    assert sent == [local.offer(rows) for rows in offers]
    assert all(map(any, sent[1:]))
    assert remote.ask("ann").items == local.ask("ann").items
    assert remote.training_set().equals(local.training_set())
    with pytest.raises(fairloop.InputError, match="column 'sex'"):
        remote.offer(new.drop(columns="sex"))
