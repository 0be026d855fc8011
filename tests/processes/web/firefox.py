"""The system's Firefox, driven by WebDriver BiDi. Playwright needs a build of its own."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

from fairloop.cli.supervisor import free_port
from tests.running import eventually

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
_PREFERENCES = {
    "network.dns.disabled": True,  # so that it reaches nothing but loopback
    "network.proxy.type": 0,
    "network.connectivity-service.enabled": False,
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
}


class Tab:
    def __init__(self, socket):
        self._socket, self._ids = socket, count()
        self._call("session.new", capabilities={})
        self._context = self._call("browsingContext.create", type="tab")["context"]

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        answer = json.loads(self._socket.recv(timeout=90))
        assert answer["type"] == "success", answer
        return answer["result"]

    def open(self, url):
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def reload(self):
        self._call("browsingContext.reload", context=self._context, wait="complete")

    def evaluate(self, script):
        found = self._call("script.evaluate", expression=script, target={"context": self._context}, awaitPromise=True)
        assert found["type"] == "success", found
        return found["result"].get("value")

    def text(self, selector):
        return self.evaluate(f"document.querySelector({selector!r}).innerText")

    def _act(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self._call("input.performActions", context=self._context, actions=[source])

    def press(self, key):
        self._act("key", [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")])

    def double_click(self, selector):
        box = f"document.querySelector({selector!r}).getBoundingClientRect()"
        move = {"type": "pointerMove"} | {axis: int(self.evaluate(f"{box}.{axis}")) + 10 for axis in "xy"}
        click = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._act("pointer", [move, *click, {"type": "pause", "duration": 100}, *click])


@contextmanager
def firefox(profile):
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    port = free_port()
    command = [FIREFOX, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", str(port)]

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            eventually((profile / "WebDriverBiDiServer.json").exists, 120)
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None, open_timeout=60) as socket:
                yield Tab(socket)
        finally:
            process.terminate()
