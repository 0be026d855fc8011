"""A campaign over HTTP, with the library's `ask`, `tell` and `status`."""

import copy
import io
import os
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, cast
from urllib.parse import quote, urlencode

import orjson
import urllib3

from fairloop import config
from fairloop.api.options import CampaignSettings, ImportArguments, Label, SettingChanges
from fairloop.api.results import Results
from fairloop.batch import Batch, check_labeler, id_list, label_pairs
from fairloop.docstrings import fill_docstring
from fairloop.errors import FairloopError, InputError, NotFoundError, NotReadyError, TooLargeError
from fairloop.limits import MAX_UPLOAD_BYTES
from fairloop.phrases import with_name
from fairloop.vendors.files import ImportReceipt

if TYPE_CHECKING:
    import pyarrow as pa

    from fairloop.analysis.inspect import InspectionResult
    from fairloop.campaign.accounts import Bounds
    from fairloop.campaign.agreement import Agreement
    from fairloop.campaign.events import Receipt
    from fairloop.campaign.model import Model, ModelEntry
    from fairloop.campaign.pack import Pack
    from fairloop.campaign.status import Status
    from fairloop.evidence.measurement import HistoryPoint
    from fairloop.report.page import Report

_POLL_SECONDS = 20
_ERRORS: dict[int, type[FairloopError]] = {404: NotFoundError, 409: NotReadyError, 413: TooLargeError}


class Predictions(TypedDict):
    labels: list[Label]
    scores: list[float]
    model_version: int


class LabelerKey(TypedDict):
    id: str
    labeler: str
    created_at: str


