"""Reports and charts, with no service."""

import html
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairloop
from fairloop.fairness.counts import METRICS
from fairloop.report.blocks import Bullets, Section, Table
from fairloop.report.charts import BLUE, Estimate, Point, Series, bars, curves, heat_map, trade_off
from fairloop.report.facts import campaign_facts
from fairloop.report.page import report
from fairloop.report.ticks import number_ticks, range_around
from fairloop.report.wording import METRIC_MEANINGS
from tests.people import SETTINGS, hide, people, play
from tests.processes.web.visitor import Parsed


def played(rounds=None, **more):
    pool, answers = hide(people(600))
    campaign = fairloop.Campaign(pool, **SETTINGS | {"budget": 120, "strategy": "falcon"} | more)
    play(campaign, answers, rounds)
    return campaign


def assert_self_contained(page):
    for name, attributes in Parsed(page).tags:
        assert name not in ("script", "img", "iframe", "object")
        assert not [key for key in attributes if key.startswith("on") or key in ("src", "style")]
        assert attributes.get("href", "#").startswith(("#", "data:"))
    assert not re.search(r"url\((?!#)|@import", page)


def paths(chart, **wanted):
    """The points of each matching path."""
    found = (each for each in ElementTree.fromstring(chart.svg).iter("path") if wanted.items() <= each.attrib.items())
    return [np.array(re.findall(r"-?[\d.]+", each.get("d", "")), dtype=float).reshape(-1, 2) for each in found]


def test_the_report_shows_figures_that_the_test_table_bears_out(tmp_path):
    test = people(500, seed=1)
    campaign = played(test=test)
    page = campaign.report(tmp_path / "report.html")
    decisions = campaign.model.predict(test)
    rates = [(decisions[test["sex"] == group] == "yes").mean() for group in "FM"]
    texts = Parsed(page).texts
    line = texts[texts.index("Plain model, same labels") - 8 : texts.index("Plain model, same labels")]
    assert line[4::2] == [f"{abs(rates[0] - rates[1]):.3f}", f"{(decisions == test['hired']).mean():.3f}"]
    assert {"How it was measured", "Limits", "Data", "Settings"} <= set(texts)
    assert any(text.startswith("The bandit for") for text in texts)
    assert_self_contained(page)
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == page
    assert html.unescape(re.search('srcdoc="(.*?)"', page._repr_html_(), re.S)[1]) == page


@pytest.mark.parametrize("votes", [1, 2])
def test_the_budgets_parts_add_up_and_match_the_labels(votes):
    pool, answers = hide(people(600))
    campaign = fairloop.Campaign(pool, **SETTINGS, budget=200, strategy="falcon", votes=votes, known_answers=1)
    for labeler in "ab" * 6:
        campaign.tell({row: answers[row] for row in campaign.ask(labeler).ids}, labeler)
    held = campaign.ask("c")
    legend = re.findall(r"<span>([^<:]+): (\d+)</span>", campaign.report())
    parts = {name: int(size) for name, size in legend}
    labels = campaign.labels()
    bought = labels[labels["id"].isin(pool["id"][pool["hired"].isna()])]["use"].value_counts()
    assert {use: parts[use.capitalize()] for use in bought.index} == bought.to_dict()
    assert (parts["In flight"], sum(parts.values())) == (len(held.ids), 200)


def test_a_biased_labeler_is_named():
    table = people(900)
    pool, answers = hide(table, seed_rows=300)
    women = set(table["id"][table["sex"] == "F"])
    settings = SETTINGS | {"budget": 600, "strategy": "random", "votes": 3, "batch_size": 100, "known_answers": 60}
    campaign = fairloop.Campaign(pool, **settings)
    for labeler in ["even", "harsh", "steady"] * 2:
        ids = campaign.ask(labeler).ids
        campaign.tell({row: "no" if labeler == "harsh" and row in women else answers[row] for row in ids}, labeler)
    page = Parsed(campaign.report())
    assert page.after("Some answers differ by group") == "Review the work of: harsh."
    assert {"Agrees with others", "Right on known answers", "Disagreement by group"} <= set(page.texts)


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_is_explained_before_it_can_be_measured(metric):
    page = Parsed(played(0, metric=metric).report())
    assert METRIC_MEANINGS[metric] in page.text
    assert page.after("Accuracy") == "\N{EN DASH}"
    assert "No test table was given" in page.text


