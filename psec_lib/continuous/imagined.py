"""A policy's values in a learned model: run it there, and fit a network to the returns."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..batch import Batch
from ..checks import Array, DivergenceError, OfStates
from ..function_policies import FunctionPolicy, sample_rows
from ..linalg import discounted_sums
from .features import standardiser
from .networks import Network
from .regressor import Regressor, effort, falling
from .ridge import Clipped
from .world import LearnedModel

HIDDEN, MINIBATCH, RATE = [32, 32, 32], 512, 0.03
ROUNDS = np.array([200, 300, 700])  # the network's steps between fresh targets
SAMPLED_ACTIONS, BRANCHES, MAX_HORIZON = 4, 400_000, 5000


class Imagined(NamedTuple):
    """Episodes in a model. Each step branches on its action, and then follows one branch."""

    states: Array
    following: Array  # (steps, branches, ...)
    onward: Array  # (steps, branches): each branch's probability, times its chance of going on
    reward: Array  # averaged over the branches
    continues: Array  # whether the next row is the next step
    cut: Array  # whether the episode stopped here without terminating

    def returns(self, values: OfStates, gamma: float) -> Array:
        """V(S_t) + Σ_k γ^k δ_t+k, with each TD error averaged over its branches.

        Its mean is the true value whatever V is, if the episode terminates. The better V is, the
        less noise is left.
        """
        here = values(self.states)
        there = values(self.following.reshape(-1, *self.states.shape[1:]))
        target = self.reward + gamma * np.sum(self.onward * there.reshape(self.onward.shape), 1)
        return here + discounted_sums(target - here, gamma * self.continues)


def imagine(world: LearnedModel, policy: FunctionPolicy, batch: Batch, gamma: float) -> Imagined:
    """Half of the episodes start where the batch's do, and half at any of its states."""
    rng, horizon = world.rng, max(3 * batch.lengths.max(), 100) if gamma == 1 else 5 / (1 - gamma)
    horizon = int(min(horizon, MAX_HORIZON))
    length = min(horizon, len(batch) / max(batch.terminated.sum(), 1e-9))
    width = len(policy.alternatives(batch.states[:1], SAMPLED_ACTIONS, rng)[1])
    budget = BRANCHES * effort(len(batch))
    count = max(int(budget / max(width, 2) / length / 2), 20)
    rows = np.append(rng.choice(batch.starts, count), rng.integers(len(batch), size=count))
    states, running, records, spent = batch.states[rows], np.arange(len(rows)), [], 0
    for time in range(1, horizon + 1):
        actions, chances = policy.alternatives(states, SAMPLED_ACTIONS, rng)
        everywhere = np.concatenate([states] * width), np.concatenate(actions)
        following, rewards, survival = (
            part.reshape(width, len(states), *part.shape[1:]) for part in world(*everywhere)
        )
        taken, spent = (sample_rows(chances.T, rng), np.arange(len(states))), spent + chances.size
        alive = rng.random(len(states)) < survival[taken]
        cut = alive & (time == horizon or spent > 3 * budget)
        branches = following.swapaxes(0, 1), (chances * survival).T, np.sum(chances * rewards, 0)
        records.append((running, states, *branches, alive & ~cut, cut))
        states, running = following[taken][alive], running[alive]
        if cut.any() or not len(running):
            break
    episode, *columns = map(np.concatenate, zip(*records, strict=True))
    order = np.argsort(episode, kind="stable")
    return Imagined(*(column.take(order, axis=0) for column in columns))


@dataclass(frozen=True)
class StandardisedValues:
    """A network's values. Beyond the states that it was trained on, it does not extrapolate."""

    network: Network
    centre: Array
    spread: Array
    low: Array
    high: Array
    level: float
    scale: float

    def inputs(self, states: Array) -> Array:
        inside = states.reshape(len(states), -1).clip(self.low, self.high)
        return ((inside - self.centre) / self.spread).astype(np.float32)

    def __call__(self, states: Array) -> Array:
        pieces = np.array_split(self.inputs(states), 1 + len(states) // 2000)  # to fit the cache
        outputs = np.concatenate([self.network(piece)[:, 0] for piece in pieces])
        return self.level + self.scale * outputs.astype(float)


def fitted_values(
    episodes: Imagined, gamma: float, effort: float, rng: np.random.Generator
) -> Clipped:
    """Regress on the returns several times, since better values make quieter returns."""
    decay, leak = gamma * episodes.continues, 1 - gamma * episodes.onward.sum(axis=1)
    # A cut return leans on the values, which start at the best constant. Those that lean on them
    # much would slow the fit down.
    leaning = discounted_sums(gamma * episodes.cut, decay)
    kept = leaning <= max(0.05, np.median(leaning))
    if leaning[kept].mean() > 0.25:
        raise DivergenceError(
            "In the learned model, the policy's episodes go on too long to be valued at gamma = "
            f"{gamma:g}. Lower it."
        )
    targets = discounted_sums(episodes.reward, decay) + leaning * episodes.reward.sum() / leak.sum()
    states = episodes.states[kept].reshape(kept.sum(), -1)
    initial = replace(Network.initial([states.shape[1], *HIDDEN, 1], rng), activations=["SiLU"])
    regressor = Regressor(initial, MINIBATCH, rng)
    values = StandardisedValues(
        regressor.network(), *standardiser(states), states.min(axis=0), states.max(axis=0),
        targets[kept].mean(), targets[kept].std(),
    )  # fmt: skip
    inputs, ends = values.inputs(states), np.cumsum(ROUNDS * effort).astype(int)
    for index, rates in enumerate(np.split(falling(RATE, ends[-1]), ends[:-1])):
        if index:
            targets = episodes.returns(values, gamma)
        regressor.train(inputs, (targets[kept, None] - values.level) / (values.scale or 1), rates)
        values = replace(values, network=regressor.network())
    fitted = values(states)
    return Clipped(values, fitted.min(), fitted.max())
