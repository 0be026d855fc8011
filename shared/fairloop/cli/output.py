"""Tables, progress and JSON for the terminal. Users' text is never read as markup or control codes."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from fairloop.formats import json_bytes

Result = TypeVar("Result")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")


def printable(value: Any) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


def print_json(value: Any) -> None:
    click.echo(json_bytes(value))


def show(result: Result, as_json: bool, readable: Callable[[Result], None]) -> None:
    """Print a command's result: as JSON, or for people."""
    (print_json if as_json else readable)(result)


def print_line(text: str = "") -> None:
    click.echo(printable(text))


def print_table(header: Sequence[str], lines: Iterable[Sequence[Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        table.add_column(Text(printable(title)), overflow="fold")
    for line in lines:
        table.add_row(*(Text(printable(cell)) for cell in line))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar on standard error; the function that it yields advances it."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(title, total=total)
        yield lambda steps: bar.advance(task, steps)


@contextmanager
def working(title: str) -> Iterator[None]:
    """A spinner and the time so far, on a terminal, for work whose length is not known."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as spinner:
        spinner.add_task(printable(title), total=None)
        yield


def say(message: str) -> None:
    """A line for people, on standard error, so that standard output holds only the result."""
    click.echo(printable(message), err=True)
