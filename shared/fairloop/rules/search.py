"""Search for the weakest strength of a mitigation that is enough."""

from collections.abc import Callable
from typing import TypeVar

from fairloop.rules.problem import Assessment, Problem
from fairloop.rules.rules import DecisionRule

Rule = TypeVar("Rule", bound=DecisionRule)


def weakest_that_works(problem: Problem, at: Callable[[float], Rule], strengths: list[float], halvings: int) -> Rule:
    """Try rising strengths until one meets the aim or breaks a floor, then bisect. Returns the best rule tried."""
    tried: dict[float, tuple[Assessment, Rule]] = {}

    def assess(strength: float) -> Assessment:
        if strength not in tried:
            rule = at(strength)
            tried[strength] = problem.assess(rule.margins(problem.scorer, problem.measured.matrix)), rule
        return tried[strength][0]

    def is_enough(strength: float) -> bool:
        return not assess(strength).excess_gap or assess(strength).headroom < min(0, assess(strengths[0]).headroom)

    weak = strengths[0]
    for strong in strengths:
        if is_enough(strong):
            for _ in range(halvings if strong > weak else 0):
                middle = (weak + strong) / 2
                weak, strong = (weak, middle) if is_enough(middle) else (middle, strong)
            break
        weak = strong
    if all(assessment.excess_gap or assessment.headroom < 0 for assessment, _ in tried.values()):
        # A narrow aim may have been stepped over, so close in on the best so far.
        centre = min(tried, key=assess)
        reach = min(abs(centre - other) for other in strengths if other != centre) / 2
        for _ in range(halvings):
            centre, reach = min((centre, max(centre - reach, 0), centre + reach), key=assess), reach / 2
    return tried[min(tried, key=assess)][1]
