"""Check anyone's predictions for gaps between groups."""

from typing import Any, Literal, TypedDict

import numpy as np

from fairloop.analysis.proxies import Proxies, find_proxies
from fairloop.analysis.settings import AUDIT_FIELDS, GAP_LIMITS, AuditSettings
from fairloop.arrays import Array, Json
from fairloop.checks import checked, shows_settings, with_lists
from fairloop.errors import InputError, field_errors, listing
from fairloop.fairness import figures
from fairloop.fairness.counts import METRICS, count, widest_spread
from fairloop.fairness.decisions import ClassCodes, read_outcomes
from fairloop.fairness.figures import AccuracyFigures, GapFigures, GroupFigures, ImpactFigures, counts_for
from fairloop.fairness.goal import Goal
from fairloop.fairness.groups import Groups, check_comparable, find_groups
from fairloop.fairness.intervals import Estimate, gap_interval
from fairloop.formats import FORMAT
from fairloop.tables.names import spell_columns
from fairloop.tables.read import read_table

Result = Literal["pass", "fail", "undecided"]
PASS: Result = "pass"
FAIL: Result = "fail"
UNDECIDED: Result = "undecided"
_DIGITS = 12  # 0.3 - 0.1 is not under 0.2


class Check(Estimate):
    """One measure against its limit. It is `certain` when its whole interval is on one side, with no group left out."""

    columns: list[str]
    measure: str
    limit: float
    direction: Literal["under", "over"]
    result: Result
    certain: bool
    left_out: list[str]


class Breakdown(TypedDict):
    """The figures by one sensitive column, or by the intersections of all."""

    columns: list[str]
    groups: list[GroupFigures]
    gaps: dict[str, GapFigures]
    impact_ratio: ImpactFigures


class AuditResult(AccuracyFigures):
    format: int
    rows: int
    labeled_rows: int
    settings: Json
    verdict: Result
    checks: list[Check]
    breakdowns: list[Breakdown]
    proxies: list[Proxies]
    notes: list[str]


@shows_settings(AUDIT_FIELDS)
def audit(table: Any, **given: Any) -> AuditResult:
    """Check any model's decisions for gaps between groups, and its features for proxies of those groups.

    A limit of None turns its check off.

    Args:
        table: A path, a DataFrame or records, with the decisions and the sensitive columns.
        {settings}

    Returns:
        The `verdict` (pass, fail or undecided), the `checks` behind it, each group's rates and every gap in
        `breakdowns`, the `proxies` and `notes`. Intervals are 95% intervals.

    Example:
        >>> rows = {"sex": ["f"] * 100 + ["m"] * 100, "hired": [1] * 20 + [0] * 80 + [1] * 60 + [0] * 40}
        >>> result = fairloop.audit(rows, prediction="hired", positive=1, sensitive="sex")
        >>> result["verdict"], [(check["measure"], round(check["value"], 2)) for check in result["checks"]]
        ('fail', [('demographic_parity', 0.4), ('impact_ratio', 0.33)])
    """
    given = checked(given, AUDIT_FIELDS)
    limits = {name: given.pop(name, AUDIT_FIELDS[name].metadata["default"]) for name in GAP_LIMITS}
    table = read_table(table)
    settings = _spelled(AuditSettings(**given), table.column_names)
    goals = _goals(settings, limits)
    with field_errors("prediction"):
        outcomes = read_outcomes(
            table[settings.label] if settings.label else None,
            table[settings.prediction],
            settings.positive,
            (f"Column {settings.label!r}", f"Column {settings.prediction!r}"),
        )
    metrics = [name for name, metric in METRICS.items() if settings.label or not metric.needs_labels]
    breakdowns, checks = list[Breakdown](), list[Check]()
    for columns in [[name] for name in settings.sensitive] + [settings.sensitive] * (len(settings.sensitive) > 1):
        groups = check_comparable(find_groups([table[name] for name in columns]), min_groups=1)
        names, (decided, labeled) = groups.names, _counts(groups, outcomes)
        gaps = {metric: figures.gap_figures(names, counts_for(metric, decided, labeled), metric) for metric in metrics}
        rates, impact = figures.group_figures(names, decided, labeled), figures.impact_figures(names, decided)
        breakdowns.append({"columns": columns, "groups": rates, "gaps": gaps, "impact_ratio": impact})
        for goal, min_ratio in goals:
            counts = counts_for(goal.metric, decided, labeled)
            checks.append(_check(columns, names, counts, goal, min_ratio, settings.min_rows))
    withheld = {settings.prediction, settings.label, settings.id_column, *settings.sensitive, *settings.ignore}
    features = [name for name in table.column_names if settings.proxies and name not in withheld]
    proxies, proxy_notes = find_proxies(table, settings.sensitive, features, settings.categorical, settings.seed)
    labeled_rows, results = int((outcomes.labels >= 0).sum()), {check["result"] for check in checks}
    return {
        "format": FORMAT,
        "rows": table.num_rows,
        "labeled_rows": labeled_rows,
        "settings": with_lists(vars(settings) | limits),
        "verdict": next(result for result in (FAIL, UNDECIDED, PASS) if result in results),
        **figures.accuracy_figures(int((outcomes.labels == outcomes.decisions).sum()), labeled_rows),
        "checks": checks,
        "breakdowns": breakdowns,
        "proxies": proxies,
        "notes": _notes(settings, outcomes, checks) + proxy_notes,
    }


