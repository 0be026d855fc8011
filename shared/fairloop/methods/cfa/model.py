"""A trained robust classifier: raw inputs in, the user's own label values out."""

import os
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from fairloop.arrays import Array, Json
from fairloop.checks import load
from fairloop.errors import InputError
from fairloop.features.encoder import Encoder
from fairloop.learners.cfa.attack import Threat
from fairloop.learners.cfa.inputs import array_inputs, labeled, matrix_inputs, read_labels
from fairloop.learners.cfa.networks import Network, Shape, build
from fairloop.learners.cfa.scores import ATTACK_STEPS, Examples, logits_of, measure
from fairloop.learners.cfa.settings import Settings
from fairloop.methods.cfa.results import Evaluation, Label, TrainingRecord, evaluation
from fairloop.pytorch import Tensor, choose_device, load_weights, nn, save_weights, seeded, torch
from fairloop.tables.names import find_column
from fairloop.tables.read import read_table

if TYPE_CHECKING:
    from fairloop.report.page import Report

_KIND = "cfa"
_TABLE_ROWS = 20_000  # encoded at a time


@dataclass(frozen=True)
class Columns:
    """How a model reads a table."""

    encoder: Encoder
    label: str
    id_column: str | None


class _Header(msgspec.Struct):
    """What a saved model holds besides its weights."""

    classes: list[Label]
    shape: Shape
    built_in: str | None
    threat: Json  # a `Threat`, with its mask as nested lists
    columns: Json | None  # `Columns`, whose encoder migrates itself
    training: TrainingRecord


def _read_inputs(data: Any, shape: Shape, threat: Threat, columns: Columns | None) -> Tensor:
    if columns:
        return matrix_inputs(columns.encoder.transform(read_table(data)))
    inputs = array_inputs(data, threat.bounds)
    if [side for side in inputs.shape[1:] if side > 1] != [side for side in shape if side > 1]:
        raise InputError(f"The model reads inputs of shape {shape}, but these are {tuple(inputs.shape[1:])}.")
    return inputs.view(-1, *shape)


def read_examples(
    data: Any, labels: Any, classes: list[Label], shape: Shape, threat: Threat, columns: Columns | None
) -> Examples:
    """The labeled rows, as the network reads them. A table's labels are in its label column."""
    if columns and labels is None:
        data = read_table(data)
        labels = data[find_column(data.column_names, columns.label, "label column")]
    if labels is None:
        raise InputError("The inputs have no labels. Give one for each.")
    inputs = _read_inputs(data, shape, threat, columns)
    return labeled(inputs, read_labels(labels, len(inputs)), classes)


