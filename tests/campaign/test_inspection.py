"""Columns get the role that a person would give them, and what is unclear is asked in one go."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairloop
from fairloop import InputError
from fairloop.campaign import leaks
from fairloop.campaign.model import Model
from fairloop.tables.read import ADULT

ROWS = 600
START = {"label": "paid", "positive": "yes", "sensitive": "sex", "budget": 20, "strategy": "random"}


@pytest.fixture
def loans():
    random = np.random.default_rng(7)
    risk, age = random.normal(size=ROWS), random.integers(18, 80, ROWS)
    paid = np.where(risk + random.normal(size=ROWS) < 0.4, "yes", "no")
    return pd.DataFrame({"sex": random.choice(["F", "M"], ROWS), "age": age, "risk": risk, "paid": paid})


def pool(table, seeds=300):
    return table.assign(paid=table["paid"].where(table.index < seeds))


def roles(table, **settings):
    return {each["name"]: each["role"] for each in fairloop.inspect(table, **settings)["columns"]}


def flipped(marks, share):
    return marks ^ (np.random.default_rng(1).random(len(marks)) < share)


def test_copies_are_found_and_strong_features_are_not(loans):
    male, noise = (loans["sex"] == "M").to_numpy(), np.random.default_rng(2).normal(size=ROWS)
    copies = {
        "g": male + 1,
        "with_typos": np.where(flipped(male, 0.01), "Man", "Woman"),
        "title": np.where(male, "Mr", np.where(noise > 0, "Ms", "Mrs")),
        "with_gaps": np.where(noise > 0.5, np.nan, male),
        "leave_days": np.where(male, np.nan, noise),
    }
    honest = {"height": 3 * male + noise, "veteran": flipped(male, 0.08), "rare": male & (noise > 2), "flat": 1}
    honest["cycle"] = 2 * (loans["age"] % 5) + male
    found = roles(loans.assign(**copies, **honest), sensitive="sex")
    assert [name for name, role in found.items() if role == "copy"] == list(copies)


def test_parts_and_other_units_of_a_sensitive_column_are_copies(loans):
    origin = np.array(["north", "south", "east", "west"])[np.arange(ROWS) % 4]
    table = loans.assign(origin=origin, is_east=(origin == "east") * 1, born=2024 - loans["age"])
    table["decade"] = (table["age"] // 10).astype(str) + "0-ish"
    table["decade"] = "in their " + table["decade"]
    found = roles(table, sensitive=["origin", "age"], bands={"age": [45]})
    assert [name for name, role in found.items() if role == "copy"] == ["is_east", "born", "decade"]
    assert roles(table, sensitive="decade")["age"] == "copy"


def test_copies_and_names_are_neither_read_nor_shown_unless_named(loans):
    surnames = np.array(["Abara", "Berg", "Costa", "Dang", "Eze"])[loans["age"] % 5]
    table = pool(loans.assign(SexCode=(loans["sex"] == "F") * 1, LastName=surnames))

    def read_and_shown(**settings):
        campaign = fairloop.Campaign(table, **START, **settings)
        return set(campaign.model.encoder.columns) - {"age", "risk"}, set(campaign.ask().items[0]["data"]) - {
            "age",
            "risk",
        }

    assert read_and_shown(categorical="SexCode") == (set(), set())
    assert read_and_shown(group_aware=True) == ({"sex", "SexCode"}, set())
    assert read_and_shown(keep="SexCode", show=["LastName"]) == ({"SexCode"}, {"LastName"})
    methods = fairloop.compare(table, label="paid", positive="yes", sensitive="sex", methods="drop_sensitive")[
        "methods"
    ]
    assert methods[0]["dropped"] == ["sex", "SexCode"]


def test_people_are_told_from_things():
    people = ["Mary Ash", "John Birch", "Priya Cedar", "Omar Dale", "Laura Elm", "Xavi Fir"] * 10
    things = ["Blue Mug", "Red Lamp", "Oak Desk", "Tin Cup", "Wool Rug", "Iron Pan"] * 10
    table = {"handled_by": people, "product_name": things, "contact": [f"p{row % 7}@example.org" for row in range(60)]}
    assert roles(table) == {"handled_by": "name", "product_name": "category", "contact": "name"}


@pytest.mark.parametrize("held_out", [False, True])
def test_leaks_are_named_and_a_strong_feature_stays(loans, held_out):
    paid, noise = (loans["paid"] == "yes").to_numpy(), np.random.default_rng(3).normal(size=ROWS)
    table = loans.assign(
        state=np.where(paid, "closed", "written off"),
        lost=np.where(paid, np.nan, noise),
        grade=np.where(paid, 10, 0) + loans["age"] % 10,
        rating=3 * paid + noise,
    )
    tables = {"table": pool(table[:300], 0), "test": table[300:]} if held_out else {"table": pool(table)}
    status = fairloop.Campaign(**tables, **START).status()
    assert list(status["left_out"]) == ["state", "lost"]
    assert [name for name in table if any(f"'{name}'" in note for note in status["notes"])] == [
        "state",
        "lost",
        "grade",
    ]


def test_a_leak_is_named_once_the_labels_show_it(loans, monkeypatch):
    paid, noise = (loans["paid"] == "yes").to_numpy(), np.random.default_rng(3).normal(size=ROWS)
    table = loans.assign(state=np.where(paid, "closed", "open"), lost=np.where(paid, np.nan, noise), flag=paid * 1)
    table["rating"] = 2 * paid + noise
    looks, find, named = [], leaks.find_leaks, []
    monkeypatch.setattr(leaks, "find_leaks", lambda *given: looks.append(len(given[-1])) or find(*given))
    campaign = fairloop.Campaign(pool(table, 0), **START | {"budget": 160}, classes=["no", "yes"], keep="flag")
    while batch := campaign.ask(size=20):
        campaign.tell({row: table["paid"][int(row)] for row in batch.ids})
        named.append([name for name in table if f"'{name}'" in " ".join(campaign.status()["notes"])])
    assert named == [[]] * 2 + [["state", "lost"]] * 6
    assert looks[:2] == [60, 100]
    assert len(looks) <= 3


def test_a_monitor_asks_for_bands_when_the_numbers_come_a_few_at_a_time():
    def post(monitor, value):
        return monitor.record([{"id": value, "sex": "F", "age": value, "decision": 1}])["accepted"]

    ages, codes = (fairloop.Monitor(sensitive=["sex", "age"], positive=1, categorical=each) for each in ([], "age"))
    assert sum(post(ages, age) for age in range(20, 30)) == 10
    with pytest.raises(InputError, match=r"'age' has 11 different numbers.*`bands`"):
        post(ages, 30)
    assert len(ages.rows()) == 10
    assert sum(post(codes, code) for code in range(20, 35)) == 15


def test_your_own_classifier_gets_no_value_as_none_and_no_bands_that_it_never_saw(loans):
    def pipeline(*names):
        encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), list(names)))
        return make_pipeline(encode, LogisticRegression())

    table = loans.assign(job=np.where(loans["risk"] > 0.5, "NA", np.array(["cook", "nurse"])[loans["age"] % 2]))
    with_none = table.assign(job=table["job"].where(table["job"] != "NA"))
    fitted = fairloop.Campaign(pool(table), **START, learner=pipeline("job")).model.predictor.scorer.estimator
    assert pd.isna(fitted[0].transformers_[0][1].categories_[0]).tolist() == [False, False, True]
    trained = pipeline("job").fit(with_none[["job"]], table["paid"])
    model = fairloop.Campaign(pool(table), **START, learner=FrozenEstimator(trained)).model
    assert model.predict_proba(table) == pytest.approx(trained.predict_proba(with_none))
    on_ages = FrozenEstimator(pipeline("age").fit(table[["age"]], table["paid"]))
    with pytest.raises(InputError, match="reads 'age', of which `bands`"):
        fairloop.Campaign(
            pool(table), **START | {"sensitive": "age"}, bands="age=40", group_aware=True, learner=on_ages
        )


def test_adult_has_no_false_alarm():
    found = roles(ADULT, label="income", sensitive=["sex", "race"])
    assert set(found.values()) == {"number", "category", "sensitive", "label"}


@pytest.mark.parametrize("rows", [1, 12, 60, 400])
def test_amounts_with_a_word_stay_amounts_and_labelers_see_the_word(loans, rows):
    waived, fee = loans.index >= ROWS - rows, (1000 + 300 * loans["risk"]).round(2).astype(str)
    table = pool(loans.drop(columns="risk"))[::-1].reset_index(drop=True)
    worded, emptied = (table.assign(fee=np.where(waived, word, fee)[::-1]) for word in ("Waived", ""))
    first, second = (fairloop.Campaign(each, **START) for each in (worded, emptied))
    model = Model.from_json(first.model.to_json())
    np.testing.assert_allclose(model.predict_proba(worded), second.model.predict_proba(emptied))
    assert all(item["data"]["fee"] == worded["fee"][int(item["id"])] for item in first.ask().items)


def test_codes_stay_codes(loans):
    digit = loans["age"] % 9
    table = {"office": digit.map("{:03}".format), "dept_id": digit, "salary": (digit * 900).map("{:06}".format)}
    table["diagnosis"] = np.where(loans.index % 40, loans["age"].astype(str), "V" + digit.astype(str))
    assert roles(table) == {"office": "code", "dept_id": "code", "salary": "number", "diagnosis": "category"}


def test_every_question_is_asked_at_once_and_the_settings_settle_them(loans):
    table = pool(loans).fillna({"paid": "Pending"}).assign(a=loans["age"].astype(str), b=loans["risk"].astype(str))
    table.loc[4, "a"], table.loc[9, "b"] = "4o", "x-1x"
    with pytest.raises(InputError) as raised:
        fairloop.Campaign(table, **START | {"sensitive": "age"})
    asked = [(each["column"], each["field"]) for each in raised.value.errors]
    assert asked == [("age", "bands"), ("paid", "missing"), ("a", "categorical"), ("b", "categorical")]
    settled = START | {"sensitive": "age", "bands": {"age": [40]}, "missing": ["pending", "4o", "x-1x"]}
    campaign = fairloop.Campaign(table, **settled, group_aware=True)
    assert campaign.model.classes == ["no", "yes"]
    sizes = {each["name"]: each["rows"] for each in fairloop.inspect(table, sensitive="age", bands="age=40")["groups"]}
    assert sizes == {"under 40": (loans["age"] < 40).sum(), "40 and over": (loans["age"] >= 40).sum()}
    young, also_young, old = campaign.model.predict_proba(table.loc[[0] * 3].assign(age=[18, 39.5, 40]))[:, 1]
    assert young == also_young != old


def test_ages_ask_for_bands_everywhere(loans):
    table = loans.assign(id=loans.index, decision=(loans["age"] < 40) * 1)
    columns = {"sensitive": "age", "positive": 1}
    for call in (
        lambda: fairloop.audit(table, prediction="decision", **columns),
        lambda: fairloop.compare(table, label="decision", **columns),
        lambda: fairloop.Monitor(**columns).record(table),
        lambda: fairloop.Thresholds().fit(table[["risk"]], table["decision"], sensitive_features=table["age"]),
    ):
        with pytest.raises(InputError, match="bands"):
            call()
    result = fairloop.audit(table, prediction="decision", **columns, bands={"age": [40]}, proxies=False)
    assert (result["verdict"], result["checks"][0]["value"]) == ("fail", 1)
    monitor = fairloop.Monitor(**columns, bands={"age": [40]}, window=200)
    monitor.record(table)
    assert monitor.status()["state"] == "alerting"


def test_a_group_spelled_like_no_value_is_asked_about_or_noted():
    def audited(groups, **settings):
        table = {"g": groups * 30, "d": [0, 1] * 15 * len(groups)}
        result = fairloop.audit(table, prediction="d", positive=1, sensitive="g", **settings)
        return {group["name"] for group in result["breakdowns"][0]["groups"]}, " ".join(result["notes"])

    for word, others in (("None", ["Hindu", "Sikh"]), ("NA", ["EU", "APAC"])):
        with pytest.raises(InputError, match=f"'{word}'.*not_missing"):
            audited([word, *others])
        assert audited([word, *others], not_missing=word)[0] == {word, *others}
        assert audited([word, *others], missing=word)[0] == {"unknown", *others}
    groups, notes = audited(["F", "M", "NA", "?", "refused"], missing="Refused")
    assert groups == {"F", "M", "unknown"}
    assert "'?', 'NA' (60 rows) counts as unknown" in notes


@pytest.mark.parametrize("odd", ["open", "Approved"])
def test_a_label_that_no_decision_has_is_refused_or_settled(odd):
    decisions = ["approve", "deny"] * 20
    table = {"g": list("aabb") * 10, "d": decisions, "y": decisions[:20] + [odd] * 20}
    columns = {"prediction": "d", "label": "y", "positive": "approve", "sensitive": "g"}
    with pytest.raises(InputError, match=f"'{odd}'.*`missing`"):
        fairloop.audit(table, **columns)
    assert fairloop.audit(table, **columns, missing=odd)["accuracy"] == 1
    assert fairloop.audit(table, **columns, not_missing=odd)["accuracy"] == 0.5
