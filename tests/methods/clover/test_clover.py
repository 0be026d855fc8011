# ruff: noqa: E402  (the method is imported only when PyTorch is there)
import json
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score, roc_auc_score

torch = pytest.importorskip("torch")

from benchmarks.clover_loop import looped_losses
from fairloop.cli import main
from fairloop.errors import InputError
from fairloop.methods import clover
from fairloop.methods.clover.adam import Adam
from fairloop.methods.clover.adversaries import outer_losses
from fairloop.methods.clover.attacker import Attacker
from fairloop.methods.clover.evaluation import rules_of_thumb, serve
from fairloop.methods.clover.fields import fit_fields
from fairloop.methods.clover.network import for_each, rating_loss
from fairloop.methods.clover.questions import Interviews, choose_strategy, question_scores
from fairloop.methods.clover.ratings import read_ratings
from fairloop.methods.clover.scores import Scores, accuracy, mean_auc, ndcg, summarise
from fairloop.methods.clover.settings import STRATEGIES, load_settings
from fairloop.methods.clover.tasks import Problem, split_users
from fairloop.methods.clover.training import Trainer, fit
from fairloop.pytorch import one_torch_thread
from fairloop.tables.read import read_table
from tests.methods.clover.viewers import COLUMNS, viewers

RATINGS, USERS, ITEMS = TABLES = viewers()
ALONE = {"baselines": False, "questions": ()}


def problem_of(tables=TABLES, variant="clover", **changes):
    settings = load_settings(COLUMNS | {"device": "cpu"} | changes, variant)
    ratings = read_ratings(*tables, settings)
    return Problem(ratings, split_users(ratings, settings), settings)


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    with one_torch_thread():
        yield


def brief_attacks():
    """For tests that do not read the attacker's figure. At full length it takes longer than their training."""
    return mock.patch.multiple("fairloop.methods.clover.attacker", _EPOCHS=2, _MIN_STEPS=2)


@pytest.fixture(scope="module")
def fair():
    with brief_attacks():
        return clover.train(*viewers(300), **COLUMNS, **ALONE)


@pytest.fixture(scope="module")
def unfair():
    problem = problem_of(viewers(300), "melu_improved", epochs=8)
    return problem, fit(problem).network


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"inner_adversary": "neither", "shrinkage": 5, "reputation": True},
        {"inner_adversary": "recommender"},
        {"inner_adversary": "both"},
        {"individual_weight": 0},
        {"group_weight": 0},
        {"individual_weight": 0, "group_weight": 0},
        {"rating_to_adversary": False, "item_to_adversary": False},
    ],
    ids=str,
)
def test_the_batched_loop_has_the_losses_and_second_order_gradients_of_a_loop_over_users(changes):
    problem = problem_of(variant="clover_published", inner_rate=0.1, inner_steps=3, **changes)
    trainer, tasks = Trainer(problem), next(problem.batches(problem.split.training[:4]))
    assert len(set(tasks.support.mask.sum(1).tolist())) > 1
    models = trainer.network, trainer.adversaries
    for ours, theirs, model in zip(outer_losses(*models, tasks), looped_losses(*models, tasks), models, strict=True):
        torch.testing.assert_close(ours, theirs)
        if ours is not None:
            slopes = [torch.autograd.grad(loss, [*model.parameters()], retain_graph=True) for loss in (ours, theirs)]
            torch.testing.assert_close(*slopes)


def test_serving_adapts_as_training_does():
    problem = problem_of(variant="melu_improved")
    trainer, tasks = Trainer(problem), next(problem.batches(problem.split.training))
    network = trainer.network
    output = network.predict(network.adapt(tasks.profiles, tasks.support), tasks.profiles, tasks.query)
    torch.testing.assert_close(
        rating_loss(output, tasks.query).mean(), outer_losses(network, trainer.adversaries, tasks)[0]
    )


def test_nothing_of_the_test_users_reaches_the_model():
    first = problem_of(epochs=2)
    tested = USERS["user_id"][first.split.test]
    ratings = RATINGS.assign(rating=RATINGS["rating"].mask(RATINGS["user_id"].isin(tested), 1))
    users = USERS.assign(mood=USERS["mood"].mask(USERS["user_id"].isin(tested), "new"))
    second = problem_of((ratings, users, ITEMS), epochs=2)
    one, other = fit(first), fit(second)
    torch.testing.assert_close(one.network.state_dict(), other.network.state_dict(), rtol=0, atol=0)
    assert one.history == other.history
    assert (first.reputations == second.reputations).all()


