"""The ways to mitigate bias, side by side."""

from fairloop.analysis.compare import ComparisonResult, MethodResult
from fairloop.phrases import figure, words
from fairloop.report import wording
from fairloop.report.blocks import Badge, Block, Bullets, Section, Table, Verdict
from fairloop.report.campaign import goal_of, title_of
from fairloop.report.charts import Point, trade_off
from fairloop.report.page import Report, report


def compare_blocks(result: ComparisonResult) -> list[Block]:
    settings, methods = result["settings"], result["methods"]
    tried = [method for method in methods if not method["skipped"]]
    chosen = next((method for method in tried if method["name"] == result["recommended"]), None)
    if chosen is None:
        verdict = Verdict("bad", "No method is recommended", "Try a wider goal, other columns or more labels.")
    else:
        verdict = Verdict(
            "good" if _is_sure(chosen, settings["max_gap"]) else "unsure",
            f"Recommended: {chosen['title']}",
            f"Its gap is {figure(chosen['gap'], chosen['interval'])}, against a goal of {settings['max_gap']:g}, "
            f"and its accuracy is {figure(chosen['accuracy'], chosen['accuracy_interval'])}."
            + " The gap's interval crosses the goal."
            * (not _is_sure(chosen, settings["max_gap"])),
        )
    chart = trade_off(
        "Accuracy against fairness",
        [
            Point(
                each["title"], each["gap"], each["accuracy"], each["interval"], each["accuracy_interval"], each["best"]
            )
            for each in tried
        ],
        x=f"{words(settings['metric'])} gap (lower is fairer)",
        goal=settings["max_gap"],
        caption=f"Up and to the left is better. Measured on {result['rows']['test']:,} held-out rows, with 95% "
        "intervals.",
    )
    lines = [
        [
            each["title"],
            *wording.gap_and_accuracy(each),
            f"{each['seconds']:.2f}",
            _goal_badge(each, settings["max_gap"]),
        ]
        for each in tried
    ]
    notes = [
        *(
            f"“{each['title']}” leaves out {', '.join(each['dropped'])}."
            for each in tried
            if each["name"] == "drop_proxies"
        ),
        *(f"{each['title']} was skipped. {each['skipped']}" for each in methods if each["skipped"]),
        *result["notes"],
    ]
    table = Table(["Method", "Gap", "Accuracy", "Seconds", "Goal"], lines, "Every method", stacks=True)
    return [verdict, chart, table, *([Bullets(notes, "Notes")] if notes else [])]


def _is_sure(method: MethodResult, max_gap: float) -> bool:
    return bool(method["interval"] and method["interval"][1] <= max_gap)


def _goal_badge(method: MethodResult, max_gap: float) -> Badge:
    if method["one_answer"]:
        return Badge("bad", "One answer for nearly all")
    if method["gap"] is None:
        return Badge("unsure", "Undefined")
    if not method["within_goal"]:
        return Badge("bad", "Over")
    return Badge("good", "Within") if _is_sure(method, max_gap) else Badge("unsure", "Within, but not surely")


def compare_report(result: ComparisonResult) -> Report:
    settings, rows = result["settings"], result["rows"]
    method = [
        wording.metric_meaning(settings["metric"]),
        f"Every method was fitted on the same {rows['training']:,} labeled rows, and judged on the same "
        f"{rows['test']:,} others.",
        wording.INTERVAL_METHOD,
    ]
    limits = [
        "This is one split of one table. Methods whose intervals overlap may change places on another.",
        "The recommendation was chosen on the held-out rows, so its figures are a little optimistic.",
    ]
    sections = [
        Section("", compare_blocks(result)),
        wording.trust_section(method, limits),
        Section("Settings", [wording.settings_list(settings)]),
    ]
    return report(f"Ways to mitigate: {title_of(settings)}", sections, subtitle=goal_of(settings))
