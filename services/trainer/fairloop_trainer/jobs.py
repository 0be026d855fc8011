"""The trainer's share of simulations and refits."""

import logging

import msgspec
import orjson
from redis import RedisError

from fairloop.arrays import one_thread, pack
from fairloop.errors import FairloopError
from fairloop.simulation.comparison import Comparison
from fairloop.simulation.running import replay_alone
from fairloop.store.jobs import Part
from fairloop.store.leases import Lease
from fairloop.store.runner import Context
from fairloop.strategies.refits import RefitRequest

log = logging.getLogger(__name__)

_MAX_ATTEMPTS = 3


def run_part(context: Context, lease: Lease) -> None:
    part = Part(context.store, lease)
    if part.job is None:
        return
    job = orjson.loads(part.job)
    try:
        if lease.attempt > _MAX_ATTEMPTS:
            raise FairloopError(f"Trainers died {_MAX_ATTEMPTS} times on one run. They may be short of memory.")
        if job["kind"] == "refits":
            replica = context.replicas[job["campaign"]]
            replica.catch_up()
            with one_thread():
                result: object = pack(msgspec.convert(job["refits"], RefitRequest).on(replica.data.view)(part.place))
        else:
            settings = Comparison(**job["comparison"]).settings_of(part.place)
            result = replay_alone(context.store.tables.get(job["table"]), settings)
    except RedisError:
        raise
    except FairloopError as error:
        part.fail(str(error))
    except Exception as error:
        log.exception("A part of a %s job failed", job["kind"])
        part.fail(f"A trainer failed with {type(error).__name__}; its log has the details.")
    else:
        part.finish(job["kind"], result)
