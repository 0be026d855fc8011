"""An audit's results, for its page and for its report."""

from fairloop.analysis.audit import AuditResult, Breakdown, Check
from fairloop.analysis.proxies import Auc, Proxies
from fairloop.fairness.figures import GroupFigures
from fairloop.phrases import counted, figure, words
from fairloop.report import wording
from fairloop.report.blocks import Badge, Block, Bullets, Section, Table, Tile, Tiles, Verdict
from fairloop.report.charts import bars, heat_map
from fairloop.report.page import Report, report

_RESULTS = {"pass": Badge("good", "Pass"), "fail": Badge("bad", "Fail"), "undecided": Badge("unsure", "Undecided")}
_HEADLINES = {"pass": "The audit passes", "fail": "The audit fails", "undecided": "The audit is undecided"}
_CHARTED_RATES = ("selection_rate", "true_positive_rate")


def audit_title(result: AuditResult) -> str:
    settings = result["settings"]
    return f"Audit of {settings['prediction']} by {' and '.join(settings['sensitive'])}"


def audit_sections(result: AuditResult) -> list[Section]:
    return [
        Section("", _summary(result)),
        *(Section(f"Groups by {' and '.join(each['columns'])}", _groups(each)) for each in result["breakdowns"]),
        *([Section("Proxies", _proxies(result["proxies"]))] if result["proxies"] else []),
        *([Section("Notes", [Bullets(result["notes"])])] if result["notes"] else []),
    ]


def audit_report(result: AuditResult, more: list[Section] | None = None) -> Report:
    method = [
        *(f"{words(name)}: {meaning}" for name, meaning in wording.METRIC_MEANINGS.items()),
        f"{wording.GAP_MEANING} The impact ratio is the lowest selection rate over the highest, so 1 is equal.",
        wording.INTERVAL_METHOD,
    ]
    limits = [
        "The figures hold for people like those in the file, and only if its rows are a fair sample of them.",
        "A proxy is a column that predicts the group. That does not show that the model uses it.",
    ]
    closing = [
        wording.trust_section(method, limits),
        Section("Settings", [wording.settings_list(result["settings"])]),
    ]
    subtitle = f"Rates of “{result['settings']['positive']}” in {counted(result['rows'], 'row')}."
    return report(audit_title(result), [*audit_sections(result), *(more or []), *closing], subtitle=subtitle)


def _summary(result: AuditResult) -> list[Block]:
    checks, finest = result["checks"], result["breakdowns"][-1]
    tally = {name: sum(check["result"] == name for check in checks) for name in _RESULTS}
    detail = f"Of {counted(len(checks), 'check')}: {tally['pass']} passed, {tally['fail']} failed"
    detail += f", {tally['undecided']} undecided." if tally["undecided"] else "."
    if unsure := sum(check["result"] != "undecided" and not check["certain"] for check in checks):
        detail += f" More rows could change {unsure} of these results."
    parity, ratio = finest["gaps"]["demographic_parity"], finest["impact_ratio"]
    by = f"\nBy {' and '.join(finest['columns'])}."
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
            f"{check['direction']} {check['limit']:g}",
            _remark(check),
        ]
        for check in checks
    ]
    return [
        Verdict(_RESULTS[result["verdict"]].tone, _HEADLINES[result["verdict"]], detail),
        Tiles(tiles),
        Table(["Measure", "Result", "Groups by", "Value (95% interval)", "Must be", "Remarks"], lines, "Checks"),
    ]


def _remark(check: Check) -> str:
    crossed = check["result"] != "undecided" and not check["certain"]
    small = f"{counted(len(check['left_out']), 'group')} too small to judge." if check["left_out"] else ""
    return "The interval crosses the limit. " * crossed + small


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


def _groups(breakdown: Breakdown) -> list[Block]:
    gaps = breakdown["gaps"]
    lines = [
        [words(name), figure(gap["gap"], gap["interval"]), gap["lowest"] or "", gap["highest"] or ""]
        for name, gap in gaps.items()
    ]
    undefined = list(dict.fromkeys(why for gap in gaps.values() for why in gap["undefined"]))
    return [
        *group_charts(breakdown["groups"]),
        Table(["Metric", "Gap (95% interval)", "Lowest rate", "Highest rate"], lines, "Gaps", " ".join(undefined[:4])),
        wording.rates_table(breakdown["groups"], "Every rate"),
    ]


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
                ["All columns together", score(each["together"])],
                *([feature["name"], score(feature)] for feature in each["features"] if feature["is_proxy"]),
                ["The rest, with those dropped", score(each["without_proxies"])],
            ],
            f"Proxies for {each['column']}",
        )
        for each in proxies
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
    return [chart, *together]
