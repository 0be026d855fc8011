"""A campaign in Redis, as one process sees it. What it holds in memory is only a cache of Redis and the tables."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from weakref import WeakValueDictionary

import msgspec
import orjson
from redis import RedisError

from fairloop import config
from fairloop.arrays import nbytes
from fairloop.campaign.events import BatchRequested, Event, RowsAdded, decode
from fairloop.campaign.journal import Definition, Journal
from fairloop.campaign.model_file import pack_served, unpack_served
from fairloop.campaign.plan import STREAM
from fairloop.campaign.rescue import Remains
from fairloop.campaign.rows import Rows
from fairloop.campaign.status import Preparing
from fairloop.campaign.training import Trained
from fairloop.errors import MALFORMED, DamagedError, FairloopError, NotFoundError
from fairloop.evidence.measurement import Evidence, load_evidence
from fairloop.rules.rules import Predictor
from fairloop.store.campaigns import LULL_SECONDS, ReplacedError, Store, no_campaign
from fairloop.store.pieces import StoredPieces
from fairloop.store.served import FIELD, ServedModels

_PAGE_EVENTS = 500  # a long log is read in pages, so that a gateway serves other requests in between
_REMEDY = "Export its labels, delete it, and `fairloop restore` it from a backup."
_BYTES_PER_LABEL = 600  # in the ledger's dicts


class Embedded(msgspec.Struct):
    """How many of the campaign's tables have their sentence embeddings, and the progress on the rest."""

    tables: int = 0
    progress: Preparing | None = None


@contextmanager
def naming_damage(part: str) -> Iterator[None]:
    try:
        yield
    except FairloopError:
        raise
    except MALFORMED as error:
        raise DamagedError(f"This campaign's {part} is damaged. {_REMEDY}") from error


def _definition(stored: bytes) -> Definition:
    try:
        return Definition.from_json(orjson.loads(stored))
    except MALFORMED as error:
        why = error if isinstance(error, FairloopError) else "Restore it from a backup."
        raise DamagedError(f"This campaign's definition cannot be read. {why}") from error


def remains(store: Store, campaign_id: str) -> Remains:
    events, (stored,) = store.read(campaign_id, 0, "definition")
    return Remains(_definition(stored or b""), events, store.tables)


