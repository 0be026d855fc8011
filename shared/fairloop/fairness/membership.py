"""Which group each row is in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairloop.arrays import Array, nbytes


@dataclass(frozen=True, eq=False)
class Membership:
    """Each row's group, as an index into `names`. A named group may have no rows.

    >>> Membership(np.array([1, 0, 1]), ["F", "M"]).members
    [array([1]), array([0, 2])]
    """

    codes: Array
    names: list[str]

    @cached_property
    def members(self) -> list[Array]:
        """The rows of each group."""
        order = np.argsort(self.codes.astype(np.int16), kind="stable")
        return np.split(order, np.bincount(self.codes, minlength=len(self.names)).cumsum()[:-1])

    @property
    def nbytes(self) -> int:
        return nbytes(self.codes) + len(self.codes) * np.intp().nbytes
