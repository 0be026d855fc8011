"""What the commands for CLOVER and federated forgetting share."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from fairloop.arrays import Json
from fairloop.cli.output import progress
from fairloop.errors import InputError
from fairloop.methods.settings import Progress
from fairloop.phrases import figure


def destination(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    """Refuse a path that cannot be written before the work, not after it."""
    if path is not None and (Path(path).is_dir() or not Path(path).parent.is_dir()):
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")
    return path


def estimate(found: Json | None) -> str:
    return figure(found["value"], found["interval"]) if found else "undefined"


@contextmanager
def stages() -> Iterator[Progress]:
    """A bar for each stage in turn."""
    with ExitStack() as bar:
        current, shown, advance = "", 0, None

        def show(stage: str, done: int, total: int) -> None:
            nonlocal current, shown, advance
            if advance is None or stage != current:
                bar.close()
                current, shown, advance = stage, 0, bar.enter_context(progress(stage, total))
            advance(done - shown)
            shown = done

        yield show
