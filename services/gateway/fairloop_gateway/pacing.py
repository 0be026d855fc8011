"""An outsider who sends much that brings nothing is slowed down, so that they cannot keep the gateway from others."""

import time
from dataclasses import dataclass, field

import gevent
from cachetools import LRUCache
from flask import Flask, Response, g, request
from gevent.lock import Semaphore

from fairloop.limits import MAX_LABELER_JSON_BYTES
from fairloop_gateway.access import check_access

# A request costs one unit, and one more for each 64 KiB. One with a new answer earns a unit, which pays for a poll.
_UNIT_BYTES = 2**16
_FREE_UNITS, _UNITS_PER_SECOND = 200, 20
_LONGEST_PAUSE_SECONDS = 15


@dataclass
class _Pace:
    turn: Semaphore = field(default_factory=Semaphore)
    paid_off_at: float = 0.0

    @property
    def pause(self) -> float:
        return self.paid_off_at - time.monotonic() - _FREE_UNITS / _UNITS_PER_SECOND

    def charge(self, units: float) -> None:
        now = time.monotonic()
        latest = now + _FREE_UNITS / _UNITS_PER_SECOND + _LONGEST_PAUSE_SECONDS
        self.paid_off_at = min(max(self.paid_off_at, now) + units / _UNITS_PER_SECOND, latest)


def pace_outsiders(app: Flask) -> None:
    """Labeler keys, and vendors' callbacks. It must follow the check of access."""
    paces = LRUCache[object, _Pace](10_000)

    @app.before_request
    def wait_for_turn() -> None:
        is_callback = request.endpoint == "vendors.callback"
        if not (outsider := request.path if is_callback else g.get("key")):
            return
        request.max_content_length = MAX_LABELER_JSON_BYTES
        g.pace = pace = paces.setdefault(outsider, _Pace())
        is_large = (request.content_length or 0) > _UNIT_BYTES or "Transfer-Encoding" in request.headers
        if is_large or pace.pause > 0:
            g.has_turn = pace.turn.acquire()
            gevent.sleep(max(0.0, pace.pause))
            check_access()  # the key may have been revoked meanwhile
            if not is_large:  # a large body keeps the turn, so that only one is in memory
                end_turn(None)

    @app.after_request
    def charge(response: Response) -> Response:
        # Whoever cannot sign a callback must not slow the vendor who can.
        if "pace" in g and response.status_code != 401:
            is_useful = response.status_code == 202 and (response.get_json(silent=True) or {}).get("accepted")
            g.pace.charge(g.get("parsed_bytes", request.content_length or 0) / _UNIT_BYTES + (-1 if is_useful else 1))
        return response

    @app.teardown_request
    def end_turn(_: BaseException | None) -> None:
        if g.pop("has_turn", False):
            g.pace.turn.release()
