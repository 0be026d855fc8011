"""The manual: its examples run as written, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairloop
from fairloop.campaign.settings import SETTING_FIELDS
from tests.methods.clover.viewers import viewers
from tests.people import hide, people

CHECKOUT = Path(__file__).parents[3]
PAGES = ["README.md", *sorted(str(path.relative_to(CHECKOUT)) for path in (CHECKOUT / "docs").rglob("*.md"))]


def text(page):
    return (CHECKOUT / page).read_text()


def code(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", text(page), re.DOTALL))


def prose(page):
    return re.sub(r"```.*?```", "", text(page), flags=re.DOTALL)


@pytest.fixture
def example_files(tmp_path, monkeypatch):
    """The tables that the pages' examples name, in the working directory."""
    monkeypatch.chdir(tmp_path)
    labeled, (ratings, users, items) = people(), viewers(users=60, items=200)
    tables = {
        "labeled": labeled,
        "people": hide(labeled, 100)[0],
        "applicants": people(50, seed=1).drop(columns="hired"),
        "decisions": labeled.assign(decision=np.where(labeled["network"] > 0, "yes", "no")),
        "ratings": ratings.astype({"item_id": int}),
        "users": users.rename(columns={"sex": "gender", "mood": "occupation"}),
        "items": items.astype({"item_id": int}),
    }
    for seed, name in enumerate(["north", "south", "west", "validation", "test"], 2):
        tables[name] = people(200, seed).drop(columns="id")
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)


RUN_ELSEWHERE = ("docs/vendors.md", "docs/deploy.md")  # by the tests of webhooks, and of shipping


@pytest.mark.parametrize("page", [page for page in PAGES if code(page, "python") and page not in RUN_ELSEWHERE])
def test_a_pages_python_runs(page, example_files, request, monkeypatch, capsys):
    script = code(page, "python")
    if "fairloop.Client(" in script:
        for name in ("FAIRLOOP_URL", "FAIRLOOP_TOKEN"):
            monkeypatch.setenv(name, request.getfixturevalue("service").env[name])
    if page in ("docs/cfa.md", "docs/clover.md"):
        pytest.importorskip("torch")
    standalone = page in ("README.md", "docs/tutorial.md")
    exec(compile(script, page, "exec"), {} if standalone else {"fairloop": fairloop, "pd": pd})
    if standalone:
        assert re.search("^met ", capsys.readouterr().out, re.MULTILINE)


def test_the_curl_walk_through_finishes_a_campaign(service, tmp_path):
    env = service.env | {"PATH": f"{Path(sys.executable).parent}:{service.env['PATH']}"}
    script = ["bash", "-euo", "pipefail", "-c", code("docs/http.md", "bash")]
    printed = subprocess.run(script, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert printed.returncode == 0, printed.stderr
    assert '"accepted":2' in printed.stdout
    assert '"labels":["yes"]' in printed.stdout
    assert '"status":410' in printed.stdout
    assert len((tmp_path / "labels.csv").read_text().splitlines()) == 1 + 6


def test_every_setting_is_documented():
    documented = re.findall(r"^\| `(\w+)` \|", text("docs/settings.md"), re.MULTILINE)
    assert sorted(documented) == sorted([*SETTING_FIELDS, "validation", "test"])


def links(page):
    """Each link within the repository, as its file and its anchor."""
    found = re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose(page))
    return [(os.path.normpath(Path(page).parent / file) if file else page, anchor) for file, anchor in found]


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_a_page_is_listed_and_its_links_lead_somewhere(page):
    assert page in ["README.md", *(file for file, _ in links("README.md") + links("docs/benchmarks/README.md"))]
    for file, anchor in links(page):
        assert (CHECKOUT / file).exists(), file
        assert not anchor or anchor in anchors(file), f"{file}#{anchor}"
