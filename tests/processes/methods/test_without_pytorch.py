"""The methods that need PyTorch, on the services and on an install that lacks it."""

import subprocess
import sys

import pytest

import fairloop
from tests.people import SETTINGS, hide, people, play

CFA = SETTINGS | {"learner": "cfa", "strategy": "weakest_class", "budget": 20, "batch_size": 20}

# Stands for a plain install: any import of PyTorch fails as it would there.
WITHOUT_PYTORCH = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
import fairloop, fairloop.cli
print(*fairloop.Model.load(sys.argv[1]).predict(sys.argv[2]))
fairloop.cli.main(["cfa", "train", sys.argv[2], "--label", "hired", "-o", sys.argv[1]])
"""


def test_the_services_pick_as_the_library_does_and_the_model_needs_no_pytorch(service, tmp_path):
    pytest.importorskip("torch")
    pool, answers = hide(people(400))
    local = fairloop.Campaign(pool, **CFA)
    remote = service.client.create(pool, **CFA)
    assert play(remote, answers) == play(local, answers)
    new = people(300, seed=1)
    assert (local.model.predict(new) == new["hired"]).mean() > 0.7

    local.model.save(tmp_path / "model")
    new.to_csv(tmp_path / "new.csv", index=False)
    plain = subprocess.run(
        [sys.executable, "-c", WITHOUT_PYTORCH, tmp_path / "model", tmp_path / "new.csv"],
        capture_output=True,
        text=True,
    )
    assert plain.stdout.split() == local.model.predict(new).tolist()
    assert plain.stderr.endswith('pip install "fairloop[torch]"\n')
    assert "Traceback" not in plain.stderr


def test_without_pytorch_the_command_says_how_to_install_it():
    script = "import sys; sys.modules['torch'] = None; from fairloop.cli import main; main()"
    helped, done = (
        subprocess.run([sys.executable, "-c", script, "clover", *line.split()], capture_output=True, text=True)
        for line in ("train --help", "train r u i -o model --sensitive sex")
    )
    assert "--individual-weight" in helped.stdout
    assert "pip install" in done.stderr
    assert "Traceback" not in done.stderr
