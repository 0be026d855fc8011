"""Each labeler's progress and agreement, and disagreement by group. No I/O."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from typing import TypedDict, cast

import numpy as np

from fairloop.arrays import Array
from fairloop.campaign.accounts import Bounds
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import NO_LABEL
from fairloop.campaign.rows import Rows
from fairloop.fairness.counts import METRICS, RATES, count, widest_spread
from fairloop.fairness.figures import RateFigure, rate_figure
from fairloop.fairness.intervals import ALPHA, gap_interval, wilson
from fairloop.phrases import timestamp

_POSITIVE = 1
_BIAS = "equalized_odds"  # of a labeler's answers against the reference, so that base rates do not pass for bias
_MIN_BIAS = 0.05  # the others' own mistakes leave a small gap wherever base rates differ
_ONE_VOTE = "This campaign has `votes` of 1, so labelers are not compared with each other."
_TWO_VOTES = "Two votes cannot tell which labeler is off, so bias is judged on known answers alone."
_TIED = "Tied rows have no label, so the model and its figures leave them out. A further labeler would settle them."
_STOPPED = "Labeler {!r} has given up too many rows, and gets no more until you raise their `max_skips`."
_NO_CHECKS = "This campaign has no `known_answers`, so a bias that all labelers share cannot be seen."


class Progress(TypedDict):
    labeler: str
    sent: int
    open: int
    batch: int | None
    expires_at: str | None
    skipped: int
    last_answer_at: str | None
    unused: int
    set_aside: int
    bounds: Bounds | None
    stopped: bool


class Bias(TypedDict):
    """How much more readily a labeler gives the positive label to one group than to another."""

    gap: float
    interval: list[float]
    flagged: bool
    favours: str
    over: str


class LabelerInGroup(TypedDict):
    group: str
    answered: int
    agreement: RateFigure
    known_answers: RateFigure
    true_positive_rate: RateFigure
    false_positive_rate: RateFigure


class Labeler(Progress):
    answered: int
    withdrawn: int
    agreement: RateFigure
    known_answers: RateFigure
    bias: Bias | None
    groups: list[LabelerInGroup]


class GroupAgreement(TypedDict):
    group: str
    disagreement: RateFigure
    known_answers: RateFigure


class RowCounts(TypedDict):
    compared: int
    tied: int
    awaiting: int


class Agreement(TypedDict):
    votes: int
    rows: RowCounts
    alpha: float | None
    disagreement: RateFigure
    groups: list[GroupAgreement]
    labelers: list[Labeler]
    notes: list[str]


@dataclass(frozen=True)
class Answers:
    """One entry for each answer."""

    rows: Array
    labelers: Array
    labels: Array

    @classmethod
    def of(cls, by_row: dict[int, dict[str, int]], codes: dict[str, int]) -> "Answers":
        return cls(
            np.repeat(np.fromiter(by_row, np.int64), np.fromiter(map(len, by_row.values()), np.int64)),
            np.fromiter(map(codes.__getitem__, chain.from_iterable(by_row.values())), np.int64),
            np.fromiter(chain.from_iterable(map(dict.values, by_row.values())), np.int64),
        )

    def where(self, chosen: Array) -> "Answers":
        return Answers(self.rows[chosen], self.labelers[chosen], self.labels[chosen])


def _progress(ledger: Ledger, shelved: Counter[tuple[str, str]]) -> list[Progress]:
    """Of everyone who was sent a row, gave an answer or has bounds, in order of name."""
    last_answers = {event.labeler: event.at for event in ledger.answers if event.labeler}
    outsiders = [name for name, account in ledger.accounts.items() if account.is_outsider]
    skips = Counter(
        name
        for row, names in ledger.skips.items()
        for name in names
        if ledger.votes.get(row, {}).get(name, NO_LABEL) == NO_LABEL and name not in ledger.checks.get(row, ())
    )
    return [
        {
            "labeler": name,
            "sent": len(ledger.given.get(name, ())),
            "open": len(lease.open) if (lease := ledger.leases.get(name)) else 0,
            "batch": lease.id if lease else None,
            "expires_at": timestamp(lease.expires_at) if lease else None,
            "skipped": skips[name],
            "last_answer_at": timestamp(last_answers[name]) if name in last_answers else None,
            "unused": shelved[name, "late"] + shelved[name, "skipped"],
            "set_aside": shelved[name, "set aside"],
            "bounds": account.bounds(ledger.settings) if (account := ledger.account(name)).is_outsider else None,
            "stopped": account.is_stopped,
        }
        for name in sorted({*ledger.given, *last_answers, *outsiders})
    ]


@dataclass(frozen=True)
class _Panel:
    """The rows that have two or more standing votes."""

    votes: Answers
    rows: Array
    tally: Array  # [row, class]
    agreeing: Array  # for each vote, the share of the row's other votes that match it
    reference: Array  # for each vote, the label that all of two or more others gave, or NO_LABEL

    @classmethod
    def of(cls, standing: Answers, classes: int) -> "_Panel":
        _, places, sizes = np.unique(standing.rows, return_inverse=True, return_counts=True)
        votes = standing.where(sizes[places] > 1)
        rows, places = np.unique(votes.rows, return_inverse=True)
        tally = np.bincount(places * classes + votes.labels, minlength=len(rows) * classes).reshape(-1, classes)
        others, own = tally.astype(np.int32)[places], (np.arange(len(places)), votes.labels)
        others[own] -= 1
        # Against one other or a mere majority, a biased labeler would make the fair ones look biased the other way.
        is_clear = others.max(axis=1) >= np.maximum(2, others.sum(axis=1))
        reference = np.where(is_clear, others.argmax(axis=1), NO_LABEL)
        return cls(votes, rows, tally, others[own] / others.sum(axis=1), reference)

    @property
    def alpha(self) -> float | None:
        """Krippendorff's alpha for nominal labels; undefined until two different labels have been given."""
        totals = self.tally.sum(axis=0).astype(float)
        unlike_pairs = totals.sum() ** 2 - totals @ totals
        return float(1 - (totals.sum() - 1) * (1 - self.agreeing).sum() / unlike_pairs) if unlike_pairs else None


