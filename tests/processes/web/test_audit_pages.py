"""The audit and monitoring pages."""

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference

from tests.people import SETTINGS, hide, people
from tests.processes.web.visitor import Parsed, Visitor

AUDIT = {"prediction": "decision", "positive": "yes", "sensitive": ["sex"], "id_column": "id"}


@pytest.fixture
def visitor(service):
    return Visitor(service).signed_in()


def decided(rows, seed=0, by="network"):
    table = people(rows, seed)
    return table.assign(decision=np.where(table[by] > 0, "yes", "no"))


def parity_gap(table):
    chosen = table["decision"] == "yes"
    return f"{demographic_parity_difference(chosen, chosen, sensitive_features=table['sex']):.3f}"


def test_an_audit_shows_its_verdict_proxies_and_trade_off_and_gives_the_same_as_a_file(visitor):
    table = decided(800)
    form = visitor.upload("/audit", table.to_csv(index=False)).headers["Location"]
    assert "id" in [tag["value"] for _, tag in Parsed(visitor.get(form)).tags if "selected" in tag]
    page = Parsed(visitor.post(form, **AUDIT, label="hired", trade_off="true"))
    again = {tag["name"]: tag["value"] for _, tag in page.tags if tag.get("type") == "hidden"}
    file = visitor.post(form, **again, download="")
    assert "attachment" in file.headers["Content-Disposition"]
    for shown in (page, Parsed(file)):
        assert shown.after("Demographic parity gap") == parity_gap(table)
        assert {"The audit fails", "Accuracy against fairness"} <= set(shown.texts)
        assert shown.texts[shown.texts.index("Proxies for sex") + 5] == "network"


def test_an_audit_with_no_true_labels_says_what_they_would_add(visitor):
    form = visitor.upload("/audit", decided(4000, by="skill").to_csv(index=False)).headers["Location"]
    page = Parsed(visitor.post(form, **AUDIT, trade_off="true"))
    assert {"The audit passes", "It needs true labels"} <= set(page.texts)
    result = visitor.post(form, **AUDIT, min_impact_ratio="", download="json").json()
    assert [check["measure"] for check in result["checks"]] == ["demographic_parity"]
    refused = visitor.post(form, **AUDIT | {"prediction": "skill"})
    assert (refused.status, b'id="prediction-error"' in refused.data) == (422, True)


def test_a_score_its_cut_off_weights_bands_and_missing_words_reach_the_audit(visitor):
    table = people(600).assign(age=np.arange(600) % 50 + 18, people=np.arange(600) % 3 + 1).astype({"age": str})
    table.loc[:29, "age"] = "rather not"
    form = visitor.upload("/audit", table.to_csv(index=False)).headers["Location"]
    given = {"score": "skill", "cutoff": "0", "weight": "people", "sensitive": "age", "missing": "rather not"}
    assert b'id="bands-error"' in visitor.post(form, **given).data
    (check,) = visitor.post(form, **given, bands="age=40", min_impact_ratio="", download="json").json()["checks"]
    known = table[30:]
    chosen, older = known["skill"] >= 0, known["age"].astype(int) >= 40
    gap = demographic_parity_difference(chosen, chosen, sensitive_features=older, sample_weight=known["people"])
    assert check["value"] == pytest.approx(gap)


def test_an_alert_shows_on_its_page_and_starts_a_campaign(service, visitor):
    campaign = service.client.create(hide(people(400))[0], **SETTINGS, budget=40)
    own = visitor.post("/monitors", campaign=campaign.id, name="<b>Hiring</b>", once="1").headers["Location"]
    assert visitor.post("/monitors", campaign=campaign.id, name="<b>Hiring</b>", once="1").headers["Location"] == own
    assert "No decisions yet" in Parsed(visitor.get(own)).texts
    table = decided(10_000, seed=3).drop(columns="hired")
    service.client.call("POST", f"/v1{own}/decisions", json={"rows": table.to_dict("records")})

    page = Parsed(visitor.get(own))
    assert {"<b>Hiring</b>", "Alerting", "Open", "Demographic parity gap"} <= set(page.texts)
    assert next(page.after(text) for text in page.texts if text.startswith("Gap, window")) == parity_gap(table[5000:])
    assert "<b>Hiring</b>" in Parsed(visitor.get("/monitors")).texts
    respond = next(tag["action"] for _, tag in page.tags if "/alerts/" in tag.get("action", ""))
    assert b'id="budget-error"' in visitor.post(respond, budget=0).data
    started = visitor.post(respond, budget=30).headers["Location"]
    assert set(service.client.campaign(started.rpartition("/")[2]).ask().ids) <= set(table["id"])
    assert started in [tag.get("href") for _, tag in Parsed(visitor.get(own)).tags]
    assert visitor.post(f"{own}/delete").status == 303
    assert visitor.get(own).status == 404
