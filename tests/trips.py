"""Count the tasks that workers claim, from the commands that Redis itself sees."""

import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import redis


@contextmanager
def trips_by_round(service, campaign_id):
    """Yields a list that, after the block, counts each round's claims by queue.

    A round lasts from one request's labels to the next's, so the last labels, which end the campaign, begin none.
    """
    url = service.env.get("FAIRLOOP_REDIS_URL") or (service.folder / "redis.url").read_text()
    rounds, end = [], uuid.uuid4().hex

    def count(monitor):
        while end not in (command := monitor.next_command()["command"]):
            if command.startswith("RPUSH") and f"{campaign_id}:log" in command and '"kind":"labels"' in command:
                rounds.append(Counter())
            elif rounds and command.startswith("HINCRBY") and f"attempt {campaign_id} " in command:
                rounds[-1][command.split(":")[3]] += 1
        del rounds[-1:]

    with redis.from_url(url, socket_timeout=300) as client, client.monitor() as monitor, ThreadPoolExecutor(1) as pool:
        counting = pool.submit(count, monitor)
        try:
            yield rounds
        finally:
            client.echo(end)
            counting.result()
