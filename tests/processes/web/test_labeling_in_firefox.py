"""The labeling page in real Firefox."""

import pytest

from tests.processes.web.desk import READY, labels_of, small_campaign
from tests.processes.web.firefox import FIREFOX, firefox
from tests.running import eventually


@pytest.mark.skipif(FIREFOX is None, reason="Firefox is not installed")
def test_click_undo_reload_skip_lose_a_batch_and_finish(service, tmp_path):
    campaign = small_campaign(service, budget=3, instructions="Be kind.")
    with firefox(tmp_path) as tab:

        def row_after(before=None):
            script = f"document.querySelector({READY!r}) && row.dataset.id != '{before}' && row.dataset.id"
            return eventually(lambda: tab.evaluate(script))

        tab.open(f"{service.url}/label#{campaign.create_key('ann')}")
        first = row_after()
        assert tab.text("#instructions") == "Be kind."
        tab.double_click("#choices button")
        second = row_after(first)
        assert labels_of(campaign) == {first: "no"}
        tab.press("u")
        assert row_after(second) == first
        tab.reload()
        assert (row_after(), labels_of(campaign)) == (first, {})
        tab.press("2")
        assert row_after(first) == second

        campaign.release("ann")
        tab.press("s")
        eventually(lambda: tab.text("#idle-title") == "These rows are no longer yours")
        tab.double_click("#more")
        given, row = {first: "yes"}, second
        for _ in range(2):
            given[row := row_after(row)] = "no"
            tab.press("1")
        eventually(lambda: tab.text("#idle-title") == "All done. Thank you.")
        assert labels_of(campaign) == given
