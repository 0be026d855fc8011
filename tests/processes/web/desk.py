"""The labeling page, as a labeler works it."""

import csv
import io

from tests.people import SETTINGS, hide, people

READY = "#skip[aria-disabled=false]"


def small_campaign(service, table=None, **settings):
    quick = {"budget": 30, "batch_size": 3, "strategy": "random"}
    return service.client.create(hide(people(200))[0] if table is None else table, **SETTINGS | quick | settings)


def row_on(desk):
    """The id of the row on show, once it can be answered."""
    desk.wait_for_selector(READY)
    return desk.locator("#row").get_attribute("data-id")


def press(desk, key):
    """Press a key, and wait until the row on show has gone."""
    row = row_on(desk)
    desk.keyboard.press(key)
    desk.wait_for_selector(f'#row[data-id="{row}"]', state="hidden")
    return row


def labels_of(campaign):
    lines = csv.DictReader(io.StringIO(campaign.download("labels").decode("utf-8-sig")))
    return {line["id"]: line["label"] for line in lines if line["labeler"]}
