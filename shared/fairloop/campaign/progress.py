"""What the ledger keeps beside leases, votes and money: revisions, the models' history, and added rows.

The trainer and the selector never talk to each other. They hand over through the numbers in `Revisions`:

1. Whatever could change the model or its figures raises `latest`.
2. The trainer works until `Trained.revision` equals `latest`, and notes the `settled` that it saw.
3. The selector steers (postpones or recalls rows) once for each `settled`. Its moves raise `settled` and `moves`,
   and it does nothing more until the trainer has reached `moves`. They take turns until no move is left.
   The default model learns from postponed labels too, so its moves raise nothing, and a round has one turn each.
4. The selector then leases a batch to each waiting labeler, once the trainer has reached `by_labeler` for them.
   So a labeler's next batch rests on their own last answers, and waits for nobody else's.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from fairloop.campaign.events import ModelTrained, ModelVersion, Offer, Reward, StreamState
from fairloop.evidence.draws import Wave
from fairloop.evidence.measurement import Checkpoint
from fairloop.evidence.uses import USES
from fairloop.strategies.bandits import Arm

_UNPLANNED = 10
_RECENT_OFFERS = 1000


@dataclass(slots=True)
class Revisions:
    """A count of the changes that the trainer must see, and its value at the last change of each sort."""

    latest: int = 1
    settled: int = 1  # any change but an answer to a batch that is still open
    labels: int = 0  # new labels, settings or pool rows, after which steering counts its steps from 0
    moves: int = 0  # moves, settings or rows, which the selector must not see before the trainer has
    grounds: int = 0  # a new goal, pool rows or answers set aside, after which an earlier verdict is void
    by_labeler: dict[str, int] = field(default_factory=dict)
    by_use: list[int] = field(default_factory=lambda: [0] * len(USES))  # own counts: rows that joined or left each use


class ClosedBatch(NamedTuple):
    """An answered batch whose arm is owed a reward."""

    id: int
    arm: Arm
    answered: int


@dataclass(slots=True)
class ModelHistory:
    """What the trainer has recorded, and the batches that it rewards. Each list only grows."""

    closed: list[ClosedBatch] = field(default_factory=list)
    rewards: list[Reward] = field(default_factory=list)
    versions: list[ModelVersion] = field(default_factory=list)
    checkpoints: list[Checkpoint] = field(default_factory=list)

    def extend(self, event: ModelTrained) -> None:
        self.rewards.extend(event.rewards)
        if event.model:
            self.versions.append(event.model)
        if event.checkpoint:
            self.checkpoints.append(event.checkpoint)


@dataclass(slots=True)
class Draws:
    """The evidence that was drawn in waves, and how often its last look has been moved."""

    waves: list[Wave] = field(default_factory=list)
    first_batch: dict[int, int] = field(default_factory=dict)  # for each drawn row, in order; 0 until it goes out
    plans: int = 1  # each costs some of the chance of a wrong verdict, since the user saw the figures first
    stopped: bool = False  # by a verdict

    def add(self, wave: Wave) -> None:
        self.waves.append(wave)
        self.first_batch.update(dict.fromkeys(wave.rows, 0))

    def note_leased(self, row: int, batch: int) -> None:
        if self.first_batch.get(row) == 0:
            self.first_batch[row] = batch

    def note_budget(self, old: int, new: int, used: int) -> None:
        """A change early on is as good as the first plan. Ending at a moment of one's choice is no plan at all."""
        if new != old and 2 * used >= min(old, new):
            self.plans += 1 if new > old else _UNPLANNED


class QueuedRow(NamedTuple):
    origin: str
    keep: str | None


@dataclass(slots=True)
class AddedRows:
    """Rows that came after the campaign began."""

    tables: dict[str, str] = field(default_factory=dict)  # in order: each table's id, and its origin
    queued: dict[int, QueuedRow] = field(default_factory=dict)  # streamed and synthetic rows, which go out first
    stream: StreamState | None = None
    digests: set[str] = field(default_factory=set)  # of the tables that joined the pool
    offers: dict[str, dict[int, int]] = field(default_factory=dict)  # recent ones, by digest: each sent place's row

    def note_offer(self, offer: Offer | None, first_row: int) -> None:
        if offer:
            self.offers.pop(offer.digest, None)
            self.offers[offer.digest] = {place: first_row + order for order, place in enumerate(offer.sent)}
            if len(self.offers) > _RECENT_OFFERS:
                del self.offers[next(iter(self.offers))]