def test_a_training_user_does_not_see_its_own_rating_in_a_reputation():
    first = problem_of()
    user = first.split.training[:1]
    row = RATINGS.index[RATINGS["user_id"] == f"u{user[0]}"][-1]
    changed = RATINGS.copy()
    changed.loc[row, "rating"] = 1 if RATINGS["rating"][row] > 3 else 5
    second, item = problem_of((changed, USERS, ITEMS)), int(RATINGS["item_id"][row])
    seen = [float(next(each.batches(user)).query.reputation[0, -1, 0]) for each in (first, second)]
    assert abs(seen[0] - seen[1]) < abs(first.reputations[item, 0] - second.reputations[item, 0]) / 20


def test_the_kept_epoch_is_the_best_on_validation_users(fair):
    sums = [each["loss"] + each["suspicion"] for each in fair.results["validation"]]
    assert fair.results["epoch"] == 1 + np.argmin(sums)


def test_it_beats_the_median_and_follows_a_new_users_ratings(fair):
    test = fair.results["test"]
    assert test["clover"]["mae"]["interval"][1] < test["median"]["mae"]["value"]
    low, high = (fair.model.predict(dict.fromkeys(["001", "002", "003"], stars), ["004"])[0] for stars in (1, 5))
    assert low["expected"] + 0.5 < high["expected"]


def test_the_adversaries_lower_the_counterfactual_gap(unfair):
    problem, network = unfair
    against = problem_of(viewers(300), reads_attribute=True, pruning=0)
    plain, fairer = (serve(*pair, problem.split.test)[0] for pair in (unfair, (against, fit(against).network)))
    assert fairer.values["cf"].mean() < plain.values["cf"].mean() / 2
    # By hand, for one user: adapt with the true group, then name the other.
    tasks = next(problem.batches(plain.users[:1]))
    flipped = problem.profiles[np.argmax(problem.ratings.groups.codes != int(tasks.groups))]
    other = torch.cat([tasks.profiles[:, :-1], torch.tensor(flipped[None, -1:])], 1)
    weights = network.adapt(tasks.profiles, tasks.support)
    said = [network.decide(network.predict(weights, each, tasks.query).logits) for each in (tasks.profiles, other)]
    assert plain.values["cf"][0] == (said[0] - said[1]).abs().float().mean()


def test_the_attribute_is_neither_needed_nor_read(fair):
    answers = [fair.model.recommend({"001": 4}, {"mood": "glum"} | sex) for sex in ({}, {"sex": "F"}, {"sex": "M"})]
    assert answers[0] == answers[1] == answers[2]
    assert "001" not in [line["item"] for line in answers[0]]
    everything = fair.model.predict({"001": 4}, set(ITEMS["item_id"]) - {"001"}, {"mood": "glum"})
    best = sorted(everything, key=lambda line: -line["expected"])[:10]
    assert [line["item"] for line in answers[0]] == [line["item"] for line in best]


def test_new_and_missing_profile_values_share_one_entry(fair):
    assert fair.model.recommend({}, {"mood": "never seen", "shoe": None}) == fair.model.recommend({})


def test_a_zero_in_a_cell_of_several_values_is_a_value():
    fields, _ = fit_fields(read_table({"tags": [0, 1] * 5}), ["tags"], clover.Settings("sex", multi_valued=["tags"]))
    assert fields[0].values == ["0", "1"]


@brief_attacks()
def test_an_id_that_pandas_made_a_float_names_its_item():
    numbered = (table.assign(item_id=table["item_id"].astype(int)) for table in (RATINGS, ITEMS))
    model = clover.train(next(numbered), USERS, next(numbered), epochs=1, **COLUMNS, **ALONE).model
    assert model.recommend({1.0: 5}) == model.recommend({"1": 5})


def test_adam_steps_as_pytorchs_class_does():
    ours, theirs = (torch.arange(6.0).view(2, 3).requires_grad_() for _ in range(2))
    adam, reference = Adam([ours]), torch.optim.Adam([theirs], 0.1)
    for _ in range(5):
        adam.step([ours.detach().cos()], 0.1)
        theirs.grad = theirs.detach().cos()
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_the_attacker_finds_a_signal_however_small_and_none_in_noise():
    random = np.random.default_rng(0)
    groups, noise = random.integers(2, size=900), torch.tensor(random.normal(size=(900, 32)), dtype=torch.float32)
    hidden = 1 + 1e-4 * (noise + 3 * torch.tensor(groups)[:, None] * torch.eye(32)[0])
    for seen, low, high in ((hidden, 0.9, 1), (noise, 0.42, 0.58)):
        attacker = Attacker((seen[:400], groups[:400]), (seen[400:460], groups[400:460]), 2, 0)
        assert low < roc_auc_score(groups[460:], attacker.guess(seen[460:])[:, 1]) <= high


