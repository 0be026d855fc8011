"""Labeler keys. Only their hashes are stored, among their campaign's data."""

import hashlib
import re
import secrets
import time
from dataclasses import dataclass
from typing import TypedDict

import msgspec
import orjson

from fairloop.broker.connection import CHANGES, campaign_key
from fairloop.campaign.operations import Operations
from fairloop.errors import InputError, NotFoundError
from fairloop.phrases import timestamp
from fairloop.store.campaigns import Notice, Store

_TOKEN = re.compile(r"flk_([0-9a-f]{32})_[\w-]+", re.ASCII)
# Answers 0 if the labeler has a key already. KEYS: the campaign's keys. ARGV: labeler, id, facts.
_ISSUE = """
if redis.call('HEXISTS', KEYS[1], ARGV[2]) == 1 then return 1 end
for _, facts in ipairs(redis.call('HVALS', KEYS[1])) do
  if cjson.decode(facts).labeler == ARGV[1] then return 0 end
end
return redis.call('HSET', KEYS[1], ARGV[2], ARGV[3])
"""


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


def key_token(campaign_id: str, secret: str) -> str:
    return f"flk_{campaign_id}_{secret}"


def issue_key(store: Store, key: LabelerKey, secret: str | None = None) -> str:
    """With the same `secret` again, it gives the same key."""
    token = key_token(key.campaign, secret or secrets.token_urlsafe(32))
    facts = {"labeler": key.labeler, "created_at": timestamp(time.time())}
    if not store.run(_ISSUE, [campaign_key(key.campaign, "keys")], [key.labeler, key_id(token), orjson.dumps(facts)]):
        raise InputError(
            f"Labeler {key.labeler!r} has a key already. Give another person another name, or revoke that key first."
        )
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


def revoke_key(store: Store, campaign: Operations, name: str) -> None:
    """End the key and the polls that wait with it. Its labeler's rows return at once."""
    keys = campaign_key(campaign.journal.id, "keys")
    if not (stored := store.redis.hget(keys, name)):
        raise NotFoundError(f"This campaign has no key with the id {name[:64]!r}.")
    store.redis.hdel(keys, name)
    release_if_keyless(store, campaign, labeler := orjson.loads(stored)["labeler"])
    store.redis.publish(CHANGES, Notice(campaign.journal.id, labeler).encode())


def release_if_keyless(store: Store, campaign: Operations, labeler: str) -> None:
    """Unless the labeler has a newer key, or a second one from 0.1.0."""
    if all(key["labeler"] != labeler for key in list_keys(store, campaign.journal.id)):
        campaign.release(labeler)
