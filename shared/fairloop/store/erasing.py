"""Redis's log holds whatever has been deleted until it is rewritten, so each deletion has it rewritten."""

import logging
import time
import uuid
from typing import Any

from redis import ResponseError

from fairloop.broker.connection import PREFIX
from fairloop.store.leases import CALLS, Task

log = logging.getLogger(__name__)

CLEAN_UP = Task(CALLS, "clean-up")
RETRY_SECONDS = 5
_ON_DISK = f"{PREFIX}:deleting:on-disk"  # a token for each deletion since the last rewrite
_REWRITE_SECONDS = 10  # how long a request waits for it


def note_deletion(writes: Any) -> None:
    """A trainer erases it from the disk within seconds, unless the caller does so first."""
    writes.sadd(_ON_DISK, uuid.uuid4().hex)
    CLEAN_UP.schedule(writes, "trainer", time.time() + RETRY_SECONDS)


def erase_from_disk(redis: Any) -> bool:
    """False if that is not done yet."""
    if deletions := redis.smembers(_ON_DISK):
        if not _rewrite_log(redis):
            return False
        redis.srem(_ON_DISK, *deletions)
    return True


def _rewrite_log(redis: Any) -> bool:
    """False if it has not ended well yet. A rewrite that began before the deletion does not count."""
    deadline, has_begun = time.monotonic() + _REWRITE_SECONDS, False
    while time.monotonic() < deadline:
        facts = redis.info("persistence")
        if not facts.get("aof_enabled"):
            return True
        if facts["aof_rewrite_in_progress"] or facts["aof_rewrite_scheduled"]:
            time.sleep(0.02)
        elif has_begun:
            return bool(facts["aof_last_bgrewrite_status"] == "ok")
        else:
            try:
                redis.bgrewriteaof()
            except ResponseError as error:
                if "already in progress" not in str(error):  # else another trainer has just begun one
                    log.warning("Redis refuses BGREWRITEAOF, so deleted data stays in its log until it is rewritten")
                    return True
            has_begun = True
    return False
