"""Long polls and calls, ended through one subscription for the whole process."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import gevent
import msgspec
from gevent.event import Event
from redis import RedisError

from fairloop.broker.connection import CHANGES, REPLIES
from fairloop.store.campaigns import Notice, Store


class Waiters:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: dict[str, dict[Event, str]] = defaultdict(dict)
        gevent.spawn(self._listen)

    @contextmanager
    def watching(self, topic: str, labeler: str = "") -> Iterator[Event]:
        """An event that is set when there may be news for a campaign's labeler, or a reply to a call."""
        news = Event()
        self._waiting[topic][news] = labeler
        try:
            yield news
        finally:
            del self._waiting[topic][news]
            if not self._waiting[topic]:
                del self._waiting[topic]

    def _wake(self, topic: str, labeler: str | None) -> None:
        for news, name in self._waiting.get(topic, {}).items():
            if labeler in (name, None):
                news.set()

    def _listen(self) -> None:
        while True:
            try:
                with self._store.redis.pubsub() as subscription:
                    subscription.subscribe(CHANGES, REPLIES)
                    while True:
                        message = subscription.get_message(timeout=3)
                        if message and message["type"] == "message" and message["channel"] == REPLIES.encode():
                            self._wake(message["data"].decode(), None)
                        elif message and message["type"] == "message":
                            notice = msgspec.json.decode(message["data"], type=Notice)
                            self._wake(notice.campaign, notice.labeler)
                        elif message:  # subscribed anew, so notices may have been missed
                            for topic in self._waiting:
                                self._wake(topic, None)
            except RedisError:
                gevent.sleep(0.2)
