"""A connection is one labeler whose batches go to a URL or to Label Studio: its settings, state and status."""

from collections.abc import Mapping
from typing import Any, NotRequired, Protocol, TypedDict, TypeVar

from msgspec import Struct, field

State = TypeVar("State", bound=Struct, covariant=True)


class _Settings(Struct, frozen=True, kw_only=True, tag_field="kind"):
    labeler: str
    url: str
    callback_url: str
    secret: str
    size: int | None
    lease_seconds: float | None

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def __repr__(self) -> str:
        return f"<{self.kind} connection of {self.labeler!r}>"  # the other fields may be secret


class WebhookSettings(_Settings, frozen=True, kw_only=True, tag="webhook"):
    batches: bool  # if false, only the campaign's events are sent
    session: str = field(name="started")  # new after each disconnection, so that message ids never repeat


class LabelStudioSettings(_Settings, frozen=True, kw_only=True, tag="label-studio"):
    token: str
    poll_seconds: float
    choices: list[Any]
    project: int = 0  # until the project is opened
    identity: str = ""  # tells the project from one with the same number on another server


ConnectionSettings = WebhookSettings | LabelStudioSettings


class PendingImport(Struct):
    """Tasks that were sent to Label Studio, and have not yet shown up in a poll."""

    at: float
    ids: list[str]
    job: int | None = None  # while an edition that imports in the background is at work
    failure: str | None = None  # why that job failed


class ConnectionState(Struct):
    failures: int = 0
    error: str | None = None
    retry_at: float | None = None
    finished_position: int | None = field(default=None, name="rested_at")  # the log's length, if the campaign is over
    poll_request: str | None = field(default=None, name="hurried")  # any new value asks for a poll now
    polled_at: float | None = None
    synced_by: str | None = None  # tells a process whether what it remembers of the project is still the latest
    tasks: dict[str, int] = {}  # counts by state
    importing: PendingImport | None = None


class MessageCounts(TypedDict):
    waiting: int
    delivered: int
    expired: int


class ConnectionStatus(TypedDict):
    """How a connection does, with no secret in it. The keys that may be absent belong to one `kind`."""

    id: str
    kind: str
    labeler: str
    size: int | None
    lease_seconds: float | None
    to: str
    state: str
    error: str | None
    failures: int
    retry_at: str | None
    callback_url: NotRequired[str]
    batches: NotRequired[bool]
    messages: NotRequired[MessageCounts]
    project_url: NotRequired[str]
    polled_at: NotRequired[str | None]
    tasks: NotRequired[dict[str, int]]


class Connected(ConnectionStatus):
    """The answer to connecting: a webhook's new `secret`, or `notes` on Label Studio's set-up."""

    created: bool
    secret: NotRequired[str | None]
    notes: NotRequired[list[str]]


class Stored(Protocol[State]):
    """A struct whose fields are written one by one, so that writers of different fields do not undo each other."""

    def read(self) -> State: ...

    def write(self, **fields: object) -> None:
        """None gives a field its default."""


class Storage(Protocol):
    """What a connector needs of the place where its connection is kept."""

    campaign_id: str

    @property
    def state(self) -> Stored[ConnectionState]: ...

    def stored(self, name: str, struct: type[State]) -> Stored[State]:
        """Further state, which outlasts a disconnection, so that connecting again resumes."""

    def read_hash(self, name: str) -> Mapping[str, object]: ...

    def write_hash(self, name: str, values: Mapping[str, object]) -> None:
        """Set some JSON values by key. None removes one."""


class MessageQueue(Protocol):
    """Webhooks that wait to be delivered."""

    def send(
        self, event_type: str, data: Mapping[str, object], *, message_id: str | None = None, until: float | None = None
    ) -> None: ...

    def waiting(self) -> int: ...
