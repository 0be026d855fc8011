import click

from fairloop.api.client import Client
from fairloop.cli.output import printable
from fairloop.cli.remote import campaign_argument


@click.command()
@campaign_argument
@click.option("-o", "--output", default="report.html", metavar="FILE", show_default=True, help="File to write.")
def report(client: Client, output: str) -> None:
    """Write CAMPAIGN's results, how they were measured and their limits, as one HTML file."""
    client.report(output)
    click.echo(f"Wrote {printable(output)}. Open it in a browser; it prints well, and needs no other file.")
