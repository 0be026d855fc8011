"""Adversarial bandits, with Falcon's reward normalisation and propagation.

EXP3 is from Auer et al. (2002), EXP3-IX from Neu (2015), and EXP4.P from Beygelzimer et al. (2011),
here with an expert for each arm. The uniform rule learns nothing.
"""

import math

import msgspec

BANDITS = ("exp3", "exp3_ix", "exp4p", "uniform")
WARM_UP_LABELS = 100
_MAX_LAG = 8.0  # in log weight; so an arm that becomes the best catches up soon
_DELTA = 0.1  # EXP4.P's probability of failure


class Arm(msgspec.Struct, frozen=True):
    """One draw from a bandit. It is stored with its batch, so that the reward is weighted as it was drawn."""

    bandit: str
    index: int
    name: str
    probability: float
    probabilities: dict[str, float]  # of all the bandit's arms, by name


class Bandit(msgspec.Struct, frozen=True):
    """A bandit's weights. Draw an arm with `draw`, and get the bandit that has learned from it with `credited`.

    `chains` gives each arm a number. Neighbouring arms with the same number, such as one cell's risks, are alike,
    and with `propagation` each gets half of its neighbour's reward.

    >>> bandit = Bandit.fresh([0, 1], exploration=0.2)
    >>> arm, probability = bandit.draw(0.9)
    >>> [round(share, 2) for share in bandit.credited(arm, probability, gain=0.1, labels=10).probabilities]
    [0.46, 0.54]
    """

    chains: list[int]
    log_weights: list[float]
    rule: str = "exp3"
    normalisation: bool = True
    propagation: bool = True
    labels: int = 0
    largest_gain: float = 0.0
    updates: int = 0
    exploration: float | None = None  # a fixed gamma, with no warm-up

    @classmethod
    def fresh(
        cls,
        chains: list[int],
        rule: str = "exp3",
        *,
        normalisation: bool = True,
        propagation: bool = True,
        prior: list[float] | None = None,
        exploration: float | None = None,
    ) -> "Bandit":
        """`prior` holds the starting log weights."""
        return cls(chains, prior or [0.0] * len(chains), rule, normalisation, propagation, exploration=exploration)

    @property
    def warming_up(self) -> bool:
        return self.exploration is None and (self.labels < WARM_UP_LABELS or self.largest_gain <= 0)

    @property
    def _horizon(self) -> float:
        """The rounds to tune for: those that the largest gain would need to close any gap, or those played."""
        return max(1 / (self.largest_gain or 1 / WARM_UP_LABELS), self.updates)

    @property
    def gamma(self) -> float:
        """The share of draws that explore. EXP3-IX explores through its loss estimates instead."""
        arms = len(self.chains)
        if self.warming_up or self.rule == "uniform":
            return 1.0
        if self.exploration is not None:
            return self.exploration
        if self.rule == "exp3_ix":
            return 0.0
        scale = self.largest_gain / (math.e - 1) if self.rule == "exp3" else 1 / self._horizon
        return min(1.0, math.sqrt(scale * arms * math.log(arms)))

    @property
    def probabilities(self) -> list[float]:
        weights = list(map(math.exp, self.log_weights))
        share, floor = (1 - (gamma := self.gamma)) / sum(weights), gamma / len(weights)
        return [share * weight + floor for weight in weights]

    def draw(self, uniform: float, available: list[bool] | None = None) -> tuple[int, float]:
        """An arm, by a number in [0, 1), and the probability that it had among the available arms."""
        shares = self.probabilities
        arms = [arm for arm, is_available in enumerate(available) if is_available] if available else range(len(shares))
        total = sum(map(shares.__getitem__, arms))
        remaining = uniform * total
        for arm in arms:  # the last takes what rounding leaves
            remaining -= shares[arm]
            if remaining < 0:
                break
        return arm, shares[arm] / total

    def credited(self, arm: int, probability: float, gain: float, labels: int) -> "Bandit":
        """The bandit once `arm`, drawn with `probability`, has earned `gain` with so many `labels`."""
        if self.warming_up or self.rule == "uniform":
            return self._after(self.log_weights, labels, max(self.largest_gain, gain), self.updates)
        largest = self.largest_gain if self.exploration is None else max(self.largest_gain, gain)
        reward = min(1.0, max(0.0, gain / largest if self.normalisation and gain > 0 else gain))
        weights, rate = self._before_reward(arm, probability)
        weights[arm] += rate * reward
        for neighbour in (arm - 1, arm + 1) if self.propagation else ():
            if 0 <= neighbour < len(self.chains) and self.chains[neighbour] == self.chains[arm]:
                weights[neighbour] += rate * reward / 2
        top = max(weights)
        weights = [max(weight - top, -_MAX_LAG) for weight in weights]
        return self._after(weights, labels, largest, self.updates + 1)

    def _after(self, log_weights: list[float], labels: int, largest_gain: float, updates: int) -> "Bandit":
        options = self.rule, self.normalisation, self.propagation
        return Bandit(self.chains, log_weights, *options, self.labels + labels, largest_gain, updates, self.exploration)

    def _before_reward(self, arm: int, probability: float) -> tuple[list[float], float]:
        """The log weights after a draw that earned nothing, and what a whole reward adds to the arm's."""
        arms, weights = len(self.chains), list(self.log_weights)
        if self.rule == "exp3":
            return weights, self.gamma / arms / probability
        if self.rule == "exp3_ix":
            eta = math.sqrt(2 * math.log(arms) / (arms * self._horizon))
            rate = eta / (probability + eta / 2) if arms > 1 else 0.0
            weights[arm] -= rate
            return weights, rate
        eta = self.gamma / arms / 2
        bonus = eta * math.sqrt(math.log(arms / _DELTA) / (arms * self._horizon))
        hopeful = [weight + bonus / share for weight, share in zip(weights, self.probabilities, strict=True)]
        return hopeful, eta / probability
