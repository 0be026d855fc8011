"""A labeler's wait for a batch, for the API and for connections."""

import time

from werkzeug.exceptions import Gone

from fairloop.arrays import Json
from fairloop.campaign import requests
from fairloop.phrases import timestamp
from fairloop_gateway.context import context, current, offload

_QUICK_CELLS = 20_000  # a larger batch is put together off the event loop
_WANT_GRACE_SECONDS = 60  # a poll that ends empty still gets its batch made, for the next poll to find


def has_failed(campaign_id: str) -> bool:
    return any(context().store.fields(campaign_id, "error:trainer", "error:selector"))


def next_batch(
    campaign_id: str,
    labeler: str,
    wait: float,
    size: int | None = None,
    lease_seconds: float | None = None,
    *,
    through_failures: bool = True,
) -> Json | None:
    """The labeler's open batch or a new one; None if none is ready in time. Raises Gone when finished."""
    deadline = time.time() + wait
    with context().waiters.watching(campaign_id, labeler) as news:
        while True:
            news.clear()
            replica = current(campaign_id)
            ledger = replica.ledger
            if lease := ledger.lease_of(labeler, time.time()):
                rows, unanswered = replica.rows, list(lease.open)
                is_quick = not rows.added and len(unanswered) * len(replica.plan.shown) < _QUICK_CELLS
                return {
                    "id": lease.id,
                    "expires_at": timestamp(lease.expires_at),
                    "choices": replica.plan.choices,
                    "items": rows.items(unanswered) if is_quick else offload(rows.items, unanswered),
                }
            if ledger.finished:
                raise Gone(f"The campaign is finished. {ledger.finished}")
            standing = ledger.requests.get(labeler)
            if (
                not standing
                or standing.until < deadline + 1
                or (standing.size, standing.lease_seconds) != (size, lease_seconds)
            ):
                until = deadline + _WANT_GRACE_SECONDS
                replica.record(requests.batch_request(labeler, time.time(), until, size, lease_seconds))
            if not through_failures and has_failed(campaign_id):
                return None
            if not news.wait(max(0.0, deadline - time.time())):
                return None
