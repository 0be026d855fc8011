"""The calls that a `Campaign` and a `Client` share, documented once.

The examples go on from those of the two classes, which make `people`, `answers`, `campaign` and a labeled `batch`.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Unpack

from fairloop.api.options import ImportArguments
from fairloop.vendors.files import ImportReceipt

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from fairloop.campaign.accounts import Bounds
    from fairloop.campaign.agreement import Agreement
    from fairloop.campaign.events import Receipt
    from fairloop.campaign.model import Model, ModelEntry
    from fairloop.campaign.pack import Pack
    from fairloop.campaign.status import Status
    from fairloop.evidence.measurement import HistoryPoint
    from fairloop.report.page import Report


class Results(ABC):
    @abstractmethod
    def import_labels(self, path: str | os.PathLike[str], **options: Unpack[ImportArguments]) -> ImportReceipt:
        """Take the labels in a filled-in batch, or in a labeling tool's export. One bad line refuses them all.

        Args:
            path: The file. Importing it again changes nothing.
            preset: The labeling tool whose layout the file has.
            labeler: Whom the batch was exported for.
            id_column: The column of row ids, if it is not `id`.
            label_column: The column, or the tool's question, that holds the labels, if it is not `label`.
            labeler_column: A column that names who gave each label.
            skip_empty: Give up rows with no label; else they stay open.
            allow_unsent: Take labels for rows that were in no batch.
            dry_run: Check the file and count, but store nothing.

        Returns:
            How many lines were `accepted`, `duplicates`, `skips` or `corrections`, and the `budget` after them.

        Example:
            >>> import pathlib
            >>> lines = [f"{row_id},{answers[row_id]}" for row_id in campaign.ask().ids]
            >>> _ = pathlib.Path("filled.csv").write_text("\\n".join(["id,label", *lines]))
            >>> campaign.import_labels("filled.csv")["accepted"]
            10
        """

    @abstractmethod
    def withdraw(self, ids: Iterable[Any], labeler: str | None = None) -> "Receipt":
        """Take answers back. They stay charged and in `answers()`, and their rows can be bought again.

        Args:
            ids: The rows' ids, or one id.
            labeler: Whose answers to take back; else everyone's.

        Returns:
            How many rows lost an answer (`accepted`), and how many had none to lose (`duplicates`).

        Example:
            >>> campaign.withdraw(batch.ids[:2])
            {'accepted': 2, 'duplicates': 0}
        """

    @abstractmethod
    def release(self, labeler: str) -> int:
        """Take a labeler's open batch back now. No row waits for their vote until they ask again.

        Args:
            labeler: Who holds it.

        Returns:
            How many rows went back to the pool.

        Example:
            >>> _ = campaign.ask("ann")
            >>> campaign.release("ann")
            10
        """

    @abstractmethod
    def set_aside(self, labeler: str, *, refund: bool = False) -> int:
        """Discount all of a labeler's answers so far. Those rows go to other labelers before any new ones.

        Args:
            labeler: Whose answers. They stay in `answers()`. To keep the labeler away, revoke their key too.
            refund: Return what the answers cost to the budget, if you do not pay for them.

        Returns:
            How many answers were set aside.

        Example:
            >>> campaign.set_aside("default")
            10
            >>> sorted(campaign.ask("bob").ids) == sorted(batch.ids)
            True
        """

    @abstractmethod
    def set_bounds(
        self,
        labeler: str,
        *,
        max_rows: int | None = None,
        max_lease_seconds: float | None = None,
        max_skips: int | None = None,
    ) -> "Bounds":
        """Raise or lower a labeler's bounds. Every key has bounds; any other labeler has them once some are set.

        Args:
            labeler: Whose bounds. What is not named stays as it is.
            max_rows: The largest batch. At first a quarter of the budget, at most 100 and at least `batch_size`.
            max_lease_seconds: The longest lease. At first the setting `lease_seconds`.
            max_skips: How many more rows they may skip, withdraw or let lapse than they label, before they get no
                more. At first 100, or three of their largest batches.

        Returns:
            The three bounds.

        Example:
            >>> campaign.set_bounds("acme", max_rows=5)["max_rows"], len(campaign.ask("acme", size=30).ids)
            (5, 5)
        """

    @abstractmethod
    def offer(self, rows: Any) -> list[str | None]:
        """Show the campaign rows of a stream. It needs a `stream_rate`, and decides on each row at once.

        Args:
            rows: A path, a DataFrame or a list of records, without labels.

        Returns:
            For each row, its id if it is sent for labeling, or None if it is let go.

        Example:
            >>> _ = campaign.update(stream_rate=1)
            >>> campaign.offer([{"skill": 49, "years": 3, "sex": "F"}])
            ['200']
        """

    @abstractmethod
    def synthesize(self, count: int) -> list[str]:
        """Make new rows near the decision boundary. They are labeled next, and never used to measure.

        Args:
            count: How many to make, at most.

        Returns:
            The new rows' ids.

        Example:
            >>> campaign.synthesize(2)
            ['200', '201']
        """

    @property
    @abstractmethod
    def model(self) -> "Model":
        """The current model, which predicts on this machine. The campaign keeps it for `model_version`.

        Example:
            >>> campaign.model.predict([{"skill": 95, "years": 3, "sex": "F"}]).tolist()
            ['yes']
        """

    @abstractmethod
    def models(self) -> "list[ModelEntry]":
        """Every model that the campaign has had, oldest first.

        Returns:
            Each one's `version`, when it was fitted (`at`), the labels `spent` by then, and its `training_rows`.

        Example:
            >>> first = campaign.models()[0]
            >>> first["version"], first["spent"], first["training_rows"]
            (1, 0, 20)
        """

    @abstractmethod
    def model_version(self, version: int) -> "Model":
        """One of `models()`. One that was handed out comes back as it was; any other is fitted again on its labels.

        Args:
            version: From 1.

        Returns:
            The model.

        Example:
            >>> campaign.model_version(1).version
            1
        """

    @abstractmethod
    def status(self) -> "Status":
        """Where the campaign stands.

        Returns:
            The `state`, the `verdict`, the `budget`, `fairness` and `accuracy` with their intervals, and each group's
            rates. The manual's page on the status has every key.

        Example:
            >>> campaign.status()["budget"]
            {'total': 50, 'spent': 10, 'in_flight': 0, 'left': 40, 'extra': 0}
        """

    @abstractmethod
    def history(self) -> "list[HistoryPoint]":
        """The gap and the accuracy against labels spent.

        Returns:
            Points with `spent`, `gap`, `partial_gap`, `interval`, `accuracy` and `accuracy_interval`, oldest first.

        Example:
            >>> campaign.history()[0]["spent"]
            0
        """

    @abstractmethod
    def labelers(self) -> "Agreement":
        """Each labeler's progress, agreement and bias, and disagreement by group.

        Returns:
            `labelers` and `groups`, Krippendorff's `alpha`, and `notes` on what the figures cannot show.

        Example:
            >>> [(each["labeler"], each["answered"]) for each in campaign.labelers()["labelers"]]
            [('default', 10)]
        """

    def training_set(self) -> "pd.DataFrame":
        """The rows that the model is trained on.

        Returns:
            The table's own columns, with the label last.

        Example:
            >>> list(campaign.training_set())
            ['skill', 'years', 'sex', 'hired']
        """
        return self._frame("training-set")

    def labels(self) -> "pd.DataFrame":
        """Every labeled row: seed rows, and postponed and validation rows too.

        Returns:
            With `id`, `label`, `use`, `labeler`, `batch`, `picked_for`, `use_reason` and `origin`.

        Example:
            >>> len(campaign.labels())
            30
        """
        return self._frame("labels")

    def answers(self) -> "pd.DataFrame":
        """Every answer as it came, with those that were later corrected or withdrawn.

        Returns:
            With `id`, `label`, `action` (label, skip or withdrawal), `labeler` and `at`.

        Example:
            >>> campaign.answers()["action"].value_counts().to_dict()
            {'label': 10}
        """
        return self._frame("answers")

    def weights(self) -> "pd.DataFrame":
        """With `mitigation="reweighing"`, each training row's weight, for fitting a model of your own.

        Returns:
            A line for each row of `training_set()`, with its `id` and `weight`.

        Example:
            >>> reweighed = fairloop.Campaign(table, **settings, mitigation="reweighing")
            >>> len(reweighed.weights()["weight"])
            20
        """
        return self._frame("weights")

    @abstractmethod
    def pack(self) -> "Pack":
        """The report's facts as data, with the exact model, tables and labels that they rest on.

        Returns:
            The digests of the `model`, `tables` and `labels`; the `fairloop` release, `libraries`, `seed`, `settings`
            and `changes` that would give them again; and the `status`, `history` and `labelers`.

        Example:
            >>> while batch := campaign.ask():
            ...     receipt = campaign.tell({row_id: answers[row_id] for row_id in batch.ids})
            >>> pack = campaign.pack()
            >>> pack["model"]["digest"] == campaign.model.digest, pack["labels"]["rows"]
            (True, 70)
        """

    def report(self, path: str | os.PathLike[str] | None = None) -> "Report":
        """The results as one HTML page, which needs no network.

        Args:
            path: A file to write the page to.

        Returns:
            The page, which a notebook shows.

        Example:
            >>> import pathlib
            >>> _ = campaign.report("report.html")
            >>> "<html" in pathlib.Path("report.html").read_text()
            True
        """
        page = self._report()
        if path is not None:
            page.save(path)
        return page

    @abstractmethod
    def _export(self, name: str) -> "pa.Table": ...

    @abstractmethod
    def _report(self) -> "Report": ...

    def _frame(self, name: str) -> "pd.DataFrame":
        from fairloop.tables.frames import to_frame

        return to_frame(self._export(name))
