"""An audit's results, for its page and for its report."""

from fairloop.analysis.auc import Auc
from fairloop.analysis.audit import AuditResult, Breakdown, Category
from fairloop.analysis.audit_checks import Check
from fairloop.analysis.proxies import Proxies
from fairloop.errors import listing
from fairloop.fairness.figures import GroupFigures
from fairloop.phrases import counted, figure, words
from fairloop.report import wording
from fairloop.report.blocks import Badge, Block, Bullets, Pairs, Section, Table, Tile, Tiles, Verdict
from fairloop.report.charts import bars, heat_map
from fairloop.report.page import Report, report

_RESULTS = {"pass": Badge("good", "Pass"), "fail": Badge("bad", "Fail"), "undecided": Badge("unsure", "Undecided")}
_HEADLINES = {"pass": "The audit passes", "fail": "The audit fails", "undecided": "The audit is undecided"}
_CHARTED_RATES = ("selection_rate", "true_positive_rate")


def audit_title(result: AuditResult) -> str:
    settings = result["settings"]
    return f"Audit of {settings['prediction'] or settings['score']} by {' and '.join(settings['sensitive'])}"


def audit_subject(result: AuditResult) -> str:
    """What the rates are of, as in `“yes”` or `scores over the median of 3`."""
    settings, positive = result["settings"], result["settings"]["positive"]
    if settings["prediction"]:
        return " or ".join(f"“{value}”" for value in (positive if isinstance(positive, list) else [positive]))
    if result["threshold"] is None:
        return f"scores over the median of {result['median_score']:g}"
    return f"scores of {result['threshold']:g} or more"


def audit_sections(result: AuditResult) -> list[Section]:
    return [
        Section("", _summary(result)),
        *(
            Section(f"Groups by {' and '.join(each['columns'])}", _groups(each, result))
            for each in result["breakdowns"]
        ),
        *([Section("Proxies", _proxies(result["proxies"]))] if result["proxies"] else []),
        *([Section("Notes", [Bullets(result["notes"])])] if result["notes"] else []),
    ]


def audit_report(result: AuditResult, more: list[Section] | None = None) -> Report:
    method = [
        *(f"{words(name)}: {meaning}" for name, meaning in wording.METRIC_MEANINGS.items()),
        f"{wording.GAP_MEANING} The impact ratio is the lowest selection rate over the highest, so 1 is equal.",
        wording.INTERVAL_METHOD,
        "A check passes if its whole interval is within the limit, and fails if all of it is beyond.",
    ]
    limits = [
        "The figures hold for people like those in the file, and only if its rows are a fair sample of them.",
        "A proxy is a column that predicts the group. That does not show that the model uses it.",
        "This report is no independent audit, and shows compliance with no law.",
    ]
    source = {"Table": result["table_digest"], "Rows": f"{result['rows']:,}", "Fairloop": result["version"]}
    closing = [
        wording.trust_section(method, limits),
        Section("What was audited", [Pairs(source), wording.settings_list(result["settings"], "Settings")]),
    ]
    subtitle = f"Rates of {audit_subject(result)} in {counted(result['rows'], 'row')}."
    return report(audit_title(result), [*audit_sections(result), *(more or []), *closing], subtitle=subtitle)


def _summary(result: AuditResult) -> list[Block]:
    checks, finest = result["checks"], result["breakdowns"][-1]
    tally = {name: sum(check["result"] == name for check in checks) for name in _RESULTS}
    detail = f"Of {counted(len(checks), 'check')}: {tally['pass']} passed, {tally['fail']} failed"
    detail += f", {tally['undecided']} undecided." if tally["undecided"] else "."
    parity, ratio = finest["gaps"]["demographic_parity"], finest["impact_ratio"]
    without = f", without {counted(len(finest['left_out']), 'small group')}" if finest["left_out"] else ""
    by = f"\nBy {' and '.join(finest['columns'])}{without}."
    tiles = [
        Tile("Demographic parity gap", figure(parity["gap"]), wording.range_of(parity["interval"]) + by),
        Tile("Impact ratio", figure(ratio["value"]), wording.range_of(ratio["interval"]) + by),
        Tile("Accuracy", "\N{EN DASH}", "It needs a column of true labels.")
        if result["accuracy"] is None
        else Tile("Accuracy", figure(result["accuracy"]), wording.range_of(result["accuracy_interval"])),
        Tile("Rows", f"{result['rows']:,}", f"{result['labeled_rows']:,} have a true label."),
    ]
    lines = [
        [
            words(check["measure"]),
            _RESULTS[check["result"]],
            " and ".join(check["columns"]),
            figure(check["value"], check["interval"]),
            f"at {'most' if check['direction'] == 'under' else 'least'} {check['limit']:g}",
            observed(check),
            check["reason"] * (check["result"] == "undecided"),
        ]
        for check in checks
    ]
    return [
        Verdict(
            _RESULTS[result["verdict"]].tone, _HEADLINES[result["verdict"]], f"{detail} {result['verdict_reason']}"
        ),
        Tiles(tiles),
        Table(
            [
                "Measure",
                "Result",
                "Groups by",
                "Value (95% interval)",
                "Must be",
                "As observed",
                "What would settle it",
            ],
            lines,
            "Checks",
            stacks=True,
        ),
    ]


