"""No container runs here; each container's command does, as a process."""

import subprocess
from pathlib import Path

import yaml

import fairloop
from tests.people import SETTINGS, hide, people, play
from tests.running import FAIRLOOP, Cluster, eventually

SERVICES = yaml.safe_load((Path(__file__).parents[3] / "docker-compose.yml").read_text())["services"]


def test_the_containers_commands_run_a_campaign_and_pass_their_health_checks(tmp_path):
    with Cluster(tmp_path / "data", *SERVICES["redis"]["command"][1:]) as cluster:

        def here(command):
            assert command[0] == "fairloop"
            local = {"8000": str(cluster.ports["gateway"]), "0.0.0.0": "127.0.0.1"}
            return [*FAIRLOOP, *(local.get(word, word) for word in command[1:])]

        def is_healthy(name):
            return subprocess.run(here(SERVICES[name]["healthcheck"]["test"][1:]), env=cluster.env).returncode == 0

        cluster.start("redis")
        assert not is_healthy("trainer")
        names = [name for name in SERVICES if name != "redis"]
        for name in names:
            cluster.launch(name, here(SERVICES[name]["command"]))
        table, answers = hide(people())
        remote = cluster.client.create(table, **SETTINGS, budget=30)
        assert play(remote, answers) == play(fairloop.Campaign(table, **SETTINGS, budget=30), answers)
        assert eventually(lambda: all(map(is_healthy, names)))
