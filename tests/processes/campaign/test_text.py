"""Text campaigns on real services."""

import os
import signal

import pandas as pd
from playwright.sync_api import expect

import fairloop
from tests.processes.web.desk import press, row_on
from tests.running import Cluster, eventually
from tests.tickets import SETTINGS, text_model, tickets

SIGNATURE = "\n\n<img src=x onerror=alert(1)> " + "-" * 300
INSTRUCTIONS = "Say <b>yes</b> if it cannot wait.\nOtherwise say no."


def test_from_a_csv_through_the_labeling_page_to_predictions(service, browser, tmp_path):
    table, unseen = pd.DataFrame(tickets(300)), pd.DataFrame(tickets(100, seed=1))
    table["message"] += SIGNATURE
    table.assign(urgent=None).to_csv(tmp_path / "tickets.csv", index=False)
    options = "--label=urgent --classes=no --classes=yes --positive=yes --sensitive=region --budget=60 --batch-size=20"
    created = service.cli(
        "campaign", "create", tmp_path / "tickets.csv", *options.split(), "--instructions", INSTRUCTIONS
    )
    campaign = service.client.campaign(created.stdout.strip())
    with browser.new_page(viewport={"width": 400, "height": 800}) as page:
        page.set_default_timeout(60_000)
        page.goto(f"{service.url}/label#{campaign.create_key('ann')}")
        for _ in range(60):
            row = table.iloc[int(row_on(page))]
            assert page.locator("#cells dd").all_inner_texts() == [row["message"]]
            assert page.locator("#instructions").inner_text() == INSTRUCTIONS
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            press(page, "2" if row["urgent"] == "yes" else "1")
        expect(page.get_by_text("All done")).to_be_visible(timeout=60_000)
    eventually(lambda: campaign.status()["state"] == "finished")
    rows = [{"message": message + SIGNATURE} for message in unseen["message"]]
    served = service.http("POST", campaign.path("/predictions"), json={"rows": rows}).json()["labels"]
    assert served == campaign.model.predict(rows).tolist()
    assert (unseen["urgent"] == served).mean() > 0.85


def test_embedding_is_shared_survives_a_kill_and_is_backed_up(tmp_path):
    rows, settings = 1600, SETTINGS | {"text_model": text_model(), "budget": 40}
    table = pd.DataFrame(tickets(rows)).assign(message=[f"Note {row}" for row in range(rows)])
    settings |= {"text": ["message"], "learner": "logistic", "mitigation": "none"}
    with Cluster(tmp_path / "data") as cluster:
        cluster.start("redis", "gateway", "selector", "trainer")
        campaign = cluster.client.create(table.assign(urgent=None), **settings)

        def pieces():
            return {path.name: path.stat().st_mtime_ns for path in cluster.folder.glob("tables/*.piece")}

        eventually(pieces)
        os.killpg(cluster.processes["trainer"].pid, signal.SIGKILL)
        before, status = pieces(), campaign.status()
        assert (status["state"], status["preparing"]["total"]) == ("preparing", rows)
        assert campaign.ask(wait=0).ids == []
        cluster.start("trainer 2")
        batch = campaign.ask()
        assert (campaign.status()["preparing"], len(pieces())) == (None, 7)
        assert before.items() <= pieces().items()

        campaign.tell({row_id: table["urgent"][int(row_id)] for row_id in batch.ids})
        campaign.add_rows(table.drop(columns="urgent")[:3])
        second = campaign.ask().ids
        assert len(pieces()) == 8
        assert cluster.cli("backup", tmp_path / "backup.zip").returncode == 0
        campaign.delete()
        eventually(lambda: not pieces())
        assert cluster.cli("restore", tmp_path / "backup.zip").returncode == 0
        assert (len(pieces()), campaign.ask().ids) == (8, second)

    local = fairloop.Campaign(table.assign(urgent=None), **settings)
    assert local.ask().ids == batch.ids