def observed(check: Check) -> str:
    return {True: "Within", False: "Beyond", None: "Undefined"}[check["within_limit"]]


def category_tables(breakdown: Breakdown, result: AuditResult) -> list[Table]:
    """Each known group's count, rate and impact ratio: by the decisions, and by the scores."""
    unknown = f"The group is unknown for {counted(breakdown['unknown_rows'], 'row')}, which this table leaves out."

    def table(categories: list[Category], counts: str, rate: str, title: str) -> Table:
        lines = [
            [
                each["name"],
                f"{each['rows']:,}",
                f"{each['selected']:,}",
                figure(each["rate"]),
                "left out: too small" if each["left_out"] else figure(each["impact_ratio"]),
            ]
            for each in categories
        ]
        return Table(["Category", "Rows", counts, rate, "Impact ratio"], lines, title, unknown, stacks=True)

    tables = []
    if breakdown["selection"]:
        tables.append(table(breakdown["selection"], "Selected", "Selection rate", "Impact ratios"))
    if breakdown["scoring"]:
        title = f"Impact ratios of scores over the median of {result['median_score']:g}"
        tables.append(table(breakdown["scoring"], "Over the median", "Scoring rate", title))
    return tables


def group_charts(groups: list[GroupFigures]) -> list[Block]:
    """Bars for the main rates."""
    estimates = {rate: [wording.estimate(group["rates"].get(rate)) for group in groups] for rate in _CHARTED_RATES}
    return [
        bars(
            words(rate),
            [group["name"] for group in groups],
            {words(rate): found},
            x=wording.RATE_MEANINGS[rate],
            caption="Thin lines are 95% intervals.",
        )
        for rate, found in estimates.items()
        if any(each.value is not None for each in found)
    ]


def _groups(breakdown: Breakdown, result: AuditResult) -> list[Block]:
    gaps = breakdown["gaps"]
    lines = [
        [words(name), figure(gap["gap"], gap["interval"]), gap["lowest"] or "", gap["highest"] or ""]
        for name, gap in gaps.items()
    ]
    undefined = list(dict.fromkeys(why for gap in gaps.values() for why in gap["undefined"]))
    return [
        *group_charts(breakdown["groups"]),
        *category_tables(breakdown, result),
        Table(
            ["Metric", "Gap (95% interval)", "Lowest rate", "Highest rate"],
            lines,
            "Gaps",
            " ".join(undefined[:4]),
            stacks=True,
        ),
        wording.rates_table(breakdown["groups"], "Every rate"),
    ]


def _all_columns(entry: Proxies) -> str:
    return f"All columns but {listing(entry['skipped'], 3)}" if entry["skipped"] else "All columns together"


def _proxies(proxies: list[Proxies]) -> list[Block]:
    scores = [{feature["name"]: feature["auc"] for feature in each["features"]} for each in proxies]
    features = sorted(
        dict.fromkeys(name for found in scores for name in found),
        key=lambda name: -max(found.get(name) or 0 for found in scores),
    )

    def score(found: Auc | None) -> str:
        return figure(found["auc"], found["interval"]) if found else "not measured"

    together = [
        Table(
            ["", "AUC (95% interval)"],
            [
                [_all_columns(each), score(each["together"])],
                *([feature["name"], score(feature)] for feature in each["features"] if feature["is_proxy"]),
                ["The rest, with those dropped", score(each["without_proxies"])],
            ],
            f"Proxies for {each['column']}",
            stacks=True,
        )
        for each in proxies
    ]
    words = [
        Table(
            ["Group", "Words"],
            [[group, ", ".join(found)] for group, found in feature["words"].items()],
            f"Words in {feature['name']} that give {each['column']} away",
        )
        for each in proxies
        for feature in each["features"]
        if feature.get("words")
    ]
    if not features:
        return ["The file has no other columns to check."]
    chart = heat_map(
        "How well each column gives the group away",
        features,
        [each["column"] for each in proxies],
        [[found.get(name) for found in scores] for name in features],
        low=0.5,
        caption="Area under the ROC curve (AUC): 0.5 tells nothing of the group, and 1 gives it away.",
    )
    return [chart, *together, *words]
