"""A campaign's model: raw rows in, the user's own label values out."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import orjson

from fairloop.arrays import Array, Json, Matrix
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import Plan
from fairloop.campaign.training import Trained, train
from fairloop.errors import InputError, NotFoundError, NotReadyError
from fairloop.features.encoder import Encoder
from fairloop.files import write_private
from fairloop.formats import FORMAT, migrated
from fairloop.phrases import timestamp
from fairloop.rules.rules import Predictor, load_predictor
from fairloop.tables.read import read_table


@dataclass(frozen=True)
class Model:
    """A trained model: features, a scorer and a decision rule. It reads raw rows, and needs no campaign or service.

    Attributes:
        classes: The label values; the second is the positive one.
        version: Its number among the campaign's models.

    Example:
        >>> table = {"sex": ["F", "M"] * 4, "skill": [1, 2, 8, 9, 3, 4, 6, 7], "hired": ["no", "no", "yes", "yes"]}
        >>> table["hired"] += [None] * 4
        >>> campaign = fairloop.Campaign(table, label="hired", positive="yes", sensitive=["sex"], budget=4)
        >>> campaign.model.save("model.json")
        >>> model = Model.load("model.json")
        >>> model.predict([{"skill": 0}, {"skill": 10}]).tolist()
        ['no', 'yes']
        >>> labels, scores = model.predict_with_scores([{"skill": 10}])
        >>> float(scores[0]) > 0.5
        True
    """

    encoder: Encoder
    classes: list[Any]  # the second is the positive class
    predictor: Predictor
    version: int

    def _encode(self, rows: Any) -> Matrix:
        return self.encoder.transform(read_table(rows))

    def _values(self, codes: Array) -> Array:
        alike = len({type(value) for value in self.classes}) == 1 and not isinstance(self.classes[0], str)
        return np.asarray(np.array(self.classes, dtype=None if alike else object)[codes])

    def predict(self, rows: Any) -> Array:
        """Give each row's decision, as one of your label values.

        Args:
            rows: A path, or a table in memory, with the feature columns. Other columns are ignored.
        """
        return self._values(self.predictor.predict(self._encode(rows)))

    def predict_with_scores(self, rows: Any) -> tuple[Array, Array]:
        """Give the decisions, and each row's probability of the positive class.

        Under a mitigation, a decision need not agree with a probability over 0.5.

        Args:
            rows: A path, or a table in memory, with the feature columns. Other columns are ignored.
        """
        matrix = self._encode(rows)
        return self._values(self.predictor.predict(matrix)), self.predictor.predict_proba(matrix)[:, 1]

    def to_json(self) -> Json:
        """The stored form. @private"""
        predictor = self.predictor.to_json()
        return {
            "format": FORMAT,
            "encoder": self.encoder.to_json(),
            "classes": self.classes,
            "predictor": predictor,
            "version": self.version,
        }

    @classmethod
    def from_json(cls, stored: Json) -> "Model":
        """From the stored form, of any format. @private"""
        migrated(stored)
        encoder, predictor = Encoder.from_json(stored["encoder"]), load_predictor(stored["predictor"])
        return cls(encoder, stored["classes"], predictor, stored["version"])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as a JSON file, with no pickle in it.

        Args:
            path: The file to write. Only its owner can read it.
        """
        write_private(Path(path), orjson.dumps(self.to_json()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        """Read a model that `save`, or an earlier release, wrote.

        Args:
            path: The file.
        """
        try:
            return cls.from_json(orjson.loads(Path(path).read_bytes()))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        except (orjson.JSONDecodeError, AttributeError, KeyError, TypeError):
            raise InputError(f"{path} is not a model that Fairloop saved.") from None


def model_of(plan: Plan, trained: Trained) -> Model:
    if trained.latest.model is None:
        raise NotReadyError("There is no model yet: fitting one needs labels of at least two classes.")
    return Model(plan.encoder, plan.classes, trained.latest.model, trained.latest.version)


class ModelEntry(TypedDict):
    version: int
    spent: int
    training_rows: int
    at: str


def models(ledger: Ledger) -> list[ModelEntry]:
    """Every model that the campaign has had, oldest first."""
    return [
        {
            "version": entry.version,
            "spent": entry.spent,
            "training_rows": entry.training_rows,
            "at": timestamp(entry.at),
        }
        for entry in ledger.history.versions
    ]


def position_of(ledger: Ledger, version: int) -> int:
    """How many events the log had when this version was fitted."""
    count = len(ledger.history.versions)
    if not 1 <= version <= count:
        raise NotFoundError(f"There is no model version {version}: the campaign has had {count}.")
    return ledger.history.versions[version - 1].position


def refitted(data: Dataset, ledger: Ledger) -> Model:
    """The model that was fitted on this earlier ledger. Storing every version would outgrow the labels."""
    return model_of(data.plan, train(data, ledger, Trained(), 0.0)[0])
