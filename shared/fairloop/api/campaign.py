"""A campaign in one process."""

import os
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Unpack

import pyarrow as pa

from fairloop.api.options import CampaignSettings, ImportArguments, SettingChanges
from fairloop.api.results import Results
from fairloop.batch import DEFAULT_LABELER, Batch, id_list, label_pairs
from fairloop.campaign.accounts import Bounds
from fairloop.campaign.agreement import Agreement
from fairloop.campaign.events import Receipt
from fairloop.campaign.memory import MemoryJournal
from fairloop.campaign.model import Model, ModelEntry
from fairloop.campaign.operations import Operations
from fairloop.campaign.own_learner import try_own_learner
from fairloop.campaign.pack import Pack, pack_of
from fairloop.campaign.settings import SETTING_FIELDS, load_settings
from fairloop.campaign.status import Status, why_idle
from fairloop.checks import load
from fairloop.docstrings import fill_docstring
from fairloop.errors import NotReadyError
from fairloop.evidence.measurement import HistoryPoint
from fairloop.phrases import with_name
from fairloop.tables.indexes import check_row_numbers
from fairloop.tables.read import read_table
from fairloop.vendors.files import ImportReceipt

if TYPE_CHECKING:
    from fairloop.report.page import Report


_SPIN_ASKS, _SPIN_SECONDS = 1000, 10


