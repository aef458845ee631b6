"""Monte Carlo: average the returns that were actually observed."""

from dataclasses import replace

import numpy as np

from .batch import Batch, check_batch
from .checks import Array, check_fraction
from .estimate import Estimate, Fit, estimate_of, noting
from .fixed_point import fixed_point
from .labels import Lookup, id_range
from .linalg import discounted_sums
from .models import Model, as_model
from .steps import Steps
from .tally import in_order
from .uncertainty import Deferred, finished_return_errors, mean_return_errors
from .usable import estimable, usable

NEGLIGIBLE = 1e-3  # a discount this small ends a return, if there is no value to end it with


def returns(batch: Batch, gamma: float) -> Array:
    """The discounted return from each step, G_t = R_t + γ G_t+1.

    Returns:
        One number per step; NaN throughout a truncated episode.

    Example:
        >>> batch = pl.Batch(["A", "B"], [0, 0], [1, 4], ["B", None], [False, True])
        >>> pl.returns(batch, gamma=0.5)
        array([3., 4.])
    """
    sums = _rewards_to_go(batch, gamma)
    if (cut := batch.truncated[batch.ends]).any():
        sums[np.repeat(cut, batch.lengths)] = np.nan
    return sums


def monte_carlo(
    batch: Batch, gamma: float, first_visit: bool = True, model: Model | None = None
) -> Estimate:
    """Estimate each state's value by the mean of the returns that followed it.

    Leaving out truncated episodes would keep only the ones that ended quickly. So a return that
    is cut after k rewards is finished with the estimate itself::

        V(s) = the mean over visits to s of  R_t + ... + γ^(k-1) R_t+k-1 + γ^k V(S_t+k)

    where V is 0 after termination. If the last state has no estimate, the return is used only if
    γ^k is below 0.001. Otherwise it is left out, and the values that rest on it have an infinite
    standard error.

    Args:
        batch: The data.
        gamma: The discount factor.
        first_visit: Use only each episode's first visit to a state, or else every visit.
        model: None for a table; with a `Linear` or `MLP` the returns are fitted by least squares.

    Returns:
        An `Estimate` of the values of whichever policy collected the batch.

    Example:
        >>> batch = pl.Batch(["A", "A"], [0, 0], [1, 1], ["A", None], [False, True])
        >>> [pl.monte_carlo(batch, 1.0, first_visit=first).predict("A") for first in (True, False)]
        [2.0, 1.5]
    """
    if not isinstance(first_visit, bool | np.bool_):
        raise ValueError("first_visit must be True or False. To give a model, write model=...")
    model, path, outcome = as_model(model, batch), in_order(batch), _rewards_to_go(batch, gamma)
    name = "First-visit Monte Carlo" if first_visit else "Every-visit Monte Carlo"
    used = _first_visits(path) if first_visit and batch.discrete else slice(None)

    if model.tabular and path.complete:
        state = path.state[used]
        count = np.bincount(state, minlength=path.size)
        table = Lookup(path.states, np.bincount(state, outcome[used], path.size) / count)
        errors = Deferred(mean_return_errors, table, path, outcome, used)
        fit = Fit(table, table.values, stderr=errors)
        return noting(estimate_of(name, batch, path, fit, count), left_out=0)

    # Each visit is one long step to the end of its episode, with the discount in `survival`.
    last = np.repeat(batch.ends, batch.lengths)
    discount = batch.truncated[last] * float(gamma) ** (last + 1 - np.arange(len(path)))
    every = replace(path, reward=outcome, successor=path.successor[last], survival=discount)
    visits = every.select(used)
    if (faint := (visits.survival < NEGLIGIBLE)).any():
        ended = _ended(visits, faint)
        known = estimable(ended, model, ended.count > 0)
        visits = _ended(visits, (visits.survival == 0) | (faint & ~known[visits.successor]))
    steps = usable(visits, model)
    estimate = noting(
        fixed_point(name, batch, steps, 1.0, 0.0, model), left_out=len(visits) - len(steps)
    )
    if model.tabular and len(steps):
        errors = Deferred(finished_return_errors, estimate.fitted.predict, steps)
        return replace(estimate, fitted=estimate.fitted._replace(stderr=errors))
    return estimate


def _rewards_to_go(batch: Batch, gamma: float) -> Array:
    check_batch(batch)
    check_fraction("gamma", gamma)
    decay = np.full(len(batch), float(gamma))
    decay[batch.ends] = 0.0
    return discounted_sums(batch.rewards, decay)


def _first_visits(path: Steps) -> Array:
    assert path.episode is not None
    key = path.episode * path.size + path.state
    if size := id_range(key):
        earliest = np.full(size, len(key))
        np.minimum.at(earliest, key, np.arange(len(key)))
    else:
        earliest = np.unique(key, return_index=True)[1]
    first = np.zeros(len(key) + 1, dtype=bool)
    first[earliest] = True
    return np.flatnonzero(first[:-1])


def _ended(steps: Steps, rows: Array) -> Steps:
    successor = np.where(rows, steps.state, steps.successor)
    return replace(steps, successor=successor, survival=steps.survival * ~rows)
