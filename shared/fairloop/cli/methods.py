"""What the commands of the three further methods share."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from fairloop.arrays import Json
from fairloop.cli.output import progress
from fairloop.cli.remote import NEW_FILE, check_writable
from fairloop.errors import InputError
from fairloop.methods.progress import Progress
from fairloop.phrases import figure


def _writable(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """Checked first, so that a long training run is not lost to a slip in the path."""
    if path:
        check_writable(path)
    return path


model_output_option = click.option(
    "-o", "--output", type=NEW_FILE, required=True, callback=_writable, help="Where to save the model."
)
report_option = click.option(
    "--report", type=NEW_FILE, callback=_writable, help="Also write the results and charts to this HTML file."
)


def keep_apart(outputs: Iterable[str | Path | None], inputs: Iterable[str | Path | None]) -> None:
    taken = {Path(path).resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if Path(path).resolve() in taken:
            raise InputError(f"Writing to {path} would replace another file of this command. Choose another path.")
        taken.add(Path(path).resolve())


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
