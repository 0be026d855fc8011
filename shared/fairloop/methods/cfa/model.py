"""A trained robust classifier: raw inputs in, the user's own label values out."""

import os
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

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


@dataclass(frozen=True)
class RobustModel:
    network: nn.Module = field(repr=False)
    classes: list[Any]  # in the order of the network's outputs
    shape: Shape  # of one input
    threat: Threat = field(repr=False)
    built_in: str | None  # the network's name, unless it is the user's own
    columns: Columns | None = field(default=None, repr=False)
    training: Json = field(default_factory=dict, repr=False)  # settings, history, kept, validation and notes

    def _inputs(self, data: Any) -> Tensor:
        if self.columns:
            return matrix_inputs(self.columns.encoder.transform(read_table(data)))
        inputs = array_inputs(data, self.threat.bounds)
        if [side for side in inputs.shape[1:] if side > 1] != [side for side in self.shape if side > 1]:
            raise InputError(f"The model reads inputs of shape {self.shape}, but these are {tuple(inputs.shape[1:])}.")
        return inputs.view(-1, *self.shape)

    def examples(self, data: Any, labels: Any = None) -> Examples:
        """The labeled rows, as the network reads them. A table's labels are in its label column."""
        if self.columns and labels is None:
            data = read_table(data)
            labels = data[find_column(data.column_names, self.columns.label, "label column")]
        if labels is None:
            raise InputError("The inputs have no labels. Give one for each.")
        inputs = self._inputs(data)
        return labeled(inputs, read_labels(labels, len(inputs)), self.classes)

    def probabilities(self, data: Any) -> Array:
        """A column for each of `classes`."""
        pieces = [data]
        if self.columns:
            table = read_table(data)
            pieces = [table.slice(start, _TABLE_ROWS) for start in range(0, len(table), _TABLE_ROWS)]
        return torch.cat([logits_of(self.network, self._inputs(piece)) for piece in pieces]).softmax(1).numpy()

    def values_of(self, codes: Array) -> Array:
        numeric = all(type(value) is int for value in self.classes)
        return np.asarray(np.array(self.classes, dtype=None if numeric else object)[codes])

    def predict(self, data: Any) -> Array:
        return self.values_of(self.probabilities(data).argmax(axis=1))

    def evaluate(
        self, data: Any, labels: Any = None, *, epsilon: float | None = None, steps: int = ATTACK_STEPS, seed: int = 0
    ) -> Json:
        """Each class's accuracy, clean and under attack, with 95% intervals."""
        given = load(Settings, {"epsilon": epsilon, "steps": steps, "seed": seed})
        threat = replace(self.threat, epsilon=given.epsilon or self.threat.epsilon)
        scores = measure(self.network, self.examples(data, labels), threat, steps=given.steps, seed=given.seed)
        return {"epsilon": threat.epsilon, "steps": given.steps} | scores.to_json(self.classes)

    def report(self, scores: Json | None = None) -> "Report":
        """A page of the training run, with the result of `evaluate` if it is given."""
        from fairloop.methods.cfa.report import training_report

        return training_report(self.training, scores)

    def save(self, path: str | os.PathLike[str]) -> None:
        movable = self.threat.movable
        about = {
            "classes": self.classes,
            "shape": self.shape,
            "built_in": self.built_in,
            "threat": vars(self.threat) | {"movable": None if movable is None else movable.tolist()},
            "columns": self.columns and vars(self.columns) | {"encoder": self.columns.encoder.to_json()},
            "training": self.training,
        }
        save_weights(path, _KIND, self.network.state_dict(), about)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], network: Network | None = None, *, device: str | None = None
    ) -> "RobustModel":
        """The file holds no code, so a model of your own network needs that `network` again."""
        weights, about = load_weights(path, _KIND)
        try:
            model = cls._described(about, network)
            model.network.load_state_dict(weights)
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"{path} is not a model that Fairloop saved.") from None
        except RuntimeError as error:
            raise InputError(f"The weights in {path} belong to another network. {error}") from None
        model.network.to(choose_device(device)).eval()
        return model

    @classmethod
    def _described(cls, about: Json, network: Network | None) -> "RobustModel":
        if network is None and about["built_in"] is None:
            raise InputError("This model was trained on a network of your own. Give the same `network` to load it.")
        shape, threat, columns = tuple(about["shape"]), about["threat"], about["columns"]
        with seeded(0):
            built = build(about["built_in"] if network is None else network, shape, len(about["classes"]))
        movable = None if threat["movable"] is None else torch.tensor(threat["movable"])
        return cls(
            built,
            about["classes"],
            shape,
            Threat(threat["epsilon"], threat["bounds"] and tuple(threat["bounds"]), movable),
            about["built_in"],
            columns and Columns(**columns | {"encoder": Encoder.from_json(columns["encoder"])}),
            about["training"],
        )
