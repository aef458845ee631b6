"""Solve a chain's sparse equations, by a method that suits its shape."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph
from scipy.sparse.linalg import bicgstab, gcrotmk, splu

from .checks import Array, FixedPointError
from .linalg import MAX_SMALL, SINGULAR, Solve

NARROW = 32  # a band or a loop of this many states adds little to a factorisation


def sparse_solver(matrix: sparse.coo_array) -> Solve:
    """A solver for a sparse matrix with a positive diagonal."""
    size, (rows, columns) = matrix.shape[0], matrix.coords
    width = int(np.abs(rows - columns).max())
    if width > NARROW and size > MAX_SMALL:
        return _Wide(matrix.tocsr())
    height = 3 * width + 1
    position = columns.astype(np.intp) * height + 2 * width + rows - columns
    band = np.bincount(position, matrix.data, size * height).reshape(size, height).T
    factors, pivots, info = lapack.dgbtrf(band, width, width, overwrite_ab=True)
    if info:
        raise FixedPointError(SINGULAR)
    return lambda rhs: lapack.dgbtrs(factors, width, width, rhs, pivots)[0]


def takes_steps(solve: Solve) -> bool:
    """Whether each use of a `sparse_solver` costs a whole run of Krylov steps."""
    return isinstance(solve, _Wide) and not solve.factorises()


class _Wide:
    """Krylov steps or a factorisation, for a matrix that is neither small nor banded.

    A well-mixed chain would fill a factorisation in, but there Krylov methods need only a few
    dozen steps. Where they need more, a one-way or thin chain is factorised, and any other takes
    the steps that it needs.
    """

    def __init__(self, matrix: sparse.csr_array) -> None:
        self.matrix, self.diagonal = matrix, matrix.diagonal()
        self.factors: Solve | None = None

    def __call__(self, rhs: Array) -> Array:
        size = len(self.diagonal)
        if self.factors is None and self.diagonal.all() and rhs.size <= size * max(size / 50, 1):
            return np.apply_along_axis(self._by_steps, 0, rhs)
        return self._by_factors(rhs)

    @cached_property
    def _scaled(self) -> sparse.csr_array:
        return sparse.diags_array(1 / self.diagonal) @ self.matrix

    def _by_steps(self, rhs: Array) -> Array:
        solution = None
        if self.factors is None:
            solution = krylov(self._scaled, rhs / self.diagonal, self.factorises)
        return self._by_factors(rhs) if solution is None else solution

    def factorises(self) -> bool:
        return self._downstream is not None or self._thin

    @cached_property
    def _downstream(self) -> Array | None:
        """An order in which the chain never goes back, except around small loops, if it has one."""
        _, loop = csgraph.connected_components(self.matrix, connection="strong")
        # SciPy numbers each component after those that it leads to. Only speed rests on that.
        return np.argsort(-loop) if np.bincount(loop).max() <= NARROW else None

    @cached_property
    def _thin(self) -> bool:
        """Whether it can be cut in two through few states, as a plane can and a solid cannot."""
        place = np.argsort(csgraph.reverse_cuthill_mckee(self.matrix))
        rows, columns = self.matrix.tocoo().coords
        return bool(np.abs(place[rows] - place[columns]).max() <= 3 * len(place) ** 0.5)

    def _by_factors(self, rhs: Array) -> Array:
        if self.factors is None:
            if (order := self._downstream) is None:
                self.factors = _factorised(self.matrix, "MMD_AT_PLUS_A")
            else:
                solve = _factorised(self.matrix[order][:, order], "NATURAL")
                place = np.argsort(order)
                self.factors = lambda rhs: solve(rhs[order])[place]
        return self.factors(rhs)


def _factorised(matrix: sparse.csr_array, ordering: str) -> Solve:
    try:
        # A chain's matrix needs little pivoting, which would spoil the ordering.
        return splu(matrix.tocsc(), ordering, 0.01, options={"SymmetricMode": True}).solve
    except RuntimeError as error:
        raise FixedPointError(SINGULAR) from error


def krylov(
    matrix: Any, rhs: Array, give_up: Callable[[], bool] = lambda: False, rough_inverse: Any = None
) -> Array | None:
    """Solve to rounding error by Krylov steps, for a matrix whose diagonal is near 1.

    It returns None if they stall, or if they start slowly and the caller would rather `give_up`.
    """
    steps = partial(_refined, matrix, give_up, rough_inverse)
    solution, sizes = steps(rhs), np.abs(rhs)
    # The rounding of a few huge entries could swamp the values that do not rest on them.
    if solution is not None and 2 * np.sum(sizes > 1e-5 * sizes.max()) < np.count_nonzero(sizes):
        correction = steps(rhs - matrix @ solution)
        return None if correction is None else solution + correction
    return solution


def _refined(
    matrix: Any, give_up: Callable[[], bool], rough_inverse: Any, rhs: Array
) -> Array | None:
    # From zero, BiCGSTAB breaks down when the right side has few entries.
    jitter = 1e-3 * np.random.default_rng(0).standard_normal(len(rhs)) / len(rhs) ** 0.5
    methods = [
        partial(bicgstab, x0=jitter, rtol=1e-13, maxiter=40),
        partial(bicgstab, rtol=1e-13, maxiter=3000),
        partial(gcrotmk, rtol=1e-7, maxiter=100),
    ]
    solution, residual, scale = np.zeros(len(rhs)), rhs, np.abs(rhs).max()
    while (size := np.abs(residual).max()) > (goal := 1e-12 * (scale + np.abs(solution).max())):
        if not methods or (len(methods) < 3 and give_up()):
            return None
        with np.errstate(all="ignore"):
            step = methods[0](matrix, residual / size, atol=goal / size, M=rough_inverse)[0]
            remaining = rhs - matrix @ (better := solution + size * step)
        if (share := np.abs(remaining).max() / size) < 1:
            solution, residual = better, remaining
        if not share < 1e-2:
            methods.pop(0)
    return solution
