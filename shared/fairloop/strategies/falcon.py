"""Falcon (Tae, Zhang, Park, Rong and Whang, PVLDB 17(5), 2024)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairloop.arrays import Array, Json, at
from fairloop.fairness.counts import Spread, widest_spread
from fairloop.learners.base import Predictor
from fairloop.learners.logistic import chances_of
from fairloop.strategies.bandits import Bandit
from fairloop.strategies.base import POSTPONED, TRAINING, VALIDATION, Move, Pick, Round, Strategy, Study
from fairloop.strategies.picking import best_rows

Cell = Sequence[int]  # (1 for the positive label or 0 for any other, group)
_NOISY_ROWS = 2  # a rate over so few validation rows does not steer


def target_cells(spread: Spread) -> list[Cell]:
    """The cells whose labels narrow the gap."""
    low, high = spread.lowest, spread.highest
    cells: dict[str, list[Cell]] = {
        "selection_rate": [(1, low), (0, high)],
        "true_positive_rate": [(1, low)],
        "false_positive_rate": [(0, high)],
        "false_omission_rate": [(0, high), (1, high)],
        "precision": [(0, low), (1, low)],
        "error_rate": [(0, high), (1, high)],
    }
    return cells[spread.rate]


def cell_name(now: Round, cell: Cell) -> str:
    return f"{'positive' if cell[0] else 'negative'} in {now.data.group_names[cell[1]]}"


def kept_answer(now: Round, targets: Sequence[Cell], group: int) -> str | None:
    """The answer from this group that lands in a target cell; None if every answer is trained on."""
    wanted = [label for label, target in targets if target == group]
    return None if len(wanted) != 1 or not now.settings.postponing else ("negative", "positive")[wanted[0]]


@dataclass(frozen=True)
class RiskArms:
    """The arms of one set of targets: each cell at each risk."""

    bandit: str
    arms: list[tuple[Cell, float]]
    names: list[str]
    chains: list[int]

    @classmethod
    def of(cls, now: Round, targets: Sequence[Cell]) -> "RiskArms":
        memo = f"arms {targets}"
        if memo not in now.data.memo:
            arms = [(cell, risk) for cell in targets for risk in sorted(now.settings.risks)]
            now.data.memo[memo] = cls(
                ", ".join(cell_name(now, cell) for cell in targets),
                arms,
                [f"{cell_name(now, cell)}, risk {risk:g}" for cell, risk in arms],
                [targets.index(cell) for cell, _ in arms],
            )
        found: RiskArms = now.data.memo[memo]
        return found


def rows_at_risk(now: Round, cell: Cell, risk: float, size: int) -> Array:
    """The group's free rows whose chance of the cell's label is nearest to 1 - risk."""
    label, group = cell
    if ("chances", group) not in now.cache:
        now.cache["chances", group] = chances_of(now.margins(group))
    members = now.data.members[group]
    distance = now.cache["chances", group] - (1 - risk if label else risk)
    return best_rows(now.data, np.copysign(distance, -1, out=distance), at(now.free, members), size, members)


def _has_free(now: Round, group: int) -> bool:
    members = now.data.members[group]
    return bool(len(members) and (now.free[members[-1]] or now.free[members].any()))


def draw_arm(now: Round, name: str, arms: list[str], chains: list[int], available: list[bool], **start: Any) -> Json:
    """Draw from the named bandit, new on first use. The result is stored with the batch."""
    if name not in now.bandits:
        now.bandits[name] = Bandit.fresh(
            chains,
            now.settings.bandit,
            normalisation=now.settings.normalisation,
            propagation=now.settings.propagation,
            **start,
        )
    bandit = now.bandits[name]
    index, probability = bandit.draw(now.uniform("arm"), available)
    shown = dict(zip(arms, bandit.probabilities, strict=True))
    return {"bandit": name, "index": index, "name": arms[index], "probability": probability, "probabilities": shown}


class Falcon(Strategy):
    def study(self, now: Round, earlier_model: Predictor | None, earlier: Study) -> tuple[Study, float]:
        measured_on = [now.use_revisions[VALIDATION], len(now.use)]
        same_sample = earlier.notes.get("measured_on") == measured_on
        if same_sample and earlier_model is now.model:
            return earlier, 0.0
        spread = self._spread(now, now.model)
        if spread is None:
            return Study({"measured_on": measured_on, "gap": None, "targets": []}), 0.0
        gap_before = earlier.notes["gap"] if same_sample else None
        if not same_sample and earlier_model and (before := self._spread(now, earlier_model)):
            gap_before = before.gap
        notes = {"measured_on": measured_on, "gap": spread.gap, "targets": target_cells(spread) if spread.gap else []}
        return Study(notes), 0.0 if gap_before is None else gap_before - spread.gap

    @staticmethod
    def _spread(now: Round, model: Predictor) -> Spread | None:
        return widest_spread(now.validation_counts(model), now.settings.metric, now.data.steering, _NOISY_ROWS)

    def steer(self, now: Round, step: int) -> list[Move]:
        """Recall postponed rows whose cell has become a target: they cost nothing."""
        if not now.use_counts[POSTPONED] or not now.study.notes["targets"]:
            return []
        postponed = now.rows_in(POSTPONED)
        cells = now.data.groups[postponed] * 2 + (now.labels[postponed] == 1)
        moves, room = [], now.settings.batch_size
        for label, group in now.study.notes["targets"]:
            rows = postponed[cells == group * 2 + label][:room]
            if len(rows):
                room -= len(rows)
                moves.append(Move(rows, TRAINING, f"recalled: {cell_name(now, (label, group))} became a target"))
        return moves

    def pick(self, now: Round, size: int) -> list[Pick]:
        targets = now.study.notes["targets"]
        has_rows = {group: _has_free(now, group) for _, group in targets}
        if not any(has_rows.values()) or now.uniform("fairness") >= now.settings.fairness_share:
            return super().pick(now, size)
        risks = RiskArms.of(now, targets)
        arm = draw_arm(now, risks.bandit, risks.names, risks.chains, [has_rows[cell[1]] for cell, _ in risks.arms])
        cell, risk = risks.arms[arm["index"]]
        rows = rows_at_risk(now, cell, risk, size)
        picks = [Pick(rows, f"fairness: {arm['name']}", kept_answer(now, targets, cell[1]), arm)]
        return picks if len(rows) == size else picks + super().pick(now.excluding(rows), size - len(rows))
