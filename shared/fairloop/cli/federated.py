"""`fairloop federated`: train a federation, forget a client, run a client, and compare the ways to repair."""

from pathlib import Path
from typing import Any

import click

from fairloop.checks import fields_of
from fairloop.cli.methods import model_output_option, stages
from fairloop.cli.options import given_settings, setting_options
from fairloop.cli.output import json_option, print_line, print_table, show
from fairloop.cli.paths import check_outputs, report_option
from fairloop.errors import InputError
from fairloop.methods import federated as method
from fairloop.methods.federated.results import Outcome, RepairComparison
from fairloop.methods.federated.settings import COLUMN_SETTINGS
from fairloop.methods.federated.wording import HEADER, caveats, gap_of, headline, role_of, stage_lines
from fairloop.phrases import rate_text

_FIELDS = fields_of(method.Settings)
_client_option = click.option(
    "--client", "files", multiple=True, metavar="[NAME=]FILE", help="A client's table, read in this process."
)
_worker_option = click.option("--worker", "workers", multiple=True, metavar="NAME", help="A client that is a worker.")
_test_option = click.option("--test", metavar="FILE", help="Labeled rows to report on, which nothing is chosen by.")


@click.group()
def federated() -> None:
    """Forget a federated client, and repair the fairness lost with it."""


def _clients(files: tuple[str, ...], workers: tuple[str, ...]) -> dict[str, str | None]:
    clients: dict[str, str | None] = {}
    named = [file.split("=", 1) if "=" in file else (Path(file).name.partition(".")[0], file) for file in files]
    for name, file in [*named, *((name, None) for name in workers)]:
        if name in clients:
            raise InputError(f"Two clients are named {name!r}. Name each with --client NAME=FILE.")
        clients[name] = file
    return clients


@federated.command()
@_client_option
@_worker_option
@click.option("--validation", required=True, metavar="FILE", help="The server's labeled rows, which steer a repair.")
@_test_option
@model_output_option
@setting_options(of=_FIELDS)
@json_option
def train(
    files: tuple[str, ...],
    workers: tuple[str, ...],
    validation: str,
    test: str | None,
    output: Path,
    as_json: bool,
    **options: Any,
) -> None:
    """Train a logistic model by FedAvg. Repeat --client or --worker for each client."""
    if not files + workers:
        raise InputError("Name the clients, each with --client FILE or --worker NAME.")
    federation = method.Federation(_clients(files, workers), validation, test=test, **given_settings(options))
    check_outputs([output], federation.files)
    with stages() as on_progress:
        outcome = federation.train(on_progress)
    federation.save(output)
    show(outcome, as_json, _print_outcome)


@federated.command()
@click.argument("model")
@click.argument("leaver")
@_client_option
@_worker_option
@click.option("--validation", metavar="FILE", help="The validation table, if it has moved.")
@_test_option
@report_option
@setting_options(of=_FIELDS, without=COLUMN_SETTINGS)
@json_option
def forget(
    model: str,
    leaver: str,
    files: tuple[str, ...],
    workers: tuple[str, ...],
    validation: str | None,
    test: str | None,
    report: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Retrain without LEAVER, repair fairness, and replace MODEL, which holds the leaver's influence.

    Clients and settings are those of the training, unless they are given again.
    """
    federation = method.Federation.load(
        model, _clients(files, workers), validation, test=test, **given_settings(options)
    )
    check_outputs([report], [model, *federation.files])
    with stages() as on_progress:
        outcome = federation.forget(leaver, on_progress)
    federation.save(model)
    show(outcome, as_json, _print_outcome)
    if report:
        method.forgetting_report(outcome).save(report)


def _print_outcome(outcome: Outcome) -> None:
    click.echo(f"\nThe gap is in {outcome['metric']}. On the {role_of(outcome)} rows, with 95% intervals:")
    print_table(HEADER, stage_lines(outcome))
    for line in ([headline(outcome)] if "leaver" in outcome else []) + caveats(outcome):
        print_line(line)


@federated.command()
@click.argument("name")
@click.argument("file")
def client(name: str, file: str) -> None:
    """Run the client NAME as a Celery worker. The rows of FILE never leave it."""
    from fairloop.methods.federated.client import check_name
    from fairloop.methods.federated.workers import serve_client

    click.echo(f"Starting client {check_name(name)!r}. Stop it with Ctrl-C.", err=True)
    serve_client(name, file)


@federated.command()
@click.argument("file", required=False)
@click.option("--clients", default=10, show_default=True, help="Clients to deal the rows out to.")
@click.option("--runs", default=10, show_default=True, help="Deals to average over.")
@setting_options(of=_FIELDS, without=("timeout",))
@json_option
def simulate(file: str | None, clients: int, runs: int, as_json: bool, **options: Any) -> None:
    """Deal FILE out to clients, let one leave, and compare the ways to repair. With no FILE it uses Adult."""
    from fairloop.simulation import ADULT_SETTINGS
    from fairloop.tables.read import ADULT

    settings = ({} if file else ADULT_SETTINGS | {"metric": "equal_opportunity"}) | given_settings(options)
    with stages() as on_progress:
        found = method.simulate(file or ADULT, clients=clients, runs=runs, progress=on_progress, **settings)
    show(found, as_json, print_comparison)


def print_comparison(found: RepairComparison) -> None:
    click.echo(f"\nThe gap is in {found['metric']}. Means of {found['runs']} runs, with 95% intervals:")
    gaps, shares = ("fairness", "validation_fairness"), ("accuracy", "worst_client_accuracy")
    print_table(
        ["Model", "Test gap", "Validation gap", "Test accuracy", "Worst client's", "Bytes after retraining"],
        [
            [
                name,
                *(rate_text(gap_of(figures[each])) for each in gaps),
                *(rate_text(figures[each]) for each in shares),
                f"{sent['value']:,.0f}",
            ]
            for name, figures in found["methods"].items()
            if (sent := figures["uploaded_bytes"])
        ],
    )
    click.echo(f"Leaving widens the gap by {rate_text(found['lost'])}.")
    if found["won_back"] is not None:
        click.echo(f"The repair wins back {found['won_back']:.0%} of that.")
    if (lead := found["over_uniform"]) and lead["interval"]:
        verdict = "beats" if lead["interval"][0] > 0 else "is not shown to beat"
        click.echo(
            f"The repair's choice of clients {verdict} uniform choice: its gap is narrower by {rate_text(lead)}."
        )
