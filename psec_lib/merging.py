"""Merge the steps that share a state, an action and a next state."""

import math

import numpy as np
import pandas as pd

from .batch import Batch
from .checks import Array
from .labels import encode, id_range, sorted_with_rows
from .steps import Steps

PIECE = 2**14  # rows that stay in the processor's cache


class Kinds:
    """Numbers each step of a batch by its state, its action and its move.

    A move is the next state's number less the state's, which keeps the kinds few when states
    reach only their neighbours. Termination is one more move, after the longest.
    """

    def __init__(self, batch: Batch, states: Array, state: Array, successor: Array) -> None:
        self.batch, self.states, self.state, self.successor = batch, states, state, successor
        self.actions, self.action = np.arange(id_range(batch.actions)), batch.actions
        if not len(self.actions):
            self.actions, self.action = encode(batch.actions)
        ends = [-len(states), len(states)]
        # With few states, room for every move costs less than finding the longest.
        if 8 * len(states) ** 2 * len(self.actions) > len(batch) or not self._stays_near():
            pieces = (self._moves(rows, 0) for rows in _pieces(0, len(batch)))
            ends = [int(end) for moves in pieces for end in (moves.min(), moves.max())]
        self.lowest, self.termination = min(ends), max(ends) + 1
        self.shape = len(states), len(self.actions), self.termination - self.lowest + 1
        self.size = math.prod(self.shape)

    def _stays_near(self) -> bool:
        """Whether every successor is a listed state, or the next number up."""
        return 0 < id_range(self.successor) <= len(self.states) + 1

    def _moves(self, rows: slice | Array, on_termination: int) -> Array:
        moves = self.successor[rows] - self.state[rows]
        np.copyto(moves, on_termination, where=self.batch.terminated[rows])
        return moves

    def of(self, rows: slice | Array) -> Array:
        kind = self.state[rows] * self.shape[1]
        kind += self.action[rows]
        kind *= self.shape[2]
        kind += self._moves(rows, self.termination)
        kind -= self.lowest
        return kind

    @property
    def few(self) -> bool:
        """Whether there is room to keep a sum for every possible kind."""
        return self.size <= 2 * len(self.batch) + 4096

    @property
    def worth_sorting(self) -> bool:
        """Whether a large batch repeats its steps often, to judge by some of the states."""
        if len(self.state) < 2**18 or self.size * len(self.state) >= 2**62:
            return False
        sample = self.of(np.flatnonzero(self.state & 63 == self.state[0] & 63))
        return 2.5 * len(pd.unique(sample)) < len(sample)

    def steps(self, kinds: Array, count: Array, mean: Array, spread: Array, of: Batch) -> Steps:
        """A row for each of the kinds in the batch, or in some `of` its first steps."""
        state, action, move = np.unravel_index(kinds, self.shape)
        survival = move != self.termination - self.lowest
        ids, codes = encode(np.concatenate([state, state + survival * (move + self.lowest)]))
        return Steps(
            states=ids if self.state is self.batch.states else self.states[ids],
            state=codes[: len(kinds)],
            action=self.actions[action],
            reward=mean,
            successor=codes[len(kinds) :],
            survival=survival,
            count=count,
            weight=count,
            own_weight=count,
            spread=np.maximum(spread, 0),
            complete=not of.truncated.any(),
        )


class RunningSums:
    """A count and the rewards' moments for every possible kind, over more and more of a batch."""

    def __init__(self, kinds: Kinds) -> None:
        self.kinds, self.done = kinds, 0
        self.count, self.total, self.squares, self.example = np.zeros((4, kinds.size))
        self.example.fill(np.nan)

    def up_to(self, first: Batch) -> Steps:
        """The batch's `first` steps, merged. They are no fewer than those last asked for."""
        for rows in _pieces(self.done, len(first)):
            self._add(self.kinds.of(rows), first.rewards[rows])
        self.done, seen = len(first), np.flatnonzero(self.count > 0)
        count, total = self.count[seen], self.total[seen]
        mean, spread = self.example[seen] + total / count, self.squares[seen] - total**2 / count
        return self.kinds.steps(seen, count, mean, spread, first)

    def _add(self, kind: Array, rewards: Array) -> None:
        np.add.at(self.count, kind, 1.0)
        # Rewards are measured from an example of their kind, so that nothing cancels in a square.
        example = self.example.take(kind)
        odd = np.flatnonzero(rewards != example)
        kind, rewards, new = kind[odd], rewards[odd], np.isnan(example[odd])
        self.example[kind[new]] = rewards[new]
        deviation = rewards - self.example.take(kind)
        np.add.at(self.total, kind, deviation)
        np.add.at(self.squares, kind, deviation**2)


def merged_by_sorting(kinds: Kinds) -> Steps:
    """For kinds that are too many to list. Sorting brings the steps of each together."""
    batch = kinds.batch
    seen, firsts, rows = sorted_with_rows(
        np.concatenate([kinds.of(rows) for rows in _pieces(0, len(batch))])
    )
    count, deviation = np.diff(firsts, append=len(rows)), batch.rewards.take(rows)
    example = deviation[firsts]
    deviation -= np.repeat(example, count)
    total = spread = np.zeros(len(seen))
    if deviation.any():
        total = np.add.reduceat(deviation, firsts)
        spread = np.add.reduceat(deviation**2, firsts) - total**2 / count
    del rows, deviation
    return kinds.steps(seen, 1.0 * count, example + total / count, spread, batch)


def _pieces(start: int, stop: int) -> list[slice]:
    return [slice(first, min(first + PIECE, stop)) for first in range(start, stop, PIECE)]
