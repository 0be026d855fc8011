import fairloop
from tests.campaign.test_verify import VERIFY, decided
from tests.people import hide, play


def test_the_service_verifies_with_the_librarys_batches_and_verdict(service, tmp_path):
    table, answers = hide(decided(), 300)
    table.to_csv(tmp_path / "decisions.csv", index=False)
    settings = VERIFY | {"budget": 2000, "max_gap": 0.4}
    options = [f"--{name.replace('_', '-')}={value}" for name, value in (settings | {"sensitive": "sex"}).items()]
    served = service.client.campaign(
        service.cli("campaign", "create", tmp_path / "decisions.csv", *options).stdout.strip()
    )
    local = fairloop.Campaign(tmp_path / "decisions.csv", **settings)
    assert play(served, answers) == play(local, answers)
    status = served.status()
    assert (status["state"], status["verdict"], status["fairness"]) == ("finished", "met", local.status()["fairness"])
    assert served.labels()["weight"].sum() == local.labels()["weight"].sum()
    assert service.http("GET", served.path("/model")).status == 404
    served.report(tmp_path / "report.html")
    assert "The goal is met" in (tmp_path / "report.html").read_text()
    assert "weighted sample" in service.cli("campaign", "status", served.id).stdout
