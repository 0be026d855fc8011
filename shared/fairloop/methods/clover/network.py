"""The recommender, and the inner loop that adapts a whole batch of users at once."""

from dataclasses import dataclass

from fairloop.methods.clover.fields import PADDING, Field, token_count
from fairloop.methods.clover.settings import Settings
from fairloop.methods.clover.tasks import Rated
from fairloop.pytorch import Tensor, Weights, nn, torch

WIDTH = 32
_EMBEDDING_SCALE = 0.1


def new_layers(shapes: dict[str, tuple[int, int]]) -> nn.ParameterDict:
    weights = {}
    for name, (inputs, outputs) in shapes.items():
        weights[name] = torch.randn(inputs, outputs) * (2 / (inputs + outputs)) ** 0.5
        weights[f"{name}_bias"] = torch.zeros(1, outputs)
    return nn.ParameterDict(weights)


def affine(weights: Weights, name: str, inputs: Tensor) -> Tensor:
    return torch.baddbmm(weights[f"{name}_bias"], inputs, weights[name])


def for_each(weights: nn.ParameterDict, users: int) -> Weights:
    return {name: weight.expand(users, -1, -1) for name, weight in weights.items()}


def _embed(table: Tensor, tokens: Tensor) -> Tensor:
    """The mean of each field's bag, with the fields side by side."""
    means = nn.functional.embedding_bag(tokens.flatten(0, -2), table, mode="mean", padding_idx=PADDING)
    return means.view(*tokens.shape[:-2], -1)


@dataclass(frozen=True)
class Output:
    user: Tensor  # [user, 1, WIDTH]
    items: Tensor  # [user, item, WIDTH]
    hidden: Tensor
    logits: Tensor  # [user, item, level]


def user_embedding(weights: Weights, profiles: Tensor) -> Tensor:
    return affine(weights, "user", profiles).relu()


def forward(weights: Weights, profiles: Tensor, items: Tensor) -> Output:
    """Each user's predictions by that user's own weights."""
    user = user_embedding(weights, profiles)
    item = affine(weights, "item", items).relu_()
    # The first layer reads [item, user]. Its two halves are kept apart, as the user's is the same for every item.
    hidden = affine(weights, "from_item", item).add_(user @ weights["from_user"]).relu_()
    hidden = affine(weights, "hidden", hidden).relu_()
    return Output(user, item, hidden, affine(weights, "rating", hidden))


def user_mean(values: Tensor, rated: Rated) -> Tensor:
    """Each user's mean over its ratings, of values by [user, item, anything]."""
    return (rated.mask[:, None] @ values)[:, 0] / rated.mask.sum(1, keepdim=True).clamp(min=1)


def rating_loss(output: Output, rated: Rated) -> Tensor:
    return -user_mean(output.logits.log_softmax(-1).gather(-1, rated.levels[..., None]), rated)[:, 0]


class Network(nn.Module):
    """MeLU (Lee et al., 2019). The embeddings are shared by all users; the layers are adapted to each."""

    item_tokens: Tensor

    def __init__(
        self, user_fields: list[Field], item_fields: list[Field], item_tokens: Tensor, levels: int, settings: Settings
    ) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("item_tokens", item_tokens)
        self.user_table = nn.Parameter(_EMBEDDING_SCALE * torch.randn(token_count(user_fields), WIDTH))
        self.item_table = nn.Parameter(_EMBEDDING_SCALE * torch.randn(token_count(item_fields), WIDTH))
        self.layers = new_layers(
            {
                "user": (WIDTH * len(user_fields), WIDTH),
                "item": (WIDTH * len(item_fields) + 2 * settings.reputation, WIDTH),
                "from_item": (WIDTH, 2 * WIDTH),
                "from_user": (WIDTH, 2 * WIDTH),
                "hidden": (2 * WIDTH, 2 * WIDTH),
                "rating": (2 * WIDTH, levels),
            }
        )
        del self.layers["from_user_bias"]

    def embed_users(self, profiles: Tensor) -> Tensor:
        return _embed(self.user_table, profiles)[:, None]

    def embed_items(self, items: Tensor, reputation: Tensor) -> Tensor:
        embedded = _embed(self.item_table, self.item_tokens[items])
        return torch.cat([embedded, reputation], -1) if self.settings.reputation else embedded

    def predict(self, weights: Weights, profiles: Tensor, rated: Rated) -> Output:
        return forward(weights, self.embed_users(profiles), self.embed_items(rated.items, rated.reputation))

    def decide(self, logits: Tensor) -> Tensor:
        """The predicted level. The median is the one of least expected absolute error."""
        if self.settings.decision == "mode":
            return logits.argmax(-1)
        return (logits.softmax(-1).cumsum(-1) < 0.5).sum(-1)

    def step_sizes(self, support: Rated) -> Tensor:
        count = support.mask.sum(1)
        return self.settings.inner_rate * count / (count + self.settings.shrinkage).clamp(min=1)

    def adapt(self, profiles: Tensor, support: Rated) -> Weights:
        """The weights that serve each user: steps on their ratings, with no adversary and no use of their group."""
        with torch.no_grad():
            users, items = self.embed_users(profiles), self.embed_items(support.items, support.reputation)
        weights, sizes = for_each(self.layers, len(profiles)), self.step_sizes(support)
        for _ in range(self.settings.inner_steps):
            with torch.enable_grad():
                weights = {name: weight.detach().requires_grad_() for name, weight in weights.items()}
                weights = descend(weights, sizes @ rating_loss(forward(weights, users, items), support), False)
        return {name: weight.detach() for name, weight in weights.items()}


def descend(weights: Weights, loss: Tensor, differentiable: bool = True) -> Weights:
    """`loss` sums over users, and no user's weights touch another's loss: so each gets its own gradient."""
    slopes = torch.autograd.grad(loss, list(weights.values()), create_graph=differentiable)
    pairs = zip(weights.items(), slopes, strict=True)
    if differentiable:
        return {name: weight - slope for (name, weight), slope in pairs}
    return {name: torch.sub(weight.detach(), slope, out=slope) for (name, weight), slope in pairs}
