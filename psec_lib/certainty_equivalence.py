"""The maximum-likelihood model of a batch."""

from typing import Any

import numpy as np
from scipy import sparse

from .batch import Batch
from .mdp import MAX_TABLE, TabularMDP
from .models import as_model
from .tally import start_counts, tally
from .uncertainty import upstream
from .usable import usable


def certainty_equivalent(batch: Batch) -> tuple[TabularMDP, Any]:
    """The MDP and the policy under which the batch is most likely.

    With N counting the batch's steps::

        P̂(s' | s, a) = N(s, a, s') / N(s, a)        π̂(a | s) = N(s, a) / N(s)

    Steps that lead to a state with no data are left out, as they are by `batch_td`. The model's
    `uncertain` then marks every state that can lead to one, and printing the model counts them.

    Returns:
        The model, and π̂ as a (states, actions) array, which is a SciPy sparse array past 100
        million entries. The model's states and actions are those of the batch, numbered in sorted
        order and named in `state_names` and `action_names`. Its values under π̂ are those of
        `batch_td`.

    Example:
        >>> batch = pl.Batch([0, 0, 0], [0, 0, 1], [30, 30, 60], [1, 1, 2], [True] * 3)
        >>> model, frequencies = pl.certainty_equivalent(batch)
        >>> frequencies.round(2), model.values(frequencies, gamma=1.0)
        (array([[0.67, 0.33]]), array([40.]))
    """
    steps = usable(tally(batch), as_model(None, batch))
    if not len(steps):
        raise ValueError("Every step leads to a state with no data, so there is no model.")
    steps = steps if steps.complete else steps.compact()
    pairs = steps.pairs()
    actions, counts = pairs.actions, np.bincount(pairs.of_row, steps.count)
    action, probability = pairs.action[pairs.of_row], steps.count / counts[pairs.of_row]
    outcomes = steps.state, action, probability, steps.successor, steps.reward, steps.survival == 0
    starts = start_counts(batch, steps.states)
    model = TabularMDP(np.column_stack(outcomes), starts / starts.sum(), 0.0, steps.states, actions)
    model.uncertain = upstream(steps, 1.0, steps.uncertain)
    shares = counts / np.bincount(pairs.state, counts)[pairs.state]
    if (size := steps.size * len(actions)) > MAX_TABLE:
        return model, sparse.csr_array((shares, (pairs.state, pairs.action)))
    cells = pairs.state * len(actions) + pairs.action
    return model, np.bincount(cells, shares, size).reshape(steps.size, -1)
