"""`fairloop backup`, `fairloop restore` and `fairloop accept-loss`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from redis import RedisError

from fairloop import config
from fairloop.broker.checks import check_set_up
from fairloop.cli.supervisor import running_redis
from fairloop.errors import FairloopError, InputError, listing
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


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace FILE even if it holds more than the service does.")
def backup(file: Path, force: bool) -> None:
    """Copy every campaign, table, key, connection and monitor into FILE. The service may keep running.

    Run it with the service's own FAIRLOOP_* variables. FILE holds rows and secrets, so keep it private.
    If anything is damaged, the rest is saved and the exit code is 1.
    """
    if not os.environ.get("FAIRLOOP_REDIS_URL") and not any(
        (config.data_dir() / part).exists() for part in ("redis", "acknowledged")
    ):
        raise InputError(f"No service has run in {config.data_dir()}. Set FAIRLOOP_DATA_DIR or FAIRLOOP_REDIS_URL.")
    with _running_store() as store:
        copied, lost = copying.backup(store, file, force=force), store.acknowledged.missing()
    click.echo(f"Wrote {_contents(copied)} to {file}.")
    if copied.damaged:
        raise FairloopError(_left_out(copied))
    if lost:
        raise FairloopError(f"Redis has lost the last {counted(lost, 'acknowledged change')}, so the file lacks them.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--campaign", "only", multiple=True, metavar="ID", help="Restore only this campaign. May be repeated.")
def restore(file: Path, only: tuple[str, ...]) -> None:
    """Load what the service lacks from FILE, from `fairloop backup` or `Campaign.save`. Nothing is overwritten."""
    with _running_store() as store:
        copied = copying.restore(store, file, only)
    click.echo(f"Restored {_contents(copied)}.")
    if copied.kept:
        click.echo(f"The service already has {listing(copied.kept)}, and keeps its own.")
    if copied.damaged:
        click.echo(_left_out(copied), err=True)
    if copied.lost:
        click.echo(_gone(copied.lost), err=True)


@click.command()
def accept_loss() -> None:
    """Go on with what Redis holds, after it has lost changes that the service had acknowledged.

    Run it with the service's own FAIRLOOP_* variables, on each machine whose service reports the loss.
    """
    with _running_store() as store:
        missing = store.accept_loss()
    click.echo(_gone(missing) if missing else "Redis holds everything that was acknowledged here.")


def _contents(copied: copying.Copied) -> str:
    return f"{counted(len(copied.campaigns), 'campaign')} and {counted(copied.tables, 'table')}"


def _left_out(copied: copying.Copied) -> str:
    causes = "".join(f"\n  {name}: {why}" for name, why in copied.damaged.items())
    return f"The backup is partial. These are left out, though a campaign's labels are in its folder `damaged`:{causes}"


def _gone(missing: int) -> str:
    return f"The service goes on without the last {counted(missing, 'change')}. Have labelers send their labels again."
