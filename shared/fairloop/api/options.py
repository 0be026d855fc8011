"""The keyword arguments of the public calls, as types that editors can show.

Their meanings, checks and defaults are declared in `Settings` and `ImportOptions`. A test holds the names together.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Required, TypedDict

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

Label = str | int | float | bool
Columns = str | Sequence[str]


class SettingChanges(TypedDict, total=False):
    """The settings that can change while a campaign runs."""

    name: str | None
    budget: int
    max_gap: float
    min_ratio: float | None
    min_accuracy: float | None
    selection_rate: float | None
    cutoff: float
    stop_early: bool
    batch_size: int
    lease_seconds: float
    stream_rate: float | None
    show: Columns | None
    instructions: str


class CampaignSettings(SettingChanges, total=False):
    """Every setting of a new campaign."""

    label: Required[str]
    positive: Required[Label]
    sensitive: Required[Columns]
    practice: str | None
    classes: Sequence[Label] | None
    id_column: str | None
    categorical: Columns
    ignore: Columns
    keep: Columns
    bands: Mapping[str, Sequence[float]] | None
    missing: Label | Sequence[Label]
    not_missing: Label | Sequence[Label]
    text: Columns | None
    text_model: str | None
    prediction: str | None
    score: str | None
    random_labels: bool
    metric: str
    intersect: bool
    strategy: str
    accuracy_strategy: str
    group_aware: bool
    learner: "str | BaseEstimator"
    learner_params: Mapping[str, object] | None
    mitigation: str
    seed: int
    validation_share: float
    votes: int
    known_answers: int
    fairness_share: float
    risks: Sequence[float]
    bandit: str
    postponing: bool
    normalisation: bool
    propagation: bool
    shortlist: int | None
    disagreement: float
    epsilon: float


class ImportArguments(TypedDict, total=False):
    """How a vendor's file is read."""

    preset: str | None
    labeler: str | None
    id_column: str | None
    label_column: str | None
    labeler_column: str | None
    skip_empty: bool
    allow_unsent: bool
    dry_run: bool
