"""A campaign in one process."""

import copy
import os
import time
import uuid
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from fairloop.api.results import Results
from fairloop.arrays import Json
from fairloop.batch import DEFAULT_LABELER, Batch, id_list, label_pairs
from fairloop.campaign import exports, requests
from fairloop.campaign.archive import Saved, new_archive, open_archive, write_table
from fairloop.campaign.dataset import Dataset, prepare
from fairloop.campaign.events import Event, PauseSet, Receipt
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.measuring import measure
from fairloop.campaign.model import Model, model_of, models, position_of, refitted
from fairloop.campaign.plan import POOL, STREAM, SYNTHETIC, Plan
from fairloop.campaign.rows import Rows
from fairloop.campaign.selection import Selection, select
from fairloop.campaign.settings import load_settings
from fairloop.campaign.status import history, status, why_idle
from fairloop.campaign.training import Trained, train
from fairloop.checks import load
from fairloop.errors import InputError, NotReadyError, listing
from fairloop.phrases import timestamp
from fairloop.tables.read import read_table

if TYPE_CHECKING:
    from fairloop.report.page import Report


_SPIN_ASKS, _SPIN_SECONDS = 1000, 10


class Campaign(Results):
    """Choose rows to label, take their labels, and train a fair model on them.

    `table`, `validation` and `test` are paths or DataFrames. `docs/settings.md` lists the settings.
    """

    def __init__(
        self,
        table: Any,
        *,
        validation: Any = None,
        test: Any = None,
        clock: Callable[[], float] = time.time,
        **settings: Any,
    ) -> None:
        checked = load_settings(settings)
        held_out = {
            role: read_table(given) for role, given in (("validation", validation), ("test", test)) if given is not None
        }
        data = prepare(checked, read_table(table), held_out)
        ids = {role: uuid.uuid4().hex for role in ("table", *held_out)}
        tables = dict(zip(ids.values(), [data.rows.table, *held_out.values()], strict=True))
        self._begin(uuid.uuid4().hex, {"tables": ids, "created_at": clock()}, tables, data, clock)

    def _begin(
        self, campaign_id: str, definition: Json, tables: dict[str, pa.Table], data: Dataset, clock: Callable[[], float]
    ) -> None:
        self.id, self._definition, self._tables, self._data, self._clock = campaign_id, definition, tables, data, clock
        self._ledger = Ledger(self._data.plan.settings, self._data.rows.seed_labels)
        self._events: list[Event] = []
        self._trained, self._selection = Trained(), Selection()
        self._evidence: Json | None = None
        self._offered_at: int | None = None
        self._idle: tuple[object, float, int] = None, 0.0, 0

    def ask(
        self, labeler: str = DEFAULT_LABELER, *, size: int | None = None, lease_seconds: float | None = None
    ) -> Batch | None:
        """The labeler's open batch, or a new one; None when the campaign is finished."""
        now, ledger, rows = self._clock(), self._ledger, self._data.rows
        request = requests.batch_request(labeler, now, now, size, lease_seconds)
        if not ledger.lease_of(request.labeler, now) and not ledger.finished:
            self._record(request)
            self._catch_up(now)
        lease = ledger.lease_of(request.labeler, now)
        if lease is None:
            if ledger.finished:
                return None
            self._check_not_spinning()
            return Batch(None, [], rows.plan.choices, None)
        unanswered = list(lease.open)
        return Batch(
            lease.id,
            rows.ids(unanswered),
            rows.plan.choices,
            timestamp(lease.expires_at),
            lambda: rows.items(unanswered),
        )

    def _check_not_spinning(self) -> None:
        """Nobody else can change a campaign in this process, so a loop that only gets empty batches would never end."""
        ledger, now = self._ledger, time.monotonic()
        standing, since, asks = self._idle
        if standing != (ledger.revision, ledger.batches, ledger.added.stream) or now - since > _SPIN_SECONDS:
            since, asks = now, 0
        self._idle = (ledger.revision, ledger.batches, ledger.added.stream), since, asks + 1
        if asks >= _SPIN_ASKS:
            raise NotReadyError(f"`ask` has had no rows to give {asks:,} times in a row. {why_idle(ledger)}")

    def tell(self, labels: Any, labeler: str = DEFAULT_LABELER) -> Receipt:
        """Take a mapping from id to label, where None is a skip. A new label for a row corrects it."""
        event = requests.labels(self._data.rows, self._ledger, labeler, label_pairs(labels), self._clock())
        return event.receipt(self._record(event))

    def import_labels(self, path: str | os.PathLike[str], **options: Any) -> Json:
        """Take the labels in a vendor's file. `docs/files.md` lists the options."""
        from fairloop.vendors.files.importing import import_labels
        from fairloop.vendors.files.options import ImportOptions
        from fairloop.vendors.files.presets import read_answers

        checked, rows = load(ImportOptions, options), self._data.rows
        answers = read_answers(path, rows.plan, checked)
        if not checked.dry_run:
            return import_labels(answers, rows, self._ledger, self._record, checked, self._clock())
        trial = copy.deepcopy(self._ledger)
        return import_labels(answers, rows, trial, trial.apply, checked, self._clock())

    def withdraw(self, ids: Iterable[Any], labeler: str | None = None) -> Receipt:
        """Take back one labeler's answers to these rows, or everyone's. They stay charged."""
        event = requests.withdrawal(self._data.rows, self._ledger, labeler, id_list(ids), self._clock())
        return event.receipt(self._record(event))

    def update(self, **changes: Any) -> None:
        """Change the budget, the goal or the batch size."""
        self._record(requests.settings_change(self._ledger, changes, self._clock()))

    def pause(self) -> None:
        self._record(PauseSet(self._clock(), True))

    def resume(self) -> None:
        self._record(PauseSet(self._clock(), False))

    def add_rows(self, table: Any) -> None:
        """Add rows to the pool; any that have a label are further seed rows."""
        self._add(read_table(table))

    def offer(self, rows: Any) -> list[str | None]:
        """Show the campaign rows of a stream. For each: its id if it is sent for labeling, or None if it is let go."""
        from fairloop.campaign.streaming import sample_stream

        now, ledger = self._clock(), self._ledger
        if ledger.position != self._offered_at or any(lease.expires_at <= now for lease in ledger.leases.values()):
            self._catch_up(now)  # an earlier offer alone changes nothing that this one is decided by
        sifted = sample_stream(self._data, ledger, self._trained.latest, read_table(rows), now)
        self._record(sifted.event)
        if sifted.rows is not None:
            self._add(sifted.rows, STREAM, sifted.keep)
        self._offered_at = ledger.position
        return sifted.ids

    def synthesize(self, count: int) -> list[str]:
        """Make up to `count` new rows near the decision boundary, to be labeled next. Returns their ids."""
        from fairloop.campaign.synthesis import synthesize

        self._catch_up(self._clock())
        rows, ids = synthesize(self._data, self._ledger, self._trained.latest.model, count)
        self._add(rows, SYNTHETIC)
        return ids

    def _add(self, more: pa.Table, origin: str = POOL, keep: list[str | None] | None = None) -> None:
        self._data = self._data.extended(more, origin)
        self._tables[table_id := uuid.uuid4().hex] = more
        self._record(
            requests.added_rows(
                table_id, self._data.plan.labels_of(more), self._clock(), len(self._ledger.added.tables), origin, keep
            )
        )

    @property
    def model(self) -> Model:
        self._catch_up(self._clock())
        return model_of(self._data.plan, self._trained)

    def models(self) -> list[Json]:
        """Every model that the campaign has had, oldest first."""
        self._catch_up(self._clock())
        return models(self._ledger)

    def model_version(self, version: int) -> Model:
        """One of `models()`. An earlier model is fitted again, on the labels that it had."""
        self._catch_up(self._clock())
        position = position_of(self._ledger, version)
        if version == self._trained.latest.version:
            return self.model
        earlier = self._replayed(self.id, self._definition, self._tables, self._data.plan, self._events[:position])
        return refitted(earlier._data, earlier._ledger)

    def status(self) -> Json:
        evidence = self._measured()
        return status(self.id, self._data.plan, self._ledger, evidence)

    def history(self) -> list[Json]:
        """The gap and the accuracy, with intervals, against labels spent."""
        evidence = self._measured()
        return history(self._ledger, evidence)

    def labelers(self) -> Json:
        """Each labeler's progress and agreement, and disagreement by group."""
        from fairloop.campaign.agreement import agreement

        return agreement(self._data.rows, self._ledger)

    def _report(self) -> "Report":
        from fairloop.report.campaign import campaign_report
        from fairloop.report.facts import campaign_facts

        return campaign_report(campaign_facts(self.status(), self.history(), self._data.rows, self._ledger))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the campaign with its tables, for `Campaign.load` or `fairloop restore`."""
        state = {
            "definition": self._definition | {"plan": self._data.plan.to_json()},
            "trained": self._trained.to_json(),
            "selection": self._selection.to_json(),
            **{f"model:{version}": model.to_json() for version, model in self._trained.models().items()},
        }
        with new_archive(path) as archive:
            archive.add(Saved(self.id, state, self._events))
            for table_id, table in self._tables.items():
                with archive.open_table(table_id) as file:
                    write_table(table, file)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], campaign: str | None = None, *, clock: Callable[[], float] = time.time
    ) -> "Campaign":
        """Go on from `save` or `fairloop backup`. `campaign` is the id, if the file holds several."""
        with open_archive(path) as archive:
            ids = [held for held in archive.campaign_ids if campaign in (held, None)]
            if len(ids) != 1:
                raise InputError(f"Name one of the campaigns in {path}: {listing(archive.campaign_ids) or 'none'}.")
            saved = archive.campaign(ids[0])
            state, tables = saved.state, {table_id: archive.table(table_id) for table_id in saved.table_ids}
            plan = Plan.from_json(state["definition"]["plan"])
            loaded = cls._replayed(saved.id, state["definition"], tables, plan, saved.events)
            loaded._clock = clock
            if "trained" in state:
                models = {int(name[6:]): model for name, model in state.items() if name.startswith("model:")}
                loaded._trained = Trained.from_json(state["trained"], models)
            if "selection" in state:
                loaded._selection = Selection.from_json(state["selection"])
            return loaded

    @classmethod
    def _replayed(
        cls, campaign_id: str, definition: Json, tables: dict[str, pa.Table], plan: Plan, events: list[Event]
    ) -> "Campaign":
        """The campaign after these events, without the trainer's and the selector's state."""
        roles = {role: tables[table_id] for role, table_id in definition["tables"].items()}
        rows, campaign = Rows(plan, roles.pop("table")), cls.__new__(cls)
        campaign._begin(campaign_id, definition, tables, Dataset(rows, roles), time.time)
        for event in events:
            campaign._record(event)
        for table_id, origin in campaign._ledger.added.tables.items():
            rows = rows.extended(tables[table_id], origin)
        if campaign._ledger.added.tables:
            campaign._data = Dataset(rows, roles)
        return campaign

    def _export(self, name: str) -> pa.Table:
        self._catch_up(self._clock())
        return exports.export(name, self._data.rows, self._ledger, self._trained.latest.model)

    def _measured(self) -> Json:
        self._catch_up(self._clock())
        if self._evidence is None or self._evidence["revision"] != self._ledger.revision:
            self._evidence = measure(self._data, self._ledger, self._trained.latest.model, self._trained.first.model)
        return self._evidence

    def _record(self, event: Event) -> int:
        self._events.append(event)
        return self._ledger.apply(event)

    def _catch_up(self, now: float) -> None:
        """Take the steps that the trainer and the selector would, until neither has one left."""
        while True:
            if self._trained.revision != self._ledger.revision:
                self._trained, trained = train(self._data, self._ledger, self._trained, now)
                self._record(trained)
            self._selection, event = select(self._data, self._ledger, self._trained, self._selection, now)
            if event is None:
                return
            self._record(event)
