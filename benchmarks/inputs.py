"""The problems and batches that are timed."""

import numpy as np
from scipy import signal, sparse

import psec_lib as pl
from psec_lib.batch import FIELDS
from psec_lib.checks import Array


def well_mixed(states: int, actions: int = 2) -> pl.TabularMDP:
    """Each action leads to three random states, or with chance 0.02 to the terminal last one."""
    rng, live = np.random.default_rng(0), states - 1
    state, action, branch = np.indices((live, actions, 4)).reshape(3, -1)
    ends = np.where(branch == 3, live, rng.integers(live, size=len(state)))
    chance, rewards = np.where(branch == 3, 0.02, 0.98 / 3), rng.integers(-9, 10, len(state))
    outcomes = np.column_stack([state, action, chance, ends, rewards, branch == 3])
    return pl.TabularMDP(outcomes, np.append(np.full(live, 1 / live), 0))


def problem(states: int, transitions: int | None) -> tuple[pl.TabularMDP, int]:
    """The problem, and the episodes that make about that many transitions (or else 10)."""
    mdp = pl.gridworld(0.8) if states == 16 else well_mixed(states)
    length = mdp.visitation(mdp.uniform_policy()).sum()
    return mdp, round(transitions / length) if transitions else 10


def fresh(batch: pl.Batch) -> pl.Batch:
    """The same arrays without the counts that an earlier estimator left cached."""
    return pl.Batch.unchecked(*(getattr(batch, name) for name in FIELDS))


def torus(side: int, dimensions: int) -> pl.TabularMDP:
    """A random walk that ends only at the origin, and so mixes slowly."""
    shape, size = (side,) * dimensions, side**dimensions
    ids, state = np.arange(size).reshape(shape), np.tile(np.arange(1, size), 2 * dimensions)
    moves = [np.roll(ids, by, axis).ravel()[1:] for axis in range(dimensions) for by in (1, -1)]
    ends, ones = np.concatenate(moves), np.ones(len(state))
    outcomes = np.column_stack([state, 0 * ones, ones / len(moves), ends, -ones, ends == 0])
    return pl.TabularMDP(outcomes, np.append(0, np.full(size - 1, 1 / (size - 1))))


def _episodes_of(length: int, states: Array, actions: Array, rewards: Array) -> pl.Batch:
    ends = np.arange(len(actions)) % length == length - 1
    return pl.Batch(states[:-1], actions, rewards, states[1:], ends)


def many_actions(count: int) -> tuple[pl.Batch, sparse.csr_array]:
    """200,000 steps over 50,000 states, each of which has five of the actions."""
    rng, size = np.random.default_rng(0), 50_000
    own = (np.arange(size)[:, None] + np.arange(5)) % count
    policy = sparse.csr_array((np.full(own.size, 0.2), own.ravel(), 5 * np.arange(size + 1)))
    states = rng.integers(size, size=200_001)
    actions = own[states[:-1], rng.integers(5, size=200_000)]
    return _episodes_of(50, states, actions, rng.normal(size=200_000)), policy


def drifting(steps: int, dimensions: int, actions: int) -> tuple[pl.Batch, pl.SoftmaxPolicy]:
    """Continuous states that wander, under a linear softmax policy."""
    rng = np.random.default_rng(0)
    states = signal.lfilter([0.44], [1, -0.9], rng.normal(size=(steps + 1, dimensions)), axis=0)
    weights = rng.normal(size=(dimensions, actions)) / dimensions**0.5
    policy = pl.SoftmaxPolicy(lambda s: s @ weights)
    return _episodes_of(50, states, policy.sample(states[:-1], rng), states[1:, 0]), policy


def staged(episodes: int, width: int, horizon: int, timed: bool = True) -> pl.Batch:
    """Episodes of one length, over states that are `timed` by their step, or else all mixed."""
    rng, steps = np.random.default_rng(0), episodes * horizon
    stage = np.arange(horizon + 1) if timed else rng.integers(horizon, size=(episodes, horizon + 1))
    path = rng.integers(width, size=(episodes, horizon + 1)) + width * stage
    actions, ends = rng.integers(2, size=steps), np.arange(steps) % horizon == horizon - 1
    return pl.Batch(
        path[:, :-1].ravel(), actions, rng.normal(1, 1, steps), path[:, 1:].ravel(), ends
    )


def one_path(steps: int, states: int) -> pl.Batch:
    """One truncated episode that goes round a ring of states."""
    path = np.arange(steps + 1) % states
    return pl.Batch(path[:-1], 0 * path[1:], np.ones(steps), path[1:], np.zeros(steps, dtype=bool))
