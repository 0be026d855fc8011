"""A campaign's report as one file: the page's sections, and its method, limits, data and digests."""

from dataclasses import replace

from fairloop.campaign.operations import Operations
from fairloop.campaign.pack import pack_of
from fairloop.campaign.status import Status
from fairloop.evidence.measurement import WEIGHTED_SAMPLE
from fairloop.fairness.figures import GroupFigures
from fairloop.report import wording
from fairloop.report.blocks import Block, Pairs, Section
from fairloop.report.campaign import campaign_sections, goal_of, source_of, title_of, verifies
from fairloop.report.facts import Facts, campaign_facts
from fairloop.report.pack import pack_section
from fairloop.report.page import Report, report

_WEIGHTED_METHOD = (
    "Labels were drawn where they tell most, with known probabilities. A model of the label fills in the other rows, "
    "and its errors on the drawn rows correct the totals, so the estimate is unbiased however poor that model is."
)


def campaign_report(campaign: Operations) -> Report:
    pack, journal = pack_of(campaign), campaign.journal
    facts = campaign_facts(status := pack["status"], pack["history"], journal.rows, journal.ledger, pack["labelers"])
    settings, state = status["settings"], f"The campaign is {status['state']}. {status['reason'] or ''}"
    rated = [
        GroupFigures(name=each["name"], rows=each["rows"], rates=each["rates"])
        for each in status["groups"]
        if each["rates"]
    ]
    sources = f"Selection rates are of the pool, and the others of {source_of(status['accuracy_measured_on'])}."
    table = replace(
        wording.rates_table(rated, "Your model" if verifies(status) else "The current model", "Pool rows"),
        caption=sources,
    )
    sections = [
        *campaign_sections(facts),
        *([Section("Every rate", [table])] if rated else []),
        wording.trust_section(_method(status), _limits(status)),
        Section("Data and settings", [_data(facts), wording.settings_list(settings, "Settings")]),
        pack_section(pack),
    ]
    return report(title_of(settings), sections, subtitle=f"{goal_of(settings)} {state}")


def _method(status: Status) -> list[str]:
    return [
        wording.metric_meaning(status["settings"]["metric"]),
        f"The gap was measured on {source_of(status['fairness']['measured_on'])}, and accuracy on "
        f"{source_of(status['accuracy_measured_on'])}. Rows that a strategy chose are a biased sample, so nothing is "
        "measured on them alone.",
        wording.INTERVAL_METHOD,
        *[_WEIGHTED_METHOD] * bool((on := status["accuracy_measured_on"]) and on["source"] == WEIGHTED_SAMPLE),
        "Until the budget is spent, the gap's interval is wider, so that a verdict holds whenever you look. Drawn rows "
        "that got no label widen it by all that they could be.",
        "The goal counts as met only when the whole interval is within it, and the model does better than giving "
        "everyone the same answer.",
    ]


def _limits(status: Status) -> list[str]:
    lines = [
        "The table must hold decisions on people whom the model was not trained on. Fairloop cannot check that."
        if verifies(status)
        else "The model is tuned on the rows that it is measured on. That flatters the gap, and the interval allows "
        "for it. " + ("The test table's figures are free of that." if status["test"] else "No test table was given."),
        "The figures hold for people like those in this table. Monitor the model once it is in use.",
    ]
    if status["settings"].get("practice"):
        lines.insert(0, "This is practice: the file had its labels already, and a simulated labeler can give them.")
    if not status["model"]["up_to_date"]:
        lines.insert(0, "The latest labels had not been measured when this was written.")
    return lines


def _data(facts: Facts) -> Block:
    status = facts["status"]
    test = on["rows"] if status["test"] and (on := status["test"]["accuracy_measured_on"]) else 0
    values = {
        "Campaign": status["id"],
        "Model version": status["model"]["version"] or "none yet",
        "Rows in the table": f"{facts['rows']:,}",
        "Labeled at the start": f"{facts['seed_rows']:,}",
        "Rows that train the model": f"{status['rows']['training']:,}",
        "Rows in the validation table": f"{status['rows']['validation_table'] or 0:,}",
        "Rows in the test table": f"{test:,}",
        "Batches": f"{status['batches']:,}",
        "Groups": f"{len(status['groups']):,}",
        "Label values": ", ".join(map(str, status["choices"])),
        "Columns that labelers see": ", ".join(facts["shown"]),
    }
    unused = ("Model version", "Rows that train the model", "Rows in the validation table", "Rows in the test table")
    return Pairs({name: value for name, value in values.items() if not (verifies(status) and name in unused)}, "Data")
