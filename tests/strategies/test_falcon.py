import itertools

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from sklearn.metrics import precision_score, zero_one_loss

import fairloop
from fairloop.campaign.events import RowsMoved
from fairloop.fairness.counts import METRICS
from fairloop.learners.logistic import fast_probabilities
from fairloop.strategies.falcon import rows_at_risk
from fairloop.strategies.picking import best_rows
from tests.people import SETTINGS, hide, people, play
from tests.strategies.rounds import round_of

GROUPS = ("A", "B", "C")
VALIDATION = people(600, seed=1, groups=GROUPS)


def start(seed_rows=80, **settings):
    table, answers = hide(people(1500, groups=GROUPS), seed_rows)
    settings = (
        SETTINGS | {"strategy": "falcon", "budget": 300, "group_aware": True, "validation": VALIDATION} | settings
    )
    return fairloop.Campaign(table, **settings), table.set_index("id"), answers


def rates(campaign):
    functions = {
        "selection": selection_rate, "tpr": true_positive_rate, "fpr": false_positive_rate, "error": zero_one_loss,
        "precision": precision_score, "omission": lambda truth, decisions: truth[~decisions].mean(),
    }  # fmt: skip
    truth, decisions = VALIDATION["hired"] == "yes", campaign.model.predict(VALIDATION) == "yes"
    return MetricFrame(metrics=functions, y_true=truth, y_pred=decisions, sensitive_features=VALIDATION["sex"]).by_group


def targets(metric, table):
    low, high, spread = table.idxmin(), table.idxmax(), table.max() - table.min()
    both = lambda group: {("yes", group), ("no", group)}  # noqa: E731
    return {
        "demographic_parity": {("yes", low["selection"]), ("no", high["selection"])},
        "equal_opportunity": {("yes", low["tpr"])},
        "false_positive_rate": {("no", high["fpr"])},
        "equalized_odds": {("no", high["fpr"])} if spread["fpr"] >= spread["tpr"] else {("yes", low["tpr"])},
        "predictive_parity": both(high["omission"] if spread["omission"] >= spread["precision"] else low["precision"]),
        "error_rate": both(high["error"]),
    }[metric]


@pytest.mark.parametrize("metric", METRICS)
def test_a_round_buys_at_the_drawn_risk_in_a_target_cell_and_postpones_the_rest(metric):
    campaign, table, answers = start(metric=metric)
    for _ in range(4):
        batch = campaign.ask()
        cells, labeled = targets(metric, rates(campaign)), campaign.labels()["id"]
        (group,) = set(table.loc[batch.ids, "sex"])
        members = table[(table["sex"] == group) & ~table.index.isin(labeled)]
        chances = campaign.model.predict_with_scores(members)[1]
        campaign.tell({row_id: answers[row_id] for row_id in batch.ids})

        bought = campaign.labels().set_index("id").loc[batch.ids]
        cell, risk = bought["picked_for"].iloc[0].removeprefix("fairness: ").split(", risk ")
        assert cell.endswith(f" in {group}")
        assert ("yes" if cell.startswith("positive") else "no", group) in cells
        distance = np.abs((chances if cell.startswith("positive") else 1 - chances) - (1 - float(risk)))
        assert set(batch.ids) == set(members.index[np.argsort(distance)[:10]])
        for label, use, why in bought[["label", "use", "use_reason"]].itertuples(index=False):
            assert ((label, group) in cells) == (use == "training" and not why.startswith("recalled"))


def test_the_gain_is_the_rise_in_validation_fairness_and_is_credited_once():
    campaign, _, answers = start(metric="equal_opportunity", batch_size=5)
    before = np.ptp(rates(campaign)["tpr"])
    play(campaign, answers, rounds=1)
    after = np.ptp(rates(campaign)["tpr"])
    campaign.status()
    (reward,) = campaign._journal.ledger.history.rewards
    assert reward.gain == pytest.approx(before - after)
    assert reward.gain != 0
    assert reward.arm.probability == pytest.approx(1 / 5)
    assert [bandit.labels for bandit in campaign._journal.selection.bandits.values()] == [5]


def test_postponed_rows_are_recalled_free_of_charge_when_their_cell_becomes_a_target():
    campaign, _, answers = start(budget=500)
    play(campaign, answers)
    labels = campaign.labels()
    recalled = labels[labels["use_reason"].str.startswith("recalled")]
    assert len(recalled) > 0
    assert set(recalled["use"]) == {"training"}
    assert campaign.status()["budget"]["spent"] == len(labels) - 80 == 500
    moves = [event.moves for event in campaign._journal.events() if isinstance(event, RowsMoved)]
    assert max(sum(len(move.rows) for move in event) for event in moves) <= 10
    assert len(campaign._journal.selection.bandits) > 1


@pytest.mark.parametrize(("share", "least", "most"), [(0, 0, 0), (0.5, 0.3, 0.7), (1, 1, 1)])
def test_lambda_is_the_share_of_rounds_that_go_to_fairness(share, least, most):
    campaign, _, answers = start(fairness_share=share, budget=100, batch_size=2)
    play(campaign, answers)
    bought = campaign.labels().dropna(subset="batch")
    assert least <= bought["picked_for"].str.startswith("fairness").mean() <= most
    assert set(bought[bought["picked_for"].str.startswith("accuracy")]["use"]) <= {"training"}


def test_falcon_closes_the_gap_on_new_rows_and_entropy_does_not():
    new, gaps = people(4000, seed=2, groups=GROUPS), {}
    for strategy in ("falcon", "entropy"):
        campaign, _, answers = start(strategy=strategy)
        play(campaign, answers)
        gaps[strategy] = fairloop.gap(None, campaign.model.predict(new), groups=new["sex"], positive="yes")
    assert gaps["falcon"] < 0.12
    assert gaps["entropy"] > 0.25


@pytest.mark.parametrize("distinct", [20_000, 40])
def test_in_a_large_group_the_rows_at_a_risk_are_those_that_scoring_all_would_give(distinct):
    table = people(distinct).sample(20_000, replace=distinct < 20_000, random_state=0, ignore_index=True)
    context = round_of(table.assign(id=table.index), strategy="falcon")
    context = context.among(context.free & (np.random.default_rng(0).random(20_000) < 0.7))
    members = context.data.membership.members[0]
    for risk, size in itertools.product([0.0001, 0.3, 0.7, 0.9999], [1, 10, 50]):
        distances = np.abs(fast_probabilities(context.margins(0)) - risk)
        expected = best_rows(context.data, -distances, context.free[members], size, members)
        assert rows_at_risk(context, (0, 0), risk, size).tolist() == expected.tolist()
