"""What the routes share."""

from contextlib import suppress
from typing import ParamSpec, TypeVar

import gevent
from flask import current_app
from redis import RedisError

from fairloop import config
from fairloop.campaign.operations import Operations
from fairloop.store.calls import Call, PendingCall
from fairloop.store.campaigns import Store
from fairloop.store.journal import JournalCache, RedisJournal
from fairloop_gateway.object_store import Helpers
from fairloop_gateway.waiting import Waiters

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_PATIENCE_SECONDS = 20  # for a trainer to start, when none runs


class Context:
    def __init__(self) -> None:
        self.token = config.token(create=True)
        self.store = Store(Helpers().transfer)
        self.journals = JournalCache(self.store)
        self.waiters = Waiters(self.store)
        gevent.spawn(self._keep_tidy)

    def _keep_tidy(self) -> None:
        self.store.transit.remove_drafts()  # of uploads that the last gateway was taking when it was killed
        while True:
            gevent.sleep(5)
            with suppress(RedisError):
                self.journals.tidy()


def context() -> Context:
    shared: Context = current_app.extensions["fairloop"]
    return shared


def run(called: Call[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
    """Have a worker make a call, and wait for its result while other requests go on."""
    pending = PendingCall(context().store, called, *args, **kwargs)
    with context().waiters.watching(pending.id) as news:
        pending.send()
        while True:
            is_overdue = not news.wait(_PATIENCE_SECONDS)
            news.clear()
            if pending.is_answered():
                return pending.result()
            if is_overdue:
                pending.give_up_if_no_worker()


def campaign(campaign_id: str) -> Operations:
    """For the quick operations. Any that can take long is a call, for `run`."""
    return Operations(context().journals[campaign_id])


def current(campaign_id: str) -> RedisJournal:
    """The campaign, with everything that has been stored so far."""
    journal = context().journals[campaign_id]
    journal.refresh()
    return journal
