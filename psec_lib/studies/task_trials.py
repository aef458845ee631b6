"""`evaluate`, and the models with no settings, on tasks beyond the paper's."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from ..batch import Batch
from ..checks import Array, DivergenceError, OfStates
from ..continuous.features import random_features
from ..continuous.mlp import MLP
from ..estimate import Estimate
from ..experiments.trials import Rows
from ..linalg import discounted_sums
from ..models import Linear
from ..monte_carlo import monte_carlo
from ..td import batch_td, psec_td
from ..threads import one_thread
from .records import recorded
from .tasks import TASKS, Problem, cycle_values
from .value_trials import Task, evaluated, seed_of


def task_truth_trial(task: Task) -> Rows:
    """One test state, drawn from the policy's own episodes, and its Monte Carlo value."""
    problem, seed = TASKS[task["task"]], seed_of("truth", task["task"], task["trial"])
    rng, pool = np.random.default_rng(seed), _pool(task["task"])
    state = pool[rng.integers(len(pool))]
    batch = problem.episodes_from(state, task["rollouts"], rng)
    outcomes = np.bincount(batch.episode, problem.gamma**batch.time * batch.rewards)
    row = {"value": outcomes.mean(), "stderr": outcomes.std(ddof=1) / np.sqrt(len(outcomes))}
    row |= {f"x{i}": entry for i, entry in enumerate(state)}
    return [{"task": task["task"]} | {key: float(value) for key, value in row.items()}]


@cache
def _pool(name: str) -> Array:
    return TASKS[name].collect(200, seed_of("test states", name)).states


def task_trial(task: Task) -> Rows:
    """A row for each of the "methods": `evaluate` and its model, or plain fits with no settings."""
    problem, names = TASKS[task["task"]], {key: task[key] for key in ("task", "episodes", "trial")}
    names["trial"] += task.get("first", 0)
    seed, table = seed_of("tasks", *names.values()), recorded("tasks-truth")
    table = table[table["task"] == task["task"]].dropna(axis=1)
    states, truth = table.filter(regex=r"^x\d").to_numpy(), table["value"].to_numpy()
    rows = []
    with one_thread():
        batch = problem.collect(task["episodes"], seed)
        if "evaluate" in task["methods"]:
            found = evaluated(batch, problem.policy, problem.gamma, seed, states, truth)
            return [names | row for row in found]
        for method in task["methods"]:
            values = default_fit(method, problem, batch, task.get("device", "cpu"))
            error = float(np.mean((values(states) - truth) ** 2))
            rows.append(names | {"method": method, "msve": error, "steps": len(batch)})
    return rows


@cache
def held_out_returns(name: str, episodes: int = 500) -> tuple[Array, Array]:
    """States of fresh episodes and their returns, where a time limit cuts off under 1% of those.

    The error against these exceeds the MSVE by the returns' own noise, which is the same for
    every estimate. The best constant's error is their variance.
    """
    problem = TASKS[name]
    if name == "cycle":
        return cycle_values(problem.gamma)
    batch = problem.collect(episodes, seed_of("held out", name))
    last = np.repeat(batch.ends, batch.lengths)
    remaining = last - np.arange(len(batch))
    whole = batch.terminated[last] | (problem.gamma**remaining < 0.01)
    outcomes = discounted_sums(batch.rewards, problem.gamma * (remaining > 0))
    return batch.states[whole], outcomes[whole]


def default_fit(method: str, problem: Problem, batch: Batch, device: str) -> OfStates:
    """The values of a method such as "TD, MLP"; infinite if it diverges."""
    estimator, kind = method.split(", ")
    fits: dict[str, Callable[..., Estimate]] = {
        "Monte Carlo": monte_carlo,
        "TD": batch_td,
        "PSEC": partial(psec_td, policy=problem.policy),
    }
    model = MLP(device=device) if kind == "MLP" else Linear(random_features(batch.states))
    try:
        return fits[estimator](batch, gamma=problem.gamma, model=model).predict
    except DivergenceError:
        return lambda states: np.full(len(states), np.inf)


def default_trial(task: Task) -> Rows:
    """Each method's squared error as a share of the best constant's."""
    name, seed = task["task"], seed_of(task["study"], task["task"], task["trial"])
    problem, (states, outcomes), rows = TASKS[name], held_out_returns(name), []
    with one_thread():
        batch = problem.collect(task["episodes"], seed)
        for method in task["methods"]:
            values = default_fit(method, problem, batch, task.get("device", "cpu"))
            error = float(np.mean((values(states) - outcomes) ** 2) / outcomes.var())
            rows.append({"task": name, "method": method, "trial": task["trial"], "error": error})
    return rows
