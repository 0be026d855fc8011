"""A campaign's results, for its live page and for its report."""

from collections import defaultdict
from typing import Literal

from fairloop.arrays import Json
from fairloop.campaign.agreement import Agreement
from fairloop.campaign.status import Status
from fairloop.evidence.measurement import HistoryPoint, MeasuredOn
from fairloop.evidence.verdict import MET, NOT_MET, UNSURE
from fairloop.fairness.counts import METRICS
from fairloop.phrases import campaign_name, counted, figure, minute, rate_text, words
from fairloop.report import wording
from fairloop.report.blocks import Badge, Block, Bullets, Empty, Section, Table, Tile, Tiles, Verdict
from fairloop.report.charts import BLUE, GREEN, GREY, ORANGE, PINK, SKY, bars, curves, split, stacked
from fairloop.report.choice import TRADE_OFF_HEADER, ranking_figures, trade_off_lines
from fairloop.report.facts import BanditDraws, Facts
from fairloop.report.wording import estimate, range_of

VERDICTS = {
    MET: Badge("good", "The goal is met"),
    NOT_MET: Badge("bad", "The goal is not met"),
    UNSURE: Badge("unsure", "Not enough evidence"),
}
_MAX_LABELERS = 50
_UNSPENT = "#dde3ea"


def title_of(settings: Json) -> str:
    return "Practice: " * bool(settings.get("practice")) + campaign_name(settings)


def goal_of(settings: Json) -> str:
    floor = "" if settings.get("min_accuracy") is None else f", with accuracy of at least {settings['min_accuracy']:g}"
    ratio = f" and a ratio of at least {settings['min_ratio']:g}" if settings.get("min_ratio") else ""
    job = f"Verify the decisions in “{settings['prediction']}”. " if settings.get("prediction") else ""
    return (
        f"{job}Goal: keep the {words(settings['metric']).lower()} gap for “{settings['positive']}” "
        f"within {settings['max_gap']:g}{ratio}{floor}."
    )


def campaign_sections(facts: Facts) -> list[Section]:
    status = facts["status"]
    return [
        Section("", _summary(status, facts["history"])),
        Section("How sure is it?" if verifies(status) else "Is the money working?", _progress(facts)),
        *([Section("The choice of goal", choice)] if (choice := _choice(status)) else []),
        Section("Groups and budget", [*_groups(status), _budget(facts), *_measures(status)]),
        *([Section("How rows are being chosen", list(map(_bandit, facts["bandits"])))] if facts["bandits"] else []),
        Section("Labelers", _labelers(facts["labelers"])),
        *([Section("Notes", [Bullets(status["notes"])])] if status["notes"] else []),
    ]


def verifies(status: Status) -> bool:
    return bool(status["settings"].get("prediction"))


def source_of(measured_on: MeasuredOn | None) -> str:
    return f"the {measured_on['source']} ({counted(measured_on['rows'], 'row')})" if measured_on else "nothing yet"


def _summary(status: Status, points: list[HistoryPoint]) -> list[Block]:
    mark, fairness, budget, start = VERDICTS[status["verdict"]], status["fairness"], status["budget"], status["start"]
    detail = status["verdict_reason"]
    if status["stopped_helping"] and status["state"] != "finished":
        detail += " Recent labels have stopped helping, so consider ending here."

    def measured(
        title: str, value: float | None, interval: list[float] | None, name: Literal["gap", "accuracy"]
    ) -> Tile:
        if value is None:
            return Tile(title, "\N{EN DASH}", "Undefined for some group." if interval else "Not measured yet.")
        # Evidence that was bought later measures the first model anew, and the curve then starts elsewhere.
        is_on_curve = start and points and figure(points[0][name]) == figure(start[name])
        notes = [
            range_of(interval),
            *(
                f"{when}: {scores[name]:.3f}."
                for when, scores in (
                    ("At the start", start if is_on_curve else None),
                    ("On the test table", status["test"]),
                )
                if scores and scores[name] is not None
            ),
        ]
        return Tile(title, figure(value), "\n".join(notes))

    tiles = [
        measured("Gap", fairness["gap"], fairness["interval"], "gap"),
        Tile("Ratio", figure(ratio), range_of(fairness["ratio_interval"]))
        if (ratio := fairness["ratio"]) is not None
        else Tile("Ratio", "\N{EN DASH}", "Not measured yet."),
        measured("Accuracy", status["accuracy"], status["accuracy_interval"], "accuracy"),
        Tile("Labels spent", f"{budget['spent']:,}", f"Of {budget['total']:,}, with {budget['left']:,} left."),
        *([] if verifies(status) else [_cost(status)]),
    ]
    return [Verdict(mark.tone, mark.text, detail), Tiles(tiles)]


