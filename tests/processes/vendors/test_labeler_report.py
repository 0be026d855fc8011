"""The labeler report over HTTP."""

from tests.people import SETTINGS
from tests.running import eventually
from tests.vendors.test_votes import TABLE, biased, contrary, honest, start


def test_the_service_gives_the_report_of_the_library(service):
    settings = {"budget": 66, "known_answers": 1, "votes": 3, "strategy": "random"}
    remote, local = service.client.create(TABLE, **SETTINGS, **settings), start(**settings)
    assert remote.labelers() == local.labelers()
    for _ in range(2):
        for name, decide in {"a": honest, "b": biased, "c": contrary}.items():
            ids = local.ask(name).ids
            assert remote.ask(name).ids == ids
            for campaign in (remote, local):
                campaign.tell({row_id: decide(row_id) for row_id in ids}, name)
            eventually(lambda: remote.status()["model"]["up_to_date"])
    ours, theirs = local.labelers(), remote.labelers()
    for labeler in ours["labelers"] + theirs["labelers"]:
        assert labeler.pop("last_answer_at")
    assert theirs == ours
    assert ours["rows"]["compared"] == 18
