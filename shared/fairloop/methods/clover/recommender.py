"""A trained recommender: it adapts to a new user's few ratings, recommends, and chooses what to ask."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypedDict

import msgspec
import numpy as np
import pyarrow as pa

from fairloop.arrays import Array
from fairloop.errors import InputError, listing, unknown
from fairloop.methods.clover.fields import Field, encode
from fairloop.methods.clover.network import Network, forward
from fairloop.methods.clover.questions import question_scores
from fairloop.methods.clover.ratings import column_of, rating_values, times_of
from fairloop.methods.clover.settings import Settings
from fairloop.methods.clover.tasks import Rated
from fairloop.pytorch import Tensor, load_weights, save_weights, torch
from fairloop.tables.read import read_table
from fairloop.tables.text import fold, id_text, key, texts

_KIND = "clover"
_ITEMS_AT_ONCE = 2048  # so that a layer's outputs stay in the processor's cache
_WELL_KNOWN = 200  # a question about an item that the user has never met brings no answer


Profile = Mapping[str, object]  # a row of the user's own table


class Recommendation(TypedDict):
    item: str
    rating: float  # the predicted one, on the scale
    expected: float


class Description(msgspec.Struct, frozen=True):
    """What a recommender holds besides its weights."""

    settings: Settings
    user_columns: list[str]
    user_fields: list[Field]
    item_fields: list[Field]
    item_ids: list[str]
    scale: list[float]
    strategy: str  # the way to choose questions


@dataclass(frozen=True)
class Recommender:
    """A trained recommender, from `train` or `Recommender.load`. It adapts to each user's ratings as it is called.

    Example:
        >>> from fairloop.methods import clover
        >>> users = [{"user_id": user, "sex": "FM"[user % 2]} for user in range(40)]
        >>> items = [{"item_id": item} for item in "abcdef"]
        >>> ratings = [user | item | {"rating": 1 + at % 5} for user in users for at, item in enumerate(items)]
        >>> quick = {"query_size": 2, "epochs": 1, "baselines": False, "questions": ()}
        >>> clover.train(ratings, users, items, sensitive="sex", **quick).model.save("model.safetensors")
        >>> model = clover.Recommender.load("model.safetensors")
        >>> rated, profile = model.read_users(ratings[:4])["0"]
        >>> sorted(line["item"] for line in model.recommend(rated, profile))
        ['e', 'f']
        >>> list(model.predict(rated, ["e"])[0])
        ['item', 'rating', 'expected']
        >>> model.ask(rated, skip=["e"])
        ['f']
    """

    network: Network
    reputations: Tensor
    about: Description

    def predict(
        self, ratings: Mapping[Any, Any], items: Iterable[Any], profile: Profile | None = None
    ) -> list[Recommendation]:
        """Give a user's predicted and expected rating of each item.

        Args:
            ratings: One user's ratings by item id, oldest first.
            items: Item ids.
            profile: Any of that user's columns; the sensitive one is not needed.
        """
        places = self._places(items)
        if not len(places):
            return []
        return self._recommendations(places, self._logits(ratings, profile, self._embedded(places)))

    def recommend(
        self, ratings: Mapping[Any, Any], profile: Profile | None = None, count: int = 10
    ) -> list[Recommendation]:
        """Give the unrated items of highest expected rating, best first.

        Args:
            ratings: One user's ratings by item id, oldest first.
            profile: Any of that user's columns; the sensitive one is not needed.
            count: How many to give.
        """
        places = self._without(np.arange(len(self.about.item_ids)), _mapping(ratings))
        logits = self._logits(ratings, profile, self._catalogue)
        best = places[_highest(self._expected(logits)[places], count)]
        return self._recommendations(best, logits[best])

    def ask(
        self,
        ratings: Mapping[Any, Any],
        profile: Profile | None = None,
        count: int = 5,
        *,
        strategy: str | None = None,
        skip: Iterable[Any] = (),
        seed: int = 0,
    ) -> list[str]:
        """Give the ids of well-known items to ask a user about next.

        Args:
            ratings: One user's ratings by item id, oldest first.
            profile: Any of that user's columns; the sensitive one is not needed.
            count: How many to give.
            strategy: "random", "popular", "entropy" or "gradient"; else the one that did best in training.
            skip: Items that the user could not rate.
            seed: Seed of the "random" strategy.
        """
        places = self._without(self._by_popularity, [*_mapping(ratings), *skip])[: max(_checked(count), _WELL_KNOWN)]
        if not len(places):
            return []
        user = self._profile(profile), self._support(ratings)
        values = question_scores(
            strategy or self.about.strategy, self.network, *user, self._rated(places), np.random.default_rng(seed)
        )
        return [self.about.item_ids[place] for place in places[_highest(values[0].numpy(), count)]]

    def read_users(self, ratings: Any = None, users: Any = None) -> dict[str, tuple[dict[str, float], Profile]]:
        """Give each user's ratings and profile, by user id, from tables like those trained on.

        Args:
            ratings: A table of ratings. Without user ids, they are one user's.
            users: A table of profiles.
        """
        settings, found = self.about.settings, dict[str, tuple[dict[str, float], Profile]]()
        if users is not None:
            table = read_table(users)
            ids = texts(column_of(table, settings.user_column, "user_column", "users")).to_pylist()
            known = table.select(
                [name for name in table.column_names if fold(name) in map(fold, self.about.user_columns)]
            )
            found = {user: ({}, profile) for user, profile in zip(ids, known.to_pylist(), strict=True)}
        if ratings is not None:
            log = read_table(ratings)
            if len(found) > 1 or fold(settings.user_column) in map(fold, log.column_names):
                ids = texts(column_of(log, settings.user_column, "user_column", "ratings")).to_pylist()
            else:
                ids = [next(iter(found), "")] * log.num_rows
            items = texts(column_of(log, settings.item_column, "item_column", "ratings")).to_pylist()
            values = rating_values(log, settings)
            timed = fold(settings.time_column or "") in map(fold, log.column_names)
            times = times_of(log, settings if timed else replace(settings, time_column=None))
            for row in np.argsort(times, kind="stable").tolist():
                own = found.setdefault(ids[row], ({}, {}))[0]
                own.pop(items[row], None)
                own[items[row]] = float(values[row])
        return found

    @cached_property
    def _index(self) -> dict[str, int]:
        return {item: place for place, item in enumerate(self.about.item_ids)}

    @cached_property
    def _by_popularity(self) -> Array:
        return np.argsort(-self.reputations[:, 1].numpy(), kind="stable")

    @cached_property
    def _catalogue(self) -> Tensor:
        """Every item's embedding, which is the same for all users."""
        return self._embedded(np.arange(len(self.about.item_ids)))

    @torch.no_grad()
    def _embedded(self, places: Array) -> Tensor:
        items = torch.tensor(places)[None]
        return self.network.embed_items(items, self.reputations[items])

    def _places(self, items: Iterable[Any]) -> Array:
        ids = [id_text(item) for item in items]
        if wrong := [item for item in ids if item not in self._index]:
            raise InputError(f"The model knows no item {listing(wrong, 5)}. Leave it out, or train again with it.")
        return np.array([self._index[item] for item in ids], dtype=np.int64)

    def _without(self, places: Array, items: Iterable[Any]) -> Array:
        return np.asarray(places[~np.isin(places, self._places(items))])

    def _rated(self, places: Array) -> Rated:
        items = torch.tensor(places)[None]
        return Rated(items, self.reputations[items], torch.zeros_like(items), torch.ones(items.shape))

    def _support(self, ratings: Mapping[Any, Any]) -> Rated:
        if not _mapping(ratings):
            return replace(self._rated(np.zeros(1, dtype=np.int64)), mask=torch.zeros(1, 1))
        items, values = zip(*list(ratings.items())[-self.about.settings.most_support :], strict=True)
        levels = {key(value): level for level, value in enumerate(self.about.scale)}
        if wrong := [value for value in values if key(value) not in levels]:
            raise InputError(f"The rating {wrong[0]!r} is not on the model's scale: {', '.join(levels)}.")
        return replace(self._rated(self._places(items)), levels=torch.tensor([[levels[key(one)] for one in values]]))

    def _profile(self, profile: Profile | None) -> Tensor:
        for name in profile or {}:
            if fold(name) not in map(fold, self.about.user_columns):
                raise InputError(unknown("profile column", name, self.about.user_columns))
        return torch.tensor(
            encode(self.about.user_fields, read_table([profile]) if profile else pa.table({"": [None]}))
        )

    @torch.no_grad()
    def _logits(self, ratings: Mapping[Any, Any], profile: Profile | None, items: Tensor) -> Tensor:
        profiles = self._profile(profile)
        weights, user = self.network.adapt(profiles, self._support(ratings)), self.network.embed_users(profiles)
        return torch.cat([forward(weights, user, some).logits[0] for some in torch.split(items, _ITEMS_AT_ONCE, 1)])

    def _expected(self, logits: Tensor) -> Array:
        return np.asarray(logits.softmax(-1).numpy() @ np.array(self.about.scale))

    def _recommendations(self, places: Array, logits: Tensor) -> list[Recommendation]:
        lines = zip(places.tolist(), self.network.decide(logits).tolist(), self._expected(logits).tolist(), strict=True)
        ids, scale = self.about.item_ids, self.about.scale
        return [{"item": ids[at], "rating": scale[level], "expected": mean} for at, level, mean in lines]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file, which holds no code and no pickle.

        Args:
            path: The file to write.
        """
        save_weights(path, _KIND, self.network.state_dict() | {"reputations": self.reputations}, self.about)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Recommender":
        """Read a recommender that `save` wrote.

        Args:
            path: The file.
        """
        weights, stored = load_weights(path, _KIND, Description)
        try:
            reputations, tokens = weights.pop("reputations"), weights["item_tokens"]
            network = Network(stored.user_fields, stored.item_fields, tokens, len(stored.scale), stored.settings)
            network.load_state_dict(weights)
            return cls(network, reputations, stored)
        except (KeyError, RuntimeError, TypeError):
            raise InputError(f"{path} is damaged: its weights do not fit its settings. Train it again.") from None


def _mapping(ratings: Any) -> Mapping[Any, Any]:
    if not isinstance(ratings, Mapping):
        raise InputError("`ratings` must be a dict of item ids to ratings. `read_users` makes those from a table.")
    return ratings


def _checked(count: int) -> int:
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"`count` must be a whole number of at least 1, not {count!r}.")
    return count


def _highest(values: Array, count: int) -> Array:
    """The earlier place wins a tie."""
    least = np.partition(values, -count)[-count] if _checked(count) < len(values) else -np.inf
    high = np.flatnonzero(~(values < least))
    return np.asarray(high[np.argsort(-values[high], kind="stable")[:count]])
