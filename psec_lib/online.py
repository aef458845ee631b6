"""Online methods: one pass over the batch in time order, updating after every step.

They start from initial values and bootstrap from them by definition. A state that no step
starts from is still NaN in the result.
"""

from typing import Any

import numpy as np

from .batch import Batch
from .checks import Array, check_count, check_fraction
from .estimate import Estimate
from .linalg import discounted_sums
from .policies import Policy
from .stepping import StepSize, finished, moves, rows_of, run_traces, starting, step_sizes


def online_td(
    batch: Batch,
    gamma: float,
    lam: float = 0.0,
    step_size: StepSize = 0.1,
    *,
    initial: Any = 0.0,
    offline: bool = False,
) -> Estimate:
    """Tabular TD(λ) with accumulating traces, which are cleared when an episode ends.

    After each step, in every state s::

        z(s) = γλ z(s) + [S_t = s]
        V(s) += α (R_t + γ V(S_t+1) - V(S_t)) z(s)

    Args:
        batch: The data, with discrete states.
        gamma: The discount factor.
        lam: The trace decay λ; 0 gives TD(0).
        step_size: A constant α, or "1/visits": one over the visits so far to the state updated.
        initial: The starting values: a number, an array indexed by state, or a mapping.
        offline: Hold the values fixed during each episode and apply its updates at the end.

    Raises:
        DivergenceError: If the step size is so large that the values blow up.

    Returns:
        An `Estimate`, without standard errors.

    Example:
        >>> batch = pl.Batch(["A", "B"], [0, 0], [0, 1], ["B", None], [False, True])
        >>> pl.online_td(batch, gamma=0.9, lam=1.0, step_size=0.1).predict(["A", "B"])
        array([0.09, 0.1 ])
    """
    check_fraction("lam", lam)
    path, values = starting(batch, gamma, initial)
    start, rates = np.array(values), step_sizes(path.state, step_size)
    rows = rows_of(*moves(path, gamma), rates, path.continues)
    if gamma * lam == 0 and not offline:
        for state, successor, discount, reward, rate, _ in rows:
            values[state] += rate * (reward + discount * values[successor] - values[state])
    else:
        run_traces(rows, values, gamma * lam, offline)
    return finished(f"Online TD({lam:g})", batch, path, values, start)


def n_step_td(
    batch: Batch, gamma: float, n: int, step_size: StepSize = 0.1, *, initial: Any = 0.0
) -> Estimate:
    """Tabular n-step TD: move each value towards n rewards plus the value n steps on.

    Near the end of an episode the return uses the steps that remain, and bootstraps from the last
    state only if the episode was truncated. The other arguments are as for `online_td`.

    The target is::

        R_t + ... + γ^(n-1) R_t+n-1 + γ^n V(S_t+n)

    Returns:
        An `Estimate`, without standard errors.

    Example:
        >>> batch = pl.Batch(["A", "B"], [0, 0], [0, 1], ["B", None], [False, True])
        >>> pl.n_step_td(batch, gamma=0.9, n=2, step_size=1.0).predict(["A", "B"])
        array([0.9, 1. ])
    """
    check_count("n", n)
    path, values = starting(batch, gamma, initial)
    start, row = np.array(values), np.arange(len(path))
    last = np.minimum(row + min(n, len(path)) - 1, batch.ends[batch.episode])
    to_end = discounted_sums(path.reward, gamma * path.continues)
    discount = float(gamma) ** (last - row + 1)
    rewards = to_end - discount * (path.continues * np.roll(to_end, -1))[last]
    columns = (path.state, path.successor[last], discount * path.survival[last], rewards)
    rows = rows_of(*columns, step_sizes(path.state, step_size))
    for state, ahead, weight, reward, rate in rows:
        values[state] += rate * (reward + weight * values[ahead] - values[state])
    return finished(f"Online {n}-step TD", batch, path, values, start)


def online_psec(
    batch: Batch, policy: Policy, gamma: float, step_size: StepSize, *, initial: Any = 0.0
) -> Estimate:
    """Online TD(0) without policy sampling error, at constant cost per step.

    It keeps a running mean q(s, a) of the TD targets of each action, and v(s) as their average
    under the policy, over the actions tried so far. Only one q changes at a step, so v follows by
    one addition. Each action is updated less often than its state and with less noise, so
    the step size should be larger than TD's: 1 is best where the dynamics are deterministic.
    "1/visits" counts the visits to (s, a). Other arguments are as for `online_td`.

    After each step::

        q(S_t, A_t) += α (R_t + γ V(S_t+1) - q(S_t, A_t))
        V(S_t) = Σ_a π(a | S_t) q(S_t, a) / Σ_a π(a | S_t)

    Returns:
        An `Estimate`, without standard errors.

    Example:
        >>> batch = pl.Batch([0, 0, 0], [0, 0, 1], [30, 30, 60], [1, 1, 2], [True] * 3)
        >>> pl.online_psec(batch, [[0.5, 0.5]], gamma=1.0, step_size="1/visits").predict(0)
        45.0
    """
    steps, values = starting(batch, gamma, initial)
    start, path = np.array(values), steps.under(policy)
    action_values: list[float | None] = [None] * (path.pair.max() + 1)
    tried = [0.0] * path.size
    extra = path.pair, path.pi, step_sizes(path.pair, step_size)
    for state, successor, discount, reward, pair, chance, rate in rows_of(
        *moves(path, gamma), *extra
    ):
        if not chance:
            continue
        if (old := action_values[pair]) is None:
            # Starting at the average leaves the average unchanged.
            old = values[state]
            tried[state] += chance
        change = rate * (reward + discount * values[successor] - old)
        action_values[pair] = old + change
        values[state] += chance / tried[state] * change
    return finished("Online PSEC", batch, path, values, start)


def lambda_returns(batch: Batch, values: Any, gamma: float, lam: float) -> Array:
    """The forward view: each step's λ-return under fixed `values` (as for `initial` above).

    With δ the TD errors of the rest of the episode::

        G_t^λ = V(S_t) + Σ_k (γλ)^k δ_t+k

    Returns:
        One number per step.

    Example:
        >>> batch = pl.Batch(["A", "B"], [0, 0], [0, 1], ["B", None], [False, True])
        >>> pl.lambda_returns(batch, {"A": 0, "B": 3}, gamma=1.0, lam=0.5)
        array([2., 1.])
    """
    check_fraction("lam", lam)
    path, listed = starting(batch, gamma, values)
    fixed = np.array(listed)
    errors = path.errors(lambda _: fixed, gamma)
    return fixed[path.state] + discounted_sums(errors, path.trace_decay(gamma, lam))
