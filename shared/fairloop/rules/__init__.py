"""Ways to make a model fair from the labels at hand. Each is tuned on the population, and decides without chance."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from fairloop.arrays import one_thread
from fairloop.errors import needs_extra
from fairloop.fairness.counts import METRICS
from fairloop.fairness.goal import MAX_ENFORCED_GROUPS, Goal
from fairloop.learners.base import Learner

if TYPE_CHECKING:
    from fairloop.rules.problem import Problem
    from fairloop.rules.rules import DecisionRule

_BY_LABEL = ("demographic_parity", "equal_opportunity", "equalized_odds")
_WEIGHTS = "needs a learner whose `fit` takes `sample_weight`"


@dataclass(frozen=True)
class Mitigation:
    """A way to fit a decision rule. The module of its name in this package has the `fit`, or else `module`."""

    name: str
    metrics: Collection[str] = tuple(METRICS)
    accepts: Callable[[Learner], bool] = lambda _: True
    requirement: str = ""  # what `accepts` asks of the learner
    enforces_goal: bool = True
    post_processes: bool = False  # it only moves the scorer's thresholds, so is quick enough to follow every label
    guides_picks: bool = False  # `auto` picks rows where it decides, and postpones only for the exported training set
    weighs_rows: bool = False
    needs_torch: bool = False
    module: str = ""

    def refusal(self, goal: Goal, learner: Learner, groups: int, classes: int = 2) -> str | None:
        """Why it cannot do this job, with the remedy; None if it can."""
        if goal.moves_threshold and classes > 2:
            return f"`cutoff` and `selection_rate` need a label with two values, and this one has {classes}."
        if not self.enforces_goal:
            return None
        if goal.moves_threshold and not self.post_processes:
            return f"`{self.name}` takes no `cutoff` or `selection_rate`. Use `thresholds`."
        if not learner.takes_mitigation:
            return "This learner takes no `mitigation`. Leave one of the two out."
        if classes > 2:
            return f"A mitigation needs a label with two values, and this one has {classes}."
        if groups > MAX_ENFORCED_GROUPS:
            return (
                f"A mitigation evens out at most {MAX_ENFORCED_GROUPS} groups, not {groups:,}. "
                "Use fewer or coarser columns, or set `intersect` to false."
            )
        if (metric := goal.metric) not in self.metrics:
            return f"`{self.name}` works on {', '.join(self.metrics)}. For {metric}, use `thresholds` or `penalty`."
        if not self.accepts(learner):
            return f"`{self.name}` {self.requirement}. With this learner, use `thresholds`."
        if self.needs_torch and not find_spec("torch"):
            return needs_extra(f"`{self.name}`", "torch")
        return None

    def preload(self) -> None:
        """Import what it needs, so that a timing does not count that."""
        import_module(f"{__name__}.{self.module or self.name}")
        if self.needs_torch:
            import_module("fairloop.pytorch").torch.optim.Adam([{"params": []}])  # loads much of PyTorch

    def fit(self, problem: "Problem") -> "DecisionRule":
        with one_thread():
            rule: DecisionRule = import_module(f"{__name__}.{self.module or self.name}").fit(problem)
        return rule


MITIGATIONS = {
    mitigation.name: mitigation
    for mitigation in (
        Mitigation("auto", post_processes=True, guides_picks=True, module="thresholds"),
        Mitigation("none", enforces_goal=False),
        Mitigation("reweighing", _BY_LABEL, lambda learner: learner.takes_weights, _WEIGHTS, weighs_rows=True),
        Mitigation("penalty", accepts=lambda learner: learner.is_linear, requirement="trains its own logistic model"),
        Mitigation(
            "reductions",
            (*_BY_LABEL, "false_positive_rate", "error_rate"),
            lambda learner: learner.takes_weights,
            _WEIGHTS,
        ),
        Mitigation(
            "adversarial",
            _BY_LABEL,
            lambda learner: learner.hidden_layers is not None,
            "trains its own logistic or mlp model",
            needs_torch=True,
        ),
        Mitigation("thresholds", post_processes=True),
    )
}
METHODS = tuple(name for name, mitigation in MITIGATIONS.items() if mitigation.enforces_goal and not mitigation.module)
