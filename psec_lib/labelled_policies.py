"""Match the states and actions of a mapping or DataFrame to those of a batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .checks import Array, shown
from .function_policies import positions_of
from .labels import as_column, as_index, find_as_text, flat_rows

PIECE = 2**17  # the most probabilities to work on at once


def is_labelled(policy: Any) -> bool:
    # One of SciPy's sparse formats is a dict too.
    return isinstance(policy, Mapping | pd.DataFrame) and not sparse.issparse(policy)


def action_columns(names: pd.Index, actions: Array) -> Array:
    """Where each of the batch's actions is among the policy's."""
    if isinstance(names, pd.RangeIndex) and names.start == 0 and names.step == 1:
        return positions_of(actions, len(names), "action")
    if ((positions := _matched(names, actions)) < 0).any():
        raise ValueError(
            f"The batch has action {shown(actions[np.argmin(positions)])}, but the policy's "
            f"actions are {names[:50].tolist()}. Add it, with probability 0 if it is never taken. "
            "For a batch from mdp.sample, use mdp.policy_array(policy)."
        )
    return positions


def labelled_rows(policy: Any, states: Array) -> tuple[Any, pd.Index]:
    """The rows of a mapping or DataFrame for these states, with NaN for what is not a number."""
    if isinstance(policy, Mapping):
        rows, names = [_as_row(row) for row in policy.values()], dict[Any, int]()
        columns = [names.setdefault(action, len(names)) for row in rows for action in row]
        cells = _numbers(pd.Series([cell for row in rows for cell in row.values()]).to_numpy())
        table = sparse.csr_array((cells, columns, np.cumsum([0, *map(len, rows)])))
        table = table if len(rows) * len(names) > PIECE else table.toarray()
        index, actions = as_index(flat_rows(as_column(list(policy)))), pd.Index(list(names))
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
