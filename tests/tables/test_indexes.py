"""No pandas object is matched by position against its index."""

import numpy as np
import pandas as pd
import pytest

import fairloop
from fairloop import InputError

FRAME = pd.DataFrame({"x": np.arange(60.0) % 7, "g": list("aab") * 20, "y": [0, 1] * 30})
SHUFFLED = FRAME.sample(frac=1, random_state=1)
START = {"label": "y", "classes": [0, 1], "positive": 1, "sensitive": "g", "budget": 10, "strategy": "random"}


@pytest.mark.parametrize("frame", [SHUFFLED, FRAME[FRAME["x"] > 0]], ids=["shuffled", "filtered"])
def test_an_index_that_is_not_the_row_numbers_is_refused_or_gives_the_ids(frame):
    with pytest.raises(InputError, match="index is not its row numbers"):
        fairloop.Campaign(frame.drop(columns="y"), **START)
    campaign = fairloop.Campaign(frame.drop(columns="y").rename_axis("id"), id_column="id", **START)
    assert all(item["data"]["x"] == FRAME["x"][int(item["id"])] for item in campaign.ask().items)


@pytest.mark.parametrize(
    "call",
    [
        lambda: fairloop.gap(FRAME["y"], SHUFFLED["y"], groups=FRAME["g"]),
        lambda: fairloop.gap(None, FRAME["y"], groups=SHUFFLED[["g"]]),
        lambda: fairloop.audit({"g": FRAME["g"], "y": SHUFFLED["y"]}, prediction="y", positive=1, sensitive="g"),
        lambda: fairloop.Thresholds().fit(FRAME[["x"]], FRAME["y"], sensitive_features=SHUFFLED["g"]),
    ],
)
def test_series_in_another_order_are_refused(call):
    with pytest.raises(InputError, match="same index in another order"):
        call()


def test_new_predictions_beside_a_split_go_by_position():
    part = SHUFFLED[:30]
    assert fairloop.gap(part["y"], pd.Series(part["y"].to_numpy()), groups=part["g"], metric="error_rate") == 0
