"""The files that a command reads and writes."""

from collections.abc import Iterable
from pathlib import Path

import click

from fairloop.errors import InputError
from fairloop.files import check_writable, write_private

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)

output_option = click.option("-o", "--output", type=NEW_FILE, help="The file to write; else standard output.")
report_option = click.option("--report", type=NEW_FILE, help="Also write the results and charts as one HTML file.")


def _is_stream(output: Path | None) -> bool:
    return output is None or str(output) == "-" or (output.exists() and not output.is_file())


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None] = ()) -> None:
    """Before the work, so that neither a long run nor an input is lost to a slip in a path."""
    taken = {Path(path).resolve() for path in inputs if path}
    for path in (path for path in outputs if path and not _is_stream(path)):
        check_writable(path)
        if path.resolve() in taken:
            raise InputError(f"Writing to {path} would replace another file of this command. Choose another name.")
        taken.add(path.resolve())


def kind_of(output: Path | None) -> str | None:
    """The kind of table that the file's name asks for; None for standard output, a pipe or a device."""
    if output is None or _is_stream(output):
        return None
    from fairloop.tables.write import format_of

    return format_of(output)


def deliver(content: bytes, output: Path | None) -> None:
    if output is None or str(output) == "-":
        click.echo(content, nl=False)
    elif _is_stream(output):  # a pipe or a device, which must not be replaced
        output.write_bytes(content)
    else:
        write_private(output.resolve(), content)
