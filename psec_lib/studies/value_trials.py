"""One trial on CartPole or InvertedPendulum: collect a batch, fit each method, measure errors.

A method is a plain dictionary, so that it can be stored with its results:

    {"estimator": "monte_carlo" | "td" | "ratio" | "additive" | "ceiling" | "fitted_q",
     "value": arguments of MLP, "network": arguments of PolicyNetwork, "tilt": arguments of Tilt}

With no "value", the network is `MLP()`. A task with "batches" uses those of the study so named.
"""

import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..batch import Batch
from ..checks import Array, DivergenceError
from ..continuous.corrections import PolicyModel
from ..continuous.dynamics import Dynamics
from ..continuous.mlp import MLP
from ..continuous.policy_network import PolicyNetwork
from ..continuous.tilt import Tilt
from ..evaluate import MODEL, Blend, evaluate
from ..experiments.reference import ceiling_td, ground_truth
from ..experiments.trials import Rows
from ..fitted_q import fitted_q
from ..function_policies import DensityPolicy, FunctionPolicy
from ..io.collect import collect
from ..monte_carlo import monte_carlo
from ..td import batch_td, importance_td, psec_td
from ..threads import one_thread
from .records import recorded
from .simulators import cartpole_simulator, pendulum_simulator
from .trained import trained_policy

Task = dict[str, Any]
GAMMA = 1.0
# The recorded networks were trained for a fixed number of steps, and not to convergence.
FIXED_BUDGET = {"steps": 500, "decay": 0.5}
LATER_POLICIES = ("fresh", "sharper")
COORDINATES = ["x0", "x1", "x2", "x3"]


@dataclass(frozen=True)
class Domain:
    env: str
    simulator: Callable[[], Dynamics]
    validation_share: float  # extra episodes for the policy network's early stopping


DOMAINS = {
    "cartpole": Domain("CartPole-v1", cartpole_simulator, 0.1),
    "pendulum": Domain("InvertedPendulum-v5", partial(pendulum_simulator, threads=1), 0.2),
}


def seed_of(*parts: Any) -> int:
    """A seed from a trial's name, so that no two studies share data."""
    return zlib.crc32("/".join(map(str, parts)).encode())


def true_values(domain: str, policy: str = "first") -> tuple[Array, Array]:
    """The recorded test states of a `trained_policy`, and their Monte Carlo values at γ = 1.

    Returns:
        The states, and their values.

    Example:
        >>> states, values = pl.true_values("cartpole")
        >>> states.shape, values.shape
        ((200, 4), (200,))
    """
    if not (isinstance(domain, str) and isinstance(policy, str)):
        raise ValueError(
            'true_values takes names, such as "cartpole" and "first". For a policy of your own, '
            "use ground_truth."
        )
    table = recorded("later-truth" if policy in LATER_POLICIES else "ground-truth")
    rows = table[(table["domain"] == domain) & (table["policy"] == policy)]
    if rows.empty:
        raise ValueError(f"No ground truth is recorded for {(domain, policy)}.")
    return rows[COORDINATES].to_numpy(), rows["value"].to_numpy()


def truth_trial(task: Task) -> Rows:
    domain, policy = DOMAINS[task["domain"]], trained_policy(task["domain"], task["policy"])
    names = {"domain": task["domain"], "policy": task["policy"]}
    seed = seed_of("truth", *names.values())
    pool = collect(domain.env, policy, 5 * task["states"], seed).states
    states = pool[np.random.default_rng(seed).choice(len(pool), task["states"], replace=False)]
    table = ground_truth(domain.simulator(), policy, states, GAMMA, task["rollouts"], seed + 1)
    table[COORDINATES] = states
    return [names | {str(k): v for k, v in row.items()} for row in table.to_dict("records")]


