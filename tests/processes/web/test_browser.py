"""Building and verifying in real Chromium, from an empty service to the downloaded report."""

import csv
import io

import pytest
from playwright.sync_api import expect

from tests.people import SETTINGS, hide, people, play
from tests.processes.web.desk import labels_of, press, row_on
from tests.processes.web.visitor import Parsed, check_page, downloaded, fits, sign_in
from tests.running import TOKEN

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(service, open_page):
    service.delete(status["id"] for status in service.client.campaigns())
    sign_in(opened := open_page(), service)
    return opened


def tile(page, title):
    return page.locator(".tiles .card", has=page.get_by_text(title, exact=True)).locator(".value")


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def upload(page, job, table, path):
    table.to_csv(path, index=False)
    page.get_by_role("link", name=job).click()
    page.get_by_label("File", exact=True).set_input_files(path)
    click(page, "Upload and see its columns")
    page.wait_for_selector("#preview")


def started(page, service):
    page.wait_for_selector("#state")
    return service.client.campaign(page.url.rpartition("/")[2])


def test_build_a_model_from_a_file_with_no_labels(service, page, open_page, tmp_path):
    pool, answers = hide(people(400), seed_rows=0)
    check_page(page, "home")
    upload(page, "Build a fair model", pool.assign(gender=pool["sex"] + "."), tmp_path / "people.csv")
    expect(page.get_by_label("Label column")).to_have_value("hired")
    expect(page.get_by_label("All label values")).to_have_attribute("required", "")
    page.get_by_label("All label values").fill("yes\nno")
    click(page, "yes")
    page.get_by_role("group", name="Groups").get_by_label("sex").check()
    page.get_by_label("Budget", exact=True).fill("10")
    expect(page.locator("#outlook")).to_contain_text("Your goal of 0.05 is tighter")
    expect(page.locator("#inspection").get_by_role("row", name="gender")).to_contain_text("a copy")
    expect(page.locator("#seen dt")).to_have_text(["skill", "network", "job"])
    check_page(page, "set-up")
    page.get_by_role("button", name="Start the campaign").dblclick()

    campaign = started(page, service)
    assert len(service.client.campaigns()) == 1
    expect(page.get_by_role("heading", level=1)).to_contain_text("people.csv: hired by sex")
    page.get_by_role("link", name="Invite a labeler").click()
    page.get_by_label("Labeler's name").fill("desk 1")
    click(page, "Make a key")
    link = page.get_by_label("Send them this link").input_value()
    page.reload()
    assert page.get_by_label("Send them this link").input_value() == link
    expect(page.get_by_text("works only on this computer")).to_be_visible()
    check_page(page, "key")
    page.get_by_role("link", name="Back to the campaign").click()
    page.evaluate("window.neverReloaded = true")

    desk, given = open_page(), {}
    desk.goto(link)
    for _ in range(10):
        answer = answers[row_on(desk)]
        given[press(desk, "2" if answer == "yes" else "1")] = answer
    assert labels_of(campaign) == given
    expect(page.locator("#state")).to_have_text("Finished")
    expect(tile(page, "Labels spent")).to_have_text("10")
    assert page.evaluate("window.neverReloaded")
    assert downloaded(page, page.get_by_role("link", name="Labels", exact=True)) == campaign.download("labels")
    report = Parsed(downloaded(page, page.get_by_role("link", name="Report", exact=True)).decode())
    assert report.after("Labels spent") == "10"


