"""A campaign's model: raw rows in, the user's own label values out."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np
import orjson

from fairloop import __version__
from fairloop.arrays import Array, Json, Matrix
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.model_file import deciding_parts, model_digest, verify_checksum, with_checksum
from fairloop.campaign.plan import Plan
from fairloop.campaign.training import Trained, train
from fairloop.errors import FairloopError, InputError, NotFoundError, NotReadyError, needs_extra
from fairloop.features.encoder import Encoder
from fairloop.files import write_private
from fairloop.formats import FORMAT, json_bytes, migrated
from fairloop.learners.labels import label_array, sorted_codes
from fairloop.phrases import timestamp
from fairloop.rules.rules import Predictor, load_predictor
from fairloop.tables.read import read_table


def _are_texts(rows: Any) -> bool:
    is_flat = isinstance(rows, list | tuple) or getattr(rows, "ndim", None) == 1
    return is_flat and any(isinstance(row, str) for row in rows)


@dataclass(eq=False, repr=False)
class Model:
    """A trained model: features, a scorer and a decision rule. It reads raw rows, and needs no campaign or service.

    To scikit-learn it is a classifier that is already fitted, so its scorers, SHAP and MLflow take it.

    Attributes:
        classes: The label values; the second is the positive one.
        version: Its number among the campaign's models.

    Example:
        >>> table = {"sex": ["F", "M"] * 4, "skill": [1, 2, 8, 9, 3, 4, 6, 7], "hired": ["no", "no", "yes", "yes"]}
        >>> table["hired"] += [None] * 4
        >>> campaign = fairloop.Campaign(table, label="hired", positive="yes", sensitive=["sex"], budget=4)
        >>> campaign.model.save("model.json")
        >>> model, rows = Model.load("model.json"), [{"skill": 0}, {"skill": 10}]
        >>> model.predict(rows).tolist(), model.digest == campaign.model.digest
        (['no', 'yes'], True)
        >>> labels, scores = model.predict_with_scores(rows)
        >>> model.classes_.tolist(), bool((model.predict_proba(rows)[:, 1] == scores).all())
        (['no', 'yes'], True)
        >>> model.score(rows, ["no", "no"])
        0.5
    """

    encoder: Encoder
    classes: list[Any]  # the second is the positive class
    predictor: Predictor
    version: int

    def __repr__(self) -> str:
        return f"Model(version={self.version}, classes={self.classes}, columns={len(self.encoder.columns)})"

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the features, the classes, the scorer and the rule. Reports name the model by it."""
        return model_digest(self.encoder, self.classes, self.predictor)

    @cached_property
    def classes_(self) -> Array:
        """The label values in sorted order, which is that of the columns of `predict_proba`."""
        return np.asarray(label_array(self.classes)[sorted_codes(self.classes)])

    @cached_property
    def feature_names_in_(self) -> Array:
        """The columns that the model reads, in the order in which it takes those of an array without names."""
        return np.array(self.encoder.columns, dtype=object)

    @property
    def n_features_in_(self) -> int:
        """How many columns the model reads."""
        return len(self.encoder.columns)

    def _encode(self, rows: Any) -> Matrix:
        names = self.encoder.columns
        if names == list(self.encoder.texts) and not names[1:] and _are_texts(rows):
            rows = {names[0]: rows}
        table = read_table(rows)
        is_unnamed = table.column_names == [str(place) for place in range(len(names))] and not hasattr(rows, "columns")
        return self.encoder.transform(
            table.rename_columns(names) if is_unnamed and not set(names) <= set(table.column_names) else table
        )

    def predict(self, rows: Any) -> Array:
        """Give each row's decision, as one of your label values.

        Args:
            rows: A path, or a table in memory, with the feature columns. Other columns are ignored. If the only
                feature is a text, a list of texts will do.
        """
        return np.asarray(label_array(self.classes)[self.predictor.predict(self._encode(rows))])

    def predict_proba(self, rows: Any) -> Array:
        """Give each row's probability of each class, with a column for each of `classes_`.

        These are the scorer's. The fair rule comes after them, so decide by `predict`, and not by the likeliest class.

        Args:
            rows: As for `predict`.
        """
        return np.asarray(self.predictor.predict_proba(self._encode(rows))[:, sorted_codes(self.classes)])

    def predict_with_scores(self, rows: Any) -> tuple[Array, Array]:
        """Give the decisions, and each row's probability of the positive class.

        Under a fair rule, a decision need not agree with a probability over 0.5.

        Args:
            rows: As for `predict`.
        """
        matrix = self._encode(rows)
        return label_array(self.classes)[self.predictor.predict(matrix)], self.predictor.predict_proba(matrix)[:, 1]

    def score(self, rows: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy of the decisions.

        Args:
            rows: As for `predict`.
            y: The true labels.
            sample_weight: A weight for each row.
        """
        from sklearn.metrics import accuracy_score

        return float(accuracy_score(y, self.predict(rows), sample_weight=sample_weight))

    # scikit-learn's protocol for a frozen estimator. Its base classes would add a second to every prediction's start.

    def fit(self, *_: object, **__: object) -> Self:
        """Changes nothing, as with `FrozenEstimator`. @private"""
        return self

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """There are none to tune. @private"""
        return {}

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        inputs = InputTags(allow_nan=True, categorical=True, string=True)
        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags(), input_tags=inputs)

    def __getstate__(self) -> dict[str, str]:
        """Other tools, such as MLflow, then keep the model file itself, which later releases go on reading."""
        return {"file": json_bytes(self.to_json()).decode()}

    def __setstate__(self, state: dict[str, str]) -> None:
        vars(self).update(vars(self.from_json(orjson.loads(state["file"]))))

    def to_json(self) -> Json:
        """The stored form. @private"""
        parts = deciding_parts(self.encoder, self.classes, self.predictor)
        return with_checksum({"format": FORMAT, **parts, "version": self.version})

    @classmethod
    def from_json(cls, stored: Json) -> "Model":
        """From the stored form, of any format. @private"""
        migrated(stored)
        verify_checksum(stored)
        encoder, predictor = Encoder.from_json(stored["encoder"]), load_predictor(stored["predictor"])
        model = cls(encoder, list(stored["classes"]), predictor, int(stored["version"]))
        if "checksum" not in stored:  # damage would otherwise show only in use
            blank = np.eye(1, encoder.width, encoder.width - 1, dtype=np.float32)
            with np.errstate(all="ignore"):
                predictor.predict(blank), predictor.predict_proba(blank).reshape(len(model.classes))
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as a JSON file, with a checksum and with no pickle in it.

        Args:
            path: The file to write. Only its owner can read it.
        """
        write_private(Path(path), json_bytes(self.to_json()))

    def to_onnx(self, path: str | os.PathLike[str] | None = None) -> bytes:
        """Convert the encoders, the scorer and the fair rule to one file, which needs only ONNX Runtime.

        It has an input of shape [rows, 1] for each feature column, under its name: doubles for numbers, with NaN where
        missing, and strings for categories. The outputs are `label`, and the positive class's `probability`.
        Converting needs the `onnx` extra.

        Args:
            path: A file to write it to. Only its owner can read it.

        Returns:
            The file's content. If a part of the model cannot be converted, an `InputError` names that part.

        Example:
            >>> import onnxruntime
            >>> table = {"sex": ["F", "M"] * 3, "skill": [1, 2, 8, 9, 3, 7], "hired": [0, 0, 1, 1, None, None]}
            >>> model = fairloop.Campaign(table, label="hired", positive=1, sensitive="sex", budget=2).model
            >>> session = onnxruntime.InferenceSession(model.to_onnx("model.onnx"))
            >>> session.run(["label"], {"skill": [[0.0], [10.0]]})[0].tolist()
            [0, 1]
        """
        try:
            from fairloop.onnx_export.file import onnx_file
        except ModuleNotFoundError:
            raise InputError(needs_extra("Converting to ONNX", "onnx")) from None
        facts = {"digest": self.digest, "version": self.version, "positive": self.classes[1]}
        metadata = {f"model_{name}": str(value) for name, value in facts.items()} | {"fairloop": __version__}
        content = onnx_file(self.encoder, self.classes, self.predictor, metadata)
        if path is not None:
            write_private(Path(path), content)
        return content

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        """Read a model that `save`, or an earlier release, wrote. A file that has changed since is refused.

        Args:
            path: The file.
        """
        try:
            content = Path(path).read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        try:
            return cls.from_json(orjson.loads(content))
        except FairloopError:
            raise
        except Exception as error:  # skops, zipfile and NumPy each fail in many ways of their own
            raise InputError(f"{path} is damaged, or is not a model that Fairloop saved.") from error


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
