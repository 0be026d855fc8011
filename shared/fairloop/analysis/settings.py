"""The settings of an audit, a comparison and a monitor. One schema each serves the library, the CLI and HTTP."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from marshmallow import fields, validate

from fairloop.analysis.coverage import MIN_ROWS, SMALL_SHARE
from fairloop.arrays import Json
from fairloop.campaign.settings import SETTING_FIELDS, as_in_campaigns
from fairloop.checks import (
    LabelValue,
    Names,
    Whole,
    Words,
    checked,
    choice,
    described,
    fields_of,
    inner_share,
    number,
    setting,
    share,
    with_lists,
)
from fairloop.errors import InputError, field_errors
from fairloop.fairness.counts import METRICS
from fairloop.fairness.goal import FOUR_FIFTHS, Goal, default_min_ratio
from fairloop.learners import MATRIX_LEARNERS
from fairloop.limits import MAX_NAME_LENGTH
from fairloop.rules import METHODS
from fairloop.tables.names import spell_columns

COMPARED = ("none", "drop_sensitive", "drop_proxies", *METHODS)
MAX_KEPT_ROWS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class AuditSettings:
    prediction: str | None = setting(fields.String(), "Column of the model's decisions; needed without `score`.", None)
    score: str | None = setting(fields.String(), "Column of the model's scores; the higher, the more positive.", None)
    cutoff: float | None = setting(fields.Float(), "The score from which the decision is positive.", None)
    selection_rate: float | None = setting(inner_share(), "In place of `cutoff`: the top share of scores.", None)
    sensitive: list[str] = setting(*as_in_campaigns("sensitive"))
    positive: list[Any] | None = setting(
        Words(validate=validate.Length(min=1)),
        "The decision or label whose rates are compared; the favourable one, as a rule.",
        None,
    )
    label: str | None = setting(fields.String(), "Column of true labels; cells may be empty.", None)
    weight: str | None = setting(fields.String(), "Column of how many people each sampled row stands for.", None)
    metric: str | None = setting(choice(METRICS), "Check this metric alone, as a campaign would.", None)
    intersect: bool = setting(fields.Boolean(), "Check the sensitive columns' intersections too.", True)
    min_rows: int = setting(Whole(1, 10**9), "A rare group with fewer rows is left out, unless it fails.", MIN_ROWS)
    min_share: float = setting(number(0, SMALL_SHARE), "So is a group with less than this share of the rows.", 0.0)
    proxies: bool = setting(fields.Boolean(), "Look for features that give the sensitive columns away.", True)
    id_column: str | None = setting(fields.String(), "Column of row ids, which is no feature.", None)
    categorical: list[str] = setting(*as_in_campaigns("categorical"))
    text: list[str] | None = setting(*as_in_campaigns("text"))
    ignore: list[str] = setting(*as_in_campaigns("ignore"))
    bands: dict[str, list[float]] | None = setting(*as_in_campaigns("bands"))
    missing: list[Any] = setting(*as_in_campaigns("missing"))
    not_missing: list[Any] = setting(*as_in_campaigns("not_missing"))
    seed: int = setting(*as_in_campaigns("seed"))

    @property
    def roles(self) -> dict[str, str]:
        """The columns that have one use each, by setting."""
        return {
            role: name
            for role in ("prediction", "score", "label", "weight")
            if (name := getattr(self, role)) is not None
        }

    @property
    def by_median(self) -> bool:
        """Whether there are only scores, with nothing to turn them into decisions."""
        return not self.prediction and self.cutoff is None and self.selection_rate is None


@dataclass(frozen=True, kw_only=True)
class MonitorSettings:
    sensitive: list[str] = setting(*as_in_campaigns("sensitive"))
    positive: Any = setting(LabelValue(), "The decision whose rates are compared.")
    classes: list[Any] | None = setting(
        fields.List(LabelValue()), "All decision values; needed unless they are 0 and 1, or yes and no.", None
    )
    name: str = setting(fields.String(validate=validate.Length(max=MAX_NAME_LENGTH)), "A name to show.", "")
    id_column: str = setting(fields.String(), "Column of the ids that outcomes refer to.", "id")
    prediction: str = setting(fields.String(), "Column of decisions.", "decision")
    label: str = setting(fields.String(), "Column of outcomes, for those that are known at once.", "outcome")
    score: str | None = setting(fields.String(), "Column of the model's scores, which labelers never see.", None)
    metric: str = setting(*as_in_campaigns("metric"))
    max_gap: float = setting(share(), "Alert when the gap is surely over this.", 0.05)
    min_ratio: float | None = setting(
        share(),
        "Alert when the lowest rate over the highest is surely under this; 0.8 for parity with no `max_gap`.",
        None,
    )
    intersect: bool = setting(*as_in_campaigns("intersect"))
    min_accuracy: float | None = setting(share(), "Alert when accuracy is surely under this.", None)
    selection_rate: float | None = setting(
        inner_share(), "Alert when the share of positive decisions is surely over a fifth away from this.", None
    )
    cutoff: float | None = setting(
        inner_share(), "The probability from which a yes pays. Alert when one answer for all surely costs less.", None
    )
    max_drift: float | None = setting(share(), "Alert when a column is surely further than this from the pool.", 0.2)
    window: int = setting(Whole(20, MAX_KEPT_ROWS), "Decisions in a window.", 5_000)
    keep_rows: int = setting(
        Whole(1, MAX_KEPT_ROWS), "Recent rows that are kept, to match outcomes and to start a campaign on.", 100_000
    )
    categorical: list[str] = setting(*as_in_campaigns("categorical"))
    text: list[str] | None = setting(*as_in_campaigns("text"))
    ignore: list[str] = setting(*as_in_campaigns("ignore"))
    bands: dict[str, list[float]] | None = setting(*as_in_campaigns("bands"))
    missing: list[Any] = setting(*as_in_campaigns("missing"))
    not_missing: list[Any] = setting(*as_in_campaigns("not_missing"))


# Every metric has a limit in audits: `max_<metric>_gap`, off by default, unless it is given a shorter name here.
_SHORT_NAMES = {"demographic_parity": "parity", "equal_opportunity": "opportunity", "equalized_odds": "odds",
                "false_positive_rate": "false_positive", "predictive_parity": "predictive",
                "error_rate": "error"}  # fmt: skip
_DEFAULT_GAPS = {"demographic_parity": 0.2, "equal_opportunity": 0.1}
GAP_LIMITS = {f"max_{_SHORT_NAMES.get(metric, metric)}_gap": metric for metric in METRICS}
_LIMIT_FIELDS = {
    "max_gap": described(share(), "The gap of `metric` may be at most this; 0.05 if only `metric` is given.", None),
    "min_ratio": described(
        share(), "The lowest rate of `metric`, or of selection, over the highest must reach this.", None
    ),
    "min_impact_ratio": described(share(), "The lowest selection rate over the highest must reach this.", FOUR_FIFTHS),
    **{
        name: described(share(), f"The {metric.replace('_', ' ')} gap may be at most this.", _DEFAULT_GAPS.get(metric))
        for name, metric in GAP_LIMITS.items()
    },
}
AUDIT_FIELDS = fields_of(AuditSettings) | _LIMIT_FIELDS
MONITOR_FIELDS = fields_of(MonitorSettings)
for _limit in (*_LIMIT_FIELDS.values(), MONITOR_FIELDS["max_drift"]):
    _limit.allow_none = True  # None turns the check off

_SHARED_WITH_CAMPAIGNS = (
    "label", "positive", "sensitive", "id_column", "categorical", "ignore", "keep", "bands", "missing", "not_missing",
    "metric", "max_gap", "min_ratio", "selection_rate", "cutoff", "intersect", "group_aware", "seed",
    "text", "text_model",
)  # fmt: skip
COMPARE_FIELDS = {name: SETTING_FIELDS[name] for name in _SHARED_WITH_CAMPAIGNS} | {
    "label": described(fields.String(), "Label column. Rows with an empty cell are left out."),
    "learner": described(choice(MATRIX_LEARNERS), "The kind of model.", "logistic"),
    "methods": described(
        Names(validate=[validate.Length(min=1), validate.ContainsOnly(COMPARED, error="Choose from: {choices}.")]),
        f"The methods to run, among {', '.join(COMPARED)}; else all.",
        None,
    ),
}


def load_audit(given: Mapping[str, object], names: list[str]) -> tuple[AuditSettings, list[Goal], Json]:
    """Check an audit's settings against a table's columns. Also returns a goal for each limit, and all as JSON."""
    loaded = checked(given, AUDIT_FIELDS)
    limits = {name: loaded.pop(name) for name in _LIMIT_FIELDS if name in loaded}
    settings = AuditSettings(**loaded)
    settings = spell_columns(
        settings, names, *settings.roles, "id_column", "sensitive", "categorical", "text", "ignore"
    )
    _check_roles(settings)
    goals, limits = _audit_goals(settings, limits)
    positive = settings.positive[0] if settings.positive and len(settings.positive) == 1 else settings.positive
    return settings, goals, with_lists(vars(settings)) | {"positive": positive} | limits


def _check_roles(settings: AuditSettings) -> None:
    columns = [*settings.roles.values(), *settings.sensitive]
    cuts = [name for name in ("cutoff", "selection_rate") if getattr(settings, name) is not None]
    faults = {
        role: f"Column {name!r} is given two roles. `{role}` needs a column of its own."
        for role, name in settings.roles.items()
        if columns.count(name) > 1
    }
    if not settings.prediction and not settings.score:
        faults["prediction"] = "Name the column of decisions in `prediction`, or one of scores in `score`."
    elif cuts and (settings.prediction or len(cuts) > 1):
        faults[cuts[0]] = "Decisions come from just one of `prediction`, `cutoff` and `selection_rate`."
    if (settings.prediction or settings.label) and not settings.positive:
        faults["positive"] = "Give `positive`, the value whose rates are compared."
    if faults:
        problems = [{"field": name, "detail": detail} for name, detail in faults.items()]
        raise InputError(problems[0]["detail"], problems)


def _audit_goals(
    settings: AuditSettings, given: Mapping[str, float | None]
) -> tuple[list[Goal], dict[str, float | None]]:
    """A goal for each check, those that need no labels first, and the limits as they then stand under every name."""
    metric = settings.metric or Goal.metric
    has_goal = settings.metric is not None or given.get("max_gap") is not None
    limited = {name: (own, "gap") for name, own in GAP_LIMITS.items()}
    limited |= {"min_impact_ratio": (Goal.metric, "ratio"), "min_ratio": (metric, "ratio")}
    limits: dict[tuple[str, str], float | None] = {}
    if has_goal:
        limited["max_gap"] = metric, "gap"
        limits[metric, "gap"] = Goal.max_gap
        limits[metric, "ratio"] = default_min_ratio({**given, "metric": metric})
    else:
        limits |= {(own, "gap"): limit for own, limit in _DEFAULT_GAPS.items()}
        limits[metric, "ratio"] = FOUR_FIFTHS
    defaults, named = dict(limits), dict[tuple[str, str], str]()
    for name in (name for name in given if name in limited):
        key = limited[name]
        with field_errors(name):
            if key in named and limits[key] != given[name]:
                raise InputError(f"`{named[key]}` and `{name}` set the same limit. Give one of them.")
            if not settings.label and METRICS[key[0]].needs_labels and given[name] not in (None, defaults.get(key)):
                raise InputError(f"`{name}` needs the true labels. Name their column in `label`.")
        limits[key], named[key] = given[name], name
    if METRICS[metric].needs_labels and not settings.label:
        with field_errors("metric"):
            raise InputError(f"{metric} needs the true labels. Name their column in `label`.")
    goals = [
        Goal(own, limit) if kind == "gap" else Goal(own, 1.0, min_ratio=limit)
        for (own, kind), limit in limits.items()
        if limit is not None and (settings.label or not METRICS[own].needs_labels)
    ]
    if not goals:
        raise InputError("Every check is turned off. Give at least one limit.")
    in_force = {name: limits.get(limited[name]) if name in limited else None for name in _LIMIT_FIELDS}
    return sorted(goals, key=lambda goal: goal.needs_labels), in_force
