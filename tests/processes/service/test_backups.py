"""Backups of a real Redis and table store: what they refuse, and what they still save."""

import io
import os
import random
import zipfile

import pandas as pd
import pytest
from click.testing import CliRunner

import fairloop
from fairloop.broker.connection import campaign_key
from fairloop.campaign.operations import Operations
from fairloop.cli import main
from fairloop.errors import InputError, NotReadyError
from fairloop.simulation.comparison import Comparison
from fairloop.store import backup as copying
from fairloop.store import deleting
from fairloop.store.campaigns import Store
from fairloop.store.jobs import Jobs, SimulationJob, simulation_key
from fairloop.store.journal import JournalCache, RedisJournal
from fairloop.store.keys import LabelerKey, find_key, issue_key
from tests.people import SETTINGS, hide, people, play
from tests.running import Cluster

TABLE, ANSWERS = hide(people(120))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("backups") / "data") as running:
        yield running.start("redis")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Two campaigns' files, and the ids that the first has bought."""
    paths = [tmp_path_factory.mktemp("saved") / "campaign.zip" for _ in range(2)]
    for path in reversed(paths):
        campaign = fairloop.Campaign(TABLE, **SETTINGS, budget=30, strategy="entropy")
        (bought,) = play(campaign, ANSWERS, 1)
        campaign.save(path)
    return paths, bought


@pytest.fixture
def store(cluster, saved, tmp_path, monkeypatch):
    """A service's data: the campaigns `first` and `second`, a `key`, and a good backup `file`."""
    monkeypatch.setenv("FAIRLOOP_REDIS_URL", cluster.env["FAIRLOOP_REDIS_URL"])
    monkeypatch.setenv("FAIRLOOP_DATA_DIR", str(tmp_path))
    cluster.redis.flushall()
    store = Store()
    store.first, store.second = (copying.restore(store, path).campaigns[0] for path in saved[0])
    store.key, store.file = issue_key(store, LabelerKey(store.first, "ann")), tmp_path / "backup.zip"
    (store.table,) = map(bytes.decode, store.redis.smembers(campaign_key(store.first, "tables")))
    store.table_file = tmp_path / "tables" / f"{store.table}.1.arrow"
    copying.backup(store, store.file)
    return store


def cli(*arguments):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    return done.exit_code, done.output


def delete(store, campaign_id):
    deleting.begin_deleting(store, campaign_id)
    return deleting.finish_deleting(store)


HARMS = {
    "missing table": lambda store: store.table_file.unlink(),
    "truncated table": lambda store: os.truncate(store.table_file, 500),
    "bad event": lambda store: store.redis.lset(campaign_key(store.first, "log"), 0, "{"),
    "bad model": lambda store: store.redis.hset(campaign_key(store.first, "state"), "trained", '{"format": 2}'),
}
LOSSES = {
    "deleted": lambda store: delete(store, store.first),
    "shorter log": lambda store: store.redis.rpop(campaign_key(store.first, "log"), 2),
    "emptied": lambda store: store.redis.flushall(),
}


@pytest.mark.parametrize("harm", HARMS | LOSSES)
def test_a_backup_replaces_none_that_holds_more_unless_forced(store, harm):
    good = store.file.read_bytes()
    (HARMS | LOSSES)[harm](store)
    code, said = cli("backup", store.file)
    assert (code, store.file.read_bytes()) == (2, good)
    assert "--force" in said
    cli("backup", store.file, "--force")
    assert store.file.read_bytes() != good


@pytest.mark.parametrize("harm", HARMS)
def test_beside_a_damaged_campaign_the_rest_is_saved_and_so_are_its_labels(store, saved, tmp_path, harm):
    HARMS[harm](store)
    code, said = cli("backup", partial := tmp_path / "partial.zip")
    assert code == 1
    assert store.first in said
    assert fairloop.Campaign.load(partial, campaign=store.second).status()["budget"]["spent"] == 10
    labels = pd.read_csv(io.BytesIO(zipfile.ZipFile(partial).read(f"damaged/{store.first}/labels.csv")))
    found = dict(zip(TABLE["id"][labels["row"]], labels["label"], strict=True))
    assert found == {name: ANSWERS[name] for name in saved[1]}


def test_a_campaign_that_is_deleted_during_a_backup_is_left_out(store, tmp_path, monkeypatch):
    def deleting_first(table_id, get=store.tables.get):
        if table_id == store.table:
            delete(store, store.first)
        return get(table_id)

    monkeypatch.setattr(store.tables, "get", deleting_first)
    copied = copying.backup(store, tmp_path / "new.zip")
    assert (copied.campaigns, copied.damaged) == ([store.second], {})


