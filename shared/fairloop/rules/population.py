"""The rows that a rule is set on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairloop.arrays import Array, Matrix, take_unchecked
from fairloop.fairness.goal import MAX_ENFORCED_GROUPS, MIN_STEERING_ROWS, Goal
from fairloop.fairness.groups import Family


@dataclass(frozen=True)
class Population:
    """Rows that stand for the people whom the model will judge."""

    matrix: Matrix
    groups: Array
    probabilities: Array  # of a positive label: 0 or 1 where it is known
    sizes: Array  # of the groups, which the rows may be a stratified sample of
    families: Sequence[Family]
    is_labeled: bool = False

    @cached_property
    def totals(self) -> Array:
        """Expected rows by [group, label]."""
        positives = np.bincount(self.groups, self.probabilities, len(self.sizes))
        return np.column_stack([np.bincount(self.groups, minlength=len(self.sizes)) - positives, positives])

    @cached_property
    def row_shares(self) -> Array:
        """The share of the whole that one row of each group stands for."""
        return np.asarray(self.sizes / self.sizes.sum() / np.maximum(self.totals.sum(axis=1), 1))

    @cached_property
    def compared(self) -> tuple[Array, Array]:
        """The groups that the goal is enforced for: which of the rows' groups each is made of, and its family."""
        parts = np.zeros((sum(len(family.names) for family in self.families), len(self.sizes)))
        families = np.repeat(np.arange(len(self.families)), [len(family.names) for family in self.families])
        for place, family in enumerate(self.families):
            known = np.flatnonzero(family.codes >= 0)
            parts[families.searchsorted(place) + family.codes[known], known] = 1
        sizes = parts @ self.sizes
        largest = np.sort(np.argsort(-sizes, kind="stable")[:MAX_ENFORCED_GROUPS])
        kept = largest[sizes[largest] >= MIN_STEERING_ROWS]
        return parts[kept], families[kept]

    @cached_property
    def steers(self) -> Array:
        """Marks the rows' groups that are compared, and large enough to fit a model to."""
        return np.asarray(self.compared[0].any(axis=0) & (self.sizes >= MIN_STEERING_ROWS))

    def counts(self, decisions: Array) -> Array:
        """The expected table of counts. A decision may be a share of a yes."""
        rows = np.flatnonzero(decisions)
        return self.counts_of(self.expected(rows, None if decisions.dtype == bool else decisions[rows]))

    def expected(self, rows: Array, signs: Array | None = None) -> Array:
        """Of these rows, how many are expected in each [group, label]. Those with a sign of -1 are taken away."""
        groups, probabilities = take_unchecked(self.groups, rows), take_unchecked(self.probabilities, rows)
        found = np.empty((len(self.sizes), 2))
        found[:, 1] = np.bincount(groups, probabilities if signs is None else signs * probabilities, len(found))
        found[:, 0] = np.bincount(groups, signs, len(found)) - found[:, 1]
        return found

    def counts_of(self, chosen: Array) -> Array:
        """The table of counts, from the `expected` rows that get a yes."""
        counts = np.empty((*chosen.shape, 2))
        counts[..., 0], counts[..., 1] = self.totals - chosen, chosen
        return np.maximum(counts, 0, out=counts)

    def whole(self, counts: Array) -> Array:
        """Shares of the whole population, by [label, decision]."""
        return np.asarray(self.row_shares @ counts.reshape(-1, 4)).reshape(2, 2)

    def merged(self, counts: Array) -> Array:
        """The table of the `compared` groups, in shares of the whole population."""
        return np.asarray(self.compared[0] * self.row_shares @ counts.reshape(-1, 4)).reshape(-1, 2, 2)

    def excess(self, goal: Goal, counts: Array) -> float:
        """By how much these counts break the goal in their worst family."""
        merged, families = self.merged(counts) * self.sizes.sum(), self.compared[1]
        return max((goal.excess(merged, families == family) for family in np.unique(families)), default=0.0)
