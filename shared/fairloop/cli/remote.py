"""What the commands that call the service share: the client and the exit codes."""

import time
from typing import TYPE_CHECKING

import click

from fairloop.api.client import Client

if TYPE_CHECKING:
    from fairloop.campaign.status import Status

FINISHED, NOT_READY, GOAL_NOT_MET = 3, 4, 5  # exit codes; 1 is a failure and 2 is bad input
_PATIENCE = 10  # seconds for which a service that is away is tried again
POLL_SECONDS = 0.25
_SETTLE_SECONDS = 5


def service() -> Client:
    return Client(patience=_PATIENCE)


def settled_status(client: Client) -> "Status":
    """The status once the trainer has taken in the latest labels, or after a few seconds."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    while True:
        status = client.status()
        if status["model"]["up_to_date"] or status["state"] == "failed" or time.monotonic() > deadline:
            return status
        time.sleep(POLL_SECONDS)


campaign_argument = click.argument(
    "client", metavar="CAMPAIGN", callback=lambda context, _, campaign_id: service().campaign(campaign_id)
)
