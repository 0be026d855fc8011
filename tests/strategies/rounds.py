"""Tables with more classes or wider columns, and a campaign's round as a strategy sees it."""

import numpy as np

import fairloop
from tests.people import SETTINGS, hide, people


def three_classes(rows=600, seed=0):
    table = people(rows, seed)
    others = np.where(table["network"] < -0.4, "never", "later")
    return table.assign(hired=table["hired"].where(table["hired"] == "yes", others))


def with_towns(table, towns=40):
    """So many categories that the design matrix is sparse."""
    return table.assign(town=[f"town {town}" for town in np.random.default_rng(1).integers(towns, size=len(table))])


def campaign_of(table, seed_rows=60, **settings):
    settings = SETTINGS | {"budget": 100, "strategy": "entropy", "validation_share": 0} | settings
    campaign = fairloop.Campaign(hide(table, seed_rows)[0], **settings)
    assert campaign.model
    return campaign


def round_in(campaign):
    journal = campaign._journal
    return journal.trained().latest.round(journal.data, journal.ledger)


def round_of(table, seed_rows=60, **settings):
    return round_in(campaign_of(table, seed_rows, **settings))
