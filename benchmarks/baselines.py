"""The same jobs without the library: no validation, no labels, no diagnostics."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import bicgstab, splu

import psec_lib as pl
from psec_lib.checks import Array

from .timing import seconds


def numpy_td(batch: pl.Batch, size: int, policy: Array | None = None) -> Array:
    """Count and solve, at γ = 1. Terminal states have their own ids, and value 0."""
    s, following, rewards = batch.states, batch.next_states, batch.rewards
    weights = None
    if policy is not None:
        pair = s * policy.shape[1] + batch.actions
        weights = (policy.ravel() / np.maximum(np.bincount(pair, minlength=policy.size), 1))[pair]
        rewards = rewards * weights
    totals = np.bincount(s, rewards, size)
    if size < 1000:
        moves = np.bincount(s * size + following, weights, size * size).reshape(size, size)
        own = moves.sum(axis=1)
        return np.linalg.solve(np.diag(own + (own == 0)) - moves, totals)
    flow = np.ones(len(s)) if weights is None else weights
    moves = sparse.csr_array((flow, (s, following)), shape=(size, size))
    own = np.maximum(moves.sum(axis=1), 1e-300)
    return bicgstab(sparse.eye_array(size) - moves / own[:, None], totals / own, rtol=1e-12)[0]


def counted_chain(batch: pl.Batch, size: int) -> tuple[Any, Array]:
    """The batch's transition matrix and mean rewards."""
    share = 1 / np.bincount(batch.states, minlength=size)[batch.states]
    moves = sparse.csr_array((share, (batch.states, batch.next_states)), shape=(size, size))
    return moves, np.bincount(batch.states, share * batch.rewards, size)


def best_sparse_solver(moves: Any, rewards: Array, factorise: bool) -> tuple[str, float]:
    """The faster SciPy solver, and its time. On a solid grid `splu` takes minutes."""
    matrix = sparse.eye_array(len(rewards), format="csr") - moves
    times = {"`bicgstab`": seconds(partial(bicgstab, matrix, rewards, rtol=1e-10, maxiter=5000))}
    if factorise:
        times["`splu`"] = seconds(lambda: splu(matrix.tocsc()).solve(rewards))
    return min(times.items(), key=lambda item: item[1])


def numpy_monte_carlo(batch: pl.Batch, size: int) -> Array:
    """First-visit, at γ = 1, where a return is a difference of cumulative sums."""
    episode = np.cumsum(batch.terminated) - batch.terminated
    total = np.cumsum(batch.rewards)
    returns = total[batch.terminated][episode] - total + batch.rewards
    key = episode * size + batch.states
    if size < 1000:
        first = np.full(key.max() + 1, len(key))
        np.minimum.at(first, key, np.arange(len(key)))
        first = first[first < len(key)]
    else:
        first = np.unique(key, return_index=True)[1]
    visits = np.bincount(batch.states[first], minlength=size)
    return np.bincount(batch.states[first], returns[first], size) / np.maximum(visits, 1)


def numpy_gridworld_figure(sizes: list[int], trials: int) -> Array:
    """Three methods on nested batches, using that the gridworld is deterministic."""
    grid, rng = pl.gridworld(), np.random.default_rng(0)
    truth, moves = grid.values(grid.uniform_policy(), 1)[:15], np.eye(16)[grid.next_state, :15]
    episode, state = np.arange(trials * sizes[-1]), np.zeros(trials * sizes[-1], dtype=int)
    keys = []
    while len(state):
        pair = 4 * state + rng.integers(4, size=len(state))
        keys.append(60 * episode + pair)
        state = grid.next_state[pair]
        episode, state = episode[state != 15], state[state != 15]
    counts = np.bincount(np.concatenate(keys), minlength=60 * trials * sizes[-1])
    counts = counts.reshape(sizes[-1], trials, 15, 4).cumsum(axis=0)[np.array(sizes) - 1]
    seen, errors = counts.any(axis=-1), []
    for weights, on_target in (counts, False), ((counts > 0) / 4, False), ((counts > 0) / 4, True):
        own = np.ones(seen.shape) if on_target else weights.sum(axis=-1) + ~seen
        flow = np.einsum("mtsa,saz->mtsz", weights, moves.reshape(15, 4, 15))
        rewards = (weights * grid.reward.reshape(15, 4)).sum(axis=-1, keepdims=True)
        values = np.linalg.solve(own[..., None] * np.eye(15) - flow, rewards)[..., 0]
        errors.append(((values - truth) ** 2 * seen).sum(axis=-1) / seen.sum(axis=-1))
    return np.array(errors)


def algorithm_one(batch: pl.Batch, size: int, step: float) -> list[float]:
    """Plain Python loops, to the paper's tolerance."""
    columns = (batch.states, batch.rewards, batch.next_states)
    rows, values = list(zip(*(column.tolist() for column in columns), strict=True)), [0.0] * size
    while True:
        update = [0.0] * size
        for state, reward, following in rows:
            update[state] += reward + values[following] - values[state]
        values = [value + step * change for value, change in zip(values, update, strict=True)]
        if step * max(map(abs, update)) < 1e-10:
            return values


def step_loop(name: str, policy: Any, episodes: int, starts: Array | None = None) -> list[Any]:
    """One Gymnasium environment, one step at a time, optionally from given MuJoCo states."""
    env: Any = gym.make(name)
    rng, rows = np.random.default_rng(0), []
    for number in range(episodes):
        state, done = env.reset(seed=number)[0], False
        if starts is not None:
            state = starts[number % len(starts)]
            env.unwrapped.set_state(state[:2], state[2:])
        while not done:
            if isinstance(policy, pl.SoftmaxPolicy):
                left, right = policy.logits(state[None])[0]
                action = int(rng.random() < 1 / (1 + np.exp(left - right)))
            else:
                action = policy.mean(state[None])[0] + policy.std * rng.standard_normal()
            following, reward, terminated, truncated, _ = env.step(action)
            rows.append((state, action, reward, following, terminated))
            state, done = following, terminated or truncated
    return rows


def torch_td(batch: pl.Batch, steps: int = 500) -> Any:
    """Full-batch semi-gradient TD with a 2 × 32 network, as it is usually written."""
    import torch
    from torch import nn

    net = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
    columns = (batch.states, batch.next_states, batch.rewards, ~batch.terminated)
    states, following, rewards, alive = (torch.tensor(c, dtype=torch.float32) for c in columns)
    optimiser = torch.optim.AdamW(net.parameters(), lr=0.01)
    for _ in range(steps):
        with torch.no_grad():
            targets = rewards + alive * net(following)[:, 0]
        optimiser.zero_grad()
        nn.functional.mse_loss(net(states)[:, 0], targets).backward()
        optimiser.step()
    return net
