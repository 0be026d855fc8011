"""A campaign's rows as the steps need them: encoded, grouped and sampled."""

from dataclasses import replace
from functools import cached_property
from operator import call

import msgspec
import numpy as np
import pyarrow as pa

from fairloop.arrays import Array, frozen, nbytes
from fairloop.campaign.overlap import check_apart
from fairloop.campaign.plan import NO_LABEL, POOL, STREAM, Plan, make_plan
from fairloop.campaign.rows import Rows, groups_of
from fairloop.campaign.settings import Settings
from fairloop.campaign.verified import Verified, verifying_plan
from fairloop.errors import InputError, field_errors
from fairloop.evidence.design import SamplingDesign, tuning_shares
from fairloop.evidence.samples import Sample
from fairloop.fairness.groups import Family, Groups, check_comparable
from fairloop.fairness.membership import Membership
from fairloop.features.encoder import ParsedColumns
from fairloop.learners.encoded import EncodedRows
from fairloop.strategies.view import DataView, GroupedRows, StrategySettings
from fairloop.tables.names import find_column
from fairloop.tables.threads import parallel_map


class Dataset(GroupedRows):
    """Builds the parts: `features`, `membership`, the sampling `design`, the `test` table, and the strategies' `view`.

    `held_out_tables` may hold a "validation" and a "test" table. With `same_pool`, an earlier dataset that had the
    same pool and groups, its samples are kept.
    """

    def __init__(self, rows: Rows, held_out_tables: dict[str, pa.Table], same_pool: "Dataset | None" = None) -> None:
        self.rows, self.plan, self.held_out_tables = rows, rows.plan, held_out_tables
        held_out, groups = ({}, same_pool._groups) if same_pool else _encode_held_out(rows, held_out_tables)
        self._groups: Groups = groups
        self.membership: Membership = Membership(rows.groups.codes, groups.names)
        self.features: EncodedRows = EncodedRows(
            lambda: rows.matrix, self.membership, self.plan.settings.seed, self.plan.encoder.text_columns
        )
        self.test: Sample | None = same_pool.test if same_pool else held_out.get("test")
        self.design: SamplingDesign = (
            same_pool.design.with_rows(self.features, self.membership, _in_pool(rows))
            if same_pool
            else SamplingDesign(
                self.features,
                self.membership,
                in_pool=_in_pool(rows),
                # Format 1, which took only an empty cell for missing, steered by "unknown" too, and goes on so.
                known_groups=groups.known | (self.plan.missing == {""}),
                split=_tunes_on_pool(self.plan),
                tuning_shares=_tuning_shares(rows, len(groups.names)) if self.plan.mitigation.guides_picks else None,
                validation_table=held_out.get("validation"),
            )
        )
        self._converted: tuple[Settings, StrategySettings] | None = None
        self.view = DataView(
            features=self.features,
            membership=self.membership,
            design=self.design,
            n_classes=len(self.plan.classes),
            given_rows=rows.given,
            learner=self.plan.learner,
            mitigation=self.plan.mitigation,
        )

    @property
    def unknown_share(self) -> float:
        """Of the pool, whose group is not known."""
        return float(self.design.pool_sizes[~self._groups.known].sum() / self.design.pool_sizes.sum())

    @property
    def draws_evidence(self) -> bool:
        """Whether evidence is drawn in waves, where it tells most. Else it is a table, or a plain sample."""
        settings = self.plan.settings
        is_own = self.plan.mitigation.guides_picks and not (self.design.validation_table or settings.stream_rate)
        return bool(settings.prediction or is_own)

    @cached_property
    def verified(self) -> Verified | None:
        """The user's own decisions, if the campaign is to verify those."""
        settings = self.plan.settings
        return Verified.read(self.rows, settings.prediction, settings.score) if settings.prediction else None

    @cached_property
    def families(self) -> list[Family]:
        """The groups to compare, less any that only the test table has."""
        present, table = self.design.pool_sizes > 0, self.design.validation_table
        present[table.groups if table else []] = True
        return self.families_of(present)

    def families_of(self, present: Array) -> list[Family]:
        """The groups to compare, among the marked ones."""
        return self._groups.families(intersect=self.plan.settings.intersect, among=present)

    @property
    def nbytes(self) -> int:
        """About how much memory this holds beyond its `rows`."""
        return nbytes(self.view, self.test)

    def strategy_settings(self, settings: Settings) -> StrategySettings:
        """The part of the settings that strategies read, converted anew only when they change."""
        if not self._converted or self._converted[0] is not settings:
            self._converted = settings, msgspec.convert(settings, StrategySettings, from_attributes=True)
        return self._converted[1]

    def extended(self, more: pa.Table, origin: str = POOL) -> "Dataset":
        """With more rows, checked as the first were. A stream's have been checked as they were sifted."""
        if origin != STREAM:
            self.plan.encoder.check(more)
            self.plan.labels_of(more)
            for row_id, row in zip(*self.rows.check_new(more), strict=True):
                if row is not None:
                    with field_errors("id_column"):
                        raise InputError(f"The campaign already has a row with the id {row_id!r}. Ids must be unique.")
        return _checked(self.with_rows(self.rows.extended(more, origin)))

    def with_rows(self, rows: Rows) -> "Dataset":
        """For later rows of the campaign. What is known of the pool stands, unless they add to it or to the groups."""
        is_same_pool = rows.given == self.rows.given and len(rows.groups.names) == len(self.rows.groups.names)
        return Dataset(rows, self.held_out_tables, self if is_same_pool else None)


