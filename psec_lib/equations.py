"""The one linear system behind every batch estimator.

With V holding a value for each state, `vector - matrix @ V` is the sum of the weighted TD errors
credited to each state. A table makes it zero. A linear model makes it orthogonal to the features,
and a network orthogonal to its gradients.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from .checks import Array, FixedPointError, shown
from .labels import find
from .linalg import discounted_sums, one_hot, reaches, stored
from .steps import Steps


@dataclass(frozen=True)
class Equations:
    visits: Array  # total weight on each state's own value; 0 for a state that is only reached
    one_step: sparse.coo_array  # N - γ (weighted counts of the moves), which is N(I - γP̂)
    matrix: Any  # `one_step` itself when λ = 0, else an operator that is never stored in full
    vector: Array

    def __reduce__(self) -> tuple[Any, ...]:
        return Equations, (self.visits, stored(self.one_step), stored(self.matrix), self.vector)


def td_equations(steps: Steps, gamma: float, lam: float = 0.0) -> Equations:
    """Sum the weighted TD errors of each state. Values at predicted states are left out."""
    visits = steps.per_state(steps.own_weight)
    reward = steps.reward if steps.predicted is None else steps.reward + steps.predicted.reward
    vector = steps.per_state(steps.weight * reward)
    onward = gamma * steps.weight * steps.survival
    one_step = bellman_matrix(visits, steps.state, steps.successor, onward)
    if not lam:
        return Equations(visits, one_step, one_step, vector)

    # With traces, each step's error also reaches earlier states, through every weight on the way.
    one_step = stored(one_step)  # with its repeated entries summed, to save memory
    own = one_hot(steps.state, steps.size, steps.own_weight)
    differences = aslinearoperator(own - one_hot(steps.successor, steps.size, onward))
    del own, onward
    spread = credit(steps, steps.trace_decay(gamma, lam))
    return Equations(visits, one_step, spread @ differences, spread @ (steps.weight * reward))


def with_predictions_looked_up(equations: Equations, steps: Steps, gamma: float) -> Equations:
    """One-step equations with the predicted states too, which in a table are among its own."""
    assert steps.predicted is not None
    states, weight = steps.predicted.states, steps.predicted.weight
    state, onward = np.tile(steps.state, len(states)), (gamma * steps.weight * weight).ravel()
    successor = np.where(onward != 0, find(steps.states, np.concatenate(list(states))), state)
    extra = bellman_matrix(np.zeros(steps.size), state, successor, onward)
    matrix = (equations.one_step + extra).tocoo()
    return replace(equations, one_step=matrix, matrix=matrix)


def bellman_matrix(own: Array, state: Array, successor: Array, onward: Array) -> sparse.coo_array:
    """diag(own), less onward[i] at each (state[i], successor[i]). For a model, I - γP."""
    diagonal = np.arange(len(own))
    rows = np.concatenate([diagonal, state], dtype=np.int32, casting="same_kind")
    columns = np.concatenate([diagonal, successor], dtype=np.int32, casting="same_kind")
    entries = np.empty(len(rows))
    entries[: len(own)] = own
    np.negative(onward, out=entries[len(own) :])
    return sparse.coo_array((entries, (rows, columns)), shape=(len(own), len(own)))


def check_drains(
    states: Array, own: Array, state: Array, successor: Array, onward: Array, advice: str
) -> None:
    """That matrix is invertible if every state leads to one where some weight goes nowhere."""
    exits = (np.bincount(state, onward, len(own)) < own * (1 - 1e-12)) | (own == 0)
    if not (drains := reaches(state[onward > 0], successor[onward > 0], exits)).all():
        raise FixedPointError(
            f"At gamma = 1 state {shown(states[np.argmin(drains)])} has no value: the policy "
            f"never terminates from there. Use gamma < 1, or {advice}."
        )


def credit(steps: Steps, decay: Array) -> LinearOperator:
    """The map from an error on each step to the total credited to each state through traces."""
    ahead = partial(discounted_sums, decay=decay)
    behind = partial(discounted_sums, decay=decay, backward=False)
    sums = LinearOperator(
        (len(steps), len(steps)), ahead, behind, matmat=ahead, rmatmat=behind, dtype=float
    )
    return aslinearoperator(steps.by_state) @ sums
