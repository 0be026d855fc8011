"""Ways to make a model fair from the labels at hand. Each is tuned on the population, and decides without chance."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from fairloop.arrays import one_thread

if TYPE_CHECKING:
    from fairloop.rules.problem import Problem
    from fairloop.rules.rules import Rule

METHODS = ("reweighing", "penalty", "reductions", "adversarial", "thresholds")
MAX_GROUPS = 50

_METRICS = {
    "reweighing": ("demographic_parity", "equal_opportunity", "equalized_odds"),
    "reductions": ("demographic_parity", "equal_opportunity", "equalized_odds", "error_rate"),
    "adversarial": ("demographic_parity", "equal_opportunity", "equalized_odds"),
}
_LEARNERS = {"penalty": ("logistic",), "adversarial": ("logistic", "mlp")}


def refusal(method: str, metric: str, learner: Any, groups: int) -> str | None:
    """Why the method cannot do this job, with the remedy; None if it can."""
    if groups > MAX_GROUPS:
        return f"A mitigation evens out at most {MAX_GROUPS} groups, not {groups:,}. Use fewer or coarser columns."
    if metric not in _METRICS.get(method, (metric,)):
        return f"`{method}` works on {', '.join(_METRICS[method])}. For {metric}, use `thresholds` or `penalty`."
    if method in _LEARNERS and not (isinstance(learner, str) and learner in _LEARNERS[method]):
        return f"`{method}` trains its own {' or '.join(_LEARNERS[method])} model. With this learner, use `thresholds`."
    if method in ("reweighing", "reductions") and not _takes_weights(learner):
        return f"`{method}` needs a learner whose `fit` takes `sample_weight`. With this one, use `thresholds`."
    if method == "adversarial" and not find_spec("torch"):
        return '`adversarial` needs PyTorch. In a clone of Fairloop, run: pip install ".[torch]"'
    return None


def _takes_weights(learner: Any) -> bool:
    from sklearn.utils.validation import has_fit_parameter

    from fairloop.learners.estimators import named_estimator

    return bool(has_fit_parameter(named_estimator(learner) if isinstance(learner, str) else learner, "sample_weight"))


def preload(method: str) -> None:
    """Import what the method needs, so that a timing does not count it."""
    import_module(f"{__name__}.{method}")
    if method == "adversarial":
        import_module("fairloop.methods.pytorch").torch.optim.Adam([{"params": []}])  # loads much of PyTorch


def mitigate(method: str, problem: "Problem") -> "Rule":
    with one_thread():
        rule: Rule = import_module(f"{__name__}.{method}").fit(problem)
    return rule
