import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.running import serving

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests already run on every core

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through all that the large libraries hold


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One `fairloop serve` for every test that does not harm it."""
    with serving(tmp_path_factory.mktemp("service") / "data") as running:
        yield running


def _forbid_skip(report):
    if report.skipped and os.environ.get("FAIRLOOP_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped, though FAIRLOOP_NO_SKIPS is set: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))
