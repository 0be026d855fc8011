"""Check anyone's predictions for gaps between groups."""

from typing import Any, TypedDict

import numpy as np
import pyarrow as pa

from fairloop import __version__
from fairloop.analysis.audit_checks import FAIL, PASS, UNDECIDED, Check, Checker, Result, check_title, deciding_check
from fairloop.analysis.audit_rows import AuditedRows, read_rows
from fairloop.analysis.coverage import Coverage, coverage, uneven_labels
from fairloop.analysis.proxies import Proxies, find_proxies
from fairloop.analysis.settings import AUDIT_FIELDS, AuditSettings, load_audit
from fairloop.arrays import Json
from fairloop.digests import table_digest
from fairloop.docstrings import shows_settings
from fairloop.errors import InputError, field_errors, listing
from fairloop.fairness import figures
from fairloop.fairness.count_table import CountTable
from fairloop.fairness.counts import METRICS, RATES
from fairloop.fairness.figures import AccuracyFigures, GapFigures, GroupFigures, ImpactFigures, counts_for
from fairloop.fairness.goal import Goal
from fairloop.fairness.groups import Family, check_comparable, find_groups
from fairloop.features.roles import Question, refuse
from fairloop.features.sensitive import read_sensitive
from fairloop.formats import FORMAT
from fairloop.tables.read import read_table
from fairloop.tables.settings import ColumnSettings


class Category(TypedDict):
    """One known group. Its `impact_ratio` is its rate over the highest; None if it is left out, or all rates are 0."""

    name: str
    rows: int
    selected: int
    rate: float | None
    impact_ratio: float | None
    left_out: bool


class Breakdown(TypedDict):
    """The figures by one sensitive column, or by the intersections of all. Only `groups` has the unknown ones."""

    columns: list[str]
    groups: list[GroupFigures]
    unknown_rows: int
    left_out: list[str]
    gaps: dict[str, GapFigures]
    impact_ratio: ImpactFigures
    selection: list[Category] | None  # by the decisions; None if there are only scores
    scoring: list[Category] | None  # by who scores over the median


class AuditResult(AccuracyFigures):
    format: int
    version: str
    table_digest: str
    rows: int
    labeled_rows: int
    median_score: float | None
    threshold: float | None  # the score from which the decision is positive
    settings: Json
    verdict: Result
    verdict_reason: str
    checks: list[Check]
    breakdowns: list[Breakdown]
    proxies: list[Proxies]
    notes: list[str]


@shows_settings(AUDIT_FIELDS)
def audit(table: Any, **given: Any) -> AuditResult:
    """Check any model's decisions or scores for gaps between groups, and its features for proxies of those groups.

    A check passes only if its whole interval is within the limit. A limit of None turns its check off.

    Args:
        table: A path, a DataFrame or records, with the decisions or scores and the sensitive columns.
        {settings}

    Returns:
        The `verdict` (pass, fail or undecided) with its reason, the `checks` behind it, each group's rates and every
        gap in `breakdowns`, the `proxies` and `notes`, all as plain JSON values. Intervals are 95% intervals.

    Example:
        >>> rows = {"sex": ["f"] * 100 + ["m"] * 100, "hired": [1] * 20 + [0] * 80 + [1] * 60 + [0] * 40}
        >>> result = fairloop.audit(rows, prediction="hired", positive=1, sensitive="sex")
        >>> result["verdict"], [(check["measure"], round(check["value"], 2)) for check in result["checks"]]
        ('fail', [('demographic_parity', 0.4), ('impact_ratio', 0.33)])
    """
    table = read_table(table)
    settings, goals, public = load_audit(given, table.column_names)
    rows, grouped, reading_notes = _read(table, settings)
    breakdowns, checks = list[Breakdown](), list[Check]()
    intersect = settings.intersect and len(settings.sensitive) > 1
    for columns in [[name] for name in settings.sensitive] + [settings.sensitive] * intersect:
        breakdown, found = _by_groups(grouped, columns, rows, settings, goals)
        breakdowns.append(breakdown)
        checks += found
    withheld = {*settings.roles.values(), settings.id_column, *settings.sensitive, *settings.ignore}
    features = [name for name in table.column_names if settings.proxies and name not in withheld]
    proxies, proxy_notes = find_proxies(
        grouped, settings.sensitive, features, settings.categorical, settings.seed, text=settings.text
    )
    deciding = deciding_check(checks)
    return {
        "format": FORMAT,
        "version": __version__,
        "table_digest": table_digest(table),
        "rows": table.num_rows,
        "labeled_rows": int(rows.is_labeled.sum()),
        "median_score": rows.median,
        "threshold": rows.threshold,
        "settings": public,
        "verdict": deciding["result"],
        "verdict_reason": _reason(deciding, breakdowns, table.num_rows),
        **rows.accuracy(),
        "checks": checks,
        "breakdowns": breakdowns,
        "proxies": proxies,
        "notes": _notes(settings, rows, breakdowns) + reading_notes + proxy_notes,
    }