def _spelled(settings: AuditSettings, names: list[str]) -> AuditSettings:
    settings = spell_columns(settings, names, "prediction", "label", "id_column", "sensitive", "categorical", "ignore")
    for setting, others in (("prediction", [settings.label, *settings.sensitive]), ("label", settings.sensitive)):
        if (name := getattr(settings, setting)) in others:
            with field_errors(setting):
                raise InputError(f"Column {name!r} is given two roles. `{setting}` needs a column of its own.")
    return settings


def _goals(settings: AuditSettings, limits: dict[str, float | None]) -> list[tuple[Goal, float | None]]:
    """A goal for each check, those that need no labels first. The impact check pairs parity with its lowest ratio."""
    goals: list[tuple[Goal, float | None]] = []
    for name, limit in limits.items():
        if limit is None:
            continue
        if settings.label or not METRICS[GAP_LIMITS[name]].needs_labels:
            goals.append((Goal(GAP_LIMITS[name], limit), None))
        elif limit != AUDIT_FIELDS[name].metadata["default"]:
            with field_errors(name):
                raise InputError(f"`{name}` needs the true labels. Name their column in `label`.")
    if settings.min_impact_ratio is not None:
        goals.append((Goal("demographic_parity"), settings.min_impact_ratio))
    if not goals:
        raise InputError("Every check is turned off. Give at least one threshold.")
    return sorted(goals, key=lambda pair: pair[0].needs_labels)


def _counts(groups: Groups, outcomes: ClassCodes) -> tuple[Array, Array]:
    decided = count(groups.codes, outcomes.labels == 1, outcomes.decisions == 1, len(groups.names))
    no_label = outcomes.labels < 0
    unlabeled = count(
        groups.codes[no_label], np.zeros(no_label.sum(), bool), outcomes.decisions[no_label] == 1, len(groups.names)
    )
    return decided, decided - unlabeled


def _check(
    columns: list[str], names: list[str], counts: Array, goal: Goal, min_ratio: float | None, min_rows: int
) -> Check:
    """Judged on the rates over `min_rows` rows or more, unless the interval over all groups already fails."""
    totals = np.array([rate.parts(counts)[1] for rate in goal.rates])
    is_large, is_ratio = totals.min(axis=0) >= min_rows, min_ratio is not None
    limit, sign = (goal.max_gap, 1) if min_ratio is None else (min_ratio, -1)  # the sign makes less fairer

    def measure(rows: int) -> tuple[float | None, list[float] | None]:
        used = counts[totals.max(axis=0) >= rows]
        if is_ratio:
            found = figures.impact_figures([""] * len(used), used)
            return found["value"], found["interval"]
        spread = widest_spread(counts, goal.metric, None, rows - 1)
        return (spread.gap, list(gap_interval(used, goal.metric))) if spread else (None, None)

    def is_fair(figure: float) -> bool:
        return round(sign * (figure - limit), _DIGITS) < 0

    value, interval = measure(1)
    if interval and not any(map(is_fair, interval)):
        is_large[:], result = True, FAIL
    else:
        value, large_interval = measure(min_rows)
        result = UNDECIDED if value is None else PASS if is_fair(value) else FAIL
        if result == PASS and is_large.sum() < 2:  # one of the metric's two rates could not be compared
            result = UNDECIDED
        interval = interval if value is not None and is_large.all() else large_interval
    return {
        "columns": columns,
        "measure": "impact_ratio" if is_ratio else goal.metric,
        "value": value,
        "interval": interval,
        "limit": limit,
        "direction": "over" if is_ratio else "under",
        "result": result,
        "certain": bool(interval and result != UNDECIDED and is_large.all() and len(set(map(is_fair, interval))) == 1),
        "left_out": [names[group] for group in np.flatnonzero(~is_large)],
    }


def _notes(settings: AuditSettings, outcomes: ClassCodes, checks: list[Check]) -> list[str]:
    notes, unlabeled = [], int((outcomes.labels < 0).sum())
    if not settings.label:
        notes.append("There is no `label` column, so only selection rates are checked.")
    elif unlabeled:
        notes.append(
            f"{unlabeled:,} rows have no label and count only towards selection rates. "
            "If decisions affect who gets a label, the other rates are biased."
        )
    if outcomes.decisions.min() == outcomes.decisions.max():
        notes.append("Every row gets the same decision, so a small gap means nothing.")
    elif (kinds := len(np.flatnonzero(np.bincount(outcomes.decisions)))) > 2:
        notes.append(f"The decisions have {kinds:,} values. All but {settings.positive!r} count as negative.")
    if small := list(dict.fromkeys(name for check in checks for name in check["left_out"])):
        notes.append(
            f"A rate over fewer than {settings.min_rows} rows decides no check. That leaves out {listing(small)}."
        )
    if any(check["result"] == UNDECIDED for check in checks):
        notes.append("A check is undecided when it has no two groups to compare, or a ratio when nobody is selected.")
    return notes
