"""The trainer's share of simulations and refits."""

import logging

import msgspec
from redis import RedisError

from fairloop.arrays import one_thread, pack
from fairloop.errors import FairloopError
from fairloop.simulation.running import replay_alone
from fairloop.store.jobs import Jobs, Part, RefitsJob
from fairloop.store.leases import Lease
from fairloop.store.runner import Context

log = logging.getLogger(__name__)

_MAX_ATTEMPTS = 3


def run_part(context: Context, lease: Lease) -> None:
    part = Part(context.store, lease)
    try:
        progress = Jobs(context.store).progress(part.key)
    except msgspec.ValidationError:  # refits in format 1, which no selector waits for any more
        return
    if progress is None or progress.error:
        return
    job = progress.job
    try:
        if lease.attempt > _MAX_ATTEMPTS:
            raise FairloopError(f"Trainers died {_MAX_ATTEMPTS} times on one run. They may be short of memory.")
        if isinstance(job, RefitsJob):
            journal = context.journals[job.campaign]
            journal.refresh()
            with one_thread():
                result: object = pack(job.refits.on(journal.data.view)(part.place))
        else:
            settings = job.comparison.settings_of(part.place)
            result = replay_alone(context.store.tables.get(job.table), settings)
    except RedisError:
        raise
    except FairloopError as error:
        part.fail(str(error))
    except Exception as error:
        log.exception("A part of a job failed", extra={"task": lease.name})
        part.fail(f"A trainer failed with {type(error).__name__}; its log has the details.")
    else:
        part.finish(job, result)
