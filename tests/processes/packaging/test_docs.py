"""The examples in the docs, run as written."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from fairloop.campaign.settings import SETTING_FIELDS

CHECKOUT = Path(__file__).parents[3]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def code(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL))


def test_the_curl_walk_through_finishes_a_campaign(service, tmp_path):
    env = service.env | {"PATH": f"{Path(sys.executable).parent}:{service.env['PATH']}"}
    script = ["bash", "-euo", "pipefail", "-c", code("docs/http.md", "bash")]
    printed = subprocess.run(script, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert printed.returncode == 0, printed.stderr
    assert '"accepted":2' in printed.stdout
    assert '"labels":["yes"]' in printed.stdout
    assert '"status":410' in printed.stdout
    assert len((tmp_path / "labels.csv").read_text().splitlines()) == 1 + 6


def test_the_readmes_example_meets_its_goal(capsys):
    exec(code("README.md", "python"), {})
    assert capsys.readouterr().out.startswith("met")


def test_every_setting_is_documented():
    documented = re.findall(r"^\| `(\w+)` \|", (CHECKOUT / "docs/settings.md").read_text(), re.MULTILINE)
    assert sorted(documented) == sorted([*SETTING_FIELDS, "validation", "test"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_is_listed_and_its_links_lead_somewhere(page):
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()
    for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text()):
        assert (page.parent / target).exists(), target
