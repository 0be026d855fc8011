"""A study's results as a page with charts."""

from fairloop.fairness.intervals import Estimate
from fairloop.methods.clover.scores import TITLES
from fairloop.methods.clover.study import Results, TrialResults
from fairloop.phrases import rate_text
from fairloop.report.blocks import Block, Bullets, Chart, Section, Table
from fairloop.report.charts import Series, curves
from fairloop.report.page import Report, report


def study_report(found: Results) -> Report:
    lines = [[name, *(rate_text(summary[each]) for each in TITLES)] for name, summary in found["test"].items()]
    epochs = [record["epoch"] for record in found["validation"]]
    errors = Series("validation users", epochs, [record["mae"] for record in found["validation"]])
    results: list[Block] = [
        f"On {found['users']['test']:,} users that training never saw, with 95% intervals. Lower is better, "
        "but for NDCG. An attacker's AUC of 0.5 is a guess.",
        Table(["Model", *TITLES.values()], lines),
        curves("Training", [errors], x="Epoch", y="MAE", caption=f"Epoch {found['epoch']} is kept."),
    ]
    sections = [Section("Results", [*results, Bullets(found["notes"], "Notes")] if found["notes"] else results)]
    if trials := found["questions"]:
        charts = [_against_questions(trials, name) for name in TITLES if trials[0]["test"]["random"][name]]
        limit = "Only items that a test user did rate can be asked, so no question here goes unanswered."
        sections.append(Section("Which items to ask about", [limit, *charts]))
    return report("A recommender for new users", sections)


def _against_questions(trials: list[TrialResults], name: str) -> Chart:
    counts = [trial["questions"] for trial in trials]
    series = []
    for strategy in trials[0]["test"]:
        found = [trial["test"][strategy][name] or Estimate(value=None, interval=None) for trial in trials]
        series.append(Series(strategy, counts, [one["value"] for one in found], [one["interval"] for one in found]))
    return curves(TITLES[name], series, x="Questions", y=TITLES[name])
