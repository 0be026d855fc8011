"""gunicorn with gevent, so that a long poll holds no thread."""

import logging
import resource
import signal
from contextlib import suppress

from flask import Flask
from gunicorn.app.base import BaseApplication

from fairloop import config
from fairloop.store.process import check_at_start, ending_with_parent
from fairloop.store.tables import TableStore

_CONNECTIONS = 4000


def _share_the_log(_: object) -> None:
    own = logging.getLogger("gunicorn.error")
    own.handlers, own.propagate = [], True


class _Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, address: str) -> None:
        self._address = address
        super().__init__()

    def load_config(self) -> None:
        options = {
            "bind": self._address,
            "worker_class": "gevent",
            "worker_connections": _CONNECTIONS,
            "keepalive": 75,
            "timeout": 120,
            "graceful_timeout": 2,
            "loglevel": "warning",
            "control_socket_disable": True,
            "on_starting": _share_the_log,
            "post_fork": lambda _server, _worker: ending_with_parent(signal.SIGKILL)(),  # or it would keep the port
        }
        for name, value in options.items():
            if name in self.cfg.settings:
                self.cfg.set(name, value)

    def load(self) -> Flask:
        import pandas  # noqa: F401 - Arrow would load it during a request, and hold up all others

        from fairloop_gateway.app import create_app

        return create_app()


def serve(host: str, port: int) -> None:
    # Bad settings fail here, with their message, rather than in gunicorn's worker.
    check_at_start()
    config.token(create=True)
    config.cache_bytes()
    TableStore().check()
    files, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # the usual 1,024 open files are too few for the long polls
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(files, _CONNECTIONS + 256), most))
    _Server(f"[{host}]:{port}" if ":" in host else f"{host}:{port}").run()
