"""What the commands that call the service share: the client and the exit codes."""

import click

from fairloop.api.client import Client

FINISHED, NOT_READY, GOAL_NOT_MET = 3, 4, 5  # exit codes; 1 is a failure and 2 is bad input
_PATIENCE = 10  # seconds for which a service that is away is tried again


def service() -> Client:
    return Client(patience=_PATIENCE)


campaign_argument = click.argument(
    "client", metavar="CAMPAIGN", callback=lambda context, _, campaign_id: service().campaign(campaign_id)
)
