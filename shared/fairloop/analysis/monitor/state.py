"""Everything that a monitor stores besides its rows: windows of counts, and alerts."""

from collections.abc import Sequence
from typing import Literal, TypedDict

import msgspec
import numpy as np

from fairloop.arrays import Array, Json
from fairloop.fairness.groups import Groups
from fairloop.formats import FORMAT, migrated

UNKNOWN = -1  # the class code of an outcome that has not come
_WIDTH = 7  # of `Window.cells`

AlertKind = Literal["gap", "accuracy", "drift", "selection_rate", "worth"]


class Alert(TypedDict):
    """A limit that was surely crossed. `campaign` is the one that was started in response."""

    id: int
    kind: AlertKind
    measure: str  # what `limit` and `value` are of: the kind or, for a gap, perhaps "ratio"
    state: Literal["open", "cleared"]
    raised_at: str
    cleared_at: str | None
    window: int
    limit: float
    value: float
    interval: list[float]
    message: str
    campaign: str | None


class DriftFigures(TypedDict):
    """Each column's distance from the pool; `value` and `column` are of the furthest."""

    value: float
    column: str
    columns: dict[str, float]


class Cause(msgspec.Struct):
    """What must recover for an alert to clear: a rate and two groups, or a column and its bins that grew."""

    name: str = ""
    places: list[int] = []
    family: int = 0  # with `intersect` off, the sensitive column that the two groups differ in


class Response(msgspec.Struct):
    """A campaign that was started on the recent rows."""

    campaign: str
    verifies: bool
    request: str | None  # the digest of its settings; format 1 kept none
    decisions: int  # so many had come
    alerts: list[int] = []  # those that it answers


class Window(msgspec.Struct):
    number: int
    opened_at: str
    closed_at: str | None = None
    rows: int = 0
    # For each group: the decisions (no, yes), the rows with an outcome (TN, FP, FN, TP), and those that were right.
    cells: list[list[int]] = []
    bins: dict[str, list[int]] = {}  # each column's histogram
    drift: DriftFigures | None = None  # set when it closes

    def padded(self, groups: int) -> Array:
        cells = np.zeros((max(groups, len(self.cells)), _WIDTH), dtype=np.int64)
        cells[: len(self.cells)] = np.reshape(self.cells, (-1, _WIDTH))
        return cells

    def _add(self, groups: Array, places: Array, sign: int = 1) -> None:
        cells = self.padded(int(groups.max(initial=-1)) + 1)
        np.add.at(cells, (groups, places), sign)
        self.cells = cells.tolist()

    def add_decisions(self, groups: Array, decisions: Array) -> None:
        self._add(groups, (decisions == 1).astype(int))

    def add_outcomes(self, groups: Array, decisions: Array, outcomes: Array, sign: int = 1) -> None:
        known, right = outcomes != UNKNOWN, outcomes == decisions
        self._add(groups[known], 2 + 2 * (outcomes[known] == 1) + (decisions[known] == 1), sign)
        self._add(groups[right], np.full(right.sum(), _WIDTH - 1), sign)


class MonitorState(msgspec.Struct):
    format: int = FORMAT
    decisions: int = 0
    outcomes: int = 0
    group_keys: list[tuple[str, ...]] = []
    group_names: list[str] = []
    windows: list[Window] = []  # of decisions
    arrivals: list[Window] = []  # of outcomes, in the order that they came
    first_kept: int = 1  # the oldest window whose rows are kept
    alerts: list[Alert] = []
    causes: dict[AlertKind, Cause] = {}  # of the latest alert of each kind
    raised: dict[AlertKind, int] = {}
    turned_at: dict[AlertKind, int] = {}  # the window in which each kind was last raised or cleared
    responses: list[Response] = []

    @property
    def groups(self) -> Groups:
        return Groups(np.zeros(0), self.group_keys, self.group_names)

    @property
    def open_alerts(self) -> list[Alert]:
        return [alert for alert in self.alerts if alert["state"] == "open"]

    @classmethod
    def from_json(cls, stored: Json) -> "MonitorState":
        return msgspec.convert(migrated(stored, _from_format_1), cls)


def _from_format_1(stored: Json) -> Json:
    """Format 1 kept each alert's cause inside it, as the list `subject`."""
    subjects = {alert["kind"]: alert["subject"] or ["", []] for alert in stored["alerts"]}
    causes = {kind: {"name": name, "places": np.ravel(rest).tolist()} for kind, (name, *rest) in subjects.items()}
    alerts = [alert | {"measure": alert["kind"]} for alert in stored["alerts"]]
    started = {"verifies": False, "request": None, "decisions": stored["decisions"]}
    responses = [
        started | {"campaign": alert["campaign"], "alerts": [alert["id"]]} for alert in alerts if alert["campaign"]
    ]
    return stored | {"causes": causes, "alerts": alerts, "responses": responses}


def closed(windows: Sequence[Window]) -> list[Window]:
    return [window for window in windows if window.closed_at]


def totals(windows: Sequence[Window], groups: int = 0) -> tuple[Array, Array, int]:
    """The tables of counts for all decisions and for those with an outcome, and how many were right."""
    groups = max(groups, *(len(window.cells) for window in windows))
    cells = np.sum([window.padded(groups) for window in windows], axis=0)
    decided = np.zeros((groups, 2, 2), dtype=np.int64)
    decided[:, 0] = cells[:, :2]
    return decided, cells[:, 2:6].reshape(groups, 2, 2), int(cells[:, 6].sum())


def summed_bins(windows: Sequence[Window]) -> dict[str, Array]:
    names = dict.fromkeys(name for window in windows for name in window.bins)
    return {name: np.sum([window.bins[name] for window in windows if name in window.bins], axis=0) for name in names}
