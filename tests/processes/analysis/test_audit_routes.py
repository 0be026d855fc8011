"""Audits over HTTP."""

import json

import numpy as np
from click.testing import CliRunner

from fairloop.analysis.audit import audit
from fairloop.cli import main
from tests.people import people


def test_the_command_the_library_and_http_agree(service, tmp_path):
    rows = people(300).assign(d=lambda frame: np.where(frame["network"] > 0, "yes", "no"))
    rows.to_csv(path := tmp_path / "decisions.csv", index=False)
    settings = {"prediction": "d", "label": "hired", "sensitive": "sex", "positive": "yes", "id_column": "id"}
    expected = audit(rows, **settings)
    options = [part for name, value in settings.items() for part in (f"--{name.replace('_', '-')}", value)]
    done = CliRunner().invoke(main, ["audit", str(path), *options, "--json", "--report", str(tmp_path / "audit.html")])
    assert (done.exit_code, json.loads(done.stdout)) == (1, expected)
    assert "network" in (tmp_path / "audit.html").read_text()
    body = settings | {"table": service.client.upload(path)}
    assert service.client.call("POST", "/v1/audits", json=body) == expected
    assert service.http("POST", "/v1/audits", json=body | {"prediction": "skill"}).status == 422
    assert service.http("POST", "/v1/audits", json=body, token=None).status == 401
