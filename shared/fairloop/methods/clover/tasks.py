"""Users as learning tasks: ratings to adapt on, and ratings to predict."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array
from fairloop.errors import InputError
from fairloop.methods.clover.fields import Field, encode, fit_fields
from fairloop.methods.clover.ratings import Ratings
from fairloop.methods.clover.settings import Settings
from fairloop.pytorch import Tensor, choose_device, torch
from fairloop.tables.text import fold

MIN_USERS = 20
_PRIOR_RATINGS = 5.0  # a mean of few ratings is pulled towards the mean of all
_BATCHES_SORTED_TOGETHER = 6
_USERS_SCORED_TOGETHER = 64


@dataclass(frozen=True)
class Rated:
    """Ratings by [user, place], padded where `mask` is 0."""

    items: Tensor
    reputation: Tensor
    levels: Tensor
    mask: Tensor

    def only(self, mask: Tensor) -> "Rated":
        """The ratings under `mask`, moved to the front."""
        width = max(1, int(mask.sum(1).max()))
        places = torch.argsort(-mask, dim=1, stable=True)[:, :width]
        users = torch.arange(len(mask), device=mask.device)[:, None]
        return Rated(*(part[users, places] for part in (self.items, self.reputation, self.levels, mask)))


@dataclass(frozen=True)
class Tasks:
    users: Array
    profiles: Tensor
    groups: Tensor
    support: Rated
    query: Rated


@dataclass(frozen=True)
class Split:
    training: Array
    validation: Array
    test: Array


def split_users(ratings: Ratings, settings: Settings) -> Split:
    """70, 10 and 20% of each group, among users with something to adapt on."""
    usable = np.flatnonzero(ratings.counts > settings.query_size)
    if len(usable) < MIN_USERS:
        raise InputError(
            f"Training needs {MIN_USERS} users with more than {settings.query_size} ratings, and there are "
            f"{len(usable)}. Add ratings, or lower `query_size`."
        )
    shuffled = np.random.default_rng([settings.seed, 0]).permutation(usable)
    by_group = shuffled[np.argsort(ratings.groups.codes[shuffled], kind="stable")]
    parts = np.array([0, 0, 2, 0, 1, 0, 0, 2, 0, 0])[np.arange(len(by_group)) % 10]
    return Split(*(np.sort(by_group[parts == part]) for part in range(3)))


def _reputation(total: Array, count: Array) -> Array:
    return np.column_stack([2 * total / (count + _PRIOR_RATINGS), np.log1p(count) / 2 - 1]).astype(np.float32)


class Problem:
    """The ratings, encoded by what the training users alone show."""

    def __init__(self, ratings: Ratings, split: Split, settings: Settings) -> None:
        self.ratings, self.split, self.settings = ratings, split, settings
        self.device = choose_device(settings.device)
        hidden = [settings.user_column, settings.sensitive]
        self.user_fields, left_out = self._fields(ratings.users.take(split.training), hidden)
        self.item_fields, more = self._fields(ratings.items, [settings.item_column])
        self.left_out = left_out | more
        if settings.reads_attribute:  # last, where the counterfactual looks for it
            self.user_fields.append(Field(settings.sensitive, [name for (name,) in ratings.groups.keys]))
        self.profiles = encode(self.user_fields, ratings.users)
        self.item_tokens = encode(self.item_fields, ratings.items)
        self._learn_reputations()

    @cached_property
    def group_tokens(self) -> Tensor:
        """With `reads_attribute`, the last field of a profile in each group."""
        members = np.unique(self.ratings.groups.codes, return_index=True)[1]
        return torch.as_tensor(self.profiles[members, -1], device=self.device)

    def _fields(self, table: pa.Table, hidden: list[str]) -> tuple[list[Field], dict[str, str]]:
        unread = {fold(name) for name in (*hidden, *self.settings.ignore)}
        fields, left_out = fit_fields(table, [n for n in table.column_names if fold(n) not in unread], self.settings)
        return fields or [Field("", [])], left_out

    def _learn_reputations(self) -> None:
        """How far above their own means the training users rated each item, and how many did."""
        ratings = self.ratings
        user = np.repeat(np.arange(len(ratings.counts)), ratings.counts)
        own = np.isin(user, self.split.training).astype(np.float64)
        values = ratings.scale[ratings.levels]
        values = (values - values[own > 0].mean()) / (values[own > 0].std() or 1)
        means = np.bincount(user, values, len(ratings.counts)) / (ratings.counts + _PRIOR_RATINGS)
        surplus = (values - means[user]) * own
        total = np.bincount(ratings.rated, surplus, len(ratings.item_ids))
        raters = np.bincount(ratings.rated, own, len(ratings.item_ids))
        self.reputations = _reputation(total, raters)
        # A training user's own rating is taken out, or the input would hold the answer.
        self._seen_by_rater = _reputation(total[ratings.rated] - surplus, raters[ratings.rated] - own)

    def _rated(self, rows: list[Array]) -> Rated:
        lengths = np.array([len(each) for each in rows])
        mask = np.arange(max(1, lengths.max())) < lengths[:, None]
        padded = np.zeros(mask.shape, dtype=np.int64)
        padded[mask] = np.concatenate(rows)
        parts = self.ratings.rated[padded], self._seen_by_rater[padded], self.ratings.levels[padded]
        return Rated(*(torch.as_tensor(part, device=self.device) for part in (*parts, mask.astype(np.float32))))

    def history(self, user: int) -> Array:
        start, end = self.ratings.starts[user : user + 2]
        return np.arange(max(start, end - self.settings.query_size - self.settings.most_support), end)

    def _tasks(self, users: Array, rows: list[Array]) -> Tasks:
        size = self.settings.query_size
        return Tasks(
            users,
            torch.as_tensor(self.profiles[users], device=self.device),
            torch.as_tensor(self.ratings.groups.codes[users], dtype=torch.long, device=self.device),
            self._rated([each[:-size] for each in rows]),
            self._rated([each[-size:] for each in rows]),
        )

    def batches(self, users: Array) -> Iterator[Tasks]:
        """The users in batches of like length, each with its last ratings as the query."""
        ordered = users[np.argsort(self.ratings.counts[users], kind="stable")]
        for start in range(0, len(ordered), _USERS_SCORED_TOGETHER):
            some = ordered[start : start + _USERS_SCORED_TOGETHER]
            yield self._tasks(some, [self.history(user) for user in some])

    def epoch(self, random: np.random.Generator) -> Iterator[Tasks]:
        """Every training user once, shuffled. Users of like length share a batch, to spare padding."""
        users, size = random.permutation(self.split.training), self.settings.batch_size
        rows = [self._redrawn(user, random) if self.settings.resample else self.history(user) for user in users]
        lengths = np.array([len(each) for each in rows])
        order = np.lexsort((lengths, np.arange(len(users)) // (size * _BATCHES_SORTED_TOGETHER)))
        for start in random.permutation(np.arange(0, len(users), size)):
            some = order[start : start + size]
            yield self._tasks(users[some], [rows[place] for place in some])

    def _redrawn(self, user: int, random: np.random.Generator) -> Array:
        """Any ratings as the query, and any number of the rest as support: new users bring few."""
        start, end = self.ratings.starts[user : user + 2]
        size = random.integers(self.settings.query_size + 1, len(self.history(user)) + 1)
        return np.asarray(start + random.choice(end - start, size, replace=False))
