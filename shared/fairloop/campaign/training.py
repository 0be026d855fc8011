"""The train step: refit on the ledger's labels, and work out the rewards. No I/O."""

import msgspec
import numpy as np
from msgspec import field
from msgspec.structs import replace

from fairloop.arrays import Json, one_thread
from fairloop.campaign.assessing import learning_rows, learning_uses
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.events import ModelTrained, ModelVersion, Reward
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.measuring import checkpoint
from fairloop.campaign.rule_fitting import Basis, RuleBasis, refit_growth, reuse_group_model, with_rule
from fairloop.evidence.uses import TRAINING
from fairloop.formats import FORMAT, migrated
from fairloop.rules.rules import ARGMAX, Predictor, load_predictor
from fairloop.strategies import strategy_named
from fairloop.strategies.base import Round, ScoreCache
from fairloop.strategies.state import StoredState, StrategyState, state_from_format_1

CHECKPOINTS = 25  # over the budget


class Fit(msgspec.Struct, frozen=True, eq=False):
    """A model, with what the strategy made of it."""

    version: int = 0
    model: Predictor | None = None
    state: StrategyState = field(default_factory=StrategyState)
    training_revision: int = -1
    spent: int = 0
    rule_revision: int = 0
    rule_basis: RuleBasis | None = None
    scorer_basis: Basis | None = None  # if the scorer is refitted in steps
    cache: ScoreCache = field(default_factory=ScoreCache)

    def stored(self) -> "_StoredFit":
        revisions = self.training_revision, self.spent, self.rule_revision, self.rule_basis, self.scorer_basis
        return _StoredFit(self.version, self.state.stored(), *revisions)

    def round(self, data: Dataset, ledger: Ledger) -> Round:
        assert self.model is not None
        labels, use, free = ledger.read_only()
        return Round(
            data=data.view,
            settings=data.strategy_settings(ledger.settings),
            labels=labels,
            use=use,
            free=free,
            use_revisions=ledger.revisions.by_use,
            use_counts=ledger.use_counts,
            is_last=ledger.ending is not None,
            number=ledger.batches,
            left=ledger.left,
            model=self.model,
            state=self.state,
            cache=self.cache,
        )


class Trained(msgspec.Struct, frozen=True, eq=False):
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
        fits = {"latest": self.latest.stored(), "settled": self.settled.stored(), "first": self.first.stored()}
        return {"format": FORMAT, **msgspec.to_builtins(_StoredTrained(self.revision, self.round, self.rewarded, fits))}

    @classmethod
    def from_json(cls, stored: Json, models: dict[int, Json], known: "Trained | None" = None) -> "Trained":
        """`known` is an earlier state of the same campaign; `models` may leave out the versions that it holds."""
        state, known = msgspec.convert(migrated(stored, _from_format_1), _StoredTrained), known or cls()
        loaded = known.models() | {version: load_predictor(model) for version, model in models.items()}
        fits = {
            name: fit.loaded(loaded[fit.version] if fit.version else None, known.latest)
            for name, fit in state.fits.items()
        }
        return cls(state.revision, state.round, state.rewarded, **fits)


class _StoredFit(msgspec.Struct):
    version: int
    state: StoredState
    training_revision: int
    spent: int
    rule_revision: int | None = None  # format 1 had none
    rule_basis: RuleBasis | None = None
    scorer_basis: Basis | None = None

    def loaded(self, model: Predictor | None, known: Fit) -> Fit:
        if model and model.scorer.linear and known.model:
            model.scorer.linear.adopt(known.model.scorer.linear)
        # Format 1 counted a mitigated model's revisions in another way.
        is_comparable = self.rule_revision is not None or not model or model.rule is ARGMAX
        state, revision = self.state.loaded(known.state), self.training_revision if is_comparable else -1
        cache = known.cache if model is known.model else ScoreCache()
        bases = self.rule_basis, self.scorer_basis
        return Fit(self.version, model, state, revision, self.spent, self.rule_revision or 0, *bases, cache)


class _StoredTrained(msgspec.Struct):
    revision: int
    round: int
    rewarded: int
    fits: dict[str, _StoredFit]


