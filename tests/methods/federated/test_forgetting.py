import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from fairlearn.metrics import demographic_parity_difference
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import fairloop
from fairloop.cli import main
from fairloop.errors import InputError, NotReadyError
from fairloop.fairness.counts import METRICS
from fairloop.methods.federated import Federation, Settings, simulate
from fairloop.methods.federated.client import Reply, Request, answer
from fairloop.methods.federated.rows import Cell, Rows, binary_plan
from fairloop.methods.federated.server import Averaged, fed_avg, repair, target_cell
from fairloop.methods.federated.simulation import LEAVER, deal
from fairloop.tables.read import ADULT, read_table
from tests.people import SETTINGS, people

QUICK = SETTINGS | {"rounds": 8, "repair_rounds": 12}
VALIDATION, TEST = people(800, 90), people(800, 91)
CLIENTS = {name: people(150 + 50 * seed, seed) for seed, name in enumerate("abcd")}
PLAN = binary_plan(read_table(VALIDATION), Settings(**SETTINGS))
ROWS = Rows.read(PLAN, read_table(VALIDATION), "validation rows")
FAIRER = np.array([0, -0.05, 0, 0, 0, 0, 0], dtype=np.float32)  # less weight on `network`, the proxy
START = np.array([1.6, 1.5, 0, 0, 0, 0.8, -0.4], dtype=np.float32)


def trained(clients=CLIENTS, **changes):
    federation = Federation(clients, VALIDATION, test=TEST, **QUICK | changes)
    federation.train()
    return federation


def planted(updates, **changes):
    """A repair among clients that always send the same update; None is silence."""

    def ask(names, request):
        return {name: Reply(100, updates[name]) for name in names if updates[name] is not None}

    settings = Settings(**SETTINGS | {"halvings": 0} | changes)
    return repair(ask, Averaged(START, dict.fromkeys(updates, FAIRER), 0), ROWS, settings)


def test_fed_avg_reaches_the_central_model():
    model = trained(rounds=200, learning_rate=0.2).model
    pooled = [Rows.read(PLAN, read_table(table), "") for table in CLIENTS.values()]
    central = LogisticRegression(C=1e6).fit(
        np.vstack([r.matrix for r in pooled]), np.hstack([r.labels for r in pooled])
    )
    expected = central.predict_proba(PLAN.encoder.transform(read_table(TEST)))[:, 1]
    assert np.abs(model.predict_with_scores(TEST)[1] - expected).mean() < 0.01


@pytest.mark.parametrize("batch_size", [1, 64, 700, 5000])
def test_an_epoch_on_sparse_rows_equals_one_on_dense_rows(batch_size):
    table = read_table(people(2500).assign(town=[f"town {row % 200}" for row in range(2500)]))
    rows = Rows.read(binary_plan(table, Settings(**SETTINGS)), table, "")
    request = Request(np.zeros(rows.matrix.shape[1], np.float32), (0, 0, 0), 0.05, batch_size, Cell(("f",), 1), 3)
    expected = answer("a", replace(rows, matrix=rows.matrix.toarray()), request).update
    assert answer("a", rows, request).update == pytest.approx(expected, abs=1e-4)


def test_fed_avg_weighs_clients_by_size():
    replies = {"a": Reply(1, np.float32([4])), "b": Reply(3, np.float32([8]))}
    result = fed_avg(lambda *_: replies, ["b", "a"], 1, Settings(**SETTINGS, rounds=2))
    assert (result.weights.tolist(), result.uploaded) == ([14], 16)


@pytest.mark.parametrize("metric", METRICS)
def test_noise_in_place_of_the_leaver_changes_no_bit(metric):
    noise = people(999, 7).assign(job="spy", skill=1e3, hired=["yes", "no", "no"] * 333)
    real, noisy = trained(metric=metric), trained(CLIENTS | {"b": noise}, metric=metric)
    assert real.weights.tobytes() != noisy.weights.tobytes()
    outcomes = [federation.forget("b") for federation in (real, noisy)]
    assert real.model.to_json() == noisy.model.to_json()
    assert outcomes[0]["rounds"] == outcomes[1]["rounds"]
    assert outcomes[0]["exact"]


def test_forgetting_equals_never_having_joined():
    federation = trained(repair_rounds=0)
    federation.forget("a")
    never = trained({name: CLIENTS[name] for name in "dcb"})
    assert federation.weights.tobytes() == never.weights.tobytes()


def test_matching_the_leaver_is_labelled_approximate():
    federation = trained(shortlist="leaver")
    assert not federation.forget("a")["exact"]
    assert federation.forgotten == [{"client": "a", "exact": False}]


