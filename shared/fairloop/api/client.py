"""A campaign over HTTP, with the library's `ask`, `tell` and `status`."""

import copy
import io
import os
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import quote, urlencode

import orjson
import urllib3

from fairloop import config
from fairloop.api.results import Results
from fairloop.batch import Batch, check_labeler, id_list, label_pairs
from fairloop.errors import FairloopError, InputError, NotFoundError, NotReadyError, TooLargeError
from fairloop.limits import MAX_UPLOAD_BYTES
from fairloop.vendors.files import ImportReceipt

if TYPE_CHECKING:
    import pyarrow as pa

    from fairloop.campaign.model import Model
    from fairloop.report.page import Report

_POLL_SECONDS = 20
_ERRORS: dict[int, type[FairloopError]] = {404: NotFoundError, 409: NotReadyError, 413: TooLargeError}


class Client(Results):
    """`url` and `token` default to FAIRLOOP_URL and FAIRLOOP_TOKEN. `campaign` is the id to work on.

    While the service is away, calls that are safe to repeat are retried for `patience` seconds.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, campaign: str | None = None, *, patience: float = 60
    ) -> None:
        self.url = (url or config.service_url()).rstrip("/")
        self.id = campaign
        self._patience = patience
        self._token = token or config.token()
        self._http = urllib3.PoolManager(retries=False, maxsize=8, blocksize=2**20)

    def campaign(self, campaign_id: str) -> "Client":
        """A client for that campaign."""
        bound = copy.copy(self)
        bound.id = campaign_id
        return bound

    def upload(self, table: Any) -> str:
        """Store a path's or a DataFrame's table, and return its id."""
        return str(self.call("POST", "/v1/tables", body=table_body(table))["id"])

    def create(self, table: Any, *, validation: Any = None, test: Any = None, **settings: Any) -> "Client":
        """Upload the tables and start a campaign. Returns a client for it."""
        tables = {"table": table, "validation": validation, "test": test}
        ids: dict[str, str] = {}
        once = {"Idempotency-Key": uuid.uuid4().hex}
        with self._discarding_if_refused(ids.values()):
            ids.update((role, self.upload(given)) for role, given in tables.items() if given is not None)
            return self.campaign(self.call("POST", "/v1/campaigns", json=ids | settings, headers=once)["id"])

    def campaigns(self) -> list[dict[str, Any]]:
        """Every campaign's status, newest first."""
        return list(self.call("GET", "/v1/campaigns")["campaigns"])

    def ask(
        self,
        labeler: str | None = None,
        *,
        size: int | None = None,
        wait: float | None = None,
        lease_seconds: float | None = None,
    ) -> Batch | None:
        """The labeler's batch; None when the campaign is finished.

        Waits until there is one or, given `wait`, for so many seconds, after which the batch is empty.
        While the campaign's state is `failed`, it raises the cause instead.
        """
        deadline = time.monotonic() + (float("inf") if wait is None else wait)
        while True:
            query: dict[str, Any] = {**_naming(labeler), "size": size, "lease_seconds": lease_seconds}
            query["wait"] = max(0.0, min(_POLL_SECONDS, deadline - time.monotonic()))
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
                )
            if response.headers.get("Fairloop-State") == "failed":
                status = orjson.loads(self.request("GET", self.path(), allow=(403,)).data)
                raise NotReadyError(status.get("reason") or "The campaign has failed; its operator can see why.")
            if time.monotonic() >= deadline:
                return Batch(None, [], [], None)

    def tell(self, labels: Any, labeler: str | None = None) -> dict[str, Any]:
        """Send a mapping from id to label, where None is a skip."""
        body = {"labels": [{"id": row_id, "label": label} for row_id, label in label_pairs(labels)]}
        return self.call("POST", self.path("/labels"), json=body | _naming(labeler))

    def import_labels(self, path: str | os.PathLike[str], **options: Any) -> ImportReceipt:
        """Send the labels in a vendor's file. `docs/files.md` lists the options."""
        return cast(ImportReceipt, self.call("POST", self.path("/label-files"), query=options, body=table_body(path)))

    def withdraw(self, ids: Iterable[Any], labeler: str | None = None) -> dict[str, Any]:
        return self.call("POST", self.path("/withdrawals"), json={"ids": id_list(ids)} | _naming(labeler))

    def update(self, **changes: Any) -> dict[str, Any]:
        """Change the budget, the goal or the batch size. This and the next three return the status."""
        return self.call("PATCH", self.path(), json=changes)

    def pause(self) -> dict[str, Any]:
        return self.call("POST", self.path("/pause"))

    def resume(self) -> dict[str, Any]:
        return self.call("POST", self.path("/resume"))

    def add_rows(self, table: Any) -> dict[str, Any]:
        """Add rows to the pool; any that have a label are further seed rows."""
        path, table_id = self.path("/rows"), self.upload(table)
        with self._discarding_if_refused([table_id]):
            return self.call("POST", path, json={"table": table_id})

    def offer(self, rows: Any) -> list[str | None]:
        """Show the campaign rows of a stream. For each: its id if it is sent for labeling, or None if it is let go."""
        given = {"json": {"rows": rows}} if isinstance(rows, list) else {"body": table_body(rows)}
        return list(self.call("POST", self.path("/stream"), repeatable=False, **given)["ids"])

    def synthesize(self, count: int) -> list[str]:
        """Make up to `count` new rows near the decision boundary, to be labeled next. Returns their ids."""
        return list(self.call("POST", self.path("/synthetic-rows"), json={"count": count}, repeatable=False)["ids"])

    def delete(self) -> None:
        """Delete the campaign with its labels, models and keys, and the tables that no other campaign uses."""
        self.call("DELETE", self.path(), repeatable=False)

    @property
    def model(self) -> "Model":
        """The current model, fetched anew. It predicts on this machine."""
        return self._model("/model")

    def model_version(self, version: int) -> "Model":
        """One of `models()`."""
        return self._model(f"/models/{version}")

    def _model(self, path: str) -> "Model":
        from fairloop.campaign.model import Model

        return Model.from_json(self.call("GET", self.path(path)))

    def models(self) -> list[dict[str, Any]]:
        """Every model that the campaign has had, oldest first."""
        return list(self.call("GET", self.path("/models"))["models"])

    def labelers(self) -> dict[str, Any]:
        """Each labeler's progress and agreement, and disagreement by group."""
        return self.call("GET", self.path("/labelers"))

    def _report(self) -> "Report":
        from fairloop.report.page import Report

        return Report(self.download("report").decode())

    def _export(self, name: str) -> "pa.Table":
        import pyarrow.parquet

        return pyarrow.parquet.ParquetFile(io.BytesIO(self.download(name, "parquet"))).read()

    def status(self) -> dict[str, Any]:
        return self.call("GET", self.path())

    def history(self) -> list[dict[str, Any]]:
        return list(self.call("GET", self.path("/history"))["history"])

    def predict(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        """`labels`, `scores` and `model_version` for a list of records. For a file or a DataFrame, use `model`."""
        if not isinstance(rows, list):
            raise InputError("`predict` takes a list of records. For any other table, use `client.model.predict`.")
        return self.call("POST", self.path("/predictions"), json={"rows": rows})

    def create_key(self, labeler: str) -> str:
        """A token that reaches only this labeler's batches and labels in this campaign."""
        return str(self.call("POST", self.path("/keys"), json={"labeler": labeler}, repeatable=False)["token"])

    def keys(self) -> list[dict[str, Any]]:
        """The `id`, `labeler` and `created_at` of each key that is in force."""
        return list(self.call("GET", self.path("/keys"))["keys"])

    def revoke_key(self, key_id: str) -> None:
        self.call("DELETE", self.path(f"/keys/{quote(key_id, safe='')}"), repeatable=False)

    def download(self, what: str, kind: str | None = None) -> bytes:
        """An export, as CSV or another `kind` of file; or `model` or `models/N`, as a file for `Model.load`."""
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
        if self.id is None:
            raise InputError("This client names no campaign. Use `client.campaign(id)` or `client.create(...)`.")
        return f"/v1/campaigns/{quote(self.id, safe='')}{rest}"

    def call(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        """Any call of the API that answers in JSON."""
        return dict(orjson.loads(self.request(method, path, **options).data or b"{}"))

    def request(
        self,
        method: str,
        path: str,
        *,
        query: dict[str, Any] | None = None,
        json: Any = None,
        body: bytes | Path | None = None,
        headers: dict[str, str] | None = None,
        repeatable: bool = True,
        allow: tuple[int, ...] = (),
    ) -> urllib3.BaseHTTPResponse:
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
        kind = "application/octet-stream" if json is None else "application/json"
        headers = headers | {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        timeout = urllib3.Timeout(connect=5, read=_POLL_SECONDS + 10 if url.count("/batch?") else 600)
        if isinstance(body, Path):
            with body.open("rb") as file:
                headers["Content-Length"] = str(body.stat().st_size)
                return self._http.request(method, url, body=file, headers=headers, timeout=timeout)
        content = body if json is None else orjson.dumps(json, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)
        return self._http.request(method, url, body=content, headers=headers, timeout=timeout)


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
