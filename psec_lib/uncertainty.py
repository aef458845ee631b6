"""Standard errors by the sandwich formula.

An estimate solves "the summed errors are zero", and that sum has one term from each independent
unit of data. With C the covariance of the sum, that of the weights is A⁻¹ C A⁻ᵀ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from .batch import Batch
from .checks import Array, OfStates
from .equations import Equations, credit, td_equations
from .labels import Lookup
from .linalg import one_hot, reaches, stored
from .solvers import table_solver
from .span import LinearValues
from .steps import Steps
from .tally import unmerged

MAX_TABLE_WORK = 25_000_000


class Deferred:
    """Standard errors that are worked out when first asked for, or when pickled.

    Most fits are never asked. Once it is, what it was made from is let go.
    """

    def __init__(self, make: Callable[..., OfStates], *arguments: Any) -> None:
        self._make: Callable[[], OfStates] | None = partial(make, *arguments)
        self._errors: OfStates

    def _made(self) -> OfStates:
        if self._make is not None:
            self._errors, self._make = self._make(), None
        return self._errors

    def __call__(self, states: Array) -> Array:
        return self._made()(states)

    def __getstate__(self) -> dict[str, Any]:
        return {"_errors": self._made(), "_make": None}


def unbounded(states: Array) -> Array:
    return np.full(len(states), np.inf)


@dataclass(frozen=True)
class TableErrors:
    states: Array
    equations: Equations
    lam: float
    covariance: Any  # C, as a sparse matrix or an operator
    unknown: Array  # the states whose error the batch cannot bound

    def __call__(self, states: Array) -> Array:
        size = len(self.unknown)
        position = Lookup(self.states, np.arange(len(self.states)))(states).astype(int)
        wanted = np.unique(position[~self.unknown[position]])
        if len(wanted) * size > MAX_TABLE_WORK:
            raise ValueError(
                f"Each standard error needs its own solve. With {size:,} states, ask for at most "
                f"{MAX_TABLE_WORK // size:,} at a time, not {len(wanted):,}."
            )
        variance = np.full(size, np.inf)
        if len(wanted):
            solve = table_solver(self.equations, self.lam, transposed=True, columns=len(wanted))
            rows = self.equations.one_step.nnz if self.lam else size
            for part in np.array_split(
                wanted, min(1 + len(wanted) * rows // 4_000_000, len(wanted))
            ):
                influence = solve(one_hot(part, size).toarray().T)
                variance[part] = np.sum(influence * (self.covariance @ influence), axis=0)
        return np.sqrt(np.maximum(variance[position], 0))

    def __reduce__(self) -> tuple[Any, ...]:
        covariance = stored(self.covariance)
        return TableErrors, (self.states, self.equations, self.lam, covariance, self.unknown)


def table_errors(
    table: Lookup, equations: Equations, steps: Steps, gamma: float, lam: float
) -> TableErrors:
    """Each step is a unit: in a table, TD errors are uncorrelated given their states.

    With counted ratios the mix of actions is fixed, and only the spread within each
    (state, action) remains.
    """
    cell = steps.pair if steps.counted and steps.pair is not None else steps.state
    variance = noise_variance(steps, steps.errors(table, gamma), cell)
    unknown = upstream(steps, gamma, steps.uncertain | np.isnan(steps.per_state(variance)))
    variance = np.nan_to_num(variance)
    if lam:
        spread = credit(steps, steps.trace_decay(gamma, lam))
        covariance = spread @ aslinearoperator(sparse.diags_array(variance)) @ spread.T
    else:
        covariance = sparse.diags_array(steps.per_state(variance))
    return TableErrors(steps.states, equations, lam, covariance, unknown)


def noise_variance(steps: Steps, errors: Array, cell: Array) -> Array:
    """The variance of each row's error, from how the steps of its cell differ.

    A cell with a single step shows no spread, so it borrows that of the others. If there are no
    others, its variance is NaN.
    """
    ratio, sizes = steps.weight / steps.count, np.bincount(cell, steps.count)[cell]
    squares = steps.count * (errors / steps.count - np.bincount(cell, errors)[cell] / sizes) ** 2
    if steps.spread is not None:
        squares += ratio**2 * steps.spread
    freedom = np.sum(steps.count * ratio**2 * (sizes - 1) / sizes)
    borrowed = ratio**2 * (squares.sum() / freedom if freedom else np.nan)
    return np.where(sizes > 1, squares * sizes / np.maximum(sizes - 1, 1), borrowed)


def upstream(steps: Steps, gamma: float, marked: Array) -> Array:
    """The states whose value depends on that of a marked one."""
    moving = gamma * steps.survival * steps.weight > 0
    return reaches(steps.state[moving], steps.successor[moving], marked) if marked.any() else marked


@dataclass(frozen=True)
class LinearErrors:
    values: LinearValues
    root: Array  # the weights have covariance root @ rootᵀ

    def __call__(self, states: Array) -> Array:
        design, span = self.values.design(states), self.values.span
        bounded = span.contains(design) if span.blind.size else True
        return np.where(bounded, np.linalg.norm(design @ self.root, axis=1), np.inf)


def linear_errors(
    values: LinearValues, inverse: Array, ridge: float,
    steps: Steps, gamma: float, lam: float, batch: Batch,
) -> OfStates:  # fmt: skip
    """Each episode is a unit: where features miss the true values, TD errors are correlated."""
    if steps.uncertain.any():  # shared weights carry the doubt to every state
        return unbounded
    if steps.episode is None:
        steps = unmerged(steps, batch)
    if steps.counted and not lam:
        steps = steps.averaged(values, gamma)
    errors, decay, span = steps.errors(values, gamma), steps.trace_decay(gamma, lam), values.span
    scores = by_episode(steps, errors) @ credit(steps, decay).T
    if steps.noise is not None:
        # Counted ratios share each step's noise among all the visits to its state.
        share = one_hot(steps.state, steps.size, 1 / np.bincount(steps.state)[steps.state])
        mean_trace = aslinearoperator(share) @ aslinearoperator(steps.by_state)
        scores += by_episode(steps, steps.noise) @ mean_trace @ credit(steps, decay).T
    if (episodes := scores.shape[0]) < 2:
        return unbounded
    terms = scores @ (values.design(steps.states) @ span.basis)
    # A ridge pulls the weights off the fixed point, and hides the directions with little data.
    pull, hidden = terms.sum(axis=0), np.sqrt(ridge * span.penalty * np.mean(errors**2))
    terms = (terms - pull / episodes) * np.sqrt(episodes / (episodes - 1))
    root = np.linalg.qr(np.vstack([terms, pull, np.diag(hidden)]) @ inverse.T, mode="r")
    return LinearErrors(values, span.basis @ np.transpose(root))


def by_episode(steps: Steps, errors: Array) -> LinearOperator:
    """The map from a number on each step to each episode's sum of error times that number."""
    assert steps.episode is not None
    _, episode = np.unique(steps.episode, return_inverse=True)
    return aslinearoperator(one_hot(episode, episode[-1] + 1, errors).T)


