"""What the label model expects of the sampled rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairloop.arrays import Array
from fairloop.evidence.design import SamplingDesign
from fairloop.evidence.label_model import LabelModel
from fairloop.evidence.samples import Sample


@dataclass(frozen=True)
class ExpectedLabels:
    """Each row's probability of a positive label. A label model lasts many rounds, so these are computed once."""

    model: LabelModel
    design: SamplingDesign

    def _of(self, sample: Sample) -> Array:
        return self.model.probabilities(sample.for_linear, sample.groups)

    @cached_property
    def measured(self) -> Array:
        return self._of(self.design.measured)

    @cached_property
    def tuning(self) -> Array:
        return self._of(self.design.tuning)

    @cached_property
    def _validation_table(self) -> Array:
        assert self.design.validation_table
        return self._of(self.design.validation_table)

    def validation(self, sample: Sample) -> Array:
        return self._validation_table if sample is self.design.validation_table else self._of(sample)

    @cached_property
    def positives(self) -> Array:
        """Expected among each group's measured rows."""
        return np.array([self.measured[part].sum(dtype=np.float64) for part in self.design.measured.slices])

    @cached_property
    def best_accuracy(self) -> float:
        """Of the most accurate decisions, were the label model right."""
        return float(np.abs(self.measured - 0.5).mean()) + 0.5
