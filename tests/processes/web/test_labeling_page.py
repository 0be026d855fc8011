"""The labeling page in real Chromium: at speed, late, and through outages."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.people import hide, people
from tests.processes.web.desk import labels_of, press, row_on, small_campaign
from tests.processes.web.visitor import barriers, fits

MARKUP = "<img src=x onerror=alert(1)>"
OUTAGE = {"status": 503, "content_type": "application/problem+json", "body": '{"detail": "Redis is away."}'}


@pytest.fixture(scope="module")
def tab(browser):
    """One phone-sized tab for all tests, since a new one costs more than most of them."""
    with browser.new_context(viewport={"width": 375, "height": 800}) as context:
        yield context.new_page()


@pytest.fixture
def sit(service, tab):
    def seated(campaign):
        with tab.expect_request(f"**/{campaign.id}/batch?*"):
            tab.goto(f"{service.url}/label#{campaign.create_key('ann')}")
        return tab

    yield seated
    tab.unroute_all()
    assert tab.page_errors() == []


def test_a_double_click_a_double_press_and_a_held_key_each_answer_once(service, sit):
    campaign = small_campaign(service, batch_size=6)
    desk = sit(campaign)
    given = {row_on(desk): "yes"}
    desk.get_by_role("button", name="yes").click()
    expect(desk.locator("#saved")).to_have_text("Saved: yes")
    second = row_on(desk)
    desk.mouse.down(click_count=2)  # the slow second half of a double click
    desk.mouse.up(click_count=2)

    desk.get_by_role("button", name="no", exact=True).focus()
    desk.keyboard.down("Enter")
    expect(desk.locator("#saved")).to_have_text("Saved: no")
    third = row_on(desk)
    desk.keyboard.down("Enter")  # a repeat
    desk.keyboard.up("Enter")

    bounce = "(_, own) => (own.disconnect(), dispatchEvent(new KeyboardEvent('keydown', {key: '1'})))"
    desk.evaluate(f"void new MutationObserver({bounce}).observe(cells, {{childList: true}})")
    assert press(desk, "2") == third
    row_on(desk)
    assert labels_of(campaign) == given | {second: "no", third: "yes"}
    assert campaign.status()["budget"]["spent"] == 3


def test_no_key_can_be_mistaken_for_another_label(service, sit):
    table = people(200)
    campaign = small_campaign(
        service, hide(table.assign(hired=np.where(table["hired"] == "yes", "1", "0")))[0], positive="1"
    )
    desk = sit(campaign)
    given = {press(desk, key): key for key in "10"}
    assert labels_of(campaign) == given

    def keys(*labels):
        found = desk.evaluate("async (labels) => (await import('./assets/choices.js')).arrange(labels)", list(labels))
        return [(choice["label"], choice.get("key")) for choice in found["choices"]], found["skip"]

    assert keys(1, 2, 10) == ([(1, "a"), (2, "b"), (10, "c")], "s")
    assert keys("-2", "-1", "0.5", "bad") == ([("-2", "a"), ("-1", "c"), ("0.5", "d"), ("bad", "e")], "s")
    assert keys("<=50K", ">50K") == ([("<=50K", "1"), (">50K", "2")], "s")
    assert keys("tier 2", "tier 3") == ([("tier 2", "a"), ("tier 3", "b")], "s")
    assert keys("L", "M", "S") == ([("L", "l"), ("M", "m"), ("S", "s")], "ArrowRight")


def test_rows_show_as_written_from_their_top_with_the_instructions(service, sit):
    table = hide(people(200))[0].assign(
        score=[f"{row % 100}%" for row in range(200)],
        pay=[f"${71_905 + 7_001 * row:,}" for row in range(200)],
        story=[f"{MARKUP} {row}\n" + "and so on " * 400 for row in range(200)],
    )
    campaign = small_campaign(service, table, show=["score", "pay", "story"], instructions=f"Be kind.\n{MARKUP}")
    desk = sit(campaign)
    row = table.set_index("id").loc[row_on(desk)]
    assert desk.locator("#cells dd").all_text_contents() == [row["score"], row["pay"], row["story"]]
    expect(desk.locator("#instructions")).to_have_text(f"Be kind.\n{MARKUP}")
    assert (desk.locator("img").count(), fits(desk), barriers(desk)) == (0, True, {})
    assert campaign.ask("ann").items[0]["data"]["pay"] == int(row["pay"][1:].replace(",", ""))

    assert desk.evaluate("scrollTo(0, 9999), scrollY") > 0
    press(desk, "1")
    assert desk.evaluate("scrollY") == 0
    campaign.update(instructions="Be quick.")
    press(desk, "1")
    expect(desk.locator("#instructions")).to_have_text("Be quick.")


def test_skip_undo_pause_and_the_end(service, sit):
    campaign = small_campaign(service, budget=4)
    desk = sit(campaign)
    first = row_on(desk)
    desk.evaluate("for (const key of '1u') dispatchEvent(new KeyboardEvent('keydown', {key}))")  # U during the save
    expect(desk.locator("#saved")).to_contain_text("Taken back")
    desk.reload()
    assert (row_on(desk), labels_of(campaign)) == (first, {})
    press(desk, "2")
    assert (labels_of(campaign), campaign.status()["budget"]["spent"]) == ({first: "yes"}, 1)

    skipped = press(desk, "s")
    press(desk, "u")
    assert press(desk, "1") == skipped
    campaign.pause()
    third = press(desk, "2")
    expect(desk.get_by_text("The campaign is paused")).to_be_visible()
    campaign.resume()
    last = press(desk, "1")
    expect(desk.get_by_text("All done")).to_be_visible()
    expect(desk.locator("#progress")).to_have_text("4 labeled")
    assert labels_of(campaign) == {first: "yes", skipped: "no", third: "yes", last: "no"}


def test_a_lease_lapses_with_the_page_open_and_no_more_is_taken_unasked(service, sit):
    campaign = small_campaign(service)
    campaign.set_bounds("ann", max_lease_seconds=2)
    desk = sit(campaign)
    expect(desk.get_by_text("These rows are no longer yours")).to_be_visible()
    desk.keyboard.press("1")
    assert labels_of(campaign) == {}
    assert campaign.labelers()["labelers"][0]["batch"] is None

    campaign.set_bounds("ann", max_lease_seconds=600)
    desk.get_by_role("button", name="Get new rows").click()
    row = row_on(desk)
    campaign.release("ann")
    campaign.tell({row: "no"}, "bob")
    desk.keyboard.press("2")
    expect(desk.get_by_role("alert")).to_contain_text("“yes” came too late")
    expect(desk.get_by_text("These rows are no longer yours")).to_be_visible()
    expect(desk.locator("#saved")).to_be_empty()
    assert labels_of(campaign) == {row: "no"}


def test_an_answer_whose_receipt_is_lost_is_confirmed_after_a_reload_in_an_outage(service, sit):
    campaign = small_campaign(service)
    desk = sit(campaign)
    row = row_on(desk)
    desk.route("**/v1/**", lambda route: (route.fetch(), route.fulfill(**OUTAGE)))
    desk.keyboard.press("2")
    expect(desk.get_by_role("alert")).to_contain_text("“yes” is not confirmed yet")
    desk.reload()
    expect(desk.get_by_role("alert")).to_contain_text("“yes” is not confirmed yet")
    assert "Redis" not in desk.content()
    desk.unroute_all(behavior="wait")
    expect(desk.locator("#saved")).to_have_text("Already received: yes")
    assert (labels_of(campaign), campaign.status()["budget"]["spent"]) == ({row: "yes"}, 1)

    desk.route("**/v1/**", lambda route: route.fulfill(status=404, body="<h1>A proxy's page</h1>"))
    desk.reload()
    expect(desk.get_by_text("Fairloop is not answering", exact=True)).to_be_visible()
    desk.unroute_all(behavior="wait")
    assert row_on(desk) != row
    expect(desk.locator("#progress")).to_contain_text("1 labeled")

    campaign.revoke_key(campaign.keys()[0]["id"])
    desk.keyboard.press("1")
    expect(desk.get_by_role("alert")).to_contain_text("“no” was not saved. This key does not work")


def test_a_stopped_labeler_and_a_failed_campaign_are_told_so_and_poll_slowly(service, sit):
    campaign = small_campaign(service, batch_size=1)
    campaign.set_bounds("ann", max_skips=1)
    desk = sit(campaign)
    press(desk, "s")
    expect(desk.get_by_text("No more rows for now")).to_be_visible()

    polls, failed = [], {"Fairloop-State": "failed", "Retry-After": "30"}
    desk.route("**/batch?*", lambda route: polls.append(route.fulfill(status=204, headers=failed)))
    desk.reload()
    expect(desk.get_by_text("The campaign has a problem")).to_be_visible()
    desk.wait_for_timeout(500)
    assert len(polls) == 1
