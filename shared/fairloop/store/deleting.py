"""Deleting campaigns and tables. Each is first marked, so a deletion that a crash cut short can be finished."""

from fairloop.broker.connection import CHANGES, PREFIX, campaign_key
from fairloop.errors import NotReadyError, listing
from fairloop.store.campaigns import CAMPAIGNS, DELETED_TABLES, Notice, Store, no_campaign
from fairloop.store.connections import sync_connections
from fairloop.store.erasing import erase_from_disk, note_deletion
from fairloop.store.jobs import Jobs
from fairloop.store.leases import SELECTOR, TRAINER, Task
from fairloop.store.pieces import StoredPieces
from fairloop.store.served import ServedModels

DELETING = f"{PREFIX}:deleting"  # campaigns
_RELEASED_TABLES = f"{DELETING}:tables"  # those of deleted campaigns, which a simulation may still need

# KEYS: all campaigns, deleted tables. ARGV: table, and the key of a campaign's tables as a format.
_RETIRE = """
local users = {}
for _, campaign in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do
  if redis.call('SISMEMBER', string.format(ARGV[2], campaign), ARGV[1]) == 1 then table.insert(users, campaign) end
end
if #users == 0 then redis.call('SADD', KEYS[2], ARGV[1]) end
return users
"""


def _delete_if_unused(store: Store, table_id: str) -> list[str]:
    """Returns the campaigns that keep the table alive."""
    users = store.run(_RETIRE, [CAMPAIGNS, DELETED_TABLES], [table_id, campaign_key("%s", "tables")])
    if not users:
        store.tables.delete(table_id)
    return [user.decode() for user in users]


def delete_table(store: Store, table_id: str) -> None:
    store.tables.require(table_id)
    if table_id in Jobs(store).simulated_tables():
        raise NotReadyError("A running simulation uses the table. Wait for it, or delete it first.")
    if users := _delete_if_unused(store, table_id):
        raise NotReadyError(f"These campaigns use the table: {listing(users)}. Delete them first.")


def begin_deleting(store: Store, campaign_id: str) -> None:
    """End a campaign at once, and stop its steps. `finish_deleting` removes what it leaves."""
    if store.redis.zscore(CAMPAIGNS, campaign_id) is None and not store.redis.sismember(DELETING, campaign_id):
        raise no_campaign(campaign_id)
    with store.redis.pipeline() as writes:
        writes.delete(campaign_key(campaign_id, "state"), campaign_key(campaign_id, "keys"))
        writes.sadd(DELETING, campaign_id)
        writes.zrem(CAMPAIGNS, campaign_id)
        for queue in (TRAINER, SELECTOR):
            Task(queue).cancel(writes, campaign_id)
        writes.publish(CHANGES, Notice(campaign_id).encode())
        writes.execute()
    sync_connections(store, campaign_id)  # which ends their tasks


def finish_deleting(store: Store) -> bool:
    """Remove everything of the deleted campaigns, and their tables that nothing else uses. False if some must wait."""
    redis = store.redis
    for campaign_id in map(bytes.decode, redis.smembers(DELETING)):
        redis.sunionstore(_RELEASED_TABLES, [_RELEASED_TABLES, campaign_key(campaign_id, "tables")])
        store.matrices.delete(campaign_id)
        store.scores.delete(campaign_id)
        StoredPieces(store, campaign_id).delete()
        ServedModels(store, campaign_id).delete()
        with redis.pipeline() as writes:
            for key in redis.scan_iter(campaign_key(campaign_id, "*"), count=1000):
                writes.unlink(key)
            note_deletion(writes)
            writes.srem(DELETING, campaign_id).execute()
    released = set(map(bytes.decode, redis.smembers(_RELEASED_TABLES)))
    in_use = released and released & Jobs(store).simulated_tables()
    for table_id in released - in_use:
        _delete_if_unused(store, table_id)
        redis.srem(_RELEASED_TABLES, table_id)
    return erase_from_disk(redis) and not in_use
