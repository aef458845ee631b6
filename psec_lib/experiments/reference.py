"""What a simulator can tell us and a batch cannot: true values, and the ceiling."""

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ..batch import Batch
from ..checks import Array, Seed, check_count, check_fraction, generator
from ..continuous.additive import mean_minus_taken, with_predictions
from ..continuous.dynamics import CONTRACT, Dynamics, stepped
from ..estimate import Estimate
from ..fixed_point import fixed_point
from ..function_policies import FunctionPolicy, for_steps, function_policy
from ..io.collect import ENDLESS
from ..models import Model, as_model
from ..tally import in_order
from ..usable import usable

ROLLOUTS_AT_ONCE = 8192
CEILING_ACTIONS = 16
PROBE_STATES, PROBE_STEPS = 64, 1000


# Idle BLAS threads spin, and would take the cores that the simulator needs.
@threadpool_limits.wrap(1)
def ground_truth(
    simulator: Dynamics,
    policy: FunctionPolicy,
    states: Array,
    gamma: float,
    rollouts: int,
    seed: Seed,
) -> pd.DataFrame:
    """Monte Carlo values of given states.

    Args:
        simulator: A function from n states and n actions to (next states, rewards, survival), as
            `cartpole_simulator()` is. Survival is the chance that the episode goes on: 1 or True,
            and 0 or False at termination. It is the opposite of Gymnasium's `terminated`.
        policy: The policy to follow.
        states: An (n, k) array of states to start from.
        gamma: The discount factor.
        rollouts: The number of episodes run from each state, at least 2.
        seed: Fixes the actions and the endings, but not any noise that the simulator draws itself.

    Returns:
        A table with each state's `value` and its `stderr`.

    Example:
        >>> def countdown(states, actions):
        ...     return states - 1, np.ones(len(states)), states[:, 0] > 1
        >>> coin = pl.SoftmaxPolicy(lambda states: np.zeros((len(states), 2)))
        >>> pl.ground_truth(countdown, coin, [[5.0]], gamma=1.0, rollouts=10, seed=0)
           value  stderr
        0    5.0     0.0
    """
    check_fraction("gamma", gamma)
    check_count("rollouts - 1", rollouts - 1)
    states = np.asarray(states, dtype=float)
    policy = function_policy(policy, states)
    _check_not_inverted(simulator, policy, states)
    rng, totals = generator(seed), np.zeros(len(states) * rollouts)
    for first in range(0, len(totals), ROLLOUTS_AT_ONCE):
        running = np.arange(first, min(first + ROLLOUTS_AT_ONCE, len(totals)))
        current, time = states[running // rollouts], 0
        while len(running) and gamma**time > 1e-12:
            if time == ENDLESS:
                raise ValueError(
                    f"A rollout has run {ENDLESS:,} steps without ending: lower gamma. {CONTRACT}"
                )
            following, rewards, survival = stepped(simulator, current, policy.sample(current, rng))
            totals[running] += gamma**time * rewards
            alive = survival if survival.dtype == bool else rng.random(len(running)) < survival
            current, running, time = following.compress(alive, axis=0), running[alive], time + 1
    outcomes = totals.reshape(len(states), rollouts)
    stderr = outcomes.std(axis=1, ddof=1) / np.sqrt(rollouts)
    return pd.DataFrame({"value": outcomes.mean(axis=1), "stderr": stderr})


def _check_not_inverted(simulator: Dynamics, policy: FunctionPolicy, states: Array) -> None:
    """With `terminated` for survival, episodes seem to end at once and then come back to life."""
    rng = np.random.default_rng(0)
    current = np.repeat(states[np.linspace(0, len(states) - 1, 8, dtype=int)], PROBE_STATES, axis=0)
    current, _, survival = stepped(simulator, current, policy.sample(current, rng))
    doomed = ~survival.reshape(-1, PROBE_STATES).any(axis=1)
    if doomed.mean() <= 0.5:
        return
    current = current[::PROBE_STATES][doomed]
    revived = np.zeros(len(current), dtype=bool)
    for _ in range(PROBE_STEPS):
        try:
            with np.errstate(all="ignore"):
                current, _, survival = stepped(simulator, current, policy.sample(current, rng))
        except (ValueError, LookupError):  # a simulator need not work past the end of an episode
            return
        revived |= survival > 0
        if revived.mean() > 0.5:
            raise ValueError(f"The episodes end at once, and later go on again. {CONTRACT}")


def ceiling_td(
    batch: Batch,
    policy: FunctionPolicy,
    simulator: Dynamics,
    gamma: float,
    model: Model | None,
    seed: Seed = 0,
) -> Estimate:
    """Batch TD(0) with each target averaged over the policy's actions by the true simulator.

    It is the additive correction with the true dynamics, and a reference line, not an estimator.
    It uses the batch's states and none of its luck in actions, so it shows what removing policy
    sampling error can be worth to one-step TD. A Gaussian policy is averaged over 16 stratified
    actions. The simulator is as for `ground_truth`.

    Returns:
        An `Estimate`.

    Example:
        >>> def thirty_or_sixty(states, actions):
        ...     return states, 30.0 + 30 * actions, np.zeros(len(states))
        >>> coin = pl.SoftmaxPolicy(lambda states: np.zeros((len(states), 2)))
        >>> batch = pl.Batch([0, 0, 0], [0, 0, 1], [30, 30, 60], [0, 0, 0], [True] * 3)
        >>> pl.ceiling_td(batch, coin, thirty_or_sixty, 1.0, model=None).predict(0)
        45.0
    """
    model, steps = as_model(model, batch), in_order(batch)
    policy = for_steps(policy, batch.states, batch.actions)
    survival = stepped(simulator, batch.states, batch.actions)[2]
    if np.mean(np.abs(survival - (1.0 - batch.terminated))) > 0.75:
        raise ValueError(f"The simulator ends the episodes that the batch continues. {CONTRACT}")
    # The simulator repeats the taken action's outcome, so only the mean is left.
    actions, weights = mean_minus_taken(policy, batch.states, batch.actions, seed, CEILING_ACTIONS)
    steps = with_predictions(steps, simulator, actions, weights, np.ones(len(steps)), model)
    return fixed_point("Ceiling TD(0)", batch, usable(steps, model), gamma, 0.0, model)