@given(st.integers(0, 10_000))
def test_ndcg_and_auc_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    gains, ranking = random.integers(1, 32, (4, 6)), random.integers(3, size=(4, 6))
    assert ndcg(gains, ranking).mean() == pytest.approx(ndcg_score(gains, ranking, k=3))
    groups, chances, weights = np.arange(30) % 3, random.multinomial(4, [1 / 3] * 3, 30) / 4, random.random(30)
    expected = roc_auc_score(groups, chances, sample_weight=weights, multi_class="ovr")
    assert mean_auc(chances, groups, weights[None])[0] == pytest.approx(expected)


def test_the_authors_ndcg_favours_later_items_in_ties():
    flat = np.full((2, 4), 3.0)
    found = accuracy(np.array([[1.0, 3, 4, 5], [1, 1, 1, 1]]), flat, flat, np.arange(1.0, 6))["ndcg_authors"]
    assert found[0] == 1
    assert np.isnan(found[1])


def test_intervals_have_the_width_of_theory_and_count_a_user_once():
    errors, groups = np.random.default_rng(0).normal(1, 0.4, 400), np.arange(400) % 2
    run = Scores(np.arange(400), groups, {"mae": errors})
    found = summarise([run])
    assert np.diff(found["mae"]["interval"])[0] == pytest.approx(2 * 1.96 * errors.std() / 20, rel=0.1)
    assert found["gf"]["value"] == pytest.approx(abs(errors[::2].mean() - errors[1::2].mean()))
    assert found["gf"]["interval"] == pytest.approx([0, found["gf"]["value"] + 1.96 * errors.std() / 10], rel=0.1)
    assert summarise([run, run]) == found
    assert summarise([replace(run, groups=groups * 0)])["gf"] is None


def test_the_query_is_the_last_in_time_and_a_repeat_replaces_its_rating():
    timed = RATINGS.assign(timestamp=pd.date_range("2020", periods=len(RATINGS), freq="h").astype(str))
    stale = timed.head(1).assign(timestamp="2001-01-01T00:00Z", rating=1)
    problem = problem_of((pd.concat([timed, stale]).sample(frac=1, random_state=0), USERS, ITEMS))
    assert problem.ratings.repeats == 1
    assert problem.ratings.scale[problem.ratings.levels].tolist() == RATINGS["rating"].tolist()
    own = [RATINGS["rating"][RATINGS["user_id"] == f"u{user}"] for user in problem.split.test]
    expected = [(each.iloc[-4:] - each.iloc[:-4].median()).abs().mean() for each in own]
    assert rules_of_thumb(problem)["median"].values["mae"].tolist() == expected


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_an_interview_asks_distinct_items_and_never_peeks_at_an_answer(unfair, strategy):
    problem, network = unfair
    tasks = next(problem.batches(problem.split.test))
    asked = Interviews(network, 0).support(strategy, 4)(tasks)
    for items, mask, all_items, all_mask in zip(
        asked.items, asked.mask, tasks.support.items, tasks.support.mask, strict=True
    ):
        own = set(all_items[all_mask > 0].tolist())
        assert len(set(items[mask > 0].tolist()) & own) == mask.sum() == min(4, len(own))
    blind = replace(tasks, support=replace(tasks.support, levels=tasks.support.levels * 0))
    firsts = [Interviews(network, 0).support(strategy, 1)(each).items for each in (tasks, blind)]
    assert torch.equal(*firsts)


def test_the_expected_gradient_agrees_with_autograd(unfair):
    problem, network = unfair
    tasks = next(problem.batches(problem.split.test[:1]))
    weights = for_each(network.layers, 1)
    log_chances = network.predict(weights, tasks.profiles, tasks.query).logits[0, 0].log_softmax(0)
    last = [weights["rating"], weights["rating_bias"]]
    slopes = [torch.cat(torch.autograd.grad(each, last, retain_graph=True), 1).norm() for each in log_chances]
    nothing = tasks.support.only(tasks.support.mask * 0)
    found = question_scores("gradient", network, tasks.profiles, nothing, tasks.query, None)[0, 0]
    torch.testing.assert_close(found, log_chances.exp() @ torch.stack(slopes))


