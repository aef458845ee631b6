"""Cross-fitting: each episode is judged by action values that were fitted to the others."""

from contextlib import suppress

import numpy as np

from ..batch import Batch
from ..checks import Array, Seed, generator
from ..continuous.features import random_features
from ..fitted_q import fitted_action_values
from ..function_policies import for_steps
from ..labels import examples, find, is_discrete
from ..models import TABLE, Linear
from ..policies import Policy
from ..shrinkage import shrunk
from ..tally import in_order, tally
from ..usable import usable
from .bounds import Bounds
from .weighted import Critic

FOLDS, FEW_FOLDS, LARGE = 5, 2, 10**6  # half of a log of over LARGE steps makes a good critic
MAX_FITTED_STEPS, MAX_FEATURES = 20_000, 250  # with features; more would hardly sharpen a critic


def cross_fitted(batch: Batch, policy: Policy, gamma: float, bounds: Bounds, seed: Seed) -> Critic:
    critic, rng = Critic.constant(sum(bounds) / 2, len(batch)), generator(seed)
    folds = FOLDS if len(batch) <= LARGE else FEW_FOLDS
    fold = rng.permutation(batch.episodes) % folds
    guess = _from_a_table if batch.discrete else _from_features
    for held in range(min(folds, batch.episodes) if batch.episodes > 1 else 0):
        rows = np.repeat(fold == held, batch.lengths)
        # Any critic is valid. So where the other episodes give none, the constant stays.
        with suppress(ValueError):
            guesses = guess(batch, policy, rows, gamma, bounds, rng)
            for column, values in zip(critic, guesses, strict=True):
                column[rows] = values
    return critic


def _from_a_table(
    batch: Batch, policy: Policy, rows: Array, gamma: float,
    bounds: Bounds, rng: np.random.Generator,
) -> Critic:  # fmt: skip
    others = tally(batch.select_episodes(~rows[batch.starts])).under(policy)
    others = usable(others, TABLE, every_action=True)
    fit, (actions, state, action, pair) = shrunk(others, gamma), others.pairs()
    first = examples(pair)[0]
    q = fit.action_values[first].clip(*bounds)
    # The extra last entry is for a state that the others never visited.
    typical = np.average(fit.common[others.state], weights=others.count)
    common = np.append(np.where(others.visits > 0, fit.common, typical), typical)
    common = common.clip(*bounds)
    mean = common + np.bincount(state, others.pi[first] * (q - common[state]), len(common))
    least, most = common.copy(), common.copy()
    np.minimum.at(least, state, q)
    np.maximum.at(most, state, q)

    path, width = in_order(batch), len(actions) + 1
    here = find(others.states, path.states)[path.state[rows]]
    position = find(state * width + action, here * width + find(actions, batch.actions[rows]))
    return Critic(
        np.where(position >= 0, q[position], common[here]), mean[here], least[here], most[here]
    )


def _from_features(
    batch: Batch, policy: Policy, rows: Array, gamma: float,
    bounds: Bounds, rng: np.random.Generator,
) -> Critic:  # fmt: skip
    others = batch.select_episodes(~rows[batch.starts])
    others = others.first_steps(min(len(others), MAX_FITTED_STEPS))
    states, policy = batch.states[rows], for_steps(policy, batch.states, batch.actions)
    model = _affordable_model(others, rng)
    fit = fitted_action_values(others, policy, gamma, model, rng)

    def q(actions: Array) -> Array:
        return np.nan_to_num(fit.q(fit.code(states, actions)), nan=sum(bounds) / 2).clip(*bounds)

    actions, chances = policy.alternatives(states, 8, rng)
    every, taken = np.array([q(action) for action in actions]), q(batch.actions[rows])
    return Critic(taken, np.sum(chances * every, axis=0), every.min(axis=0), every.max(axis=0))


def _affordable_model(batch: Batch, rng: np.random.Generator) -> Linear:
    """Q has a copy of the features for each action or coordinate, and k features cost k³."""
    actions = batch.actions
    copies = len(np.unique(actions)) if is_discrete(actions) else 1 + actions[0].size
    if (cosines := min(MAX_FEATURES // copies - 1 - batch.states[0].size, 50)) > 0:
        return Linear(random_features(batch.states, cosines, seed=rng))
    if copies > MAX_FEATURES:
        raise ValueError("There are too many actions for a critic.")
    return Linear(lambda states: np.ones(len(states)))