def _from_format_1(stored: Json) -> Json:
    return stored | {"fits": {name: fit | {"state": state_from_format_1(fit)} for name, fit in stored["fits"].items()}}


def train(data: Dataset, ledger: Ledger, trained: Trained, now: float) -> tuple[Trained, ModelTrained]:
    """Bring the model up to the ledger's revision. Returns the new state and the event to record."""
    settled, settles = trained.settled, ledger.revisions.settled != trained.round
    with one_thread():
        reuse_group_model(data, settled.model, settled.rule_basis)
        fit, gain = _refit(data, ledger, trained, settles), 0.0
        if fit.model:
            state, gain = strategy_named(ledger.settings.strategy).update(
                fit.round(data, ledger), settled.model, settled.state
            )
            fit = replace(fit, state=state)
        # A model is recorded as it stood when the next labels came, so never halfway through steering.
        point = (
            checkpoint(data, ledger, settled.model, settled.spent)
            if settles and settled.model and _checkpoint_due(ledger, settled.spent) and settled.spent != ledger.spent
            else None
        )
        if settles and data.verified and _checkpoint_due(ledger, ledger.spent):
            point = checkpoint(data, ledger, None, ledger.spent)
    closed = ledger.history.closed[trained.rewarded :]
    answered = sum(batch.answered for batch in closed)
    is_new = fit.model is not None and fit.version > len(ledger.history.versions)
    event = ModelTrained(
        [Reward(batch.id, batch.arm, batch.answered, gain * batch.answered / answered) for batch in closed],
        ModelVersion(fit.version, now, ledger.position, ledger.spent, _learned_from(data, ledger)) if is_new else None,
        point,
    )
    first = (
        replace(fit, state=StrategyState(), cache=ScoreCache())
        if settles and not trained.first.model
        else trained.first
    )
    return Trained(
        ledger.revision, ledger.revisions.settled, len(ledger.history.closed), fit, fit if settles else settled, first
    ), event


def _refit(data: Dataset, ledger: Ledger, trained: Trained, settles: bool) -> Fit:
    """The scorer follows the training rows. A rule that enforces the goal also follows that, and every other label."""
    last, settled = trained.latest, trained.settled
    revision = ledger.revisions.by_use[TRAINING]
    rule_revision = ledger.revision if data.plan.mitigation.enforces_goal or ledger.settings.goal.moves_threshold else 0
    if (revision, rule_revision) == (last.training_revision, last.rule_revision):
        return replace(last, spent=ledger.spent)
    growth = refit_growth(data.plan)
    earlier = last if growth > 1 and not settles else settled
    scorer_basis = earlier.scorer_basis
    if earlier.model and scorer_basis and scorer_basis.still_holds(ledger, _learned_from(data, ledger), growth):
        scorer = earlier.model.scorer
    else:
        labels = ledger.labels[rows := learning_rows(data.plan, ledger)]
        if data.verified or not len(rows) or not np.count_nonzero(labels != labels[0]):
            return Fit(training_revision=revision, spent=ledger.spent)
        scorer_basis = Basis.of(ledger, rows) if growth > 1 else None
        if last.model and (scorer_basis == last.scorer_basis if scorer_basis else revision == last.training_revision):
            scorer = last.model.scorer
        else:
            scorer = data.plan.learner.fit(data.matrix, rows, labels, settled.model.scorer if settled.model else None)
    model, basis = with_rule(data, ledger, scorer, earlier.model, earlier.rule_basis)
    if growth > 1 and model is earlier.model:
        return replace(earlier, training_revision=revision, spent=ledger.spent, rule_revision=rule_revision)
    version = len(ledger.history.versions) + 1
    return Fit(version, model, StrategyState(), revision, ledger.spent, rule_revision, basis, scorer_basis)


def _learned_from(data: Dataset, ledger: Ledger) -> int:
    return sum(ledger.use_counts[use] for use in learning_uses(data.plan))


def _checkpoint_due(ledger: Ledger, spent: int) -> bool:
    earlier = ledger.history.checkpoints
    return not earlier or spent - earlier[-1].spent >= ledger.settings.budget / CHECKPOINTS
