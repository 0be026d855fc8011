"""A monitor in one process."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import orjson
import pyarrow as pa

from fairloop.analysis.monitor import views
from fairloop.analysis.monitor.tracker import Changes, Mark, Tracker, new_state
from fairloop.analysis.monitor.watch import make_watch
from fairloop.arrays import Json
from fairloop.tables.read import read_table

if TYPE_CHECKING:
    import pandas as pd

    from fairloop.api.campaign import Campaign


class Monitor:
    """Follow a model's decisions and their outcomes. `docs/monitoring.md` lists the settings.

    Drift is measured from `pool`, a path or a DataFrame.
    """

    def __init__(self, pool: Any = None, *, clock: Callable[[], float] = time.time, **settings: Any) -> None:
        self._watch = make_watch(settings, None if pool is None else read_table(pool))
        self._clock, self._state = clock, new_state()
        self._marks: dict[str, Mark] = {}
        self._chunks: dict[int, list[bytes]] = {}

    def record(self, rows: Any) -> Json:
        """Take rows with an id, a decision and the sensitive columns. The receipt lists the alerts that changed."""
        traffic = self._watch.read_decisions(read_table(rows))
        return self._keep(self._tracker().take_decisions(traffic, list(map(self._marks.get, traffic.ids))))

    def outcomes(self, outcomes: Any) -> Json:
        """Take a mapping from id to what really happened."""
        codes = self._watch.read_outcomes(outcomes.items())
        return self._keep(self._tracker().take_outcomes(codes, list(map(self._marks.get, codes))))

    def status(self) -> Json:
        return views.status(self._watch, self._state)

    def rows(self) -> "pd.DataFrame":
        """The recent rows, with their decisions and outcomes."""
        return self._recent().to_pandas()

    def campaign(self, **settings: Any) -> "Campaign":
        """Start a campaign on the recent rows. Only `budget` is needed."""
        from fairloop.api.campaign import Campaign

        table, start = views.campaign_start(self._watch, self._recent(), {})
        return Campaign(table, **start | settings)

    def _recent(self) -> pa.Table:
        rows = views.kept_rows(chunk for chunks in self._chunks.values() for chunk in chunks)
        marks = [self._marks[row_id] for row_id in rows[self._watch.settings.id_column].to_pylist()]
        return views.with_outcomes(self._watch, rows, marks)

    def _tracker(self) -> Tracker:
        return Tracker(self._watch, self._state, self._clock())

    def _keep(self, changes: Changes) -> Json:
        for window in changes.forgotten:
            for chunk in self._chunks.pop(window):
                for row_id in orjson.loads(chunk)[self._watch.settings.id_column]:
                    del self._marks[row_id]
        self._marks.update(changes.marks)
        for window, chunk in changes.chunks.items():
            self._chunks.setdefault(window, []).append(chunk)
        return changes.receipt | {"alerts": [alert for _, alert in changes.events]}
