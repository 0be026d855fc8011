"""Cells as their tables have them, for the labeling page."""

import fairloop
from tests.people import SETTINGS, hide, people


def test_first_and_added_rows_keep_their_own_spelling_in_any_order():
    first = hide(people(200))[0].assign(share=[f"{row % 100}%" for row in range(200)], count=2**60 + 1)
    added = hide(people(3, seed=1), 0)[0].assign(SHARE=["5.0 %", None, "7%"], count=4.0)
    campaign = fairloop.Campaign(first, **SETTINGS, budget=10, strategy="random")
    campaign.add_rows(added)
    rows, order, shown = campaign._journal.rows, [202, 87, 200, 201, 3], ["share", "count"]
    assert [tuple(item["data"].values()) for item in rows.items(order, shown, written=True)] == [
        ("7%", "4"),
        ("87%", str(2**60 + 1)),
        ("5.0 %", "4"),
        (None, "4"),
        ("3%", str(2**60 + 1)),
    ]
    assert rows.items([87], shown)[0]["data"]["share"] == 0.87
