"""What an untried action, an unseen state or the rest of a cut episode may be worth."""

import numpy as np

from ..batch import Batch
from ..linalg import discounted_sums

Bounds = tuple[float, float]


def return_range(batch: Batch, gamma: float) -> Bounds:
    """The least and greatest return from any step, widened if some returns were cut short.

    It is then widened to the worst and best rewards, kept up for as long as the batch suggests
    that an episode lasts.
    """
    seen = discounted_sums(batch.rewards, gamma * ~(batch.terminated | batch.truncated))
    bounds = float(seen.min()), float(seen.max())
    if not batch.truncated.any():
        return bounds
    return union(bounds, _kept_up(batch, len(batch) / np.sum(1 - gamma * ~batch.terminated)))


def possible_range(batch: Batch, gamma: float) -> Bounds:
    """The worst and best rewards, kept up for as long as any policy could make an episode last."""
    if batch.terminated.all():
        return float(batch.rewards.min()), float(batch.rewards.max())
    horizon = np.inf if gamma == 1 else 1 / (1 - gamma)
    if not batch.truncated.any() and not np.ptp(lengths := batch.lengths):
        horizon = min(horizon, lengths[0] - 1)
    return _kept_up(batch, horizon)


def _kept_up(batch: Batch, horizon: float) -> Bounds:
    during, last = batch.rewards[~batch.terminated], batch.rewards[batch.terminated]
    worst, best = float(during.min(initial=0)), float(during.max(initial=0))
    return (
        float((worst and horizon * worst) + last.min(initial=0)),
        float((best and horizon * best) + last.max(initial=0)),
    )


def union(first: Bounds, second: Bounds) -> Bounds:
    return min(first[0], second[0]), max(first[1], second[1])
