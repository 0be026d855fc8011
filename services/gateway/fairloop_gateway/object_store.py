"""Arrow's S3 client would block the event loop, so helper processes make the gateway's transfers."""

import errno
import json
import os
import subprocess

from gevent.lock import BoundedSemaphore

from fairloop.store import objects

_MAX_HELPERS = 8


class Helpers:
    """Started when first needed, and kept. Each ends when the gateway does, as its input closes."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[str]] = []
        self._slots = BoundedSemaphore(_MAX_HELPERS)

    def transfer(self, action: objects.Action, remote: str, local: str) -> None:
        command, pipe = objects.PROGRAM, subprocess.PIPE
        with self._slots:
            helper = self._idle.pop() if self._idle else subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
            assert helper.stdin
            assert helper.stdout
            print(json.dumps([action, remote, local]), file=helper.stdin, flush=True)
            if answer := helper.stdout.readline():  # or else it died
                self._idle.append(helper)
        if number := int(answer or errno.EIO):
            raise OSError(number, os.strerror(number))
