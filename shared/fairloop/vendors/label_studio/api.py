"""The few calls of Label Studio's API that a connection needs."""

import math
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Annotated, Any, TypedDict, TypeVar
from urllib.parse import urlencode

import msgspec
import orjson
from msgspec import Struct

from fairloop.vendors import http

Answer = TypeVar("Answer")
Query = Mapping[str, object]

_CALL_SECONDS = 60
_PAGE = 100
_ACTIONS = ["ANNOTATION_CREATED", "ANNOTATIONS_CREATED", "ANNOTATION_UPDATED", "ANNOTATIONS_DELETED", "TASKS_DELETED"]
_EXPLAINED = (400, 402, 403, 409, 422)
_REMEDIES = {
    401: "It refused the token. Give a current personal access token, or a legacy token where those are enabled.",
    403: "The token's user may not do this.",
    404: "The project is gone, or this is not Label Studio's address. Check the URL and connect again.",
    413: "It, or a proxy before it, takes no request this large. Raise that limit, or show less of a row.",
}


class Project(Struct):
    id: int
    created_at: str
    description: str | None = None
    is_published: bool = True


class Annotation(Struct):
    updated_at: str
    was_cancelled: bool
    result: Any  # Label Studio stores whatever it is sent
    last_action: str | None = None  # set by the editions that have reviews


class RemoteTask(Struct):
    id: int
    data: dict[str, object]
    annotations: list[Annotation] = []


class NewTask(TypedDict):
    data: dict[str, object]


class ImportJob(Struct):
    status: str  # created, in_progress, failed or completed
    error: str | None = None


class _Imported(Struct):
    job: int | None = msgspec.field(default=None, name="import")


class _Refusal(Struct):
    detail: str = ""
    validation_errors: object = None


class _Projects(Struct):
    results: list[Project]


class _TaskCount(Struct):
    total: int


class _TaskPage(_TaskCount):
    tasks: list[RemoteTask]


class _Webhook(Struct):
    id: int
    url: str


class _AccessToken(Struct):
    access: Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z")]  # it goes into a header


def _where(*conditions: tuple[str, str, str, object]) -> Query:
    items = [
        {"filter": f"filter:tasks:{column}", "operator": operator, "type": kind, "value": value}
        for column, operator, kind, value in conditions
    ]
    return {"conjunction": "and", "items": items}


def _reason(response: http.Response) -> str:
    """Why Label Studio found a request wrong."""
    try:
        refusal = msgspec.json.decode(response.body, type=_Refusal) if response.status in _EXPLAINED else _Refusal()
    except (ValueError, msgspec.DecodeError):  # such as a proxy's page
        return ""
    return msgspec.json.encode(refusal.validation_errors).decode() if refusal.validation_errors else refusal.detail


