"""An audit's checks: each figure against its limit, what the interval says, and what would settle it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Literal

from fairloop.analysis.coverage import Coverage
from fairloop.evidence import verdict
from fairloop.evidence.assessment import compare_groups
from fairloop.evidence.forecast import Stage, size_to_decide
from fairloop.evidence.measurement import Comparison
from fairloop.fairness.count_table import CountTable
from fairloop.fairness.figures import counts_for
from fairloop.fairness.goal import Goal
from fairloop.fairness.intervals import Estimate, Z

Result = Literal["pass", "fail", "undecided"]
PASS: Result = "pass"
FAIL: Result = "fail"
UNDECIDED: Result = "undecided"
RESULTS: Mapping[verdict.Outcome, Result] = {verdict.MET: PASS, verdict.NOT_MET: FAIL, verdict.UNSURE: UNDECIDED}
_MAX_GROWTH = 20  # a forecast of more times the rows than this helps nobody
_MANY_GROUPS = 30


class Check(Estimate):
    """One figure against its limit. `within_limit` is for the figure as observed, and `result` for its interval."""

    columns: list[str]
    measure: str
    metric: str
    limit: float
    direction: Literal["under", "over"]
    within_limit: bool | None
    result: Result
    certain: bool  # it is decided, and no group is left out
    left_out: list[str]
    rows_to_decide: int | None  # about how many rows in all, or labeled ones, would decide it
    reason: str


@dataclass(frozen=True, eq=False)
class Checker:
    """Checks one set of groups. Each goal has one limit: its `min_ratio`, or else its `max_gap`."""

    columns: list[str]
    decided: CountTable
    labeled: CountTable
    coverage: Coverage
    against_labels: str | None  # why no check that needs labels may pass

    def check(self, goal: Goal) -> Check:
        found, is_ratio = self._compare(goal), goal.min_ratio is not None
        judged = verdict.fairness_checks(found, goal)[-1]
        value, interval = (
            (found["ratio"], found["ratio_interval"]) if is_ratio else (found["partial_gap"], found["interval"])
        )
        limit = goal.max_gap if goal.min_ratio is None else goal.min_ratio
        result, rows = RESULTS[judged.outcome], None
        objection = self.coverage.objection or (self.against_labels if goal.needs_labels else None)
        if value is None or interval is None or (found["undefined"] and result != FAIL):
            why = found["undefined"][0] if found["undefined"] else "It needs two known groups to compare."
            result, reason = UNDECIDED, why if found["gap"] is None else "A ratio needs a rate above zero."
        elif objection and result != FAIL:
            result, reason = UNDECIDED, objection
        elif result == UNDECIDED:
            rows, reason = self._forecast(goal)
            reason += f" These rows show only that it is {_bound(interval, upper=not is_ratio)}."
        else:
            reason = f"It is {_bound(interval, upper=is_ratio == (result == FAIL))}, against a limit of {limit:g}."
        ratio = f"{goal.metric}_ratio" if goal.needs_labels else "impact_ratio"
        observed = judged._replace(low=judged.value, high=judged.value)
        return {
            "columns": self.columns,
            "measure": ratio if is_ratio else goal.metric,
            "metric": goal.metric,
            "value": value,
            "interval": interval,
            "limit": limit,
            "direction": "over" if is_ratio else "under",
            "within_limit": None if value is None else observed.outcome == verdict.MET,
            "result": result,
            "certain": result != UNDECIDED and not self.coverage.left_out,
            "left_out": self.coverage.left_out,
            "rows_to_decide": rows,
            "reason": reason,
        }

    def _compare(self, goal: Goal, growth: float = 1) -> Comparison:
        decided, labeled = (_grown(table, growth) for table in (self.decided, self.labeled))
        return compare_groups(decided, labeled, [self.coverage.family], goal)

    def _forecast(self, goal: Goal) -> tuple[int | None, str]:
        if (groups := len(self.coverage.family.names)) > _MANY_GROUPS:
            return None, f"The rows are spread over {groups:,} groups. Merge some, or put numbers into bands."
        size = int(counts_for(goal.metric, self.decided, self.labeled).labeled.sum())

        def checks_at(rows: float, _z: float) -> Sequence[verdict.Check]:
            return verdict.fairness_checks(self._compare(goal, rows / size), goal)[-1:]

        unit = "labeled rows" if goal.needs_labels else "rows"
        if (rows := size_to_decide(checks_at, size, [Stage(size, _MAX_GROWTH * size, lambda _: Z)])) is None:
            return None, f"Even {_MAX_GROWTH} times the {unit} are unlikely to settle it."
        rows = -(-rows // (step := 10 ** max(len(str(rows)) - 2, 0))) * step
        return rows, f"About {rows:,} {unit} in all would have an even chance of settling it."


def _bound(interval: list[float], *, upper: bool) -> str:
    return f"at most {interval[1]:.3f}" if upper else f"at least {interval[0]:.3f}"


def _grown(table: CountTable, growth: float) -> CountTable:
    counts, squares, unanswered = (part * growth for part in (table.counts, table.squares, table.unanswered))
    return replace(table, counts=counts, squares=squares, unanswered=unanswered)


def check_title(check: Check) -> str:
    """As in "the equal opportunity gap by sex and age"."""
    name = check["measure"].replace("_", " ") + " gap" * (check["direction"] == "under")
    return f"the {name} by {' and '.join(check['columns'])}"


def deciding_check(checks: Sequence[Check]) -> Check:
    """The check that gives the audit its verdict: the first that fails, or else the hardest to settle."""
    return min(
        checks, key=lambda check: ((FAIL, UNDECIDED, PASS).index(check["result"]), -(check["rows_to_decide"] or inf))
    )