def test_exp3_favours_the_fairer_strategy_only_within_the_mae_limit():
    groups = np.arange(60) % 2
    errors = {"random": 0.7 + 0.2 * groups, "popular": 0.7 + 0.2 * groups, "entropy": 0.75 + 0.1 * groups}
    errors["gradient"] = np.full(60, 0.95)
    runs = {name: Scores(np.arange(60), groups, {"mae": each}) for name, each in errors.items()}
    assert choose_strategy(runs, np.random.default_rng(0))["entropy"] > 0.8


@brief_attacks()
def test_three_groups_half_stars_and_no_features():
    ratings, users, items = viewers(60, groups=("A", "B", None))
    tables = ratings.assign(rating=ratings["rating"] / 2), users[["user_id", "sex"]], items[["item_id"]]
    study = clover.train(*tables, sensitive="sex", query_size=6, epochs=1, reads_attribute=True, **ALONE)
    assert all(study.results["test"]["clover"].values())
    assert any("'unknown' has" in note for note in study.results["notes"])
    assert study.model.recommend({"001": 1.5})[0]["rating"] in (0.5, 1, 1.5, 2, 2.5)


@pytest.mark.parametrize(
    ("tables", "changes", "message"),
    [
        (TABLES, {"sensitive": "sexe"}, "Did you mean 'sex'"),
        (TABLES, {"sensitive": "user_id"}, "from 2 to 20 groups"),
        (TABLES, {"ignore": "shoes"}, "Did you mean 'shoe'"),
        (TABLES, {"query_size": 50}, "lower `query_size`"),
        (TABLES, {"epochs": 0}, "`epochs`"),
        (TABLES, {"variant": "melo"}, "Did you mean 'melu'"),
        (TABLES, {"questions": [0]}, "`questions`"),
        ((RATINGS, USERS[1:], ITEMS), {}, "no user 'u0'"),
        ((RATINGS, USERS, pd.concat([ITEMS, ITEMS[:1]])), {}, "repeats the id '000'"),
        ((RATINGS.assign(rating="good"), USERS, ITEMS), {}, "'good'. Give a number"),
        ((RATINGS.assign(rating=np.nan), USERS, ITEMS), {}, "Row 1 of the ratings"),
        ((RATINGS.assign(rating=RATINGS.index), USERS, ITEMS), {}, "on a scale"),
    ],
)
def test_bad_tables_and_settings_are_explained(tables, changes, message):
    with pytest.raises(InputError, match=message):
        clover.train(*tables, **COLUMNS | changes)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ((RATINGS,), "read_users"),
        (({"1": 3},), "no item '1'"),
        (({"001": 9},), "scale"),
        (({}, {"mod": 1}), "'mood'"),
        (({}, None, 0), "`count`"),
    ],
)
def test_a_bad_request_is_explained(fair, given, message):
    with pytest.raises(InputError, match=message):
        fair.model.recommend(*given)


def test_a_saved_model_answers_alike(fair, tmp_path):
    fair.model.save(tmp_path / "model")
    loaded = clover.Recommender.load(tmp_path / "model")
    user = {"002": 5}, {"mood": "sunny"}
    assert loaded.recommend(*user) == fair.model.recommend(*user)
    first, second = loaded.ask(*user, count=2, strategy="entropy")
    assert loaded.ask(*user, count=1, strategy="entropy", skip=[first]) == [second]
    assert loaded.ask(dict.fromkeys(ITEMS["item_id"], 3)) == []


@brief_attacks()
def test_the_commands(tmp_path, monkeypatch):
    def run(line):
        return CliRunner().invoke(main, ["clover", *line.split()])

    monkeypatch.chdir(tmp_path)
    for name, table in zip("rui", viewers(40), strict=True):
        table.to_csv(name, index=False)
    train = "train r u i --sensitive sex --multi-valued genres --query-size 4 --epochs 1 --questions 2"
    assert "folder that exists" in run(f"{train} -o nowhere/model").stderr
    assert "would replace" in run(f"{train} -o r").stderr
    report = json.loads(run(f"{train} -o model --report page.html --json").stdout)
    assert list(report["test"]) == ["clover", "melu", "melu_without_attribute", "melu_improved", "median", "constant"]
    assert list(report["questions"][0]["test"]) == list(STRATEGIES)
    assert "<svg" in (tmp_path / "page.html").read_text()
    model = clover.Recommender.load("model")
    lines = json.loads(run("recommend model --rating 001=5 --profile mood=glum --json").stdout)
    assert lines == [{"user": ""} | line for line in model.recommend({"001": 5}, {"mood": "glum"})]
    assert len(json.loads(run("ask model --ratings r --users u --count 2 --json").stdout)) == 80
    assert "not a clover model" in run("recommend r").stderr
