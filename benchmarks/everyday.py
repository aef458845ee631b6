"""The library beside a baseline on the same job."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

import psec_lib as pl
from psec_lib.threads import one_thread

from . import baselines
from .inputs import fresh, problem, well_mixed
from .timing import Comparison, seconds


def counting() -> Iterator[Comparison]:
    for states in 16, 100_000:
        mdp, episodes = problem(states, 10**6)
        policy = mdp.uniform_policy()
        batch = mdp.sample(policy, episodes, 0)
        jobs: dict[str, tuple[Any, Any]] = {
            "TD": (pl.batch_td, baselines.numpy_td),
            "PSEC": (
                partial(pl.psec_td, policy=policy),
                partial(baselines.numpy_td, policy=policy),
            ),
            "Monte Carlo": (pl.monte_carlo, baselines.numpy_monte_carlo),
        }
        for name, (ours, bare) in jobs.items():
            estimate = ours(batch, gamma=1)
            np.testing.assert_allclose(
                estimate.weights, bare(batch, states)[estimate.states], atol=1e-6
            )
            timed = seconds(lambda ours=ours, batch=batch: ours(fresh(batch), gamma=1))  # type: ignore[misc]
            job = f"{name}, 1M transitions, {states:,} states"
            yield job, timed, "bare numpy", seconds(partial(bare, batch, states))


def figures() -> Iterator[Comparison]:
    grid, walk, sizes = pl.gridworld(), pl.random_walk(), [*range(1, 10), *range(10, 100, 10)]
    policy, td = grid.uniform_policy(), partial(pl.batch_td, gamma=1)
    psec = partial(pl.psec_td, policy=policy, gamma=1)
    methods = {"TD": td, "error": psec, "target": partial(psec, correction="target")}
    ours = seconds(lambda: pl.compare(grid, policy, methods, 1, sizes, 200))
    bare = seconds(lambda: baselines.numpy_gridworld_figure(sizes, 200))
    yield "First gridworld figure", ours, "a numpy script for this grid alone", bare
    both = {"TD": td, "MC": partial(pl.monte_carlo, gamma=1, first_visit=False)}
    ours = seconds(lambda: pl.compare(walk, walk.uniform_policy(), both, 1, range(1, 101), 100))
    yield "Sutton and Barto's Figure 6.2", ours, "", None

    batch = grid.sample(policy, 100, 0)
    step = 1 / np.bincount(batch.states).max()
    loops = seconds(lambda: baselines.algorithm_one(batch, 16, step))
    yield (
        "Batch TD, 100 episodes",
        seconds(lambda: td(fresh(batch))),
        "Algorithm 1 in Python loops",
        loops,
    )


def exact_values() -> Iterator[Comparison]:
    from quantecon.markov import DiscreteDP

    mdp = well_mixed(10_000, actions=1)
    policy, size = mdp.uniform_policy(), mdp.n_states
    moves, rewards = mdp.chain(policy)
    peer = DiscreteDP(rewards, sparse.csr_matrix(moves), 0.95, np.arange(size), np.zeros(size, int))
    found = []
    theirs = seconds(lambda: found.append(peer.evaluate_policy(np.zeros(size, int))))
    np.testing.assert_allclose(mdp.values(policy, 0.95), found[0], atol=1e-8)
    ours = seconds(lambda: mdp.values(policy, 0.95))
    yield "Exact values, 10,000 states", ours, "QuantEcon's `evaluate_policy`", theirs


def simulators() -> Iterator[Comparison]:
    policy, loop = pl.trained_policy("cartpole"), "a Gymnasium step loop"
    ours = seconds(lambda: pl.collect("CartPole-v1", policy, 1000, 0))
    yield (
        "CartPole, 1,000 episodes",
        ours,
        loop,
        seconds(lambda: baselines.step_loop("CartPole-v1", policy, 1000)),
    )
    policy, states = pl.trained_policy("pendulum"), pl.true_values("pendulum")[0][:100]
    ours = seconds(lambda: pl.ground_truth(pl.pendulum_simulator(), policy, states, 1, 100, 0))
    theirs = seconds(lambda: baselines.step_loop("InvertedPendulum-v5", policy, 10_000, states))
    yield "Pendulum ground truth, 100 × 100 rollouts", ours, loop, theirs


def _small_batch(seed: int) -> pl.Batch:
    return pl.collect("CartPole-v1", pl.trained_policy("cartpole"), 10, seed)


def _neural_trial(seed: int) -> list[dict[str, Any]]:
    with one_thread():
        estimate = pl.batch_td(_small_batch(seed), 1, model=pl.MLP((32, 32), steps=500, seed=seed))
    return [{"value": estimate.predict(np.zeros(4))}]


def neural() -> Iterator[Comparison]:
    ours = seconds(lambda: pl.run_trials(_neural_trial, range(100), workers=2), runs=1)
    theirs = seconds(
        lambda: [baselines.torch_td(_small_batch(seed)) for seed in range(100)], runs=1
    )
    yield "100 small neural trials, 2 workers", ours, "one torch fit after another", theirs


def interfaces() -> Iterator[Comparison]:
    from psec_lib import display

    command = [sys.executable, "-c", "import psec_lib"]
    yield "`import psec_lib`", seconds(lambda: subprocess.run(command, check=True)), "", None
    summary = pl.summarise(pl.recorded("cartpole-confirmation"))
    slider = display.slider(lambda _: display.curves(summary), "option", range(300), "", "")
    control = slider.children[0]
    move = seconds(lambda: setattr(control, "index", control.index + 1))
    yield "Drawing one of a slider's 300 figures on demand", move, "", None


GROUPS = [counting, figures, exact_values, simulators, neural, interfaces]
