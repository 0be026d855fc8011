"""A real Label Studio on loopback, from the environment that `make test-label-studio` installs."""

import os
import secrets
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import urllib3

from fairloop.cli.supervisor import free_port
from tests.running import eventually

PROGRAM = Path(__file__).parents[3] / ".tools" / "label-studio" / "bin" / "label-studio"
USER = "admin@example.com"
_OFFLINE = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
    "SSRF_PROTECTION_ENABLED": "false",  # or it would refuse a webhook to the test's gateway on loopback
}


@dataclass
class LabelStudio:
    url: str
    legacy_token: str
    password: str

    def call(self, method, path, json=None):
        headers = {"Authorization": f"Token {self.legacy_token}"}
        response = urllib3.request(method, self.url + path, json=json, headers=headers, retries=False, timeout=120)
        assert response.status < 300, (response.status, response.data[:500])
        return response.json() if response.data else None

    def is_up(self):
        try:
            return urllib3.request("GET", f"{self.url}/health", retries=False, timeout=30).status == 200
        except urllib3.exceptions.HTTPError:
            return False


@contextmanager
def running_label_studio(folder):
    port = free_port()
    studio = LabelStudio(f"http://127.0.0.1:{port}", secrets.token_hex(20), secrets.token_hex(12))
    command = [PROGRAM, "start", "--no-browser", "--internal-host", "127.0.0.1", "--port", str(port)]
    command += ["--username", USER, "--password", studio.password]
    command += ["--user-token", studio.legacy_token, "--enable-legacy-api-token"]
    env = os.environ | _OFFLINE | {"LABEL_STUDIO_BASE_DATA_DIR": str(folder)}
    with (folder / "server.log").open("w") as log:
        process = subprocess.Popen(command, env=env, stdout=log, stderr=log, cwd=folder)
    try:
        eventually(lambda: process.poll() is not None or studio.is_up(), 900)
        assert process.poll() is None, (folder / "server.log").read_text()
        yield studio
    finally:
        process.terminate()
        process.wait(60)
