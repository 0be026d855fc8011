"""CFA as a campaign's learner, and the picker for the weakest class."""

import numpy as np
import pandas as pd
import pytest

import fairloop
from tests.people import SETTINGS, hide

CFA = SETTINGS | {"learner": "cfa", "strategy": "weakest_class", "budget": 20, "batch_size": 20}


@pytest.mark.parametrize("weak", ["a", "d"])
def test_labels_go_to_the_class_that_is_weakest_on_validation(weak):
    random = np.random.default_rng(0)
    codes = np.arange(1400) % 4
    points = np.array([(-2, -2), (2, -2), (-2, 2), (2, 2)])[codes] + random.normal(scale=0.7, size=(len(codes), 2))
    table = pd.DataFrame(points, columns=["x", "y"]).assign(
        id=[str(row) for row in range(len(codes))],
        sex=random.choice(["F", "M"], len(codes)),
        hired=np.array(list("abcd"))[codes],
    )
    (pool, answers), validation = hide(table[:1000], seed_rows=200), table[1000:].copy()
    validation.loc[validation.index[validation["hired"] == weak][::2], "x"] *= -1  # so that half of them are missed
    settings = SETTINGS | {"positive": "a", "strategy": "weakest_class", "budget": 40, "batch_size": 40}
    batch = fairloop.Campaign(pool, validation=validation, **settings).ask()
    assert [answers[row_id] for row_id in batch.ids].count(weak) >= 24  # chance gives 10


def test_the_learner_resists_the_attack_that_it_is_set_for():
    pytest.importorskip("torch")
    from fairloop.features.encoder import fit_encoder
    from fairloop.learners.cfa import learner
    from fairloop.tables.read import read_table

    random = np.random.default_rng(0)
    labels = random.integers(2, size=900)
    code = np.where(random.random(900) < 0.85, labels, 1 - labels)
    table = read_table({"number": labels + 0.1 * random.normal(size=900), "code": np.array(["p", "q"])[code]})
    encoder, _ = fit_encoder(table, table.column_names)
    matrix = encoder.transform(table)
    attacked = matrix[600:] - np.outer(1.5 * (2 * labels[600:] - 1), [1, 0, 0, 0])
    exposed, defended = (
        learner.CfaLearner(3, 0, encoder, epsilon).fit(matrix, np.arange(600), labels[:600]) for epsilon in (0.01, 1.5)
    )
    # Only the category is out of the attacker's reach, and it is right for 85% of the rows.
    assert (exposed.predict(attacked) == labels[600:]).mean() < 0.4
    assert (defended.predict(attacked) == labels[600:]).mean() > 0.8
    assert 0.8 < defended.robust_hits(matrix[600:], labels[600:]).sum() / 300 < 0.9
    chance = defended.predict_proba(matrix)[:, 1]
    assert defended.decision_function(matrix) == pytest.approx(np.log(chance / (1 - chance)))
