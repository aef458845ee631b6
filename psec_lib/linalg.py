"""Numerical routines with no reinforcement learning in them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph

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