def _cost(status: Status) -> Tile:
    if (cost := status["accuracy_cost"]) is None:
        return Tile("Cost in accuracy", "\N{EN DASH}", "Not measured yet.")
    note = f"Against a plain model, on {source_of(status['accuracy_measured_on'])}."
    if interval := status["accuracy_cost_interval"]:
        note = f"{range_of(interval)}\n{note}"
    plain, own = (status["unsteered"]["test"] if status["unsteered"] else None), status["test"]
    if plain and own and plain["accuracy"] is not None and own["accuracy"] is not None:
        note += f"\nOn the test table: {plain['accuracy'] - own['accuracy']:z.3f}."
    return Tile("Cost in accuracy", f"{cost:z.3f}", note)


def _progress(facts: Facts) -> list[Block]:
    status, points = facts["status"], facts["history"]
    settings, spent = status["settings"], [point["spent"] for point in points]
    if not points and verifies(status):
        return [Empty("Nothing is measured yet", "The curves start with the first labels.")]
    if not points:
        return [Empty("No model yet", "The curves start once there are labels of two classes. Label the first batch.")]
    gap, accuracy = wording.series("gap", spent, points), wording.series("accuracy", spent, points)
    undefined = " ".join(status["fairness"]["undefined"][:2])
    return [
        curves(
            f"{words(settings['metric'])} gap",
            [gap],
            x="Labels spent",
            y="Gap (lower is fairer)",
            goal=settings["max_gap"],
            from_zero=True,
            caption=f"The last point is measured on {source_of(status['fairness']['measured_on'])}. {undefined}",
        )
        if any(value is not None for value in gap.y)
        else Empty("The gap cannot be measured yet", f"{undefined} Further labels will grow the validation sample."),
        curves(
            "Accuracy",
            [accuracy],
            x="Labels spent",
            y="Accuracy",
            goal=settings["min_accuracy"],
            goal_name="Floor",
            caption=f"The last point is measured on {source_of(status['accuracy_measured_on'])}.",
        )
        if any(value is not None for value in accuracy.y)
        else Empty("Accuracy is not measured yet", "It needs a validation sample, which further labels will buy."),
    ]


def _choice(status: Status) -> list[Block]:
    blocks: list[Block] = []
    if status["trade_off"]:
        caption = (
            "Changing the goal retunes the rule without new labels. These are forecasts: each accuracy is the present "
            "one plus the change that the model expects."
        )
        blocks.append(Table(TRADE_OFF_HEADER, trade_off_lines(status), "Looser and tighter goals", caption))
    if status["ranking"]["auc"] is not None:
        caption = f"Of the scores at any goal, with 95% intervals, on {source_of(status['accuracy_measured_on'])}."
        blocks.append(Table(list(figures := ranking_figures(status)), [list(figures.values())], "Ranking", caption))
    return blocks


def _groups(status: Status) -> list[Block]:
    groups = [group for group in status["groups"] if group["rates"]]
    if not groups:
        return [Empty("No group rates yet", "They appear with the first measurement.")]
    shown: dict[str, Literal["start_rates", "rates"]] = (
        {"Your model": "rates"} if verifies(status) else {"First model": "start_rates", "Current model": "rates"}
    )
    return [
        bars(
            words(rate) if verifies(status) else f"{words(rate)}, before and after",
            [group["name"] for group in groups],
            {name: [estimate((group[key] or {}).get(rate)) for group in groups] for name, key in shown.items()},
            x=wording.RATE_MEANINGS[rate],
            colours=(GREY, BLUE)[-len(shown) :],
            caption="Thin lines are 95% intervals.",
        )
        for rate in METRICS[status["settings"]["metric"]]
    ]


