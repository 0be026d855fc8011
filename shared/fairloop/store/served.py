"""The models that a campaign has handed out. They are kept for good, so each is a file, and Redis has only its key."""

import uuid
from typing import Any

import pyarrow as pa

from fairloop.arrays import Json
from fairloop.broker.connection import campaign_key
from fairloop.errors import DamagedError
from fairloop.store.campaigns import Store
from fairloop.store.pieces import StoredPieces

FIELD = "served:"  # in the campaign's state, before the version

# KEYS: state. ARGV: epoch, field, the file's key. Its answer is the key that the field then has.
_KEEP = """
if redis.call('HGET', KEYS[1], 'epoch') ~= ARGV[1] then return false end
redis.call('HSETNX', KEYS[1], ARGV[2], ARGV[3])
return {redis.call('HGET', KEYS[1], ARGV[2]), acknowledge()}
"""


class ServedModels:
    """Each model is given and returned as `pack_served` makes it."""

    def __init__(self, store: Store, campaign_id: str) -> None:
        self._store, self._state = store, campaign_key(campaign_id, "state")
        self._files = StoredPieces(store, campaign_id, "model")

    def get(self, key: bytes) -> Json:
        if (file := self._files.get(key.decode())) is None:
            raise DamagedError("A model that was handed out is missing from the table store. A backup has it.")
        return dict(file.to_pylist()[0])

    def keep(self, epoch: bytes, version: int, model: Json) -> None:
        """The first one kept for a version stays."""
        self._files[key := uuid.uuid4().hex] = pa.Table.from_pylist([model])
        kept = self._store.acknowledged.run(_KEEP, [self._state], [epoch, f"{FIELD}{version}", key])
        if kept:
            self._store.acknowledged.note(kept[1])
        if not kept or kept[0] != key.encode():
            self._files.files.delete(key)

    def restore(self, writes: Any, models: dict[int, Json]) -> None:
        """Write the files, and have the transaction that restores the campaign name them."""
        for version, model in models.items():
            writes.sadd(self._files.index, key := self._files.files.put(pa.Table.from_pylist([model])))
            writes.hset(self._state, f"{FIELD}{version}", key)

    def delete(self) -> None:
        self._files.delete()
