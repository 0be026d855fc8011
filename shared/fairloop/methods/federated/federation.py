"""A federation: train it, let a client leave, and repair the fairness that left with it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import msgspec
import orjson

from fairloop.arrays import Array, one_thread
from fairloop.campaign.model import Model
from fairloop.campaign.model_file import with_checksum
from fairloop.checks import fields_of, load
from fairloop.docstrings import shows_settings
from fairloop.errors import InputError, NotReadyError, unknown
from fairloop.fairness.counts import count, undefined_rates
from fairloop.features.columns import CategoryFeature
from fairloop.features.encoder import Encoder
from fairloop.files import write_private
from fairloop.formats import json_bytes
from fairloop.learners.logistic import Logistic
from fairloop.methods.federated.client import Reply, Request, answer, check_name
from fairloop.methods.federated.results import Outcome, Stage
from fairloop.methods.federated.rows import Rows, binary_plan
from fairloop.methods.federated.server import Averaged, Repaired, ask_all, fed_avg, repair, training_request
from fairloop.methods.federated.settings import COLUMN_SETTINGS, Settings
from fairloop.progress import Progress, silent
from fairloop.rules.rules import Predictor
from fairloop.tables.read import read_table

if TYPE_CHECKING:
    from fairloop.methods.federated.workers import Workers

_IN_MEMORY = ""  # what is saved in place of a path


class Forgotten(TypedDict):
    client: str
    exact: bool


class _Stored(msgspec.Struct):
    """What a federation's file holds besides the model. Tables are named by their paths, and workers by None."""

    settings: Settings
    clients: dict[str, str | None]
    forgotten: list[Forgotten]
    validation: str | None
    test: str | None


