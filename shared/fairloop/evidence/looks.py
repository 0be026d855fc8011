"""How many standard errors an interval must reach, so that looking often does not make "met" easy.

Half of the 5% chance of a false "met" goes to one planned look, when the budget is spent. The other half covers all
other looks together, however many.
"""

import math

from fairloop.fairness.intervals import ALPHA, critical_value

TIGHTEST_AT = 500  # labels


def planned_look(number: int = 1) -> float:
    """The critical value for a look whose time was fixed beforehand; each new plan gets less of the chance.

    >>> round(planned_look(), 2), round(planned_look(2), 2)
    (1.96, 2.5)
    """
    return critical_value(ALPHA / number**2)


def any_look(labels: float) -> float:
    """The critical value that holds at all sample sizes at once.

    It is the normal-mixture boundary of Robbins (1970), as in Waudby-Smith et al., "Time-uniform central limit theory
    and asymptotic confidence sequences" (2024).

    >>> round(any_look(500), 2)
    3.04
    """
    information = 8 * max(labels, 10) / TIGHTEST_AT
    return math.sqrt(2 * (1 + 1 / information) * math.log1p(math.sqrt(1 + information) / ALPHA))
