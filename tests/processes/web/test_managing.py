"""What a campaign's owner does in real Chromium, each form with only the fields that it requires."""

import io
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.people import SETTINGS, hide, people, play
from tests.processes.web.desk import labels_of, small_campaign
from tests.processes.web.visitor import check_page, downloaded, sign_in
from tests.running import eventually


@pytest.fixture
def tab(service, open_page):
    """Opens one of a campaign's tabs."""
    sign_in(page := open_page(), service)

    def opened(campaign, name):
        page.goto(f"{service.url}/campaigns/{campaign.id}")
        page.get_by_role("navigation", name="Campaign").get_by_role("link", name=name).click()
        return page

    return opened


@pytest.fixture
def vendor():
    """A server that answers every request with its `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(server.status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.url = 500, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def click(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).first.click()


def test_settle_a_tie_correct_a_label_and_manage_a_labeler(service, tab):
    campaign = small_campaign(service, votes=2)
    ids = campaign.ask("ann").ids
    campaign.tell(dict.fromkeys(ids, "yes"), "ann")
    assert set(campaign.ask("bo").ids) == set(ids)
    campaign.tell(dict.fromkeys(ids, "yes") | {ids[0]: "no"}, "bo")
    assert service.http("GET", f"/v1/campaigns/{campaign.id}/batch?wait=30", campaign.create_key("cy")).status == 200

    page = tab(campaign, "Labelers")
    expect(page.get_by_role("row", name="cy")).to_contain_text("3 until 2")
    check_page(page, "labelers")
    click(page, "Release the rows of cy")
    assert campaign.status()["budget"]["in_flight"] == 0
    click(page, "Revoke the key of cy")
    expect(page.get_by_role("row", name="cy")).to_contain_text("Revoked")

    page.get_by_role("link", name="Settle the ties").click()
    check_page(page, "ties")
    click(page, "Settle as no")
    expect(page.get_by_role("heading", name="0 rows")).to_be_visible()
    page.get_by_label("Rows").select_option("labeled")
    page.get_by_label("Row id").fill(ids[1])
    click(page, "Show")
    click(page, "Change to no")
    assert labels_of(campaign) == {ids[0]: "no", ids[1]: "no", ids[2]: "yes"}

    tab(campaign, "Labelers").get_by_role("link", name="ann").click()
    check_page(page, "labeler")
    page.get_by_label("Rows at a time").fill("2")
    click(page, "Save")
    assert campaign.set_bounds("ann")["max_rows"] == 2
    page.get_by_role("link", name="ann").click()
    click(page, "Set them aside")
    assert next(each for each in campaign.labelers()["labelers"] if each["labeler"] == "ann")["answered"] == 0


def test_a_spreadsheet_goes_out_and_back_and_failing_connections_say_why(service, tab, vendor, tmp_path):
    campaign = small_campaign(service)
    page = tab(campaign, "Vendors")
    click(page, "Make a batch")
    page.get_by_label("File for").select_option("csv")
    sheet = pd.read_csv(io.BytesIO(downloaded(page, page.get_by_role("button", name="Download the batch"))))
    sheet.drop(columns="label").assign(verdict="yes").to_csv(tmp_path / "back.csv", index=False)
    page.get_by_label("Filled-in file").set_input_files(tmp_path / "back.csv")
    click(page, "Import the labels")
    expect(page.locator("#import-file-error")).to_contain_text("verdict")
    page.locator("#files").get_by_text("More settings").click()
    page.get_by_label("Column of labels").fill("verdict")
    click(page, "Import the labels")
    expect(page.locator(".outcome")).to_contain_text("New answers: 3")
    assert labels_of(campaign) == dict.fromkeys(sheet["id"], "yes")

    def connections():
        return service.http("GET", f"/v1/campaigns/{campaign.id}/connections").json()["connections"]

    vendor.status = 401
    page.get_by_label("Label Studio's address").fill(vendor.url)
    page.get_by_label("Access token").fill("wrong")
    click(page, "Connect Label Studio")
    expect(page.locator("#label-studio-url-error")).to_contain_text("token")
    expect(page.get_by_label("Access token")).to_have_value("wrong")

    vendor.status = 500
    page.get_by_label("Webhook's address").fill(vendor.url)
    click(page, "Connect the webhook")
    assert page.get_by_label("Give them this secret").input_value().startswith("whsec_")
    eventually(lambda: connections()[0]["error"])
    page.get_by_role("link", name="Results").click()
    expect(page.get_by_text("The connection to vendor")).to_contain_text("500")
    page.get_by_role("link", name="Check it").click()
    check_page(page, "vendors")
    vendor.status = 200
    click(page, "Try now")
    eventually(lambda: connections()[0]["state"] == "working")
    click(page, "Disconnect")
    assert connections() == []


def test_save_choose_a_goal_rename_and_delete(service, tab):
    pool, answers = hide(people(400))
    campaign = service.client.create(pool, **SETTINGS, budget=40, batch_size=20)
    play(campaign, answers)
    before = campaign.status()
    page = tab(campaign, "Settings")
    check_page(page, "settings")
    click(page, "Save")
    assert campaign.status() == before
    tab(campaign, "Settings").get_by_label("Name").fill("Spring intake")
    click(page, "Save")
    assert campaign.status() == before | {"settings": before["settings"] | {"name": "Spring intake"}}
    click(tab(campaign, "Settings"), "Choose the goal 0.1")
    assert campaign.status()["settings"] == before["settings"] | {
        "name": "Spring intake",
        "max_gap": 0.1,
        "min_ratio": 0.6,
    }
    click(tab(campaign, "Settings"), "Delete it")
    assert campaign.id not in [status["id"] for status in service.client.campaigns()]