class Federation:
    """Clients that train one logistic model by FedAvg, and that can be forgotten.

    Example:
        >>> rows = [{"sex": "FM"[n % 2], "skill": n % 7, "hired": int(n % 7 > 2)} for n in range(140)]
        >>> clients = {"north": rows[:70], "south": rows[70:]}
        >>> federation = Federation(clients, rows, label="hired", positive=1, sensitive=["sex"])
        >>> list(federation.train()["stages"])
        ['trained']
        >>> federation.save("model.json")
        >>> federation = Federation.load("model.json", clients, rows)
        >>> federation.forget("south")["exact"]
        True
        >>> federation.model.predict([{"skill": 0}, {"skill": 6}]).tolist()
        [0, 1]
    """

    @shows_settings(fields_of(Settings))
    def __init__(self, clients: Mapping[str, Any], validation: Any, *, test: Any = None, **settings: Any) -> None:
        """Set a federation up; `train` makes its model.

        Args:
            clients: Each name's table (a path, or one in memory), or None for a Celery worker of that name.
            validation: The server's labeled table, which steers a repair. The encoding is fitted on it alone, so the
                encoding holds nothing of any client.
            test: A labeled table to report on, by which nothing is chosen.
            {settings}
        """
        self.settings = load(Settings, settings)
        if not isinstance(clients, Mapping) or not clients:
            raise InputError("`clients` must map at least one name to a table, or to None for a worker.")
        self._sources = {check_name(name): source for name, source in clients.items()}
        self._held_out = {"validation": validation, "test": test}
        table = read_table(validation)
        self._plan = binary_plan(table, self.settings)
        self._validation = Rows.read(self._plan, table, "validation rows")
        self._test = None if test is None else Rows.read(self._plan, read_table(test), "test rows")
        self._check_validation()
        self._rows: dict[str, Rows] = {}
        self._weights: Array | None = None
        self.forgotten: list[Forgotten] = []

    def _check_validation(self) -> None:
        rows = self._validation
        if len(rows.groups.names) < 2:
            raise InputError("The validation table has one group, and fairness compares two or more. Add rows.")
        perfect = count(rows.groups.codes, rows.labels, rows.labels, len(rows.groups.names))
        if reasons := undefined_rates(perfect, self.settings.metric, rows.groups.names):
            raise InputError(f"In the validation table: {reasons[0]} Add such rows, or choose another metric.")

    @property
    def clients(self) -> list[str]:
        """The names of those that take part."""
        return sorted(self._sources)

    @property
    def files(self) -> list[str]:
        """The paths of the tables that were given as files."""
        return [
            path for source in (*self._sources.values(), *self._held_out.values()) if (path := _stored_path(source))
        ]

    @property
    def weights(self) -> Array:
        """The logistic model's weights."""
        if self._weights is None:
            raise NotReadyError("There is no model yet. Call `train` first.")
        return self._weights

    @property
    def model(self) -> Model:
        """The current model, which predicts from raw rows."""
        predictor = Predictor(Logistic.of(self.weights))
        return Model(self._plan.encoder, self._plan.classes, predictor, 1 + len(self.forgotten))

    @cached_property
    def _workers(self) -> "Workers":
        from fairloop.methods.federated.workers import Workers

        return Workers(self._plan)

    def _ask(self, names: Sequence[str], request: Request) -> dict[str, Reply]:
        remote = [name for name in names if self._sources[name] is None]
        replies = self._workers.ask(remote, request, self.settings.timeout) if remote else {}
        for name in [name for name in names if self._sources[name] is not None]:
            if name not in self._rows:  # read on first use, so a leaver's file is never opened
                self._rows[name] = self._read(name)
            replies[name] = answer(name, self._rows[name], request)
        return replies

    def _read(self, name: str) -> Rows:
        if isinstance(source := self._sources[name], str) and source == _IN_MEMORY:
            raise InputError(f"The table of client {name!r} was in memory when this was saved. Give it again.")
        return Rows.read(self._plan, read_table(source), f"client {name!r}")

    def averaged(self, names: Sequence[str], settings: Settings, progress: Progress = silent) -> Averaged:
        """FedAvg over these clients, from zero. The federation's own model does not change. @private"""
        return fed_avg(self._ask, names, self._plan.encoder.width, settings, progress)

    def repaired(self, start: Averaged, leaver: str, settings: Settings, progress: Progress = silent) -> Repaired:
        """A repair of `start`. The leaver is asked for nothing, unless `shortlist` is "leaver". @private"""
        like = None
        if settings.shortlist == "leaver":
            like = ask_all(self._ask, [leaver], training_request(start.weights, settings, 0))[leaver].update
        with one_thread():
            return repair(self._ask, start, self._validation, settings, progress, like)

    def measure(self, weights: Array, names: Sequence[str], uploaded: int = 0) -> Stage:
        """Fairness and accuracy on the server's tables, and the lowest accuracy among these clients. @private"""
        replies = self._ask(names, Request(weights))
        return {
            "validation": self._validation.scores(weights, self.settings.metric),
            "test": self._test.scores(weights, self.settings.metric) if self._test else None,
            "worst_client_accuracy": min((reply.accuracy or 0.0 for reply in replies.values()), default=None),
            "silent": sorted(set(names) - set(replies)),
            "uploaded_bytes": uploaded,
        }

    def train(self, progress: Progress = silent) -> Outcome:
        """Run FedAvg over every client, and return the model's scores.

        Args:
            progress: Called with the stage, the rounds done and the rounds in all.
        """
        trained = self.averaged(self.clients, self.settings, progress)
        self._weights = trained.weights
        stage = self.measure(trained.weights, self.clients, trained.uploaded)
        return {"metric": self.settings.metric, "stages": {"trained": stage}}

    def forget(self, leaver: str, progress: Progress = silent) -> Outcome:
        """Retrain from zero without a client, then repair fairness. The model is replaced only if all of it succeeds.

        Args:
            leaver: The client's name. Its table is not opened, unless `shortlist` is "leaver".
            progress: Called with the stage, the rounds done and the rounds in all.

        Returns:
            The scores before, after forgetting and after the repair, and each round of the repair.
        """
        if leaver not in self._sources:
            gone = leaver in [each["client"] for each in self.forgotten]
            raise InputError(f"{leaver!r} is forgotten already." if gone else unknown("client", leaver, self.clients))
        staying = [name for name in self.clients if name != leaver]
        if not staying:
            raise InputError(f"{leaver!r} is the last client, so nothing would be left to train on. Delete the model.")
        before = self.weights
        retrained = self.averaged(staying, self.settings, progress)
        repaired = self.repaired(retrained, leaver, self.settings, progress)
        stages = {
            "before": self.measure(before, staying),
            "forgotten": self.measure(retrained.weights, staying, retrained.uploaded),
            "repaired": self.measure(repaired.weights, staying, retrained.uploaded + repaired.uploaded),
        }
        exact = self.settings.shortlist != "leaver"
        del self._sources[leaver]
        self._rows.pop(leaver, None)
        self._weights = repaired.weights
        self.forgotten.append({"client": leaver, "exact": exact})
        metric, shortlist, rounds = self.settings.metric, repaired.shortlist, repaired.rounds
        return Outcome(metric=metric, leaver=leaver, exact=exact, stages=stages, shortlist=shortlist, rounds=rounds)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one JSON file, which `fairloop.Model.load` reads too. It names the tables' files, and holds no rows.

        Args:
            path: The file to write.
        """
        clients = {name: _stored_path(source) for name, source in self._sources.items()}
        stored = _Stored(self.settings, clients, self.forgotten, *map(_stored_path, self._held_out.values()))
        write_private(Path(path), json_bytes(with_checksum(self.model.to_json() | {"federation": stored})))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        clients: Mapping[str, Any] | None = None,
        validation: Any = None,
        *,
        test: Any = None,
        **changes: Any,
    ) -> "Federation":
        """Read a federation that `save` wrote.

        Args:
            path: The file.
            clients: The tables that were in memory, or have moved. A leaver's is not needed.
            validation: The same validation table, if it was in memory or has moved.
            test: Likewise, or a new test table.
            **changes: New values for any settings but those that fix how rows are read.
        """
        model = Model.load(path)
        try:
            stored = msgspec.convert(orjson.loads(Path(path).read_bytes()).get("federation"), _Stored)
        except msgspec.ValidationError:
            raise InputError(
                f"{path} is a model, but not a federation's. Make one with `fairloop federated train`."
            ) from None
        if fixed := [name for name in changes if name in COLUMN_SETTINGS]:
            raise InputError(f"`{fixed[0]}` is fixed once a federation is trained. Train a new one to change it.")
        if unknown_names := [name for name in clients or {} if name not in stored.clients]:
            raise InputError(unknown("client", unknown_names[0], stored.clients))
        if validation is None and stored.validation == _IN_MEMORY:
            raise InputError("The validation table was in memory when this was saved. Give it again.")
        federation = cls(
            stored.clients | dict(clients or {}),
            stored.validation if validation is None else validation,
            test=stored.test or None if test is None else test,
            **asdict(stored.settings) | changes,
        )
        if (
            _encoding(federation._plan.encoder) != _encoding(model.encoder)
            or (linear := model.predictor.linear) is None
        ):
            raise InputError(
                "The validation table is not the one that the model was trained with. "
                "Give that one, or train a new federation without the leaver and delete this model."
            )
        federation._weights, federation.forgotten = linear.weights, stored.forgotten
        return federation


def _encoding(encoder: Encoder) -> list[object]:
    """Without the categories' spellings, which change no feature."""
    return [(each.name, each.keys) if isinstance(each, CategoryFeature) else each for each in encoder.features]


def _stored_path(source: Any) -> str | None:
    if source is None or (isinstance(source, str) and source == _IN_MEMORY):
        return source
    return str(Path(source).absolute()) if isinstance(source, str | os.PathLike) else _IN_MEMORY
