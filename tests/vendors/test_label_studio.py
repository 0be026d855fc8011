"""The labeling screen, and what annotations say."""

import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairloop.tables.text import key
from fairloop.vendors.label_studio.api import Annotation, RemoteTask
from fairloop.vendors.label_studio.project import Task, label_config, read_task, spellings


def annotated(*results):
    return RemoteTask(1, {"item_id": "7"}, [Annotation(str(at), False, each) for at, each in enumerate(results)])


def chosen(*choices):
    return [{"from_name": "label", "value": {"choices": list(choices)}}]


@given(st.lists(st.text("ab$<>&\"' \n1.", min_size=1).filter(str.strip) | st.integers() | st.booleans(), unique_by=key))
def test_every_choice_on_the_screen_reads_back_as_its_class(choices):
    shown = [choice.get("value") for choice in ElementTree.fromstring(label_config(choices)).iter("Choice")]
    assert not any(re.search(r"\$[\w.]", each) for each in shown)
    assert [read_task(annotated(chosen(each)), spellings(choices)).label for each in shown] == choices


@pytest.mark.parametrize(
    "result", [[], None, {}, ["yes"], chosen(), chosen("yes", "no"), chosen(["yes"]), [{"from_name": "label"}]]
)
def test_an_unreadable_annotation_is_no_label_and_hides_none(result):
    choices = spellings(["yes", "no"])
    assert read_task(annotated(result), choices).state == "unreadable"
    assert read_task(annotated(chosen("yes"), chosen("no"), result), choices) == Task("7", "labeled", "no", "1")