def test_the_bandits_trace_is_thinned_and_keeps_its_ends():
    campaign = played(budget=400, batch_size=1, validation=people(300, seed=2), max_gap=0)
    ledger = campaign._journal.ledger
    bandits = campaign_facts(campaign.status(), [], campaign._journal.data.rows, ledger)["bandits"]
    batches = [batch for bandit in bandits for batch in bandit["batches"]]
    assert len(batches) <= 120 < len(ledger.history.rewards)
    assert (min(batches), max(batches)) == (ledger.history.rewards[0].batch, ledger.history.rewards[-1].batch)
    for bandit in bandits:
        assert np.sum(list(bandit["arms"].values()), axis=0) == pytest.approx(1, abs=0.001)


def test_a_curve_is_drawn_to_scale_and_an_undefined_value_is_left_out():
    chart = curves("", [Series("gap", [0, 10, 20, 40], [0.4, 0.2, None, 0.1])], x="", y="", goal=0.1, from_zero=True)
    ((first, second, last),) = paths(chart, stroke=BLUE, **{"stroke-width": "2"})
    ((goal, _),) = paths(chart, **{"stroke-width": "1.2"})
    assert (last[0] - first[0]) / (second[0] - first[0]) == pytest.approx(4, rel=1e-4)
    assert (last[1] - first[1]) / (second[1] - first[1]) == pytest.approx(1.5, rel=1e-4)
    assert last[1] == pytest.approx(goal[1])
    assert chart.numbers.rows[2] == ["20", "undefined"]


def test_of_many_groups_the_extremes_are_drawn_and_all_are_listed():
    values = np.random.default_rng(0).permutation(300) / 300
    chart = bars("", [f"g{at}" for at in range(300)], {"rate": [Estimate(value) for value in values]}, x="")
    assert {f"g{values.argmin()}", f"g{values.argmax()}"} <= set(Parsed(chart.svg).texts)
    assert len(paths(chart, fill=BLUE)) == 16
    assert len(chart.numbers.rows) == 300


@settings(max_examples=8)
@given(st.text(max_size=12), st.sampled_from([None, 0.0, 1.0]))
def test_any_text_and_any_value_give_a_sound_page(text, value):
    name = f"</text><script>$\\frac{{$ {text}"
    blocks = [
        curves(name, [Series(name, [0], [value])], x=name, y=name, from_zero=True),
        bars(name, [name], {name: [Estimate(value)], "": [Estimate(value)]}, x=name, caption=name),
        trade_off(name, [Point(name, value, value, best=True)]),
        heat_map(name, [name], [name], [[value]]),
        Table([name], [[name, name]], name, name),
        Bullets([name], name),
        name,
    ]
    page = report(name, [Section(name, blocks)], subtitle=name)
    assert_self_contained(page)
    assert Parsed(blocks[1].svg).text.count("</text>") == 2


@given(st.floats(-1e9, 1e9), st.floats(0, 1e9), st.booleans())
def test_an_axis_has_a_few_ticks_that_say_where_they_are(low, length, whole):
    shown = range_around([low, low + length], 0.05, least=whole)
    ticks = number_ticks(shown, whole=whole)
    assert 1 <= len(set(ticks.values())) == len(ticks) <= 6
    for place, text in ticks.items():
        assert shown[0] - 1e-6 <= place <= shown[1] + 1e-6
        assert float(text.replace(",", "").replace("\N{MINUS SIGN}", "-")) == pytest.approx(place)


def test_a_band_is_broken_where_its_interval_is_undefined():
    line = Series("gap", range(5), [0.2] * 5, [[0.1, 0.3], [0.1, 0.3], None, [0.1, 0.3], [0.1, 0.3]])
    assert [len(corners) for corners in paths(curves("", [line], x="", y=""), fill=BLUE)] == [4, 4]
