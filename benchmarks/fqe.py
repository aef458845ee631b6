"""`evaluate` beside d3rlpy's fitted Q evaluation, on 50 CartPole episodes."""

import sys
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import psec_lib as pl
from psec_lib.threads import one_thread

from .timing import Comparison

# d3rlpy pins another Gymnasium, so `make bench` installs it apart from the book's packages.
PEERS = Path(__file__).parents[1] / "_build" / "peers"
CHECKPOINTS, UPDATES, BATCHES = 40, 250, 5
GRID = list(product((1e-4, 1e-3), (20, 100)))  # learning rates, and updates between new targets


def _checkpoints(batch: pl.Batch, policy: Any, rate: float, interval: int) -> list[tuple[Any, ...]]:
    """The MSVE and the training time at each checkpoint."""
    sys.path.append(str(PEERS))
    import d3rlpy
    import structlog
    import torch

    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    d3rlpy.seed(0)
    rng, (states, truth) = np.random.default_rng(0), pl.true_values("cartpole")
    scaler = d3rlpy.preprocessing.StandardObservationScaler(
        mean=batch.states.mean(axis=0), std=batch.states.std(axis=0)
    )

    # FQE asks for the policy's one best action. Sampling it makes FQE value a random policy.
    def act(scaled: Any) -> Any:
        return torch.as_tensor(policy.sample(scaler.reverse_transform(scaled).numpy(), rng))

    config = d3rlpy.ope.FQEConfig(
        learning_rate=rate, target_update_interval=interval, gamma=1.0, observation_scaler=scaler
    )
    actor = SimpleNamespace(impl=SimpleNamespace(predict_best_action=act))
    fqe = d3rlpy.ope.DiscreteFQE(actor, config)
    columns = batch.states.astype(np.float32), batch.actions, batch.rewards, batch.terminated
    dataset = d3rlpy.dataset.MDPDataset(*columns, timeouts=batch.truncated)
    fqe.build_with_dataset(dataset)
    records, spent = [], 0.0
    for _ in range(CHECKPOINTS):
        started = time.perf_counter()
        for _ in range(UPDATES):
            fqe.update(dataset.sample_transition_batch(config.batch_size))
        spent += time.perf_counter() - started
        q = [fqe.predict_value(states, np.full(len(states), action)) for action in (0, 1)]
        values = np.sum(policy.probabilities(states) * np.transpose(q), axis=1)
        records.append((np.mean((values - truth) ** 2), spent))
    return records


def fitted_q_evaluation() -> Iterator[Comparison]:
    """FQE is tuned on a batch of its own, and then stopped wherever its true error is least."""
    policy, (states, truth) = pl.trained_policy("cartpole"), pl.true_values("cartpole")
    tuning, *batches = (pl.collect("CartPole-v1", policy, 50, seed) for seed in range(BATCHES + 1))
    pl.evaluate(tuning, policy, 1)  # to leave imports out of the time
    ours = []
    with one_thread():
        best = min(GRID, key=lambda settings: min(_checkpoints(tuning, policy, *settings)))
        theirs = [min(_checkpoints(batch, policy, *best)) for batch in batches]
        for batch in batches:
            started = time.perf_counter()
            values = pl.evaluate(batch, policy, 1).predict(states)
            ours.append((np.mean((values - truth) ** 2), time.perf_counter() - started))

    def errors(runs: list[Any]) -> str:
        each = np.array(runs)[:, 0]
        return f"mean MSVE {each.mean():.1f} ({each.min():.1f} to {each.max():.1f})"

    yield (
        f"`evaluate`, CartPole, 50 episodes: {errors(ours)}", np.mean(ours, axis=0)[1],
        f"d3rlpy's FQE at its best checkpoint: {errors(theirs)}", np.mean(theirs, axis=0)[1],
    )  # fmt: skip
