"""A campaign over HTTP, with the library's `ask`, `tell` and `status`."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, cast
from urllib.parse import quote

import orjson

from fairloop.api.options import ImportArguments, Label, SettingChanges
from fairloop.api.results import Results
from fairloop.api.service import ServiceCalls, table_body
from fairloop.api.transport import POLL_SECONDS
from fairloop.batch import Batch, check_labeler, id_list, label_pairs
from fairloop.errors import InputError, NotReadyError
from fairloop.vendors.files import ImportReceipt

if TYPE_CHECKING:
    import pyarrow as pa

    from fairloop.campaign.accounts import Bounds
    from fairloop.campaign.agreement import Agreement
    from fairloop.campaign.events import Receipt
    from fairloop.campaign.model import Model, ModelEntry
    from fairloop.campaign.pack import Pack
    from fairloop.campaign.status import Status
    from fairloop.evidence.measurement import HistoryPoint
    from fairloop.report.page import Report


_MAX_UNPACKED_BYTES = 2**23


class Predictions(TypedDict):
    labels: list[Label]
    scores: list[float]
    model_version: int


class LabelerKey(TypedDict):
    id: str
    labeler: str
    created_at: str


class Client(ServiceCalls, Results):
    """Work on campaigns in a running service, with the calls of `Campaign`.

    Args:
        url: The service's address; else FAIRLOOP_URL.
        token: The operator's token or a labeler's key; else FAIRLOOP_TOKEN.
        campaign: The id of the campaign to work on.
        patience: For how many seconds calls that are safe to repeat are retried while the service is away.

    Example:
        With `fairloop serve` running. The examples of the methods go on from this one.

        >>> import fairloop
        >>> people = [{"skill": row * 37 % 100, "years": row % 7, "sex": "FM"[row % 2]} for row in range(200)]
        >>> answers = {str(row): "yes" if person["skill"] > 50 else "no" for row, person in enumerate(people)}
        >>> table = [person | {"hired": answers[str(row)] if row < 20 else None} for row, person in enumerate(people)]
        >>> settings = {"label": "hired", "positive": "yes", "sensitive": "sex", "budget": 50}
        >>> client = fairloop.Client()
        >>> campaign = client.create(table, **settings)
        >>> batch = campaign.ask()
        >>> campaign.tell({row_id: answers[row_id] for row_id in batch.ids})
        {'accepted': 10, 'duplicates': 0}
    """

    def ask(
        self,
        labeler: str | None = None,
        *,
        size: int | None = None,
        wait: float | None = None,
        lease_seconds: float | None = None,
    ) -> Batch | None:
        """Wait for rows to label. While the campaign's state is `failed`, this raises the cause instead.

        Args:
            labeler: Who will answer. Asking again gives the unanswered rest of their batch.
            size: Rows in a new batch; else the setting `batch_size`.
            lease_seconds: How long the labeler holds a new batch; else the setting of that name.
            wait: Seconds after which to give up and return a batch with no ids; else there is no limit.

        Returns:
            None when the campaign is finished.

        Example:
            >>> len(campaign.ask("ann", size=5).ids)
            5
        """
        deadline = time.monotonic() + (float("inf") if wait is None else wait)
        while True:
            seconds = max(0.0, min(POLL_SECONDS, deadline - time.monotonic()))
            query = {**_naming(labeler), "size": size, "lease_seconds": lease_seconds, "wait": seconds}
            response = self.request("GET", self.path("/batch"), query=query, allow=(410,))
            if response.status == 410:
                return None
            if response.status == 200:
                batch = orjson.loads(response.data)
                return Batch(
                    batch["id"],
                    [item["id"] for item in batch["items"]],
                    batch["choices"],
                    batch["expires_at"],
                    batch["items"].copy,
                    batch["instructions"],
                )
            if response.headers.get("Fairloop-State") == "failed":
                status = orjson.loads(self.request("GET", self.path(), allow=(403,)).data)
                raise NotReadyError(status.get("reason") or "The campaign has failed; its operator can see why.")
            if time.monotonic() >= deadline:
                return Batch(None, [], [], None)

    def tell(self, labels: Any, labeler: str | None = None) -> "Receipt":
        """Take labels. Sending them again is harmless, and a new label for a row corrects it free of charge.

        Args:
            labels: A mapping from id to label, where None is a skip. One bad id or label refuses them all.
            labeler: Who gave them. With a labeler's key, it is that labeler.

        Returns:
            How many answers were `accepted`, and how many were `duplicates`. `unused`, if present, counts late
            labels that are kept in `answers()` only, since they would replace another labeler's.

        Example:
            >>> first, second = batch.ids[:2]
            >>> campaign.tell({first: answers[first], second: "no" if answers[second] == "yes" else "yes"})
            {'accepted': 1, 'duplicates': 1}
        """
        body = {"labels": [{"id": row_id, "label": label} for row_id, label in label_pairs(labels)]}
        return cast("Receipt", self.call("POST", self.path("/labels"), json=body | _naming(labeler)))

    def import_labels(self, path: str | os.PathLike[str], **options: Unpack[ImportArguments]) -> ImportReceipt:
        return cast(ImportReceipt, self.call("POST", self.path("/label-files"), query=options, body=table_body(path)))

    def withdraw(self, ids: Iterable[Any], labeler: str | None = None) -> "Receipt":
        return cast(
            "Receipt", self.call("POST", self.path("/withdrawals"), json={"ids": id_list(ids)} | _naming(labeler))
        )

    def release(self, labeler: str) -> int:
        return int(self.call("POST", self.path("/releases"), json=_naming(labeler), repeatable=False)["rows"])

    def set_aside(self, labeler: str, *, refund: bool = False) -> int:
        return int(self.call("POST", self.path("/set-asides"), json=_naming(labeler) | {"refund": refund})["rows"])

    def set_bounds(
        self,
        labeler: str,
        *,
        max_rows: int | None = None,
        max_lease_seconds: float | None = None,
        max_skips: int | None = None,
    ) -> "Bounds":
        changes = {"max_rows": max_rows, "max_lease_seconds": max_lease_seconds, "max_skips": max_skips}
        return cast("Bounds", self.call("POST", self.path("/bounds"), json={**changes, **_naming(labeler)}))

    def update(self, **changes: Unpack[SettingChanges]) -> "Status":
        """Change the budget, the goal or the batches. A larger budget reopens a finished campaign.

        Args:
            **changes: Any of `name`, `budget`, `max_gap`, `min_ratio`, `min_accuracy`, `selection_rate`, `cutoff`,
                `stop_early`, `batch_size`, `lease_seconds`, `stream_rate`, `show` and `instructions`.

        Returns:
            The status.

        Example:
            >>> campaign.update(budget=100)["budget"]["left"]
            90
        """
        return cast("Status", self.call("PATCH", self.path(), json=changes))

    def pause(self) -> "Status":
        """Make no new batches until `resume`. Labels are still taken.

        Returns:
            The status.

        Example:
            >>> campaign.pause()["state"]
            'paused'
        """
        return cast("Status", self.call("POST", self.path("/pause")))

    def resume(self) -> "Status":
        """Go on after `pause`.

        Returns:
            The status.

        Example:
            >>> _ = campaign.pause()
            >>> campaign.resume()["state"]
            'running'
        """
        return cast("Status", self.call("POST", self.path("/resume")))

    def add_rows(self, table: Any) -> "Status":
        """Add rows to the pool. Any that have a label are further seed rows. The same table again adds nothing.

        Args:
            table: A path, a DataFrame or a list of records, with the campaign's columns.

        Returns:
            The status.

        Example:
            >>> campaign.add_rows(people[:5])["rows"]["unlabeled"]
            175
        """
        if hasattr(table, "iloc"):
            from fairloop.tables.indexes import check_row_numbers

            check_row_numbers(table, self.status()["settings"]["id_column"], is_added=True)
        path, table_id = self.path("/rows"), self.upload(table)
        with self._discarding_if_refused([table_id]):
            return cast("Status", self.call("POST", path, json={"table": table_id}))

    def offer(self, rows: Any) -> list[str | None]:
        given = {"json": {"rows": rows}} if isinstance(rows, list) else _offered(rows)
        return list(self.call("POST", self.path("/stream"), repeatable=False, **given)["ids"])

    def synthesize(self, count: int) -> list[str]:
        return list(self.call("POST", self.path("/synthetic-rows"), json={"count": count}, repeatable=False)["ids"])

    def delete(self) -> None:
        """Delete the campaign with its labels, models and keys, and the tables that no other campaign uses.

        Example:
            >>> campaign.delete()
            >>> campaign.id in [status["id"] for status in client.campaigns()]
            False
        """
        self.call("DELETE", self.path(), repeatable=False)

    @property
    def model(self) -> "Model":
        return self._model("/model")

    def model_version(self, version: int) -> "Model":
        return self._model(f"/models/{version}")

    def _model(self, path: str) -> "Model":
        from fairloop.campaign.model import Model

        return Model.from_json(self.call("GET", self.path(path)))

    def models(self) -> "list[ModelEntry]":
        return list(self.call("GET", self.path("/models"))["models"])

    def labelers(self) -> "Agreement":
        return cast("Agreement", self.call("GET", self.path("/labelers")))

    def pack(self) -> "Pack":
        return cast("Pack", self.call("GET", self.path("/pack")))

    def _report(self) -> "Report":
        from fairloop.report.page import Report

        return Report(self.download("report").decode())

    def _export(self, name: str) -> "pa.Table":
        import pyarrow as pa

        return pa.ipc.open_stream(self.download(name, "arrow")).read_all()

    def status(self) -> "Status":
        return cast("Status", self.call("GET", self.path()))

    def history(self) -> "list[HistoryPoint]":
        return list(self.call("GET", self.path("/history"))["history"])

    def predict(self, rows: Sequence[Mapping[str, object]]) -> Predictions:
        """Predict on the service, with the current model.

        Args:
            rows: A list of records. For a file or a DataFrame, use `model.predict`.

        Returns:
            The `labels`, each row's probability of the positive class (`scores`), and the `model_version`.

        Example:
            >>> campaign.predict([{"skill": 95, "years": 3, "sex": "F"}])["labels"]
            ['yes']
        """
        if not isinstance(rows, list):
            raise InputError("`predict` takes a list of records. For any other table, use `client.model.predict`.")
        return cast(Predictions, self.call("POST", self.path("/predictions"), json={"rows": rows}))

    def create_key(self, labeler: str) -> str:
        """Make a key that reaches only one labeler's batches and labels in this campaign.

        Args:
            labeler: Whom it is for. A name has one key at a time.

        Returns:
            The token. It is shown only this once.

        Example:
            >>> vendor = fairloop.Client(token=campaign.create_key("acme"), campaign=campaign.id)
            >>> len(vendor.ask().ids)
            10
        """
        return str(self.call("POST", self.path("/keys"), json={"labeler": labeler}, repeatable=False)["token"])

    def keys(self) -> list[LabelerKey]:
        """List the keys that are in force.

        Returns:
            Each one's `id`, `labeler` and `created_at`.

        Example:
            >>> _ = campaign.create_key("acme")
            >>> [key["labeler"] for key in campaign.keys()]
            ['acme']
        """
        return list(self.call("GET", self.path("/keys"))["keys"])

    def revoke_key(self, key_id: str) -> None:
        """End a key at once. Its open rows go back to the pool, and its labels stay.

        Args:
            key_id: An `id` from `keys()`.

        Example:
            >>> _ = campaign.create_key("acme")
            >>> campaign.revoke_key(campaign.keys()[0]["id"])
            >>> campaign.keys()
            []
        """
        self.call("DELETE", self.path(f"/keys/{quote(key_id, safe='')}"), repeatable=False)

    def download(self, what: str, kind: str | None = None) -> bytes:
        """Fetch a result as a file.

        Args:
            what: "labels", "answers", "training-set", "weights", "report" or "pack"; or "model" or "models/N", for
                `Model.load`.
            kind: For a table, a kind of file other than CSV, such as "parquet". For a model, "onnx".

        Returns:
            The file's content.

        Example:
            >>> campaign.download("answers").splitlines()[0].count(b",")
            4
        """
        return self.request("GET", self.path(f"/{what}"), query={"format": kind}).data


def _offered(rows: Any) -> dict[str, Any]:
    """A small table in memory goes as it lies there. Packing it would take longer than deciding on its rows."""
    if not isinstance(rows, str | os.PathLike):
        from fairloop.tables import arrow_stream
        from fairloop.tables.read import read_table

        rows = read_table(rows)
        # The first is quicker, but counts all of a table that these rows were sliced from.
        is_small = rows.get_total_buffer_size() <= _MAX_UNPACKED_BYTES or rows.nbytes <= _MAX_UNPACKED_BYTES
        if is_small and arrow_stream.is_plain(rows.schema):
            return {"body": arrow_stream.stream_bytes(rows), "headers": {"Content-Type": arrow_stream.MEDIA_TYPE}}
    return {"body": table_body(rows)}


def _naming(labeler: str | None) -> dict[str, str]:
    return {} if labeler is None else {"labeler": check_labeler(labeler)}
