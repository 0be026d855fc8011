"""The dashboard in real Chromium."""

from playwright.sync_api import expect

from fairloop.simulation import ADULT_SETTINGS, hide_labels
from fairloop.tables.read import ADULT
from tests.people import SETTINGS, hide, people, play
from tests.processes.web.desk import labels_of, press, row_on
from tests.processes.web.visitor import fits, sign_in

MARKUP = "<img src=x onerror=alert(1)>"


def tile(page, title):
    return page.locator(".tiles .card", has=page.get_by_text(title, exact=True)).locator(".value")


def test_upload_adult_start_a_campaign_label_rows_and_see_the_numbers_move(service, open_page, tmp_path):
    scenario = hide_labels(ADULT, ADULT_SETTINGS | {"budget": 20})
    for role in ("table", "validation"):
        getattr(scenario, role).to_pandas().to_csv(tmp_path / f"{role}.csv", index=False)
    page = open_page()
    sign_in(page, service)
    page.get_by_role("link", name="Start a campaign").click()
    page.get_by_label("File").set_input_files(tmp_path / "table.csv")
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_text(f"{scenario.table.num_rows:,} rows, 14 columns")).to_be_visible()
    page.get_by_label("Label column").select_option("income")
    expect(page.locator("#positive-hint")).to_contain_text("<=50K, >50K")
    page.get_by_label("Positive label").fill(">50K")
    page.get_by_role("group", name="Groups").get_by_label("sex").check()
    page.get_by_label("Budget").fill("20")
    page.get_by_text("More settings").click()
    page.get_by_label("Validation file").set_input_files(tmp_path / "validation.csv")
    page.get_by_role("button", name="Start the campaign").click()

    expect(tile(page, "Gap")).to_contain_text("0.")
    expect(tile(page, "Labels spent")).to_have_text("0")
    campaign, first_gap = service.client.campaign(page.url.rpartition("/")[2]), tile(page, "Gap").inner_text()
    page.get_by_label("Labeler's name").fill("desk 1")
    page.get_by_role("button", name="Make a key").click()
    link = page.get_by_label("Send them this link").input_value()
    page.get_by_role("link", name="Back to the campaign").click()
    page.get_by_text("Show the numbers").first.click()
    page.evaluate("window.neverReloaded = true")

    desk = open_page()
    desk.goto(link)
    given = {}
    for _ in range(20):
        answer = scenario.answers[row_on(desk)]
        assert "sex" not in desk.locator("#cells dt").all_inner_texts()
        given[press(desk, "2" if answer == ">50K" else "1")] = answer
    expect(desk.get_by_text("All done")).to_be_visible()
    assert "#" not in desk.url
    assert labels_of(campaign) == given

    expect(page.locator("#state")).to_have_text("Finished")
    expect(tile(page, "Labels spent")).to_have_text("20")
    assert campaign.ask() is None
    expect(tile(page, "Gap")).to_have_text(f"{campaign.status()['fairness']['gap']:.3f}")
    assert tile(page, "Gap").inner_text() != first_gap
    expect(page.get_by_role("row", name="desk 1")).to_contain_text("20")
    assert page.evaluate("window.neverReloaded && document.activeElement.parentElement.open")

    with page.expect_download() as download:
        page.get_by_role("link", name="Labels", exact=True).click()
    assert download.value.path().read_bytes() == campaign.download("labels")
    page.get_by_role("link", name="Open the report").click()
    expect(page.get_by_text("How it was measured")).to_be_visible()


def test_users_text_stays_text_and_pages_fit_a_phone(service, open_page):
    table = people(300, groups=(MARKUP, "$5 to $9 " + "w" * 80)).rename(columns={"job": f"job {MARKUP}"})
    table["hired"] = table["hired"].replace("yes", MARKUP)
    table[f"job {MARKUP}"] += MARKUP
    pool, answers = hide(table)
    campaign = service.client.create(pool, **SETTINGS | {"positive": MARKUP}, budget=60, strategy="falcon")
    play(campaign, answers, 4)
    page = open_page(375)
    sign_in(page, service)
    own = f"/campaigns/{campaign.id}"
    for path, shown in {
        own: "svg text",
        f"{own}/report": "svg text",
        f"/campaigns/new/{service.client.upload(pool)}": "th",
        f"/label#{campaign.create_key(MARKUP)}": "dd",
    }.items():
        page.goto(service.url + path)
        expect(page.locator(shown, has_text="<img src=x").first).to_be_visible()
        assert page.locator("img").count() == 0
        assert fits(page), path
