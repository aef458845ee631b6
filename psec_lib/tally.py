"""Turn a batch into `Steps`: one row a step, or one row for each kind of step."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from .batch import Batch, check_batch
from .checks import Array
from .labels import encode, find, id_range, is_discrete
from .steps import Steps

PIECE = 2**14  # rows that stay in the processor's cache

# Several estimators often read one batch, so its steps are kept for as long as it lives.
_IN_ORDER: WeakKeyDictionary[Batch, Steps] = WeakKeyDictionary()
_TALLIES: WeakKeyDictionary[Batch, Steps] = WeakKeyDictionary()


def in_order(batch: Batch) -> Steps:
    """One row per step, in time order."""
    check_batch(batch)
    if batch not in _IN_ORDER:
        _IN_ORDER[batch] = _numbered(batch, batch.episode)
    return _IN_ORDER[batch]


def tally(batch: Batch, sort: bool = True) -> Steps:
    """One row per distinct (state, action, next state), with its count and mean reward.

    One-step methods need no more, and it is often a thousand times fewer rows. Where there are
    too many kinds of transition for merging to pay, rows are left as they are. Scattered
    ones can be merged only by a `sort`, which pays if a table is then to be solved.
    """
    check_batch(batch)
    if not batch.discrete or not is_discrete(batch.actions):
        return in_order(batch)
    if batch not in _TALLIES:
        counter = _Counter(batch, sort)
        if not (counter.pays or sort):
            return counter.numbered
        _TALLIES[batch] = counter.up_to(batch) if counter.pays else counter.numbered
    return _TALLIES[batch]


def growing(batch: Batch, sizes: list[int]) -> Iterator[Batch]:
    """The first episodes of a discrete batch, at rising sizes, with each step tallied only once."""
    counter = _Counter(batch)
    for first in map(batch.first_episodes, sizes):
        if counter.pays:
            _TALLIES[first] = counter.up_to(first)
        yield first


class _Counter:
    """Running sums for each kind of step in a batch."""

    def __init__(self, batch: Batch, sort: bool = True) -> None:
        self.batch, self.done = batch, 0
        self.state, self.following = batch.states, batch.next_states
        self.states = np.arange(id_range(batch.states))
        if not len(self.states) or self.following.dtype != np.int64:
            numbered = self.numbered
            self.states, self.state = numbered.states, numbered.state
            self.following = numbered.successor
        self.actions, self.action = np.arange(id_range(batch.actions)), batch.actions
        if not len(self.actions):
            self.actions, self.action = encode(batch.actions)
        # Numbering a move by its distance keeps the kinds few when states reach only neighbours.
        pieces = map(self._moves, _pieces(0, len(batch)))
        ends = [int(end) for moves in pieces for end in (moves.min(), moves.max())]
        self.lowest, highest = min(ends), max(ends)
        self.shape = len(self.states), len(self.actions), highest - self.lowest + 2
        size, self.listed = math.prod(self.shape), None
        self.pays = size <= 2 * len(batch) + 4096
        if sort and not self.pays and size < 2**62 and self._repeats():
            self.listed = encode(self._kinds(slice(None)))  # sums are kept for these alone
            size, self.pays = len(self.listed[0]), True
        self.count, self.total, self.squares, self.example = np.zeros((4, size * self.pays))
        self.example.fill(np.nan)

    @cached_property
    def numbered(self) -> Steps:
        return _numbered(self.batch)

    def _repeats(self) -> bool:
        """Whether a large batch repeats its steps often, to judge by some of the states."""
        if len(self.state) < 2**18:
            return False
        sample = self._kinds(np.flatnonzero(self.state & 63 == self.state[0] & 63))
        return 4 * len(pd.unique(sample)) < len(sample)

    def _moves(self, rows: slice | Array, on_termination: int = 0) -> Array:
        moves = self.following[rows] - self.state[rows]
        moves[self.batch.terminated[rows]] = on_termination
        return moves

    def _kinds(self, rows: slice | Array) -> Array:
        _, actions, moves = self.shape
        kind = self._moves(rows, self.lowest + moves - 1)
        kind += (self.state[rows] * actions + self.action[rows]) * moves - self.lowest
        return kind

    def _add(self, rows: slice) -> None:
        kind = self._kinds(rows) if self.listed is None else self.listed[1][rows]
        np.add.at(self.count, kind, 1.0)
        # Rewards are measured from an example of their kind, so that nothing cancels in a square.
        rewards, typical = self.batch.rewards[rows], self.example.take(kind)
        if (rewards != typical).any():
            self.example[kind] = np.where(np.isnan(typical), rewards, typical)
            if (deviation := rewards - self.example.take(kind)).any():
                np.add.at(self.total, kind, deviation)
                np.add.at(self.squares, kind, deviation**2)

    def up_to(self, first: Batch) -> Steps:
        """The tally of the batch's `first` steps, which are no fewer than those last asked for."""
        for rows in _pieces(self.done, len(first)):
            self._add(rows)
        self.done, seen = len(first), np.flatnonzero(self.count > 0)
        count, total = self.count[seen], self.total[seen]
        kinds = seen if self.listed is None else self.listed[0][seen]
        state, action, move = np.unravel_index(kinds, self.shape)
        survival = move != self.shape[2] - 1
        ids, codes = encode(np.concatenate([state, state + survival * (move + self.lowest)]))
        return Steps(
            states=ids if self.state is self.batch.states else self.states[ids],
            state=codes[: len(seen)],
            action=self.actions[action],
            reward=self.example[seen] + total / count,
            successor=codes[len(seen) :],
            survival=survival,
            count=count,
            weight=count,
            own_weight=count,
            spread=np.maximum(self.squares[seen] - total**2 / count, 0),
            complete=not first.truncated.any(),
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


def _pieces(start: int, stop: int) -> list[slice]:
    return [slice(first, min(first + PIECE, stop)) for first in range(start, stop, PIECE)]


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
