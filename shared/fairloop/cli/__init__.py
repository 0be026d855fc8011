"""The `fairloop` command. A command's module is imported only when it runs."""

import io
import sys
import traceback
from collections import Counter
from importlib import import_module
from typing import Any

import click

from fairloop import __version__
from fairloop.errors import FairloopError, InputError

# name: (module:function, summary)
COMMANDS = {
    "demo": ("demo:demo", "Run a campaign on the Adult sample through the real services."),
    "inspect": ("inspect:inspect", "Show how each column of a table would be read, and why."),
    "simulate": ("simulate:simulate", "Replay campaigns on a labeled table, to see what labels would buy."),
    "campaign": ("campaigns:campaign", "Create, list, watch, update and delete campaigns on the service."),
    "batch": ("exchange:batch", "Write a batch to a file for labelers."),
    "labels": ("exchange:labels", "Import labels from a file, or take them back."),
    "export": ("export:export", "Download a campaign's labels, training set or model."),
    "predict": ("predict:predict", "Predict on a file."),
    "report": ("report:report", "Write a campaign's report as one HTML file."),
    "connect": ("connect:connect", "Connect a campaign to Label Studio or to a vendor's URL."),
    "audit": ("audit:audit", "Check anyone's predictions for gaps between groups, and for proxies."),
    "monitor": ("monitors:monitor", "Watch a model in use: post its decisions and outcomes, and see the alerts."),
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
# No verdict has these exit codes. They are sysexits' EX_SOFTWARE, and a shell's for Ctrl-C and a closed pipe.
CRASHED, INTERRUPTED, PIPE_CLOSED = 70, 130, 141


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

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        _refuse_repeats(command, rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except (BrokenPipeError, KeyboardInterrupt, click.Abort) as error:
            if ctx.invoked_subcommand != "audit":  # click exits with 1, which for an audit means a fail
                raise
            ctx.exit(PIPE_CLOSED if isinstance(error, BrokenPipeError) else INTERRUPTED)
        except (FairloopError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else CRASHED if ctx.invoked_subcommand == "audit" else 1)
        except Exception:
            traceback.print_exc()
            ctx.exit(CRASHED)


def _refuse_repeats(command: click.Command | None, args: list[str]) -> None:
    """Click would silently take the last of an option that is given twice."""
    if command is None:
        return
    context = click.Context(command, resilient_parsing=True)
    _, rest, given = command.make_parser(context).parse_args(list(args))
    for option, times in Counter(given).items():
        if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.count):
            raise InputError(f"{max(option.opts, key=len)} is given {times} times, and takes one value. Give it once.")
    if isinstance(command, click.Group) and rest:
        _refuse_repeats(command.get_command(context, rest[0]), rest[1:])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__)
def main() -> None:
    """Build a fair model, verify your own, or watch one in use, on as few labels as it takes."""
