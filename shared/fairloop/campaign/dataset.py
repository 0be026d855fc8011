"""A campaign's rows as the steps need them: encoded, grouped and sampled."""

from functools import cached_property
from importlib import import_module
from operator import call
from typing import Any

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array, Matrix, dense, many_rows, take_rows, take_unchecked
from fairloop.campaign.plan import NO_LABEL, POOL, STREAM, make_plan
from fairloop.campaign.rows import Rows, groups_of
from fairloop.campaign.settings import Settings
from fairloop.errors import InputError, field_errors
from fairloop.evidence.samples import PoolSample, Sample
from fairloop.evidence.uses import VALIDATION
from fairloop.fairness.groups import check_comparable
from fairloop.learners.base import Predictor, fit_learner
from fairloop.learners.factored import Factored, factored
from fairloop.learners.logistic import Logistic
from fairloop.tables.names import find_column
from fairloop.tables.text import fold, plain, texts
from fairloop.tables.threads import parallel_map

MIN_STEERING_ROWS = 10  # a smaller group is reported, but its noise does not steer
_COMPARED_ROWS = 200
_POPULATION_ROWS = 200_000
_OF_THE_POOL = ("pool_sizes", "steering", "_pool_parts", "population", "guide", "_surveys", "_counted")


class Dataset:
    def __init__(self, rows: Rows, held_out: dict[str, pa.Table]) -> None:
        """`held_out` may hold a "validation" and a "test" table."""
        self.rows = rows
        self.plan = rows.plan
        self.held_out_tables = held_out
        self._blocks: dict[int, Matrix] = {}
        self.memo: dict[str, Any] = {}  # strategies' caches, which must not change any result
        self._factored: dict[int | None, Matrix] = {}
        self._surveys: dict[int, Array] = {}
        self._counted: tuple[Predictor | None, Array] = None, np.zeros(0)
        known = rows.groups
        self.groups = known.codes
        self.held_out: dict[str, Sample] = {}
        for role, table in held_out.items():
            try:
                known = groups_of(self.plan, table).coded_as(known)
                self.held_out[role] = Sample(self.plan.encoder.transform(table), known.codes, self._all_labels(table))
            except InputError as error:
                with field_errors(role):
                    raise InputError(f"In the {role} table: {error}") from None
        self.group_names = known.names

    def _all_labels(self, table: pa.Table) -> Array:
        find_column(table.column_names, self.plan.settings.label, "label column")
        labels = self.plan.labels_of(table)
        if (labels == NO_LABEL).any():
            raise InputError(f"Row {np.argmin(labels) + 1} has no label. Label it or take it out.")
        return labels

    @property
    def matrix(self) -> Matrix:
        return self.rows.matrix

    @cached_property
    def members(self) -> list[Array]:
        """The rows of each group."""
        order = np.argsort(self.groups.astype(np.int16), kind="stable")
        return np.split(order, np.bincount(self.groups, minlength=len(self.group_names)).cumsum()[:-1])

    def block(self, group: int) -> Matrix:
        if group not in self._blocks:
            self._blocks[group] = many_rows(self.matrix, self.members[group])
        return self._blocks[group]

    def for_linear(self, group: int | None = None) -> Matrix:
        """All rows or a group's, in the form that a linear model scores fastest."""
        if group not in self._factored:
            if group is None:
                self._factored[group] = factored(self.matrix)
            elif isinstance(whole := self.for_linear(), Factored):
                self._factored[group] = whole[self.members[group]]
            else:
                self._factored[group] = self.block(group)
        return self._factored[group]

    @cached_property
    def priority(self) -> Array:
        """A random number for each row, which breaks ties and orders samples. Added rows change none."""
        return np.random.default_rng([self.plan.settings.seed, 0, 4]).random(len(self.rows))

    @cached_property
    def in_pool(self) -> Array:
        """The rows that came without a label. They stand for the people whom the model will judge."""
        in_pool = np.asarray(self.rows.seed_labels == NO_LABEL)
        for chosen in self.rows.chosen:
            in_pool[chosen.start : chosen.stop] = False
        return in_pool

    @cached_property
    def pool_sizes(self) -> Array:
        return np.bincount(self.groups[self.in_pool], minlength=len(self.group_names))

    @cached_property
    def steering(self) -> Array:
        return np.asarray(self.pool_sizes >= MIN_STEERING_ROWS)

    def _random_members(self, most: int) -> list[Array]:
        """Each group's first pool rows in order of priority."""
        firsts = []
        for members in self.members:
            pool = members[take_unchecked(self.in_pool, members)]
            if len(pool) > most:
                pool = pool[np.argpartition(take_unchecked(self.priority, pool), most)[:most]]
            firsts.append(pool)
        return firsts

    @cached_property
    def _pool_parts(self) -> tuple[list[Array], list[Array]]:
        """Each group's rows for the population and for the guide."""
        most = max(1_000, _POPULATION_ROWS // max(1, int(np.count_nonzero(self.pool_sizes))))
        members, settings = self._random_members(most), self.plan.settings
        is_shaped = settings.strategy == "auto" or settings.mitigation != "none"
        if not is_shaped or (settings.mitigation == "thresholds" and settings.group_aware):  # one number a group
            return members, members
        # In order of priority, so that the split is random, and a small group is split evenly too.
        ordered = [rows[np.argsort(self.priority[rows])] for rows in members]
        return [rows[::2] for rows in ordered], [rows[1::2] for rows in ordered]

    @cached_property
    def population(self) -> PoolSample:
        """The pool rows that a gap is measured on."""
        return PoolSample.of(self.matrix, self._pool_parts[0], self.pool_sizes)

    @cached_property
    def guide(self) -> PoolSample:
        """The other pool rows, which show how to narrow it.

        A model that is shaped on some rows can learn which of them are in which group, and then looks
        fairer on them than it is.
        """
        return PoolSample.of(self.matrix, self._pool_parts[1], self.pool_sizes)

    @property
    def is_mostly_measured(self) -> bool:
        """If so, scoring all rows is the quicker way to the population's scores, since the pickers share the work."""
        return 3 * len(self.population.rows) > len(self.rows)

    def pool_counts(self, model: Predictor) -> Array:
        """The model's table of counts on the population, in which every label reads as 0."""
        if self._counted[0] is not model:
            pool = self.population
            if not isinstance(model, Logistic):
                decided = model.predict(pool.matrix)
            elif self.is_mostly_measured:
                decided = take_unchecked(model.predict(self.for_linear()), pool.rows)
            else:
                decided = model.predict(pool.for_linear)
            counts = pool.count(decided == 1)
            self._counted = model, np.stack([counts, 0 * counts], axis=1)
        return self._counted[1]

    def survey(self, size: int) -> Array:
        """A random sample of the pool; a larger one extends it.

        Groups get rows by the square root of their size, so that small ones are covered.
        """
        if size not in self._surveys:
            drawn = [rows[np.argsort(self.priority[rows], kind="stable")] for rows in self._random_members(size)]
            turns = [
                (np.arange(len(rows)) + 0.5) / np.sqrt(max(1, whole))
                for rows, whole in zip(drawn, self.pool_sizes, strict=True)
            ]
            self._surveys[size] = np.concatenate(drawn)[np.argsort(np.concatenate(turns), kind="stable")[:size]]
        return self._surveys[size]

    def fit(self, rows: Array, labels: Array, start: Predictor | None = None, seed: int | None = None) -> Predictor:
        """Fit the campaign's learner on some rows; `start` only saves time."""
        settings = self.plan.settings
        options: dict[str, Any] = {"classes": len(self.plan.classes), "seed": settings.seed if seed is None else seed}
        if isinstance(settings.learner, str) and settings.learner == "cfa":
            learner = import_module("fairloop.methods.cfa.learner")  # by name: the core imports no PyTorch
            options |= {"encoder": self.plan.encoder, "epsilon": settings.epsilon}
            robust: Predictor = learner.fit(self.matrix, rows, labels, **options)
            return robust
        return fit_learner(settings.learner, self.matrix, rows, labels, start=start, **options)

    def validation(self, labels: Array, use: Array) -> Sample:
        """The validation table or, with none, the rows that were bought as a random sample."""
        if "validation" in self.held_out:
            return self.held_out["validation"]
        rows = (use == VALIDATION).nonzero()[0]
        return Sample(take_rows(self.matrix, rows, self.matrix.dtype), self.groups[rows], labels[rows])

    def validation_weights(self, rows: Array) -> Array:
        """The groups' sizes in the population that a validation sample with so many `rows` of each stands for."""
        return rows if "validation" in self.held_out else self.pool_sizes

    @cached_property
    def _projection(self) -> Array:
        return np.random.default_rng(0).random(self.plan.encoder.width)

    @cached_property
    def _sparse_fingerprints(self) -> Array:
        return np.asarray(self.matrix @ self._projection)

    def fingerprints(self, rows: Array) -> Array:
        """A number that is equal for rows with equal features."""
        if isinstance(self.matrix, np.ndarray):
            return np.asarray((np.ascontiguousarray(self.matrix[rows]) * self._projection).sum(axis=1))
        return np.asarray(self._sparse_fingerprints[rows])

    def extended(self, more: pa.Table, origin: str = POOL) -> "Dataset":
        """With more rows, checked as the first were. A stream's have been checked as they were sifted."""
        if origin != STREAM:
            self.plan.encoder.transform(more)
            self.plan.labels_of(more)
            for row_id, row in zip(*self.rows.check_new(more), strict=True):
                if row is not None:
                    with field_errors("id_column"):
                        raise InputError(f"The campaign already has a row with the id {row_id!r}. Ids must be unique.")
        return _checked(self.with_rows(self.rows.extended(more, origin)))

    def with_rows(self, rows: Rows) -> "Dataset":
        """For later rows of the campaign. What is known of the pool stands, unless they add to it or to the groups."""
        if rows.given != self.rows.given or len(rows.groups.names) != len(self.rows.groups.names):
            return Dataset(rows, self.held_out_tables)
        data = Dataset(rows, {})
        kept = ("held_out", "held_out_tables", "group_names", *_OF_THE_POOL)
        vars(data).update({name: value for name, value in vars(self).items() if name in kept})
        return data


def prepare(settings: Settings, table: pa.Table, held_out: dict[str, pa.Table]) -> Dataset:
    """Check the tables against the settings, and fix the campaign's plan."""
    plan, parsed = make_plan(settings, table, list(held_out.values()))
    rows = Rows(plan, table, lambda: plan.encoder.transform(table, parsed))
    parallel_map(call, [rows.check_ids, lambda: rows.groups, lambda: rows.seed_labels], 3 * len(rows))
    data = _checked(Dataset(rows, held_out))
    for role, held in held_out.items():
        _check_apart(data.rows, role, held)
    if not data.in_pool.any():
        with field_errors("label"):
            raise InputError(
                f"Every row already has a label in {plan.settings.label!r}, so there is nothing to ask for. "
                "Leave the label empty in the rows to choose from, or try `fairloop simulate`."
            )
    return data


def _check_apart(rows: Rows, role: str, held: pa.Table) -> None:
    """Rows that are measured on must not be trained on."""
    id_column = rows.plan.settings.id_column
    if not id_column or fold(id_column) not in map(fold, held.column_names):
        return
    ids = texts(plain(held[find_column(held.column_names, id_column)])).to_pylist()
    places = [(place, row) for place, row in enumerate(rows.locate(ids)) if row is not None][:_COMPARED_ROWS]
    if not places:
        return
    # Two files may each number their own rows, so an id alone does not show that a row is the same.
    ours = dense(rows.plan.encoder.transform(rows.table.take([row for _, row in places])))
    theirs = dense(rows.plan.encoder.transform(held.take([place for place, _ in places])))
    same = np.flatnonzero((ours == theirs).all(axis=1))
    if 2 * len(same) > len(places):
        with field_errors(role):
            raise InputError(
                f"In the {role} table: the row with id {ids[places[same[0]][0]]!r} is also in the main table, so the "
                "model would be measured on rows that it has seen. Keep each row in one table only."
            )


def _checked(data: Dataset) -> Dataset:
    if data.plan.settings.mitigation != "none":
        from fairloop.campaign.mitigated import check_mitigation

        check_mitigation(data)
    check_comparable(data.rows.groups)
    return data
