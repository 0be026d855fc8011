"""A strategy's picks do not depend on the process that works them out."""

import msgspec
import numpy as np
import pytest

import fairloop
from fairloop.evidence.uses import TRAINING
from fairloop.strategies import STRATEGIES
from fairloop.strategies.refits import AddedLabel, Bootstrap, OneGroup, RefitRequest, Refits, in_turn, over_cores
from tests.people import SETTINGS, hide, people, play
from tests.strategies.rounds import round_of, with_towns


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_http_gives_the_batches_of_the_library(service, strategy):
    table, answers = hide(with_towns(people(300)))
    settings = SETTINGS | {"strategy": strategy, "budget": 18, "batch_size": 6, "validation": with_towns(people(99, 1))}
    served, local = service.client.create(table, **settings), fairloop.Campaign(table, **settings)
    assert play(served, answers) == play(local, answers)


def test_refits_give_the_same_on_any_number_of_cores(monkeypatch):
    monkeypatch.setattr("fairloop.strategies.refits._WORTH_PROCESSES", 0)
    context = round_of(people(200), learner="mlp")
    rows, changes = context.rows_in(TRAINING), [Bootstrap(1), OneGroup(0), AddedLabel(99, 1)]
    refits = Refits(context.data, rows, context.labels[rows], changes, np.arange(200), scores=True)
    sent = msgspec.json.decode(msgspec.json.encode(refits.request()), type=RefitRequest)
    assert np.array_equal(in_turn(refits, range(3)), over_cores(sent.on(context.data), range(3)))
