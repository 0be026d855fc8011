from copy import copy
from pathlib import Path
from typing import Any

import click
from marshmallow import fields

from fairloop.analysis.simulation_result import SimulationResult, verdict_chances
from fairloop.analysis.trade_off import GapAndAccuracy
from fairloop.api.client import Client
from fairloop.api.simulate import simulate as run_simulation
from fairloop.arrays import Json
from fairloop.campaign.settings import SETTING_FIELDS
from fairloop.campaign.status import Status
from fairloop.cli.options import given_settings, setting_options
from fairloop.cli.output import json_option, print_json, print_table, printable, progress, show
from fairloop.cli.paths import check_outputs, report_option
from fairloop.cli.views import print_before_and_after, print_status
from fairloop.errors import InputError
from fairloop.phrases import figure
from fairloop.simulation import ADULT_SETTINGS, play
from fairloop.simulation.comparison import (
    COMPARED,
    DEFAULT_SEEDS,
    SIMULATION_FIELDS,
    Comparison,
    campaign_settings,
    staged,
)
from fairloop.tables.read import ADULT, read_table


def _repeatable(field: fields.Field[Any]) -> fields.Field[Any]:
    several = fields.List(copy(field), metadata=field.metadata)
    several.validators = field.validators
    return several


_OPTIONS = {name: _repeatable(field) if name in COMPARED else field for name, field in SETTING_FIELDS.items()}


@click.command()
@click.argument("file", required=False)
@click.option("--seeds", metavar="N", help=f"Random splits to compare over. [default: {DEFAULT_SEEDS}]")
@report_option
@click.option("--service", is_flag=True, help="Run on the trainers of the service at FAIRLOOP_URL.")
@click.option("--processes", type=click.IntRange(1), help="Local processes to run on. [default: one a core]")
@setting_options(of=_OPTIONS, without=("stream_rate",))
@setting_options("free_labels", of=SIMULATION_FIELDS)
@json_option
def simulate(
    file: str | None, report: Path | None, service: bool, processes: int | None, as_json: bool, **options: Any
) -> None:
    """Hide the labels of FILE, replay a campaign, and print held-out fairness and accuracy, and the verdict.

    With no FILE it uses the Adult sample. The budget is 1,000 unless given.

    To compare, repeat --strategy, --budget, --batch-size or --fairness-share, or give --seeds, --report, --service
    or --processes. Random labels are always among what is compared, and each gets the chance of each verdict.
    """
    settings: Json = ({} if file else ADULT_SETTINGS) | given_settings(options)
    comparison = Comparison.of(settings)
    repeated = any(len(settings.get(name, ())) > 1 for name in COMPARED)
    if not (repeated or "seeds" in settings or report or service or processes):
        _replay_one(file or ADULT, comparison.settings_of(0), as_json)
        return
    check_outputs([report], [file])
    if service and processes:
        raise InputError("--processes is for this machine. Leave it out with --service.")
    with progress("Replaying", comparison.runs) as advance:
        client = Client() if service else None
        result = run_simulation(file or ADULT, client=client, processes=processes, on_runs=advance, **settings)
    show(result, as_json, _print_comparison)
    if report:
        from fairloop.report.simulation import simulation_report

        click.echo(f"The plots are in {printable(simulation_report(result).save(report))}.", err=True)


def _final_status(table: Any, settings: Json, title: str) -> Status:
    campaign, scenario = staged(table, settings)
    with progress(title, settings["budget"]) as advance:
        play(campaign, scenario.answers, advance, campaign_settings(settings).votes)
    return campaign.status()


def _replay_one(source: Any, settings: Json, as_json: bool) -> None:
    table = read_table(source)
    status = _final_status(table, settings, "Labeling")
    if settings.get("prediction"):
        show(status, as_json, print_status)
        return
    at_random = settings | {"strategy": "random", "budget": status["budget"]["spent"] or 1, "stop_early": False}
    is_random = settings["strategy"] == "random"
    random = (status if is_random else _final_status(table, at_random, "Random labels"))["test"]
    if as_json:
        print_json({**status, "random": random})
        return
    print_before_and_after(status, {"with no goal": status["unsteered"] and status["unsteered"]["test"]})
    if random and not is_random:
        click.echo(
            f"With as many random labels, the gap is {figure(random['gap'], random['interval'])} "
            f"and the accuracy {figure(random['accuracy'], random['accuracy_interval'])}."
        )


def _print_comparison(result: SimulationResult) -> None:
    def cells(figures: GapAndAccuracy | None) -> list[str]:
        if figures is None:
            return ["", ""]
        return [figure(figures["gap"], figures["interval"]), figure(figures["accuracy"], figures["accuracy_interval"])]

    over = f", as means over {result['seeds']} seeds with 95% intervals" if result["seeds"] > 1 else ""
    where = f"On {result['test_rows']:,} held-out rows" if result["test_rows"] else "At the end"
    click.echo(f"\n{where}{over}:")
    start = result["variants"][0]["curve"][0]
    print_table(
        ["", f"{result['metric']} gap", "accuracy", "gap less random's", "accuracy less random's"],
        [["before", *cells(start), "", ""]] * (start["accuracy"] is not None)
        + [[variant["name"], *cells(variant), *cells(variant["against_random"])] for variant in result["variants"]],
    )
    click.echo("\nThe chance of each verdict:")
    print_table(*verdict_chances(result["variants"]))
    click.echo("\n".join(["", *result["notes"]]))
