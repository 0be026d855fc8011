"""A campaign's name, and the mark of a practice run."""

import fairloop
from tests.people import SETTINGS, hide, people, play

QUICK = SETTINGS | {"budget": 20, "strategy": "random"}


def test_a_campaign_is_named_by_its_file_and_a_new_name_changes_nothing_else(tmp_path):
    pool, answers = hide(people(200))
    pool.to_csv(tmp_path / "people.csv", index=False)
    campaign = fairloop.Campaign(tmp_path / "people.csv", **QUICK)
    play(campaign, answers)
    before, revision = campaign.status(), campaign._journal.ledger.revision
    assert before["settings"]["name"] == "people.csv: hired by sex"
    campaign.update(name="Spring intake")
    assert campaign.status() == before | {"settings": before["settings"] | {"name": "Spring intake"}}
    assert campaign._journal.ledger.revision == revision
    assert "<title>Spring intake" in campaign.report()


def test_a_practice_column_is_no_feature_and_is_hidden_from_labelers():
    table = people(200)
    campaign = fairloop.Campaign(
        hide(table, 0)[0].assign(truth=table["hired"]), **QUICK, classes=["no", "yes"], practice="truth"
    )
    assert set(campaign.ask().items[0]["data"]) == {"skill", "network", "job"}
    assert "truth" not in [feature.name for feature in campaign._journal.plan.encoder.features]
    assert "Practice: hired by sex" in campaign.report()
