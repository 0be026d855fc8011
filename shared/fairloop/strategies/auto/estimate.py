"""The pool's table of counts, with unknown labels filled in by the label model."""

from typing import NamedTuple

import numpy as np

from fairloop.arrays import Array
from fairloop.evidence.label_model import LabelModel, calibration_shifts, shifted
from fairloop.evidence.uses import POSTPONED, TRAINING
from fairloop.strategies.base import Round


class Estimate(NamedTuple):
    counts: Array  # [group, label, decision]
    gap: float
    error: float


def trainable_rows(context: Round) -> Array:
    """The training rows and the postponed ones."""
    return np.flatnonzero((context.use == TRAINING) | (context.use == POSTPONED))


def estimate_on_pool(context: Round, label_model: LabelModel) -> Estimate:
    """The validation labels correct the counts, but not the error.

    Choosing among models by an error that had seen those labels would flatter the accuracy that is measured on them.
    """
    design, expected = context.data.design, context.data.expected_labels(label_model)
    pool, decisions = design.measured, context.sample_decisions(design.measured)
    rows = pool.count(decisions)
    accepted = np.array([expected.measured[part] @ decisions[part] for part in pool.slices])
    positive_share = (np.column_stack([expected.positives - accepted, accepted]) / np.maximum(rows, 1)).clip(0, 1)
    pool_rows = rows * pool.weights[:, None]
    error = float((pool_rows * np.abs(positive_share - (0, 1))).sum() / pool_rows.sum())
    if len((sample := context.validation).labels):
        residuals = (sample.labels == 1) - expected.validation(sample)
        shifts = calibration_shifts(positive_share, sample.groups, context.validation_decisions == 1, residuals)
        positive_share = shifted(positive_share, shifts)
    counts = np.empty((len(rows), 2, 2))
    counts[:, 1] = pool_rows * positive_share
    counts[:, 0] = pool_rows - counts[:, 1]
    return Estimate(counts, float(context.settings.goal.gap(counts, design.large_groups)), error)
