"""A simulation's strategies, side by side."""

from dataclasses import replace
from typing import Literal

from fairloop.analysis.simulation_result import SimulationResult, VariantResult, verdict_chances
from fairloop.analysis.trade_off import pareto_front
from fairloop.phrases import counted, words
from fairloop.report import wording
from fairloop.report.blocks import Block, Section, Table
from fairloop.report.charts import COLOURS, Point, Series, curves, trade_off
from fairloop.report.page import Report, report


def simulation_report(result: SimulationResult) -> Report:
    variants, metric = result["variants"], result["metric"]
    gap, seeds = f"{words(metric)} gap", counted(result["seeds"], "seed")
    pages = [variants[start : start + len(COLOURS)] for start in range(0, len(variants), len(COLOURS))]
    learning = [chart for page in pages for chart in _curves(page, gap, result["max_gap"])]
    method = [
        wording.metric_meaning(metric),
        "Each run hides the table's labels, and plays a campaign."
        + f" It is judged on {result['test_rows']:,} held-out rows that never steer it." * bool(result["test_rows"]),
        f"Figures are means over {seeds}, with 95% t intervals when there are several. Differences from random "
        "sampling are paired by seed.",
    ]
    limits = [
        *result["notes"],
        "The best of many variants looks a little better than it is.",
        "The simulated labelers answer at once, with the table's own labels. People are slower, and make mistakes.",
    ]
    sections = [
        Section("Where each strategy ends", [_ends(result, gap), _table(variants)]),
        Section("The chance of each verdict", [Table(*verdict_chances(variants), "Share of the seeds")]),
        Section("Learning curves", learning),
        wording.trust_section(method, limits),
    ]
    subtitle = f"{counted(len(variants), 'variant')} over {seeds}. Goal: a gap within {result['max_gap']:g}."
    return report("Simulation: what the labels would buy", sections, subtitle=subtitle)


def _curves(variants: list[VariantResult], gap: str, goal: float) -> list[Block]:
    def series(name: Literal["gap", "accuracy"]) -> list[Series]:
        return [
            replace(wording.series(name, [point["spent"] for point in each["curve"]], each["curve"]), name=each["name"])
            for each in variants
        ]

    return [
        curves(gap, series("gap"), x="Labels spent", y="Gap (lower is fairer)", goal=goal, from_zero=True),
        curves("Accuracy", series("accuracy"), x="Labels spent", y="Accuracy"),
    ]


def _ends(result: SimulationResult, gap: str) -> Block:
    ends = [(each["gap"], each["accuracy"]) for each in result["variants"]]
    best = pareto_front(ends)
    points = [
        Point(each["name"], each["gap"], each["accuracy"], each["interval"], each["accuracy_interval"], is_best)
        for each, is_best in zip(result["variants"], best, strict=True)
    ]
    return trade_off(
        "Accuracy against fairness",
        points,
        x=f"{gap} (lower is fairer)",
        goal=result["max_gap"],
        caption="Up and to the left is better.",
    )


def _table(variants: list[VariantResult]) -> Block:
    cells = wording.gap_and_accuracy
    return Table(
        ["Variant", "Budget", "Gap", "Accuracy", "Gap, less random's", "Accuracy, less random's"],
        [[each["name"], f"{each['budget']:,}", *cells(each), *cells(each["against_random"])] for each in variants],
        "At the end of the budget",
    )
