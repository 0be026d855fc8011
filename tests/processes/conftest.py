import pytest
from playwright.sync_api import expect

from tests.processes.web.visitor import CHROMIUM, chromium

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser():
    """One for all tests, since Playwright cannot be started while it runs."""
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    with chromium() as started:
        yield started
