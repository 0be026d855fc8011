"""Everything that a trainer runs. What is imported here is shared by all the processes that it forks."""

import joblib
import pyarrow as pa

import fairloop.learners.own_columns  # noqa: F401
from fairloop import config
from fairloop.report.page import TEMPLATES
from fairloop.store.calls import call_handlers
from fairloop.store.erasing import CLEAN_UP
from fairloop.store.jobs import PART
from fairloop.store.leases import AUDITS, CALLS, DUTIES, JOBS, TRAINER, Task
from fairloop.store.runner import Handler, preload
from fairloop.store.steps import step_handler
from fairloop.store.worker import Pool, Worker
from fairloop.tables.threads import MAX_THREADS
from fairloop.tasks import (
    audits,
    campaigns,
    embedding,
    label_files,
    monitors,
    outlines,
    pages,
    practice,
    previews,
    review,
    simulations,
    tables,
    vendors,
)
from fairloop_trainer.jobs import run_part
from fairloop_trainer.step import train_and_measure

_MAX_DUTIES = 500

_CALLS = [
    audits,
    campaigns,
    label_files,
    monitors,
    outlines,
    pages,
    practice,
    previews,
    review,
    simulations,
    tables,
    vendors,
]
_HANDLERS: dict[Task, Handler] = {
    Task(TRAINER): step_handler(train_and_measure),
    PART: run_part,
    embedding.HELP: embedding.help_embed,
    CLEAN_UP: campaigns.clean_up,
    practice.PLAY: practice.play,
    **vendors.HANDLERS,
}


def run() -> None:
    pa.set_cpu_count(min(joblib.cpu_count(), MAX_THREADS))  # for reading tables; fits keep to one thread
    preload()
    TEMPLATES.get_template("blocks.html")
    pools = [
        Pool(TRAINER),
        Pool(CALLS),
        Pool(AUDITS, max_processes=min(config.max_processes(), max(2, joblib.cpu_count())), niceness=5),
        Pool(JOBS, max_processes=1, niceness=10),  # simulations and refits get the time that campaigns leave
        Pool(DUTIES, max_processes=1, threads=_MAX_DUTIES, cores=_MAX_DUTIES),
    ]
    Worker("trainer", pools, _HANDLERS | call_handlers(_CALLS), recurring=[CLEAN_UP]).run()
