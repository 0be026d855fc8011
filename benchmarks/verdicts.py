"""What a campaign's evidence is worth: the labels that it saves, and how often verdicts come, err and are foreseen."""

import argparse
from functools import cache
from importlib.util import find_spec
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier

import fairloop
from benchmarks import tasks
from benchmarks.cold_start import TABLES
from fairloop.fairness.counts import count
from fairloop.fairness.intervals import gap_interval

OPPORTUNITY = "equal_opportunity"
VERIFY = {"label": "label", "positive": 1, "sensitive": "group", "classes": [0, 1], "prediction": "decision"}


@cache
def decided(name: str) -> pd.DataFrame:
    """A table's pool, with the scores and decisions of a LightGBM model that learned from the other rows."""
    spec, table = tasks.cold_table(name)
    features = table.drop(columns=[spec["label"], spec["sensitive"]])
    codes = [*spec["categorical"], *features.select_dtypes(exclude="number")]
    table = (
        features.astype(dict.fromkeys(codes, str))
        .astype(dict.fromkeys(codes, "category"))
        .assign(
            label=(table[spec["label"]] == spec["positive"]).astype(int),
            group=pd.factorize(table[spec["sensitive"]])[0],
        )
    )
    pool, others = tasks.cold_split(table, 0)
    model = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1).fit(others[features.columns], others["label"])
    scores = model.predict_proba(pool[features.columns])[:, 1]
    return pool.assign(score=scores, decision=(scores > 0.5).astype(int))


def started(table: pd.DataFrame, **settings: Any) -> tuple[fairloop.Campaign, dict[str, Any]]:
    """A campaign on the table without its labels, and the answers."""
    answers = {str(row): None if label < 0 else label for row, label in enumerate(table["label"].tolist())}
    hidden = ["label", *(["score"] if "score" in table and not settings.get("score") else [])]
    return fairloop.Campaign(table.drop(columns=hidden), **{"batch_size": 50} | settings), answers


def true_gap(table: pd.DataFrame, metric: str, decisions: Any = None) -> float:
    decisions = table["decision"] if decisions is None else decisions
    return fairloop.gap(table["label"], decisions, groups=table["group"], metric=metric)


def _random_width(pool: pd.DataFrame, labels: int) -> float:
    columns, random = pool[["group", "label", "decision"]].to_numpy().T, np.random.default_rng(0)
    samples = (columns[:, random.integers(len(pool), size=labels)] for _ in range(500))
    return float(np.mean([np.ptp(gap_interval(count(*rows, columns[0].max() + 1), OPPORTUNITY)) for rows in samples]))


def _ppi_worth(pool: pd.DataFrame) -> float:
    """PPI++ on 1,000 random labels, for the two groups that are truly furthest apart, by the delta method."""
    from ppi_py import ppi_mean_ci

    positives = pool[pool["label"] == 1].groupby("group")["decision"]
    rates, shares = positives.mean(), positives.size() / len(pool)
    signs = (pool["group"] == rates.idxmax()) * 1 - (pool["group"] == rates.idxmin())
    slopes = (signs * (pool["decision"] - pool["group"].map(rates)) / pool["group"].map(shares)).to_numpy()
    labels, guesses, widths = slopes * pool["label"].to_numpy(), slopes * pool["score"].to_numpy(), []
    for seed in range(200):
        drawn, others = np.split(np.random.default_rng(seed).permutation(len(pool)), [1000])
        widths.append(np.ptp(ppi_mean_ci(labels[drawn], guesses[drawn], guesses[others], alpha=0.05)))
    return float((2 * 1.96 * labels.std() / np.mean(widths)) ** 2)


def _show(title: str, figures: list[float]) -> None:
    print(
        f"| {title} | {' | '.join(f'{one:,.0f}' for one in (*figures, np.exp(np.log(figures).mean())))} |", flush=True
    )


def savings(runs: int = 20) -> None:
    """The random labels that give as narrow an interval for the opportunity gap as 1,000 of a campaign's."""
    print(f"| | {' | '.join(TABLES)} | Geometric mean |\n{'|---' * 7}|")
    for title, score in (("With scores", "score"), ("Without scores", None)):
        worth = []
        for pool in map(decided, TABLES):
            widths = []
            for seed in range(runs):
                settings = {"metric": OPPORTUNITY, "budget": 1000, "stop_early": False, "seed": seed, "score": score}
                campaign, answers = started(pool, **VERIFY, **settings)
                tasks.play(campaign, answers)
                widths.append(np.ptp(campaign.status()["fairness"]["interval"]))
            # An interval that is cut off at 0 does not narrow with the root of the labels, so the number is searched.
            sizes = np.geomspace(20_000, 1000, 12).astype(int)
            worth.append(
                np.exp(np.interp(np.mean(widths), [_random_width(pool, size) for size in sizes], np.log(sizes)))
            )
        _show(title, worth)
    if find_spec("ppi_py"):
        _show("`ppi-python`, with scores", [_ppi_worth(decided(name)) for name in TABLES])


