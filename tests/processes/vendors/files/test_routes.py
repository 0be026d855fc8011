"""A whole Adult campaign through each kind of file, from the command line."""

import pytest

from fairloop.tables.read import read_table
from tests.processes.vendors import adult
from tests.vendors.files import tools

ROUTES = {
    "csv": ("csv", None, tools.european_excel),
    "xlsx": ("xlsx", None, tools.workbook),
    "jsonl": ("jsonl", None, tools.script),
    "ground-truth": ("manifest", "ground-truth", tools.ground_truth),
    "mturk": ("csv", "mturk", tools.mturk),
    "prodigy": ("jsonl", "prodigy", tools.prodigy),
    "labelbox": ("ndjson", "labelbox", tools.labelbox),
    "label-studio": ("json", "label-studio", tools.label_studio),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_carries_a_whole_campaign(service, run, tmp_path, route):
    ending, preset, vendor = ROUTES[route]
    flags = ["--labeler", "acme", *(["--preset", preset] if preset else [])]
    campaign = adult.start(service, budget=60, batch_size=25, strategy="falcon")
    for number, size in enumerate((25, 25, 10)):
        path = tmp_path / f"batch{number}.{ending}"
        assert run("batch", "export", campaign.id, "-o", path, *flags, "--json")["rows"] == size
        adult.assert_nothing_sensitive(
            path.read_bytes() if route != "xlsx" else repr(read_table(path).to_pylist()).encode()
        )
        vendor(path, adult.scenario().answers)
        assert run("labels", "import", campaign.id, path, *flags, "--json")["accepted"] == size
    assert run("labels", "import", campaign.id, path, *flags, "--json")["accepted"] == 0
    assert "finished" in run("batch", "export", campaign.id, "-o", f"more.{ending}", *flags, code=3).stderr
    adult.assert_whole(campaign, 60)
    campaign.delete()
