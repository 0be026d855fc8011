"""Pickers that buy the rows on which several models disagree."""

import numpy as np
from scipy.special import entr, expit

from fairloop.arrays import Array
from fairloop.evidence.uses import TRAINING
from fairloop.strategies.base import Round
from fairloop.strategies.candidates import best_of, some_free_rows
from fairloop.strategies.refits import Bootstrap, OneGroup
from fairloop.strategies.uncertainty import at_random

MEMBERS = 7
_JUDGED_ROWS = 10_000  # both pick at random among many ties, so a sample of a larger pool serves as well


def vote_entropy(votes: Array) -> Array:
    """The entropy of each column's votes."""
    terms = entr(np.arange(len(votes) + 1) / len(votes))
    scores = sum(terms[(votes == label).sum(axis=0)] for label in range(int(votes.max()) + 1))
    return np.asarray(scores).round(12)  # so that equal splits tie, whichever classes they are among


def committee(context: Round, size: int) -> Array:
    """Query by bagging (Abe and Mamitsuka, 1998): each member is the learner, fitted on a bootstrap sample."""
    rows = some_free_rows(context, max(_JUDGED_ROWS, 100 * size))
    seeds = context.random.integers(2**32, size=MEMBERS).tolist()
    return best_of(context, rows, vote_entropy(context.refit([Bootstrap(seed) for seed in seeds], rows)), size)


def groups_with_models(context: Round) -> list[int]:
    """The groups whose training rows hold the positive label and another."""
    training = context.rows_in(TRAINING)
    cells = context.data.groups[training] * 2 + (context.labels[training] == 1)
    both = np.bincount(cells, minlength=2 * len(context.data.group_names)).reshape(-1, 2).all(axis=1)
    return [int(group) for group in np.flatnonzero(both)]


def decoupled(context: Round, size: int) -> Array:
    """D-FA2L (Cao and Lan, 2022): random rows on which two groups' own models disagree, then any others."""
    groups = groups_with_models(context)
    if len(groups) < 2:
        return at_random(context, size)
    rows = some_free_rows(context, max(_JUDGED_ROWS, 100 * size))
    if context.state.falcon and context.state.helpers:  # as a strategy, it keeps its models up to date
        points = context.data.matrix[rows]
        margins = np.array([helper.decision_function(points) for helper in context.state.helpers.values()])
    else:
        margins = context.refit([OneGroup(group) for group in groups], rows, scores=True)
    disputed = expit(margins.max(axis=0)) - expit(margins.min(axis=0)) > context.settings.disagreement
    return best_of(context, rows, disputed + context.random.random(len(rows)), size)