def _scores(steps: Steps, errors: Array) -> tuple[sparse.csc_array, Array]:
    """Each episode's summed error in each state, and the states seen in only one episode.

    An episode is the unit, since the returns within one share their rewards.
    """
    where = steps.episode, steps.state
    episodes = np.diff(sparse.csc_array((steps.count, where)).indptr)
    unbiased = np.sqrt(episodes / np.maximum(episodes - 1, 1))
    return sparse.csc_array((errors * unbiased[steps.state], where)), episodes < 2


def mean_return_errors(table: Lookup, path: Steps, outcome: Array, used: Array) -> OfStates:
    """For Monte Carlo on complete episodes, where each value is a plain mean."""
    steps = path.select(used)
    scores, alone = _scores(steps, outcome[used] - table.values[steps.state])
    spread = np.sqrt(scores.power(2).sum(axis=0)) / steps.visits
    return Lookup(table.states, np.where(alone, np.inf, spread))


def finished_return_errors(table: OfStates, steps: Steps) -> OfStates:
    """For Monte Carlo whose cut returns are finished with its own values."""
    steps = steps.compact()
    scores, alone = _scores(steps, steps.errors(table, 1.0))
    covariance = aslinearoperator(scores.T) @ aslinearoperator(scores)
    unknown = upstream(steps, 1.0, steps.uncertain | alone)
    return TableErrors(steps.states, td_equations(steps, 1.0), 0.0, covariance, unknown)
