"""The train step: refit on the ledger's labels, and work out the rewards. No I/O."""

from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from fairloop.arrays import Json, one_thread
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.events import ModelTrained, ModelVersion, Reward
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.measuring import checkpoint
from fairloop.campaign.rule_fitting import RuleBasis, with_rule
from fairloop.evidence.uses import TRAINING
from fairloop.formats import FORMAT, migrated
from fairloop.learners.logistic import Logistic
from fairloop.rules.rules import ARGMAX, Predictor, load_predictor
from fairloop.strategies import strategy_named
from fairloop.strategies.base import Round, Study
from fairloop.strategies.view import StrategySettings

CHECKPOINTS = 25  # over the budget


@dataclass(frozen=True)
class Fit:
    """A model, with what the strategy made of it."""

    version: int = 0
    model: Predictor | None = None
    study: Study = field(default_factory=Study)
    training_revision: int = -1
    spent: int = 0
    rule_revision: int = 0
    rule_basis: RuleBasis | None = None
    cache: dict[Any, Any] = field(default_factory=dict, repr=False, compare=False)

    def round(self, data: Dataset, ledger: Ledger) -> Round:
        assert self.model is not None
        if self.cache.get("rows") != len(data.rows):
            self.cache.clear()
            self.cache["rows"] = len(data.rows)
        return Round(
            data=data.view,
            settings=StrategySettings.of(ledger.settings),
            labels=ledger.labels,
            use=ledger.use,
            free=ledger.free,
            use_revisions=ledger.revisions.by_use,
            use_counts=ledger.use_counts,
            is_last=ledger.ending is not None,
            number=ledger.batches,
            left=ledger.left,
            model=self.model.linear or self.model,
            study=self.study,
            cache=self.cache,
        )


@dataclass(frozen=True)
class Trained:
    """The trainer's state.

    Fits start from `settled`, which moves on only between batches. So it makes no difference to
    later picks whether a batch's labels came at once or one by one.
    """

    revision: int = 0
    round: int = 0
    rewarded: int = 0
    latest: Fit = field(default_factory=Fit)
    settled: Fit = field(default_factory=Fit)
    first: Fit = field(default_factory=Fit)

    def models(self) -> dict[int, Predictor]:
        return {fit.version: fit.model for fit in (self.first, self.settled, self.latest) if fit.model}

    def to_json(self) -> Json:
        """Without the models, which are stored by version."""
        fits = {
            name: {
                "version": fit.version,
                "notes": fit.study.notes,
                "guides": {name: guide.to_json() for name, guide in fit.study.guides.items()},
                "training_revision": fit.training_revision,
                "spent": fit.spent,
                "rule_revision": fit.rule_revision,
                "rule_basis": fit.rule_basis,
            }
            for name, fit in (("latest", self.latest), ("settled", self.settled), ("first", self.first))
        }
        return {
            "format": FORMAT,
            "revision": self.revision,
            "round": self.round,
            "rewarded": self.rewarded,
            "fits": fits,
        }

    @classmethod
    def from_json(cls, stored: Json, models: dict[int, Json], known: "Trained | None" = None) -> "Trained":
        """`known` is an earlier state of the same campaign; `models` may leave out the versions that it holds."""
        migrated(stored)
        known = known or cls()
        loaded = known.models() | {version: load_predictor(model) for version, model in models.items()}
        fits = {}
        for name, fit in stored["fits"].items():
            guides = {name: Logistic.from_json(guide) for name, guide in fit["guides"].items()}
            model = loaded[fit["version"]] if fit["version"] else None
            for new, old in [
                (
                    model.scorer.linear if model else None,
                    known.latest.model.scorer.linear if known.latest.model else None,
                ),
                *((guides[name], known.latest.study.guides.get(name)) for name in guides),
            ]:
                if new:
                    new.adopt(old)
            cache = known.latest.cache if model is known.latest.model else {}
            # Format 1 counted a mitigated model's revisions in another way.
            is_comparable = "rule_revision" in fit or not model or model.rule is ARGMAX
            fits[name] = Fit(
                fit["version"],
                model,
                Study(fit["notes"], guides),
                fit["training_revision"] if is_comparable else -1,
                fit["spent"],
                fit.get("rule_revision", 0),
                msgspec.convert(fit.get("rule_basis"), RuleBasis | None),
                cache,
            )
        return cls(stored["revision"], stored["round"], stored["rewarded"], **fits)


def train(data: Dataset, ledger: Ledger, trained: Trained, now: float) -> tuple[Trained, ModelTrained]:
    """Bring the model up to the ledger's revision. Returns the new state and the event to record."""
    settled, settles = trained.settled, ledger.revisions.settled != trained.round
    with one_thread():
        fit, gain = _refit(data, ledger, trained), 0.0
        if fit.model:
            study, gain = strategy_named(ledger.settings.strategy).study(
                fit.round(data, ledger), settled.model and (settled.model.linear or settled.model), settled.study
            )
            fit = replace(fit, study=study)
        point = (
            checkpoint(data, ledger, settled.model, settled.spent)
            if settles and settled.model and _checkpoint_due(ledger, settled)
            else None
        )
    closed = ledger.history.closed[trained.rewarded :]
    answered = sum(batch.answered for batch in closed)
    is_new = fit.model is not None and fit.version > len(ledger.history.versions)
    event = ModelTrained(
        [Reward(batch.id, batch.arm, batch.answered, gain * batch.answered / answered) for batch in closed],
        ModelVersion(fit.version, now, ledger.position, ledger.spent, ledger.use_counts[TRAINING]) if is_new else None,
        point,
    )
    first = replace(fit, study=Study(), cache={}) if settles and not trained.first.model else trained.first
    return Trained(
        ledger.revision, ledger.revisions.settled, len(ledger.history.closed), fit, fit if settles else settled, first
    ), event


def _refit(data: Dataset, ledger: Ledger, trained: Trained) -> Fit:
    """The scorer follows the training rows. A rule that enforces the goal also follows that, and every other label."""
    last, settled = trained.latest, trained.settled
    revision = ledger.revisions.by_use[TRAINING]
    rule_revision = ledger.revision if data.plan.mitigation.enforces_goal else 0
    if (revision, rule_revision) == (last.training_revision, last.rule_revision):
        return replace(last, spent=ledger.spent)
    rows = ledger.rows_in(TRAINING)
    labels = ledger.labels[rows]
    if not len(rows) or labels.min() == labels.max():
        return Fit(training_revision=revision, spent=ledger.spent)
    if last.model and revision == last.training_revision:
        scorer = last.model.scorer
    else:
        scorer = data.plan.learner.fit(data.matrix, rows, labels, settled.model.scorer if settled.model else None)
    model, basis = with_rule(data, ledger, scorer, settled.model, settled.rule_basis)
    return Fit(len(ledger.history.versions) + 1, model, Study(), revision, ledger.spent, rule_revision, basis)


def _checkpoint_due(ledger: Ledger, outgoing: Fit) -> bool:
    """A model is recorded as it stood when the next labels came, so never halfway through steering."""
    if outgoing.spent == ledger.spent:
        return False
    return (
        not ledger.history.checkpoints
        or outgoing.spent - ledger.history.checkpoints[-1].spent >= ledger.settings.budget / CHECKPOINTS
    )
