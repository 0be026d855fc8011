"""The random streams that one seed gives. Changing a number here changes the batches of stored campaigns."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """What the random numbers are for."""

    STRATEGY = 1
    SEED_ROWS = 2
    KNOWN_ANSWERS = 3
    PRIORITY = 4
    SYNTHESIS = 5
    PROXY_SAMPLE = 6
    COMPARISON_SAMPLE = 7
    FOLDS = 8
    LOTTERY = 20
    WAVE_ORDER = 21

    def generator(self, seed: int, *position: int) -> np.random.Generator:
        """This stream's generator for a seed and, if it is drawn from again and again, a batch or row number.

        >>> Stream.STRATEGY.generator(0, 3).random() == Stream.STRATEGY.generator(0, 3).random()
        True
        """
        return np.random.default_rng([seed, *position, self.value])
