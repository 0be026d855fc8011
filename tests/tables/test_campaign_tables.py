"""Tables as a campaign and its model meet them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import fairloop
from tests.people import SETTINGS, hide, people, play

PLAIN = SETTINGS | {"budget": 30, "strategy": "entropy"}


def staff(rows=200, seed=0):
    random = np.random.default_rng([seed, 1])  # with the draws of `people`, a column would copy sex
    return people(rows, seed).assign(
        joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=rows), "D"),
        member=random.random(rows) < 0.5,
        branch=random.choice([1, 2, 30, np.nan], rows),
        region=random.choice(["Zürich", "NA", "south"], rows),
    )


@pytest.fixture(scope="module")
def model():
    return fairloop.Campaign(hide(staff(), 150)[0], **PLAIN, categorical=["branch"]).model


def test_a_row_gets_the_same_score_however_it_comes(model, tmp_path):
    new = staff(40, seed=1)
    new.to_csv(tmp_path / "csv", index=False)
    new.to_csv(tmp_path / "german", index=False, sep=";", decimal=",", date_format="%d.%m.%Y", encoding="cp1252")
    new.to_json(tmp_path / "jsonl", orient="records", lines=True, date_format="iso")
    new.to_parquet(tmp_path / "parquet")
    new.to_excel(tmp_path / "book.xlsx", index=False)
    expected = model.predict_with_scores(new)[1]
    assert len(set(expected)) == 40
    held = [pd.read_csv(tmp_path / "csv"), pl.from_pandas(new), new[new.columns[::-1]].rename(columns=str.upper)]
    for rows in [*tmp_path.iterdir(), *held]:
        assert model.predict_with_scores(rows)[1] == pytest.approx(expected, abs=1e-6), rows
    alone = [model.predict_with_scores([record])[1][0] for record in new.to_dict("records")]
    assert alone == pytest.approx(expected, abs=1e-6)


def test_an_unseen_category_or_a_missing_number_gets_a_prediction(model):
    assert set(model.predict(staff(20).assign(job="astronaut", skill=None, joined=None))) <= {"yes", "no"}


def test_a_missing_column_is_named(model):
    with pytest.raises(fairloop.InputError, match="'skill'"):
        model.predict(staff(20).drop(columns="skill"))


def test_an_untidy_file_gives_the_batches_of_a_clean_table(tmp_path):
    table, answers = hide(staff())
    untidy = table.assign(sex=table["sex"].where(table.index % 5 > 0, table["sex"].str.lower() + " "))
    text = untidy.rename(columns=str.title).to_csv(index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
    (tmp_path / "staff").write_text(f"Staff list\n\n{text};;;;;;;;;\n", encoding="utf-16")
    assert play(fairloop.Campaign(tmp_path / "staff", **PLAIN), answers) == play(
        fairloop.Campaign(table, **PLAIN), answers
    )


def test_empty_sensitive_cells_are_a_group():
    table, _ = hide(people())
    table.loc[::10, "sex"], table.loc[5::10, "sex"] = None, " "
    groups = fairloop.Campaign(table, **PLAIN).status()["groups"]
    assert sorted(group["name"] for group in groups) == ["F", "M", "unknown"]


def test_names_and_row_numbers_are_left_out_and_the_status_says_so(tmp_path):
    table, _ = hide(people())
    table.assign(email=[f"person{row}@example.com" for row in table.index]).to_csv(tmp_path / "people.csv")
    campaign = fairloop.Campaign(tmp_path / "people.csv", **PLAIN)
    assert set(campaign.status()["left_out"]) == {"email", "unnamed 1"}
    assert campaign.model.encoder.width == 7


def test_a_repeated_id_is_named():
    table, _ = hide(people())
    table.loc[9, "id"] = "0-0003 "
    with pytest.raises(fairloop.InputError, match="'0-0003'"):
        fairloop.Campaign(table, **PLAIN)


def test_added_rows_keep_their_ids_and_their_own_spelling():
    table, _ = hide(staff())
    campaign = fairloop.Campaign(table.assign(id=range(200), skill=table["skill"].astype(str)), **PLAIN)
    more = staff(2, seed=1).assign(id=["007", "08"], skill=["1,5", "1.234,5"], joined=["31/01/2024", "01/02/2024"])
    campaign.add_rows(more)
    added = campaign.training_set().tail(2)
    assert added["id"].tolist() == ["007", "08"]
    assert added["skill"].tolist() == [1.5, 1234.5]
    assert added["joined"].astype(str).tolist() == ["2024-01-31", "2024-02-01"]


def test_a_campaign_learns_from_a_wide_sparse_matrix():
    table = people()
    truth = (table["hired"] == "yes").to_numpy()
    words = sparse.hstack([sparse.random_array((600, 30_000), density=1e-4, rng=0), sparse.csr_array(truth[:, None])])
    hidden, answers = hide(table[["id", "sex", "hired"]], 200)
    campaign = fairloop.Campaign(dict(hidden.items()) | {"words": words}, **PLAIN)
    play(campaign, answers)
    assert (campaign.model.predict({"words": words}) == table["hired"]).mean() > 0.95