def own(runs: int = 5) -> None:
    """Campaigns from no labels, with 3,000 labels and an opportunity goal of 0.1."""
    print(
        f"| Table | Met | Labels for evidence | Test gap, mean | largest | Accuracy | Forecast holds |\n{'|---' * 7}|"
    )
    for name in TABLES:
        (spec, table), found = tasks.cold_table(name), []
        for seed in range(runs):
            (pool, test), label = tasks.cold_split(table, seed), spec["label"]
            settings = {key: spec[key] for key in ("label", "positive", "sensitive", "categorical")}
            settings |= {"classes": sorted(set(table[label])), "metric": OPPORTUNITY, "max_gap": 0.1, "seed": seed}
            campaign = fairloop.Campaign(pool.drop(columns=label), **settings, budget=3000, batch_size=50)
            forecast = first_met = None
            while batch := campaign.ask():
                campaign.tell({row: pool[label].iat[int(row)] for row in batch.ids})
                if batch.id % 5 == 0 and batch.id >= 10 and first_met is None:
                    status = campaign.status()
                    forecast = status["fairness"]["labels_to_decide"] if batch.id == 10 else forecast
                    first_met = status["budget"]["spent"] - 500 if status["verdict"] == "met" else None
            status, decisions = campaign.status(), campaign.model.predict(test)
            measure = {"groups": test[spec["sensitive"]], "metric": OPPORTUNITY, "positive": spec["positive"]}
            gap, accuracy = fairloop.gap(test[label], decisions, **measure), (decisions == test[label]).mean()
            found.append(
                [status["verdict"] == "met", status["rows"]["validation"], gap, accuracy, _holds(forecast, first_met)]
            )
        met, evidence, gap, accuracy, foreseen = np.transpose(found)
        print(
            f"| {name} | {met.sum():.0f} of {runs} | {evidence.mean():,.0f} | {gap.mean():.3f} | {gap.max():.3f} "
            f"| {accuracy.mean():.3f} | {foreseen.sum():.0f} of {runs} |",
            flush=True,
        )


def _holds(forecast: int | None, needed: int | None) -> bool:
    return forecast is not None and needed is not None and needed / 2 <= forecast <= 2 * needed


def crowd(groups: int = 2, *, rare: bool = False, score: str = "good") -> pd.DataFrame:
    """Made-up people, of whom the first group is decided on more harshly than all the others."""
    random, rows = np.random.default_rng(0), 300_000
    shares = 0.8 ** np.arange(groups)
    group, skill, hunch = random.choice(groups, rows, p=shares / shares.sum()), *random.normal(size=(2, rows))
    odds = 2.2 * skill - (4.5 if rare else 1.5)
    guess, chance = odds + 0.5 * hunch, expit(odds)
    decision = guess + np.where(group == 0, -0.9, np.where(group == 1, 0.3, -0.2)) > 0
    if score == "blind":  # to some of that group's positives
        chance = np.where((group == 0) & (odds < -3), 0.04, chance)
    scores = {"useless": random.normal(size=rows), "inverted": np.where(group == 0, -guess, guess)}
    scores["too sure"] = 12 * decision - 6
    return pd.DataFrame(
        {
            "skill": skill + 0.3 * hunch,
            "group": group,
            "label": (random.random(rows) < chance).astype(int),
            "decision": decision.astype(int),
            "score": expit(scores.get(score, guess)),
        }
    )


_CASES: dict[str, tuple[str, dict[str, Any]]] = {
    **{metric: (metric, {}) for metric in ("demographic_parity", OPPORTUNITY, "false_positive_rate", "error_rate")},
    "equalized_odds, 3 groups": ("equalized_odds", {"groups": 3}),
    "predictive_parity": ("predictive_parity", {}),
    "10 groups": (OPPORTUNITY, {"groups": 10}),
    "5% positives": (OPPORTUNITY, {"rare": True}),
    "A useless score": (OPPORTUNITY, {"score": "useless"}),
    "A score that is inverted in one group": (OPPORTUNITY, {"score": "inverted"}),
    "A score that is always sure": (OPPORTUNITY, {"score": "too sure"}),
    "A score that is blind to some positives": (OPPORTUNITY, {"score": "blind"}),
    "Labelers skip half of the misses": (OPPORTUNITY, {}),
}


