"""A campaign in one process."""

import os
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from fairloop.api.results import Results
from fairloop.arrays import Json
from fairloop.batch import DEFAULT_LABELER, Batch, id_list, label_pairs
from fairloop.campaign.events import Receipt
from fairloop.campaign.memory import MemoryJournal
from fairloop.campaign.model import Model
from fairloop.campaign.operations import Operations
from fairloop.campaign.settings import load_settings
from fairloop.campaign.status import why_idle
from fairloop.checks import load
from fairloop.errors import NotReadyError
from fairloop.tables.read import read_table
from fairloop.vendors.files import ImportReceipt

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
        self._open(MemoryJournal.start(table, load_settings(settings), validation, test, clock))

    def _open(self, journal: MemoryJournal) -> None:
        self.id, self._journal, self._operations = journal.id, journal, Operations(journal)
        self._idle: tuple[object, float, int] = None, 0.0, 0

    @classmethod
    def _of(cls, journal: MemoryJournal) -> "Campaign":
        campaign = cls.__new__(cls)
        campaign._open(journal)
        return campaign

    def ask(
        self, labeler: str = DEFAULT_LABELER, *, size: int | None = None, lease_seconds: float | None = None
    ) -> Batch | None:
        """The labeler's open batch, or a new one; None when the campaign is finished."""
        batch = self._operations.ask(labeler, size=size, lease_seconds=lease_seconds)
        if batch and not batch.ids:
            self._check_not_spinning()
        return batch

    def _check_not_spinning(self) -> None:
        """Nobody else can change a campaign in this process, so a loop that only gets empty batches would never end."""
        ledger, now = self._journal.ledger, time.monotonic()
        standing, since, asks = self._idle
        if standing != (ledger.revision, ledger.batches, ledger.added.stream) or now - since > _SPIN_SECONDS:
            since, asks = now, 0
        self._idle = (ledger.revision, ledger.batches, ledger.added.stream), since, asks + 1
        if asks >= _SPIN_ASKS:
            raise NotReadyError(f"`ask` has had no rows to give {asks:,} times in a row. {why_idle(ledger)}")

    def tell(self, labels: Any, labeler: str = DEFAULT_LABELER) -> Receipt:
        """Take a mapping from id to label, where None is a skip. A new label for a row corrects it."""
        return self._operations.tell(label_pairs(labels), labeler)

    def import_labels(self, path: str | os.PathLike[str], **options: Any) -> ImportReceipt:
        """Take the labels in a vendor's file. `docs/files.md` lists the options."""
        from fairloop.vendors.files.importing import import_labels
        from fairloop.vendors.files.options import ImportOptions

        return import_labels(self._operations, path, load(ImportOptions, options))

    def withdraw(self, ids: Iterable[Any], labeler: str | None = None) -> Receipt:
        """Take back one labeler's answers to these rows, or everyone's. They stay charged."""
        return self._operations.withdraw(id_list(ids), labeler)

    def update(self, **changes: Any) -> None:
        """Change the budget, the goal or the batch size."""
        self._operations.update(changes)

    def pause(self) -> None:
        self._operations.set_paused(True)

    def resume(self) -> None:
        self._operations.set_paused(False)

    def add_rows(self, table: Any) -> None:
        """Add rows to the pool; any that have a label are further seed rows."""
        self._operations.add_rows(read_table(table))

    def offer(self, rows: Any) -> list[str | None]:
        """Show the campaign rows of a stream. For each: its id if it is sent for labeling, or None if it is let go."""
        return self._operations.offer(read_table(rows))

    def synthesize(self, count: int) -> list[str]:
        """Make up to `count` new rows near the decision boundary, to be labeled next. Returns their ids."""
        return self._operations.synthesize(count)

    @property
    def model(self) -> Model:
        return self._operations.model()

    def models(self) -> list[Json]:
        """Every model that the campaign has had, oldest first."""
        return self._operations.models()

    def model_version(self, version: int) -> Model:
        """One of `models()`."""
        return self._operations.model(version)

    def status(self) -> Json:
        return self._operations.status()

    def history(self) -> list[Json]:
        """The gap and the accuracy, with intervals, against labels spent."""
        return self._operations.history()

    def labelers(self) -> Json:
        """Each labeler's progress and agreement, and disagreement by group."""
        return self._operations.labelers()

    def _report(self) -> "Report":
        from fairloop.report.campaign import campaign_report
        from fairloop.report.facts import campaign_facts

        return campaign_report(campaign_facts(self.status(), self.history(), self._journal.rows, self._journal.ledger))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the campaign with its tables, for `Campaign.load` or `fairloop restore`."""
        self._journal.save(path)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], campaign: str | None = None, *, clock: Callable[[], float] = time.time
    ) -> "Campaign":
        """Go on from `save` or `fairloop backup`. `campaign` is the id, if the file holds several."""
        journal = MemoryJournal.load(path, campaign)
        journal.clock = clock
        return cls._of(journal)

    def _export(self, name: str) -> pa.Table:
        return self._operations.export(name)
