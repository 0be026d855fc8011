import fairloop
from tests.campaign.test_operations import REWEIGHING, TABLE, assert_kept, served_models
from tests.people import people


def test_a_model_comes_back_as_it_was_served_also_from_a_backup(service, tmp_path):
    campaign = service.client.create(TABLE, validation=people(300, seed=1), **REWEIGHING)
    served = served_models(campaign)
    assert service.cli("backup", tmp_path / "backup.zip").returncode == 0
    assert_kept(campaign, served)
    assert_kept(fairloop.Campaign.load(tmp_path / "backup.zip", campaign.id), served)

    def files():
        return list((service.folder / "tables").glob(f"*.{campaign.id}.1.model"))

    assert len(files()) == len(served)
    campaign.delete()
    assert files() == []
    assert service.cli("restore", tmp_path / "backup.zip", "--campaign", campaign.id).returncode == 0
    assert_kept(campaign, served)
    assert len(files()) == len(served)
