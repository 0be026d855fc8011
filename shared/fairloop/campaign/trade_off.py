"""What a looser or a tighter goal would give, under a rule that can be retuned without new labels."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from fairloop.arrays import Array
from fairloop.campaign.assessing import Assessor
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.rule_fitting import deferred_problem
from fairloop.evidence.measurement import GoalOption
from fairloop.evidence.samples import PoolSample
from fairloop.fairness.goal import Goal
from fairloop.rules.rules import Predictor, Thresholded
from fairloop.rules.thresholds import Tuner

_SCALES = (0.25, 0.5, 1, 2, 4)  # of the goal's distance from equal rates
_MIN_AIM = 0.25  # as a share of a goal
_MAX_KEPT_RULES = 32
_kept: WeakKeyDictionary[PoolSample, tuple[Array, dict[Goal, Thresholded]]] = WeakKeyDictionary()


class Forecaster(Tuner):
    """Finds the rules that other goals would get.

    Those for parity hardly depend on the labels that come between two fits. Until the campaign ends they are set by
    the scores alone, and so are found once for each scorer.
    """

    def __init__(self, data: Dataset, ledger: Ledger, assessor: Assessor) -> None:
        super().__init__(deferred_problem(data, ledger, assessor.scorer, assessor)())
        goal, frame = assessor.goal, data.design.measured
        self._follows_labels = bool(goal.needs_labels or goal.min_accuracy or ledger.ending)
        if frame not in _kept or len(_kept[frame][1]) > _MAX_KEPT_RULES or (_kept[frame][0] != self.scores).any():
            _kept[frame] = self.scores, {}
        self._found = {} if self._follows_labels else _kept[frame][1]

    def rule(self, goal: Goal, probabilities: Array | None = None) -> Thresholded:
        if probabilities is not None:
            return super().rule(goal, probabilities)
        if goal not in self._found:
            self._found[goal] = super().rule(goal, None if self._follows_labels else self.scores)
        return self._found[goal]


def trade_off(tuner: Tuner, goal: Goal, model: Predictor, accuracy: float, margin: float) -> list[GoalOption]:
    """From the tightest goal to none. Each rule keeps inside its goal by `margin`, a share of the present one.

    A sample is too small to show differences this fine, so each accuracy is the present `model`'s measured one plus the
    change that the label model expects.
    """
    population = tuner.population
    present = population.counts(model.predict(population.matrix) == 1)
    aims = {goal.tightened(1 - scale): goal.tightened(1 - max(scale - margin, _MIN_AIM * scale)) for scale in _SCALES}
    no_goal = replace(goal, max_gap=1.0, min_ratio=None)
    aims[no_goal] = no_goal
    options: list[GoalOption] = []
    for other, aim in aims.items():
        counts = present if other == goal else tuner.counts(tuner.rule(aim))
        change = population.whole(counts - present).trace()
        options.append(
            {
                "max_gap": round(other.max_gap, 9),
                "min_ratio": round(other.min_ratio, 9) if other.min_ratio else None,
                "gap": population.excess(replace(no_goal, max_gap=0), counts),
                "accuracy": min(1.0, accuracy + float(change)),
            }
        )
    return options
