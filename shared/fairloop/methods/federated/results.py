"""What a federation and its simulation report. `fairness` is 1 less the gap, and intervals are 95%."""

from typing import Literal, NotRequired, TypedDict

from fairloop.fairness.intervals import Estimate


class TableScores(TypedDict):
    fairness: Estimate | None
    accuracy: Estimate


class Stage(TypedDict):
    """One model's scores."""

    validation: TableScores
    test: TableScores | None
    worst_client_accuracy: float | None
    silent: list[str]  # clients that did not answer
    uploaded_bytes: int


class RepairRound(TypedDict):
    clients: list[str]
    probability: float  # with which they were drawn
    outcome: Literal["accepted", "rejected", "withheld", "silent"]
    step: float  # the share of the update that was taken
    uploaded: int
    fairness: float | None  # this and `accuracy` are on the validation table
    accuracy: float


class Outcome(TypedDict):
    """`train` gives the stage "trained"; `forget` gives "before", "forgotten" and "repaired", and the other keys."""

    metric: str
    stages: dict[str, Stage]
    leaver: NotRequired[str]
    exact: NotRequired[bool]  # whether nothing of the leaver went into the new model
    shortlist: NotRequired[list[str]]
    rounds: NotRequired[list[RepairRound]]


class RepairComparison(TypedDict):
    """Means over the runs; None where a figure is undefined in any."""

    metric: str
    runs: int
    methods: dict[str, dict[str, Estimate | None]]  # by way to repair, then by figure
    lost: Estimate | None  # the test fairness that left with the leaver
    won_back: float | None  # the share of that which the repair regains
    over_uniform: Estimate | None