class RedisJournal(Journal):
    """Calls may interleave wherever they wait for Redis, as greenlets do. Real threads need a lock around them."""

    request_grace = 60.0  # a poll that ends empty still gets its batch made, for the next poll to find

    def __init__(self, store: Store, campaign_id: str) -> None:
        stored, epoch = store.fields(campaign_id, "definition", "epoch")
        if stored is None or epoch is None:
            raise no_campaign(campaign_id)
        definition = _definition(stored)
        try:
            plan, table = definition.plan, store.tables.get(definition.tables["table"])
        except NotFoundError:
            if store.fields(campaign_id, "epoch") == [None]:  # it was deleted just now
                raise no_campaign(campaign_id) from None
            raise DamagedError(
                "This campaign's table is missing from the store. Its labels can still be exported, and "
                "`fairloop restore` puts the table back from a backup."
            ) from None
        self.pieces = pieces = StoredPieces(store, campaign_id)
        rows = Rows(plan, table, lambda: store.matrices.get(campaign_id, plan.encoder, table, pieces), pieces)
        with naming_damage("table"):
            super().__init__(campaign_id, definition, store.tables, rows)
        self.store = store
        self.is_stale = False  # the campaign was deleted or restored since this was opened
        self._epoch = epoch  # a restored campaign has another
        self._recording = 0  # calls that wait for their event's result
        self._results: dict[int, int] = {}  # by the event's position
        self._trained, self._trained_text = Trained(), b""
        self._kept_version = 0
        self._evidence: tuple[bytes | None, Evidence | None] = None, None  # as stored, and as read
        self.refresh()

    @property
    def nbytes(self) -> int:
        """About how much memory this holds, its mapped tables included."""
        held = nbytes(self._rows, self._data, self.ledger.labels, self._trained.latest.cache)
        return held + _BYTES_PER_LABEL * len(self.ledger.votes)

    @contextmanager
    def _stale_if_gone(self) -> Iterator[None]:
        try:
            yield
        except (ReplacedError, NotFoundError):
            self.is_stale = True
            raise

    def read(self, *fields: str) -> list[bytes | None]:
        """Apply what is new in the log, and read fields of the campaign's state as of the same moment."""
        while True:
            position = self.ledger.position
            with self._stale_if_gone():
                events, values = self.store.read(self.id, position, *fields, epoch=self._epoch, limit=_PAGE_EVENTS)
            self._apply(position, events)
            if len(events) < _PAGE_EVENTS:
                return values

    def _apply(self, position: int, events: Sequence[bytes | Event]) -> None:
        """Apply the events that follow `position`, less any that another call has applied meanwhile."""
        for event in events[self.ledger.position - position :]:
            try:
                result = self.ledger.apply(decode(event) if isinstance(event, bytes) else event)
            except MALFORMED as error:
                self.is_stale = True
                raise DamagedError(f"An event of this campaign's log is damaged. {_REMEDY}") from error
            if self._recording:
                self._results[self.ledger.position] = result

    def refresh(self) -> None:
        self.read()

    def run_steps(self, now: float) -> None:
        """The workers take them: recording an event marks them as due."""

    def is_awaited(self) -> bool:
        """Whether a labeler waits for a batch."""
        now = time.time()
        return not self.ledger.paused and any(request.until >= now for request in self.ledger.requests.values())

    def record(self, event: Event) -> int:
        position, revisions, needed = self.ledger.position, self.ledger.revisions, 0
        if isinstance(event, BatchRequested):
            needed = max(revisions.moves, revisions.by_labeler.get(event.labeler, 0))
        can_wait = isinstance(event, RowsAdded) and event.origin == STREAM and not self.is_awaited()
        self._recording += 1
        try:
            with self._stale_if_gone():
                earlier = self.store.append(self.id, self._epoch, position, event, needed, LULL_SECONDS * can_wait)
            self._apply(position, [*earlier, event])
            return self._results.pop(position + len(earlier) + 1)
        finally:
            self._recording -= 1
            if not self._recording:
                self._results.clear()

    def events(self) -> list[Event]:
        with self._stale_if_gone():
            events = list(map(decode, self.store.read(self.id, 0, epoch=self._epoch)[0]))
        self._apply(0, events)
        return events

    def measured(self) -> tuple[Evidence | None, str | None]:
        evidence, *errors = self.read("evidence", "error:trainer", "error:selector")
        error = next((error.decode() for error in errors if error), None)
        if evidence != self._evidence[0]:
            with naming_damage("measurement"):
                self._evidence = evidence, load_evidence(orjson.loads(evidence)) if evidence else None
        if (found := self._evidence[1]) and found["revision"] != self.ledger.revision and not error:
            with suppress(RedisError):  # a full Redis still serves statuses
                self.store.hasten_trainer(self.id)
        return found, error

    @property
    def table_ids(self) -> list[str]:
        return [*self.definition.tables.values(), *self.ledger.added.tables]

    def embedded(self) -> Embedded:
        (stored,) = self.read("embedded")
        return msgspec.json.decode(stored, type=Embedded) if stored else Embedded()

    def is_embedded(self) -> bool:
        """The steps wait for this. Anything else that needs the matrix sooner computes the missing pieces itself."""
        return not self.plan.settings.text_model or self.embedded().tables == len(self.table_ids)

    def preparing(self) -> Preparing | None:
        if not self.plan.settings.text_model:
            return None
        embedded, texts = self.embedded(), len(self.rows) * len(self.plan.encoder.texts)
        return embedded.progress or (None if embedded.tables else Preparing(done=0, total=texts))

    def trained(self) -> Trained:
        return self.trained_from(*self.read("trained"))

    def trained_from(self, text: bytes | None) -> Trained:
        """The trainer's state from its stored `text`, or a later one if its models are gone."""
        while text is not None and text != self._trained_text:
            stored = orjson.loads(text)
            known = self._trained
            needed = list({fit["version"] for fit in stored["fits"].values()} - {0, *known.models()})
            models = self.store.fields(self.id, *(f"model:{version}" for version in needed)) if needed else []
            if None in models:
                missed, (text,) = text, self.read("trained")
                if text == missed:
                    raise NotFoundError("A model is missing from Redis. Restore the campaign from a backup.")
                continue
            loaded = {version: orjson.loads(model or b"") for version, model in zip(needed, models, strict=True)}
            self.remember(Trained.from_json(stored, loaded, known), text)
        return self._trained

    def remember(self, trained: Trained, text: bytes) -> None:
        """`trained` was stored as `text`, so it need not be read back."""
        self._trained, self._trained_text = trained, text

    def served(self, version: int) -> Predictor | None:
        (key,) = self.read(f"{FIELD}{version}")
        return unpack_served(ServedModels(self.store, self.id).get(key)) if key else None

    def keep_served(self, version: int, predictor: Predictor) -> None:
        if version != self._kept_version and self.store.fields(self.id, f"{FIELD}{version}") == [None]:
            ServedModels(self.store, self.id).keep(self._epoch, version, pack_served(predictor))
        self._kept_version = version


class JournalCache:
    """The campaigns that this process has used most recently, within a bound on their memory."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._max_bytes = config.cache_bytes()
        self._cached: OrderedDict[str, RedisJournal] = OrderedDict()
        self._sizes: dict[str, int] = {}  # as last measured, which takes too long to do for all on each opening
        self._opening: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()

    def __contains__(self, campaign_id: str) -> bool:
        return campaign_id in self._cached

    def __getitem__(self, campaign_id: str) -> RedisJournal:
        journal = self._cached.pop(campaign_id, None)
        if journal is None or journal.is_stale:
            self._sizes.pop(campaign_id, None)
            lock = self._opening.setdefault(campaign_id, threading.Semaphore())
            with lock:  # a thousand polls that come together open the table once
                journal = self._cached.get(campaign_id) or RedisJournal(self._store, campaign_id)
                self._cached[campaign_id] = journal
            self._sizes[campaign_id] = journal.nbytes
            self._trim()
        else:
            self._cached[campaign_id] = journal
        return journal

    def forget(self, campaign_id: str) -> None:
        self._cached.pop(campaign_id, None)
        self._sizes.pop(campaign_id, None)

    def tidy(self) -> None:
        """Let go of deleted campaigns, and of those that others have outgrown."""
        for campaign_id in set(self._cached) - set(self._store.campaign_ids()):
            self.forget(campaign_id)
        self._sizes = {campaign_id: journal.nbytes for campaign_id, journal in list(self._cached.items())}
        self._trim()

    def _trim(self) -> None:
        """The newest stays, however large."""
        while len(self._cached) > 1 and sum(self._sizes.values()) > self._max_bytes:
            self.forget(next(iter(self._cached)))
