import pytest

import fairloop
from tests.people import SETTINGS, hide, people, play


def test_the_service_mitigates_as_the_library_does_and_exports_the_weights(service):
    table, answers = hide(people(500))
    settings = SETTINGS | {"budget": 30, "strategy": "entropy", "mitigation": "reweighing", "max_gap": 0.2}
    local, remote = fairloop.Campaign(table, **settings), service.client.create(table, **settings)
    assert play(remote, answers) == play(local, answers)
    rows = people(300, seed=9)
    assert remote.predict(rows.to_dict("records"))["labels"] == local.model.predict(rows).tolist()
    lines = remote.download("weights").decode().splitlines()
    assert lines[0] == '"id","group","label","weight"'
    assert [float(line.split(",")[-1]) for line in lines[1:]] == pytest.approx(local.weights()["weight"].tolist())
    assert local.weights()["id"].tolist() == local.training_set()["id"].tolist()
