"""The events of a campaign's log. They are its stored format: each is one JSON object, told apart by `kind`.

Labelers and operators write the kinds before `trained`, the trainer that one, and the selector the rest.
Rows are positions in the campaign's tables, labels are class codes, and times are seconds since the epoch.
"""

from typing import Any, NotRequired, TypedDict

import msgspec
from msgspec import Struct

from fairloop.evidence.draws import Wave
from fairloop.evidence.measurement import Checkpoint
from fairloop.strategies.bandits import Arm

RULES = 2  # for answers; those that 0.1.0 stored name none, and replay under its rules


class Receipt(TypedDict):
    """How many answers told something new, and how many did not.

    `unused`, if there are any, counts new labels that are kept in the history only: their rows went to others, or were
    skipped.
    """

    accepted: int
    duplicates: int
    unused: NotRequired[int]


class _Event(Struct, tag_field="kind", omit_defaults=True):
    pass


class BatchRequested(_Event, tag="want"):
    """A labeler waits for a batch. Without `size` or `lease_seconds`, the settings decide."""

    labeler: str
    until: float
    size: int | float | None  # format 1 could store a fraction
    lease_seconds: float | None = msgspec.field(name="lease")
    at: float | None = None
    outsider: bool = False  # it came with a key, or through a connection


class Answers(_Event, kw_only=True):
    """What labels and withdrawals share. `message` is a vendor's id for its callback, which counts only once."""

    at: float
    rows: list[int]
    message: str | None = None
    outsider: bool = False
    rules: int = 1


class LabelsReceived(Answers, tag="labels"):
    """One labeler's answers, where `NO_LABEL` is a skip."""

    labeler: str
    labels: list[int]


class LabelsWithdrawn(Answers, tag="withdrawal"):
    """One labeler's votes are taken back or, with no labeler, everyone's."""

    labeler: str | None


class LabelerReleased(_Event, tag="release"):
    """The labeler's batch goes back to the pool, and no row waits for their vote until they ask again."""

    at: float
    labeler: str


class AnswersSetAside(_Event, tag="set-aside"):
    """None of the labeler's answers so far counts, and their rows go to others. A `refund` returns what they cost."""

    at: float
    labeler: str
    refund: bool


class BoundsSet(_Event, tag="bounds"):
    at: float
    labeler: str
    changes: dict[str, float]


class SettingsChanged(_Event, tag="settings"):
    at: float
    changes: dict[str, Any]


class PauseSet(_Event, tag="pause"):
    at: float
    paused: bool


class Offer(Struct):
    """Rows of a stream that have no ids, so that a retry gets the same answer."""

    digest: str
    sent: list[int]  # places in the offer


class RowsAdded(_Event, tag="rows"):
    """A stored table joins the campaign's rows."""

    at: float
    table: str
    origin: str  # rows from another origin than the pool are labeled first
    keep: list[str | None] | None  # for such rows, each one's `PickedRows.keep`
    count: int
    labeled: list[int]  # places in the table of the rows that came with a label
    labels: list[int]
    follows: int | None = None  # how many tables had been added when this one was checked
    digest: str | None = None  # of a pool table's content
    offer: Offer | None = None
    stream: "StreamState | None" = None  # after the offer that these rows came in


class StreamState(Struct, frozen=True):
    """What the rule that samples a stream remembers from one offer to the next."""

    threshold: float
    seen: int = 0
    sent: int = 0
    credit: float = 0.0


class StreamAdvanced(_Event, tag="stream"):
    """An offer sent no row."""

    at: float
    state: StreamState
    offer: Offer | None = None


class Reward(Struct):
    """A batch's share of the gain in fairness, for the arm that drew it."""

    batch: int
    arm: Arm
    labels: int
    gain: float


class ModelVersion(Struct):
    version: int
    at: float
    position: int  # how many events the log had when it was fitted
    spent: int
    training_rows: int


class ModelTrained(_Event, tag="trained"):
    """The trainer caught up. `model` is None if no refit was needed."""

    rewards: list[Reward]
    model: ModelVersion | None
    checkpoint: Checkpoint | None


class PickedRows(Struct):
    """Rows of a batch that share a purpose. `keep` says which answers are trained on, as in `Pick`."""

    rows: list[int]
    reason: str
    keep: str | None
    arm: Arm | None


class BatchLeased(_Event, tag="batch"):
    labeler: str
    at: float
    expires_at: float
    picks: list[PickedRows]


class WaveDrawn(_Event, tag="wave"):
    """More rows are drawn as evidence. Later batches take them in order."""

    at: float
    wave: Wave


class LeasesExpired(_Event, tag="expire"):
    """The unanswered rows of these batches go back to the pool."""

    at: float
    batches: list[int]


class MovedRows(Struct):
    rows: list[int]
    use: int
    reason: str


class RowsMoved(_Event, tag="moves"):
    """Labeled rows are postponed, recalled, or given to the validation sample."""

    at: float
    moves: list[MovedRows]
    retrains: bool = True  # False where the model learns from postponed labels too, so that the trainer is not needed


class Stopped(_Event, tag="stop"):
    """No new batches are made, although budget is left. A change of settings undoes it."""

    at: float
    reason: str
    revision: int | None = None  # of the evidence that gave a verdict; then any change undoes it


class Finished(_Event, tag="finish"):
    """Nothing is left to ask for or to train on, as of `revision`."""

    at: float
    revision: int


Event = (
    BatchRequested
    | LabelsReceived
    | LabelsWithdrawn
    | LabelerReleased
    | AnswersSetAside
    | BoundsSet
    | SettingsChanged
    | PauseSet
    | RowsAdded
    | StreamAdvanced
    | ModelTrained
    | BatchLeased
    | WaveDrawn
    | LeasesExpired
    | RowsMoved
    | Stopped
    | Finished
)

_DECODER: "msgspec.json.Decoder[Event]" = msgspec.json.Decoder(Event)
_ENCODER = msgspec.json.Encoder(enc_hook=lambda number: number.tolist())  # NumPy's scalars and arrays


def encode(event: Event) -> bytes:
    return _ENCODER.encode(event)


def decode(stored: bytes) -> Event:
    return _DECODER.decode(stored)