def _budget(facts: Facts) -> Block:
    budget, bought = facts["status"]["budget"], facts["bought"]
    used = {words(use): bought[use] for use in ("training", "postponed", "validation")}
    other = budget["spent"] + budget["extra"] - sum(used.values())
    parts = used | {"In flight": budget["in_flight"], "Left": budget["left"]}
    late = f" {counted(budget['extra'], 'late label')} came after the budget was gone." if budget["extra"] else ""
    colours = [BLUE, ORANGE, GREEN, SKY, _UNSPENT]
    if other > 0:
        parts, colours = used | {"Further votes, checks and undecided rows": other} | parts, [*colours]
        colours.insert(len(used), PINK)
    return split(
        "Where the budget went",
        parts,
        colours=colours,
        caption="Postponed labels are kept, but left out of the training set while they would widen the gap. "
        f"Validation labels are drawn at random, to measure on. Rows in flight are with labelers.{late}",
    )


def _measures(status: Status) -> list[Block]:
    if not (start := status["start"]) or not (plain := status["unsteered"]):
        return []
    models = {
        "First model": (start, start["test"]),
        "Current model": (wording.scores_of(status["fairness"], status), status["test"]),
        "Plain model, same labels": (plain, plain["test"]),
    }
    cells, tested = wording.gap_and_accuracy, status["test"] is not None
    return [
        Table(
            ["", "Gap", "Accuracy", *["Gap on the test table", "Accuracy on the test table"] * tested],
            [[name, *cells(scores), *cells(test) * tested] for name, (scores, test) in models.items()],
            "What changed",
            "With 95% intervals, all on the latest evidence. The plain model is trained on the same labels, postponed "
            "ones too, with no steering."
            + " The test table never steers the campaign, so its figures are the ones to quote."
            * tested,
        )
    ]


def _bandit(bandit: BanditDraws) -> Block:
    families: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for arm, probabilities in bandit["arms"].items():
        families[arm.rpartition(", ")[0]][arm] = probabilities
    return stacked(
        f"The bandit for {bandit['name']}",
        bandit["batches"],
        list(families.values()),
        x="Batch",
        caption="Each band is one way to choose a batch, and its thickness the chance of being drawn. "
        "The bandit favours the ways that have paid off.",
    )


def _labelers(found: Agreement) -> list[Block]:
    people = sorted(found["labelers"], key=lambda each: -each["answered"])
    if not people:
        return [Empty("Nobody has asked for a batch yet", "Give a labeler a key, or connect a vendor.")]
    titles: dict[Literal["agreement", "known_answers"], str] = {
        "agreement": "Agrees with others",
        "known_answers": "Right on known answers",
    }
    rates = {title: name for name, title in titles.items() if any(each[name]["rows"] for each in people)}
    lines = [
        [
            each["labeler"],
            *(f"{count:,}" for count in (each["answered"], each["skipped"], each["open"])),
            *(rate_text(each[name]) for name in rates.values()),
            minute(each["last_answer_at"]),
        ]
        for each in people[:_MAX_LABELERS]
    ]
    caption = f"The {_MAX_LABELERS} busiest of {len(people):,} labelers. " if len(people) > _MAX_LABELERS else ""
    if found["alpha"] is not None:
        caption += f"Krippendorff's alpha is {found['alpha']:.3f}, over {counted(found['rows']['compared'], 'row')}. "
    header = ["Labeler", "Answered", "Skipped", "In flight", *rates, "Last answer"]
    blocks: list[Block] = [Table(header, lines, caption=caption + " ".join(found["notes"]))]
    if flagged := [each["labeler"] for each in people if each["bias"] and each["bias"]["flagged"]]:
        blocks.insert(0, Verdict("bad", "Some answers differ by group", f"Review the work of: {', '.join(flagged)}."))
    if found["rows"]["compared"]:
        names, rated = zip(*((each["group"], estimate(each["disagreement"])) for each in found["groups"]), strict=True)
        blocks.append(
            bars(
                "Disagreement by group",
                names,
                {"Disagreement": rated},
                x="Share of rows with a split vote",
                caption="A group that labelers argue over may need clearer instructions.",
            )
        )
    return blocks
