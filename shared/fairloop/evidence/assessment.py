"""From a model's counts to the figures that its verdict is read from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fairloop.evidence.measurement import NO_FORECAST, Comparison, Figures, Findings, Forecast
from fairloop.evidence.tally import Tally
from fairloop.evidence.verdict import fairness_checks
from fairloop.fairness.count_table import CountTable
from fairloop.fairness.figures import counts_for, gap_figures, group_figures, impact_figures
from fairloop.fairness.goal import Goal
from fairloop.fairness.groups import Family
from fairloop.fairness.intervals import Z, shared_among


def compare_groups(
    decided: CountTable,
    labeled: CountTable,
    families: Sequence[Family],
    goal: Goal,
    z: float = Z,
    *,
    tuned: bool = False,
) -> Comparison:
    """The goal's gap and ratio, each at its worst over the families of groups.

    Args:
        decided: Counts of every row with a decision.
        labeled: Counts of the rows with a label, which may be weighted or estimated.
        families: The groups to compare, from `Groups.families`.
        goal: Names the metric.
        z: How many standard errors the intervals reach; see `fairloop.evidence.looks`.
        tuned: Whether the decisions were chosen to look fair on these very counts.

    Returns:
        The figures, from which `fairloop.evidence.verdict.fairness_verdict` reads the verdict.

    Example:
        >>> table = CountTable.of(np.array([[[600, 400], [0, 0]], [[700, 300], [0, 0]], [[5, 0], [0, 0]]]))
        >>> found = compare_groups(table, table, [Family(["f", "m"], np.array([0, 1, -1]))], Goal())
        >>> round(found["gap"], 2), round(found["ratio"], 2), found["lowest"]
        (0.1, 0.75, 'm')
    """
    families = [family for family in families if len(family.names) > 1] or families[:1]
    z, ratio_of = shared_among(z, len(families)), goal.metric if goal.min_ratio else "demographic_parity"
    gaps, ratios = [], []
    for names, codes in families:
        tables = {metric: counts_for(metric, decided, labeled).merged(codes) for metric in {goal.metric, ratio_of}}
        gaps.append(gap_figures(names, tables[goal.metric], goal.metric, z, tuned=tuned))
        ratios.append(impact_figures(names, tables[ratio_of], ratio_of, z, tuned=tuned))
    widest = max(gaps, key=lambda found: found["partial_gap"] or 0)
    undefined = [sentence for found in gaps for sentence in found["undefined"]]
    intervals = [found["interval"] or [0.0, 1.0] for found in gaps]
    values = [found["value"] for found in ratios if found["value"] is not None]
    ratio_intervals = [found["interval"] or [0.0, 1.0] for found in ratios]
    return {
        **widest,
        "gap": None if undefined else widest["gap"],
        "interval": widest["interval"] and np.max(intervals, axis=0).tolist(),
        "undefined": undefined,
        "ratio": min(values, default=None),
        "ratio_interval": np.min(ratio_intervals, axis=0).tolist() if values else None,
    }


@dataclass(frozen=True, eq=False)
class Assessment:
    """One model's counts: `decided` on all the rows that it is measured on, and `labeled` on those with labels."""

    goal: Goal
    names: list[str]
    families: list[Family]
    decided: Tally
    labeled: Tally
    tuned: bool = False

    @property
    def for_gap(self) -> Tally:
        return self.labeled if self.goal.needs_labels else self.decided

    def with_labels(self, labels: float) -> Self:
        """As it would stand with so many labels in all."""
        return replace(self, labeled=self.labeled.with_rows(labels))

    def with_gap_rows(self, rows: float) -> Self:
        """As it would stand with so many rows in the sample that the gap is measured on."""
        return self.with_labels(rows) if self.goal.needs_labels else replace(self, decided=self.decided.with_rows(rows))

    def levelled(self) -> Self:
        """As it would stand if a rule made the groups' estimates equal, and left them as uncertain as they are."""
        return replace(self, decided=self.decided.levelled, labeled=self.labeled.levelled)

    def margin_needed(self, z: float) -> float:
        """The share of the goal that the intervals take up. Beyond 1, no rule could be shown to meet it."""
        return 1 + max(check.excess for check in fairness_checks(self.levelled().comparison(z), self.goal))

    def comparison(self, z: float) -> Comparison:
        # Parity rests on the decisions alone, so its figures hold for any number of labels.
        known = {} if self.goal.needs_labels else self.decided.comparisons
        if (self.goal, z) not in known:
            decided, labeled = (
                tally.table.scaled(tally.weights) if len(self.families) > 1 else tally.table
                for tally in (self.decided, self.labeled)
            )
            known[self.goal, z] = compare_groups(decided, labeled, self.families, self.goal, z, tuned=self.tuned)
        return known[self.goal, z]

    def findings(self, z: float, gap_z: float | None = None) -> Findings:
        """With intervals that reach `z` standard errors, or for the gap and the ratio `gap_z` if that is given."""
        accuracy = self.labeled.accuracy(Z if self.goal.min_accuracy is None else z)
        decisions = self.decided.whole.counts.sum(axis=(0, 1))
        return {
            "comparison": self.comparison(gap_z or z),
            "accuracy": accuracy["value"],
            "accuracy_interval": accuracy["interval"],
            "gain": self.labeled.gain(float(decisions[1] / max(decisions.sum(), 1e-9)), self.goal, z),
        }

    def figures(self, findings: Findings | None = None, forecast: Forecast = NO_FORECAST) -> Figures:
        """The findings, by default those of one look, with each group's rates and what was measured on."""
        findings = findings or self.findings(Z)
        groups = group_figures(self.names, self.decided.table, self.labeled.table)
        accuracies = self.labeled.accuracy_by_group()
        return {
            "fairness": {
                **findings["comparison"],
                **forecast,
                "measured_on": {"source": self.for_gap.source, "rows": self.for_gap.rows},
            },
            "accuracy": findings["accuracy"],
            "accuracy_interval": findings["accuracy_interval"],
            "accuracy_measured_on": {"source": self.labeled.source, "rows": self.labeled.rows},
            "gain": findings["gain"],
            "rates": [group["rates"] | {"accuracy": own} for group, own in zip(groups, accuracies, strict=True)],
        }


def findings_in(figures: Figures) -> Findings:
    """The part of stored figures that a verdict is read from."""
    return {
        "comparison": figures["fairness"],
        "accuracy": figures["accuracy"],
        "accuracy_interval": figures["accuracy_interval"],
        "gain": figures["gain"],
    }
