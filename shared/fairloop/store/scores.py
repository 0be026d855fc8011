"""A large campaign's scores on its measured rows, left by the trainer so that no other worker scores those again.

They only save time. A file names the model and the rows that it is of, so one that is out of date is passed over.
"""

from contextlib import suppress
from weakref import WeakSet

import pyarrow as pa

from fairloop.arrays import recall, remember
from fairloop.campaign.dataset import Dataset
from fairloop.digests import digest_of
from fairloop.errors import FairloopError
from fairloop.formats import json_bytes
from fairloop.learners.base import Scorer
from fairloop.rules.group_model import GroupModel
from fairloop.rules.rules import Predictor, Thresholded
from fairloop.store.tables import TableStore

_MIN_CELLS = 1_000_000  # fewer are scored in the time that a file takes


def _parts(model: Predictor | None) -> dict[str, Scorer | GroupModel]:
    if model is None or not isinstance(model.rule, Thresholded):
        return {}
    return {"margins": model.scorer, "membership": model.rule.group_model}


def _name(data: Dataset, part: Scorer | GroupModel) -> str:
    return digest_of(json_bytes(part.to_json()) + data.design.measured.rows.tobytes())


class ScoreStore:
    def __init__(self) -> None:
        self._files = {kind: TableStore(f".1.{kind}") for kind in ("margins", "membership")}
        self._sought: WeakSet[Predictor] = WeakSet()

    def _is_worthwhile(self, data: Dataset) -> bool:
        """A bucket is slower than scoring."""
        if not (self._files["margins"].is_local and data.plan.mitigation.guides_picks):
            return False
        return bool(data.design.measured.matrix.size >= _MIN_CELLS)

    def put(self, campaign_id: str, data: Dataset, model: Predictor | None, earlier: Predictor | None) -> bool:
        """Keep the scores of the parts that the `earlier` model lacks. False if there were none to keep."""
        new = {kind: part for kind, part in _parts(model).items() if part is not _parts(earlier).get(kind)}
        if not (new and self._is_worthwhile(data)):
            return False
        for kind, part in new.items():
            if (scores := recall(part, data.design.measured.matrix)) is not None:
                with suppress(OSError):
                    self._files[kind].put(pa.table({_name(data, part): scores.ravel()}), campaign_id)
        return True

    def adopt(self, campaign_id: str, data: Dataset, model: Predictor | None) -> None:
        """Have the model remember those that are kept for it."""
        if model is None or model in self._sought or not self._is_worthwhile(data):
            return
        self._sought.add(model)
        matrix = data.design.measured.matrix
        for kind, part in _parts(model).items():
            if recall(part, matrix) is None:
                with suppress(FairloopError, OSError):
                    if (kept := self._files[kind].get(campaign_id)).schema.names == [_name(data, part)]:
                        shape = (-1, matrix.shape[0]) if isinstance(part, GroupModel) else (-1,)
                        remember(part, matrix, kept.column(0).to_numpy().reshape(shape))

    def delete(self, campaign_id: str) -> None:
        for files in self._files.values():
            if files.is_local:
                files.delete(campaign_id)