def agreement(rows: Rows, ledger: Ledger) -> Agreement:
    """The report that `docs/labelers.md` describes."""
    shelved: Counter[tuple[str, str]] = Counter(
        (name, answer.why)
        for row, answers in ledger.shelved.items()
        for name, answer in answers.items()
        if answer.label != NO_LABEL and ledger.vote_of(row, name) == NO_LABEL
    )
    groups, settings, progress = rows.groups, ledger.settings, _progress(ledger, shelved)
    codes = {each["labeler"]: code for code, each in enumerate(progress)}
    all_votes, all_checks = Answers.of(ledger.votes, codes), Answers.of(ledger.checks, codes)
    votes, checks = (each.where(each.labels != NO_LABEL) for each in (all_votes, all_checks))
    # With one vote a row, a second answer is a correction: only doubted rows get one, so they are no sample.
    comparable = (ledger.seed_labels[votes.rows] == NO_LABEL) & (settings.votes > 1)
    panel = _Panel.of(votes.where(comparable), len(rows.plan.classes))
    truth = ledger.seed_labels[checks.rows]

    def by_labeler(answers: Answers, weights: Array | None = None) -> Array:
        shape = len(progress), len(groups.names)
        cells = answers.labelers * shape[1] + groups.codes[answers.rows]
        return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)

    def against(answers: Answers, reference: Array) -> Array:
        cells = answers.labelers * len(groups.names) + groups.codes[answers.rows]
        counted = count(cells, reference == _POSITIVE, answers.labels == _POSITIVE, answered.size)
        return counted.reshape(*answered.shape, 2, 2)

    answered = by_labeler(votes) + by_labeler(checks)
    withdrawn = by_labeler(all_votes) + by_labeler(all_checks) - answered
    shares = {
        "agreement": (by_labeler(panel.votes, panel.agreeing), by_labeler(panel.votes)),
        "known_answers": (by_labeler(checks, checks.labels == truth), by_labeler(checks)),
    }
    judged = (panel.reference != NO_LABEL) & (settings.votes > 2)  # with two, only disputed rows get a third
    counts = against(panel.votes.where(judged), panel.reference[judged]) + against(checks, truth)
    by_group = shares | {rate: RATES[rate].parts(counts) for rate in METRICS[_BIAS]}
    level = ALPHA / max(1, int(counts.any(axis=(1, 2, 3)).sum()))  # shared, as every labeler is a chance to be wrong

    def in_group(who: int, group: int) -> LabelerInGroup:
        rates = {name: _rate(hits[who, group], total[who, group]) for name, (hits, total) in by_group.items()}
        return cast(LabelerInGroup, {"group": groups.names[group], "answered": int(answered[who, group]), **rates})

    labelers = [
        Labeler(
            **own,
            answered=int(answered[who].sum()),
            withdrawn=int(withdrawn[who].sum()) + sum(shelved[own["labeler"], why] for why in ("undone", "struck")),
            agreement=_rate(*(part[who].sum() for part in shares["agreement"])),
            known_answers=_rate(*(part[who].sum() for part in shares["known_answers"])),
            bias=_bias(counts[who], groups.names, level),
            groups=[in_group(who, group) for group in np.flatnonzero(answered[who]).tolist()],
        )
        for who, own in enumerate(progress)
    ]

    split = panel.tally.max(axis=1) < panel.tally.sum(axis=1)
    disputed, compared = (np.bincount(groups.codes[panel.rows], each, len(groups.names)) for each in (split, None))
    right, checked = (each.sum(axis=0) for each in shares["known_answers"])
    notes = [_bias_note(each["labeler"], each["bias"]) for each in labelers if each["bias"] and each["bias"]["flagged"]]
    notes += [_STOPPED.format(each["labeler"]) for each in labelers if each["stopped"]]
    tied = int(_tied(panel.tally).sum())
    caveats = {_ONE_VOTE: settings.votes == 1, _TWO_VOTES: settings.votes == 2, _NO_CHECKS: not settings.known_answers}
    return {
        "votes": settings.votes,
        "rows": {"compared": len(panel.rows), "tied": tied, "awaiting": len(ledger.awaiting)},
        "alpha": panel.alpha,
        "disagreement": _rate(split.sum(), len(split)),
        "groups": [
            {
                "group": name,
                "disagreement": _rate(disputed[group], compared[group]),
                "known_answers": _rate(right[group], checked[group]),
            }
            for group, name in enumerate(groups.names)
        ],
        "labelers": labelers,
        "notes": notes + [_TIED] * bool(tied) + [note for note, applies in caveats.items() if applies],
    }


