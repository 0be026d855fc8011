"""Everything that a trainer runs. What is imported here is shared by all the processes that it forks."""

from types import ModuleType

import sklearn.ensemble  # noqa: F401

from fairloop.store.calls import call_handlers
from fairloop.store.jobs import PART
from fairloop.store.leases import CALLS, DUTIES, JOBS, TRAINER, Task
from fairloop.store.runner import Handler
from fairloop.store.steps import step_handler
from fairloop.store.worker import Pool, Worker
from fairloop.tasks import label_files, vendors
from fairloop_trainer.jobs import run_part
from fairloop_trainer.step import train_and_measure

_MAX_DUTIES = 500

_CALLS: list[ModuleType] = [label_files, vendors]
_HANDLERS: dict[Task, Handler] = {
    Task(TRAINER): step_handler(train_and_measure),
    PART: run_part,
    **vendors.HANDLERS,
}


def run() -> None:
    pools = [
        Pool(TRAINER),
        Pool(CALLS),
        Pool(JOBS, max_processes=1, niceness=10),  # simulations and refits get the time that campaigns leave
        Pool(DUTIES, max_processes=1, threads=_MAX_DUTIES, cores=_MAX_DUTIES),
    ]
    handlers = _HANDLERS | call_handlers(_CALLS)
    served = {task.queue for task in handlers}
    Worker("trainer", [pool for pool in pools if pool.queue in served], handlers).run()
