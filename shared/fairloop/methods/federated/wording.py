"""An outcome in words, for the terminal and the page alike."""

from fairloop.errors import listing
from fairloop.fairness.intervals import Estimate
from fairloop.methods.federated.results import Outcome, TableScores
from fairloop.phrases import figure, rate_text

HEADER = ("Model", "Gap", "Accuracy", "Worst client's accuracy", "Bytes uploaded")


def gap_of(fairness: Estimate | None) -> Estimate:
    """Results hold 1 less the gap. People are shown the gap, as everywhere else."""
    if not fairness or fairness["value"] is None:
        return {"value": None, "interval": None}
    ends = fairness["interval"]
    return {"value": 1 - fairness["value"], "interval": ends and [1 - ends[1], 1 - ends[0]]}


def role_of(outcome: Outcome) -> str:
    return "test" if all(stage["test"] for stage in outcome["stages"].values()) else "validation"


def shown_scores(outcome: Outcome) -> list[TableScores]:
    """Each stage's scores on the test table or, with none, on the validation table."""
    return [stage["test"] or stage["validation"] for stage in outcome["stages"].values()]


def stage_lines(outcome: Outcome) -> list[list[str]]:
    return [
        [name, rate_text(gap_of(scores["fairness"])), rate_text(scores["accuracy"]),
         figure(stage["worst_client_accuracy"]), f"{stage['uploaded_bytes']:,}"]
        for (name, stage), scores in zip(outcome["stages"].items(), shown_scores(outcome), strict=True)
    ]  # fmt: skip


def headline(outcome: Outcome) -> str:
    if outcome["exact"]:
        return f"{outcome['leaver']!r} is forgotten: nothing of it went into the new model."
    return f"{outcome['leaver']!r} is forgotten only approximately: its update chose the shortlist."


def caveats(outcome: Outcome) -> list[str]:
    notes = []
    if rounds := outcome.get("rounds"):
        accepted = sum(each["outcome"] == "accepted" for each in rounds)
        notes.append(f"Of {len(rounds)} rounds of repair, {accepted} brought an update that was accepted.")
        if not accepted:
            notes.append("If the gap is still wide, try another `cell_weight`, or `shortlist` everyone.")
        if role_of(outcome) == "validation":
            notes.append("The gate chose updates on these rows, so the repaired figures flatter. Give a test table.")
    silent = {name for stage in outcome["stages"].values() for name in stage["silent"]}
    silent |= {name for each in rounds or () if each["outcome"] == "silent" for name in each["clients"]}
    if silent:
        notes.append(f"Not every request to {listing(sorted(silent))} was answered; the figures go without those.")
    return notes