def _tied(tally: Array) -> Array:
    return np.asarray((tally == tally.max(axis=1, keepdims=True)).sum(axis=1) > 1)


def _rate(hits: float, total: float) -> RateFigure:
    return rate_figure(float(min(hits, total)), int(total))


def _bias(counts: Array, names: list[str], level: float) -> Bias | None:
    """How unevenly a labeler departs from the reference; None until two groups can be compared."""
    spread = widest_spread(counts, _BIAS)
    if spread is None:
        return None
    low, high = gap_interval(counts, _BIAS, level)
    favours, over = (names[group] for group in _clearest_pair(counts, level))
    return Bias(gap=spread.gap, interval=[low, high], flagged=low > _MIN_BIAS, favours=favours, over=over)


def _clearest_pair(counts: Array, level: float) -> tuple[int, int]:
    """The two groups whose intervals lie furthest apart: the widest gap is often a tiny group's noise."""
    pairs = []
    for rate in METRICS[_BIAS]:
        hits, total = RATES[rate].parts(counts)
        seen = np.flatnonzero(total)
        if len(seen) > 1:
            low, high = wilson(hits[seen], total[seen], level)
            values = hits[seen] / total[seen]
            apart = np.where(values[:, None] >= values, low[:, None] - high, -np.inf)
            np.fill_diagonal(apart, -np.inf)
            pairs.append((apart.max(), *seen[list(divmod(apart.argmax(), len(seen)))]))
    _, favoured, disfavoured = max(pairs)
    return favoured, disfavoured


def _bias_note(labeler: str, bias: Bias) -> str:
    return (
        f"Labeler {labeler!r} gives the positive label to group {bias['favours']!r} more readily than to "
        f"{bias['over']!r}, among rows with the same known answer, or the same answer from all other labelers."
    )
