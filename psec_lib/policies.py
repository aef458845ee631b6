"""Policies for discrete states: arrays, mappings and tables, checked and normalised."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from .checks import Array, detached, shown
from .function_policies import (
    DeterministicPolicy,
    FunctionPolicy,
    GaussianPolicy,
    SoftmaxPolicy,
    function_policy,
    positions_of,
)
from .labelled_policies import PIECE, action_columns, is_labelled, labelled_rows
from .labels import find
from .linalg import dense, one_hot
from .torch_modules import is_module

Policy: TypeAlias = Array | sparse.sparray | Mapping[Any, Any] | pd.DataFrame | FunctionPolicy


def policy_table(policy: Any, states: Array) -> tuple[Any, pd.Index]:
    """A checked, normalised copy of the policy in these discrete states, and its actions.

    The copy is sparse if the policy is, or if it is a large mapping.
    """
    if isinstance(policy, GaussianPolicy):
        raise ValueError("A GaussianPolicy needs continuous states: an (n, k) array of floats.")
    if isinstance(policy, SoftmaxPolicy):
        table = policy.probabilities(states)
        return table, pd.RangeIndex(table.shape[1])
    if is_labelled(policy):
        table, actions = labelled_rows(policy, states)
    elif callable(policy) or np.ndim(policy) != 2:
        raise ValueError(
            "A policy must be a (states, actions) array, a mapping, a DataFrame, "
            "a SoftmaxPolicy, a GaussianPolicy, a DeterministicPolicy or a torch module."
        )
    else:
        policy = detached(policy)
        table = sparse.csr_array(policy) if sparse.issparse(policy) else np.asarray(policy, float)
        table = table[positions_of(states, table.shape[0], "state")]
        actions = pd.RangeIndex(table.shape[1])
    ones = np.ones(len(actions))
    if not (whole := np.abs((totals := table @ ones) - 1) <= 1e-6).all() or table.min() < 0:
        bad = np.argmax(~whole | ((table < 0) @ ones > 0))
        raise ValueError(
            f"The policy's probabilities in state {shown(states[bad])} must be numbers that are "
            f"not negative and sum to 1, but they are {dense(table[[bad]])[0, :50].tolist()}."
        )
    table = table / totals[:, None]
    return sparse.csr_array(table) if sparse.issparse(table) else table, actions


def policy_pieces(
    policy: Policy, states: Array, actions: Array
) -> Iterator[tuple[int, Any, Array]]:
    """For some of the states at a time: the first's position, their table, each action's column."""
    if is_module(policy):
        policy = function_policy(policy, states, discrete=True)
    if isinstance(policy, DeterministicPolicy):
        chosen = find(actions, policy.actions(states)) % (len(actions) + 1)  # the last is "other"
        yield 0, one_hot(chosen, len(actions) + 1), np.arange(len(actions))
        return
    length, columns = len(states), None
    if isinstance(policy, SoftmaxPolicy | np.ndarray) and length * len(actions) > PIECE:
        length = max(PIECE // len(policy_table(policy, states[:1])[1]), 1)
    for first in range(0, len(states), length):
        table, names = policy_table(policy, states[first : first + length])
        columns = action_columns(names, actions) if columns is None else columns
        yield first, table, columns


def probabilities(
    policy: Policy, states: Array, actions: Array, state: Array, action: Array
) -> Array:
    """π(actions[action[i]] | states[state[i]]) for each i, where `state` is in rising order."""
    chances = np.empty(len(state))
    for first, table, columns in policy_pieces(policy, states, actions):
        rows = slice(*np.searchsorted(state, [first, first + table.shape[0]]))
        chances[rows] = table[state[rows] - first, columns[action[rows]]]
    return chances
