"""Rows to buy for fairness, or to know the gap better. EXP3 chooses among influence and Falcon's risks."""

import numpy as np

from fairloop.arrays import Array, take_unchecked
from fairloop.fairness.counts import widest_spread
from fairloop.strategies.auto.status import GoalStatus
from fairloop.strategies.base import Pick, Round
from fairloop.strategies.falcon import RiskArms, draw_arm, kept_answer, rows_at_risk, target_cells
from fairloop.strategies.picking import best_rows

# Budgets are too short to learn from nothing, so the bandit starts out favouring influence.
_PRIOR_ANYWHERE, _PRIOR_IN_GROUP, _PRIOR_RISK = 0.0, -1.5, -4.0
_EXPLORATION = 0.1
_SMALL_BATCH, _CANDIDATES_A_PICK = 20, 3


def fairness_picks(status: GoalStatus, size: int) -> list[Pick]:
    """At most `size` rows: no more than are expected to bring the gap to its aim."""
    context, data, tuning = status.context, status.context.data, status.context.data.design.tuning
    spread = widest_spread(status.counts, context.settings.goal.metric, data.design.large_groups, 1)
    if not spread or not (gradient := status.gradient(status.aim)):
        return []
    influence = status.influence(gradient)
    fall = status.affordable(gradient.excess, influence.price)
    values, by_positive = influence.of_buying(context, status.expected)
    open_rows = take_unchecked(context.free, tuning.rows) & (values > 0)
    if fall <= 0 or not open_rows.any():
        return []
    best = _diverse(context, values, open_rows, size)
    size = min(len(best), 1 + int(np.searchsorted(np.cumsum(values[best]) * context.memory.trust, fall)))

    targets = target_cells(spread)
    groups = list(dict.fromkeys(group for _, group in targets))
    in_group = [open_rows & (tuning.groups == group) for group in groups]
    has_rows = {group: bool(rows.any()) for group, rows in zip(groups, in_group, strict=True)}
    risks = RiskArms.of(context, targets)
    arm = draw_arm(
        context,
        risks.bandit,
        ["influence", *(f"influence in {data.group_names[group]}" for group in groups), *risks.names],
        [-1 - place for place in range(1 + len(groups))] + risks.chains,
        [True, *has_rows.values(), *(has_rows[cell[1]] for cell, _ in risks.arms)],
        prior=[_PRIOR_ANYWHERE] + [_PRIOR_IN_GROUP] * len(groups) + [_PRIOR_RISK] * len(risks.arms),
        exploration=_EXPLORATION,
    )
    reason = f"fairness: {arm.name}"
    if arm.index > len(groups):
        cell, risk = risks.arms[arm.index - 1 - len(groups)]
        return [Pick(rows_at_risk(context, cell, risk, size), reason, kept_answer(context, targets, cell[1]), arm)]
    places = _diverse(context, values, in_group[arm.index - 1], size) if arm.index else best[:size]
    if not context.settings.postponing:
        return [Pick(tuning.rows[places], reason, None, arm)]
    parts = {"positive": places[by_positive[places]], "negative": places[~by_positive[places]]}
    return [Pick(tuning.rows[part], reason, keep, arm) for keep, part in parts.items() if len(part)]


def _diverse(context: Round, values: Array, eligible: Array, size: int) -> Array:
    """Places in the tuning sample. The very best rows are alike, so a large batch is drawn from a wider list."""
    tuning, wanted = context.data.design.tuning, size if size <= _SMALL_BATCH else _CANDIDATES_A_PICK * size
    rows = best_rows(context.data, values, eligible, wanted, tuning.rows)
    if len(rows) > size:
        rows = best_rows(context.data, context.random.random(len(rows)), np.ones(len(rows), dtype=bool), size, rows)
    return tuning.places(rows)


def variance_picks(status: GoalStatus, size: int) -> list[Pick]:
    """Rows whose labels tell most about the gap, drawn by their share of its estimate's variance."""
    context, tuning, positive = status.context, status.context.data.design.tuning, status.expected.tuning
    if not (gradient := status.gradient(0.0)):
        return []
    by_label = np.abs(gradient.by_cell[:, 1] - gradient.by_cell[:, 0]) * tuning.weights[:, None]
    variance = (by_label**2).ravel()[2 * tuning.groups + context.sample_decisions(tuning)] * positive * (1 - positive)
    open_rows = take_unchecked(context.free, tuning.rows) & (variance > 0)
    scores = variance / (context.random.standard_exponential(len(variance), dtype=np.float32) + 1e-12)
    rows = best_rows(context.data, scores, open_rows, size, tuning.rows)
    return [Pick(rows, "evidence: narrows the estimate of the gap")] if len(rows) else []
