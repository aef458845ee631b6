"""Keep a fitted value function in check: a ridge chosen from the batch, and limits."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..checks import Array, OfStates
from ..linalg import discounted_sums
from ..span import Projected
from ..steps import Steps

FOLDS, STRETCHES = 5, 20
CANDIDATES = 10.0 ** np.array([-np.inf, -9, -7, -6, -5, *np.arange(-4, 1.1, 0.5), 2, 4])
LAMBDA = 0.95  # whole returns are too noisy to choose by, and single steps favour flat values


def chosen_ridge(
    projected: Projected, steps: Steps, gamma: float, lam: float
) -> tuple[float, Array]:
    """The ridge whose values best predict λ-returns: on held-out steps, and on the batch itself.

    A λ-return less its state's value is a discounted sum of the TD errors that follow. Summing
    the corrected errors makes it the λ-return of the policy being evaluated. The folds are
    consecutive stretches of the batch, so that one long episode serves as well as many.
    It also returns each step's value, as fitted with that ridge and without that step's fold.
    """
    left, differences, rewards = (column[steps.state] for column in projected[1:])
    edges = np.unique(np.linspace(0, len(steps), FOLDS + 1, dtype=int))
    folds = list(map(slice, edges[:-1], edges[1:]))
    parts = [(left[rows].T @ differences[rows], left[rows].T @ rewards[rows]) for rows in folds]
    matrix, vector = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
    if lam:  # undo the traces, to get back each step's own error
        carried = steps.trace_decay(gamma, lam)
        rewards = rewards - carried * np.roll(rewards, -1)
        differences = differences - carried[:, None] * np.roll(differences, -1, axis=0)

    values = np.empty((len(steps), len(CANDIDATES)))

    def errors(rows: slice, matrix: Array, vector: Array) -> Array:
        weights = _solutions(matrix, vector, projected.span.penalty)
        values[rows] = left[rows] @ weights
        return rewards[rows, None] - differences[rows] @ weights

    decay, leak = return_decay(steps, gamma), steps.leak(gamma)
    with np.errstate(all="ignore"):
        fitted = errors(slice(None), matrix, vector)
        held_out = fitted.copy()
        for rows, (part_matrix, part_vector) in zip(folds, parts, strict=True):
            # At γ = 1, the steps outside a fold say nothing unless one of them terminates.
            if abs(leak.sum() - leak[rows].sum()) > 1e-9:
                held_out[rows] = errors(rows, matrix - part_matrix, vector - part_vector)
        losses = np.sum(discounted_sums(fitted, decay) ** 2, axis=0)
        held_out = discounted_sums(held_out, decay)
        losses = np.maximum(losses, np.sum(held_out**2, axis=0))
        best = _less_flat(int(np.argmin(np.nan_to_num(losses, nan=np.inf))), values, held_out)
    return float(CANDIDATES[best]), values[:, best]


def _less_flat(best: int, values: Array, errors: Array) -> int:
    """The best candidate, unless the held-out errors clearly point towards a weaker ridge.

    Squared errors include the noise of the values that they bootstrap from, so they favour flat
    values however large the batch is. But noise does not correlate with the gap between two
    candidates. Without bootstrapping, `gains` is just the fall in the errors' variance.
    """
    if not best or len(values) < 5 * STRETCHES:
        return best
    gaps = values[:, :best] - values[:, [best]]
    gains = (gaps - gaps.mean(axis=0)) * (errors[:, :best] + errors[:, [best]])
    parts = np.add.reduceat(gains, np.linspace(0, len(gains), STRETCHES, False, dtype=int))
    mean = parts.mean(axis=0)
    clear = mean > 4 * parts.std(axis=0, ddof=1) / np.sqrt(STRETCHES)
    return int(np.argmax(np.where(clear, mean, 0))) if clear.any() else best


@dataclass(frozen=True)
class Clipped:
    """Features can extrapolate to values that no sequence of the batch's rewards adds up to."""

    values: OfStates
    low: float
    high: float

    @classmethod
    def to_rewards(cls, values: OfStates, steps: Steps, gamma: float) -> "Clipped":
        # Half the rewards' range on each side allows for rewards that were not seen.
        low, high = steps.reward.min(), steps.reward.max()
        horizon, margin = np.inf if gamma == 1 else 1 / (1 - gamma), (high - low) / 2
        return cls(
            values,
            (low - margin) * horizon if low < 0 else 0.0,
            (high + margin) * horizon if high > 0 else 0.0,
        )

    def __call__(self, states: Array) -> Array:
        return np.clip(self.values(states), self.low, self.high)


def return_decay(steps: Steps, gamma: float, lam: float = LAMBDA) -> Array:
    """A trace's decay with ratios above 1 cut, as their products would drown the signal."""
    return gamma * lam * steps.continues * np.minimum(steps.weight, 1)


def _solutions(matrix: Array, vector: Array, penalty: Array) -> Array:
    """A column of weights for each candidate; NaN where the system is singular."""
    weights = np.full((len(vector), len(CANDIDATES)), np.nan)
    for column, ridge in enumerate(CANDIDATES):
        with suppress(np.linalg.LinAlgError):
            weights[:, column] = np.linalg.solve(matrix + np.diag(ridge * penalty), vector)
    return weights
