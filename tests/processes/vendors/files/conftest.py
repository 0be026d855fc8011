import json

import pytest
from click.testing import CliRunner

from fairloop.cli import main
from tests.running import TOKEN


@pytest.fixture
def run(service, tmp_path, monkeypatch):
    """Runs `fairloop ...` in this process, in a new folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    runner = CliRunner(env={"FAIRLOOP_URL": service.url, "FAIRLOOP_TOKEN": TOKEN})

    def invoke(*arguments, code=0):
        result = runner.invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert code is None or result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in arguments and code == 0 else result

    return invoke
