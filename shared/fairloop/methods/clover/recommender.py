"""A trained recommender: it adapts to a new user's few ratings, recommends, and chooses what to ask."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array, Json
from fairloop.errors import InputError, listing, unknown
from fairloop.methods.clover.fields import Field, encode
from fairloop.methods.clover.network import Network, forward
from fairloop.methods.clover.questions import worth
from fairloop.methods.clover.ratings import column_of, rating_values, times_of
from fairloop.methods.clover.settings import Settings
from fairloop.methods.clover.tasks import Rated
from fairloop.pytorch import Tensor, load_weights, save_weights, torch
from fairloop.tables.read import read_table
from fairloop.tables.text import fold, id_text, key, texts

_KIND = "clover"
_ITEMS_AT_ONCE = 2048  # so that a layer's outputs stay in the processor's cache
_WELL_KNOWN = 200  # a question about an item that the user has never met brings no answer


@dataclass(frozen=True)
class Recommender:
    """`ratings` maps item ids to one user's ratings, oldest first; `profile` holds any of the user's columns."""

    network: Network
    user_columns: list[str]
    user_fields: list[Field]
    item_fields: list[Field]
    item_ids: list[str]
    reputations: Tensor
    scale: list[float]
    strategy: str = "popular"

    def predict(self, ratings: Mapping[Any, Any], items: Iterable[Any], profile: Json | None = None) -> list[Json]:
        """The user's predicted rating and expected rating of each item."""
        places = self._places(items)
        if not len(places):
            return []
        return self._lines(places, self._logits(ratings, profile, self._embedded(places)))

    def recommend(self, ratings: Mapping[Any, Any], profile: Json | None = None, count: int = 10) -> list[Json]:
        """The unrated items of highest expected rating."""
        places = self._without(np.arange(len(self.item_ids)), _mapping(ratings))
        logits = self._logits(ratings, profile, self._catalogue)
        best = places[_highest(self._expected(logits)[places], count)]
        return self._lines(best, logits[best])

    def ask(
        self,
        ratings: Mapping[Any, Any],
        profile: Json | None = None,
        count: int = 5,
        *,
        strategy: str | None = None,
        skip: Iterable[Any] = (),
        seed: int = 0,
    ) -> list[str]:
        """Well-known items to ask about next. `skip` lists those that the user could not rate."""
        places = self._without(self._by_fame, [*_mapping(ratings), *skip])[: max(_checked(count), _WELL_KNOWN)]
        if not len(places):
            return []
        user = self._profile(profile), self._support(ratings)
        values = worth(strategy or self.strategy, self.network, *user, self._rated(places), np.random.default_rng(seed))
        return [self.item_ids[place] for place in places[_highest(values[0].numpy(), count)]]

    def read_users(self, ratings: Any = None, users: Any = None) -> dict[str, tuple[Json, Json]]:
        """Each user's ratings and profile, from tables like those trained on. Ratings without ids are one user's."""
        settings, found = self.network.settings, dict[str, tuple[Json, Json]]()
        if users is not None:
            table = read_table(users)
            ids = texts(column_of(table, settings.user_column, "user_column", "users")).to_pylist()
            known = table.select([name for name in table.column_names if fold(name) in map(fold, self.user_columns)])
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
        return {item: place for place, item in enumerate(self.item_ids)}

    @cached_property
    def _by_fame(self) -> Array:
        return np.argsort(-self.reputations[:, 1].numpy(), kind="stable")

    @cached_property
    def _catalogue(self) -> Tensor:
        """Every item's embedding, which is the same for all users."""
        return self._embedded(np.arange(len(self.item_ids)))

    @torch.no_grad()
    def _embedded(self, places: Array) -> Tensor:
        items = torch.tensor(places)[None]
        return self.network.embed_items(items, self.reputations[items])

    def _places(self, items: Iterable[Any]) -> Array:
        ids = [id_text(item) for item in items]
        if strangers := [item for item in ids if item not in self._index]:
            raise InputError(f"The model knows no item {listing(strangers, 5)}. Leave it out, or train again with it.")
        return np.array([self._index[item] for item in ids], dtype=np.int64)

    def _without(self, places: Array, items: Iterable[Any]) -> Array:
        return np.asarray(places[~np.isin(places, self._places(items))])

    def _rated(self, places: Array) -> Rated:
        items = torch.tensor(places)[None]
        return Rated(items, self.reputations[items], torch.zeros_like(items), torch.ones(items.shape))

    def _support(self, ratings: Mapping[Any, Any]) -> Rated:
        if not _mapping(ratings):
            return replace(self._rated(np.zeros(1, dtype=np.int64)), mask=torch.zeros(1, 1))
        items, values = zip(*list(ratings.items())[-self.network.settings.most_support :], strict=True)
        levels = {key(value): level for level, value in enumerate(self.scale)}
        if strangers := [value for value in values if key(value) not in levels]:
            raise InputError(f"The rating {strangers[0]!r} is not on the model's scale: {', '.join(levels)}.")
        return replace(self._rated(self._places(items)), levels=torch.tensor([[levels[key(one)] for one in values]]))

    def _profile(self, profile: Json | None) -> Tensor:
        for name in profile or {}:
            if fold(name) not in map(fold, self.user_columns):
                raise InputError(unknown("profile column", name, self.user_columns))
        return torch.tensor(encode(self.user_fields, read_table([profile]) if profile else pa.table({"": [None]})))

    @torch.no_grad()
    def _logits(self, ratings: Mapping[Any, Any], profile: Json | None, items: Tensor) -> Tensor:
        profiles = self._profile(profile)
        weights, user = self.network.adapt(profiles, self._support(ratings)), self.network.embed_users(profiles)
        return torch.cat([forward(weights, user, some).logits[0] for some in torch.split(items, _ITEMS_AT_ONCE, 1)])

    def _expected(self, logits: Tensor) -> Array:
        return np.asarray(logits.softmax(-1).numpy() @ np.array(self.scale))

    def _lines(self, places: Array, logits: Tensor) -> list[Json]:
        lines = zip(places.tolist(), self.network.decide(logits).tolist(), self._expected(logits).tolist(), strict=True)
        return [{"item": self.item_ids[at], "rating": self.scale[level], "expected": mean} for at, level, mean in lines]

    def save(self, path: str | os.PathLike[str]) -> None:
        about = {name: getattr(self, name) for name in ("user_columns", "item_ids", "scale", "strategy")}
        about |= {name: [asdict(field) for field in getattr(self, name)] for name in ("user_fields", "item_fields")}
        weights = self.network.state_dict() | {"reputations": self.reputations}
        save_weights(path, _KIND, weights, about | {"settings": asdict(self.network.settings)})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Recommender":
        weights, about = load_weights(path, _KIND)
        try:
            users, items = ([Field(**field) for field in about.pop(name)] for name in ("user_fields", "item_fields"))
            settings, reputations = Settings(**about.pop("settings")), weights.pop("reputations")
            network = Network(users, items, weights["item_tokens"], len(about["scale"]), settings)
            network.load_state_dict(weights)
            return cls(network, user_fields=users, item_fields=items, reputations=reputations, **about)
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
