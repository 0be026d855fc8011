"""Files of a campaign's own, kept beside its tables: its sentence embeddings in pieces, or another `kind`."""

from collections.abc import Iterator

import pyarrow as pa

from fairloop.broker.connection import campaign_key
from fairloop.errors import NotFoundError
from fairloop.store.campaigns import Store
from fairloop.store.tables import TableStore


class StoredPieces:
    def __init__(self, store: Store, campaign_id: str, kind: str = "piece") -> None:
        self._redis, self._state = store.redis, campaign_key(campaign_id, "state")
        self.index = campaign_key(campaign_id, f"{kind}s")  # their keys, as a bucket may not allow listing
        self.files = TableStore(f".{campaign_id}.1.{kind}")

    def __iter__(self) -> Iterator[str]:
        return map(bytes.decode, self._redis.smembers(self.index))

    def get(self, key: str) -> pa.Table | None:
        try:
            return self.files.get(key)
        except NotFoundError:
            return None

    def __setitem__(self, key: str, piece: pa.Table) -> None:
        # Listed first. A listed piece that a kill lost is made when it is read, but an unlisted one would stay due.
        self._redis.sadd(self.index, key)
        self.files.put(piece, key)
        if not self._redis.exists(self._state):  # the campaign was deleted meanwhile
            self.files.delete(key)
            self._redis.srem(self.index, key)

    def delete(self) -> None:
        for key in self:
            self.files.delete(key)
