"""Saved campaigns, and earlier models."""

import zipfile

import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import fairloop
from fairloop.errors import InputError, NotFoundError
from tests.fixtures.make_format_1 import ANSWERS, FOLDER, STRATEGIES, TABLE, unfinished
from tests.people import SETTINGS, play


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_loaded_campaign_goes_on_to_the_same_batches(strategy, tmp_path):
    campaign, path = unfinished(strategy), tmp_path / "campaign.zip"
    campaign.save(path)
    assert path.stat().st_mode & 0o077 == 0
    loaded = fairloop.Campaign.load(path, clock=lambda: 1.7e9)
    assert loaded.answers().equals(campaign.answers())
    assert play(loaded, ANSWERS) == play(campaign, ANSWERS)
    assert loaded.labels().equals(campaign.labels())
    assert loaded.status()["fairness"] == campaign.status()["fairness"]
    loaded.save(path)
    assert fairloop.Campaign.load(path).ask() is None


def test_a_campaign_keeps_its_own_classifier(tmp_path):
    campaign = fairloop.Campaign(TABLE, **SETTINGS, budget=40, learner=GaussianNB(), strategy="entropy")
    play(campaign, ANSWERS, 2)
    campaign.save(tmp_path / "campaign.zip")
    assert play(fairloop.Campaign.load(tmp_path / "campaign.zip"), ANSWERS) == play(campaign, ANSWERS)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_stored_campaign_of_format_1_opens_and_goes_on(strategy):
    campaign = fairloop.Campaign.load(FOLDER / f"format-1-{strategy}.zip", clock=lambda: 1.7e9)
    assert campaign.status()["budget"] == {"total": 90, "spent": 40, "in_flight": 9, "left": 41, "extra": 0}
    assert campaign.answers()["action"].value_counts().to_dict() == {"label": 41, "withdrawal": 1, "skip": 1}
    expected = pd.read_csv(FOLDER / f"format-1-{strategy}.csv")["score"]
    assert campaign.model.predict_with_scores(TABLE[:20])[1] == pytest.approx(expected.to_numpy(), abs=1e-5)
    assert sum(map(len, play(campaign, ANSWERS))) == 50


def rewritten(path, change):
    with zipfile.ZipFile(FOLDER / "format-1-falcon.zip") as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            if (content := change(name, old.read(name))) is not None:
                new.writestr(name, content)
    return path


@pytest.mark.parametrize("part", [".arrow", "log.jsonl", "state.json", "fairloop.json"])
@pytest.mark.parametrize("damage", [None, b"[1]", b'{"kind": "other"}'])
def test_a_damaged_file_is_refused(tmp_path, part, damage):
    path = rewritten(tmp_path / "damaged.zip", lambda name, content: damage if name.endswith(part) else content)
    with pytest.raises(InputError, match=r"damaged|format"):
        fairloop.Campaign.load(path)


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    path = rewritten(tmp_path / "later.zip", lambda _, content: content.replace(b'{"format":1', b'{"format":2'))
    with pytest.raises(InputError, match="Upgrade Fairloop"):
        fairloop.Campaign.load(path)


@pytest.mark.parametrize(
    "settings", [{"strategy": "falcon"}, {"strategy": "auto"}, {"learner": "mlp", "strategy": "entropy"}]
)
def test_an_earlier_version_predicts_as_it_did(settings):
    campaign, seen = fairloop.Campaign(TABLE[:220], **SETTINGS, budget=50, **settings), {}
    for done in range(5):
        seen[campaign.model.version] = campaign.model.predict_with_scores(TABLE)[1]
        play(campaign, ANSWERS, 1)
        if done == 2:
            campaign.add_rows(TABLE[220:])
    assert len(seen) > 2
    assert [entry["version"] for entry in campaign.models()] == list(range(1, campaign.model.version + 1))
    for version, scores in seen.items():
        model = campaign.model_version(version)
        assert model.version == version
        assert model.predict_with_scores(TABLE)[1] == pytest.approx(scores, abs=1e-3)
    with pytest.raises(NotFoundError):
        campaign.model_version(0)
