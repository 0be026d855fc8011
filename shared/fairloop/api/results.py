"""What a `Campaign` and a `Client` both give, from the two things that each must supply."""

import os
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from fairloop.report.page import Report


class Results(ABC):
    @abstractmethod
    def _export(self, name: str) -> "pa.Table": ...

    @abstractmethod
    def _report(self) -> "Report": ...

    def training_set(self) -> "pd.DataFrame":
        """The rows that the model is trained on."""
        return self._export("training-set").to_pandas()

    def labels(self) -> "pd.DataFrame":
        """Every labeled row, postponed ones included, with its use and the reasons."""
        return self._export("labels").to_pandas()

    def answers(self) -> "pd.DataFrame":
        """Every answer as it came, with those that were later corrected or withdrawn."""
        return self._export("answers").to_pandas()

    def weights(self) -> "pd.DataFrame":
        """With `mitigation="reweighing"`, each training row's weight."""
        return self._export("weights").to_pandas()

    def report(self, path: str | os.PathLike[str] | None = None) -> "Report":
        """The results as one HTML page, which a notebook shows. It is also written to `path`, if given."""
        page = self._report()
        if path is not None:
            page.save(path)
        return page
