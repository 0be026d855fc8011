from typing import Any

import click

from fairloop.analysis.inspect import INSPECT_FIELDS
from fairloop.analysis.inspect import inspect as run_inspection
from fairloop.cli.options import given_settings, setting_options
from fairloop.cli.output import json_option, print_json, print_table, printable


@click.command()
@click.argument("file")
@setting_options(of=INSPECT_FIELDS)
@json_option
def inspect(file: str, as_json: bool, **options: Any) -> None:
    """Show how a campaign would read each column of FILE, and why.

    With --sensitive it also finds copies of those columns, and gives each group's size. With --label it finds leaks.
    The exit code is 2 if a campaign would be refused until a question is settled.
    """
    result = run_inspection(file, **given_settings(options))
    if as_json:
        print_json(result)
    else:
        click.echo(f"{result['rows']:,} rows.\n")
        print_table(
            ["column", "role", "feature", "shown", "why"],
            (
                (each["name"], each["role"], "yes" * each["is_feature"], "yes" * each["is_shown"], each["reason"])
                for each in result["columns"]
            ),
        )
        if result["groups"]:
            click.echo()
            print_table(["group", "rows"], ((group["name"], f"{group['rows']:,}") for group in result["groups"]))
        for line in [*result["notes"], *(question["detail"] for question in result["questions"])]:
            click.echo(f"\n{printable(line)}")
    click.get_current_context().exit(2 if result["questions"] else 0)
