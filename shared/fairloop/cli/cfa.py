"""`fairloop cfa`: train, measure and use a robust classifier."""

import runpy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fairloop.checks import fields_of
from fairloop.cli.methods import model_output_option, stages
from fairloop.cli.options import given_settings, setting_options
from fairloop.cli.output import json_option, print_json, print_line, print_table, show, working
from fairloop.cli.paths import NEW_FILE, check_outputs, deliver, kind_of, report_option
from fairloop.errors import InputError
from fairloop.learners.cfa.settings import Settings

if TYPE_CHECKING:
    from fairloop.methods.cfa.model import RobustModel
    from fairloop.methods.cfa.results import Evaluation

_FIELDS = fields_of(Settings)
_EXISTING = click.Path(exists=True, path_type=Path)


_network_option = click.option(
    "--network", metavar="NAME", help="mlp (the default), cnn, or FILE.py:FUNCTION, which is run with (shape, classes)."
)
_device_option = click.option("--device", help="PyTorch's device; else a GPU when there is one.")


@click.group()
def cfa() -> None:
    """Train a robust classifier that protects its weakest class.

    DATA is a table, a folder of pictures with a subfolder for each class, or a .npz file with the arrays
    `images` and `labels`.
    """


@cfa.command()
@click.argument("data", type=_EXISTING)
@model_output_option
@click.option("--label", help="A table's label column.")
@click.option("--id-column", help="A table's column of row ids.")
@click.option("--categorical", multiple=True, help="A number column that holds codes. Repeat it for several.")
@click.option("--ignore", multiple=True, help="A column that is not a feature. Repeat it for several.")
@click.option("--perturb", multiple=True, help="A number column that an attacker can move; else all of them.")
@click.option(
    "--size", type=click.IntRange(1, 4096), help="Scale a folder's pictures to this long side; else up to 64."
)
@click.option("--validation", type=_EXISTING, help="Data that chooses the checkpoint; else a share is held out.")
@_network_option
@setting_options(of=_FIELDS)
@_device_option
@report_option
@json_option
def train(
    data: Path,
    output: Path,
    size: int | None,
    validation: Path | None,
    network: str | None,
    device: str | None,
    report: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Train on DATA, and save the model."""
    from fairloop.methods.cfa import fitting
    from fairloop.methods.cfa.images import holds_images
    from fairloop.methods.cfa.report import CHOSEN_ON, describe_checkpoint

    check_outputs([output, report], [data, validation])
    settings = given_settings(options)
    columns = {name: settings.pop(name) for name in list(settings) if name not in _FIELDS}
    if holds_images(data) and columns:
        raise InputError(f"--{next(iter(columns)).replace('_', '-')} is for tables, and {data} holds images.")
    if not holds_images(data) and "label" not in columns:
        raise InputError("Name the table's label column with --label.")
    settings |= {"network": _network(network) or "mlp", "device": device}
    with stages() as on_progress:
        settings["progress"] = on_progress
        if holds_images(data):
            pixels, labels = _labeled_images(data, None, size)
            held = _labeled_images(validation, pixels.shape[1:]) if validation else None
            model = fitting.train(pixels, labels, validation=held, **settings)
        else:
            model = fitting.train_table(data, validation=validation, **columns, **settings)
    model.save(output)
    if report:
        model.report().save(report)
    if as_json:
        print_json({**model.training, "model": str(output)})
        return
    click.echo(describe_checkpoint(model.training))
    _print_scores(model.training["validation"])
    for line in [CHOSEN_ON, *model.training["notes"], f"Saved the model to {output}."]:
        print_line(line)


@cfa.command()
@click.argument("model_file", metavar="MODEL", type=_EXISTING)
@click.argument("data", type=_EXISTING)
@click.option("--epsilon", type=float, help="The attack's radius; else the one that the model was trained for.")
@click.option("--steps", type=int, help="Steps in each of the two attacks.  [default: 20]")
@click.option("--seed", type=int, help="Seed of the attacks' starts.  [default: 0]")
@_network_option
@_device_option
@report_option
@json_option
def evaluate(
    model_file: Path,
    data: Path,
    network: str | None,
    device: str | None,
    report: Path | None,
    as_json: bool,
    **attack: Any,
) -> None:
    """Attack MODEL on labeled DATA, and give each class's accuracy."""
    check_outputs([report], [model_file, data])
    model = _load(model_file, network, device)
    labeled = (data,) if model.columns else _labeled_images(data, model.shape)
    with working("Attacking"):
        scores = model.evaluate(*labeled, **given_settings(attack))
    if report:
        model.report(scores).save(report)
    show(scores, as_json, _print_scores)


@cfa.command()
@click.argument("model_file", metavar="MODEL", type=_EXISTING)
@click.argument("data", type=_EXISTING)
@click.option("-o", "--output", type=NEW_FILE, help="A .csv, .xlsx, .jsonl or .parquet file; else CSV is printed.")
@_network_option
@_device_option
def predict(model_file: Path, data: Path, output: Path | None, network: str | None, device: str | None) -> None:
    """Write MODEL's prediction for each row or picture of DATA, with its probability."""
    from fairloop.methods.cfa.images import read_images
    from fairloop.tables.names import find_column
    from fairloop.tables.read import read_table
    from fairloop.tables.write import table_bytes

    check_outputs([output], [model_file, data])
    kind = kind_of(output) or "csv"
    model = _load(model_file, network, device)
    if model.columns:
        inputs, id_column = read_table(data), model.columns.id_column
        ids = inputs[find_column(inputs.column_names, id_column, "id column")] if id_column else range(len(inputs))
    else:
        images = read_images(data, model.shape)
        inputs, ids = images.pixels, images.names
    scores = model.probabilities(inputs)
    columns = {
        "id": ids,
        "prediction": model.values_of(scores.argmax(axis=1)),
        "confidence": scores.max(axis=1),
    }
    deliver(table_bytes(read_table(columns), kind), output)


def _network(name: str | None) -> Any:
    if name is None or ":" not in name:
        return name
    file, _, function = name.rpartition(":")
    found = runpy.run_path(file).get(function) if Path(file).is_file() else None
    if not callable(found):
        raise InputError(f"There is no Python file {file!r} with a function {function!r}. Give FILE.py:FUNCTION.")
    return found


def _load(path: Path, network: str | None, device: str | None) -> "RobustModel":
    from fairloop.methods.cfa.model import RobustModel

    return RobustModel.load(path, _network(network), device=device)


def _labeled_images(path: Path, shape: tuple[int, ...] | None, size: int | None = None) -> tuple[Any, Any]:
    from fairloop.methods.cfa.images import read_images

    images = read_images(path, shape, size)
    if images.labels is None:
        raise InputError(f"{path} has no labels. Give a subfolder for each class, or a 'labels' array in a .npz file.")
    return images.pixels, images.labels


def _print_scores(scores: "Evaluation") -> None:
    from fairloop.methods.cfa.report import UPPER_BOUND, class_table, describe_attack

    table = class_table(scores)
    click.echo(describe_attack(scores))
    print_table(table.header, table.rows)
    click.echo(UPPER_BOUND)
