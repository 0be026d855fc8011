"""A monitor in one process."""

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from fairloop.analysis.monitor import responding, views
from fairloop.analysis.monitor.chunks import chunk_ids
from fairloop.analysis.monitor.outcomes import outcome_pairs
from fairloop.analysis.monitor.state import MonitorState
from fairloop.analysis.monitor.tracker import Changes, Mark, MonitorReceipt, Tracker
from fairloop.analysis.monitor.watch import make_watch
from fairloop.analysis.settings import MONITOR_FIELDS
from fairloop.campaign.settings import SETTING_FIELDS
from fairloop.docstrings import shows_settings
from fairloop.tables.read import read_table

if TYPE_CHECKING:
    import pandas as pd

    from fairloop.api.campaign import Campaign


class Monitor:
    """Follow a model in use, and raise an alert when its gap, accuracy or drift is surely past a limit.

    Decisions are counted in windows, and each is tested when it is full. `__init__` lists the settings.

    Example:
        >>> monitor = fairloop.Monitor(sensitive="sex", positive=1, window=100)
        >>> receipt = monitor.record({"id": range(100), "sex": ["f", "m"] * 50, "decision": [0, 1] * 50})
        >>> [(alert["kind"], alert["state"]) for alert in receipt["alerts"]]
        [('gap', 'open')]
    """

    @shows_settings(MONITOR_FIELDS)
    def __init__(self, pool: Any = None, *, clock: Callable[[], float] = time.time, **settings: Any) -> None:
        """Start a monitor in this process.

        Args:
            pool: A path or a DataFrame of rows to measure drift from; without it, drift is not measured.
            clock: Gives the time in seconds since 1970, to date windows and alerts.
            {settings}
        """
        self._watch = make_watch(settings, None if pool is None else read_table(pool))
        self._clock, self._state = clock, MonitorState()
        self._marks: dict[str, Mark] = {}
        self._chunks: dict[int, list[bytes]] = {}

    def record(self, rows: Any) -> MonitorReceipt:
        """Count decisions. An id counts once, so sending rows again is safe.

        Args:
            rows: A path, a DataFrame or records, with an id, a decision, the sensitive columns and any features.

        Returns:
            How many rows were `accepted` and how many were `duplicates`, and the `alerts` that were raised or cleared.

        Example:
            >>> monitor = fairloop.Monitor(sensitive="sex", positive=1)
            >>> monitor.record([{"id": "a", "sex": "f", "decision": 1}] * 2)
            {'accepted': 1, 'duplicates': 1, 'alerts': []}
        """
        traffic = self._watch.read_decisions(read_table(rows))
        return self._keep(self._tracker().take_decisions(traffic, list(map(self._marks.get, traffic.ids))))

    def outcomes(self, outcomes: Any) -> MonitorReceipt:
        """Record what really happened. A second outcome corrects the first, and None takes it back.

        Args:
            outcomes: A mapping or a Series from id to outcome, or a table with the `id_column` and the `label`.

        Returns:
            As `record`, with the number of `unknown` ids, which were never sent or are no longer kept, and the
            first hundred of them in `unknown_ids`.

        Example:
            >>> monitor = fairloop.Monitor(sensitive="sex", positive=1)
            >>> _ = monitor.record([{"id": "a", "sex": "f", "decision": 1}])
            >>> monitor.outcomes({"a": 0, "b": 1})
            {'accepted': 1, 'duplicates': 0, 'unknown': 1, 'unknown_ids': ['b'], 'alerts': []}
        """
        if isinstance(outcomes, Mapping) or getattr(outcomes, "ndim", None) == 1:
            pairs = outcomes.items()
        else:
            pairs = outcome_pairs(read_table(outcomes), self._watch.settings.id_column, self._watch.settings.label)
        codes = self._watch.read_outcomes(pairs)
        return self._keep(self._tracker().take_outcomes(codes, list(map(self._marks.get, codes))))

    def status(self) -> views.MonitorStatus:
        """Report on the decisions so far.

        Returns:
            The `state` (collecting, ok, undecided or alerting), the `verdict` on the latest windows with its reason
            and `fairness`, each window's gaps, accuracy and drift in `windows`, `alerts` and `notes`.

        Example:
            >>> monitor = fairloop.Monitor(sensitive="sex", positive=1)
            >>> _ = monitor.record({"id": range(4), "sex": ["f", "f", "m", "m"], "decision": [0, 1, 1, 1]})
            >>> status = monitor.status()
            >>> status["state"], status["windows"][0]["fairness"]["gap"]
            ('collecting', 0.5)
        """
        return views.status(self._watch, self._state)

    def rows(self) -> "pd.DataFrame":
        """List the recent rows: `keep_rows` of them, rounded up to whole windows.

        Returns:
            The rows as text, oldest first, with their decisions and outcomes.

        Example:
            >>> monitor = fairloop.Monitor(sensitive="sex", positive=1)
            >>> _ = monitor.record([{"id": "a", "sex": "f", "decision": 1, "outcome": 0}])
            >>> monitor.rows().to_dict("records")
            [{'id': 'a', 'sex': 'f', 'decision': 1, 'outcome': 0}]
        """
        return self._recent().to_pandas()

    def campaign(self, *, verify: bool | None = None, **settings: Any) -> "Campaign":
        """Start a campaign on the recent rows, to build a fairer model or to verify the one in use.

        Args:
            verify: Whether to verify the decisions. By default it does only if no features were posted to build on.
            **settings: Any of `Campaign`'s. Only `budget` is needed; the columns and the goal are the monitor's.

        Returns:
            The new campaign.

        Example:
            >>> monitor = fairloop.Monitor(sensitive="sex", positive=1)
            >>> _ = monitor.record({"id": range(40), "age": range(40), "sex": ["f", "m"] * 20, "decision": [1] * 40})
            >>> monitor.campaign(budget=20).status()["budget"]["left"]
            20
        """
        from fairloop.api.campaign import Campaign

        others = {name: settings.pop(name) for name in list(settings) if name not in SETTING_FIELDS}
        table, start = responding.campaign_start(self._watch, self._recent(), {}, settings | {"verify": verify})
        return Campaign(table, **start, **others)

    def _recent(self) -> pa.Table:
        rows = responding.kept_rows(chunk for chunks in self._chunks.values() for chunk in chunks)
        marks = [self._marks[row_id] for row_id in rows[self._watch.settings.id_column].to_pylist()]
        return responding.with_outcomes(self._watch, rows, marks)

    def _tracker(self) -> Tracker:
        return Tracker(self._watch, self._state, self._clock())

    def _keep(self, changes: Changes) -> MonitorReceipt:
        for window in changes.forgotten:
            for chunk in self._chunks.pop(window):
                for row_id in chunk_ids(chunk, self._watch.settings.id_column):
                    del self._marks[row_id]
        self._marks.update(changes.marks)
        for window, chunk in changes.chunks.items():
            self._chunks.setdefault(window, []).append(chunk)
        return changes.receipt
