"""What the commands of the three further methods share."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import click

from fairloop.cli.output import progress
from fairloop.cli.paths import NEW_FILE
from fairloop.progress import Progress

model_output_option = click.option("-o", "--output", type=NEW_FILE, required=True, help="Where to save the model.")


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