def test_practise_verifying_a_model_by_hand_by_step_and_to_the_end(service, page, tmp_path):
    table = people(600).drop(columns="id")
    table["decision"] = (table["network"] > 0).map({True: "yes", False: "no"})
    upload(page, "Verify my model", table, tmp_path / "decisions.csv")
    page.get_by_label("Your model's decisions").select_option("decision")
    page.get_by_label("Label column").select_option("hired")
    click(page, "yes")
    page.get_by_role("group", name="Groups").get_by_label("sex").check()
    page.get_by_role("radio", name="Equal opportunity").check()
    page.get_by_label("Budget", exact=True).fill("60")
    click(page, "Start the campaign")
    expect(page.locator("#label-error")).to_contain_text("Tick “Practice”")
    page.get_by_label("Practice").check()
    click(page, "Start the campaign")

    campaign, own = started(page, service), page.url
    click(page, "Label by hand")
    by_hand = press(page, "1")
    page.goto(own)
    click(page, "Label one batch")
    expect(tile(page, "Labels spent")).to_have_text("11")
    check_page(page, "practice")
    click(page, "Run to the end")
    expect(page.locator("#state")).to_have_text("Finished")
    labels = downloaded(page, page.get_by_role("link", name="Labels", exact=True)).decode("utf-8-sig")
    simulated = [line for line in csv.DictReader(io.StringIO(labels)) if line["label"] and line["id"] != by_hand]
    assert len(simulated) == campaign.status()["budget"]["spent"] - 1 > 10
    assert [line["label"] for line in simulated] == [table["hired"][int(line["id"])] for line in simulated]
    report = Parsed(downloaded(page, page.get_by_role("link", name="Report", exact=True)).decode())
    assert "Practice: decisions.csv: hired by sex" in report.texts
    assert report.after("Gap") == f"{campaign.status()['fairness']['gap']:.3f}"


def test_a_form_outlasts_its_session_an_outage_and_an_error(service, page, errors, tmp_path):
    upload(page, "Build a fair model", hide(people(300))[0], tmp_path / "people.csv")
    people(100, seed=1).to_csv(tmp_path / "held out.csv", index=False)
    page.get_by_label("Label column").select_option("hired")
    page.get_by_label("Positive label").fill("yse")
    page.get_by_role("group", name="Groups").get_by_label("sex").check()
    page.get_by_text("More settings").click()
    page.get_by_label("Test file").set_input_files(tmp_path / "held out.csv")
    page.wait_for_selector("#preview:not([aria-busy])")
    page.context.set_offline(True)
    click(page, "Start the campaign")
    expect(page.get_by_role("alert")).to_contain_text("nothing was sent")
    assert "ERR_INTERNET_DISCONNECTED" in errors.pop()
    page.context.set_offline(False)
    page.context.clear_cookies()
    click(page, "Start the campaign")
    page.get_by_label("Token").fill(TOKEN)
    check_page(page, "sign-in-again")
    page.keyboard.press("Enter")
    expect(page.locator("#positive-error")).to_contain_text("“Positive label” is 'yse'")
    expect(page.get_by_label("Use held out.csv")).to_be_checked()
    click(page, "yes")
    click(page, "Start the campaign")
    started(page, service)
    expect(page.get_by_text("On the test table").first).to_be_visible()


def test_users_text_stays_text_and_pages_fit_a_phone(service, open_page):
    table = people(300, groups=(MARKUP, "$5 to $9 " + "w" * 80)).rename(columns={"job": f"job {MARKUP}"})
    table["hired"] = table["hired"].replace("yes", MARKUP)
    table[f"job {MARKUP}"] += MARKUP
    pool, answers = hide(table)
    settings = SETTINGS | {"positive": MARKUP, "name": MARKUP}
    campaign = service.client.create(pool, **settings, budget=60, strategy="falcon")
    play(campaign, answers, 2)
    campaign.ask(MARKUP)
    page = open_page(375)
    sign_in(page, service)
    own = f"/campaigns/{campaign.id}"
    for path, shown in {
        "/": "a",
        own: "svg text",
        f"{own}/report": "svg text",
        f"{own}/labelers": "th",
        f"{own}/labels": "dd",
        f"{own}/vendors": "h1",
        f"{own}/settings": "h1",
        f"/campaigns/new/{service.client.upload(pool)}": "th",
        f"/label#{campaign.create_key(MARKUP)}": "dd",
    }.items():
        page.goto(service.url + path)
        expect(page.locator(shown, has_text="<img src=x").first).to_be_visible()
        assert page.locator("img").count() == 0
        assert fits(page), path
