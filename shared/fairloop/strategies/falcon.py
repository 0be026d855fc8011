"""Falcon (Tae, Zhang, Park, Rong and Whang, PVLDB 17(5), 2024)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import logit

from fairloop.arrays import Array, take_unchecked
from fairloop.evidence.uses import POSTPONED, TRAINING, VALIDATION
from fairloop.fairness.counts import Spread, widest_spread
from fairloop.learners.logistic import fast_probabilities
from fairloop.rules.rules import Predictor
from fairloop.strategies.bandits import Arm, Bandit
from fairloop.strategies.base import Move, Pick, Round, Strategy
from fairloop.strategies.picking import best_rows
from fairloop.strategies.state import Cell, FalconState, StrategyState

_NOISY_ROWS = 2  # a rate over so few validation rows does not steer
_STRIDE, _WINDOW_SAMPLE, _ROUNDING = 32, 192, 1e-5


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


def targets_of(context: Round) -> list[Cell]:
    return context.state.falcon.targets if context.state.falcon else []


def cell_name(context: Round, cell: Cell) -> str:
    return f"{'positive' if cell[0] else 'negative'} in {context.data.group_names[cell[1]]}"


def kept_answer(context: Round, targets: Sequence[Cell], group: int) -> str | None:
    """The answer from this group that lands in a target cell; None if every answer is trained on."""
    wanted = [label for label, target in targets if target == group]
    return None if len(wanted) != 1 or not context.settings.postponing else ("negative", "positive")[wanted[0]]


@dataclass(frozen=True)
class RiskArms:
    """The arms of one set of targets: each cell at each risk."""

    bandit: str
    arms: list[tuple[Cell, float]]
    names: list[str]
    chains: list[int]

    @classmethod
    def of(cls, context: Round, targets: Sequence[Cell]) -> "RiskArms":
        names = tuple(cell_name(context, cell) for cell in targets)
        return _risk_arms(tuple(targets), names, context.settings.risks)


@lru_cache(maxsize=256)
def _risk_arms(cells: tuple[Cell, ...], names: tuple[str, ...], risks: tuple[float, ...]) -> RiskArms:
    arms = [(place, risk) for place in range(len(cells)) for risk in sorted(risks)]
    return RiskArms(
        ", ".join(names),
        [(cells[place], risk) for place, risk in arms],
        [f"{names[place]}, risk {risk:g}" for place, risk in arms],
        [place for place, _ in arms],
    )


def rows_at_risk(context: Round, cell: Cell, risk: float, size: int) -> Array:
    """The group's free rows whose probability of the cell's label is nearest to 1 - risk."""
    label, group = cell
    members, margins, aim = context.data.membership.members[group], context.margins(group), 1 - risk if label else risk

    def nearest(rows: Array, own_margins: Array, reach: float) -> Array:
        distances = np.abs(fast_probabilities(own_margins) - aim)
        return best_rows(
            context.data, -distances, take_unchecked(context.free, rows) & (distances <= reach), size, rows
        )

    if len(members) > _STRIDE * (_WINDOW_SAMPLE + size):
        # A sample shows a window of log-odds that should hold enough rows, and comparing is far cheaper than scoring.
        sample, kept = np.abs(fast_probabilities(margins[::_STRIDE]) - aim), _WINDOW_SAMPLE // 16 + size
        sample.partition(kept)
        low, high = (logit(min(max(aim + side * (sample.item(kept) + _ROUNDING), 0), 1)).item() for side in (-1, 1))
        near = ((margins >= low) & (margins <= high)).nonzero()[0]
        rows = nearest(members[near], margins[near], sample.item(kept))
        if len(set(context.data.fingerprints(rows).tolist())) == size:
            return rows
    return nearest(members, margins, 1.0)


def _has_free(context: Round, group: int) -> bool:
    members = context.data.membership.members[group]
    return bool(len(members) and (context.free[members[-1]] or context.free[members].any()))


def draw_arm(
    context: Round,
    name: str,
    arms: list[str],
    chains: list[int],
    available: list[bool],
    *,
    prior: list[float] | None = None,
    exploration: float | None = None,
) -> Arm:
    """Draw from the named bandit, new on first use. The result is stored with the batch."""
    if name not in context.bandits:
        context.bandits[name] = Bandit.fresh(
            chains,
            context.settings.bandit,
            normalisation=context.settings.normalisation,
            propagation=context.settings.propagation,
            prior=prior,
            exploration=exploration,
        )
    bandit = context.bandits[name]
    index, probability = bandit.draw(context.uniform("arm"), available)
    shown = dict(zip(arms, bandit.probabilities, strict=True))
    return Arm(name, index, arms[index], probability, shown)


class Falcon(Strategy):
    """Buys labels in the cells that narrow the validation gap, at a risk that a bandit chooses."""

    def update(
        self, context: Round, earlier_model: Predictor | None, earlier: StrategyState
    ) -> tuple[StrategyState, float]:
        measured_on, last = (context.use_revisions[VALIDATION], len(context.use)), earlier.falcon
        same_sample = last is not None and last.measured_on == measured_on
        if same_sample and earlier_model is context.model:
            return earlier, 0.0
        spread = self._spread(context, context.model)
        if spread is None:
            return StrategyState(FalconState(measured_on)), 0.0
        gap_before = last.gap if last and same_sample else None
        if not same_sample and earlier_model and (before := self._spread(context, earlier_model)):
            gap_before = before.gap
        state = FalconState(measured_on, spread.gap, target_cells(spread) if spread.gap else [])
        return StrategyState(state), 0.0 if gap_before is None else gap_before - spread.gap

    @staticmethod
    def _spread(context: Round, model: Predictor) -> Spread | None:
        return widest_spread(
            context.validation_counts(model),
            context.settings.goal.metric,
            context.data.design.large_groups,
            _NOISY_ROWS,
        )

    def steer(self, context: Round, step: int) -> list[Move]:
        """Recall postponed rows whose cell has become a target: they cost nothing."""
        if not context.use_counts[POSTPONED] or not targets_of(context):
            return []
        postponed = context.rows_in(POSTPONED)
        cells = context.data.groups[postponed] * 2 + (context.labels[postponed] == 1)
        moves, places_left = [], context.settings.batch_size
        for label, group in targets_of(context):
            rows = postponed[cells == group * 2 + label][:places_left]
            if len(rows):
                places_left -= len(rows)
                moves.append(Move(rows, TRAINING, f"recalled: {cell_name(context, (label, group))} became a target"))
        return moves

    def pick(self, context: Round, size: int) -> list[Pick]:
        targets = targets_of(context)
        has_rows = {group: _has_free(context, group) for _, group in targets}
        if not any(has_rows.values()) or not context.happens("fairness", context.settings.fairness_share):
            return super().pick(context, size)
        risks = RiskArms.of(context, targets)
        arm = draw_arm(context, risks.bandit, risks.names, risks.chains, [has_rows[cell[1]] for cell, _ in risks.arms])
        cell, risk = risks.arms[arm.index]
        rows = rows_at_risk(context, cell, risk, size)
        picks = [Pick(rows, f"fairness: {arm.name}", kept_answer(context, targets, cell[1]), arm)]
        return picks if len(rows) == size else picks + super().pick(context.excluding(rows), size - len(rows))