def test_reported_figures_agree_with_fairlearn():
    federation = trained()
    stage = federation.forget("a")["stages"]["repaired"]
    said, truth = federation.model.predict(TEST) == "yes", TEST["hired"] == "yes"
    gap = demographic_parity_difference(truth, said, sensitive_features=TEST["sex"])
    assert stage["test"]["fairness"]["value"] == pytest.approx(1 - gap)
    assert stage["test"]["accuracy"]["value"] == pytest.approx((said == truth).mean())
    own = [(federation.model.predict(CLIENTS[name]) == CLIENTS[name]["hired"]).mean() for name in "bcd"]
    assert stage["worst_client_accuracy"] == pytest.approx(min(own))
    assert stage["uploaded_bytes"] == (8 * 3 + 12) * len(federation.weights) * 4


@pytest.mark.parametrize(
    ("update", "outcome"),
    [(-4 * FAIRER, "rejected"), (-START, "rejected"), (FAIRER * np.nan, "rejected"), (None, "silent")],
    ids=["less fair", "fair but useless", "not numbers", "silent"],
)
def test_a_bad_update_changes_nothing_and_earns_nothing(update, outcome):
    result = planted({"a": update, "b": update}, repair_rounds=6)
    assert result.weights.tobytes() == START.tobytes()
    assert {(each["outcome"], each["probability"]) for each in result.rounds} == {(outcome, 0.5)}


def test_without_the_gate_a_harmful_update_is_taken():
    assert planted({"a": -FAIRER}, gate=False, repair_rounds=4).weights == pytest.approx(START - 4 * FAIRER)


def test_halving_rescues_an_update_that_overshoots():
    assert planted({"a": 64 * FAIRER}, repair_rounds=1).rounds[0]["outcome"] == "rejected"
    assert 0 < planted({"a": 64 * FAIRER}, repair_rounds=1, halvings=4).rounds[0]["step"] < 1


def test_exp3_finds_a_planted_helper_by_the_published_rule():
    updates = dict.fromkeys("abde", -FAIRER) | {"c": FAIRER}
    result = planted(updates, accuracy_margin=1, repair_rounds=50)
    weights, last = dict.fromkeys(updates, 1.0), ROWS.scores(START, "demographic_parity")["fairness"]["value"]
    for each in result.rounds:
        chances = {name: 0.8 * weight / sum(weights.values()) + 0.2 / 5 for name, weight in weights.items()}
        (name,) = each["clients"]
        assert each["probability"] == pytest.approx(chances[name])
        weights[name] *= np.exp(0.2 * min(1, (each["fairness"] - last) / 0.01) / (5 * chances[name]))
        last = each["fairness"]
    assert chances["c"] > 2 * max(chances[name] for name in "abde")
    uniform = planted(updates, accuracy_margin=1, selection="uniform")
    assert [each["probability"] for each in uniform.rounds] == pytest.approx([0.2] * 50)


@given(st.integers(0, 1000), st.integers(1, 6), st.floats(0.01, 1))
def test_fairness_never_falls_and_every_arm_keeps_its_floor(seed, size, gamma):
    updates = dict(zip("abcdef", np.random.default_rng(seed).normal(0, 0.3, (6, 7)).astype(np.float32), strict=True))
    rounds = planted(updates, seed=seed, shortlist_size=size, exploration=gamma, repair_rounds=8, halvings=1).rounds
    start = ROWS.scores(START, "demographic_parity")
    assert (np.diff([start["fairness"]["value"], *(each["fairness"] for each in rounds)]) >= 0).all()
    assert min(each["accuracy"] for each in rounds) >= start["accuracy"]["value"] - 0.02
    assert all(gamma / size - 1e-12 <= each["probability"] <= 1 + 1e-12 for each in rounds)


def test_the_shortlist_goes_by_cosine_to_the_cells_gradient():
    cell = target_cell(ROWS, START, "equal_opportunity")
    assert cell == Cell(("f",), 1)
    nudges = np.eye(7) * 1e-3
    descent = np.array([ROWS.loss(START - nudge, cell) - ROWS.loss(START + nudge, cell) for nudge in nudges])
    updates = {"against": -descent, "long": 50 * (descent + 0.1), "short": descent / 50}
    settings = Settings(**SETTINGS, metric="equal_opportunity", shortlist_size=2, repair_rounds=0)
    assert repair(None, Averaged(START, updates, 0), ROWS, settings).shortlist == ["short", "long"]


def test_a_client_withholds_what_does_not_help_its_own_rows():
    request = Request(START, (0, 1, 0), 0.1, 64, Cell(("f",), 1), 10, "equal_opportunity")
    assert answer("a", ROWS, request).uploaded == 28
    assert answer("a", ROWS, replace(request, cell=Cell(("f",), 0))).update is None
    men = Rows.read(PLAN, read_table(VALIDATION[VALIDATION["sex"] == "M"]), "")
    assert answer("a", men, request).update is None
    assert answer("a", men, replace(request, check=None)).update is not None