def _encode_held_out(rows: Rows, tables: dict[str, pa.Table]) -> tuple[dict[str, Sample], Groups]:
    """Each table as a sample, and all groups, since a held-out table may have more."""
    plan, groups, samples = rows.plan, rows.groups, {}
    for role, table in tables.items():
        try:
            groups = groups_of(plan, table).coded_as(groups)
            samples[role] = Sample(frozen(rows.encode(table)), groups.codes, _all_labels(plan, table))
        except InputError as error:
            with field_errors(role):
                raise InputError(f"In the {role} table: {error}") from None
    return samples, groups


def _all_labels(plan: Plan, table: pa.Table) -> Array:
    find_column(table.column_names, plan.settings.label, "label column")
    labels = plan.labels_of(table)
    if (labels == NO_LABEL).any():
        raise InputError(f"Row {np.argmin(labels) + 1} has no label. Label it or take it out.")
    return labels


def _in_pool(rows: Rows) -> Array:
    """A model that is verified has decided on the labeled rows as well, and they are seldom like the rest."""
    in_pool = np.ones(len(rows), bool) if rows.plan.settings.prediction else np.equal(rows.seed_labels, NO_LABEL)
    for chosen in rows.chosen:
        in_pool[chosen.start : chosen.stop] = False
    return in_pool


def _tuning_shares(rows: Rows, group_count: int) -> Array:
    """Of each group, the share that the default model learns from. Added rows change none, so no row changes sides."""
    first = len(rows) - sum(table.num_rows for table in rows.added)
    sizes = np.bincount(rows.groups.codes[:first][rows.seed_labels[:first] == NO_LABEL], minlength=group_count)
    settings = rows.plan.settings
    return tuning_shares(sizes, settings.budget // settings.votes, settings.goal)


def _tunes_on_pool(plan: Plan) -> bool:
    """Whether the model can learn single pool rows' groups. One threshold for each known group cannot."""
    if plan.settings.prediction or (plan.mitigation.post_processes and plan.settings.group_aware):
        return False
    return plan.settings.strategy == "auto" or plan.mitigation.enforces_goal


def plan_for(settings: Settings, table: pa.Table, held_out: dict[str, pa.Table]) -> tuple[Plan, ParsedColumns]:
    return verifying_plan(settings, table) if settings.prediction else make_plan(settings, table, [*held_out.values()])


def prepare(settings: Settings, table: pa.Table, held_out: dict[str, pa.Table]) -> Dataset:
    """Check the tables against the settings, and fix the campaign's plan."""
    if settings.prediction and held_out:
        with field_errors(role := next(iter(held_out))):
            raise InputError(
                f"A campaign with `prediction` takes no {role} table. Put labeled rows in the main table, and set "
                "`random_labels` if they are a random sample of it."
            )
    plan, parsed = plan_for(settings, table, held_out)
    pieces: dict[str, pa.Table] = {}
    rows = Rows(plan, table, lambda: plan.encoder.transform(table, parsed, pieces), pieces, parsed)
    parallel_map(call, [rows.check_ids, lambda: rows.groups, lambda: rows.seed_labels], 3 * len(rows))
    if plan.mitigation.guides_picks and _refusal(rows):
        rows.plan = replace(plan, settings=plan.settings.without_auto_model())
    data = _checked(Dataset(rows, held_out))
    for role, held in held_out.items():
        sample = data.test if role == "test" else data.design.validation_table
        assert sample is not None
        check_apart(data.rows, role, held, sample)
    if (rows.seed_labels != NO_LABEL).all():
        command = "audit" if settings.prediction else "simulate"
        with field_errors("label"):
            raise InputError(
                f"Every row already has a label in {plan.settings.label!r}, so there is nothing to ask for. "
                f"Leave the label empty in the rows to choose from, or try `fairloop {command}`."
            )
    return data


def _refusal(rows: Rows) -> str | None:
    plan = rows.plan
    groups = sum(len(family.names) for family in rows.groups.families(intersect=plan.settings.intersect))
    return plan.mitigation.refusal(plan.settings.goal, plan.learner, groups, len(plan.classes))


def _checked(data: Dataset) -> Dataset:
    # Should added rows bring the default rule too many groups, it evens out the largest.
    if not data.plan.mitigation.guides_picks and (why := _refusal(data.rows)):
        with field_errors("mitigation"):
            raise InputError(why)
    check_comparable(data.rows.groups)
    _ = data.verified  # so that bad decisions are refused now
    return data
