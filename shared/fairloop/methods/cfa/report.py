"""A training run and its scores, in words and as a page."""

from typing import TYPE_CHECKING

from fairloop.arrays import Json
from fairloop.phrases import counted, figure
from fairloop.report.blocks import Block, Bullets, Section, Table

if TYPE_CHECKING:
    from fairloop.report.page import Report

CHOSEN_ON = "These rows chose the checkpoint, so the figures may flatter it. Measure on other rows too."
UPPER_BOUND = "A stronger attack could lower the accuracy under attack."


def describe_attack(scores: Json) -> str:
    return (
        f"On {scores['rows']:,} rows, attacked within epsilon {scores['epsilon']:.4g} "
        f"by two runs of {scores['steps']}-step PGD, with 95% intervals."
    )


def describe_checkpoint(training: Json) -> str:
    kept = training["kept"]
    what = f"the average of {counted(kept['averaged'], 'epoch')} up to epoch" if kept["averaged"] else "epoch"
    return f"Trained on {training['rows']:,} rows. Kept {what} {kept['epoch']} of {len(training['history'])}."


def class_table(scores: Json) -> Table:
    kinds = ("clean", "robust")
    lines = [
        [each["class"], f"{each['rows']:,}", *(figure(each[kind], each[f"{kind}_interval"]) for kind in kinds)]
        for each in scores["classes"]
    ]
    for name, title in (("mean", "mean of classes"), ("worst", "worst class")):
        lines.append([title, "", *(figure(scores[kind][name], scores[kind][f"{name}_interval"]) for kind in kinds)])
    return Table(["class", "rows", "clean accuracy", "accuracy under attack"], lines)


def training_report(training: Json, scores: Json | None) -> "Report":
    from fairloop.report.charts import Estimate, Series, bars, curves
    from fairloop.report.page import report

    shown, history = scores or training["validation"], training["history"]
    estimates = {
        title: [Estimate(each[kind], each[f"{kind}_interval"]) for each in shown["classes"]]
        for kind, title in (("clean", "Clean"), ("robust", "Under attack"))
    }
    results: list[Block] = [
        describe_attack(shown),
        bars("Accuracy by class", [str(each["class"]) for each in shown["classes"]], estimates, x="Accuracy"),
        class_table(shown),
        Bullets([UPPER_BOUND, *([] if scores else [CHOSEN_ON]), *training["notes"]], "Limits"),
    ]
    epochs = [record["epoch"] for record in history]
    series = [
        Series(title, epochs, [record[name] for record in history])
        for name, title in (("mean", "Mean of classes"), ("worst", "Worst class"))
    ]
    run: list[Block] = [
        describe_checkpoint(training),
        curves("Validation accuracy under attack", series, x="Epoch", y="Accuracy"),
        Table(["Setting", "Value"], [item for item in training["settings"].items() if item[1] is not None]),
    ]
    return report("Robustness by class", [Section("Results", results), Section("Training", run)])
