"""Start, feed and finish the online methods' loops, at a small and constant cost per step."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from .batch import Batch
from .checks import Array, DivergenceError, check_fraction, shown
from .estimate import Estimate, Fit, estimate_of
from .labels import Lookup
from .steps import Steps
from .tally import in_order

StepSize = float | str


def starting(batch: Batch, gamma: float, initial: Any) -> tuple[Steps, list[float]]:
    """The steps in order, and a first value for each of their states."""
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


def moves(path: Steps, gamma: float) -> tuple[Array, ...]:
    return path.state, path.successor, float(gamma) * path.survival, path.reward


def finished(name: str, batch: Batch, path: Steps, values: list[float], start: Array) -> Estimate:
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
    return estimate_of(name, batch, path, fit, visits)


def rows_of(*columns: Array) -> Iterator[Any]:
    """A memoryview yields plain Python numbers, several times faster than an array does."""
    return zip(*(np.ascontiguousarray(column).data for column in columns), strict=True)


def step_sizes(cell: Array, step_size: StepSize) -> Array:
    """α for each row. "1/visits" counts the rows so far in the same cell."""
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


def run_traces(rows: Iterator[Any], values: list[float], decay: float, offline: bool) -> None:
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
