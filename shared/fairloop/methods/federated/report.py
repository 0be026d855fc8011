"""What `Federation.forget` returns, as a page with charts."""

from fairloop.arrays import Json
from fairloop.methods.federated.wording import HEADER, caveats, headline, role_of, stage_lines
from fairloop.phrases import words
from fairloop.report.blocks import Block, Section, Table, Verdict
from fairloop.report.charts import Estimate, Series, bars, curves
from fairloop.report.page import Report, report


def forgetting_report(outcome: Json) -> Report:
    stages, rounds, role = outcome["stages"], outcome["rounds"], role_of(outcome)
    found = {
        words(name): [Estimate(**stage[role][name] or {"value": None}) for stage in stages.values()]
        for name in ("fairness", "accuracy")
    }
    blocks: list[Block] = [
        Verdict("good" if outcome["exact"] else "unsure", headline(outcome), " ".join(caveats(outcome))),
        f"Fairness is 1 less the gap in {words(outcome['metric']).lower()}, on the {role} rows, with 95% intervals.",
        Table(HEADER, stage_lines(outcome)),
        bars("Before and after", list(stages), found, x="Share"),
    ]
    if rounds:
        numbers = list(range(1, len(rounds) + 1))
        series = [Series(words(name), numbers, [each[name] for each in rounds]) for name in ("fairness", "accuracy")]
        caption = "On the validation rows, which the gate has seen: these flatter the repair."
        blocks.append(curves("The repair", series, x="Round", y="Share", caption=caption))
    return report("Forgetting a client", [Section("Results", blocks)])
