"""The table store on a folder."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from fairloop.campaign.archive import write_table
from fairloop.store.tables import TableStore

TABLE, ID = pa.table({"x": range(1000)}), "a" * 32


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRLOOP_TABLES_URL", str(tmp_path))
    return TableStore()


def test_a_reader_waits_for_a_table_that_is_being_written(store):
    with ThreadPoolExecutor() as threads:
        with store.writing(ID) as file:
            read = threads.submit(lambda: store.await_writer(ID) or store.get(ID))
            time.sleep(0.05)
            write_table(TABLE, file)
        assert read.result() == TABLE


def test_nobody_waits_for_a_writer_that_has_stalled(store, tmp_path):
    with store.writing(ID):
        (draft,) = tmp_path.iterdir()
        os.utime(draft, (0, 0))
        store.await_writer(ID)
        assert store.sizes() == {}


def test_a_sync_that_fails_during_the_write_leaves_no_table(store, tmp_path, monkeypatch):
    """The system reports a lost write once, so the last sync would not."""
    syncs = []

    def fail_once(descriptor):
        syncs.append(descriptor)
        if len(syncs) == 1:
            raise OSError("lost")

    def write_slowly():
        with store.writing(ID) as file:
            write_table(TABLE, file)
            while not syncs:
                time.sleep(0.001)

    monkeypatch.setattr(os, "fsync", fail_once)
    with pytest.raises(OSError, match="lost"):
        write_slowly()
    assert list(tmp_path.iterdir()) == []
