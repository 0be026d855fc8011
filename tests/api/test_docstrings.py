import dataclasses
import inspect

import pytest

from fairloop import Campaign, Client
from fairloop.api.options import CampaignSettings, ImportArguments, SettingChanges
from fairloop.batch import Batch
from fairloop.campaign.settings import CHANGEABLE, Settings
from fairloop.vendors.files.options import ImportOptions
from tests.api.examples import check_call, public_calls, run_example


def names(declared):
    return {field.name for field in dataclasses.fields(declared)}


@pytest.mark.parametrize("name", public_calls(Campaign))
def test_each_call_names_its_parameters_and_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_call(Campaign, name)


def test_the_examples_of_a_batch_run():
    run_example(Batch.items, run_example(Batch, run_example(Campaign, {})))


def test_editors_are_shown_every_setting():
    assert set(CampaignSettings.__annotations__) == names(Settings)
    assert set(SettingChanges.__annotations__) == set(CHANGEABLE)
    assert set(ImportArguments.__annotations__) == names(ImportOptions)


def test_help_shows_every_setting():
    assert "max_gap: The gap to stay within. Default: 0.05." in inspect.getdoc(Campaign)
    for documented, settings in [
        (Campaign, names(Settings)),
        (Client.create, names(Settings)),
        (Campaign.update, CHANGEABLE),
        (Client.update, CHANGEABLE),
        (Campaign.import_labels, names(ImportOptions)),
    ]:
        assert [name for name in settings if name not in inspect.getdoc(documented).partition("Example:")[0]] == []
