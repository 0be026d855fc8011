"""Serve held-out users as new ones: adapt on their earlier ratings, and predict their last."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fairloop.arrays import Array
from fairloop.methods.clover.attacker import Attacker
from fairloop.methods.clover.network import Network, forward, user_embedding
from fairloop.methods.clover.scores import Scores, accuracy
from fairloop.methods.clover.tasks import Problem, Rated, Tasks
from fairloop.pytorch import Tensor, Weights, torch

Support = Callable[[Tasks], Rated]


def _all_of_it(tasks: Tasks) -> Rated:
    return tasks.support


@torch.no_grad()
def serve(problem: Problem, network: Network, users: Array, support: Support = _all_of_it) -> tuple[Scores, Tensor]:
    """The users' scores and their adapted embeddings."""
    scale = problem.ratings.scale
    order, embeddings, values = [], [], []
    for tasks in problem.batches(users):
        weights = network.adapt(tasks.profiles, support(tasks))
        output = network.predict(weights, tasks.profiles, tasks.query)
        predicted = scale[network.decide(output.logits).cpu().numpy()]
        expected = output.logits.softmax(-1).cpu().numpy() @ scale
        figures = accuracy(scale[tasks.query.levels.cpu().numpy()], predicted, expected, scale)
        values.append(figures | {"cf": _counterfactual(problem, network, weights, tasks, predicted)})
        order.append(tasks.users)
        embeddings.append(output.user[:, 0].cpu())
    served = np.concatenate(order)
    joined = {name: np.concatenate([part[name] for part in values]) for name in values[0]}
    return Scores(served, problem.ratings.groups.codes[served], joined), torch.cat(embeddings)


def _counterfactual(problem: Problem, network: Network, weights: Weights, tasks: Tasks, predicted: Array) -> Array:
    """How far the predictions move, on average, when the profile names another group and the weights stay."""
    if not problem.settings.reads_attribute:
        return np.zeros(len(predicted))
    tokens, profiles, moves = problem.group_tokens, tasks.profiles.clone(), []
    items = network.embed_items(tasks.query.items, tasks.query.reputation)
    for shift in range(1, len(tokens)):
        profiles[:, -1] = tokens[(tasks.groups + shift) % len(tokens)]
        levels = network.decide(forward(weights, network.embed_users(profiles), items).logits)
        moves.append(np.abs(problem.ratings.scale[levels.cpu().numpy()] - predicted).mean(1))
    return np.asarray(np.mean(moves, axis=0))


@torch.no_grad()
def _embedded(problem: Problem, network: Network, users: Array, support: Support) -> tuple[Tensor, Array]:
    """The users' adapted embeddings, and their groups."""
    embeddings, groups = [], []
    for tasks in problem.batches(users):
        weights = network.adapt(tasks.profiles, support(tasks))
        embeddings.append(user_embedding(weights, network.embed_users(tasks.profiles))[:, 0].cpu())
        groups.append(problem.ratings.groups.codes[tasks.users])
    return torch.cat(embeddings), np.concatenate(groups)


def evaluate(problem: Problem, network: Network, support: Support = _all_of_it) -> Scores:
    """The test users' scores, with an attacker that learns on the training users."""
    split = problem.split
    training, validation = (_embedded(problem, network, users, support) for users in (split.training, split.validation))
    attacker = Attacker(training, validation, len(problem.ratings.groups.names), problem.settings.seed)
    scores, embeddings = serve(problem, network, split.test, support)
    return replace(scores, attack=attacker.guess(embeddings))


def rules_of_thumb(problem: Problem) -> dict[str, Scores]:
    """Predict the median of the user's own ratings, or one constant: the median of the training users'."""
    ratings, users, size = problem.ratings, problem.split.test, problem.settings.query_size
    values = ratings.scale[ratings.levels]
    histories = [values[problem.history(user)] for user in users]
    truth = np.array([history[-size:] for history in histories])
    guesses = {
        "median": np.array([[np.median(history[:-size])] for history in histories]),
        "constant": np.median(np.concatenate([values[problem.history(user)] for user in problem.split.training])),
    }
    flat = {name: np.broadcast_to(guess, truth.shape) for name, guess in guesses.items()}
    groups = ratings.groups.codes[users]
    return {name: Scores(users, groups, accuracy(truth, guess, guess, ratings.scale)) for name, guess in flat.items()}
