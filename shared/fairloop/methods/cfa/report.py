"""A training run and its scores, in words and as a page."""

from typing import TYPE_CHECKING

from fairloop.phrases import counted, figure
from fairloop.report.blocks import Block, Bullets, Section, Table

if TYPE_CHECKING:
    from fairloop.methods.cfa.results import Evaluation, TrainingRecord
    from fairloop.report.page import Report

CHOSEN_ON = "These rows chose the checkpoint, so the figures may flatter it. Measure on other rows too."
UPPER_BOUND = "A stronger attack could lower the accuracy under attack."


def describe_attack(scores: "Evaluation") -> str:
    return (
        f"On {scores['rows']:,} rows, attacked within epsilon {scores['epsilon']:.4g} "
        f"by two runs of {scores['steps']}-step PGD, with 95% intervals."
    )


def describe_checkpoint(training: "TrainingRecord") -> str:
    kept = training["kept"]
    what = f"the average of {counted(kept['averaged'], 'epoch')} up to epoch" if kept["averaged"] else "epoch"
    return f"Trained on {training['rows']:,} rows. Kept {what} {kept['epoch']} of {len(training['history'])}."


def class_table(scores: "Evaluation") -> Table:
    lines = [
        [each["class"], f"{each['rows']:,}", figure(each["clean"], each["clean_interval"]),
         figure(each["robust"], each["robust_interval"])]
        for each in scores["classes"]
    ]  # fmt: skip
    both = scores["clean"], scores["robust"]
    lines.append(["mean of classes", "", *(figure(each["mean"], each["mean_interval"]) for each in both)])
    lines.append(["worst class", "", *(figure(each["worst"], each["worst_interval"]) for each in both)])
    return Table(["class", "rows", "clean accuracy", "accuracy under attack"], lines)


def training_report(training: "TrainingRecord", scores: "Evaluation | None") -> "Report":
    from fairloop.report.charts import Estimate, Series, bars, curves
    from fairloop.report.page import report

    shown, history = scores or training["validation"], training["history"]
    estimates = {
        "Clean": [Estimate(each["clean"], each["clean_interval"]) for each in shown["classes"]],
        "Under attack": [Estimate(each["robust"], each["robust_interval"]) for each in shown["classes"]],
    }
    results: list[Block] = [
        describe_attack(shown),
        bars("Accuracy by class", [str(each["class"]) for each in shown["classes"]], estimates, x="Accuracy"),
        class_table(shown),
        Bullets([UPPER_BOUND, *([] if scores else [CHOSEN_ON]), *training["notes"]], "Limits"),
    ]
    epochs = [record["epoch"] for record in history]
    series = [
        Series("Mean of classes", epochs, [record["mean"] for record in history]),
        Series("Worst class", epochs, [record["worst"] for record in history]),
    ]
    run: list[Block] = [
        describe_checkpoint(training),
        curves("Validation accuracy under attack", series, x="Epoch", y="Accuracy"),
        Table(["Setting", "Value"], [item for item in training["settings"].items() if item[1] is not None]),
    ]
    return report("Robustness by class", [Section("Results", results), Section("Training", run)])