def false_passes(runs: int = 80) -> None:
    """Campaigns that verify decisions whose true gap is 0.001 over the goal, and stop at the first verdict."""
    print('| Case | True gap | Say "met" |\n|---|---|---|')
    for case, (title, (metric, shape)) in enumerate(_CASES.items()):
        people, passes = crowd(**shape), 0
        gap = true_gap(people, metric)
        for seed in range(case * runs, (case + 1) * runs):
            pool = people.sample(5000, replace=True, random_state=seed, ignore_index=True)
            if title.startswith("Labelers"):
                pool.loc[
                    (pool["label"] > pool["decision"]) & (pool["group"] == 0) & (pool.index % 2 == 0), "label"
                ] = -1
            settings = {"metric": metric, "max_gap": gap - 0.001, "score": "score", "budget": 500, "seed": seed}
            campaign, answers = started(pool, **VERIFY, **settings)
            tasks.play(campaign, answers)
            passes += campaign.status()["verdict"] == "met"
        print(f"| {title} | {gap:.3f} | {passes} of {runs} |", flush=True)


def own_false_passes(runs: int = 15) -> None:
    """Campaigns that train their own model, with a look after every batch. The truth is the gap on 100,000 others."""
    forest = {"learner": RandomForestClassifier(20, random_state=0), "metric": "demographic_parity", "max_gap": 0.1}
    cases = {
        "Parity": ({"metric": "demographic_parity", "max_gap": 0.1}, 2),
        "Parity, 4 groups": ({"metric": "demographic_parity", "max_gap": 0.2}, 4),
        "Opportunity": ({"metric": OPPORTUNITY, "max_gap": 0.17}, 2),
        "Parity, with a forest that has seen most rows": (
            forest | {"budget": 1500, "batch_size": 500, "storable": False},
            2,
        ),
    }
    print('| Case | End "met" | Ever say "met" wrongly |\n|---|---|---|')
    for case, (title, (settings, groups)) in enumerate(cases.items()):
        people = crowd(groups)[["skill", "group", "label"]]
        random = np.random.default_rng(1)
        people["region"] = 1.5 * (people["group"] == 0) + random.normal(size=len(people))
        people["label"] *= (people["group"] > 0) | (people["skill"] > 1.2) | (random.random(len(people)) < 0.2)
        others, met, wrong = people[:100_000], 0, 0
        for seed in range(case * runs, (case + 1) * runs):
            pool = people[100_000:].sample(
                2000 if "learner" in settings else 5000, random_state=seed, ignore_index=True
            )
            given = VERIFY | {"prediction": None, "budget": 800, "batch_size": 100, "seed": seed} | settings
            (campaign, answers), gaps = started(pool, **given), {}
            while batch := campaign.ask():
                campaign.tell({row: answers[row] for row in batch.ids})
                if (status := campaign.status())["verdict"] == "met" and status["model"]["version"] not in gaps:
                    gaps[status["model"]["version"]] = true_gap(others, given["metric"], campaign.model.predict(others))
            met, wrong = met + (status["verdict"] == "met"), wrong + (max(gaps.values(), default=0) > given["max_gap"])
        print(f"| {title} | {met} of {runs} | {wrong} of {runs} |", flush=True)


def forecasts(runs: int = 16) -> None:
    """`labels_to_decide` after so many labels, against the labels that the verdict then took."""
    found: dict[int, list[tuple[int | None, int | None]]] = {100: [], 200: [], 500: [], 1000: []}
    for pool in map(decided, TABLES):
        gap, width = true_gap(pool, OPPORTUNITY), _random_width(pool, 5000)
        for seed in range(runs):
            # Goals on both sides of the truth, which 5,000 random labels would just decide or decide with ease.
            distance = width * (0.75, 1, 1.5, 2)[seed % 4]
            goal = gap - distance if seed % 8 >= 4 and distance < gap else gap + distance
            settings = {"metric": OPPORTUNITY, "max_gap": goal, "score": "score", "budget": 3000, "seed": seed}
            (campaign, answers), said = started(pool, **VERIFY, **settings), {}
            while batch := campaign.ask():
                campaign.tell({row: answers[row] for row in batch.ids})
                if 50 * batch.id in found and (more := campaign.status()["fairness"]["labels_to_decide"]) != 0:
                    said[50 * batch.id] = more
            status = campaign.status()
            for spent, more in said.items():
                is_decided = status["verdict"] != "not enough evidence"
                found[spent].append((more, status["budget"]["spent"] - spent if is_decided else None))
    print(f"| After | Open runs | Further labels within 2x | All labels within 2x |\n{'|---' * 4}|")
    for spent, pairs in found.items():
        further = np.mean([_holds(*pair) for pair in pairs])
        whole = np.mean([_holds(*(labels and labels + spent for labels in pair)) for pair in pairs])
        print(f"| {spent:,} | {len(pairs)} | {further:.0%} | {whole:.0%} |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (savings, own, false_passes, own_false_passes, forecasts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    parser.add_argument("--runs", type=int, help="for each table or case")
    arguments = parser.parse_args()
    for chosen in arguments.parts or parts:
        print(f"\n{parts[chosen].__doc__}\n")
        parts[chosen](*filter(None, [arguments.runs]))
