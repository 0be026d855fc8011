"""A connection is a labeler from outside."""

from contextlib import nullcontext
from unittest.mock import Mock

import pytest

import fairloop
from fairloop.vendors.connections import ConnectionState
from fairloop.vendors.http import VendorError
from fairloop.vendors.label_studio.project import LABELED, Task
from fairloop.vendors.label_studio.sync import ProjectSync
from fairloop.vendors.session import LabelerSession
from tests.campaign.test_labelers import PLAIN, TABLE, bought

SETTINGS = Mock(labeler="acme", size=40, lease_seconds=None, url="http://127.0.0.1", token="t", choices=["no", "yes"])


def connected(table=TABLE):
    campaign = fairloop.Campaign(table, **PLAIN)
    return campaign, LabelerSession(SETTINGS, lambda: nullcontext(campaign._operations), lambda: True)


def test_it_has_its_own_size_and_fails_with_the_cause_once_it_skips_without_end():
    _, session = connected()
    for _ in range(3):
        ids = session.ask().ids
        assert len(ids) == 40
        session.tell([(name, None) for name in ids], [])
    with pytest.raises(VendorError, match="max_skips"):
        session.ask()


def test_a_label_after_a_skip_takes_the_skip_back():
    campaign, session = connected()
    name = session.ask().ids[0]
    for label in (None, "yes", "yes"):
        session.tell([(name, label)], [])
    assert bought(campaign) == {name: "yes"}


def test_a_row_whose_task_is_finished_does_not_hold_up_a_later_batch():
    campaign, session = connected(TABLE[:41])
    (name,) = session.ask().ids
    session.tell([(name, "yes")], [])
    campaign.withdraw(name)
    assert session.ask().ids == [name]
    sync = ProjectSync(Mock(**{"state.read": ConnectionState}), SETTINGS, session)
    sync._tasks = {1: Task(name, LABELED, "yes")}
    sync.deliver(session.progress())
    assert campaign.ask("bob").ids == [name]


def test_a_disconnection_during_a_sync_asks_for_no_poll():
    storage = Mock(**{"state.read.side_effect": [ConnectionState(poll_request="now"), ConnectionState()]})
    sync = ProjectSync(storage, SETTINGS, connected()[1])
    sync._poll, sync.next_poll = Mock(), float("inf")
    sync.collect()
    sync.collect()
    assert sync._poll.call_count == 1
