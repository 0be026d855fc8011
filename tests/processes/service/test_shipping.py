"""A LightGBM campaign in the service: through a backup and a restore, and along the manual's page to a served model."""

import hashlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fairloop
from fairloop.cli.supervisor import free_port
from tests.people import SETTINGS, hide, people, play
from tests.running import serving

pytest.importorskip("skl2onnx")

PAGE = (Path(__file__).parents[3] / "docs" / "deploy.md").read_text()
BASH, PYTHON = (re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL) for language in ("bash", "python"))
TABLE, ANSWERS = hide(people(), 150)
PARAMETERS = {"num_leaves": 4, "n_estimators": 30}
LIGHTGBM = SETTINGS | {"budget": 40, "batch_size": 20, "learner": "lightgbm"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    TABLE.to_csv((folder := tmp_path_factory.mktemp("shipping")) / "people.csv", index=False)
    people(200, seed=1).to_csv(folder / "labeled.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def finished(service, folder):
    """Made on the command line, and backed up after its first batch."""
    options = [f"--{name.replace('_', '-')}={value}" for name, value in (LIGHTGBM | {"sensitive": "sex"}).items()]
    made = service.cli(
        "campaign", "create", folder / "people.csv", *options, "--learner-params", json.dumps(PARAMETERS), "--json"
    )
    assert made.returncode == 0, made.stderr
    campaign = service.client.campaign(json.loads(made.stdout)["id"])
    play(campaign, ANSWERS, rounds=1)
    assert service.cli("backup", folder / "backup.zip").returncode == 0
    play(campaign, ANSWERS)
    yield campaign
    campaign.delete()


def test_the_service_a_restored_backup_and_the_library_reach_the_same_model(finished, folder):
    local = fairloop.Campaign(folder / "people.csv", **LIGHTGBM, learner_params=PARAMETERS)
    play(local, ANSWERS)
    assert local.model.predictor.scorer.estimator.booster_.num_trees() == 30
    assert finished.model.digest == local.model.digest
    with serving(folder / "restored") as other:
        restored = other.cli("restore", folder / "backup.zip", "--campaign", finished.id)
        assert restored.returncode == 0, restored.stderr
        play(campaign := other.client.campaign(finished.id), ANSWERS)
        assert campaign.model.digest == local.model.digest


def test_the_pack_names_what_the_downloads_hold(finished, folder, service):
    assert service.cli("export", finished.id, "pack").returncode == 0  # it waits for the last figures
    pack, local = finished.pack(), fairloop.Campaign(folder / "people.csv", **LIGHTGBM).pack()
    assert pack["labels"]["digest"] == f"sha256:{hashlib.sha256(finished.download('labels')).hexdigest()}"
    assert (pack["tables"], pack["settings"]["learner_params"]) == (local["tables"], PARAMETERS)
    assert pack["model"]["digest"] == finished.model_version(pack["model"]["version"]).digest
    assert finished.download("models/1", "onnx") == finished.model_version(1).to_onnx()
    assert service.http("GET", f"/v1/campaigns/{finished.id}/model?format=pickle").status == 422


@pytest.fixture(scope="module")
def served(service, finished, folder):
    """What the page's commands print. The server that they start cannot import Fairloop."""
    (folder / "serve.py").write_text(f"import sys\nsys.modules['fairloop'] = None\n{PYTHON[0]}")
    env = service.env | {"PATH": f"{Path(sys.executable).parent}:{service.env['PATH']}", "ID": finished.id}
    script = ["bash", "-euo", "pipefail", "-c", "".join(BASH).replace("8080", str(free_port()))]
    with (folder / "printed").open("w") as printed:
        shell = subprocess.Popen(script, env=env, cwd=folder, stdout=printed, process_group=0)
    try:
        assert shell.wait(120) == 0
    finally:
        os.killpg(shell.pid, signal.SIGTERM)
    return json.loads((folder / "printed").read_text().splitlines()[-1])


def test_the_manuals_server_gives_the_reported_models_decisions(served, finished, folder):
    labels, scores = finished.model.predict_with_scores(json.loads(re.search(r"-d '(.*)'", BASH[1])[1]))
    assert served["labels"] == labels.tolist() == ["yes", "no"]
    assert served["probabilities"] == pytest.approx(scores, abs=1e-5)
    assert finished.model.digest in (folder / "report.html").read_text()


@pytest.mark.usefixtures("served")
def test_the_manuals_model_is_explained_by_shap_and_comes_back_from_mlflow(folder, monkeypatch):
    monkeypatch.chdir(folder)
    variables = {"TRACKING_URI": (folder / "runs").as_uri(), "ALLOW_FILE_STORE": "true", "DISABLE_TELEMETRY": "true"}
    for name, value in variables.items():
        monkeypatch.setenv(f"MLFLOW_{name}", value)
    exec(compile(PYTHON[1], "deploy.md", "exec"), page := {})
    model, features = page["model"], page["features"]
    explained = page["contributions"].sum(axis=1) + page["explainer"].expected_value
    assert explained == pytest.approx(model.predict_proba(features[:2]))
    assert np.array_equal(page["decisions"], model.predict(features))
    assert page["mlflow"].sklearn.load_model(page["logged"].model_uri).digest == model.digest

    X, y = features[["skill", "network"]], page["rows"]["hired"]
    estimator = fairloop.Thresholds().fit(X, y, sensitive_features=page["rows"]["sex"])
    page["mlflow"].sklearn.save_model(estimator, "estimator", serialization_format="cloudpickle", pip_requirements=[])
    assert np.array_equal(page["mlflow"].sklearn.load_model("estimator").predict_proba(X), estimator.predict_proba(X))
