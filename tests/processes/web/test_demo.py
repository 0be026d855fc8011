import re
import signal
import subprocess

import urllib3

from fairloop import Client
from fairloop.cli.supervisor import gateway_answers
from tests.processes.web.visitor import Parsed
from tests.running import FAIRLOOP, environment


def test_the_demo_writes_its_report_and_keeps_the_dashboard_until_it_is_stopped(tmp_path):
    command = [*FAIRLOOP, "demo", "--budget", "50", "--keep"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment(tmp_path / "real"), stdout=subprocess.PIPE) as demo:
        try:
            said = ""
            while "Ctrl-C" not in said:
                line = demo.stdout.readline().decode()
                assert line, said
                said += line
            url, campaign_id, token = re.search(r"at (\S+)/campaigns/(\w+)\s.* token (\S+)", said).groups()
            status = Client(url, token).campaign(campaign_id).status()
            assert "Sign in" in Parsed(urllib3.request("GET", url)).texts
        finally:
            demo.send_signal(signal.SIGTERM)
    page = Parsed((tmp_path / "fairloop-demo.html").read_text(encoding="utf-8"))
    assert (page.after("Labels spent"), page.after("Gap")) == ("50", f"{status['fairness']['gap']:.3f}")
    assert status["budget"]["spent"] == sum(status["rows"][use] for use in ("training", "postponed", "validation"))
    assert re.search(r"random labels +0\.\d+", said)
    assert demo.returncode == 0
    assert not gateway_answers(url)
    assert not (tmp_path / "real").exists()
