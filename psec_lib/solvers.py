"""Two ways to solve A w = b: directly, or by presenting the batch again and again."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from .checks import Array, DivergenceError, FixedPointError, check_count, check_positive
from .equations import Equations
from .linalg import SINGULAR, Solve, dense, inverted, stored
from .sparse_solve import krylov, sparse_solver, takes_steps

MAX_DENSE = 2000
MAX_DENSE_TRACES = 64  # with traces, each column of the matrix takes a pass over the steps
HISTORY_LENGTH = 10_000


@dataclass(frozen=True)
class System:
    """The linear system A w = b of a tabular or linear estimate.

    One presentation of the batch adds α (b - A w) to the weights. For a table, w holds the
    values of `estimate.states`. For SARSA, those of any states that stand in for a missing next
    action follow them.

    Example:
        >>> batch = pl.Batch([0, 0, 0], [0, 0, 1], [30, 30, 60], [1, 1, 2], [True] * 3)
        >>> system = pl.batch_td(batch, gamma=1.0).system
        >>> system.matrix, system.vector
        (array([[3.]]), array([120.]))
    """

    _matrix: Any
    #: The vector b.
    vector: Array
    _rank: int | None = None  # with features, how many directions change some prediction

    @property
    def matrix(self) -> Array:
        """The matrix A as a dense array, for up to 2,000 unknowns."""
        if (size := len(self.vector)) > MAX_DENSE and not isinstance(self._matrix, np.ndarray):
            raise ValueError(
                f"This needs a dense matrix: {size} unknowns is over the limit of {MAX_DENSE}."
            )
        return dense(self._matrix)

    def eigenvalues(self) -> Array:
        """The eigenvalues of A, less the zeros of directions that change no prediction."""
        values = np.linalg.eigvals(self.matrix)
        return values[np.argsort(-np.abs(values))[: self._rank]]

    def step_size_limit(self) -> float:
        """Repeated presentation converges from every start exactly when α is below this.

        It is the least of 2 Re μ / abs(μ)² over the eigenvalues μ, or 0 if no step size works.
        """
        return _limit(self.eigenvalues())

    def __reduce__(self) -> tuple[Any, ...]:
        return System, (stored(self._matrix), self.vector, self._rank)


def table_solver(
    equations: Equations, lam: float, transposed: bool = False, columns: int = 1
) -> Solve:
    """The function that takes b to the solution of a table's A w = b, for so many `columns`."""
    matrix, one_step, visits = equations.matrix, equations.one_step, equations.visits
    if transposed:
        matrix, one_step = matrix.T, one_step.T
    if sparse.issparse(matrix):
        return sparse_solver(matrix)
    if isinstance(matrix, np.ndarray) or len(visits) <= max(MAX_DENSE_TRACES, 10 * columns):
        scale = np.outer(visits, visits) ** -0.5
        return partial(np.matmul, scale * inverted(scale * dense(matrix)))

    # In expectation the inverse of TD(λ)'s matrix is this blend of Monte Carlo's and TD(0)'s.
    solve_one_step = sparse_solver(one_step)
    operator = partial(LinearOperator, matrix.shape, dtype=float)
    blend = operator(lambda rhs: lam * rhs + (1 - lam) * solve_one_step(rhs * visits))
    scaled = operator(lambda values: matrix @ values / visits)

    # With few visits the expectation is a poor guide, and a pass over the steps is cheap.
    unaided = visits.mean() < 20 and takes_steps(solve_one_step)

    def solve_large(rhs: Array) -> Array:
        for guide in (None, blend) if unaided else (blend,):
            if (solution := krylov(scaled, rhs / visits, rough_inverse=guide)) is not None:
                return solution
        raise FixedPointError(SINGULAR)

    return partial(np.apply_along_axis, solve_large, 0)


@dataclass(frozen=True)
class Iteration:
    """The paper's Algorithm 1: from zero, add α times the batch's summed update until it is tiny.

    Pass it as ``solver=``. The estimate's `history` then holds the weights at the start and
    after each of the first 10,000 presentations. It takes up to 2,000 weights.

    Args:
        step_size: α. If None, the step size with the fastest asymptotic convergence.
        tolerance: Stop when the largest entry of the summed update has shrunk by this factor.
            Testing the update before it is multiplied by α means a tiny α cannot stop early.
        max_presentations: Give up after this many.

    Raises:
        DivergenceError: If the step size is too large, if no step size converges, or if
            `max_presentations` is not enough.

    Example:
        >>> batch = pl.Batch([0, 0, 0], [0, 0, 1], [30, 30, 60], [1, 1, 2], [True] * 3)
        >>> pl.batch_td(batch, gamma=1.0, solver=pl.Iteration(0.1)).history[:3, 0]
        array([ 0. , 12. , 20.4])
    """

    step_size: float | None = None
    tolerance: float = 1e-12
    max_presentations: int = 1_000_000

    def run(self, system: System) -> tuple[Array, Array]:
        """The weights that the iteration reaches on a system, and their history."""
        check_positive("tolerance", self.tolerance)
        check_count("max_presentations", self.max_presentations)
        step = self._safe_step(system.eigenvalues())
        matrix, weights = system.matrix, np.zeros(len(system.vector))
        history, goal = [weights], self.tolerance * np.abs(system.vector).max()
        for _ in range(self.max_presentations + 1):
            update = system.vector - matrix @ weights
            if np.abs(update).max() <= goal:
                return weights, np.array(history)
            weights = weights + step * update
            if len(history) <= HISTORY_LENGTH:
                history.append(weights)
        raise self._too_slow(step)

    def _safe_step(self, eigenvalues: Array) -> float:
        if not (limit := _limit(eigenvalues)):
            raise DivergenceError(
                "The iteration diverges for every step size: its matrix has the eigenvalue "
                f"{eigenvalues[np.argmin(eigenvalues.real)]:.4g}. Use weighting='visitation', "
                "or the direct solver."
            )
        if self.step_size is None:
            # Staying 2% inside the limit costs little and stops rounding errors from ringing.
            candidates = limit * np.linspace(0.01, 0.98, 98)
        else:
            check_positive("step_size", self.step_size)
            if self.step_size >= limit:
                raise DivergenceError(
                    f"The iteration diverges: step_size {self.step_size:g} is not below this "
                    f"batch's limit of {limit:.6g}. Lower it, or leave it out."
                )
            candidates = np.array([self.step_size])
        contraction = np.abs(1 - candidates[:, None] * eigenvalues).max(axis=1)
        step = float(candidates[np.argmin(contraction)])
        if contraction.min() ** (4 * self.max_presentations) > self.tolerance:
            raise self._too_slow(step)
        return step

    def _too_slow(self, step: float) -> DivergenceError:
        return DivergenceError(
            f"With step size {step:g} the iteration does not converge in "
            f"{self.max_presentations:,} presentations. Use the direct solver, or raise "
            "max_presentations or tolerance."
        )


def _limit(eigenvalues: Array) -> float:
    return max(0.0, float(np.min(2 * eigenvalues.real / np.abs(eigenvalues) ** 2)))


def solved(system: System, direct: Array, solver: Iteration | None) -> tuple[Array, Array | None]:
    """The weights, and their history if the caller asked to iterate to the `direct` solution."""
    if solver is not None and not isinstance(solver, Iteration):
        raise ValueError(f"solver must be None or an Iteration, not {solver!r}.")
    if not np.isfinite(direct).all():
        raise FixedPointError(SINGULAR)
    return (direct, None) if solver is None else solver.run(system)