def _drawn(task: Task) -> tuple[Task, DensityPolicy, Batch, int]:
    """The columns that name a trial, and its policy, batch and seed."""
    policy = trained_policy(task["domain"], task["policy"])
    names = {key: task[key] for key in ("policy", "episodes", "trial")}
    seed = seed_of(task.get("batches", task["study"]), *names.values())
    batch = collect(DOMAINS[task["domain"]].env, policy, task["episodes"], seed)
    return ({"domain": task["domain"]} if "batches" in task else {}) | names, policy, batch, seed


def value_trial(task: Task) -> Rows:
    """One row per method. A fit that diverges has an infinite error; it is not dropped."""
    domain, rows = DOMAINS[task["domain"]], []
    states, truth = true_values(task["domain"], task["policy"])
    with one_thread():
        names, policy, batch, seed = _drawn(task)
        extra = max(1, round(domain.validation_share * task["episodes"]))
        validation = collect(domain.env, policy, extra, seed + 1)
        for label, method in task["methods"].items():
            row = names | {"method": label, "steps": len(batch)}
            shared = {"seed": seed, "device": task.get("device", "cpu")}
            try:
                estimate, facts = _fit(method, domain, batch, validation, policy, shared)
                row |= {"msve": float(np.mean((estimate.predict(states) - truth) ** 2))} | facts
            except DivergenceError:
                row["msve"] = np.inf
            rows.append(row)
    return rows


def evaluate_trial(task: Task) -> Rows:
    with one_thread():
        names, policy, batch, seed = _drawn(task)
    test = true_values(task["domain"], task["policy"])
    return [names | row for row in evaluated(batch, policy, GAMMA, seed, *test)]


def evaluated(
    batch: Batch, policy: FunctionPolicy, gamma: float, seed: int, states: Array, truth: Array
) -> Rows:
    """The errors of `evaluate`, and of the part of it that is `model_based` with the same seed."""
    start = time.process_time()
    try:
        blend = evaluate(batch, policy, gamma, seed).fitted.predict
    except ValueError:  # a refusal counts as an infinite error
        blend = Blend({}, {})
    assert isinstance(blend, Blend)
    facts = {"steps": len(batch), "seconds": time.process_time() - start}
    facts["model_share"] = blend.shares.get(MODEL, 0.0)
    methods = {"evaluate": blend if blend.parts else None, "Learned model": blend.parts.get(MODEL)}
    return [
        {"method": name, "msve": float(np.mean((fit(states) - truth) ** 2)) if fit else np.inf}
        | facts
        for name, fit in methods.items()
    ]


def _fit(
    method: Task,
    domain: Domain,
    batch: Batch,
    validation: Batch,
    policy: DensityPolicy,
    shared: Task,
) -> tuple[Any, dict[str, float]]:
    seed = shared["seed"]
    model = MLP(**(FIXED_BUDGET | method["value"] if "value" in method else {}), **shared)
    match method["estimator"]:
        case "monte_carlo":
            return monte_carlo(batch, GAMMA, model=model), {}
        case "td":
            return batch_td(batch, GAMMA, model=model), {}
        case "additive":
            return psec_td(batch, policy, GAMMA, model=model, seed=seed), {}
        case "fitted_q":
            return fitted_q(batch, policy, GAMMA, model, seed=seed), {}
        case "ceiling":
            return ceiling_td(batch, policy, domain.simulator(), GAMMA, model, seed), {}
    fitter: PolicyModel = (
        Tilt(**method["tilt"], seed=seed)
        if "tilt" in method
        else PolicyNetwork(**method["network"], validation=validation, **shared)
    )
    fitted = fitter.fit(batch, policy)
    # How much likelier the fit makes the actions than the true policy does, per step.
    gains = {
        name: float(np.mean(fitted.log_density(*rows) - policy.log_density(*rows)))
        for name, part in (("batch_gain", batch), ("validation_gain", validation))
        for rows in [(part.states, part.actions)]
    }
    # The paper's PSEC is importance sampling against the fitted policy.
    return importance_td(batch, policy, fitted, GAMMA, model=model), gains
