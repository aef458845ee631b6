"""The chain of (state, action) pairs that the action-value methods share."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .checks import Array, OfStates
from .equations import check_drains, td_equations
from .labels import encode
from .linalg import centred
from .models import TABLE
from .policies import Policy
from .solvers import System
from .steps import Steps
from .uncertainty import TableErrors, noise_variance, unbounded, upstream
from .usable import usable


@dataclass(frozen=True, kw_only=True)
class PairChain:
    """The pairs with an estimate are numbered from 0, and the states after them.

    A state is worth the average of its pairs, with no discount between them. So γ is part of
    each row's `survival`, and the equations are solved with a discount of 1.
    """

    every: Steps  # all the batch's steps, between states
    between_states: Steps  # those that TD or PSEC can use
    kept: Array  # those whose outcome has a value
    rows: Steps  # each of these, from its pair to its next state
    labels: Array  # each pair as (state, action)
    state: Array  # the number of each pair's state
    visits: Array
    share: Array  # each pair's weight in its state's average: π, or else its visits
    gamma: float

    @classmethod
    def of(cls, every: Steps, policy: Policy | None, gamma: float) -> "PairChain":
        every = every if policy is None else every.under(policy)
        valued = usable(every, TABLE)
        actions, state, action, cell = every.pairs()
        steps, kept, lost = every, np.ones(len(every), dtype=bool), cell[:0]
        if valued is not every:
            # A pair has a value even in a state that has none, if its own outcome is known.
            kept = (valued.visits > 0)[every.successor] | (every.survival == 0)
            steps, cell, lost = every.select(kept), cell[kept], cell[~kept]
        cells, pair = encode(cell)
        state, action = state[cells], action[cells]
        visits: Array = np.bincount(pair, steps.count)
        share = visits
        if steps.pi is not None:
            share = np.zeros(len(cells))
            share[pair] = steps.pi
        rows = Steps(
            states=np.arange(len(cells) + every.size),
            state=pair,
            action=steps.action,
            reward=steps.reward,
            successor=np.where(steps.survival, len(cells) + steps.successor, pair),
            survival=gamma * steps.survival,
            count=steps.count,
            weight=steps.count,
            own_weight=steps.count,
            spread=steps.spread,
            doubtful=np.concatenate([np.isin(cells, lost), valued.uncertain]),
        )
        return cls(
            every=every, between_states=valued, kept=kept, rows=rows, gamma=gamma,
            labels=np.column_stack([every.states[state], actions[action]]),
            state=len(cells) + state, visits=visits, share=share,
        )  # fmt: skip

    def next_pairs(self) -> Array:
        """For each row, the next step's pair, or -1 if there is none to bootstrap from."""
        pair = np.full(len(self.every) + 1, -1)
        pair[:-1][self.kept] = np.where((self.share > 0)[self.rows.state], self.rows.state, -1)
        return np.where(self.every.continues, pair[1:], -1)[self.kept]

    def joined(self, rows: Steps) -> Steps:
        """The rows, and then rows that average each state they bootstrap from over its pairs."""
        reached = np.zeros(rows.size, dtype=bool)
        reached[rows.successor] = True
        pairs = np.flatnonzero(reached[self.state] & (self.share > 0))
        if not len(pairs):
            size = len(self.labels)
            return replace(rows, states=rows.states[:size], doubtful=rows.uncertain[:size])
        share, ones = self.share[pairs], np.ones(len(pairs))
        added = {
            "state": self.state[pairs], "successor": pairs, "reward": 0 * ones, "survival": ones,
            "count": ones, "weight": share, "own_weight": share,
        }  # fmt: skip
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(rows, name), added[name]]) for name in added
        }
        return replace(rows, spread=None, **columns).compact()

    def solve(self, rows: Steps) -> tuple[Array, System | None]:
        """The value of every pair and state, and the system that they solve."""
        values = np.zeros(rows.size)
        if not len(rows):
            return values, None
        steps = self.joined(rows)
        if self.gamma == 1 and not (self.every.complete and steps.weight.all()):
            moves = steps.state, steps.successor, steps.weight * steps.survival
            check_drains(self.labels, steps.per_state(steps.weight), *moves, "add longer episodes")
        fit = TABLE.fit(steps, 1.0)
        values[steps.states] = fit.weights
        return values, fit.system

    def errors(self, rows: Steps, values: Array, move: Array | None) -> OfStates:
        """Standard errors. With `move`, the next actions after each move were a fixed mix."""
        if not len(rows):
            return unbounded
        errors = rows.errors(lambda _: values, 1.0)
        if move is not None:
            errors += self.rows.reward - rows.reward - centred(errors, move)
        variance = rows.per_state(noise_variance(self.rows, errors, rows.state))
        if self.every.pi is None:  # the batch's own frequencies are a sample too
            advantage = values[: len(self.labels)] - values[self.state]
            variance += np.bincount(self.state, self.share * advantage**2, rows.size)
        steps = self.joined(rows)
        variance = variance[steps.states]
        unknown = upstream(steps, 1.0, steps.uncertain | np.isnan(variance))
        covariance = sparse.diags_array(np.nan_to_num(variance))
        return TableErrors(self.labels, td_equations(steps, 1.0), 0.0, covariance, unknown)
