"""From a user's images or table to a trained model."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fairloop.checks import fields_of, load
from fairloop.docstrings import shows_settings
from fairloop.errors import InputError, listing
from fairloop.features.columns import NumberFeature
from fairloop.features.encoder import fit_encoder
from fairloop.learners.cfa import inputs as reading
from fairloop.learners.cfa.attack import Threat
from fairloop.learners.cfa.networks import Network, build, count_outputs
from fairloop.learners.cfa.scores import ATTACK_STEPS, measure
from fairloop.learners.cfa.settings import IMAGE_EPSILON, TABLE_EPSILON, Settings
from fairloop.learners.cfa.training import EpochRecord, fit_network
from fairloop.methods.cfa.model import Columns, RobustModel, read_examples
from fairloop.methods.cfa.results import Evaluation, TrainingRecord, evaluation
from fairloop.progress import Progress, silent
from fairloop.pytorch import Tensor, choose_device, seeded, torch
from fairloop.tables.cells import Categories
from fairloop.tables.names import find_column
from fairloop.tables.read import read_table

_FEW_ROWS = 30


@shows_settings(fields_of(Settings))
def train(
    inputs: Any,
    labels: Any,
    *,
    network: Network = "mlp",
    validation: tuple[Any, Any] | None = None,
    bounds: tuple[float, float] | None = (0, 1),
    perturb: Any = None,
    device: str | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> RobustModel:
    """Train a robust classifier on images or other arrays.

    Args:
        inputs: One input to a row. Bytes are taken for pixels, and divided by 255.
        labels: One for each input.
        network: "mlp", "cnn", a module that returns logits, or a function of (shape, classes) that makes one.
        validation: (inputs, labels) to choose the checkpoint on; else a share of each class is held out.
        bounds: The lowest and the highest value of an input, or None.
        perturb: A mask, of one input's shape, of the values that an attacker can move; else all.
        device: A PyTorch device; else a GPU when there is one.
        progress: Called with the stage, the epochs done and the epochs in all.
        {settings}

    Returns:
        The model at the chosen checkpoint. Its `training` holds the run's record.

    Example:
        >>> inputs, labels = np.tile(np.eye(2), (50, 1)), ["cat", "dog"] * 50
        >>> train(inputs, labels, epochs=4, steps=1).predict(inputs[:2]).tolist()
        ['cat', 'dog']
    """
    chosen = load(Settings, settings)
    if bounds is not None and (np.shape(bounds) != (2,) or not bounds[0] < bounds[1]):
        raise InputError("`bounds` must be the lowest and the highest value of an input, or None.")
    bounds = None if bounds is None else (float(bounds[0]), float(bounds[1]))
    if bounds != (0, 1) and chosen.epsilon is None:
        raise InputError("Give `epsilon`, in the inputs' own units: the default suits only values from 0 to 1.")
    threat = Threat(chosen.epsilon or IMAGE_EPSILON, bounds)
    if bounds and threat.epsilon >= (bounds[1] - bounds[0]) / 2:
        raise InputError(
            f"An `epsilon` of {threat.epsilon:g} lets an attacker make all inputs alike. For 8 grey levels, give 0.031."
        )
    tensor = reading.array_inputs(inputs, bounds)
    if perturb is not None:
        movable = torch.tensor(reading.as_array(perturb).astype(bool))
        threat = replace(threat, movable=movable)
        if movable.shape != tensor.shape[1:] or not movable.any():
            raise InputError(f"`perturb` must have an input's shape, {tuple(tensor.shape[1:])}, and some true value.")
    if validation is not None and (not isinstance(validation, tuple | list) or len(validation) != 2):
        raise InputError("`validation` must be a pair: (inputs, labels).")
    found = reading.read_labels(labels, len(tensor))
    return _train(tensor, found, None, network, validation, threat, chosen, device, progress)


@shows_settings(fields_of(Settings))
def train_table(
    table: Any,
    *,
    label: str,
    id_column: str | None = None,
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
    perturb: Sequence[str] | None = None,
    network: Network = "mlp",
    validation: Any = None,
    device: str | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> RobustModel:
    """Train a robust classifier on a table. The model then reads raw rows.

    Args:
        table: A path or a table in memory. Rows with no label are left out.
        label: The label column.
        id_column: A column of ids, which is no feature.
        categorical: Number columns that are codes.
        ignore: Columns that are not features.
        perturb: The number columns that an attacker can move; else all of them.
        network: As for `train`.
        validation: A table to choose the checkpoint on; else a share of each class is held out.
        device: A PyTorch device; else a GPU when there is one.
        progress: Called with the stage, the epochs done and the epochs in all.
        {settings}

    Returns:
        The model at the chosen checkpoint. Its `training` holds the run's record.

    Example:
        >>> loans = {"debt": list(range(100)), "grade": ["A"] * 50 + ["B"] * 50}
        >>> train_table(loans, label="grade", epochs=4, steps=1).predict({"debt": [3, 97]}).tolist()
        ['A', 'B']
    """
    chosen, table = load(Settings, settings), read_table(table)

    def resolve(role: str, names: Sequence[str]) -> list[str]:
        listed = [names] if isinstance(names, str) else names
        return [find_column(table.column_names, name, f"`{role}` column") for name in listed]

    [label] = resolve("label", label)
    id_column = id_column and resolve("id_column", id_column)[0]
    withheld = {label, id_column, *resolve("ignore", ignore)}
    names = [name for name in table.column_names if name not in withheld]
    encoder, parsed = fit_encoder(table, names, resolve("categorical", categorical))
    numbers = [feature.name for feature in encoder.features if isinstance(feature, NumberFeature)]
    if not numbers:
        raise InputError("An attacker can move only numbers, and no feature is a number column. Add one.")
    movable = resolve("perturb", perturb) if perturb else numbers
    if others := [name for name in movable if name not in numbers]:
        raise InputError(f"`perturb` names {listing(others)}, but the number features are {listing(numbers)}.")
    threat = Threat(chosen.epsilon or TABLE_EPSILON, None, reading.number_columns(encoder, movable))
    return _train(
        reading.matrix_inputs(encoder.transform(table, parsed)), reading.read_labels(table[label], len(table)),
        Columns(encoder, label, id_column), network, None if validation is None else (validation, None),
        threat, chosen, device, progress,
    )  # fmt: skip


def _train(
    inputs: Tensor,
    labels: Categories,
    columns: Columns | None,
    network: Network,
    validation: tuple[Any, Any] | None,
    threat: Threat,
    settings: Settings,
    device: str | None,
    progress: Progress,
) -> RobustModel:
    shape, classes, place = tuple(inputs.shape[1:]), reading.find_classes(labels), choose_device(device)
    if settings.augment and (len(shape) not in (2, 3) or min(shape[-2:]) <= 4 or threat.movable is not None):
        raise InputError("`augment` needs images over four pixels a side, channels first, and no `perturb`.")
    with seeded(settings.seed), torch.enable_grad():
        built = build(network, shape, len(classes)).to(place)
        classes = _classes_of_outputs(classes, count_outputs(built, inputs[:2].to(place)))
        training = reading.labeled(inputs, labels, classes)
        unlabeled = len(inputs) - len(training)
        if validation is None:
            training, held = reading.hold_out(training, settings.validation_share, settings.seed)
        else:
            try:
                held = read_examples(*validation, classes, shape, threat, columns)
            except InputError as error:
                raise InputError(f"In the validation data: {error}") from None
        kept, history = fit_network(built, training, held, len(classes), threat, settings, progress)
    scores = evaluation(measure(built, held, threat, seed=settings.seed), classes, threat.epsilon, ATTACK_STEPS)
    record = TrainingRecord(
        settings=asdict(replace(settings, epsilon=threat.epsilon)), rows=len(training), history=history,
        kept={"epoch": kept.epoch, "averaged": kept.averaged}, validation=scores,
        notes=_notes(settings, history, scores, columns, unlabeled),
    )  # fmt: skip
    return RobustModel(built, classes, shape, threat, network if isinstance(network, str) else None, columns, record)


def _classes_of_outputs(classes: list[Any], outputs: int) -> list[Any]:
    """Labels that are already output numbers keep their outputs, as a pretrained network needs."""
    if outputs == len(classes):
        return classes
    if all(type(value) is int and 0 <= value < outputs for value in classes):
        return list(range(outputs))
    raise InputError(f"The network has {outputs} outputs, but the labels have {len(classes)} classes. Make them equal.")


def _notes(
    settings: Settings, history: list[EpochRecord], scores: Evaluation, columns: Columns | None, unlabeled: int
) -> list[str]:
    notes = []
    if settings.averaging != "none" and not any(epoch["averaged"] for epoch in history):
        cause = "The gate never passed" if settings.average_from < 1 else "Averaging never started"
        notes.append(f"{cause}, so these are the weights of one epoch alone. Lower `gate` or `average_from`.")
    if scores["robust"]["worst"] == 0:
        notes.append(
            f"No validation row of class {scores['robust']['worst_class']!r} withstands the attack. "
            "Lower `epsilon`, train for more `epochs`, or label more of that class."
        )
    if few := [each["class"] for each in scores["classes"] if each["rows"] < _FEW_ROWS]:
        notes.append(
            f"Under {_FEW_ROWS} validation rows are of class {listing(few)}, so the choice of checkpoint is noisy."
        )
    if unlabeled:
        notes.append(f"Rows left out for having no label: {unlabeled:,}.")
    left_out = columns.encoder.left_out if columns else {}
    return notes + [f"Column {name!r} is left out: {why}." for name, why in left_out.items()]
