"""The Celery app. A worker's consumer passes on the messages of `wake_ups.py`."""

import os
import signal
import threading
import warnings
from multiprocessing.connection import Connection
from typing import Any

from celery import Celery
from celery.exceptions import SecurityWarning
from kombu import Exchange, Queue
from kombu.transport import redis as kombu_redis

from fairloop.broker.connection import QUEUES, connection_options
from fairloop.broker.wake_ups import TASK


class _Channel(kombu_redis.Channel):  # type: ignore[misc]
    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        """kombu reads a URL in its own way: it checks no certificate, and misreads options. So redis-py reads it."""
        options: dict[str, Any] = {"db": 0} | self.connection.client.transport_options["redis_options"]
        self.connection_class = options["connection_class"]
        return options | {"connection_class": super()._connparams(asynchronous)["connection_class"]}

    def _subscribe(self) -> None:
        """kombu subscribes by patterns, and an ACL allows only a pattern that it names letter for letter."""
        self.subclient.subscribe(*map(self._get_subscribe_topic, self.active_fanout_queues))
        self._in_listen = self.subclient.connection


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
            "fanout_prefix": False,  # with the next, a broadcast's channel is named by its queue alone
            "fanout_patterns": False,
            "max_retries": 0,
            "ack_emulation": False,  # redelivery would cost two more synced writes, and reconciling replaces it
        },
    )
    return app


def forward_wake_ups(pipe: Connection, queues: list[str]) -> None:
    """Be the Celery consumer of a worker: send it the place in `queues` of each queue that has a new task."""
    from celery.worker.consumer import Consumer

    class PromptConsumer(Consumer):  # type: ignore[misc]
        def ensure_connected(self, conn: Any) -> Any:
            """Celery's own pauses between tries grow to 32 s."""
            self.first_connection_attempt = False
            return conn.ensure_connection(interval_start=0.2, interval_step=0, interval_max=0.2)

    def end_with_worker() -> None:
        pipe.poll(None)
        os.kill(os.getpid(), signal.SIGKILL)

    app = celery_app()
    app.conf.worker_consumer = PromptConsumer
    app.conf.task_queues = [Queue(queue, Exchange(queue, "fanout")) for queue in queues]

    @app.task(name=TASK)  # type: ignore[untyped-decorator]
    def forward(queue: str) -> None:
        pipe.send_bytes(b"%d" % queues.index(queue))

    threading.Thread(target=end_with_worker, daemon=True).start()
    consume(app, queues)


def consume(app: Celery, queues: list[str]) -> None:
    """Run the app's tasks from these queues, one at a time, until the process is stopped."""
    warnings.filterwarnings("ignore", category=SecurityWarning)  # its notice about running as root
    quiet = ["--without-mingle", "--without-gossip", "--without-heartbeat", "--loglevel=WARNING"]
    app.worker_main(["--quiet", "worker", "--pool=solo", f"--queues={','.join(queues)}", *quiet])
