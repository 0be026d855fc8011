import os
import secrets
import signal
import tempfile
import time
from itertools import count
from pathlib import Path
from typing import cast

import click

from fairloop.api.campaign import Campaign
from fairloop.api.client import Client
from fairloop.api.options import CampaignSettings
from fairloop.cli.output import printable
from fairloop.cli.paths import NEW_FILE
from fairloop.cli.supervisor import Supervisor
from fairloop.cli.views import print_before_and_after
from fairloop.files import check_writable
from fairloop.phrases import figure
from fairloop.simulation import ADULT_SETTINGS, hide_labels, play
from fairloop.simulation.scenario import Scenario
from fairloop.store.process import StopSignal
from fairloop.tables.read import ADULT

_STORY = """Adult: who earns over $50K? The gap is between men's and women's rates of a yes. No row has a label yet.
Beside the campaign runs one with the same model and goal, which picks its rows at random.
Both are scored on {rows:,} rows that neither sees.
"""
_LINE, _BATCHES_A_LINE = "{:>6}  {:>8}  {:>5}  {:>21}  {:>5}", 10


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
    """Start the services, run a campaign from no labels on the Adult sample, and write its report."""
    check_writable(report)
    settings = ADULT_SETTINGS | {"budget": budget, "classes": ["<=50K", ">50K"]}
    scenario, token = hide_labels(ADULT, settings), secrets.token_urlsafe(16)
    table, given = scenario.table.drop_columns("income"), cast(CampaignSettings, settings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="fairloop-demo-") as folder:
        for name in [name for name in os.environ if name.startswith("FAIRLOOP_")]:
            del os.environ[name]  # a demo stays out of any real deployment
        os.environ.update(FAIRLOOP_DATA_DIR=folder, FAIRLOOP_TOKEN=token, FAIRLOOP_QUIET="1")
        with Supervisor("127.0.0.1", port) as services:
            click.echo(f"The gateway, a trainer, a selector and Redis are running at {services.url}.")
            campaign = Client(services.url).create(table, test=scenario.test, **given)
            at_random = Campaign(table, test=scenario.test, **given | {"accuracy_strategy": "random"})
            click.echo(_STORY.format(rows=scenario.test.num_rows))
            _race(campaign, at_random, scenario)
            print_before_and_after(campaign.status(), {"random labels": at_random.status()["test"]})
            campaign.report(report)
            click.echo(f"\nThe report is in {printable(report)}.")
            if not keep:
                click.echo("`fairloop demo --keep` leaves the dashboard running.")
                return
            click.echo(f"The dashboard is at {services.url}/campaigns/{campaign.id}")
            click.echo(f"Sign in with the token {token}\nCtrl-C stops it, and deletes the demo's data.")
            StopSignal().wait()


def _race(campaign: Client, at_random: Campaign, scenario: Scenario) -> None:
    """Label a batch of each in turn, and show both now and then."""
    batches = count(1)

    def follow(_: int) -> None:
        if batch := at_random.ask():
            at_random.tell({row: scenario.answers[row] for row in batch.ids})
        if next(batches) % _BATCHES_A_LINE == 0:
            while not (status := campaign.status())["model"]["up_to_date"] and status["state"] != "failed":
                time.sleep(0.02)  # the trainer measures in a lull
            if (ours := status["test"]) and (theirs := at_random.status()["test"]):
                figures = ours["accuracy"], ours["gap"], theirs["accuracy"], theirs["gap"]
                click.echo(_LINE.format(f"{status['budget']['spent']:,}", *map(figure, figures)))

    click.echo(_LINE.format("labels", "accuracy", "gap", "at random: accuracy", "gap"))
    play(campaign, scenario.answers, follow)
    play(at_random, scenario.answers)
