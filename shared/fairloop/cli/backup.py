"""`fairloop backup` and `fairloop restore`."""

import os
from collections.abc import Callable
from pathlib import Path

import click
from redis import RedisError

from fairloop import config
from fairloop.broker.connection import check_durable
from fairloop.cli.supervisor import running_redis
from fairloop.errors import FairloopError, InputError
from fairloop.phrases import counted
from fairloop.store import backup as copying
from fairloop.store.campaigns import Store


def _copy(direction: Callable[[Store, Path], copying.Contents], file: Path) -> str:
    with running_redis():
        store = Store()
        try:
            check_durable(store.redis)
            contents = direction(store, file)
        except RedisError as error:
            raise FairloopError(f"Redis failed ({type(error).__name__}). Check it, and try again.") from None
    return f"{counted(len(contents['campaigns']), 'campaign')} and {counted(contents['tables'], 'table')}"


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Copy every campaign, table, key, connection and monitor into FILE. The service may keep running.

    Run it with the service's own FAIRLOOP_* variables. FILE holds rows and secrets, so keep it private.
    """
    if not os.environ.get("FAIRLOOP_REDIS_URL") and not (config.data_dir() / "redis").exists():
        raise InputError(f"No service has run in {config.data_dir()}. Set FAIRLOOP_DATA_DIR or FAIRLOOP_REDIS_URL.")
    click.echo(f"Wrote {_copy(copying.backup, file)} to {file}.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Load FILE, from `fairloop backup` or `Campaign.save`, into the service. No campaign is overwritten."""
    click.echo(f"Restored {_copy(copying.restore, file)}.")
