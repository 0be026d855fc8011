"""Everything that can be done with a campaign, for the library, the routes, the vendors and simulations alike."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from fairloop.batch import DEFAULT_LABELER, Batch
from fairloop.campaign import events, requests
from fairloop.campaign.agreement import Agreement, agreement
from fairloop.campaign.exports import export
from fairloop.campaign.journal import Journal
from fairloop.campaign.memory import MemoryJournal
from fairloop.campaign.model import Model, ModelEntry, model_of, models, position_of, refitted
from fairloop.campaign.plan import POOL, STREAM, SYNTHETIC
from fairloop.campaign.status import Status, history, status
from fairloop.errors import InputError
from fairloop.evidence.measurement import HistoryPoint
from fairloop.phrases import timestamp


class Operations:
    """Each call checks its input, records events in the journal, and answers from what the journal then holds.

    No call waits for a worker. In memory, the steps that are due are taken first, so every answer is up to date.
    """

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._offered_at: int | None = None  # the log's length after the last offer

    def ask(
        self,
        labeler: str = DEFAULT_LABELER,
        *,
        size: int | None = None,
        lease_seconds: float | None = None,
        wait: float = 0,
    ) -> Batch | None:
        """The labeler's open batch or a new one. It is empty if none is ready, and None if the campaign is finished.

        The request stands for `wait` seconds, during which asking again records nothing more.
        """
        journal, ledger, now = self.journal, self.journal.ledger, self.journal.clock()
        request = requests.batch_request(labeler, now, now + wait + journal.request_grace, size, lease_seconds)
        journal.refresh()
        if not ledger.lease_of(request.labeler, now) and not ledger.finished:
            standing = ledger.requests.get(request.labeler)
            if (
                standing is None
                or standing.until < now + wait + 1
                or (standing.size, standing.lease_seconds) != (request.size, request.lease_seconds)
            ):
                journal.record(request)
            journal.run_steps(now)
        lease = ledger.lease_of(request.labeler, now)
        if lease is None:
            return None if ledger.finished else Batch(None, [], journal.plan.choices, None)
        unanswered, rows = list(lease.open), journal.rows
        items = partial(rows.items, unanswered)
        return Batch(lease.id, rows.ids(unanswered), journal.plan.choices, timestamp(lease.expires_at), items)

    def leave(self, labeler: str) -> None:
        """The labeler asks for nothing more, and gives their open batch back."""
        self.journal.record(requests.batch_request(labeler, now=0, until=0))
        if lease := self.journal.ledger.leases.get(labeler):
            self.journal.record(events.LeasesExpired(self.journal.clock(), [lease.id]))

    def tell(
        self,
        answers: Mapping[Any, Any] | Iterable[tuple[Any, Any]],
        labeler: str = DEFAULT_LABELER,
        *,
        only_given: bool = False,
        message: str | None = None,
    ) -> events.Receipt:
        """Take labels by id. `only_given` allows only rows that the labeler was sent; a `message` id counts once."""
        pairs = list(answers.items() if hasattr(answers, "items") else answers)
        return self._record_answers(requests.labels, labeler, pairs, only_given, message)

    def withdraw(
        self, ids: Iterable[Any], labeler: str | None = None, *, only_given: bool = False, message: str | None = None
    ) -> events.Receipt:
        """Take back one labeler's answers to these rows, or everyone's."""
        return self._record_answers(requests.withdrawal, labeler, list(ids), only_given, message)

    def _record_answers(
        self,
        checked: Callable[..., events.LabelsReceived | events.LabelsWithdrawn],
        labeler: str | None,
        answers: list[Any],
        only_given: bool,
        message: str | None,
    ) -> events.Receipt:
        journal, now = self.journal, self.journal.clock()
        try:  # what an older ledger allows, every later one does, so most calls need no read
            event = checked(journal.rows, journal.ledger, labeler, answers, now, only_given, message)
        except InputError:
            journal.refresh()
            event = checked(journal.rows, journal.ledger, labeler, answers, now, only_given, message)
        return event.receipt(journal.record(event))

    def update(self, changes: Mapping[str, object]) -> None:
        self.journal.refresh()
        event = requests.settings_change(self.journal.plan, self.journal.ledger, changes, self.journal.clock())
        if any(getattr(self.journal.ledger.settings, name) != value for name, value in event.changes.items()):
            self.journal.record(event)

    def set_paused(self, paused: bool) -> None:
        self.journal.record(events.PauseSet(self.journal.clock(), paused))

    def add_rows(self, table: pa.Table, table_id: str | None = None) -> None:
        """Add rows to the pool. `table_id` says that they are stored already; adding those again changes nothing.

        This, `offer` and `synthesize` check new rows against all earlier ones. If two overlap, one raises `BusyError`.
        """
        self.journal.refresh()
        if table_id not in self.journal.ledger.added.tables:
            self._add(table, len(self.journal.ledger.added.tables), table_id=table_id)

    def offer(self, table: pa.Table) -> list[str | None]:
        """Rows of a stream. For each: its id if it is sent for labeling, or None if it is let go."""
        from fairloop.campaign.streaming import sample_stream

        journal, ledger, now = self.journal, self.journal.ledger, self.journal.clock()
        if ledger.position != self._offered_at or any(lease.expires_at <= now for lease in ledger.leases.values()):
            journal.run_steps(now)  # an earlier offer alone changes nothing that this one is decided by
        fit = journal.trained().latest
        follows, decided = len(ledger.added.tables), sample_stream(journal.data, ledger, fit, table, now)
        journal.record(decided.event)  # first, so that a crash between the two cannot pass the rate
        if decided.rows is not None:
            self._add(decided.rows, follows, STREAM, decided.keep)
        self._offered_at = ledger.position
        return decided.ids

    def synthesize(self, count: int) -> list[str]:
        """Make up to `count` new rows near the decision boundary. Returns their ids."""
        from fairloop.campaign.synthesis import synthesize

        journal = self.journal
        journal.run_steps(journal.clock())
        model = journal.trained().latest.model
        follows = len(journal.ledger.added.tables)
        table, ids = synthesize(journal.data, journal.ledger, model, count)
        self._add(table, follows, SYNTHETIC)
        return ids

    def _add(
        self,
        table: pa.Table,
        follows: int,
        origin: str = POOL,
        keep: list[str | None] | None = None,
        table_id: str | None = None,
    ) -> None:
        journal = self.journal
        data = journal.data.extended(table, origin)
        table_id, labels = table_id or journal.tables.put(table), journal.plan.labels_of(table)
        journal.add_rows(requests.added_rows(table_id, labels, journal.clock(), follows, origin, keep), data)

    def model(self, version: int | None = None) -> Model:
        """The current model, or one of `models()`.

        A model that is handed out is kept, since decisions may rest on it. Keeping every version would outgrow the
        labels, so one that nobody was given is fitted again from the log.
        """
        journal, plan = self.journal, self.journal.plan
        journal.run_steps(journal.clock())
        trained = journal.trained()
        if version is None or version == trained.latest.version != 0:
            model = model_of(plan, trained)
        else:
            position = position_of(journal.ledger, version)
            predictor = journal.served(version) or trained.models().get(version)
            if predictor is None:
                earlier = MemoryJournal.copy_of(journal, position)
                predictor = refitted(earlier.data, earlier.ledger).predictor
            model = Model(plan.encoder, plan.classes, predictor, version)
        journal.keep_served(model.version, model.predictor)
        return model

    def models(self) -> list[ModelEntry]:
        self.journal.run_steps(self.journal.clock())
        self.journal.refresh()
        return models(self.journal.ledger)

    def export(self, name: str) -> pa.Table:
        """One of `EXPORTS`."""
        journal = self.journal
        journal.run_steps(journal.clock())
        journal.refresh()
        model = journal.trained().latest.model if name == "weights" else None
        return export(name, journal.rows, journal.ledger, model)

    def status(self) -> Status:
        journal = self.journal
        journal.run_steps(journal.clock())
        evidence, error = journal.measured()
        return status(journal.id, journal.plan, journal.ledger, evidence, error)

    def history(self) -> list[HistoryPoint]:
        self.journal.run_steps(self.journal.clock())
        evidence, _ = self.journal.measured()
        return history(self.journal.ledger, evidence)

    def labelers(self) -> Agreement:
        self.journal.refresh()
        return agreement(self.journal.rows, self.journal.ledger)

    def trial(self) -> "Operations":
        """A copy to try answers on, which leaves the campaign as it is."""
        return Operations(MemoryJournal.copy_of(self.journal))
