"""Wake-ups: Celery messages that tell a queue's workers to look for a task. What is due is recorded apart from them.

They are broadcast, since Redis would sync a list's messages to its disk. A script sends one in the same step as its
write, so they are spelled out here, in version 2 of Celery's message protocol.
"""

import json
import logging
from typing import Any

from redis import RedisError

from fairloop.broker.connection import QUEUES

log = logging.getLogger(__name__)

TASK = "fairloop.wake"


def _message(queue: str) -> str:
    return json.dumps(
        {
            "body": json.dumps([[queue], {}, {}]),
            "content-type": "application/json",
            "content-encoding": "utf-8",
            "headers": {"lang": "py", "task": TASK, "id": queue},
            "properties": {"delivery_tag": queue, "delivery_info": {"exchange": queue, "routing_key": ""}},
        }
    )


# Gives a script the function `wake(queue)`.
WAKE = f"""
local function wake(queue)
  redis.call('PUBLISH', '{QUEUES}' .. queue, (string.gsub([=[{_message("QUEUE")}]=], 'QUEUE', queue)))
end
"""


def wake(redis: Any, queue: str) -> None:
    try:
        redis.publish(QUEUES + queue, _message(queue))
    except RedisError:
        log.warning("Could not wake a worker for the %s queue; reconciling will", queue)
