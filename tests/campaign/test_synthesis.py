import numpy as np
import pandas as pd
import pytest

import fairloop
from fairloop.errors import NotReadyError
from tests.people import SETTINGS, hide, people, play
from tests.strategies.rounds import three_classes

PLAIN = SETTINGS | {"strategy": "entropy", "budget": 100, "batch_size": 30}


def varied(table):
    random = np.random.default_rng(0)
    return table.assign(
        age=random.integers(18, 70, len(table)),
        children=np.where(random.random(len(table)) < 0.2, np.nan, random.integers(4, size=len(table))),
        code=random.choice([10, 20, 70], len(table)),
        member=random.random(len(table)) < 0.5,
        name=[f"person {row}" for row in range(len(table))],
    )


def made(campaign, count):
    ids = campaign.synthesize(count)
    batch = campaign.ask()
    assert sorted(batch.ids) == sorted(ids)
    return pd.DataFrame([item["data"] for item in batch.items], index=batch.ids)


@pytest.mark.parametrize(
    ("table", "learner", "as_file"),
    [(people(), "logistic", False), (people(), "logistic", True), (three_classes(), "gradient_boosting", False)],
    ids=["logistic", "from a file", "three classes"],
)
def test_rows_are_new_valid_and_near_the_boundary(table, learner, as_file, tmp_path):
    table = varied(table)
    hidden = hide(table, 150)[0]
    hidden.to_csv(tmp_path / "table.csv", index=False)
    shown = [name for name in table if name not in ("id", "hired")]
    campaign = fairloop.Campaign(
        tmp_path / "table.csv" if as_file else hidden, **PLAIN, learner=learner, categorical=["code"], show=shown
    )
    rows = made(campaign, 30)

    assert len(rows.drop_duplicates()) == 30
    assert rows.merge(table, on=["skill", "network"]).empty
    for name in ("sex", "job", "code", "member"):
        assert set(rows[name].astype(str)) <= set(table[name].astype(str))
    for name in ("skill", "network", "age", "children"):
        assert rows[name].dropna().between(table[name].min(), table[name].max()).all()
    assert (rows[["age", "children"]].fillna(0) % 1 == 0).all(axis=None)
    assert rows["name"].isna().all()

    def leads(some):
        chances = np.sort(campaign.model.predictor.predict_proba(campaign.model._encode(some)), axis=1)
        return chances[:, -1] - chances[:, -2]

    assert leads(rows).max() < np.quantile(leads(table), 0.15)


def test_rows_are_marked_trained_on_and_never_measured():
    table, answers = hide(people())
    campaign = fairloop.Campaign(table, **PLAIN)
    measured_on = campaign.status()["fairness"]["measured_on"]
    ids = campaign.synthesize(25) + campaign.synthesize(25)
    assert len(set(ids)) == 50
    play(campaign, answers | dict.fromkeys(ids, "yes"))
    labels, training = campaign.labels(), campaign.training_set()
    assert set(labels["id"][labels["origin"] == "synthetic"]) == set(ids)
    assert set(training["id"][training["origin"] == "synthetic"]) == set(ids)
    assert labels["origin"][labels["use"] == "validation"].tolist() == ["pool"] * 20
    assert campaign.status()["fairness"]["measured_on"] == measured_on


def test_dates_and_numbered_ids_stay_valid():
    days = pd.to_datetime("2020-01-01") + pd.to_timedelta(np.arange(600) % 50, "D")
    table = hide(people().assign(id=np.arange(600), day=days))[0]
    assert set(pd.to_datetime(made(fairloop.Campaign(table, **PLAIN), 10)["day"])) <= set(days)


def test_numbers_as_people_type_them_stay_in_range(tmp_path):
    table = hide(people())[0].assign(pay=np.arange(600) * 7.25 + 1000, day="2024-01-31")
    table.to_csv(tmp_path / "table.csv", index=False, sep=";", decimal=",")
    rows = made(fairloop.Campaign(tmp_path / "table.csv", **PLAIN), 10)
    assert rows["pay"].between(1000, table["pay"].max()).all()
    assert set(rows["day"]) == {"2024-01-31"}


def test_what_cannot_be_made_is_refused_with_the_reason():
    campaign = fairloop.Campaign(hide(people())[0], **PLAIN)
    for count, cause in ((0, "whole number"), (1.5, "whole number"), (10**6, "whole number"), (81, "covers 80")):
        with pytest.raises(fairloop.InputError, match=cause):
            campaign.synthesize(count)
    with pytest.raises(NotReadyError, match="no decision boundary yet"):
        fairloop.Campaign(hide(people(), 0)[0], **PLAIN, classes=["no", "yes"]).synthesize(1)
    coarse = hide(people().assign(skill=lambda rows: rows["skill"] > 0).drop(columns=["network", "job"]))[0]
    with pytest.raises(NotReadyError, match="too few distinct values"):
        fairloop.Campaign(coarse, **PLAIN).synthesize(1)
