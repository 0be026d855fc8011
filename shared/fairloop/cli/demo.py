import os
import secrets
import signal
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import cast

import click

from fairloop.api.client import Client
from fairloop.api.options import CampaignSettings
from fairloop.cli.output import print_before_and_after, printable
from fairloop.cli.paths import NEW_FILE
from fairloop.cli.services import wait_for_stop
from fairloop.cli.supervisor import Supervisor
from fairloop.files import check_writable
from fairloop.phrases import figure
from fairloop.simulation import ADULT_SETTINGS, hide_labels, play
from fairloop.tables.read import ADULT


@click.command()
@click.option("--budget", default=1000, show_default=True, help="Labels to buy.")
@click.option(
    "--report",
    default="fairloop-demo.html",
    type=NEW_FILE,
    show_default=True,
    help="File to write the report to.",
)
@click.option("--keep", is_flag=True, help="Leave the dashboard running until Ctrl-C.")
@click.option("--port", default=0, type=click.IntRange(0, 65535), help="The dashboard's port.  [default: a free one]")
def demo(budget: int, report: Path, keep: bool, port: int) -> None:
    """Start the services, run a campaign on the Adult sample through them, and write its report."""
    check_writable(report)
    settings = ADULT_SETTINGS | {"budget": budget}
    scenario, token = hide_labels(ADULT, settings), secrets.token_urlsafe(16)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="fairloop-demo-") as folder:
        for name in [name for name in os.environ if name.startswith("FAIRLOOP_")]:
            del os.environ[name]  # a demo stays out of any real deployment
        os.environ.update(FAIRLOOP_DATA_DIR=folder, FAIRLOOP_TOKEN=token, FAIRLOOP_QUIET="1")
        with Supervisor("127.0.0.1", port) as services:
            click.echo(f"The gateway, a trainer, a selector and Redis are running at {services.url}.")
            campaign = Client(services.url).create(
                scenario.table, validation=scenario.validation, test=scenario.test, **cast(CampaignSettings, settings)
            )
            click.echo("Adult: who earns over $50K? The gap is between men's and women's rates of a yes.\n")
            play(campaign, scenario.answers, _progress_of(campaign))
            print_before_and_after(campaign.status())
            campaign.report(report)
            click.echo(f"\nThe report is in {printable(report)}.")
            if not keep:
                click.echo("`fairloop demo --keep` leaves the dashboard running.")
                return
            click.echo(f"The dashboard is at {services.url}/campaigns/{campaign.id}")
            click.echo(f"Sign in with the token {token}\nCtrl-C stops it, and deletes the demo's data.")
            wait_for_stop()


def _progress_of(campaign: Client) -> Callable[[int], None]:
    batches = count()

    def show(_: int) -> None:
        if next(batches) % 10 == 0:
            while not (status := campaign.status())["model"]["up_to_date"] and status["state"] != "failed":
                time.sleep(0.02)  # the trainer measures in a lull
            spent, gap = status["budget"]["spent"], status["fairness"]["gap"]
            bar = "#" * round(200 * (gap or 0))
            click.echo(f"{spent:>6,} labels  accuracy {figure(status['accuracy'])}  gap {figure(gap)} {bar}")

    return show
