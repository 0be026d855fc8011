"""The user's label values. Inside Fairloop a class is its code, and the positive class has code 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairloop.arrays import Array


def label_array(classes: Sequence[Any]) -> Array:
    """The values by code, each of the type that the user gave."""
    is_numeric = len({type(value) for value in classes}) == 1 and not isinstance(classes[0], str)
    return np.array(classes, dtype=None if is_numeric else object)


def sorted_codes(classes: Sequence[Any]) -> list[int]:
    """The codes in the order in which scikit-learn lists the classes.

    >>> sorted_codes(["no", "maybe", "yes"])
    [1, 0, 2]
    """
    return sorted(range(len(classes)), key=lambda code: (isinstance(classes[code], str), classes[code]))
