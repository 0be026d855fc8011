"""The Celery app. A message is only a wake-up: what is due is recorded in Redis with the write itself."""

import logging
import os
import signal
import threading
import warnings
from multiprocessing.connection import Connection
from typing import Any

from celery import Celery
from celery.exceptions import SecurityWarning
from kombu.exceptions import OperationalError
from kombu.transport import redis as kombu_redis
from redis import RedisError

from fairloop.broker.connection import QUEUES, connection_options

log = logging.getLogger(__name__)


class _Channel(kombu_redis.Channel):  # type: ignore[misc]
    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        """kombu reads a URL in its own way: it checks no certificate, and misreads options. So redis-py reads it."""
        options: dict[str, Any] = {"db": 0} | self.connection.client.transport_options["redis_options"]
        self.connection_class = options["connection_class"]
        return options | {"connection_class": super()._connparams(asynchronous)["connection_class"]}


class _Transport(kombu_redis.Transport):  # type: ignore[misc]
    Channel = _Channel


def celery_app() -> Celery:
    app = Celery("fairloop", set_as_current=False)
    app.conf.update(
        broker_url="redis://unused",  # `_Channel` has the real address; with none here, kombu warns
        broker_transport=f"{__name__}:_Transport",
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=True,  # there are none; left off, Celery warns
        worker_hijack_root_logger=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            "redis_options": connection_options(),
            "global_keyprefix": QUEUES,
            "max_retries": 0,
            "ack_emulation": False,  # redelivery would cost two more synced writes, and reconciling replaces it
        },
    )
    return app


def wake(app: Celery, queue: str) -> None:
    try:
        app.send_task(f"fairloop.{queue}", queue=queue)
    except (OperationalError, RedisError, OSError):
        log.warning("Could not wake a worker for the %s queue; reconciling will", queue)


def forward_wake_ups(pipe: Connection, queues: list[str]) -> None:
    """Be the Celery consumer of a worker: send it the place in `queues` of each queue that has a new task."""
    from celery.worker.consumer import Consumer

    class PromptConsumer(Consumer):  # type: ignore[misc]
        def ensure_connected(self, conn: Any) -> Any:
            """Celery's own pauses between tries grow to 32 s."""
            self.first_connection_attempt = False
            return conn.ensure_connection(interval_start=0.2, interval_step=0, interval_max=0.2)

    def register(place: int, queue: str) -> None:
        @app.task(name=f"fairloop.{queue}")  # type: ignore[untyped-decorator]
        def forward(*_: object) -> None:
            pipe.send_bytes(b"%d" % place)

    def end_with_worker() -> None:
        pipe.poll(None)
        os.kill(os.getpid(), signal.SIGKILL)

    app = celery_app()
    app.conf.worker_consumer = PromptConsumer
    for place, queue in enumerate(queues):
        register(place, queue)
    threading.Thread(target=end_with_worker, daemon=True).start()
    warnings.filterwarnings("ignore", category=SecurityWarning)  # its notice about running as root
    quiet = ["--without-mingle", "--without-gossip", "--without-heartbeat", "--loglevel=WARNING"]
    app.worker_main(["--quiet", "worker", "--pool=solo", f"--queues={','.join(queues)}", *quiet])
