"""Online methods: one pass over the batch in time order, updating after every step.

They start from initial values and bootstrap from them by definition. A state that no step
starts from is still NaN in the result.
"""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from .batch import Batch
from .checks import Array, DivergenceError, check_count, check_fraction, shown
from .estimate import Estimate, Fit, Lookup, estimate_of
from .linalg import discounted_sums
from .policies import Policy
from .steps import Steps
from .tally import in_order

StepSize = float | str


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
    path, values = _start(batch, gamma, initial)
    start, rates = np.array(values), _rates(path.state, step_size)
    rows = _rows(*_moves(path, gamma), rates, path.continues)
    if gamma * lam == 0 and not offline:
        for state, successor, discount, reward, rate, _ in rows:
            values[state] += rate * (reward + discount * values[successor] - values[state])
    else:
        _run_traces(rows, values, gamma * lam, offline)
    return _finish(f"Online TD({lam:g})", batch, path, values, start)


def _run_traces(rows: Iterator[Any], values: list[float], decay: float, offline: bool) -> None:
    """TD(λ) at constant cost per step.

    Every trace fades by the same factor, so a state's pending update is its trace times a
    running sum of errors that all states share. It is paid only when the state is next read.
    """
    # state -> (its trace over `fade`, its step size, the running sum when it was last paid)
    eligible: dict[int, tuple[float, float, float]] = {}
    fade, total = 1.0, 0.0
    read: dict[int, float] | None = {} if offline else None
    for state, successor, discount, reward, rate, continues in rows:
        here, ahead, trace = values[state], values[successor], 1 / fade
        if successor in eligible:
            weight, step, paid = eligible[successor]
            ahead += weight * step * (total - paid)
        if state in eligible:
            weight, step, paid = eligible[state]
            values[state] = here = here + weight * step * (total - paid)
            trace += weight
        if read is not None:
            here, ahead = read.setdefault(state, here), read.setdefault(successor, ahead)
        eligible[state] = trace, rate, total
        total += fade * (reward + discount * ahead - here)
        fade *= decay
        if fade < 1e-3 or not continues:  # rescale before the shared sum loses precision
            for visited, (trace, step, paid) in eligible.items():
                values[visited] += trace * step * (total - paid)
            kept = eligible.items() if continues else ()
            eligible = {s: (e[0] * fade, e[1], 0.0) for s, e in kept if e[0] * fade > 1e-18}
            fade, total = 1.0, 0.0
            if read and not continues:
                read.clear()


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
    path, values = _start(batch, gamma, initial)
    start, row = np.array(values), np.arange(len(path))
    last = np.minimum(row + min(n, len(path)) - 1, batch.ends[batch.episode])
    to_end = discounted_sums(path.reward, gamma * path.continues)
    discount = float(gamma) ** (last - row + 1)
    rewards = to_end - discount * (path.continues * np.roll(to_end, -1))[last]
    columns = (path.state, path.successor[last], discount * path.survival[last], rewards)
    rows = _rows(*columns, _rates(path.state, step_size))
    for state, ahead, weight, reward, rate in rows:
        values[state] += rate * (reward + weight * values[ahead] - values[state])
    return _finish(f"Online {n}-step TD", batch, path, values, start)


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
    path, values = _start(batch, gamma, initial)
    start, path = np.array(values), path.under(policy)
    assert path.pair is not None and path.pi is not None
    action_values: list[float | None] = [None] * (path.pair.max() + 1)
    tried = [0.0] * path.size
    extra = path.pair, path.pi, _rates(path.pair, step_size)
    for state, successor, discount, reward, pair, chance, rate in _rows(
        *_moves(path, gamma), *extra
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
    return _finish("Online PSEC", batch, path, values, start)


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
    path, listed = _start(batch, gamma, values)
    fixed = np.array(listed)
    errors = path.errors(lambda _: fixed, gamma)
    return fixed[path.state] + discounted_sums(errors, path.trace_decay(gamma, lam))


def _start(batch: Batch, gamma: float, initial: Any) -> tuple[Steps, list[float]]:
    path = in_order(batch)
    check_fraction("gamma", gamma)
    if not batch.discrete:
        raise ValueError("The online methods are tabular: states must be integers or labels.")
    if hasattr(initial, "keys") or np.ndim(initial):
        given = initial if hasattr(initial, "keys") else dict(enumerate(initial))
        labels = [tuple(s) if isinstance(s, list) else s for s in path.states.tolist()]
        values = [float(given.get(label, np.nan)) for label in labels]
    else:
        values = [float(initial)] * path.size
    if not (finite := np.isfinite(values)).all():
        raise ValueError(f"State {shown(path.states[np.argmin(finite)])} has no starting value.")
    return path, values


def _moves(path: Steps, gamma: float) -> tuple[Array, ...]:
    return path.state, path.successor, float(gamma) * path.survival, path.reward


def _rows(*columns: Array) -> Iterator[Any]:
    """A memoryview yields plain Python numbers, several times faster than an array does."""
    return zip(*(np.ascontiguousarray(column).data for column in columns), strict=True)


def _rates(cell: Array, step_size: StepSize) -> Array:
    if step_size != "1/visits":
        if not isinstance(step_size, Real) or not 0 < step_size <= 1:
            raise ValueError(
                f"step_size must be above 0 and at most 1, or '1/visits', not {step_size!r}."
            )
        return np.full(len(cell), float(step_size))
    order, counts = np.argsort(cell, kind="stable"), np.bincount(cell)
    visit = np.empty(len(cell))
    visit[order] = np.arange(1, len(cell) + 1) - np.repeat(np.cumsum(counts) - counts, counts)
    return 1 / visit


def _finish(name: str, batch: Batch, path: Steps, values: list[float], start: Array) -> Estimate:
    result = np.array(values)
    # No honest average of returns can pass the sum of every reward in the batch.
    bound = 10 * (np.abs(path.reward).sum() + np.abs(start).max())
    if not (sound := np.abs(result) <= bound).all():
        raise DivergenceError(
            f"The value of state {shown(path.states[np.argmin(sound)])} blew up. "
            "Lower step_size or lam."
        )
    visits = path.per_state(path.count if path.pi is None else path.pi > 0)
    known = visits > 0
    fit = Fit(Lookup(path.states[known], result[known]), result[known])
    return estimate_of(name, batch, path.states, visits, fit, untried=path.untried)