class Campaign(Results):
    """Choose rows to label, take their labels, and train a fair model on them, all in this process.

    Args:
        table: A path, a DataFrame or a list of records. The label is empty in the rows to choose from.
        validation: Labeled rows to measure on. Without them, a share of the budget buys a random sample.
        test: Labeled rows that are only reported on.
        clock: Gives the time in seconds, by which leases expire.
        storable: Whether to refuse a `learner` that `save` could not store. If false, `save` may fail.
        {settings}

    Example:
        The examples of the methods go on from this one.

        >>> import fairloop
        >>> people = [{"skill": row * 37 % 100, "years": row % 7, "sex": "FM"[row % 2]} for row in range(200)]
        >>> answers = {str(row): "yes" if person["skill"] > 50 else "no" for row, person in enumerate(people)}
        >>> table = [person | {"hired": answers[str(row)] if row < 20 else None} for row, person in enumerate(people)]
        >>> settings = {"label": "hired", "positive": "yes", "sensitive": "sex", "budget": 50}
        >>> campaign = fairloop.Campaign(table, **settings)
        >>> batch = campaign.ask()
        >>> campaign.tell({row_id: answers[row_id] for row_id in batch.ids})
        {'accepted': 10, 'duplicates': 0}
    """

    def __init__(
        self,
        table: Any,
        *,
        validation: Any = None,
        test: Any = None,
        clock: Callable[[], float] = time.time,
        storable: bool = True,
        **settings: Unpack[CampaignSettings],
    ) -> None:
        check_row_numbers(table, settings.get("id_column"))
        self._open(MemoryJournal.start(table, load_settings(with_name(settings, table)), validation, test, clock))
        if not isinstance(self._journal.plan.settings.learner, str):
            try_own_learner(self._journal.data, storable=storable)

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
        """Get rows to label.

        Args:
            labeler: Who will answer. Asking again gives the unanswered rest of their batch.
            size: Rows in a new batch; else the setting `batch_size`.
            lease_seconds: How long the labeler holds a new batch; else the setting of that name.

        Returns:
            None when the campaign is finished. The batch has no ids while the campaign is paused, or while all
            remaining rows are with other labelers.

        Example:
            >>> while batch := campaign.ask("ann", size=20):
            ...     _ = campaign.tell({row_id: answers[row_id] for row_id in batch.ids}, "ann")
            >>> campaign.status()["state"]
            'finished'
        """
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
        """Take labels. Sending them again is harmless, and a new label for a row corrects it free of charge.

        Args:
            labels: A mapping from id to label, where None is a skip. One bad id or label refuses them all.
            labeler: Who gave them.

        Returns:
            How many answers were `accepted`, and how many were `duplicates`. `unused`, if present, counts late
            labels that are kept in `answers()` only, since they would replace another labeler's.

        Example:
            >>> first, second = batch.ids[:2]
            >>> campaign.tell({first: answers[first], second: "no" if answers[second] == "yes" else "yes"})
            {'accepted': 1, 'duplicates': 1}
        """
        return self._operations.tell(label_pairs(labels), labeler)

    def import_labels(self, path: str | os.PathLike[str], **options: Unpack[ImportArguments]) -> ImportReceipt:
        from fairloop.vendors.files.importing import import_labels
        from fairloop.vendors.files.options import ImportOptions

        return import_labels(self._operations, path, load(ImportOptions, dict(options)))

    def withdraw(self, ids: Iterable[Any], labeler: str | None = None) -> Receipt:
        return self._operations.withdraw(id_list(ids), labeler)

    def release(self, labeler: str) -> int:
        return self._operations.release(self._operations.known(labeler))["rows"]

    def set_aside(self, labeler: str, *, refund: bool = False) -> int:
        return self._operations.set_aside(labeler, refund=bool(refund))["rows"]

    def set_bounds(
        self,
        labeler: str,
        *,
        max_rows: int | None = None,
        max_lease_seconds: float | None = None,
        max_skips: int | None = None,
    ) -> Bounds:
        changes = {"max_rows": max_rows, "max_lease_seconds": max_lease_seconds, "max_skips": max_skips}
        return self._operations.set_bounds(labeler, changes)

    def update(self, **changes: Unpack[SettingChanges]) -> None:
        """Change the budget, the goal, the batches or what labelers see. A larger budget reopens a finished campaign.

        Args:
            **changes: Any of `name`, `budget`, `max_gap`, `min_ratio`, `min_accuracy`, `selection_rate`, `cutoff`,
                `stop_early`, `batch_size`, `lease_seconds`, `stream_rate`, `show` and `instructions`.

        Example:
            >>> campaign.update(budget=100, max_gap=0.1)
            >>> campaign.status()["budget"]["left"]
            90
        """
        self._operations.update(changes)

    def pause(self) -> None:
        """Make no new batches until `resume`. Labels are still taken.

        Example:
            >>> campaign.pause()
            >>> campaign.ask().ids
            []
        """
        self._operations.set_paused(True)

    def resume(self) -> None:
        """Go on after `pause`.

        Example:
            >>> campaign.pause()
            >>> campaign.resume()
            >>> len(campaign.ask().ids)
            10
        """
        self._operations.set_paused(False)

    def add_rows(self, table: Any) -> None:
        """Add rows to the pool. Any that have a label are further seed rows. The same table again adds nothing.

        Args:
            table: A path, a DataFrame or a list of records, with the campaign's columns.

        Example:
            >>> campaign.add_rows(people[:5])
            >>> campaign.status()["rows"]["unlabeled"]
            175
        """
        check_row_numbers(table, self._journal.plan.settings.id_column, is_added=True)
        self._operations.add_rows(read_table(table))

    def offer(self, rows: Any) -> list[str | None]:
        return self._operations.offer(read_table(rows))

    def synthesize(self, count: int) -> list[str]:
        return self._operations.synthesize(count)

    @property
    def model(self) -> Model:
        return self._operations.model()

    def models(self) -> list[ModelEntry]:
        return self._operations.models()

    def model_version(self, version: int) -> Model:
        return self._operations.model(version)

    def status(self) -> Status:
        return self._operations.status()

    def history(self) -> list[HistoryPoint]:
        return self._operations.history()

    def labelers(self) -> Agreement:
        return self._operations.labelers()

    def pack(self) -> Pack:
        return pack_of(self._operations)

    def _report(self) -> "Report":
        from fairloop.report.campaign_file import campaign_report

        return campaign_report(self._operations)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the campaign with its tables, for `Campaign.load` or `fairloop restore`.

        Args:
            path: The file, readable only by you. It may replace only a saved campaign, and never a backup.

        Example:
            >>> import zipfile
            >>> campaign.save("hiring.zip")
            >>> zipfile.is_zipfile("hiring.zip")
            True
        """
        self._journal.save(path)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], campaign: str | None = None, *, clock: Callable[[], float] = time.time
    ) -> "Campaign":
        """Go on with a saved campaign. It gives the batches that it would have given.

        Args:
            path: A file from `save` or `fairloop backup`.
            campaign: The id, if the file holds several campaigns.
            clock: Gives the time in seconds, by which leases expire.

        Returns:
            As it was saved, with its open batches.

        Example:
            >>> campaign.save("hiring.zip")
            >>> fairloop.Campaign.load("hiring.zip").ask().ids == campaign.ask().ids
            True
        """
        journal = MemoryJournal.load(path, campaign)
        journal.clock = clock
        return cls._of(journal)

    def _export(self, name: str) -> pa.Table:
        return self._operations.export(name)


def _described(name: str) -> tuple[str, str]:
    field = SETTING_FIELDS[name]
    default = "Required." if field.required else f"Default: {field.metadata['default']!r}."
    choices = [choice for check in field.validators for choice in getattr(check, "choices", ())]
    among = f" One of: {', '.join(choices)}." if choices else ""
    return name, f"{field.metadata['description']}{among} {default}"


fill_docstring(Campaign, map(_described, SETTING_FIELDS))