@dataclass(frozen=True)
class RobustModel:
    """A trained robust classifier, from `train`, `train_table` or `RobustModel.load`.

    Attributes:
        network: The trained module.
        classes: The label values, in the order of the network's outputs.
        shape: That of one input.
        threat: What the attacker could do in training.
        built_in: The network's name, or None for your own.
        columns: How a table is read, or None for a model of arrays.
        training: The settings, each epoch's record, the validation scores and any notes.

    Example:
        >>> from fairloop.methods import cfa
        >>> inputs, labels = np.tile(np.eye(2), (50, 1)), ["cat", "dog"] * 50
        >>> cfa.train(inputs, labels, epochs=4, steps=1).save("pets.cfa")
        >>> model = cfa.RobustModel.load("pets.cfa")
        >>> model.predict(inputs[:2]).tolist()
        ['cat', 'dog']
        >>> model.values_of(model.probabilities(inputs[:2]).argmin(axis=1)).tolist()
        ['dog', 'cat']
        >>> scores = model.evaluate(inputs, labels, steps=2)
        >>> scores["robust"]["worst"]
        1.0
        >>> model.report(scores).save("robustness.html").name
        'robustness.html'
    """

    network: nn.Module = field(repr=False)
    classes: list[Label]
    shape: Shape
    threat: Threat = field(repr=False)
    built_in: str | None
    columns: Columns | None = field(repr=False)
    training: TrainingRecord = field(repr=False)

    def probabilities(self, data: Any) -> Array:
        """Give each input's probabilities, with a column for each of `classes`.

        Args:
            data: Inputs like those trained on: arrays, or a table of raw rows.
        """
        pieces = [data]
        if self.columns:
            table = read_table(data)
            pieces = [table.slice(start, _TABLE_ROWS) for start in range(0, len(table), _TABLE_ROWS)]
        inputs = (_read_inputs(piece, self.shape, self.threat, self.columns) for piece in pieces)
        return torch.cat([logits_of(self.network, each) for each in inputs]).softmax(1).numpy()

    def values_of(self, codes: Array) -> Array:
        """Turn the network's output numbers into label values.

        Args:
            codes: Places in `classes`.
        """
        numeric = all(type(value) is int for value in self.classes)
        return np.asarray(np.array(self.classes, dtype=None if numeric else object)[codes])

    def predict(self, data: Any) -> Array:
        """Give each input's most probable label value.

        Args:
            data: Inputs like those trained on: arrays, or a table of raw rows.
        """
        return self.values_of(self.probabilities(data).argmax(axis=1))

    def evaluate(
        self, data: Any, labels: Any = None, *, epsilon: float | None = None, steps: int = ATTACK_STEPS, seed: int = 0
    ) -> Evaluation:
        """Attack the model, and measure each class's accuracy.

        Args:
            data: Inputs like those trained on.
            labels: One for each input; a table's are read from its label column.
            epsilon: The attack's radius; else the one that the model was trained for.
            steps: Steps in each of the two attacks.
            seed: Seed of the attacks' starts.

        Returns:
            Clean and robust accuracy by class, their mean and their worst, with 95% intervals.
        """
        given = load(Settings, {"epsilon": epsilon, "steps": steps, "seed": seed})
        threat = replace(self.threat, epsilon=given.epsilon or self.threat.epsilon)
        examples = read_examples(data, labels, self.classes, self.shape, threat, self.columns)
        scores = measure(self.network, examples, threat, steps=given.steps, seed=given.seed)
        return evaluation(scores, self.classes, threat.epsilon, given.steps)

    def report(self, scores: Evaluation | None = None) -> "Report":
        """Make an HTML page of the training run.

        Args:
            scores: A result of `evaluate`, to show in place of the validation scores.
        """
        from fairloop.methods.cfa.report import training_report

        return training_report(self.training, scores)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file, which holds no code and no pickle.

        Args:
            path: The file to write.
        """
        threat = vars(self.threat) | {"movable": None if self.threat.movable is None else self.threat.movable.tolist()}
        columns = vars(self.columns) | {"encoder": self.columns.encoder.to_json()} if self.columns else None
        header = _Header(self.classes, self.shape, self.built_in, threat, columns, self.training)
        save_weights(path, _KIND, self.network.state_dict(), header)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], network: Network | None = None, *, device: str | None = None
    ) -> "RobustModel":
        """Read a model that `save` wrote.

        Args:
            path: The file.
            network: Your own network again, if the model was trained on one.
            device: A PyTorch device; else a GPU when there is one.
        """
        weights, stored = load_weights(path, _KIND, _Header)
        if (network := stored.built_in if network is None else network) is None:
            raise InputError("This model was trained on a network of your own. Give the same `network` to load it.")
        try:
            with seeded(0):
                built = build(network, stored.shape, len(stored.classes))
            built.load_state_dict(weights)
            bounds, mask = stored.threat["bounds"], stored.threat["movable"]
            threat = Threat(stored.threat["epsilon"], bounds and tuple(bounds), mask and torch.tensor(mask))
            read = stored.columns
            columns = Columns(Encoder.from_json(read["encoder"]), read["label"], read["id_column"]) if read else None
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"{path} is not a model that Fairloop saved.") from None
        except RuntimeError as error:
            raise InputError(f"The weights in {path} belong to another network. {error}") from None
        built.to(choose_device(device)).eval()
        return cls(built, stored.classes, stored.shape, threat, stored.built_in, columns, stored.training)
