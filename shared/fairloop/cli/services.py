"""Commands that run the services. They start processes, and import no service."""

import os
import sys

import click
from redis import RedisError

from fairloop import config
from fairloop.broker.connection import connect, heartbeat_key
from fairloop.cli.supervisor import Supervisor, free_port, gateway_answers, service_command
from fairloop.errors import FairloopError
from fairloop.store.process import StopSignal

_host = click.option("--host", default="127.0.0.1", show_default=True, help="Address to listen on.")
_port = click.option("--port", default=config.DEFAULT_PORT, type=click.IntRange(0, 65535), show_default=True)


@click.command()
@_host
@_port
@click.option("--trainers", default=1, type=click.IntRange(1), show_default=True, help="Trainers; one uses every core.")
def serve(host: str, port: int, trainers: int) -> None:
    """Run the gateway, the workers and, unless FAIRLOOP_REDIS_URL is set, a private Redis."""
    stop = StopSignal()
    with Supervisor(host, port, trainers, stop=stop) as services:
        click.echo(f"Fairloop is at {services.url}, with its data in {config.data_dir()}.")
        click.echo("Open it to sign in with the token that `fairloop token` prints. Ctrl-C stops everything.")
        stop.wait()


@click.command()
@_host
@_port
def gateway(host: str, port: int) -> None:
    """Run the HTTP gateway on the Redis at FAIRLOOP_REDIS_URL."""
    os.execv(sys.executable, service_command("gateway", host, free_port(host, port)))


@click.command()
def trainer() -> None:
    """Run one trainer on the Redis at FAIRLOOP_REDIS_URL. It uses every core; start more on other machines."""
    os.execv(sys.executable, service_command("trainer"))


@click.command()
def selector() -> None:
    """Run one selector on the Redis at FAIRLOOP_REDIS_URL."""
    os.execv(sys.executable, service_command("selector"))


@click.command()
@click.argument("service", type=click.Choice(["gateway", "trainer", "selector"]))
@click.option("--port", type=click.IntRange(1, 65535), help="The gateway's port. [default: it is at FAIRLOOP_URL]")
def health(service: str, port: int | None) -> None:
    """Exit with 0 if SERVICE is working on this machine, and with 1 if not."""
    url = (f"http://127.0.0.1:{port}" if port else config.service_url()).rstrip("/")
    try:
        working = gateway_answers(url) if service == "gateway" else connect().exists(heartbeat_key(service))
    except RedisError:
        working = False
    if not working:
        raise FairloopError(
            f"The {service}{f' at {url}' * (service == 'gateway')} is not working, or cannot reach Redis."
        )


@click.command()
def token() -> None:
    """Print the operator's token, making one if there is none."""
    click.echo(config.token(create=True))
