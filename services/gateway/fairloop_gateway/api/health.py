from typing import Literal, TypedDict

from werkzeug.exceptions import ServiceUnavailable

from fairloop.broker.checks import check_durable
from fairloop.broker.connection import PREFIX
from fairloop.errors import FairloopError
from fairloop_gateway.access import unguarded
from fairloop_gateway.context import context
from fairloop_gateway.routing import Blueprint

routes = Blueprint("health", __name__, description="Health checks, which need no token")


class Health(TypedDict):
    status: Literal["ok"]


@routes.get("/healthz")
@routes.doc(security=[])
@routes.returns(200, Health)
@unguarded
def alive() -> Health:
    """The gateway is running."""
    return {"status": "ok"}


@routes.get("/readyz")
@routes.doc(security=[])
@routes.returns(200, Health)
@unguarded
def ready() -> Health:
    """The gateway can store labels."""
    redis = context().store.redis
    redis.set(f"{PREFIX}:never-set", 1, xx=True)  # writes nothing, but is refused where a write would be
    context().store.acknowledged.check()
    try:
        check_durable(redis)
    except FairloopError as error:
        raise ServiceUnavailable(str(error), retry_after=1) from None
    return {"status": "ok"}
