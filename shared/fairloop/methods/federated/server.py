"""The server's rules: FedAvg, and the repair. They reach clients only through `ask`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairloop.arrays import Array
from fairloop.errors import FairloopError, InputError, listing
from fairloop.fairness.counts import RATES, widest_spread
from fairloop.methods.federated.client import Reply, Request
from fairloop.methods.federated.results import RepairRound
from fairloop.methods.federated.rows import Cell, Rows, accuracy, fairness
from fairloop.methods.federated.settings import Settings
from fairloop.progress import Progress, silent
from fairloop.strategies.bandits import Bandit

Ask = Callable[[Sequence[str], Request], dict[str, Reply]]  # a client that stays silent has no entry

_TRAINING, _REPAIR, _DRAWS = range(3)
_PROBE = 0.01
_FULL_REWARD = 0.01  # the gain in fairness that earns a reward of 1

# For each rate, the cells (end of the spread, label) in which fewer mistakes narrow the gap.
_NARROWING = {
    "selection_rate": (("lowest", 1), ("highest", 0)),
    "true_positive_rate": (("lowest", 1),),
    "false_positive_rate": (("highest", 0),),
    "false_omission_rate": (("highest", 1),),
    "precision": (("lowest", 0),),
    "error_rate": (("highest", 1), ("highest", 0)),
}


@dataclass(frozen=True)
class Averaged:
    weights: Array
    updates: dict[str, Array]  # of the last round
    uploaded: int


@dataclass(frozen=True)
class Repaired:
    weights: Array
    shortlist: list[str]
    rounds: list[RepairRound]
    uploaded: int


def training_request(weights: Array, settings: Settings, round_: int, stage: int = _TRAINING) -> Request:
    return Request(weights, (settings.seed, stage, round_), settings.learning_rate, settings.batch_size)


def ask_all(ask: Ask, names: Sequence[str], request: Request) -> dict[str, Reply]:
    replies = ask(names, request)
    if absent := [name for name in names if name not in replies]:
        raise FairloopError(
            f"No answer came from {listing(absent)}. Start each with `fairloop federated client NAME FILE` "
            "on the same Redis, or raise `timeout`."
        )
    return replies


def _mean_update(replies: Iterable[Reply]) -> Array | None:
    uploads = [(reply.update, reply.rows) for reply in replies if reply.update is not None]
    if not uploads:
        return None
    updates, sizes = zip(*uploads, strict=True)
    return np.asarray(np.average(updates, axis=0, weights=sizes), dtype=np.float32)


def fed_avg(ask: Ask, names: Sequence[str], width: int, settings: Settings, progress: Progress = silent) -> Averaged:
    """Size-weighted FedAvg from zero weights, summed in order of name."""
    weights, uploaded, names = np.zeros(width, dtype=np.float32), 0, sorted(names)
    for round_ in range(settings.rounds):
        replies = ask_all(ask, names, training_request(weights, settings, round_))
        weights = weights + np.asarray(_mean_update(replies[name] for name in names))
        uploaded += sum(reply.uploaded for reply in replies.values())
        progress("Training", round_ + 1, settings.rounds)
    if not np.isfinite(weights).all():
        raise InputError("Training diverged. Look for extreme values in the number columns, or lower `learning_rate`.")
    return Averaged(weights, {name: np.asarray(replies[name].update) for name in names}, uploaded)


def target_cell(validation: Rows, weights: Array, metric: str) -> Cell:
    """The cell whose improvement narrows the gap. Of two, a short step for each shows which narrows it more."""
    spread = widest_spread(validation.counts(weights), metric)
    if spread is None:
        raise InputError(f"The model's {metric} is undefined on the validation table, so no repair can be steered.")

    def gap_after_step(cell: Cell) -> float:
        descent = validation.descent(weights, cell)
        stepped = weights + _PROBE * descent / (np.linalg.norm(descent) or 1.0)
        rates = RATES[spread.rate].values(validation.expected_counts(stepped))
        return float(rates[spread.highest] - rates[spread.lowest])

    cells = [Cell(validation.groups.keys[getattr(spread, end)], label) for end, label in _NARROWING[spread.rate]]
    return min(cells, key=gap_after_step) if len(cells) > 1 else cells[0]


def by_similarity(updates: dict[str, Array], direction: Array) -> list[str]:
    """Clients by falling cosine similarity."""
    return sorted(updates, key=lambda name: -(updates[name] @ direction) / (np.linalg.norm(updates[name]) or 1.0))


def _gate(
    validation: Rows, weights: Array, update: Array, min_accuracy: float, settings: Settings
) -> tuple[float, float]:
    """The share of the update to take, which is 0 to reject it, and the gain in validation fairness.

    An epoch on one client's rows often overshoots, so halves of the update are tried too; that costs no upload.
    """
    start = fairness(validation.counts(weights), settings.metric) or 0.0
    best = 0.0, 0.0
    for halvings in range(settings.halvings + 1) if np.isfinite(update).all() else ():
        counts = validation.counts(weights + 0.5**halvings * update)
        if (fair := fairness(counts, settings.metric)) is None:
            continue
        if not settings.gate:
            return 0.5**halvings, fair - start
        if fair - start > best[1] and accuracy(counts) >= min_accuracy:
            best = 0.5**halvings, fair - start
    return best


def repair(
    ask: Ask,
    start: Averaged,
    validation: Rows,
    settings: Settings,
    progress: Progress = silent,
    like: Array | None = None,
) -> Repaired:
    """Ask shortlisted clients for updates, and keep those that help. `like` replaces the cell's gradient."""
    weights, metric = start.weights, settings.metric
    counts, cell = validation.counts(weights), target_cell(validation, weights, metric)
    min_accuracy = accuracy(counts) - settings.accuracy_margin
    direction = validation.descent(weights, cell) if like is None else like
    size = None if settings.shortlist == "everyone" else settings.shortlist_size
    shortlist = by_similarity(start.updates, direction)[:size]
    rule = "uniform" if settings.selection == "uniform" else "exp3"
    bandit = Bandit.fresh(list(range(len(shortlist))), rule, normalisation=False, exploration=settings.exploration)
    draws = np.random.default_rng([settings.seed, _DRAWS]).random(settings.repair_rounds)
    rounds: list[RepairRound] = []
    for round_, draw in enumerate(draws.tolist()):
        arm, probability = bandit.draw(draw) if settings.selection in ("exp3", "uniform") else (0, 1.0)
        asked = sorted(shortlist) if settings.selection == "average" else [shortlist[arm]]
        request = replace(
            training_request(weights, settings, round_, _REPAIR),
            cell=cell,
            cell_weight=settings.cell_weight,
            check=metric if settings.local_check else None,
        )
        replies = ask(asked, request)
        update = _mean_update(replies[name] for name in asked if name in replies)
        step, gain = (0.0, 0.0) if update is None else _gate(validation, weights, update, min_accuracy, settings)
        if update is not None and step:
            weights = weights + step * update
            counts, cell = validation.counts(weights), target_cell(validation, weights, metric)
        bandit = bandit.credited(arm, probability, gain / _FULL_REWARD, 1)
        record = RepairRound(
            clients=asked, probability=probability,
            outcome="accepted" if step else "rejected" if update is not None else "withheld" if replies else "silent",
            step=step, uploaded=sum(reply.uploaded for reply in replies.values()),
            fairness=fairness(counts, metric), accuracy=accuracy(counts),
        )  # fmt: skip
        rounds.append(record)
        progress("Repairing", round_ + 1, settings.repair_rounds)
    return Repaired(weights, shortlist, rounds, sum(each["uploaded"] for each in rounds))
