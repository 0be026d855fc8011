"""The settings of adversarial training."""

from dataclasses import dataclass

from marshmallow import fields

from fairloop.checks import Whole, choice, number, setting, share

IMAGE_EPSILON = 8 / 255
TABLE_EPSILON = 0.1  # standard deviations
_MIN_BATCHES = 32


def _positive() -> fields.Float:
    return number(0, 1e6, above=True)


@dataclass(frozen=True)
class Settings:
    """The settings that `train` and `train_table` take as keywords; `help(train)` explains each."""

    epsilon: float | None = setting(
        _positive(),
        "How far an attacker may move each value; else 8/255 for images, and 0.1 standard deviations for tables.",
        None,
    )
    method: str = setting(choice(("at", "trades")), "The loss: PGD adversarial training, or TRADES.", "at")
    ccm: bool = setting(fields.Boolean(), "Attack weaker classes with a smaller radius in training.", True)
    ccr: bool = setting(fields.Boolean(), "With TRADES, give weaker classes a smaller beta.", True)
    averaging: str = setting(
        choice(("fawa", "ema", "none")), "Average the weights of the epochs that pass the gate, of all, or not.", "fawa"
    )
    reweight: bool = setting(
        fields.Boolean(), "Weigh weaker and rarer classes more in the loss. Fairloop's addition to CFA.", True
    )
    epochs: int = setting(Whole(1, 100_000), "Passes over the training rows.", 16)
    batch_size: int | None = setting(Whole(2, 100_000), "Rows in a step; else 128, or fewer for small data.", None)
    learning_rate: float | None = setting(
        _positive(), "SGD's first rate, divided by ten at 50% and 75% of training; else 0.05, or 0.2 with TRADES.", None
    )
    weight_decay: float = setting(share(), "SGD's weight decay.", 0.0005)
    steps: int = setting(Whole(1, 1000), "Steps of the attack in training and validation.", 10)
    beta: float = setting(_positive(), "The weight of TRADES's robustness term.", 6.0)
    lambda1: float | None = setting(
        _positive(), "CCM: a class's radius is (lambda1 + its accuracy) * epsilon; else 0.5, or 0.3 with TRADES.", None
    )
    lambda2: float = setting(_positive(), "CCR: a class's beta is (lambda2 + its accuracy) * beta.", 0.5)
    lambda3: float = setting(_positive(), "Reweighting: a class weighs 1 / (lambda3 + its accuracy).", 0.5)
    decay: float = setting(share(), "The share of the average that each admitted epoch leaves in place.", 0.85)
    average_from: float = setting(share(), "The share of training after which averaging starts.", 0.5)
    gate: float | None = setting(
        share(), "FAWA admits an epoch whose worst class is this robust on validation; else the median so far.", None
    )
    keep: str = setting(
        choice(("best", "best_average", "last")),
        "The checkpoint to keep. The best, by mean plus worst robust validation accuracy, may be one epoch's own.",
        "best",
    )
    validation_share: float = setting(
        number(0, 0.5, above=True),
        "Share of each class that is held out, when no validation data is given.",
        0.15,
    )
    augment: bool = setting(fields.Boolean(), "Crop and mirror training images at random.", False)
    bfloat16: bool = setting(fields.Boolean(), "Run the training attack in bfloat16, for hardware that has it.", False)
    seed: int = setting(Whole(0, 2**32 - 1), "Seed of every random choice.", 0)

    @property
    def margin_base(self) -> float:
        return self.lambda1 or (0.5 if self.method == "at" else 0.3)

    def rate_in(self, epoch: int) -> float:
        """Epochs count from 0. TRADES's loss is divided by 1 + beta, so it needs the higher rate."""
        first, done = self.learning_rate or (0.05 if self.method == "at" else 0.2), epoch / self.epochs
        return first * 0.1 ** ((done >= 0.5) + (done >= 0.75))

    def batches_in(self, rows: int) -> int:
        size = self.batch_size or min(128, max(16, rows // _MIN_BATCHES))
        return max(1, rows // size)
