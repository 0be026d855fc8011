"""What a batch shows: its columns, and the order of its choices."""

import pytest

import fairloop
from tests.people import SETTINGS, hide, people


def test_the_labels_of_a_practice_campaign_cannot_be_shown():
    table = hide(people(200))[0].assign(truth=people(200)["hired"])
    with pytest.raises(fairloop.InputError, match="`practice` column"):
        fairloop.Campaign(table, **SETTINGS, budget=10, practice="truth", show=["skill", "truth"])
    campaign = fairloop.Campaign(table, **SETTINGS, budget=10, practice="Truth", strategy="random")
    with pytest.raises(fairloop.InputError, match="`practice` column"):
        campaign.update(show=["TRUTH"])
    assert "truth" not in campaign.ask().items[0]["data"]


def test_clearing_show_hides_the_groups_that_it_named():
    table = hide(people(200))[0].assign(is_female=lambda rows: rows["sex"] == "F")
    campaign = fairloop.Campaign(table, **SETTINGS, budget=10, show=["skill", "sex", "is_female"], strategy="random")
    assert list(campaign.ask().items[0]["data"]) == ["skill", "sex", "is_female"]
    campaign.update(show=None)
    assert list(campaign.ask().items[0]["data"]) == ["skill"]


@pytest.mark.parametrize(
    "choices",
    [[1, 2, 10], ["-2", "-1", "0.5", "bad"], ["tier-2", "tier-10"], ["<=50K", ">50K"], ["maybe", "no", "yes"]],
)
def test_choices_go_by_their_numbers_whichever_is_positive(choices):
    table = people(100).drop(columns="hired")
    for positive in choices:
        settings = SETTINGS | {"classes": choices[::-1], "positive": positive}
        assert fairloop.Campaign(table, **settings, budget=10).ask().choices == choices
