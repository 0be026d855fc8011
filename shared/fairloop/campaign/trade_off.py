"""What a looser or a tighter goal would give, under a rule that can be retuned without new labels."""

from dataclasses import replace

from fairloop.campaign.assessing import Assessor
from fairloop.evidence.measurement import GoalOption
from fairloop.rules.rules import Thresholded
from fairloop.rules.thresholds import Tuner

_SCALES = (0.25, 0.5, 1, 2, 4)  # of the goal's distance from equal rates
_MIN_AIM = 0.25  # as a share of a goal


def trade_off(tuner: Tuner, assessor: Assessor, rule: Thresholded, accuracy: float, margin: float) -> list[GoalOption]:
    """From the tightest goal to none. Each rule keeps inside its goal by `margin`, a share of the present one.

    A sample is too small to show differences this fine, so each accuracy is the present `rule`'s measured one plus the
    change that the label model expects.
    """
    goal, population, present = assessor.goal, tuner.population, tuner.counts(rule)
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
