"""What each labeler has done, and the bounds on those who come from outside."""

from dataclasses import dataclass, field
from typing import TypedDict

from fairloop.campaign.settings import Settings
from fairloop.errors import NotReadyError

_MAX_ROWS, _BUDGET_PARTS = 100, 4
_MAX_SKIPS, _SKIPPED_BATCHES = 100, 3
_MIN_LEASE_SECONDS = 1.0
_ANSWERS_A_ROW = 10  # corrections and withdrawals included


class StoppedError(NotReadyError):
    """The labeler gets no more rows until the operator raises their bounds."""


class Bounds(TypedDict):
    """`max_skips` is how many more rows a labeler may skip, withdraw or let lapse than they label."""

    max_rows: int
    max_lease_seconds: float
    max_skips: int


@dataclass(slots=True)
class Account:
    is_outsider: bool = False  # works through a key or a connection, or was given bounds
    has_left: bool = False  # and is owed no vote, until they ask again
    labeled: int = 0
    spent: int = 0
    given_up: int = 0  # an outsider's rows that were skipped, withdrawn or left to lapse
    leased: int = 0
    largest_batch: int = 0
    stored_answers: int = 0
    skipped: set[int] = field(default_factory=set)
    own_bounds: dict[str, float] = field(default_factory=dict)  # those that the operator has set

    def bounds(self, settings: Settings) -> Bounds:
        rows = max(settings.batch_size, min(_MAX_ROWS, settings.budget // _BUDGET_PARTS))
        return {
            "max_rows": int(self.own_bounds.get("max_rows", rows)),
            "max_lease_seconds": self.own_bounds.get("max_lease_seconds", settings.lease_seconds),
            "max_skips": self.max_skips,
        }

    @property
    def max_skips(self) -> int:
        return int(self.own_bounds.get("max_skips", max(_MAX_SKIPS, _SKIPPED_BATCHES * self.largest_batch)))

    @property
    def is_stopped(self) -> bool:
        return self.given_up - self.labeled >= self.max_skips

    @property
    def is_absent(self) -> bool:
        return self.has_left or self.is_stopped

    @property
    def is_credible(self) -> bool:
        """Whether a skip of theirs says something about the row."""
        return self.given_up <= self.labeled

    @property
    def may_answer(self) -> bool:
        """False for one who changes their answers without end, each of which would be stored and trained on."""
        return self.stored_answers < self.max_skips + _ANSWERS_A_ROW * self.leased

    def bounded(self, settings: Settings, size: int | None, lease_seconds: float | None) -> tuple[int, float]:
        """The nearest size and lease to those asked for that the bounds allow."""
        bounds = self.bounds(settings)
        seconds = max(lease_seconds, _MIN_LEASE_SECONDS) if lease_seconds else settings.lease_seconds
        return min(size or settings.batch_size, bounds["max_rows"]), min(seconds, bounds["max_lease_seconds"])

    def check_not_stopped(self, labeler: str) -> None:
        if self.is_stopped:
            raise StoppedError(
                f"Labeler {labeler!r} has skipped, withdrawn or let lapse {self.given_up:,} rows and labeled "
                f"{self.labeled:,}, and gets no more until the campaign's owner raises their `max_skips`."
            )
