"""What `Federation.forget` returns, as a page with charts."""

from fairloop.methods.federated.results import Outcome
from fairloop.methods.federated.wording import HEADER, caveats, gap_of, headline, role_of, shown_scores, stage_lines
from fairloop.phrases import words
from fairloop.report.blocks import Block, Section, Table, Verdict
from fairloop.report.charts import Estimate, Series, bars, curves
from fairloop.report.page import Report, report


def forgetting_report(outcome: Outcome) -> Report:
    """Make an HTML page of a forgetting: the model before and after, and the course of the repair.

    Args:
        outcome: What `Federation.forget` returned.

    Example:
        >>> from fairloop.methods.federated import Federation
        >>> rows = [{"sex": "FM"[n % 2], "skill": n % 7, "hired": int(n % 7 > 2)} for n in range(140)]
        >>> federation = Federation({"a": rows, "b": rows}, rows, label="hired", positive=1, sensitive=["sex"])
        >>> trained = federation.train()
        >>> forgetting_report(federation.forget("b")).save("forgetting.html").name
        'forgetting.html'
    """
    stages, rounds, role = outcome["stages"], outcome["rounds"], role_of(outcome)
    shown = shown_scores(outcome)
    found = {
        "Gap": [Estimate(**gap_of(each["fairness"])) for each in shown],
        "Accuracy": [Estimate(**each["accuracy"]) for each in shown],
    }
    blocks: list[Block] = [
        Verdict("good" if outcome["exact"] else "unsure", headline(outcome), " ".join(caveats(outcome))),
        f"The gap is in {words(outcome['metric']).lower()}, on the {role} rows, with 95% intervals.",
        Table(HEADER, stage_lines(outcome)),
        bars("Before and after", list(stages), found, x="Share"),
    ]
    if rounds:
        numbers = list(range(1, len(rounds) + 1))
        gaps = [None if each["fairness"] is None else 1 - each["fairness"] for each in rounds]
        series = [Series("Gap", numbers, gaps), Series("Accuracy", numbers, [each["accuracy"] for each in rounds])]
        caption = "On the validation rows, which the gate has seen: these flatter the repair."
        blocks.append(curves("The repair", series, x="Round", y="Share", caption=caption))
    return report("Forgetting a client", [Section("Results", blocks)])