def test_one_deleted_campaign_comes_back_with_its_keys_and_the_others_stay_as_they_are(store):
    other = Operations(RedisJournal(store, store.second))
    other.tell({TABLE["id"][100]: "yes"})
    spent, newer_key = other.status()["budget"]["spent"], issue_key(store, LabelerKey(store.second, "bob"))
    delete(store, store.first)
    assert cli("restore", store.file, "--campaign", store.first) == (0, "Restored 1 campaign and 1 table.\n")
    assert find_key(store, store.key)
    delete(store, store.first)
    assert store.second in cli("restore", store.file)[1]
    assert set(store.campaign_ids()) == {store.first, store.second}
    assert find_key(store, newer_key)
    assert other.status()["budget"]["spent"] == spent


def test_a_restore_puts_back_a_damaged_table(store):
    HARMS["truncated table"](store)
    assert cli("restore", store.file)[0] == 0
    assert Operations(RedisJournal(store, store.first)).status()["budget"]["spent"] == 10


def test_a_restore_after_a_loss_says_what_came_after_the_backup(store):
    Operations(RedisJournal(store, store.second)).tell({TABLE["id"][100]: "yes"})
    store.redis.flushall()
    assert store.acknowledged.missing()
    assert "without the last 1 change" in cli("restore", store.file)[1]
    store.acknowledged.check()


def test_a_campaign_is_not_saved_over_a_backup(store):
    with pytest.raises(InputError, match="backup"):
        fairloop.Campaign.load(store.file, campaign=store.first).save(store.file)


def test_a_table_outlives_its_campaign_just_while_a_simulation_needs_it(store):
    jobs, key = Jobs(store), simulation_key("0" * 32)
    jobs.submit(key, SimulationJob(store.table, Comparison.of(SETTINGS | {"budget": 10})), {0: 0})
    assert not delete(store, store.first)
    with pytest.raises(NotReadyError, match="simulation"):
        deleting.delete_table(store, store.table)
    assert store.table_file.exists()
    jobs.delete(key, range(1))
    assert deleting.finish_deleting(store)
    assert not store.table_file.exists()


def test_opening_a_campaign_measures_no_other(store, monkeypatch):
    """Otherwise the first `/metrics` after a restart would grow as the square of the campaigns."""
    measured, cache = [], JournalCache(store)
    monkeypatch.setattr(RedisJournal, "nbytes", property(lambda journal: measured.append(journal.id) or 1))
    assert [cache[name].id for name in (store.first, store.second)] == measured


def contents(store):
    logs = {name: store.redis.lrange(campaign_key(name, "log"), 0, -1) for name in store.campaign_ids()}
    return logs, find_key(store, store.key), {name: store.tables.get(name) for name in store.tables.sizes()}


def flipped(content, chance, start=0):
    place = chance.randrange(start, len(content))
    return content[:place] + bytes([content[place] ^ 1 << chance.randrange(8)]) + content[place + 1 :]


def test_a_fuzzed_backup_is_refused_whole_or_restored_exactly(store, tmp_path):
    good, expected, chance, refused = store.file.read_bytes(), contents(store), random.Random(0), 0
    directory = zipfile.ZipFile(store.file).start_dir
    for turn in range(150):
        (path := tmp_path / "fuzzed.zip").write_bytes(
            flipped(good, chance, directory * (turn % 2)) if turn % 10 else good[: chance.randrange(len(good))]
        )
        store.redis.flushall()
        for table in (tmp_path / "tables").iterdir():
            table.unlink()
        try:
            copying.restore(store, path)
        except InputError:
            refused += 1
            assert contents(store) == ({}, None, {})
        else:
            assert contents(store) == expected
    assert 75 < refused < 150


def test_a_restore_takes_no_rewritten_member_that_the_library_refuses(store, saved, tmp_path):
    """The zip's own checksums are right here, so the damage reaches our readers."""
    chance, refused, path = random.Random(0), 0, tmp_path / "fuzzed.zip"
    with zipfile.ZipFile(saved[0][0]) as file:
        members = {name: file.read(name) for name in file.namelist()}
    for _ in range(120):
        name = chance.choice(list(members))
        with zipfile.ZipFile(path, "w") as file:
            for member, content in (members | {name: flipped(members[name], chance)}).items():
                file.writestr(member, content)
        try:
            fairloop.Campaign.load(path)
        except InputError:
            refused += 1
            store.redis.flushall()
            with pytest.raises(InputError):
                copying.restore(store, path)
            assert not store.campaign_ids()
    assert refused > 30
