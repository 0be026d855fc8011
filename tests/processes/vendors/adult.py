"""A campaign on the Adult sample, and the check that a vendor saw nothing that it should not."""

import io
from functools import cache

import pandas as pd

from fairloop.simulation import ADULT_SETTINGS, hide_labels
from fairloop.tables.read import ADULT


@cache
def scenario():
    return hide_labels(ADULT, ADULT_SETTINGS | {"budget": 1})


def start(service, **settings):
    tables = scenario()
    return service.client.create(tables.table, validation=tables.validation, **ADULT_SETTINGS, **settings)


def assert_nothing_sensitive(received: bytes):
    assert b"occupation" in received
    for word in (b'"sex"', b"Female", b"Male", b'"income"', b"score", b"positive", b"reason", b'"arm"', b'"keep"'):
        assert word not in received


def assert_whole(campaign, budget):
    """The campaign ended with its budget spent, and holds the answers that the vendor gave."""
    status = campaign.status()
    assert status["state"] == "finished"
    assert status["budget"] == {"total": budget, "spent": budget, "in_flight": 0, "left": 0, "extra": 0}
    answers = answers_of(campaign)
    assert len(answers) == budget
    assert answers.items() <= scenario().answers.items()


def answers_of(campaign):
    """The labels that were bought, by id."""
    answered = set(_download(campaign, "answers")["id"])
    labels = _download(campaign, "labels")
    return {row_id: label for row_id, label in zip(labels["id"], labels["label"], strict=True) if row_id in answered}


def _download(campaign, what):
    return pd.read_csv(io.BytesIO(campaign.download(what)), dtype=str)
