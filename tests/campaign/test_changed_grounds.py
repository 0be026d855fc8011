"""A verdict does not outlive the rows, the goal or the answers that it was about."""

import pandas as pd
import pytest

import fairloop
from fairloop.campaign.events import Stopped
from fairloop.campaign.measuring import measure
from fairloop.campaign.status import status
from tests.campaign.test_verify import decided, gap_of, verified
from tests.people import SETTINGS, hide, people, play


def test_added_rows_take_a_pass_away_until_they_are_sampled():
    first, later = decided(), decided(12_000, seed=1)
    later.loc[(later["sex"] == "F") & (later["skill"] < 1.5), "decision"] = "no"
    campaign, (more, answers) = verified(first, max_gap=0.4, budget=3000), hide(later, 0)
    assert campaign.status()["verdict"] == "met"
    campaign.add_rows(more)
    found = campaign.status()
    assert (found["verdict"], found["fairness"]["labels_to_decide"]) == ("not enough evidence", None)
    assert "12,000 added rows" in found["verdict_reason"]
    play(campaign, answers | hide(first)[1])
    low, high = campaign.status()["fairness"]["interval"]
    assert 0.4 < low < gap_of(pd.concat([first, later])) < high


def test_a_verifying_campaign_cannot_be_given_a_stream_later():
    with pytest.raises(fairloop.InputError, match="add_rows"):
        verified(decided(200), budget=10).update(stream_rate=0.1)


def test_an_early_stop_does_not_narrow_the_intervals():
    table, answers = hide(people(2000))
    campaign = fairloop.Campaign(table, **SETTINGS, budget=500, batch_size=100, stop_early=True)
    play(campaign, answers, 1)
    journal, before = campaign._journal, campaign.status()["fairness"]["interval"]
    journal.record(Stopped(0.0, "More labels have stopped helping."))
    after = measure(journal.data, journal.ledger, journal.trained().latest.model, None, 1)
    assert after["models"]["current"]["fairness"]["interval"] == before


def test_a_campaigns_own_model_is_proved_on_added_rows_too():
    (table, answers), (more, more_answers) = hide(people(4000), 0), hide(people(4000, seed=1), 0)
    given = {"classes": ["no", "yes"], "budget": 1000, "batch_size": 200, "max_gap": 0.15}
    campaign = fairloop.Campaign(table, **SETTINGS, **given)
    play(campaign, answers)
    assert campaign.status()["verdict"] == "met"
    campaign.add_rows(more)
    assert "4,000 added rows yet" in campaign.status()["verdict_reason"]
    campaign.update(budget=2000)
    play(campaign, answers | more_answers)
    assert campaign.status()["verdict"] == "met"


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda campaign: campaign.update(cutoff=0.95), "not enough evidence"),
        (lambda campaign: campaign.set_aside("default"), "not enough evidence"),
        (lambda campaign: campaign.add_rows(hide(decided(100, seed=1), 0)[0]), "not enough evidence"),
        (lambda campaign: campaign.update(batch_size=7), "met"),
    ],
)
def test_figures_from_before_a_change_give_no_verdict_on_it(change, verdict):
    """In the service, the status is read before the trainer has measured again."""
    campaign = verified(max_gap=0.5, batch_size=200)
    journal = campaign._journal
    before, _ = journal.measured()
    change(campaign)
    assert status(journal.id, journal.plan, journal.ledger, before)["verdict"] == verdict
