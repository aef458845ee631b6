"""Random features of a continuous state."""

from dataclasses import dataclass

import numpy as np

from ..checks import Array, Seed, check_count, check_positive, generator

COSINES = 200


@dataclass(frozen=True)
class RandomFeatures:
    """A constant, the standardised state, and cosines of random projections of it."""

    centre: Array
    spread: Array
    directions: Array
    phases: Array

    def __call__(self, states: Array) -> Array:
        standard = (np.reshape(states, (len(states), -1)) - self.centre) / self.spread
        waves = np.cos(standard @ self.directions + self.phases)
        waves *= np.sqrt(2 / len(self.phases))
        return np.column_stack([np.ones(len(standard)), standard, waves])


def random_features(
    states: Array, count: int = COSINES, width: float = 2.0, seed: Seed = 0
) -> RandomFeatures:
    """Random Fourier features scaled to a sample of states, for use in `Linear`.

    With z the standardised state, normal directions ω and uniform phases φ::

        x(s) = (1, z, √(2 / count) cos(ω · z / width + φ))

    Args:
        states: A sample, such as `batch.states`. Each coordinate is standardised over it.
        count: The number of cosines. A constant and the standardised state come as well.
        width: How many standard deviations apart two states can be and still look alike.
        seed: Fixes the random directions.

    Returns:
        A function from n states to their (n, 1 + coordinates + count) features.

    Example:
        >>> states = np.linspace(0, 1, 50)
        >>> pl.random_features(states, count=10)(states).shape
        (50, 12)
    """
    check_count("count", count)
    check_positive("width", width)
    sample = np.asarray(states, dtype=float).reshape(len(states), -1)
    rng = generator(seed)
    directions = rng.standard_normal((sample.shape[1], count)) / width
    return RandomFeatures(*standardiser(sample), directions, rng.uniform(0, 2 * np.pi, count))


def standardiser(sample: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation, with 1 for a column that does not vary."""
    return sample.mean(axis=0), np.where(np.ptp(sample, axis=0) > 0, sample.std(axis=0), 1.0)
