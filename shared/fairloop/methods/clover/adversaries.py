"""The two adversaries, and the losses by which they and the recommender learn against each other."""

from fairloop.methods.clover.network import (
    WIDTH,
    Network,
    Output,
    affine,
    descend,
    for_each,
    forward,
    new_layers,
    rating_loss,
    user_mean,
)
from fairloop.methods.clover.settings import Settings
from fairloop.methods.clover.tasks import Rated, Tasks
from fairloop.pytorch import Tensor, Weights, nn, torch


class Adversaries(nn.Module):
    """They guess a user's group: `g` from the user embedding, and `h` from the predictions."""

    shares: Tensor

    def __init__(self, shares: Tensor, levels: int, settings: Settings) -> None:
        super().__init__()
        self.settings, self.levels = settings, levels
        self.register_buffer("shares", shares)
        shapes: dict[str, tuple[int, int]] = {}
        if settings.individual_weight:
            shapes |= {"g": (WIDTH + settings.rating_to_adversary, WIDTH), "g_out": (WIDTH, len(shares))}
        if settings.group_weight:
            shapes |= {"h": (2 * levels, WIDTH), "h_out": (WIDTH, len(shares))}
            shapes |= {"h_item": (WIDTH, WIDTH)} if settings.item_to_adversary else {}
        self.layers = new_layers(shapes)

    def guesses(self, weights: Weights, output: Output, rated: Rated) -> Tensor:
        """Log-probabilities by [user, group], summed over the adversaries with their weights."""
        settings, total = self.settings, torch.zeros(())
        if settings.individual_weight:
            seen = output.user.expand(-1, rated.levels.shape[1], -1)
            seen = torch.cat([seen, rated.levels[..., None] + 1], -1) if settings.rating_to_adversary else seen
            total = total + settings.individual_weight * _log_probabilities(
                weights, "g", affine(weights, "g", seen).relu(), rated
            )
        if settings.group_weight:
            truth = nn.functional.one_hot(rated.levels, self.levels)
            hidden = affine(weights, "h", torch.cat([output.logits.softmax(-1), truth], -1)).relu()
            if settings.item_to_adversary:
                hidden = hidden + affine(weights, "h_item", output.items).relu()
            total = total + settings.group_weight * _log_probabilities(weights, "h", hidden, rated)
        return total

    def loss(self, guesses: Tensor, groups: Tensor) -> Tensor:
        """L_D = L_g + (gamma / lambda) L_h, for each user."""
        return -guesses.gather(1, groups[:, None])[:, 0] / (
            self.settings.individual_weight or self.settings.group_weight
        )

    def suspicion(self, guesses: Tensor) -> Tensor:
        """How far each user's guesses are from the groups' shares: a weighted Kullback-Leibler divergence."""
        weight = self.settings.individual_weight + self.settings.group_weight
        return weight * torch.xlogy(self.shares, self.shares).sum() - guesses @ self.shares

    def penalty(self, guesses: Tensor, groups: Tensor) -> Tensor:
        """What the recommender adds to its loss, for each user."""
        return self.suspicion(guesses) if self.settings.confusion else guesses.gather(1, groups[:, None])[:, 0]


def _log_probabilities(weights: Weights, name: str, hidden: Tensor, rated: Rated) -> Tensor:
    # The last layer is affine, so the mean of its logits is its logits of the mean.
    return affine(weights, f"{name}_out", user_mean(hidden, rated)[:, None])[:, 0].log_softmax(-1)


def outer_losses(network: Network, adversaries: Adversaries, tasks: Tasks) -> tuple[Tensor, Tensor | None]:
    """The recommender's loss and the adversaries', on the queries, differentiable through the inner steps."""
    settings, support, groups = network.settings, tasks.support, tasks.groups
    users, items = network.embed_users(tasks.profiles), network.embed_items(support.items, support.reputation)
    weights, rival = for_each(network.layers, len(groups)), for_each(adversaries.layers, len(groups))
    sizes, inner = network.step_sizes(support), settings.inner_adversary if settings.adversarial else "neither"
    for _ in range(settings.inner_steps):
        output = forward(weights, users, items)
        loss = rating_loss(output, support)
        if inner != "neither":
            guesses = adversaries.guesses(rival, output, support)
            if inner != "discriminators":
                loss = loss + adversaries.penalty(guesses, groups)
            if inner != "recommender":
                rival = descend(rival, settings.adversary_inner_rate * adversaries.loss(guesses, groups).sum())
        weights = descend(weights, sizes @ loss)
    output = forward(weights, users, network.embed_items(tasks.query.items, tasks.query.reputation))
    loss = rating_loss(output, tasks.query)
    if not settings.adversarial:
        return loss.mean(), None
    guesses = adversaries.guesses(rival, output, tasks.query)
    return (loss + adversaries.penalty(guesses, groups)).mean(), adversaries.loss(guesses, groups).mean()
