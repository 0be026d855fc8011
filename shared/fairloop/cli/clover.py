"""`fairloop clover`: train a recommender, and serve new users with it."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fairloop.checks import fields_of
from fairloop.cli.methods import model_output_option, stages
from fairloop.cli.options import given_settings, setting_options
from fairloop.cli.output import json_option, print_json, print_line, print_table, show
from fairloop.cli.paths import check_outputs, report_option
from fairloop.errors import InputError
from fairloop.methods import clover as method
from fairloop.methods.clover.scores import TITLES, Summary
from fairloop.methods.clover.settings import QUESTIONS, STRATEGIES
from fairloop.phrases import figure, rate_text

if TYPE_CHECKING:
    from fairloop.methods.clover.recommender import Profile
    from fairloop.methods.clover.study import Results


@click.group()
def clover() -> None:
    """Train and use a fair recommender for new users."""


@clover.command()
@click.argument("ratings")
@click.argument("users")
@click.argument("items")
@model_output_option
@report_option
@click.option("--variant", type=click.Choice(list(method.VARIANTS)), default="clover", help="Settings to start from.")
@click.option("--baselines/--no-baselines", default=True, help="Also train MeLU, to compare with.")
@click.option("--questions", type=int, multiple=True, help="Compare the ways to ask at so many questions; 0 for none.")
@setting_options(of=fields_of(method.Settings))
@json_option
def train(
    ratings: str,
    users: str,
    items: str,
    output: Path,
    report: Path | None,
    questions: tuple[int, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Train on three tables, and score on users that training never saw."""
    check_outputs([output, report], [ratings, users, items])
    counts = [count for count in questions if count] if questions else QUESTIONS
    with stages() as on_progress:
        study = method.train(ratings, users, items, questions=counts, progress=on_progress, **given_settings(options))
    study.model.save(output)
    if report:
        study.report().save(report)
    show(study.results, as_json, _print_results)


def print_summaries(title: str, summaries: dict[str, Summary]) -> None:
    lines = [[name, *(rate_text(summary[each]) for each in TITLES)] for name, summary in summaries.items()]
    print_table([title, *TITLES.values()], lines)


def _print_results(results: "Results") -> None:
    click.echo(f"\nEpoch {results['epoch']} is kept. On {results['users']['test']:,} test users, with 95% intervals:")
    print_summaries("model", results["test"])
    for trial in results["questions"]:
        click.echo(f"\nQuestions asked: {trial['questions']}. On the validation users, EXP3 favours {trial['chosen']}.")
        print_summaries("chosen by", trial["test"])
    click.echo()
    for note in results["notes"]:
        print_line(note)


def _pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if bad := [pair for pair in given if "=" not in pair]:
        raise InputError(f"{option.opts[0]} takes {option.metavar}, not {bad[0]!r}.")
    return dict(pair.rsplit("=", 1) for pair in given)


def _for_new_users(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        json_option,
        click.option("--users", metavar="FILE", help="A table of profiles."),
        click.option("--ratings", metavar="FILE", help="A table of ratings, of one user or many."),
        click.option("--profile", multiple=True, metavar="COLUMN=VALUE", callback=_pairs, help="Repeat it for more."),
        click.option("--rating", multiple=True, metavar="ITEM=RATING", callback=_pairs, help="Repeat it for more."),
        click.argument("model"),
    ):
        command = option(command)
    return command


def _new_users(
    model: "method.Recommender", rating: dict[str, str], profile: dict[str, str], ratings: str | None, users: str | None
) -> dict[str, tuple[dict[str, float | str], "Profile"]]:
    found = model.read_users(ratings, users) or {"": ({}, {})}
    if len(found) > 1 and (rating or profile):
        raise InputError(f"--rating and --profile describe one user, but the files hold {len(found):,}.")
    return {user: ({**rated, **rating}, {**known, **profile}) for user, (rated, known) in found.items()}


@clover.command()
@_for_new_users
@click.option("--count", default=10, show_default=True, help="Items for each user.")
def recommend(model: str, count: int, as_json: bool, **given: Any) -> None:
    """Adapt MODEL to each new user's ratings, and recommend. The sensitive attribute is not needed."""
    recommender = method.Recommender.load(model)
    lines = [
        (user, line)
        for user, (ratings, profile) in _new_users(recommender, **given).items()
        for line in recommender.recommend(ratings, profile, count)
    ]
    if as_json:
        print_json([{"user": user, **line} for user, line in lines])
    else:
        shown = [[user, line["item"], f"{line['rating']:g}", figure(line["expected"])] for user, line in lines]
        print_table(["user", "item", "rating", "expected"], shown)


@clover.command()
@_for_new_users
@click.option("--count", default=5, show_default=True, help="Items for each user.")
@click.option("--strategy", type=click.Choice(STRATEGIES), help="Else the one that did best in validation.")
@click.option("--skip", multiple=True, metavar="ITEM", help="An item that the user could not rate.")
def ask(model: str, count: int, strategy: str | None, skip: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Choose the items to ask each new user to rate next."""
    recommender = method.Recommender.load(model)
    lines = [
        {"user": user, "item": item}
        for user, (ratings, profile) in _new_users(recommender, **given).items()
        for item in recommender.ask(ratings, profile, count, strategy=strategy, skip=skip)
    ]
    if as_json:
        print_json(lines)
    else:
        print_table(["user", "item"], [list(line.values()) for line in lines])
