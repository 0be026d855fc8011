"""No mitigation: the same threshold for everyone."""

from scipy.special import logit

from fairloop.rules.problem import Problem
from fairloop.rules.rules import ARGMAX, Cutoff, DecisionRule
from fairloop.rules.solver import quota_threshold


def fit(problem: Problem) -> DecisionRule:
    goal, population = problem.goal, problem.measured
    if goal.selection_rate is None:
        return Cutoff(float(logit(goal.cutoff))) if goal.moves_threshold else ARGMAX
    shares = population.row_shares[population.groups]
    return Cutoff(quota_threshold(problem.unmitigated_margins, shares, goal.selection_rate))
