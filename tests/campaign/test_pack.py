import json

import fairloop
from fairloop.formats import json_bytes
from tests.people import SETTINGS, hide, people, play

TABLE, ANSWERS = hide(people(), 100)


def finished(table=TABLE, answers=ANSWERS, **settings):
    campaign = fairloop.Campaign(table, test=people(100, seed=1), **settings or SETTINGS | {"budget": 20, "seed": 7})
    play(campaign, answers)
    return campaign


def digests(pack):
    return {"model": pack["model"]["digest"], "labels": pack["labels"]["digest"]} | {
        role: table["digest"] for role, table in pack["tables"].items()
    }


def test_the_packs_settings_give_the_same_model_and_labels_again():
    pack = json.loads(json_bytes(finished().pack()))
    assert (pack["seed"], pack["fairloop"], pack["status"]["state"]) == (7, fairloop.__version__, "finished")
    assert digests(finished(**pack["settings"]).pack()) == digests(pack)


def test_each_digest_changes_with_what_it_names():
    before = digests(finished().pack())

    def changed(campaign):
        return {name for name, digest in digests(campaign.pack()).items() if digest != before.get(name)}

    assert changed(finished(answers=dict.fromkeys(ANSWERS, "no"))) == {"model", "labels"}
    assert "table" in changed(finished(TABLE.assign(skill=TABLE["skill"].where(TABLE.index != 599, 0))))
    (campaign := finished()).add_rows(people(5, seed=2).assign(hired=None))
    assert changed(campaign) - {"model", "labels"} == {"added_pool"}  # new rows may move labels to another use


def test_the_report_shows_every_digest_and_change():
    campaign = finished()
    campaign.update(max_gap=0.2)
    pack, page = campaign.pack(), campaign.report()
    assert (pack["settings"]["max_gap"], pack["changes"][0]["settings"]) == (0.05, {"max_gap": 0.2})
    assert pack["model"] == {"version": campaign.model.version, "digest": campaign.model.digest}
    for fact in (*digests(pack).values(), "max_gap from 0.05 to 0.2", "seed 7", f"Fairloop {fairloop.__version__}"):
        assert fact in page


def test_a_campaign_with_no_model_yet_has_a_pack():
    pack = fairloop.Campaign(TABLE.assign(hired=None), **SETTINGS, classes=["no", "yes"], budget=10).pack()
    assert (pack["model"], pack["labels"]["rows"], pack["tables"]["table"]["rows"]) == (None, 0, 600)