class Client(Results):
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

    def __init__(
        self, url: str | None = None, token: str | None = None, campaign: str | None = None, *, patience: float = 60
    ) -> None:
        self.url = (url or config.service_url()).rstrip("/")
        self.id = campaign
        self._patience = patience
        self._token = token or config.token()
        self._http = urllib3.PoolManager(retries=False, maxsize=8)

    def campaign(self, campaign_id: str) -> "Client":
        """Work on a campaign that exists.

        Args:
            campaign_id: Its id.

        Returns:
            A client for it, with the same address and token.

        Example:
            >>> client.campaign(campaign.id).status()["budget"]["spent"]
            10
        """
        bound = copy.copy(self)
        bound.id = campaign_id
        return bound

    def upload(self, table: Any) -> str:
        """Store a table on the service, for routes that take a table's id. `create` needs no such step.

        Args:
            table: A path, a DataFrame or a list of records.

        Returns:
            The table's id.

        Example:
            >>> table_id = client.upload(people)
            >>> campaign.call("POST", campaign.path("/rows"), json={"table": table_id})["rows"]["unlabeled"]
            370
        """
        return str(self.call("POST", "/v1/tables", body=table_body(table))["id"])

    def inspect(self, table: Any, **settings: object) -> "InspectionResult":
        """Show how the service would read each column of a table. The table is not kept.

        Args:
            table: A path, a DataFrame or a list of records.
            **settings: As for `fairloop.inspect`.

        Returns:
            What `fairloop.inspect` does.

        Example:
            >>> client.inspect({"zip": ["02139", "10027"]})["columns"][0]["role"]
            'code'
        """
        table_id = self.upload(table)
        try:
            return cast("InspectionResult", self.call("POST", "/v1/inspections", json={"table": table_id, **settings}))
        finally:
            with suppress(FairloopError):
                self.call("DELETE", f"/v1/tables/{table_id}")

    def create(
        self, table: Any, *, validation: Any = None, test: Any = None, **settings: Unpack[CampaignSettings]
    ) -> "Client":
        """Upload the tables and start a campaign.

        Args:
            table: A path, a DataFrame or a list of records. The label is empty in the rows to choose from.
            validation: Labeled rows to measure on. Without them, a share of the budget buys a random sample.
            test: Labeled rows that are only reported on.
            {settings}

        Returns:
            A client for the new campaign.

        Example:
            >>> client.create(table, **settings, max_gap=0.1).status()["settings"]["max_gap"]
            0.1
        """
        from fairloop.tables.indexes import check_row_numbers

        check_row_numbers(table, settings.get("id_column"))
        tables = {"validation": validation, "test": test}
        ids: dict[str, str] = {}
        once = {"Idempotency-Key": uuid.uuid4().hex}
        with self._discarding_if_refused(ids.values()):
            ids.update((role, self.upload(given)) for role, given in tables.items() if given is not None)
            sent = {"json": ids | with_name(settings, table), "body": table_body(table), "headers": once}
            return self.campaign(self.call("POST", "/v1/campaigns/with-table", **sent)["id"])

    def campaigns(self) -> "list[Status]":
        """List the service's campaigns.

        Returns:
            Each one's status, with `created_at`, newest first.

        Example:
            >>> campaign.id in [status["id"] for status in client.campaigns()]
            True
        """
        return list(self.call("GET", "/v1/campaigns")["campaigns"])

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
            seconds = max(0.0, min(_POLL_SECONDS, deadline - time.monotonic()))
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
        given = {"json": {"rows": rows}} if isinstance(rows, list) else {"body": table_body(rows)}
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
        import pyarrow.parquet

        return pyarrow.parquet.ParquetFile(io.BytesIO(self.download(name, "parquet"))).read()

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

    @contextmanager
    def _discarding_if_refused(self, table_ids: Iterable[str]) -> Iterator[None]:
        """Leave no rows behind on the service that nothing will use."""
        try:
            yield
        except InputError:
            for table_id in table_ids:
                with suppress(FairloopError):
                    self.call("DELETE", f"/v1/tables/{table_id}")
            raise

    def path(self, rest: str = "") -> str:
        """Name one of this campaign's routes, for `call` or `request`.

        Args:
            rest: What follows the campaign's id.

        Returns:
            The route's path.

        Example:
            >>> campaign.path("/history") == f"/v1/campaigns/{campaign.id}/history"
            True
        """
        if self.id is None:
            raise InputError("This client names no campaign. Use `client.campaign(id)` or `client.create(...)`.")
        return f"/v1/campaigns/{quote(self.id, safe='')}{rest}"

    def call(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        """Call any route that answers in JSON.

        Args:
            method: Such as "GET".
            path: Such as "/v1/campaigns".
            **options: As for `request`.

        Returns:
            The answer.

        Example:
            >>> campaign.call("GET", campaign.path())["budget"]["spent"]
            10
        """
        return dict(orjson.loads(self.request(method, path, **options).data or b"{}"))

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, object] | None = None,
        json: Any = None,
        body: bytes | Path | None = None,
        headers: dict[str, str] | None = None,
        repeatable: bool = True,
        allow: tuple[int, ...] = (),
    ) -> urllib3.BaseHTTPResponse:
        """Call any route. A failure raises the `FairloopError` that fits it.

        Args:
            method: Such as "GET".
            path: Such as "/v1/campaigns".
            query: Parameters to add to the address.
            json: A value to send as JSON.
            body: Bytes or a file to send as they are, after any JSON.
            headers: Further headers.
            repeatable: Whether the call may be sent again when it is unknown if it arrived.
            allow: Statuses to return, not raise.

        Returns:
            The answer.

        Example:
            >>> client.request("GET", "/v1/campaigns/none", allow=(404,)).status
            404
        """
        given = urlencode({name: value for name, value in (query or {}).items() if value is not None})
        url = f"{self.url}{path}{'?' * bool(given)}{given}"
        deadline, pause = time.monotonic() + self._patience, 0.05
        while True:
            try:
                response = self._send(method, url, json, body, headers or {})
                if response.status < 300 or response.status in allow:
                    return response
                failure = _failure(response)
                may_retry = response.status == 503 or (repeatable and response.status in (502, 504))
                if wait := response.headers.get("Retry-After"):
                    pause = urllib3.Retry().parse_retry_after(wait)
            except urllib3.exceptions.LocationValueError:
                raise InputError(f"{self.url!r} is not a URL such as http://127.0.0.1:8000.") from None
            except urllib3.exceptions.HTTPError as error:
                failure = FairloopError(f"Cannot reach Fairloop at {self.url}. Is `fairloop serve` running?")
                may_retry = repeatable or isinstance(error, urllib3.exceptions.ConnectTimeoutError)
            if not may_retry or time.monotonic() + pause > deadline:
                raise failure
            time.sleep(pause)
            pause = min(2 * pause, 1.0)

    def _send(
        self, method: str, url: str, json: Any, body: bytes | Path | None, headers: dict[str, str]
    ) -> urllib3.BaseHTTPResponse:
        kind = "application/json" if json is not None and body is None else "application/octet-stream"
        headers = headers | {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        timeout = urllib3.Timeout(connect=5, read=_POLL_SECONDS + 10 if url.count("/batch?") else 600)
        content: Any = None if json is None else orjson.dumps(json, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)
        if body is not None:
            head, size = content or b"", body.stat().st_size if isinstance(body, Path) else len(body)
            headers |= {"Content-Length": str(len(head) + size), "Fairloop-Json-Length": str(len(head))}
            content = chain([head], _pieces(body))
        return self._http.request(method, url, body=content, headers=headers, timeout=timeout)


# Their meanings would load NumPy, which a client does without.
fill_docstring(
    Client.create,
    [("**settings", f"As `help(fairloop.Campaign)` explains: {', '.join(CampaignSettings.__annotations__)}.")],
)


def table_body(table: Any) -> bytes | Path:
    """A path as it is, and a table in memory as Parquet."""
    if isinstance(table, str | os.PathLike):
        if not (Path(table).is_file() and os.access(table, os.R_OK)):
            raise InputError(f"Cannot read {table}: it is not a readable file.")
        if Path(table).stat().st_size > MAX_UPLOAD_BYTES:
            raise TooLargeError(f"{table} is over the limit of {MAX_UPLOAD_BYTES / 2**30:g} GiB. Split it.")
        return Path(table)
    import pyarrow.parquet

    from fairloop.tables.read import read_table

    rows, content = read_table(table), io.BytesIO()
    words = [field.name for field in rows.schema if not pyarrow.types.is_floating(field.type)]
    pyarrow.parquet.write_table(rows, content, use_dictionary=words, write_statistics=False)
    return content.getvalue()


def _pieces(body: bytes | Path) -> Iterator[bytes]:
    if isinstance(body, bytes):
        yield body
        return
    with body.open("rb") as file:
        yield from iter(partial(file.read, 2**20), b"")


def _naming(labeler: str | None) -> dict[str, str]:
    return {} if labeler is None else {"labeler": check_labeler(labeler)}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _failure(response: urllib3.BaseHTTPResponse) -> FairloopError:
    if not response.headers.get("Content-Type", "").startswith("application/problem+json"):
        return FairloopError(f"The server answered {response.status}, and not as Fairloop does. Check the URL.")
    problem = orjson.loads(response.data)
    if response.status in (400, 422):
        return InputError(problem["detail"], problem.get("errors"))
    return _ERRORS.get(response.status, FairloopError)(problem["detail"])
