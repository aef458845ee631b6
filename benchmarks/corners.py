"""Awkward shapes of input: many actions, many dimensions, slow mixing and one long episode."""

import csv
import re
import tempfile
from collections.abc import Iterator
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
from .inputs import drifting, fresh, many_actions, one_path, problem, staged, torus
from .timing import Comparison, Job, compared, seconds


def files() -> Iterator[Comparison]:
    grid, episodes = problem(16, 10**6)
    ids = grid.sample(grid.uniform_policy(), episodes, 0)
    vectors = pl.collect("CartPole-v1", pl.trained_policy("cartpole"), 11_700, 0)
    mixed, episodes = problem(100_000, 10**6)
    named = ids.to_frame()
    named[["state", "next_state"]] = "room " + named[["state", "next_state"]].astype(str)
    logs: dict[str, tuple[pd.DataFrame, dict[str, Any]]] = {
        "1M rows, 16 ids": (ids.to_frame(), {}),
        "1M rows, 100,000 ids": (mixed.sample(mixed.uniform_policy(), episodes, 0).to_frame(), {}),
        "1M rows, names": (named, {}),
        "500,000 CartPole rows": (vectors.to_frame(), {}),
        "the same with decimal commas": (vectors.to_frame(), {"sep": ";", "decimal": ","}),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for name, (frame, form) in logs.items():
            frame.to_csv(path, index=False, **form)
            ours, theirs = partial(pl.Batch.from_csv, path), partial(pd.read_csv, path, **form)
            yield compared(f"`from_csv`, {name}", ours, "`pandas.read_csv`", theirs)


def untidy_files() -> Iterator[Comparison]:
    grid, episodes = problem(16, 10**6)
    frame = grid.sample(grid.uniform_policy(), episodes, 0).to_frame()
    text = partial(pd.DataFrame.to_csv, index=False)
    numbered = "visit " + frame.index.astype(str)
    logs = {
        "a title row": "Export\n" + text(frame),
        "empty lines at the end": text(frame) + "\n\n",
        "every cell quoted": text(frame, quoting=csv.QUOTE_ALL),
        "a column of times": text(frame.assign(time="2026-01-01 09:05:03")),
        "named episodes": text(frame.assign(episode="run " + frame["episode"].astype(str))),
        "a name for each one-step episode": text(frame.assign(episode=numbered, step=0)),
        "ids written as floats": text(frame.astype({"state": float, "next_state": float})),
        "shuffled rows": text(frame.sample(frac=1, random_state=0)),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for name, contents in logs.items():
            path.write_text(contents, encoding="utf-8")
            theirs = partial(pd.read_csv, path, skiprows=int(contents.startswith("Export")))
            ours = partial(pl.Batch.from_csv, path)
            yield compared(f"`from_csv`, 1M rows, {name}", ours, "`pandas.read_csv`", theirs)


def raw_arrays() -> Iterator[Comparison]:
    for states in 16, 300, 100_000:
        mdp, episodes = problem(states, 2 * 10**6)
        policy = mdp.uniform_policy()
        batch = mdp.sample(policy, episodes, 0)
        columns = [getattr(batch, name).copy() for name in FIELDS[:5]]

        def ours(columns: Any = columns, policy: Any = policy) -> Any:
            return pl.psec_td(pl.Batch(*columns), policy, 1)

        bare = partial(baselines.numpy_td, batch, states, policy)
        job = f"`Batch(...)` and PSEC, 2M steps, {states:,} states"
        yield compared(job, ours, "bare numpy", bare)


def slow_mixing() -> Iterator[Comparison]:
    for side, dimensions in (316, 2), (46, 3):
        mdp, name = torus(side, dimensions), f"{dimensions}-D grid of {side**dimensions:,} states"
        policy = mdp.uniform_policy()
        moves, rewards = mdp.chain(policy)
        solver, bare = baselines.best_sparse_solver(moves, rewards, factorise=dimensions == 2)
        yield f"Exact values, {name}", seconds(partial(mdp.values, policy, 1)), solver, bare
        batch = mdp.sample(policy, 20, 0)
        moves, rewards = baselines.counted_chain(batch, mdp.n_states)
        solver, bare = baselines.best_sparse_solver(moves, rewards, factorise=dimensions == 2)
        bare += seconds(partial(baselines.counted_chain, batch, mdp.n_states))
        ours = seconds(_on(pl.batch_td, batch, 1))
        yield f"TD, {len(batch) / 1e6:.1f}M steps on that grid", ours, f"numpy and {solver}", bare


def finite_horizons() -> Iterator[Comparison]:
    timed, mixed, coin = (
        staged(500, 300, 400),
        staged(500, 300, 400, False),
        np.full((120_300, 2), 0.5),
    )
    jobs: dict[str, tuple[Any, ...]] = {
        "TD": (pl.batch_td, 0.99),
        "TD(0.9)": (pl.batch_td, 0.99, 0.9),
        "`policy_value`": (pl.policy_value, coin, 0.99),
    }
    for name, (estimator, *arguments) in jobs.items():
        ours, theirs = (_on(estimator, batch, *arguments) for batch in (timed, mixed))
        yield compared(
            f"{name}, 400 stages of 300 states, 200,000 steps", ours, "no stages", theirs
        )
    ended = staged(10_000, 5000, 10, False)
    cut = ended.replace(terminated=np.zeros(len(ended), bool), truncated=ended.terminated)
    ours, theirs = (_on(pl.batch_td, batch, 0.99, 0.9) for batch in (cut, ended))
    yield compared("TD(0.9), two visits a state, every episode truncated", ours, "none", theirs)


def _on(estimator: Any, batch: pl.Batch, *arguments: Any, **options: Any) -> Job:
    return lambda: estimator(fresh(batch), *arguments, **options)


def actions() -> Iterator[Comparison]:
    (few, few_policy), (many, policy) = many_actions(5), many_actions(50_000)
    jobs: dict[str, Any] = {
        "psec_td": lambda batch, pi: _on(pl.psec_td, batch, pi, 0.9),
        "psec_sarsa": lambda batch, pi: _on(pl.psec_sarsa, batch, pi, 0.9),
        "certainty_equivalent": lambda batch, pi: _on(pl.certainty_equivalent, batch),
        "online_psec": lambda batch, pi: _on(pl.online_psec, batch, pi, 0.9, 0.1),
        "evaluate": lambda batch, pi: _on(pl.evaluate, batch, pi, 0.9),
        "policy_value": lambda batch, pi: _on(pl.policy_value, batch, pi, 0.9, pi),
    }
    for name, job in jobs.items():
        what = f"`{name}`, 50,000 states and actions, 200,000 steps"
        yield compared(what, job(many, policy), "5 actions", job(few, few_policy))
    (few, few_policy), (many, policy) = drifting(5000, 4, 10), drifting(5000, 4, 100)
    ours, theirs = partial(pl.Tilt().fit, many, policy), partial(pl.Tilt().fit, few, few_policy)
    yield compared("`Tilt`, 100 actions, 5,000 steps", ours, "10 actions", theirs)
    wide = _on(pl.policy_value, many, policy, 0.9, policy)
    narrow = _on(pl.policy_value, few, few_policy, 0.9, few_policy)
    yield compared("`policy_value`, continuous states, 100 actions", wide, "10 actions", narrow)


def dimensions() -> Iterator[Comparison]:
    def additive(size: int) -> Job:
        batch, policy = drifting(20_000, size, 2)
        return _on(pl.psec_td, batch, policy, 0.9, 0, pl.Linear(pl.random_features(batch.states)))

    job = "Additive PSEC, 100 dimensions, 20,000 steps"
    yield compared(job, additive(100), "10 dimensions", additive(10))
    frames = np.random.default_rng(0).integers(256, size=(5, 84, 84, 3), dtype=np.uint8)
    episode = SimpleNamespace(
        id=0, observations=frames, actions=[0] * 4, rewards=[1] * 4,
        terminations=[False] * 3 + [True], truncations=[False] * 4,
    )  # fmt: skip
    dataset = SimpleNamespace(
        iterate_episodes=lambda: [episode], action_space=gym.spaces.Discrete(2), total_steps=4,
        observation_space=gym.spaces.Box(0, 255, frames.shape[1:], np.uint8),
    )  # fmt: skip
    brightness = pl.Linear(lambda s: np.column_stack([np.ones(len(s)), s.mean(axis=1)]))
    fit = seconds(lambda: pl.batch_td(pl.Batch.from_minari(dataset), 1, model=brightness))
    yield "`from_minari` and a fit, four 84×84×3 frames", fit, "", None


def long_episodes() -> Iterator[Comparison]:
    def one_hot(steps: int) -> Job:
        model = pl.Linear(np.eye(steps + 1).__getitem__)
        return _on(pl.batch_td, one_path(steps, steps + 1), 0.9, 0, model)

    job = "One-hot `Linear`, one truncated path of 400 steps"
    yield compared(job, one_hot(400), "200 steps", one_hot(200))
    long, ends = one_path(10**6, 1000), np.arange(10**6) % 1000 == 999
    short, policy = long.replace(truncated=ends), np.ones((1000, 1))
    jobs: dict[str, tuple[Any, ...]] = {
        "batch_td": (0.9, 0.9), "monte_carlo": (0.9,), "evaluate": (policy, 0.9),
        "online_td": (0.9, 0.9, 0.01), "policy_value": (policy, 0.9, policy),
    }  # fmt: skip
    for name, arguments in jobs.items():
        ours, theirs = (_on(getattr(pl, name), batch, *arguments) for batch in (long, short))
        yield compared(f"`{name}`, one episode of 1M steps", ours, "1,000 episodes", theirs)


def printing() -> Iterator[Comparison]:
    def sampled(states: int, steps: int) -> tuple[pl.Batch, Any]:
        mdp, episodes = problem(states, steps)
        return mdp.sample(mdp.uniform_policy(), episodes, 0), mdp.uniform_policy()

    (few, uniform), (some, coin), (many, wide) = (
        sampled(16, 10**6), sampled(1000, 10**4), sampled(100_000, 10**6)
    )  # fmt: skip
    policy = pl.trained_policy("cartpole")
    poles = pl.collect("CartPole-v1", policy, 50, 0)
    linear = pl.Linear(pl.random_features(poles.states))
    fits = {
        "TD(0.9), 1,000 states, 10,000 steps": _on(pl.batch_td, some, 1, 0.9),
        "TD(0.9), 16 states, 1M steps": _on(pl.batch_td, few, 1, 0.9),
        "PSEC, 16 states, 1M steps": _on(pl.psec_td, few, uniform, 1),
        "PSEC, 100,000 states, 1M steps": _on(pl.psec_td, many, wide, 1),
        "PSEC-SARSA, 1,000 states": _on(pl.psec_sarsa, some, coin, 1),
        "Monte Carlo, 1,000 states": _on(pl.monte_carlo, some, 1),
        "`evaluate`, 1,000 states": _on(pl.evaluate, some, coin, 1),
        "additive PSEC, CartPole": _on(pl.psec_td, poles, policy, 1, 0, linear),
    }
    for name, fit in fits.items():
        # An estimate keeps the errors that it has found, so each is printed once.
        once = min(seconds(partial(repr, fit()), budget=0, runs=1) for _ in range(5))
        yield f"Printing {name}", once, "fitting it", seconds(fit)


def refusals() -> Iterator[Comparison]:
    grid, (large, episodes) = pl.gridworld(), problem(100_000, 10**6)
    batch, coin = large.sample(large.uniform_policy(), episodes, 0), large.uniform_policy()
    table, wide = pl.batch_td(batch, 1), pl.Linear(lambda s: np.ones((len(s), 4000)))
    drift, policy = drifting(100_000, 100, 100)
    linear = pl.Linear(pl.random_features(drift.states))
    jobs: dict[str, Job] = {
        "`mdp.sample`": lambda: grid.sample(grid.uniform_policy(), 10**8, 0),
        "`Linear`": _on(pl.batch_td, batch, 1, 0, wide),
        "`Iteration`": _on(pl.batch_td, batch, 1, solver=pl.Iteration()),
        "`stderr`": lambda: table.stderr(table.states),
        "`error_parts`": lambda: pl.error_parts(large, coin, 1),
        "the additive correction": _on(pl.psec_td, drift, policy, 0.9, 0, linear),
        "`evaluate`": _on(pl.evaluate, drift, policy, 0.9),
    }
    for name, job in jobs.items():
        yield f"Refusing too much for {name}", seconds(partial(_refused, job)), "", None


def _refused(job: Job) -> None:
    try:
        job()
    except ValueError as error:
        if re.search("limit|at most|up to", str(error)):
            return
        raise
    raise AssertionError("The job was not refused.")


GROUPS = [
    files, untidy_files, raw_arrays, slow_mixing, finite_horizons, actions, dimensions,
    long_episodes, printing, refusals,
]  # fmt: skip
