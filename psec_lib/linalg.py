"""Numerical routines with no reinforcement learning in them."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph
from scipy.sparse import linalg as sparse_linalg

from .checks import Array, FixedPointError

Solve = Callable[[Array], Array]
MAX_SMALL = 300  # unknowns that are quickest to solve for, or to store, as a dense matrix

SINGULAR = (
    "The equations have no unique solution to working precision. Use gamma < 1, "
    "add episodes that terminate or, with features, set Linear(features, ridge=...)."
)


def discounted_sums(values: Array, decay: Array, backward: bool = True) -> Array:
    """Running sums along axis 0, where `decay[t]` links row t to row t + 1.

    Backward, `out[t] = values[t] + decay[t] * out[t + 1]`: returns. Forward,
    `out[t + 1] = values[t + 1] + decay[t] * out[t]`: eligibility traces. A decay of 0 ends an
    episode. Both are bidiagonal systems, which LAPACK solves in one compiled pass.
    """
    if not len(values):
        return np.zeros(values.shape)
    band = np.empty((len(decay), 2))  # the unit diagonal in column 0 is never read
    np.negative(decay, out=band[:, 1])
    sums, _ = lapack.dtbtrs(
        band.T, values.reshape(len(values), -1), uplo="L", trans="T" if backward else "N", diag="U"
    )
    return sums.reshape(values.shape)


def centred(values: Array, cell: Array) -> Array:
    """Each value less the mean of those in its cell."""
    return values - np.bincount(cell, values)[cell] / np.bincount(cell)[cell]


def one_hot(codes: Array, size: int, weights: Array | None = None) -> sparse.csr_array:
    """The matrix whose row t has a single entry, in column codes[t]."""
    entries = np.ones(len(codes)) if weights is None else weights
    return sparse.csr_array((entries, codes, np.arange(len(codes) + 1)), shape=(len(codes), size))


def stored(matrix: Any) -> Any:
    """A square matrix or operator without the steps that it was summed from, where that is cheap.

    An operator takes one pass over its steps for each column, so a large one is left as it is.
    """
    if sparse.issparse(matrix):
        return matrix.tocsr().tocoo()
    if isinstance(matrix, np.ndarray) or matrix.shape[0] > MAX_SMALL:
        return matrix
    return dense(matrix)


def dense(matrix: Any) -> Array:
    if sparse.issparse(matrix):
        return matrix.toarray()
    if isinstance(matrix, np.ndarray):
        return matrix
    return np.column_stack([matrix @ column for column in np.eye(matrix.shape[1])])


def reaches(sources: Array, destinations: Array, goals: Array) -> Array:
    """Which nodes have a path along the edges (source → destination) into the mask `goals`."""
    size = len(goals)
    first = np.flatnonzero(goals)
    # Search backwards from one extra node that stands for all the goals.
    rows = np.concatenate([destinations, np.full(len(first), size)], dtype=np.int32)
    columns = np.concatenate([sources, first], dtype=np.int32)
    graph = sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (size + 1, size + 1))
    found = np.zeros(size + 1, dtype=bool)
    found[csgraph.breadth_first_order(graph, size, return_predecessors=False)] = True
    return found[:size]


def on_cycle(sources: Array, destinations: Array, size: int) -> Array:
    """Which nodes can return to themselves."""
    graph = sparse.csr_array((np.ones(len(sources)), (sources, destinations)), shape=(size, size))
    _, component = csgraph.connected_components(graph, connection="strong")
    return (np.bincount(component)[component] > 1) | (graph.diagonal() > 0)


def right_singular(matrix: Array, weights: Array, scale: Array) -> tuple[Array, Array]:
    """The singular values and right singular vectors, with rows weighted and columns scaled.

    Going through the Gram matrix is faster, but loses half the digits, so it is used only where
    the columns are far from dependent.
    """
    squares, axes = np.linalg.eigh((matrix.T * weights) @ matrix / scale / scale[:, None])
    if not len(squares) or squares[0] > 1e-8 * squares[-1]:
        return np.sqrt(squares), axes
    root = np.linalg.qr(matrix * np.sqrt(weights)[:, None], mode="r")
    _, lengths, rows = np.linalg.svd(root / scale)
    return np.pad(lengths, (0, len(rows) - len(lengths))), rows.T


def inverted(matrix: Array) -> Array:
    """The inverse of a matrix whose terms are near 1, unless it is singular but for rounding."""
    # Not SciPy's LU: its threads wait for NumPy's, which takes longer than a small solve does.
    with suppress(np.linalg.LinAlgError):
        if np.linalg.norm(inverse := np.linalg.inv(matrix), 1) < 1e12:
            return inverse
    raise FixedPointError(SINGULAR)


def sparse_solver(matrix: sparse.coo_array) -> Solve:
    """A solver for a sparse matrix with a positive diagonal, chosen by its structure.

    Small or banded matrices are factorised. A large well-mixed chain would fill a factorisation
    in, but there Krylov methods need only a few dozen steps. Where they need more, a thin chain
    is factorised, and any other takes the steps that it needs.
    """
    size = matrix.shape[0]
    rows, columns = matrix.coords
    width = int(np.abs(rows - columns).max())
    if width <= 32 or size <= MAX_SMALL:
        height = 3 * width + 1
        position = columns.astype(np.intp) * height + 2 * width + rows - columns
        band = np.bincount(position, matrix.data, size * height).reshape(size, height).T
        factors, pivots, info = lapack.dgbtrf(band, width, width, overwrite_ab=True)
        if info:
            raise FixedPointError(SINGULAR)
        return lambda rhs: lapack.dgbtrs(factors, width, width, rhs, pivots)[0]

    compressed = matrix.tocsr()
    diagonal = compressed.diagonal()
    scaled = sparse.diags_array(1 / np.where(diagonal, diagonal, 1)) @ compressed

    @cache
    def factorised() -> Any:
        try:
            # A chain's matrix needs little pivoting, and this ordering then fills in the least.
            return sparse_linalg.splu(
                compressed.tocsc(), "MMD_AT_PLUS_A", 0.01, options={"SymmetricMode": True}
            )
        except RuntimeError as error:
            raise FixedPointError(SINGULAR) from error

    @cache
    def is_thin() -> bool:
        """Whether it can be cut in two through few states, as a plane can and a solid cannot."""
        place = np.argsort(csgraph.reverse_cuthill_mckee(compressed))
        rows, columns = compressed.tocoo().coords
        return bool(np.abs(place[rows] - place[columns]).max() <= 3 * size**0.5)

    def solve_column(rhs: Array) -> Array:
        untried = diagonal.all() and not factorised.cache_info().currsize
        if untried and (solution := krylov(scaled, rhs / diagonal, is_thin)) is not None:
            return solution
        return factorised().solve(rhs)

    def solve(rhs: Array) -> Array:
        many = rhs.size > size * max(size / 50, 1)
        return factorised().solve(rhs) if many else np.apply_along_axis(solve_column, 0, rhs)

    return solve


def krylov(matrix: Any, rhs: Array, give_up: Callable[[], bool] = lambda: False) -> Array | None:
    """Solve to rounding error by Krylov steps, for a matrix whose diagonal is near 1.

    It returns None if they stall, or if they start slowly and the caller would rather `give_up`.
    """
    # From zero, BiCGSTAB breaks down when the right side has few entries.
    jitter = 1e-3 * np.random.default_rng(0).standard_normal(len(rhs))
    methods = [
        partial(sparse_linalg.bicgstab, x0=jitter / len(rhs) ** 0.5, rtol=1e-13, maxiter=40),
        partial(sparse_linalg.bicgstab, rtol=1e-13, maxiter=3000),
        partial(sparse_linalg.gcrotmk, rtol=1e-7, maxiter=100),
    ]
    solution, residual = np.zeros(len(rhs)), rhs
    while (size := np.abs(residual).max()) > (
        goal := 1e-12 * (np.abs(rhs).max() + np.abs(solution).max())
    ):
        if not methods or (len(methods) < 3 and give_up()):
            return None
        with np.errstate(all="ignore"):
            better = solution + size * methods[0](matrix, residual / size, atol=goal / size)[0]
            remaining = rhs - matrix @ better
        if (share := np.abs(remaining).max() / size) < 1:
            solution, residual = better, remaining
        if not share < 1e-2:
            methods.pop(0)
    return solution
