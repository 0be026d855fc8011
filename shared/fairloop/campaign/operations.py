"""Everything that can be done with a campaign, for the library, the routes, the vendors and simulations alike."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Literal, TypedDict

import pyarrow as pa
from msgspec.structs import replace

from fairloop.batch import DEFAULT_LABELER, Batch, check_labeler
from fairloop.campaign import events, requests
from fairloop.campaign.accounts import Bounds
from fairloop.campaign.agreement import Agreement, agreement
from fairloop.campaign.exports import export
from fairloop.campaign.journal import Journal
from fairloop.campaign.memory import MemoryJournal
from fairloop.campaign.model import Model, ModelEntry, model_of, models, position_of, refitted
from fairloop.campaign.plan import NO_LABEL, POOL, STREAM, SYNTHETIC
from fairloop.campaign.status import Status, history, status
from fairloop.errors import InputError, NotFoundError, listing
from fairloop.evidence.measurement import HistoryPoint
from fairloop.phrases import timestamp

_RESIZE_SECONDS = 10  # how often a waiting outsider's request may be stored again with another size or lease


class Returned(TypedDict):
    """How many rows the operator's call took from a labeler."""

    rows: int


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
        via: Literal["key", "connection"] | None = None,
    ) -> Batch | None:
        """The labeler's open batch or a new one. It is empty if none is ready, and None if the campaign is finished.

        The request stands for `wait` seconds, during which asking again records nothing more. It is cut to the
        labeler's bounds if it came `via` a key, or if the operator has set any.
        """
        journal, ledger, now = self.journal, self.journal.ledger, self.journal.clock()
        request = requests.batch_request(labeler, now, now + wait + journal.request_grace, size, lease_seconds)
        labeler = request.labeler
        journal.refresh()
        if not ledger.lease_of(labeler, now) and not self._is_over_for(labeler):
            account, standing = ledger.account(labeler), ledger.requests.get(labeler)
            account.check_not_stopped(labeler)
            request.outsider = via is not None
            if via == "key" or account.own_bounds:
                request.size, request.lease_seconds = account.bounded(ledger.settings, size, lease_seconds)
            if (
                standing is None
                or standing.until < now + wait + 1
                or (
                    (standing.size, standing.lease_seconds) != (request.size, request.lease_seconds)
                    and not (via and now < (standing.at or 0) + _RESIZE_SECONDS)
                )
            ):
                journal.record(request)
            journal.run_steps(now)
        lease = ledger.lease_of(labeler, now)
        if lease is None:
            return None if self._is_over_for(labeler) else Batch(None, [], journal.plan.choices, None)
        unanswered, rows = list(lease.open), journal.rows
        items = partial(rows.items, unanswered, journal.shown)
        return Batch(
            lease.id,
            rows.ids(unanswered),
            journal.plan.choices,
            timestamp(lease.expires_at),
            items,
            ledger.settings.instructions,
        )

    def _is_over_for(self, labeler: str) -> bool:
        return bool(self.journal.ledger.finished) and not self.journal.ledger.has_rows_for(labeler)

    def release(self, labeler: str) -> Returned:
        """Give the labeler's open batch back. No row waits for their vote until they ask again."""
        journal, labeler = self.journal, check_labeler(labeler)
        journal.refresh()
        held = len(lease.open) if (lease := journal.ledger.leases.get(labeler)) else 0
        if labeler in journal.ledger.accounts and not journal.ledger.account(labeler).has_left:
            journal.record(events.LabelerReleased(journal.clock(), labeler))
        return {"rows": held}

    def set_aside(self, labeler: str, *, refund: bool = False) -> Returned:
        """Discount all of a labeler's answers, and send those rows to others before any new ones."""
        return {"rows": self.journal.record(events.AnswersSetAside(self.journal.clock(), self.known(labeler), refund))}

    def set_bounds(self, labeler: str, changes: Mapping[str, object]) -> Bounds:
        """Returns the labeler's bounds, which is all that it does with no `changes`."""
        journal, event = self.journal, requests.bounds_change(labeler, changes, self.journal.clock())
        journal.refresh()
        if not event.changes.items() <= journal.ledger.account(event.labeler).own_bounds.items():
            journal.record(event)
        return journal.ledger.account(event.labeler).bounds(journal.ledger.settings)

    def known(self, labeler: str) -> str:
        """The name, if that labeler has ever asked or answered."""
        self.journal.refresh()
        if (name := check_labeler(labeler)) not in (names := self.journal.ledger.accounts):
            raise NotFoundError(
                f"No labeler {name!r} has worked on this campaign. These have: {listing(names) or 'none'}."
            )
        return name

    def tell(
        self,
        answers: Mapping[Any, Any] | Iterable[tuple[Any, Any]],
        labeler: str = DEFAULT_LABELER,
        *,
        only_given: bool = False,
        message: str | None = None,
    ) -> events.Receipt:
        """Take labels by id. `only_given` marks an outsider, who may answer only theirs. A `message` counts once."""
        pairs = list(answers.items() if hasattr(answers, "items") else answers)
        return self._record_answers(requests.labels, labeler, pairs, only_given, message)

    def withdraw(
        self, ids: Iterable[Any], labeler: str | None = None, *, only_given: bool = False, message: str | None = None
    ) -> events.Receipt:
        """Take back one labeler's answers to these rows, or everyone's."""
        return self._record_answers(requests.withdrawal, labeler, list(ids), only_given, message)

    def _record_answers(
        self,
        checked: Callable[..., requests.Answers],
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
        return self.submit(event, len(answers))

    def submit(self, event: requests.Answers, count: int) -> events.Receipt:
        """Record what is new among `count` checked answers, so that a repeated request leaves nothing behind."""
        journal, ledger = self.journal, self.journal.ledger
        is_barred = event.outsider and not ledger.account(event.labeler or "").may_answer
        if is_barred or requests.without_repeats(ledger, event) is not event:
            journal.refresh()  # an older ledger may know an answer that has changed since
            event = requests.without_repeats(ledger, event)
        # A message's id is kept even if it tells nothing, or its replay could undo a later correction.
        if (event.labeler, event.message) in ledger.messages or not (event.rows or event.message):
            return {"accepted": 0, "duplicates": count}
        if is_barred and not ledger.account(event.labeler or "").may_answer:
            raise InputError("Nothing was stored: answers were changed too often. The owner can raise `max_skips`.")
        accepted = journal.record(event)
        receipt = events.Receipt(accepted=accepted, duplicates=count - accepted)
        if isinstance(event, events.LabelsReceived):
            labels = ((row, label) for row, label in zip(event.rows, event.labels, strict=True) if label != NO_LABEL)
            if unused := sum(not ledger.is_used(row, event.labeler, label) for row, label in labels):
                receipt["unused"] = unused
        return receipt

    def update(self, changes: Mapping[str, object]) -> None:
        self.journal.refresh()
        event = requests.settings_change(self.journal.rows, self.journal.ledger, changes, self.journal.clock())
        if any(getattr(self.journal.ledger.settings, name) != value for name, value in event.changes.items()):
            self.journal.record(event)

    def set_paused(self, paused: bool) -> None:
        self.journal.record(events.PauseSet(self.journal.clock(), paused))

    def add_rows(self, table: pa.Table, table_id: str | None = None) -> None:
        """Add rows to the pool. `table_id` says that they are stored already. The same table again changes nothing.

        This, `offer` and `synthesize` check new rows against all earlier ones. If two overlap, one raises `BusyError`.
        """
        self.journal.refresh()
        added, digest = self.journal.ledger.added, requests.digest(table)
        if table_id not in added.tables and digest not in added.digests:
            self._add(table, len(added.tables), table_id=table_id, digest=digest)

    def offer(self, table: pa.Table, request_id: str = "") -> list[str | None]:
        """Rows of a stream. For each: its id if it is sent for labeling, or None if it is let go.

        Rows without ids that are the same as a recent offer's, under the same `request_id`, get that offer's answer.
        Two people may well be alike, so a single row with no `request_id` is compared with the last offer alone.
        """
        from fairloop.campaign.streaming import sample_stream

        journal, ledger, now = self.journal, self.journal.ledger, self.journal.clock()
        if ledger.position != self._offered_at or any(lease.expires_at <= now for lease in ledger.leases.values()):
            journal.run_steps(now)  # an earlier offer alone changes nothing that this one is decided by
        fit, offers = journal.trained().latest, ledger.added.offers
        digest = None if ledger.settings.id_column else requests.digest(table, request_id)
        if digest in offers and (request_id or table.num_rows > 1 or digest == next(reversed(offers))):
            return [str(offers[digest][place]) if place in offers[digest] else None for place in range(table.num_rows)]
        follows, decided = len(ledger.added.tables), sample_stream(journal.data, ledger, fit, table, now)
        offer = events.Offer(digest, [place for place, name in enumerate(decided.ids) if name]) if digest else None
        if decided.rows is None:
            journal.record(replace(decided.event, offer=offer))
        else:
            self._add(decided.rows, follows, STREAM, decided.keep, offer=offer, stream=decided.event.state)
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
        digest: str | None = None,
        offer: events.Offer | None = None,
        stream: events.StreamState | None = None,
    ) -> None:
        journal = self.journal
        data = journal.data.extended(table, origin)
        table_id, labels = table_id or journal.tables.put(table), journal.plan.labels_of(table)
        event = requests.added_rows(table_id, labels, journal.clock(), follows, origin, keep)
        journal.add_rows(replace(event, digest=digest, offer=offer, stream=stream), data)

    def model(self, version: int | None = None) -> Model:
        """The current model, or one of `models()`.

        A model that is handed out is kept, since decisions may rest on it. Keeping every version would outgrow the
        labels, so one that nobody was given is fitted again from the log.
        """
        journal, plan = self.journal, self.journal.plan
        if plan.settings.prediction:
            raise NotFoundError(
                f"This campaign verifies the decisions in {plan.settings.prediction!r}, and has no model."
            )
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
        return status(journal.id, journal.plan, journal.ledger, evidence, error, journal.preparing())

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