def test_the_deal_is_a_partition_with_the_leaver_holding_the_rarest_cell():
    table = people(3000)
    dealt = deal(read_table(table), Settings(**SETTINGS))
    parts = [part.to_pandas() for part in (dealt.validation, dealt.test, *dealt.clients.values())]
    assert sorted(row for part in parts for row in part["id"]) == sorted(table["id"])
    rare = [((part["sex"] == "F") & (part["hired"] == "yes")).sum() for part in parts[2:]]
    assert rare[list(dealt.clients).index(LEAVER)] / sum(rare) == pytest.approx(0.7, abs=0.01)


def test_on_adult_leaving_costs_fairness_and_the_repair_returns_it():
    columns = {"label": "income", "positive": ">50K", "sensitive": "sex", "metric": "equal_opportunity"}
    found = simulate(ADULT, runs=2, repair_rounds=15, seed=100, **columns)
    assert found["lost"]["value"] > 0.05
    assert found["won_back"] > 0.5


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: trained({}), "at least one name"),
        (lambda: trained({"a b": VALIDATION}), "client's name"),
        (lambda: trained({"a": VALIDATION.drop(columns="skill")}), "client 'a'.*'skill'"),
        (lambda: trained({"a": VALIDATION.drop(columns="sex")}), "client 'a'.*'sex'"),
        (lambda: trained({"a": VALIDATION.assign(hired=None)}), "client 'a'.*no label"),
        (lambda: trained(roundz=3), "Did you mean 'rounds'"),
        (lambda: trained().forget("z"), "Unknown client 'z'"),
        (lambda: trained({"a": VALIDATION}).forget("a"), "last client"),
        (lambda: trained(label="job", positive="cook"), "two values"),
        (lambda: Federation(CLIENTS, VALIDATION.assign(sex="F"), **SETTINGS), "one group"),
        (
            lambda: Federation(
                CLIENTS, VALIDATION.assign(sex=VALIDATION["hired"]), **SETTINGS, metric="equal_opportunity"
            ),
            "undefined",
        ),
        (lambda: simulate(people(2), **SETTINGS), "too few"),
        (lambda: simulate(VALIDATION, runs=0, **SETTINGS), "`runs`"),
    ],
)
def test_bad_input_is_explained(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


def test_tables_in_memory_must_be_given_again(tmp_path):
    with pytest.raises(NotReadyError):
        Federation(CLIENTS, VALIDATION, **SETTINGS).forget("a")
    federation, path = trained(), tmp_path / "model.json"
    federation.save(path)
    with pytest.raises(InputError, match="in memory"):
        Federation.load(path)
    with pytest.raises(InputError, match="not the one"):
        Federation.load(path, CLIENTS, TEST)
    with pytest.raises(InputError, match="client 'b' was in memory"):
        Federation.load(path, validation=VALIDATION).forget("a")
    loaded = Federation.load(path, {name: CLIENTS[name] for name in "bcd"}, VALIDATION, test=TEST)
    assert loaded.forget("a") == federation.forget("a")


def test_the_commands_forget_a_client_whose_file_is_gone(tmp_path, monkeypatch):
    def run(line):
        return CliRunner().invoke(main, ["federated", *line.split()])

    monkeypatch.chdir(tmp_path)
    for name, table in (CLIENTS | {"server": VALIDATION}).items():
        table.to_csv(f"{name}.csv", index=False)
    columns = "--label hired --positive yes --sensitive sex --id-column id --rounds 8 --repair-rounds 12"
    clients = "--client a.csv --client b.csv --client c.csv --client d=d.csv"
    assert run(f"train {clients} --validation server.csv -o m.json {columns}").exit_code == 0
    first = (tmp_path / "m.json").read_bytes()
    assert "would replace" in run(f"train {clients} --validation server.csv -o a.csv {columns}").stderr
    assert "would replace" in run("forget m.json a --report m.json").stderr
    (tmp_path / "b.csv").unlink()
    failed = run("forget m.json a")
    assert (failed.exit_code, (tmp_path / "m.json").read_bytes()) == (2, first)
    assert "b.csv" in failed.stderr
    assert "figures flatter" in run("forget m.json b --report page.html").stdout
    assert "<svg" in (tmp_path / "page.html").read_text()
    assert "forgotten already" in run("forget m.json b").stderr
    federation = trained()
    federation.forget("b")
    assert (fairloop.Model.load("m.json").predict(TEST) == federation.model.predict(TEST)).all()
    assert set(json.loads(run("forget m.json a --json").stdout)["shortlist"]) == {"c", "d"}
    assert "uniform choice" in run(f"simulate server.csv --runs 2 --clients 3 {columns}").stdout
