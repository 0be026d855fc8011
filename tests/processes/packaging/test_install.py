"""Fairloop as users install it: outside the checkout, from a wheel or a git URL."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.people import SETTINGS, hide, people, play
from tests.running import serving

CHECKOUT = Path(__file__).parents[3]


def install(folder):
    """From a wheel, borrowing the tests' dependencies; with FAIRLOOP_FRESH_INSTALL, from git with its own."""
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--quiet", "--python", folder / "bin" / "python", "install"]
    if os.environ.get("FAIRLOOP_FRESH_INSTALL"):
        subprocess.run([*pip, "--constraint", CHECKOUT / "constraints.txt", f"git+{CHECKOUT.as_uri()}"], check=True)
        return
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=CHECKOUT, check=True)
    subprocess.run([*pip, "--no-deps", "--no-index", *folder.glob("*.whl")], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))


def test_an_installed_fairloop_simulates_and_serves(tmp_path):
    install(tmp_path / "venv")

    def output(program, *arguments):
        return subprocess.check_output([tmp_path / "venv" / "bin" / program, *arguments], cwd=tmp_path, text=True)

    assert output("python", "-c", "import fairloop; print(fairloop.__file__)").startswith(str(tmp_path))
    status = json.loads(output("fairloop", "simulate", "--json", "--budget", "200"))
    assert status["test"]["gap"] < 0.06 < 0.1 < status["random"]["gap"]
    with serving(tmp_path / "data", program=[tmp_path / "venv" / "bin" / "fairloop"]) as service:
        table, answers = hide(people())
        campaign = service.client.create(table, **SETTINGS, budget=20)
        assert len(play(campaign, answers)) == 2
        assert service.http("GET", campaign.path("/report")).status == 200
