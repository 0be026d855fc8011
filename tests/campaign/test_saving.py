"""Saved campaigns, and earlier models."""

import zipfile
from unittest.mock import Mock

import pytest
from sklearn.naive_bayes import GaussianNB

import fairloop
from fairloop.campaign import assessing
from fairloop.errors import InputError, NotFoundError
from tests.fixtures.format_1 import FOLDER
from tests.people import SETTINGS, hide, people, play

TABLE, ANSWERS = hide(people(260))


def unfinished(strategy):
    """A campaign with every kind of history: added rows, a correction, a withdrawal, a skip and an open batch."""
    campaign = fairloop.Campaign(
        TABLE[:220], validation=people(120, seed=1), clock=lambda: 1.7e9, **SETTINGS, budget=60, strategy=strategy
    )
    first, *_ = play(campaign, ANSWERS, 4)
    campaign.add_rows(TABLE[220:])
    campaign.update(budget=90, max_gap=0.04)
    campaign.tell({first[0]: "yes" if ANSWERS[first[0]] == "no" else "no"})
    campaign.withdraw(first[1:2])
    campaign.tell({campaign.ask().ids[0]: None})
    return campaign


@pytest.mark.parametrize("strategy", ["falcon", "auto"])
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


def rewritten(path, change):
    with zipfile.ZipFile(FOLDER / "falcon.zip") as old, zipfile.ZipFile(path, "w") as new:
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
    path = rewritten(tmp_path / "later.zip", lambda _, content: content.replace(b'{"format":1', b'{"format":99'))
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


def test_a_loaded_campaign_fits_its_model_of_the_groups_again_only_for_a_new_pool(tmp_path, monkeypatch):
    campaign = fairloop.Campaign(TABLE[:220], **SETTINGS, budget=90)
    play(campaign, ANSWERS, 2)
    campaign.save(tmp_path / "campaign.zip")
    monkeypatch.setattr(assessing, "fit_group_model", fit := Mock(wraps=assessing.fit_group_model))
    loaded = fairloop.Campaign.load(tmp_path / "campaign.zip")
    assert play(loaded, ANSWERS, 3) == play(campaign, ANSWERS, 3)
    assert fit.call_count == 0
    for each in (loaded, campaign):
        each.add_rows(TABLE[220:])
    assert play(loaded, ANSWERS) == play(campaign, ANSWERS)
    assert fit.call_count == 2
