"""Check anyone's predictions for gaps between groups."""

from typing import Any

import numpy as np

from fairloop.analysis.proxies import find_proxies
from fairloop.analysis.settings import AUDIT_FIELDS, AuditSettings
from fairloop.arrays import Array, Json
from fairloop.checks import load, with_lists
from fairloop.errors import InputError, field_errors, listing
from fairloop.fairness.counts import METRICS, RATES, count, widest_spread
from fairloop.fairness.decisions import Outcomes, read_outcomes
from fairloop.fairness.figures import accuracy_figures, counts_for, gap_figures, group_figures, impact_figures
from fairloop.fairness.groups import Groups, check_comparable, find_groups
from fairloop.fairness.intervals import gap_interval
from fairloop.formats import FORMAT
from fairloop.tables.names import spell_columns
from fairloop.tables.read import read_table

PASS, FAIL, UNDECIDED = "pass", "fail", "undecided"
IMPACT = "impact_ratio"
_LIMITS = {
    "demographic_parity": "max_parity_gap",
    IMPACT: "min_impact_ratio",
    "equal_opportunity": "max_opportunity_gap",
    "equalized_odds": "max_odds_gap",
    "predictive_parity": "max_predictive_gap",
    "error_rate": "max_error_gap",
}
_WITHOUT_LABELS = ("demographic_parity", IMPACT)
_DIGITS = 12  # 0.3 - 0.1 is not under 0.2


def audit(table: Any, **given: Any) -> Json:
    """Rates, gaps, checks and proxies for a path's or a DataFrame's decisions. `docs/audit.md` lists the settings."""
    settings = load(AuditSettings, given)
    table = read_table(table)
    settings = _spelled(settings, table.column_names)
    limits = _limits(settings, given)
    with field_errors("prediction"):
        outcomes = read_outcomes(
            table[settings.label] if settings.label else None,
            table[settings.prediction],
            settings.positive,
            (f"Column {settings.label!r}", f"Column {settings.prediction!r}"),
        )
    splits = [[name] for name in settings.sensitive] + [settings.sensitive] * (len(settings.sensitive) > 1)
    breakdowns, checks = [], []
    for columns in splits:
        groups = check_comparable(find_groups([table[name] for name in columns]), min_groups=1)
        decided, labeled = _counts(groups, outcomes)
        breakdowns.append({"columns": columns} | _breakdown(groups.names, decided, labeled, bool(settings.label)))
        checks += [
            {"columns": columns}
            | _check(
                groups.names, decided if measure in _WITHOUT_LABELS else labeled, measure, limit, settings.min_rows
            )
            for measure, limit in limits.items()
        ]
    withheld = {settings.prediction, settings.label, settings.id_column, *settings.sensitive, *settings.ignore}
    features = [name for name in table.column_names if settings.proxies and name not in withheld]
    proxies, proxy_notes = find_proxies(table, settings.sensitive, features, settings.categorical, settings.seed)
    labeled_rows, results = int((outcomes.labels >= 0).sum()), {check["result"] for check in checks}
    return {
        "format": FORMAT,
        "rows": table.num_rows,
        "labeled_rows": labeled_rows,
        "settings": with_lists(vars(settings)),
        "verdict": next(result for result in (FAIL, UNDECIDED, PASS) if result in results),
        **accuracy_figures(int((outcomes.labels == outcomes.decisions).sum()), labeled_rows),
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


def _limits(settings: AuditSettings, given: Json) -> dict[str, float]:
    limits = {}
    for measure, name in _LIMITS.items():
        if getattr(settings, name) is None:
            continue
        if settings.label or measure in _WITHOUT_LABELS:
            limits[measure] = getattr(settings, name)
        elif name in given and given[name] != AUDIT_FIELDS[name].metadata["default"]:
            with field_errors(name):
                raise InputError(f"`{name}` needs the true labels. Name their column in `label`.")
    if not limits:
        raise InputError("Every check is turned off. Give at least one threshold.")
    return limits


def _counts(groups: Groups, outcomes: Outcomes) -> tuple[Array, Array]:
    decided = count(groups.codes, outcomes.labels == 1, outcomes.decisions == 1, len(groups.names))
    bare = outcomes.labels < 0
    unlabeled = count(groups.codes[bare], np.zeros(bare.sum(), bool), outcomes.decisions[bare] == 1, len(groups.names))
    return decided, decided - unlabeled


def _breakdown(names: list[str], decided: Array, labeled: Array, has_labels: bool) -> Json:
    metrics = [metric for metric in METRICS if has_labels or metric in _WITHOUT_LABELS]
    return {
        "groups": group_figures(names, decided, labeled),
        "gaps": {metric: gap_figures(names, counts_for(metric, decided, labeled), metric) for metric in metrics},
        IMPACT: impact_figures(names, decided),
    }


def _check(names: list[str], counts: Array, measure: str, limit: float, min_rows: int) -> Json:
    """Judged on the rates over `min_rows` rows or more, unless the interval over all groups already fails."""
    totals = [RATES[rate].parts(counts)[1] for rate in METRICS.get(measure, ("selection_rate",))]
    is_large = np.min(totals, axis=0) >= min_rows
    sign = -1 if measure == IMPACT else 1  # so that less is fairer

    def is_fair(figure: float) -> bool:
        return round(sign * (figure - limit), _DIGITS) < 0

    value, interval = _measure(counts, measure, 1)
    if interval and not any(map(is_fair, interval)):
        is_large[:], result = True, FAIL
    else:
        value, large_interval = _measure(counts, measure, min_rows)
        result = UNDECIDED if value is None else PASS if is_fair(value) else FAIL
        if result == PASS and is_large.sum() < 2:  # one of the metric's two rates could not be compared
            result = UNDECIDED
        interval = interval if value is not None and is_large.all() else large_interval
    return {
        "measure": measure,
        "value": value,
        "interval": interval,
        "limit": limit,
        "direction": "over" if measure == IMPACT else "under",
        "result": result,
        "certain": bool(interval and result != UNDECIDED and is_large.all() and len(set(map(is_fair, interval))) == 1),
        "left_out": [names[group] for group in np.flatnonzero(~is_large)],
    }


def _measure(counts: Array, measure: str, least_rows: int) -> tuple[float | None, list[float] | None]:
    if measure == IMPACT:
        large = counts[counts.sum(axis=(1, 2)) >= least_rows]
        found = impact_figures([""] * len(large), large)
        return found["value"], found["interval"]
    spread = widest_spread(counts, measure, least_rows=least_rows - 1)
    if spread is None:
        return None, None
    is_used = np.max([RATES[rate].parts(counts)[1] for rate in METRICS[measure]], axis=0) >= least_rows
    return spread.gap, list(gap_interval(counts[is_used], measure))


def _notes(settings: AuditSettings, outcomes: Outcomes, checks: list[Json]) -> list[str]:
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
