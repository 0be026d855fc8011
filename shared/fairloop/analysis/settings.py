"""The settings of an audit, a comparison and a monitor. One schema each serves the library, the CLI and HTTP."""

from dataclasses import dataclass
from typing import Any

from marshmallow import fields, validate

from fairloop.campaign.settings import SETTING_FIELDS, as_in_campaigns
from fairloop.checks import LabelValue, Names, Whole, choice, described, fields_of, setting, share
from fairloop.fairness.counts import METRICS
from fairloop.learners import MATRIX_LEARNERS
from fairloop.limits import MAX_NAME_LENGTH
from fairloop.rules import METHODS

COMPARED = ("none", "drop_sensitive", "drop_proxies", *METHODS)
MAX_KEPT_ROWS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class AuditSettings:
    prediction: str = setting(fields.String(), "Column of the model's decisions.")
    sensitive: list[str] = setting(*as_in_campaigns("sensitive"))
    positive: Any = setting(LabelValue(), "The decision whose rates are compared; the favourable one, as a rule.")
    label: str | None = setting(fields.String(), "Column of true labels; cells may be empty.", None)
    min_impact_ratio: float | None = setting(share(), "The disparate impact ratio must be over this.", 0.8)
    min_rows: int = setting(Whole(1, 10**9), "A rate over fewer rows fails a check only with its whole interval.", 10)
    proxies: bool = setting(fields.Boolean(), "Look for features that give the sensitive columns away.", True)
    id_column: str | None = setting(fields.String(), "Column of row ids, which is no feature.", None)
    categorical: list[str] = setting(*as_in_campaigns("categorical"))
    ignore: list[str] = setting(*as_in_campaigns("ignore"))
    seed: int = setting(*as_in_campaigns("seed"))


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
    metric: str = setting(*as_in_campaigns("metric"))
    max_gap: float = setting(share(), "Alert when the gap is surely over this.", 0.05)
    min_accuracy: float | None = setting(share(), "Alert when accuracy is surely under this.", None)
    max_drift: float | None = setting(share(), "Alert when a column is surely further than this from the pool.", 0.2)
    window: int = setting(Whole(20, MAX_KEPT_ROWS), "Decisions in a window.", 5_000)
    keep_rows: int = setting(
        Whole(1, MAX_KEPT_ROWS), "Recent rows that are kept, to match outcomes and to start a campaign on.", 100_000
    )
    categorical: list[str] = setting(*as_in_campaigns("categorical"))
    ignore: list[str] = setting(*as_in_campaigns("ignore"))


# Every metric has a limit in audits: `max_<metric>_gap`, off by default, unless it is given a shorter name here.
_SHORT_NAMES = {"demographic_parity": "parity", "equal_opportunity": "opportunity", "equalized_odds": "odds",
                "false_positive_rate": "false_positive", "predictive_parity": "predictive",
                "error_rate": "error"}  # fmt: skip
_DEFAULT_GAPS = {"demographic_parity": 0.2, "equal_opportunity": 0.1}
GAP_LIMITS = {f"max_{_SHORT_NAMES.get(metric, metric)}_gap": metric for metric in METRICS}
AUDIT_FIELDS = fields_of(AuditSettings) | {
    name: described(share(), f"The {metric.replace('_', ' ')} gap must be under this.", _DEFAULT_GAPS.get(metric))
    for name, metric in GAP_LIMITS.items()
}
MONITOR_FIELDS = fields_of(MonitorSettings)
for _limit in (*map(AUDIT_FIELDS.__getitem__, [*GAP_LIMITS, "min_impact_ratio"]), MONITOR_FIELDS["max_drift"]):
    _limit.allow_none = True  # None turns the check off

_SHARED_WITH_CAMPAIGNS = (
    "label", "positive", "sensitive", "id_column", "categorical", "ignore",
    "metric", "max_gap", "min_ratio", "selection_rate", "cutoff", "intersect", "group_aware", "seed",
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
