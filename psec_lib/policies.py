"""Policies for discrete states: arrays, mappings and tables, checked and normalised."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from .checks import Array, shown
from .function_policies import (
    DeterministicPolicy,
    FunctionPolicy,
    GaussianPolicy,
    SoftmaxPolicy,
    function_policy,
    positions_of,
)
from .labels import as_column, as_index, find, find_as_text
from .linalg import dense, one_hot
from .torch_modules import is_module

Policy: TypeAlias = Array | sparse.sparray | Mapping[Any, Any] | pd.DataFrame | FunctionPolicy
PIECE = 2**17  # the most probabilities to work on at once


def policy_table(policy: Policy, states: Array) -> tuple[Any, pd.Index]:
    """A checked, normalised copy of the policy in these discrete states, and its actions.

    The copy is sparse if the policy is, or if it is a large mapping.
    """
    if is_module(policy):
        policy = function_policy(policy, states, discrete=True)
    if isinstance(policy, DeterministicPolicy):
        policy = dict(zip(as_index(states), policy.actions(states).tolist(), strict=True))
    if isinstance(policy, GaussianPolicy):
        raise ValueError("A GaussianPolicy needs continuous states: an (n, k) array of floats.")
    if isinstance(policy, SoftmaxPolicy):
        table = policy.probabilities(states)
        return table, pd.RangeIndex(table.shape[1])
    if isinstance(policy, Mapping | pd.DataFrame):
        table, actions = _labelled(policy, states)
    elif callable(policy) or np.ndim(policy) != 2:
        raise ValueError(
            "A policy must be a (states, actions) array, a mapping, a DataFrame, "
            "a SoftmaxPolicy, a GaussianPolicy, a DeterministicPolicy or a torch module."
        )
    else:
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
        columns = _columns(names, actions) if columns is None else columns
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


def _columns(names: pd.Index, actions: Array) -> Array:
    if isinstance(names, pd.RangeIndex) and names.start == 0 and names.step == 1:
        return positions_of(actions, len(names), "action")
    if ((positions := _matched(names, actions)) < 0).any():
        raise ValueError(
            f"The batch has action {shown(actions[np.argmin(positions)])}, but the policy's "
            f"actions are {names[:50].tolist()}. Add it, with probability 0 if it is never taken. "
            "For a batch from mdp.sample, use mdp.policy_array(policy)."
        )
    return positions


def _labelled(policy: Any, states: Array) -> tuple[Any, pd.Index]:
    """The rows of a mapping or DataFrame for these states, with NaN for what is not a number."""
    if isinstance(policy, Mapping):
        rows, names = [_as_row(row) for row in policy.values()], dict[Any, int]()
        columns = [names.setdefault(action, len(names)) for row in rows for action in row]
        cells = _numbers(pd.Series([cell for row in rows for cell in row.values()]).to_numpy())
        table = sparse.csr_array((cells, columns, np.cumsum([0, *map(len, rows)])))
        table = table if len(rows) * len(names) > PIECE else table.toarray()
        index, actions = as_index(as_column(list(policy))), pd.Index(list(names))
    else:
        table, index, actions = _numbers(policy.to_numpy()), policy.index, policy.columns
    for kind, labels in (("state", index), ("action", actions)):
        if not labels.is_unique:
            twice = labels[labels.duplicated()][0]
            raise ValueError(f"The policy lists {kind} {shown(twice)} twice.")
    if ((positions := _matched(index, states)) < 0).any():
        raise ValueError(
            f"The policy has no row for state {shown(states[np.argmin(positions)])}. "
            f"Its states begin {index[:3].tolist()}."
        )
    return table[positions], actions


def _numbers(cells: Array) -> Array:
    return np.asarray(pd.to_numeric(cells.ravel(), errors="coerce"), float).reshape(cells.shape)


def _as_row(choice: Any) -> dict[Any, float]:
    """Probabilities by action, from a mapping, a list, or the one action that is always taken."""
    if hasattr(choice, "keys"):
        return dict(choice)
    return dict(enumerate(choice)) if np.ndim(choice) else {choice: 1.0}


def _matched(names: pd.Index, labels: Array) -> Array:
    """Where each label is among the names, or -1."""
    names = as_index(as_column(names))
    return find_as_text(names, labels, names.get_indexer(as_index(labels)))
