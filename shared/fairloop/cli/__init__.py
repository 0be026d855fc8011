"""The `fairloop` command. A command's module is imported only when it runs."""

from importlib import import_module
from typing import Any

import click

from fairloop import __version__
from fairloop.errors import FairloopError, InputError

# name: (module:function, summary)
COMMANDS = {
    "demo": ("demo:demo", "Run a campaign on the Adult sample through the real services."),
    "simulate": ("simulate:simulate", "Replay campaigns on a labeled table, to see what labels would buy."),
    "campaign": ("campaigns:campaign", "Create, list, watch, update and delete campaigns on the service."),
    "batch": ("exchange:batch", "Write a batch to a file for labelers."),
    "labels": ("exchange:labels", "Import labels from a file, or take them back."),
    "export": ("campaigns:export", "Download a campaign's labels, training set or model."),
    "predict": ("predict:predict", "Predict on a file."),
    "report": ("report:report", "Write a campaign's report as one HTML file."),
    "connect": ("connect:connect", "Connect a campaign to Label Studio or to a vendor's URL."),
    "audit": ("audit:audit", "Check anyone's predictions for gaps between groups, and for proxies."),
    "compare": ("compare:compare", "Compare the ways to mitigate bias on a labeled table."),
    "clover": ("clover:clover", "Train and use a fair recommender for new users."),
    "cfa": ("cfa:cfa", "Train a robust classifier that protects its weakest class."),
    "federated": ("federated:federated", "Forget a federated client, and repair the fairness lost with it."),
    "serve": ("services:serve", "Run the gateway, the workers and a private Redis."),
    "gateway": ("services:gateway", "Run the HTTP gateway alone."),
    "trainer": ("services:trainer", "Run one trainer."),
    "selector": ("services:selector", "Run one selector."),
    "backup": ("backup:backup", "Copy everything that the service holds into one file."),
    "restore": ("backup:restore", "Load a backup into the service."),
    "accept-loss": ("backup:accept_loss", "Go on after Redis has lost data."),
    "health": ("services:health", "Check that a service on this machine is working."),
    "token": ("services:token", "Print the operator's token."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, function = COMMANDS[cmd_name][0].split(":")
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), function)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (FairloopError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__)
def main() -> None:
    """Choose the rows to label so that a model becomes fair and stays accurate."""
