"""Turn a batch into `Steps`: one row a step, or one row for each kind of step."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from weakref import WeakKeyDictionary

import numpy as np

from .batch import Batch, check_batch
from .checks import Array
from .labels import encode, find, id_range, is_discrete
from .steps import Steps

PIECE = 2**14  # rows that stay in the processor's cache


def _once(function: Callable[[Batch], Steps]) -> Callable[[Batch], Steps]:
    """Several estimators often read one batch, so keep the result for as long as it lives."""
    known: WeakKeyDictionary[Batch, Steps] = WeakKeyDictionary()

    @wraps(function)
    def remembered(batch: Batch) -> Steps:
        check_batch(batch)
        if (steps := known.get(batch)) is None:
            steps = known[batch] = function(batch)
        return steps

    return remembered


@_once
def in_order(batch: Batch) -> Steps:
    """One row per step, in time order."""
    return _numbered(batch, batch.episode)


@_once
def tally(batch: Batch) -> Steps:
    """One row per distinct (state, action, next state), with its count and mean reward.

    One-step methods need no more, and it is often a thousand times fewer rows. Where there are
    too many kinds of transition for merging to pay, rows are left as they are.
    """
    if not batch.discrete or not is_discrete(batch.actions):
        return in_order(batch)
    state, following, coded = batch.states, batch.next_states, None
    if not (size := id_range(state)) or following.dtype != np.int64:
        coded = _numbered(batch)
        state, following, size = coded.state, coded.successor, coded.size
    actions, action = np.arange(id_range(batch.actions)), batch.actions
    if not len(actions):
        actions, action = encode(batch.actions)

    # Numbering a move by its distance keeps the keys few when states only reach their neighbours.
    move, finals = following - state, np.flatnonzero(batch.terminated)
    move[finals] = 0
    lowest = int(move.min())
    moves = int(move.max()) - lowest + 2  # the extra one is termination
    if (kinds := size * len(actions) * moves) > 2 * len(batch) + 4096:
        return _numbered(batch) if coded is None else coded
    move[finals] = lowest + moves - 1
    key, count, example = move, np.zeros(kinds), np.zeros(kinds)
    for rows in _pieces(len(key)):
        key[rows] += (state[rows] * len(actions) + action[rows]) * moves - lowest
        np.add.at(count, key[rows], 1.0)
        example[key[rows]] = batch.rewards[rows]
    total, squares = _deviations(key, batch.rewards, example)

    seen = np.flatnonzero(count)
    count, total = count[seen], total[seen]
    pair, move = np.divmod(seen, moves)
    state, action = np.divmod(pair, len(actions))
    survival = move != moves - 1
    ids, codes = encode(np.concatenate([state, state + survival * (move + lowest)]))
    return Steps(
        states=ids if coded is None else coded.states[ids],
        state=codes[: len(seen)],
        action=actions[action],
        reward=example[seen] + total / count,
        successor=codes[len(seen) :],
        survival=survival,
        count=count,
        weight=count,
        own_weight=count,
        spread=np.maximum(squares[seen] - total**2 / count, 0),
        complete=not batch.truncated.any(),
    )


def start_counts(batch: Batch, states: Array) -> Array:
    """How many of the batch's episodes begin in each of these distinct states."""
    firsts = find(states, batch.states[batch.starts])
    return np.bincount(firsts[firsts >= 0], minlength=len(states))


def unmerged(steps: Steps, batch: Batch) -> Steps:
    """The batch's own steps in time order, chosen and weighted as these tallied ones are."""
    path = in_order(batch)
    position = find(steps.states, path.states)
    path = replace(path, state=position[path.state], successor=position[path.successor])
    path = replace(path, states=steps.states).select((path.state >= 0) & (path.successor >= 0))
    kind, tallied = path.state, steps.state
    if steps.pair is not None:
        kind, tallied = path.pairs().of_row, steps.pairs().of_row
    row = np.empty(tallied.max() + 1, dtype=int)
    row[tallied] = np.arange(len(steps))
    weight, own = ((w / steps.count)[row[kind]] for w in (steps.weight, steps.own_weight))
    return replace(path, weight=weight, own_weight=own, pair=kind, counted=steps.counted)


def _pieces(length: int) -> list[slice]:
    return [slice(first, first + PIECE) for first in range(0, length, PIECE)]


def _deviations(key: Array, rewards: Array, example: Array) -> tuple[Array, Array]:
    """Sums of rewards and their squares, measured from one example so that nothing cancels."""
    total, squares = np.zeros(len(example)), np.zeros(len(example))
    for rows in _pieces(len(key)):
        if (rewards[rows] != (typical := example.take(key[rows]))).any():
            deviation = rewards[rows] - typical
            np.add.at(total, key[rows], deviation)
            np.add.at(squares, key[rows], deviation**2)
    return total, squares


def _numbered(batch: Batch, episode: Array | None = None) -> Steps:
    cut = np.flatnonzero(batch.truncated)
    # Only the end of a truncated episode can be a state that no row starts from.
    seen = np.concatenate([batch.states, batch.next_states[cut]]) if len(cut) else batch.states
    states, codes = encode(seen) if is_discrete(seen) else (seen, np.arange(len(seen)))
    state = codes[: len(batch)]
    successor = np.concatenate([state[1:], state[:1]])
    successor[batch.ends] = state[batch.ends]
    successor[cut] = codes[len(batch) :]
    ones = np.ones(len(batch))
    return Steps(
        states=states,
        state=state,
        action=batch.actions,
        reward=batch.rewards,
        successor=successor,
        survival=~batch.terminated,
        count=ones,
        weight=ones,
        own_weight=ones,
        episode=episode,
        propensity=None if episode is None else batch.propensities,
        complete=not len(cut),
    )
