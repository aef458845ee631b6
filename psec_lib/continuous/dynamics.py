"""One step of an environment, from a simulator or learned from a batch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..batch import Batch
from ..checks import Array, Seed, check_count, detached, generator
from ..function_policies import FunctionPolicy, SoftmaxPolicy, function_policy
from ..labels import is_discrete
from .ending import Ending
from .features import RandomFeatures, random_features, standardiser
from .regression import leave_one_out_ridge

# (n states, n actions) -> (next states, rewards, survival). Survival is the chance that the
# episode goes on: 0 or False where it terminates, the opposite of Gymnasium's `terminated`.
Dynamics = Callable[[Array, Array], tuple[Array, Array, Array]]
CONTRACT = (
    "A simulator must map (states, actions) to (next states, rewards, survival), one row per "
    "state, where survival is 1 or True if the episode goes on: the opposite of `terminated`."
)


def stepped(dynamics: Dynamics, states: Array, actions: Array) -> tuple[Array, Array, Array]:
    """One step, checked against the contract."""
    outputs = dynamics(states.copy(), actions.copy())  # it may work in place
    if not isinstance(outputs, tuple | list) or len(outputs) != 3:
        raise ValueError(CONTRACT)
    following, rewards, survival = (np.array(detached(output)) for output in outputs)
    shapes = following.shape, rewards.shape, survival.shape
    if shapes != (states.shape, (len(states),), (len(states),)):
        raise ValueError(f"{CONTRACT} States of shape {states.shape} gave shapes {shapes}.")
    if survival.dtype != bool and not ((survival >= 0) & (survival <= 1)).all():
        raise ValueError(CONTRACT)
    return following, rewards, survival


def rollouts(
    simulator: Dynamics, policy: FunctionPolicy, starts: Array, max_steps: int, seed: Seed
) -> Batch:
    """Run a policy in a simulator, for one episode from each start.

    Args:
        simulator: As for `ground_truth`, such as the result of `learn_model`.
        policy: The policy to follow.
        starts: An (n, k) array of first states.
        max_steps: Episodes are truncated at this length.
        seed: Fixes the actions and the endings.

    Returns:
        A `Batch` of n episodes.

    Example:
        >>> policy, upright = pl.trained_policy("cartpole"), np.zeros((3, 4))
        >>> pl.rollouts(pl.cartpole_simulator(), policy, upright, max_steps=5, seed=0)
        Batch(15 steps, 3 episodes, 3 of them truncated)
    """
    check_count("max_steps", max_steps)
    rng, states = generator(seed), np.array(starts, dtype=float)
    policy, running, records = function_policy(policy, states), np.arange(len(states)), []
    for time in range(1, max_steps + 1):
        actions = policy.sample(states, rng)
        following, rewards, survival = stepped(simulator, states, actions)
        alive = rng.random(len(states)) < survival
        cut = alive & (time == max_steps)
        records.append((running, states, actions, rewards, following, ~alive, cut))
        states, running = following[alive], running[alive]
        if not len(running):
            break
    episode, *columns = map(np.concatenate, zip(*records, strict=True))
    order = np.argsort(episode, kind="stable")
    return Batch(*(column[order] for column in columns))


@dataclass(frozen=True)
class ActionCode:
    """Turns states and actions into one row of numbers. Discrete actions are one-hot."""

    kinds: Array | None

    @classmethod
    def of(cls, batch: Batch, policy: FunctionPolicy | None = None) -> "ActionCode":
        discrete = isinstance(policy, SoftmaxPolicy) if policy else is_discrete(batch.actions)
        return cls(np.unique(batch.actions) if discrete else None)

    def __call__(self, states: Array, actions: Array) -> Array:
        coded = np.reshape(actions, (len(states), -1))
        coded = coded if self.kinds is None else coded == self.kinds
        return np.column_stack([states.reshape(len(states), -1), coded])


def learned_dynamics(batch: Batch, inputs: ActionCode, seed: Seed) -> Dynamics:
    """Regress the change of state and the reward on the state and action.

    It is for the batch's own states, in order: row t is predicted without step t.
    """
    size, ended = len(batch), batch.terminated
    observed, origins = inputs(batch.states, batch.actions), batch.states.reshape(size, -1)
    basis = step_features(observed, seed)
    features = basis(observed)
    following = final_states(batch, features)
    change = leave_one_out_ridge(features, following - origins)
    ending = Ending.fit(observed, following, ended, ridge=0.01)
    reward = leave_one_out_ridge(np.column_stack([features, ended]), batch.rewards[:, None])

    def step(states: Array, actions: Array) -> tuple[Array, Array, Array]:
        new = basis(coded := inputs(states, actions))
        reached = states.reshape(size, -1) + change(new)
        chance = ending(coded, reached)
        rewards = reward(np.column_stack([new, chance]))[:, 0]
        return reached.reshape(states.shape), rewards, 1 - chance

    return step


def step_features(inputs: Array, seed: Seed) -> RandomFeatures:
    return random_features(inputs, 64, width=np.sqrt(inputs.shape[1]), seed=seed)


def final_states(batch: Batch, features: Array) -> Array:
    """Final states show where episodes end, but many logs hold zeros or a reset state there.

    They are kept if the other rows' dynamics explain them, and otherwise predicted.
    """
    ended, states = batch.terminated, batch.states.reshape(len(batch), -1)
    following = batch.next_states.reshape(states.shape)
    if ended.all() or not ended.any():
        return following
    known, change = features[~ended], (following - states)[~ended]
    fit = np.linalg.solve(known.T @ known + 0.01 * np.eye(known.shape[1]), known.T @ change)
    predicted = states[ended] + features[ended] @ fit
    surprise = np.abs(following[ended] - predicted) / standardiser(change)[1]
    if np.median(surprise.max(axis=1)) > 1:
        following = following.copy()
        following[ended] = predicted
    return following
