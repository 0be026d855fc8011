"""The audit and monitoring pages in real Chromium."""

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference
from playwright.sync_api import expect

from tests.people import hide, people
from tests.processes.web.desk import small_campaign
from tests.processes.web.visitor import barriers, fits, sign_in

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def phone(service, open_page):
    page = open_page(375)
    sign_in(page, service)
    return page


def upload(page, table):
    page.get_by_role("link", name="Audit", exact=True).click()
    file = {"name": "decisions.csv", "mimeType": "text/csv", "buffer": table.to_csv(index=False).encode()}
    page.get_by_label("File").set_input_files(file)
    page.get_by_role("button", name="Upload").click()


def downloaded(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    return download.value.path().read_text()


def test_the_audit_job_from_a_file_without_labels_to_its_report_on_a_phone(phone):
    table = people(600).drop(columns="hired").rename(columns={"network": "network_" + "x" * 50})
    network = table.iloc[:, 3]
    table["decision"] = np.select([network > 1, network > 0], ["offer", MARKUP], "no")
    upload(phone, table)
    phone.get_by_label("Decision column").select_option("decision")
    for value in ("offer", MARKUP):
        phone.get_by_role("group", name="Positive values").get_by_label(value).check()
    phone.get_by_role("group", name="Groups").get_by_label("sex").check()
    assert (fits(phone), barriers(phone)) == (True, {})
    phone.get_by_role("button", name="Run the audit").click()

    gap = f"{demographic_parity_difference(network > 0, network > 0, sensitive_features=table['sex']):.3f}"
    expect(phone.get_by_text("The audit fails")).to_be_visible()
    expect(phone.locator(".tiles .value").first).to_have_text(gap)
    for name in ("Checks", "Proxies for sex"):
        assert phone.get_by_role("group", name=name).evaluate("(box) => box.scrollWidth <= box.clientWidth"), name
    assert (fits(phone), barriers(phone), phone.locator("img").count()) == (True, {}, 0)
    report = downloaded(phone, "Download the report")
    assert ("The audit fails" in report, gap in report, MARKUP in report) == (True, True, False)
    phone.get_by_text("Change the settings").click()
    expect(phone.get_by_role("group", name="Positive values").get_by_role("checkbox", checked=True)).to_have_count(2)


def test_a_monitor_is_made_once_starts_both_kinds_of_campaign_and_is_deleted(service, phone):
    table = hide(people(200))[0].rename(columns={"hired": "decision"})
    campaign = small_campaign(service, table, label="decision", name="Watched")
    monitors = len(service.client.call("GET", "/v1/monitors")["monitors"])
    phone.get_by_role("link", name="Monitoring").click()
    phone.get_by_label("Campaign", exact=True).select_option(campaign.id)
    phone.get_by_label("Window").fill("400")
    phone.get_by_role("button", name="Start a monitor").dblclick()
    expect(phone.get_by_text("No decisions yet")).to_be_visible()
    assert len(service.client.call("GET", "/v1/monitors")["monitors"]) == monitors + 1

    own, traffic = phone.url.removeprefix(service.url), people(800, seed=3).drop(columns="hired")
    column = service.client.call("GET", f"/v1{own}")["settings"]["prediction"]
    traffic[column], traffic["score"] = np.where(traffic["network"] > 0, "yes", "no"), traffic["network"]
    service.client.call("POST", f"/v1{own}/decisions", json={"rows": traffic.to_dict("records")})
    started = []
    for button in ("Build a fair model", "Verify the model in use"):
        phone.goto(service.url + own)
        phone.get_by_label("Budget").fill("30")
        phone.get_by_role("button", name=button).click()
        phone.wait_for_url("**/campaigns/*")
        started.append(service.client.campaign(phone.url.rpartition("/")[2]))
    statuses = [each.status() for each in started]
    assert [status["settings"].get("prediction") for status in statuses] == [None, column]
    assert not {"score", column} & {name for status in statuses for name in status["shown"]}

    for each in (campaign, *started):
        each.delete()
    phone.goto(service.url + own)
    assert phone.locator("main a[href*='/campaigns/']").count() == 0
    assert (fits(phone), barriers(phone)) == (True, {})
    phone.get_by_role("button", name="Delete the monitor").click()
    phone.wait_for_url("**/monitors")
    assert len(service.client.call("GET", "/v1/monitors")["monitors"]) == monitors
