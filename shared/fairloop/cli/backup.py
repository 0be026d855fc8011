"""`fairloop backup`, `fairloop restore` and `fairloop accept-loss`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from redis import RedisError

from fairloop import config
from fairloop.broker.checks import check_set_up
from fairloop.cli.supervisor import running_redis
from fairloop.errors import FairloopError, InputError
from fairloop.phrases import counted
from fairloop.store import backup as copying
from fairloop.store.campaigns import Store


@contextmanager
def _running_store() -> Iterator[Store]:
    with running_redis():
        store = Store()
        try:
            check_set_up(store.redis)
            yield store
        except RedisError as error:
            raise FairloopError(f"Redis failed ({type(error).__name__}). Check it, and try again.") from None


def _copy(direction: Callable[[Store, Path], copying.Contents], file: Path) -> str:
    with _running_store() as store:
        contents = direction(store, file)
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


@click.command()
def accept_loss() -> None:
    """Go on with what Redis holds, after it has lost changes that the service had acknowledged.

    Run it with the service's own FAIRLOOP_* variables, on each machine whose service reports the loss.
    """
    with _running_store() as store:
        missing = store.accept_loss()
    click.echo(_gone(missing) if missing else "Redis holds everything that was acknowledged here.")


def _gone(missing: int) -> str:
    return f"The service goes on without the last {counted(missing, 'change')}. Have labelers send their labels again."