class Api:
    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = url, token
        self._is_personal = token.count(".") == 2  # a JWT, to be traded for access tokens that last minutes
        self._authorization = None if self._is_personal else f"Token {token}"
        self.server_time = 0.0  # Label Studio's own time at its last answer
        self.deadline = math.inf  # by the monotonic clock; no call starts after it

    def find_project(self, title: str, description: str) -> Project | None:
        query = {"title": title, "page_size": _PAGE, "include": "id,description,created_at,is_published"}
        found = self._decode(self._call("GET", "/api/projects/", query), _Projects).results
        return next((project for project in found if project.description == description), None)

    def project(self, project: int) -> Project:
        return self._decode(self._call("GET", f"/api/projects/{project}/"), Project)

    def create_project(self, settings: Mapping[str, object]) -> Project:
        return self._decode(self._call("POST", "/api/projects/", body=settings), Project)

    def publish(self, project: int) -> None:
        self._call("PATCH", f"/api/projects/{project}/", body={"is_published": True})

    def set_webhook(self, project: int, url: str, secret: str) -> None:
        for earlier in self._decode(self._call("GET", "/api/webhooks/", {"project": project}), list[_Webhook]):
            if earlier.url == url:
                self._call("DELETE", f"/api/webhooks/{earlier.id}/")
        webhook = {"project": project, "url": url, "headers": {"Authorization": f"Bearer {secret}"}}
        no_payload = {"send_payload": False, "send_for_all_actions": False, "actions": _ACTIONS}
        self._call("POST", "/api/webhooks/", body=webhook | no_payload)

    def add_tasks(self, project: int, tasks: list[NewTask]) -> int | None:
        """Returns the number of a background job, from any edition but the community's."""
        return self._decode(self._call("POST", f"/api/projects/{project}/import", body=tasks), _Imported).job

    def import_job(self, project: int, job: int) -> ImportJob:
        return self._decode(self._call("GET", f"/api/projects/{project}/imports/{job}/"), ImportJob)

    def count_tasks(self, project: int) -> int:
        query = {"project": project, "page_size": 1, "include": "id"}
        return self._decode(self._call("GET", "/api/tasks/", query), _TaskCount).total

    def tasks(self, project: int, since: float | None = None) -> Iterator[RemoteTask]:
        """The tasks, or those changed `since`. Pages go by id, since a deletion would shift numbered ones."""
        moment = datetime.fromtimestamp(since or 0, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        recent = [("updated_at", "greater", "Datetime", moment)] if since else []
        query = {"project": project, "page_size": _PAGE, "fields": "all", "resolve_uri": "false"}
        query["include"] = "id,data,annotations,result,was_cancelled,updated_at,last_action"  # it trims annotations too
        last = 0
        while True:
            view = {"filters": _where(("id", "greater", "Number", last), *recent), "ordering": ["tasks:id"]}
            page = self._decode(self._call("GET", "/api/tasks/", query | {"query": orjson.dumps(view)}), _TaskPage)
            yield from page.tasks
            if not page.tasks or len(page.tasks) >= page.total or page.tasks[-1].id <= last:
                return
            last = page.tasks[-1].id

    def delete_untouched(self, project: int, tasks: list[int]) -> None:
        """Label Studio applies the conditions itself, so work that came after the last poll is spared."""
        assert tasks, "with none selected, Label Studio would take them all"
        untouched = _where(
            ("total_annotations", "equal", "Number", 0),
            ("cancelled_annotations", "equal", "Number", 0),
            ("draft_exists", "equal", "Boolean", False),
        )
        body = {"selectedItems": {"all": False, "included": tasks}, "filters": untouched}
        self._call("POST", "/api/dm/actions/", {"id": "delete_tasks", "project": project}, body)

    def _call(self, method: str, path: str, query: Query | None = None, body: object = None) -> http.Response:
        if time.monotonic() > self.deadline:
            raise http.VendorError(f"{http.origin(self._url)} took too long to send its tasks.", unsent=True)
        url = f"{self._url}{path}?{urlencode(query)}" if query else self._url + path
        response = self._send(method, url, body)
        if response.status == 401 and self._is_personal:
            self._authorization = None
            response = self._send(method, url, body)
        return self._checked(response)

    def _send(self, method: str, url: str, body: object) -> http.Response:
        if self._authorization is None:
            refresh = orjson.dumps({"refresh": self._token})
            response = http.request("POST", f"{self._url}/api/token/refresh/", refresh, {}, _CALL_SECONDS)
            self._authorization = f"Bearer {self._decode(self._checked(response), _AccessToken).access}"
        content = b"" if body is None else orjson.dumps(body)
        return http.request(method, url, content, {"Authorization": self._authorization}, _CALL_SECONDS)

    def _checked(self, response: http.Response) -> http.Response:
        http.raise_for_status(self._url, response, _REMEDIES.get(response.status, ""), _reason(response))
        return response

    def _decode(self, response: http.Response, expected: type[Answer]) -> Answer:
        try:
            self.server_time = parsedate_to_datetime(response.headers.get("Date", "")).timestamp()
            return msgspec.json.decode(response.body, type=expected)
        except (ValueError, msgspec.DecodeError):
            raise http.VendorError(f"{http.origin(self._url)} does not answer as Label Studio does.") from None
