"""Events are the stored format."""

import json
import zipfile
from typing import get_args

import numpy as np

from fairloop.campaign import events
from tests.fixtures.format_1 import FOLDER

# Kinds and keys that only the service wrote, or that no saved campaign happened to meet.
RARE = [
    '{"kind":"want","labeler":"ann","until":61.5,"size":5,"lease":30.0,"at":1.5}',
    '{"kind":"want","labeler":"ann","until":1.5,"size":2.5,"lease":null}',
    '{"kind":"labels","labeler":"ann","at":2.0,"rows":[3,4],"labels":[1,-1],"message":"msg_1"}',
    '{"kind":"withdrawal","labeler":"ann","at":2.0,"rows":[3],"message":"msg_2"}',
    '{"kind":"rows","at":3.0,"table":"t","origin":"pool","keep":null,"count":2,"labeled":[],"labels":[],"follows":0}',
    '{"kind":"pause","at":4.0,"paused":true}',
    '{"kind":"expire","at":5.0,"batches":[1]}',
    '{"kind":"stop","at":6.0,"reason":"More labels have stopped helping."}',
    '{"kind":"finish","at":7.0,"revision":9}',
]
LATER = {events.WaveDrawn, events.LabelerReleased, events.AnswersSetAside, events.BoundsSet}


def first_release_lines():
    for path in FOLDER.glob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                if name.endswith("log.jsonl"):
                    yield from archive.read(name).splitlines()


def test_every_kind_of_event_of_the_first_release_is_written_back_as_it_was_read():
    kinds = set()
    for line in [*first_release_lines(), *map(str.encode, RARE)]:
        event = events.decode(line)
        assert json.loads(events.encode(event)) == json.loads(line)
        kinds.add(type(event))
    assert kinds == set(get_args(events.Event)) - LATER


def test_numpy_numbers_are_stored_as_plain_ones():
    stored = events.encode(events.LeasesExpired(np.float64(1.5), [np.int64(2)]))
    assert stored == b'{"kind":"expire","at":1.5,"batches":[2]}'
