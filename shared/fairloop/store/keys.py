"""Labeler keys. Only their hashes are stored, among their campaign's data."""

import hashlib
import re
import secrets
import time
from dataclasses import dataclass
from typing import TypedDict

import msgspec
import orjson

from fairloop.errors import NotFoundError
from fairloop.phrases import timestamp
from fairloop.store.campaigns import Store
from fairloop.store.connection import campaign_key

_TOKEN = re.compile(r"flk_([0-9a-f]{32})_[\w-]+", re.ASCII)


@dataclass(frozen=True)
class LabelerKey:
    campaign: str
    labeler: str


class KeyInfo(TypedDict):
    id: str
    labeler: str
    created_at: str


def key_id(token: str) -> str:
    """The token's hash, which also names the key in lists."""
    return hashlib.sha256(token.encode()).hexdigest()[:32]


def issue_key(store: Store, key: LabelerKey) -> str:
    token = f"flk_{key.campaign}_{secrets.token_urlsafe(32)}"
    facts = {"labeler": key.labeler, "created_at": timestamp(time.time())}
    store.redis.hset(campaign_key(key.campaign, "keys"), key_id(token), orjson.dumps(facts))
    return token


def find_key(store: Store, token: str) -> LabelerKey | None:
    if not (parts := _TOKEN.fullmatch(token)):
        return None
    stored = store.redis.hget(campaign_key(parts[1], "keys"), key_id(token))
    return LabelerKey(parts[1], orjson.loads(stored)["labeler"]) if stored else None


def list_keys(store: Store, campaign_id: str) -> list[KeyInfo]:
    stored = store.redis.hgetall(campaign_key(campaign_id, "keys"))
    keys = [msgspec.convert({"id": name.decode()} | orjson.loads(facts), KeyInfo) for name, facts in stored.items()]
    return sorted(keys, key=lambda key: key["created_at"])


def revoke_key(store: Store, campaign_id: str, name: str) -> None:
    if not store.redis.hdel(campaign_key(campaign_id, "keys"), name):
        raise NotFoundError(f"This campaign has no key with the id {name[:64]!r}.")
