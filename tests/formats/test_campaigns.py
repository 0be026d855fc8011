"""Campaigns and models that the first release saved open whole, and go on."""

import pytest

import fairloop
from tests.fixtures.format_1 import FOLDER, assert_predicts, assert_whole, clock, finish, recorded, unpack

EXPECTED = recorded("campaigns")
SAME_PICKS = [case for case, found in EXPECTED.items() if found["settings"]["strategy"] == "falcon"]


def load(case, path=None):
    if case in ("cfa", "adversarial"):
        pytest.importorskip("torch")
    return fairloop.Campaign.load(path or FOLDER / f"{case}.zip", clock=clock)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return unpack("models", tmp_path_factory.mktemp("models"))


@pytest.mark.parametrize("case", EXPECTED)
def test_a_model_file_predicts_as_it_did_also_when_saved_again(case, models):
    model = fairloop.Model.load(models / f"{case}.json")
    assert_predicts(model, case, EXPECTED[case]["model_file"])
    model.save(models / "again.json")
    assert_predicts(fairloop.Model.load(models / "again.json"), case, EXPECTED[case]["model_file"])


@pytest.mark.parametrize("case", EXPECTED)
def test_a_campaign_opens_whole_and_goes_on_to_its_end(case, tmp_path):
    campaign, expected = load(case), EXPECTED[case]
    assert_whole(campaign, case, expected)
    if expected["settings"]["mitigation"] == "none":  # the release tuned an earlier version's rule anew
        assert_predicts(campaign.model_version(1), case, expected["first_model"], 1e-3)
    campaign.save(tmp_path / "again.zip")
    campaign = load(case, tmp_path / "again.zip")
    assert_whole(campaign, case, expected)

    if case not in SAME_PICKS:
        campaign.update(batch_size=100)  # each round refits, which is slow for networks and forests
    batches, released = (list(map(sorted, each)) for each in (finish(campaign, case), expected["batches"]))
    assert batches[0] == released[0]
    if case in SAME_PICKS:
        assert batches == released
    status = campaign.status()
    assert (status["state"], status["budget"]) == ("finished", expected["final_budget"])
    assert campaign.model.version > expected["versions"][-1]
