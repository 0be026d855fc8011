import numpy as np
import pandas as pd
import pytest

import fairloop
from tests.people import SETTINGS, hide, people, play

TABLE, ANSWERS = hide(people(200))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"buget": 5}, "Unknown setting 'buget'. Did you mean 'budget'?"),
        ({"budget": 0}, "`budget`: Must be greater"),
        ({"budget": 2.5}, "`budget`: Not a valid integer"),
        ({"budget": True}, "`budget`: Not a valid integer"),
        ({"max_gap": float("nan")}, "`max_gap`"),
        ({"metric": "parity"}, "'parity' is not one of: demographic_parity"),
        ({"sensitive": []}, "`sensitive`"),
        ({"sensitive": ["sexx"]}, "Unknown `sensitive` column 'sexx'. Did you mean 'sex'?"),
        ({"label": "hire"}, "Unknown `label` column 'hire'"),
        ({"show": ["hired"]}, "cannot also be in `show`"),
        ({"positive": "hired"}, "the label values are 'no', 'yes'"),
        ({"classes": ["yes", "maybe"]}, "has the label 'no', but the classes are"),
        ({"ignore": ["skill", "network", "job"]}, "no column that a model could learn from"),
        ({"validation": TABLE}, "In the validation table: Row 61 has no label"),
        ({"validation": people(50, seed=1).drop(columns="job")}, "In the validation table: .*'job'"),
        ({"test": people(200).head(70)}, "In the test table: .*'0-0000'"),
        ({"table": TABLE.assign(sex="F")}, "give 1 group,"),
        ({"table": people(200)}, "Every row already has a label"),
        ({"table": TABLE.assign(hired=None)}, "List them all in `classes`"),
        ({"table": pd.concat([TABLE, TABLE.tail(1)])}, "2 rows have the id '0-0199'"),
        ({"table": "absent.csv"}, "absent.csv"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause(change, message):
    with pytest.raises(fairloop.InputError, match=message):
        fairloop.Campaign(**{"table": TABLE, "budget": 20} | SETTINGS | change)


@pytest.mark.parametrize("values", [(0, 1), (False, True), (-1, 1), (0.5, 1.5), ("n", "Y")])
@pytest.mark.parametrize("as_file", [False, True])
def test_predictions_are_the_users_own_label_values(values, as_file, tmp_path):
    spelled = dict(zip(("no", "yes"), values, strict=True))
    table = TABLE.assign(hired=TABLE["hired"].map(spelled))
    table.to_csv(tmp_path / "table.csv", index=False)
    campaign = fairloop.Campaign(
        tmp_path / "table.csv" if as_file else table, **SETTINGS | {"positive": values[1]}, budget=20
    )
    play(campaign, {row_id: spelled[answer] for row_id, answer in ANSWERS.items()})
    predicted = campaign.model.predict(TABLE).tolist()
    assert {(type(value), value) for value in predicted} == {(type(value), value) for value in values}
    assert np.mean([spelled[answer] == value for answer, value in zip(ANSWERS.values(), predicted, strict=True)]) > 0.6


def test_by_default_neither_the_model_nor_the_labelers_see_the_groups():
    campaign = fairloop.Campaign(TABLE, **SETTINGS, budget=20)
    assert list(campaign.ask().items[0]["data"]) == ["skill", "network", "job"]
    assert len(campaign.model.predict(TABLE[["skill", "network", "job"]])) == 200
    aware = fairloop.Campaign(TABLE, **SETTINGS, budget=20, group_aware=True)
    assert "sex" not in aware.ask().items[0]["data"]
    with pytest.raises(fairloop.InputError, match="'sex'"):
        aware.model.predict(TABLE[["skill", "network", "job"]])
