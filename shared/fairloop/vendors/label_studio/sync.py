"""Keep a project in step with its labeler: annotations come in, the open batch goes out."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from msgspec import Struct, convert

from fairloop.vendors.connections import LabelStudioSettings, PendingImport, Storage
from fairloop.vendors.http import VendorError
from fairloop.vendors.label_studio.api import Api
from fairloop.vendors.label_studio.project import LABELED, OPEN, Task, deciding, new_task, read_task, spellings
from fairloop.vendors.session import LabelerSession, Progress

_OVERLAP_SECONDS = 10  # a change is stamped before it is committed, and the server's clock is read in whole seconds
_SWEEP_SECONDS = 3600  # everything is read again, in case a change escaped all the same
_LANDING_SECONDS = 120  # how long an import that got no answer may still take effect, or a failed one rests
_JOB_POLL_SECONDS, _JOB_SECONDS = 1, 600  # between looks at a background import; until it is called stuck
_SYNC_SECONDS = 1800  # for all the calls of one sync, in case the pages never end
_IMPORT_ROWS = 1000
_UNSURE = (None, 502, 504)  # statuses after which an import may have taken effect


class _Cursor(Struct):
    since: float = 0  # by Label Studio's clock
    swept_at: float = 0  # when the whole project was last read


class ProjectSync:
    def __init__(self, storage: Storage, settings: LabelStudioSettings, session: LabelerSession) -> None:
        self._storage, self._state, self._session = storage, storage.state, session
        self._api, self._project = Api(settings.url, settings.token), settings.project
        self._choices, self._poll_seconds = spellings(settings.choices), settings.poll_seconds
        self._tasks_name = f"tasks:{settings.identity}"
        self._cursor = storage.stored(f"cursor:{settings.identity}", _Cursor)
        self.next_poll = 0.0
        self._import_rows = _IMPORT_ROWS  # halved whenever a request is too large
        self._poll_request: str | None = None
        self._retired: set[int] = set()  # tasks that this connection deleted
        self._synced_at: tuple[int, bool] | None = None  # the log's position, and whether there was no open batch

    @cached_property
    def _tasks(self) -> dict[int, Task]:
        """The tasks as last relayed. Only changes are relayed, so the operator's corrections stand."""
        return convert(self._storage.read_hash(self._tasks_name), dict[int, Task], str_keys=True)

    def collect(self) -> None:
        """Poll for annotations, if that is due or was asked for."""
        self._api.deadline = time.monotonic() + _SYNC_SECONDS
        poll_request = self._state.read().poll_request  # a disconnection clears it
        if poll_request not in (None, self._poll_request) or time.time() >= self.next_poll:
            self._poll_request = poll_request
            self._poll()

    def _poll(self) -> None:
        cursor = self._cursor.read()
        total, started = self._api.count_tasks(self._project), self._api.server_time
        is_sweep = time.time() > cursor.swept_at + _SWEEP_SECONDS
        found = self._read(None if is_sweep else cursor.since)
        if not is_sweep and total != len(self._tasks.keys() | found.keys()):  # a deleted task leaves no other trace
            is_sweep, found = True, self._read(None)
        changed = {number: task for number, task in found.items() if self._tasks.get(number) != task}
        self._relay(changed, self._tasks.keys() - found.keys() if is_sweep else set())
        self._cursor.write(since=started - _OVERLAP_SECONDS, swept_at=time.time() if is_sweep else cursor.swept_at)
        states = Counter(task.state for task in self._tasks.values() if task.row_id)
        self._state.write(polled_at=time.time(), tasks=states)
        self.next_poll, self._synced_at = time.time() + self._poll_seconds, None

    def _read(self, since: float | None) -> dict[int, Task]:
        return {task.id: read_task(task, self._choices) for task in self._api.tasks(self._project, since)}

    def _relay(self, changed: dict[int, Task], deleted: set[int]) -> None:
        """Relay what changed, and only then store it: relaying twice is harmless."""
        if not changed and not deleted:
            return
        self._session.refresh()
        kept = {number: task for number, task in self._tasks.items() if number not in deleted}
        before, after = _by_row(kept), _by_row(kept | changed)
        answers, withdrawn = [], []
        for row_id in self._session.sent(_row_ids(changed.values())):
            old = deciding(list(before.get(row_id, {0: Task(row_id)}).values()))
            new = deciding(list(after[row_id].values()))
            if (old.state, old.label) != (new.state, new.label):
                if old.state == LABELED and new.state != LABELED:
                    withdrawn.append(row_id)
                if new.state != OPEN:  # an unreadable or rejected answer counts as a skip, or the batch would wait
                    answers.append((row_id, new.label))
        # Deleting a finished task is tidying up, and keeps its label. Deleting an open one declines the row.
        declined = set(_row_ids(self._tasks[number] for number in deleted - self._retired))
        answers += [(row_id, None) for row_id in self._session.open_ids() if row_id in declined and row_id not in after]
        self._session.tell(answers, withdrawn)
        updates = {number: list(task) for number, task in changed.items()} | dict.fromkeys(deleted)
        self._storage.write_hash(self._tasks_name, {str(number): task for number, task in updates.items()})
        self._tasks = kept | changed

    def deliver(self, progress: Progress) -> None:
        """Make the project's open tasks those of the open batch, and ask for the next."""
        moment = progress.position, progress.batch_id is None
        if moment != self._synced_at:
            self._pass_on_finished()
            self._retire_surplus()
            self._add_missing()
            self._synced_at = moment
        if progress.batch_id is None:
            self._session.ask()

    def _pass_on_finished(self) -> None:
        """Skip rows that come again, as after the operator's withdrawal. Their finished tasks would never answer."""
        by_row = _by_row(self._tasks)
        again = (row_id for row_id in self._session.open_ids() if row_id in by_row)
        if done := [row_id for row_id in again if deciding(list(by_row[row_id].values())).state != OPEN]:
            self._session.tell([(row_id, None) for row_id in done], [])

    def _retire_surplus(self) -> None:
        """Remove copies, and tasks of a batch that is over, so that nobody labels what the budget does not cover."""
        by_row, wanted = _by_row(self._tasks), set(self._session.open_ids())
        waiting = _row_ids(task for task in self._tasks.values() if task.state == OPEN)
        lapsed = set(self._session.unanswered(waiting)) - wanted
        surplus = []
        for row_id in self._session.sent(waiting):
            untouched = sorted(number for number, task in by_row[row_id].items() if task.state == OPEN)
            needs_one = row_id not in lapsed and len(untouched) == len(by_row[row_id])
            surplus += [number for number in untouched[needs_one:] if number not in self._retired]
        if surplus:
            self._retired.update(surplus)
            self._api.delete_untouched(self._project, sorted(surplus))
            self._poll()

    def _add_missing(self) -> None:
        """An import is not idempotent, so none is sent while an earlier one may still land."""
        while True:
            state, present = self._state.read(), set(_row_ids(self._tasks.values()))
            if (pending := state.importing) and present.issuperset(pending.ids):
                self._state.write(importing=(pending := None))
            missing = [row_id for row_id in self._session.open_ids() if row_id not in present]
            if not missing or state.poll_request != self._poll_request:  # the poll that was asked for comes first
                return
            if pending and not set(pending.ids).isdisjoint(missing):
                if pending.job is not None:
                    if not self._has_ended(pending, pending.job):
                        return
                    continue
                if time.time() < pending.at + _LANDING_SECONDS:
                    if pending.failure is None:
                        return
                    raise VendorError("Label Studio failed to import the batch.", reason=pending.failure)
            self._import(missing[: self._import_rows])

    def _import(self, ids: list[str]) -> None:
        tasks = [new_task(item) for item in self._session.items(ids)]
        self._state.write(importing=PendingImport(time.time(), ids))
        try:
            job = self._api.add_tasks(self._project, tasks)
        except VendorError as error:
            if error.unsent or error.status not in _UNSURE:
                self._state.write(importing=None)
            if error.status != 413 or len(ids) == 1:
                raise
            self._import_rows = len(ids) // 2
            return
        if job is None:
            self._poll()
        else:
            self._state.write(importing=PendingImport(time.time(), ids, job))

    def _has_ended(self, pending: PendingImport, number: int) -> bool:
        """Whether a background import is over. If so, its failure is stored, and its tasks are read."""
        job = self._api.import_job(self._project, number)
        if job.status not in ("completed", "failed"):
            if time.time() > pending.at + _JOB_SECONDS:
                raise VendorError("Label Studio has not finished an import in ten minutes. Check its workers.")
            self.next_poll = min(self.next_poll, time.time() + _JOB_POLL_SECONDS)
            return False
        failure = (job.error or "")[:1000] if job.status == "failed" else None
        self._state.write(importing=PendingImport(time.time(), pending.ids, failure=failure))
        self._poll()
        return True


def _row_ids(tasks: Iterable[Task]) -> list[str]:
    return list(dict.fromkeys(task.row_id for task in tasks if task.row_id is not None))


def _by_row(tasks: dict[int, Task]) -> dict[str | None, dict[int, Task]]:
    by_row: dict[str | None, dict[int, Task]] = defaultdict(dict)
    for number, task in tasks.items():
        by_row[task.row_id][number] = task
    return by_row
