"""Importance sampling, its weighted form, and doubly robust: all sums over each episode."""

from typing import NamedTuple

import numpy as np

from ..batch import Batch
from ..checks import Array
from .bounds import Bounds
from .ratios import Weights
from .terms import Terms, effective_size


class Critic(NamedTuple):
    """Guesses at each step, which may be wrong, but must not have seen that step's episode."""

    taken: Array  # Q(S_t, A_t)
    mean: Array  # V(S_t), the mean of Q(S_t, ·) under the policy
    least: Array  # of Q(S_t, ·)
    most: Array

    @classmethod
    def constant(cls, value: float, steps: int) -> "Critic":
        return cls(*np.full((4, steps), value))


def discounts(batch: Batch, gamma: float) -> Array:
    return np.asarray(float(gamma) ** batch.time)


def lost_weight(batch: Batch, gamma: float, weights: Weights) -> float:
    """The discounted share of the policy's future about which the weighted steps say nothing."""
    lost = weights.lost + gamma * weights.after * batch.truncated
    return float(discounts(batch, gamma) @ lost / batch.episodes)


def doubly_robust(
    batch: Batch, gamma: float, weights: Weights, critic: Critic, bounds: Bounds
) -> Terms:
    """Σ_t γ^t [w_t-1 V(S_t) + w_t (R_t - Q(S_t, A_t))] for each episode, and its limits.

    A critic of 0 gives importance sampling. Weight that is lost keeps the critic's value, which
    the limits replace by the bounds.
    """
    discount, (before, after, lost) = discounts(batch, gamma), weights

    def summed(terms: Array) -> Array:
        return np.add.reduceat(discount * terms, batch.starts)

    # A truncated episode is finished with the last value that the critic gave it.
    cut = gamma * after * batch.truncated
    plain = summed((before - after + cut) * critic.mean + after * batch.rewards)
    luck = summed(after * (critic.taken - critic.mean))
    # Scaling the critic's advantages leaves it a valid critic, so take the share that helps most.
    centred = luck - luck.mean()
    share = np.clip(centred @ plain / (centred @ centred), 0, 1) if centred.any() else 0.0
    value, (low, high) = plain - share * luck, bounds

    def limit(bound: float, furthest: Array) -> Array:
        gaps = summed((lost + cut) * (bound - critic.mean))
        return np.asarray(value + gaps - share * summed(lost * (furthest - critic.mean)))

    lower, upper = limit(low, critic.most), limit(high, critic.least)
    size = effective_size(after[batch.ends])
    return Terms(value, lower, upper, summed(lost + cut), bounds, size, "doubly robust", "")


def importance(batch: Batch, gamma: float, weights: Weights) -> Array:
    """Per-decision importance sampling: Σ_t γ^t w_t R_t for each episode."""
    return np.add.reduceat(discounts(batch, gamma) * weights.after * batch.rewards, batch.starts)


def weighted_importance(batch: Batch, gamma: float, weights: Weights) -> float:
    """Σ_t γ^t (Σ w_t R_t / Σ w_t). An episode that has ended keeps its last weight, and earns 0."""
    time, after = batch.time, weights.after
    finished = np.cumsum(np.bincount(batch.lengths, after[batch.ends]))[:-1]
    total, earned = np.bincount(time, after) + finished, np.bincount(time, after * batch.rewards)
    means = np.divide(earned, total, out=np.zeros(len(total)), where=total > 0)
    return float(float(gamma) ** np.arange(len(means)) @ means)
