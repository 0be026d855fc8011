"""A trial of the user's classifier, so that whatever would fail does so before a label is bought."""

import warnings

import numpy as np

from fairloop.campaign.dataset import Dataset
from fairloop.errors import InputError, field_errors, listing
from fairloop.learners import load_scorer

_FITTED_ROWS, _SCORED_ROWS = 200, 5000


def try_own_learner(data: Dataset, *, storable: bool) -> None:
    """Fit it on some rows with made-up labels, score others and, if it must be `storable`, save and load it."""
    plan, matrix = data.plan, data.matrix
    fitted = np.linspace(0, matrix.shape[0] - 1, _FITTED_ROWS).astype(int)
    # With a row for every category and missing flag, since a pipeline may fail on just one.
    flagged = np.asarray((matrix > 0).argmax(axis=0)).ravel()[:_SCORED_ROWS]
    scored = matrix[np.union1d(fitted, flagged)]
    with field_errors("learner"), warnings.catch_warnings(action="ignore"):
        try:
            scorer = plan.learner.fit(matrix, fitted, np.arange(_FITTED_ROWS) % len(plan.classes))
            scorer.predict_proba(scored)
        except InputError:
            raise
        except Exception as error:  # the user's classifier may raise anything
            raise InputError(
                f"`learner` failed on a trial with the labels {listing(plan.choices)} and the features "
                f"{listing(plan.encoder.columns)}. {type(error).__name__}: {error}"
            ) from error
        try:
            if storable:
                plan.settings.to_json()
                load_scorer(scorer.to_json()).predict_proba(scored)
        except Exception as error:
            raise InputError(
                f"{str(error).rstrip('.')}. The labels that you buy could then not be saved with their campaign. "
                "To run it in memory all the same, pass `storable=False`."
            ) from error
