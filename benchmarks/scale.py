"""Every estimator, sampler and reader at several sizes."""

import os
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

import psec_lib as pl
from psec_lib.batch import FIELDS

from . import baselines
from .inputs import fresh, problem
from .timing import Job, apart, duration, measured

TABULAR = {
    "10 episodes": (16, None),
    "1M, 16 states": (16, 10**6),
    "10M, 16 states": (16, 10**7),
    "1M, 100,000 states": (100_000, 10**6),
    "10M, 100,000 states": (100_000, 10**7),
}
CONTINUOUS = {"10 episodes": (10,), "10,000 steps": (235,), "200,000 steps": (4700,)}


def _cells(jobs: dict[str, Job], runs: int = 2) -> dict[str, str]:
    only, cells = os.environ.get("BENCH_ONLY", ""), {}
    for name, job in jobs.items():
        if only in name:
            elapsed, peak = apart(partial(measured, job, runs))
            cells[name] = f"{duration(elapsed)}, {peak / 1000:.2f} GB"
    return cells


def tabular(states: int, transitions: int | None) -> dict[str, str]:
    mdp, episodes = problem(states, transitions)
    policy = mdp.uniform_policy()
    cells = _cells({"`mdp.sample`": lambda: mdp.sample(policy, episodes, 0)})
    files = _files(mdp, episodes)  # before there is a batch, which a reader's peak should not count
    batch = mdp.sample(policy, episodes, 0)
    other = 0.9 * policy + 0.1 * np.eye(mdp.n_actions)[0]
    plane = pl.Linear(lambda s: np.column_stack([np.ones(len(s)), s // 4 % 4, s % 4]))

    def on_batch(estimator: Any, *arguments: Any) -> Job:
        return lambda: estimator(fresh(batch), *arguments)

    jobs: dict[str, Job] = {
        "`Batch(...)`": lambda: pl.Batch(*(getattr(batch, name) for name in FIELDS)),
        "*numpy: TD*": partial(baselines.numpy_td, batch, states),
        "`batch_td`": on_batch(pl.batch_td, 1),
        "`batch_td`, λ = 0.9": on_batch(pl.batch_td, 1, 0.9),
        "`batch_td`, 3 features": on_batch(pl.batch_td, 1, 0, plane),
        "`batch_td` and one `stderr`": lambda: pl.batch_td(fresh(batch), 1).stderr(0),
        "*numpy: PSEC*": partial(baselines.numpy_td, batch, states, policy),
        "`psec_td`": on_batch(pl.psec_td, policy, 1),
        "`evaluate`": on_batch(pl.evaluate, policy, 1),
        "`fitted_q`": on_batch(pl.fitted_q, policy, 1),
        "`policy_value`": on_batch(pl.policy_value, policy, 1),
        "`policy_value`, off-policy": on_batch(pl.policy_value, other, 1, policy),
        "`importance_td`": on_batch(pl.importance_td, policy, policy, 1),
        "*numpy: Monte Carlo*": partial(baselines.numpy_monte_carlo, batch, states),
        "`monte_carlo`": on_batch(pl.monte_carlo, 1),
        "`certainty_equivalent`": on_batch(pl.certainty_equivalent),
        "`batch_sarsa`": on_batch(pl.batch_sarsa, 1),
        "`psec_sarsa`": on_batch(pl.psec_sarsa, policy, 1),
        "`expected_sarsa`": on_batch(pl.expected_sarsa, policy, 1),
        "`online_td`": on_batch(pl.online_td, 1, 0, 0.01),
        "`online_td`, λ = 0.9": on_batch(pl.online_td, 1, 0.9, 0.01),
        "`n_step_td`, n = 4": on_batch(pl.n_step_td, 1, 4, 0.01),
        "`online_psec`": on_batch(pl.online_psec, policy, 1, 0.1),
    }
    return cells | _cells(jobs) | _readers(batch) | files


def _readers(batch: pl.Batch) -> dict[str, str]:
    # In-memory episodes stand in for Minari's, to leave out its own HDF5 decoding.
    def minari_episodes() -> Any:
        for end, length in zip(batch.ends + 1, batch.lengths, strict=True):
            rows = slice(end - length, end)
            yield SimpleNamespace(
                id=end, observations=np.append(batch.states[rows], batch.next_states[end - 1]),
                actions=batch.actions[rows], rewards=batch.rewards[rows],
                terminations=batch.terminated[rows], truncations=batch.truncated[rows],
            )  # fmt: skip

    ids = gym.spaces.Discrete(100_000)
    dataset = SimpleNamespace(
        iterate_episodes=minari_episodes, observation_space=ids, action_space=ids
    )
    cells = _cells({"`from_minari`": partial(pl.Batch.from_minari, dataset)})
    return cells | _cells({"`from_frame`": partial(pl.Batch.from_frame, batch.to_frame())})


def _files(mdp: pl.TabularMDP, episodes: int) -> dict[str, str]:
    def write() -> None:
        mdp.sample(mdp.uniform_policy(), episodes, 0).to_frame().to_csv(path, index=False)

    if os.environ.get("BENCH_ONLY", "") not in "`from_csv`":
        return {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        apart(write)
        readers = {"*`pandas.read_csv`*": pd.read_csv, "`from_csv`": pl.Batch.from_csv}
        return _cells({name: partial(read, path) for name, read in readers.items()})


def continuous(episodes: int) -> dict[str, str]:
    policy = pl.trained_policy("cartpole")
    batch = pl.collect("CartPole-v1", policy, episodes, 0)
    model = pl.Linear(pl.random_features(batch.states, 50), ridge=0.3)

    def numpy_lstd() -> Any:
        here = model.features(batch.states)
        onward = np.roll(here, -1, axis=0) * ~batch.terminated[:, None]
        return np.linalg.solve(here.T @ (here - onward) + 0.3 * np.eye(55), here.T @ batch.rewards)

    psec = partial(pl.psec_td, policy=policy, gamma=1, model=model)
    jobs: dict[str, Job] = {
        "`collect`": lambda: pl.collect("CartPole-v1", policy, episodes, 0),
        "*numpy: LSTD*": numpy_lstd,
        "`batch_td`, `Linear`": lambda: pl.batch_td(fresh(batch), 1, model=model),
        "`psec_td`, additive": lambda: psec(fresh(batch)),
        "`psec_td`, `Tilt`": lambda: psec(fresh(batch), correction="error"),
        "`policy_value`": lambda: pl.policy_value(fresh(batch), policy, 1),
        "`evaluate`": lambda: pl.evaluate(fresh(batch), policy, 1),
        "`batch_td`, `MLP()`": lambda: pl.batch_td(fresh(batch), 1, model=pl.MLP()),
    }
    return _cells(jobs, runs=1)  # a second run would leave out importing torch
