"""Loading the core takes longer than most commands' work, so those that only talk to the service do without it."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("module", ["campaigns", "connect", "exchange", "export", "report"])
def test_a_command_that_only_talks_loads_neither_arrow_nor_scipy(module):
    script = f"import sys, fairloop.cli.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "click" in loaded
    assert not {"pyarrow", "scipy", "pandas"} & set(loaded)