def _read(table: pa.Table, settings: AuditSettings) -> tuple[AuditedRows, pa.Table, list[str]]:
    """The rows, the table with its sensitive columns in their bands, and notes. Asks every question at once."""
    readings = read_sensitive(table, ColumnSettings.of(settings))
    questions = [each.question for each in readings if each.question]
    try:
        rows = read_rows(table, settings)
    except InputError as error:
        if not questions:
            raise
        setting = error.errors[0]["field"] if error.errors else "label"
        questions.insert(0, Question(field=setting, column=settings.label or "", detail=str(error)))
    refuse(questions)
    for name, cells in zip(settings.sensitive, ColumnSettings.of(settings).group_columns(table), strict=True):
        table = table.set_column(table.column_names.index(name), name, cells)
    return rows, table, [each.note for each in readings if each.note]


def _by_groups(
    table: pa.Table, columns: list[str], rows: AuditedRows, settings: AuditSettings, goals: list[Goal]
) -> tuple[Breakdown, list[Check]]:
    missing = ColumnSettings.of(settings).missing_values
    groups = check_comparable(find_groups([table[name] for name in columns], missing), min_groups=1)
    (known,) = groups.families()
    if not known.names:
        with field_errors("sensitive"):
            raise InputError(f"No row has a value in {' and '.join(map(repr, columns))}, so there are no groups.")
    decided, labeled, scored = rows.decided(groups), rows.labeled(groups), rows.above_median(groups)
    covered = coverage(known, decided, labeled, goals, settings.min_rows, settings.min_share)
    names, codes = covered.family
    compared = decided.merged(codes), labeled.merged(codes)
    metrics = [name for name, metric in METRICS.items() if settings.label or not metric.needs_labels]
    breakdown: Breakdown = {
        "columns": columns,
        "groups": figures.group_figures(groups.names, decided, labeled),
        "unknown_rows": int((~groups.known)[groups.codes].sum()),
        "left_out": covered.left_out,
        "gaps": {metric: figures.gap_figures(names, counts_for(metric, *compared), metric) for metric in metrics},
        "impact_ratio": figures.impact_figures(names, compared[0]),
        "selection": None if settings.by_median else _categories(known, decided, covered),
        "scoring": _categories(known, scored, covered) if scored else None,
    }
    uneven = None if settings.weight else uneven_labels(decided.counts, labeled.counts)
    objection = uneven and f"{uneven} Label a random sample, or give each label's `weight`."
    return breakdown, list(map(Checker(columns, decided, labeled, covered, objection).check, goals))


def _categories(known: Family, table: CountTable, covered: Coverage) -> list[Category]:
    table, rate, left_out = table.merged(known.codes), RATES["selection_rate"], set(covered.left_out)
    found = list(zip(known.names, figures.rate_figures(table, rate), rate.parts(table.labeled)[0], strict=True))
    highest = max(own["value"] or 0 for name, own, _ in found if name not in left_out)
    return [
        {
            "name": name,
            "rows": own["rows"],
            "selected": int(selected),
            "rate": own["value"],
            "impact_ratio": None if name in left_out or not highest or own["value"] is None else own["value"] / highest,
            "left_out": name in left_out,
        }
        for name, own, selected in found
    ]


def _reason(deciding: Check, breakdowns: list[Breakdown], rows: int) -> str:
    opening = {PASS: "", FAIL: "It fails on", UNDECIDED: "The rows do not decide"}[deciding["result"]]
    reason = (
        f"{opening} {check_title(deciding)}. {deciding['reason']}" if opening else "Every interval is within its limit."
    )
    if unknown := max(each["unknown_rows"] for each in breakdowns):
        share = f"{unknown / rows:.0%}" if unknown >= rows / 100 else f"{unknown:,}"
        reason += f" The group is unknown for {share} of the rows, which are not compared."
    if small := list(dict.fromkeys(name for each in breakdowns for name in each["left_out"])):
        reason += f" Too small to compare: {listing(small, 5)}."
    return reason


def _notes(settings: AuditSettings, rows: AuditedRows, breakdowns: list[Breakdown]) -> list[str]:
    notes, (labels, decisions) = [], (rows.outcomes.labels, rows.outcomes.decisions)
    if not settings.label:
        notes.append("There is no `label` column, so only selection rates are checked.")
    elif (unlabeled := int((labels < 0).sum())) and rows.weights is None:
        notes.append(
            f"{unlabeled:,} rows have no label and count only towards selection rates. "
            "The other rates hold only if the labeled rows are a random sample."
        )
    if rows.weights is not None:
        notes.append(
            "Rates are weighted, and counts are of rows."
            if rows.people is not None
            else "The table holds undrawn rows too, so selection rates count every row once. Others are weighted."
        )
        if unweighted := int(((labels >= 0) & ~rows.is_labeled).sum()):
            notes.append(f"{unweighted:,} labeled rows have no weight, so their labels are not evidence.")
        if settings.label and (unanswered := int(((labels < 0) & (rows.weights > 0)).sum())):
            notes.append(f"{unanswered:,} rows have a weight but no label, which widens the intervals.")
    if settings.by_median:
        notes.append(f"With no `cutoff`, a score over the median of {rows.median:g} counts as a positive decision.")
    if decisions.min() == decisions.max():
        notes.append("Every row gets the same decision, so a small gap means nothing.")
    elif (kinds := len(np.flatnonzero(np.bincount(decisions)))) > 2:
        notes.append(
            f"The decisions have {kinds:,} values. All but {listing(settings.positive or ())} count as negative."
        )
    return notes + [
        f"By {' and '.join(each['columns'])}, the gaps, ratios and checks leave out as too small: "
        f"{listing(each['left_out'])}."
        for each in breakdowns
        if each["left_out"]
    ]
