"""`TabularMDP`: a finite model with exact values and a vectorised sampler."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .batch import Batch
from .checks import Array, Seed, check_fraction, check_positive, shown
from .equations import bellman_matrix, check_drains
from .labelled_policies import is_labelled
from .labels import encode
from .linalg import reaches
from .outcomes import (
    checked_names,
    checked_outcomes,
    checked_start,
    from_transition_table,
    normalised,
)
from .policies import Policy, probabilities
from .sampling import sample
from .sparse_solve import sparse_solver

MAX_TABLE = 100_000_000  # entries of a dense (states, actions) array


class TabularMDP:
    """A finite Markov decision process, stored as a list of outcomes.

    Args:
        outcomes: Rows of (state, action, probability, next state, reward, terminated), with
            states and actions numbered from 0. The probabilities of each state and action sum
            to 1. A state with no rows is terminal and has value 0.
        start: The first state, or a probability for each state.
        reward_sd: The standard deviation of normal noise added to every sampled reward.
        state_names: Labels for figures, and for policies given as mappings.
        action_names: The same for actions.

    Example:
        >>> loop = pl.TabularMDP([(0, 0, 0.9, 0, 1, False), (0, 0, 0.1, 0, 1, True)])
        >>> loop.values(loop.uniform_policy(), gamma=1.0)
        array([10.])
    """

    def __init__(
        self,
        outcomes: Any,
        start: Any = 0,
        reward_sd: float = 0.0,
        state_names: Sequence[Any] | Array | None = None,
        action_names: Sequence[Any] | Array | None = None,
    ) -> None:
        rows = checked_outcomes(outcomes)
        check_positive("reward_sd", reward_sd, or_zero=True)
        self.reward_sd = reward_sd
        last_state, last_action = rows[:, [0, 3]].max(), rows[:, 1].max()
        self.state_names = checked_names("state", state_names, last_state, np.size(start))
        self.action_names = checked_names("action", action_names, last_action)
        self.n_states, self.n_actions = len(self.state_names), len(self.action_names)

        cells, pair = encode((rows[:, 0] * self.n_actions + rows[:, 1]).astype(int))
        self._pair_state, self._pair_action = np.divmod(cells, self.n_actions)
        rows, self._pair = normalised(rows, pair)
        self.state, self.action, self.next_state = (rows[:, i].astype(int) for i in (0, 1, 3))
        self.probability, self.reward = rows[:, 2].copy(), rows[:, 4].copy()
        self.terminal: Array = np.bincount(self._pair_state, minlength=self.n_states) == 0
        #: In an estimated model, the states whose values rest on steps that were left out.
        self.uncertain: Array = np.zeros(self.n_states, dtype=bool)
        self.terminated = (rows[:, 5] != 0) | self.terminal[self.next_state]
        self.start = checked_start(start, self.terminal)

    @classmethod
    def from_gymnasium(cls, env: Any) -> "TabularMDP":
        """The model of an environment with `unwrapped.P`, such as FrozenLake, CliffWalking or Taxi.

        Wrappers, the time limit among them, are not part of the model. The table marks termination
        on steps, so a goal state keeps its listed outcomes, though no episode ever leaves it.
        """
        return cls(*from_transition_table(env))

    def __repr__(self) -> str:
        doubt = f", {self.uncertain.sum()} states uncertain" if self.uncertain.any() else ""
        return f"TabularMDP({self.n_states} states, {self.n_actions} actions{doubt})"

    @cached_property
    def available(self) -> Array:
        """Whether each state (row) has each action (column)."""
        return self._table(np.array(True), False)

    def uniform_policy(self) -> Array:
        """The (states, actions) policy that picks evenly among the available actions."""
        choices = self.available | self.terminal[:, None]
        return choices / choices.sum(axis=1, keepdims=True)

    def policy_array(self, policy: Policy) -> Array:
        """Any policy as a validated (states, actions) array, with zeros at terminal states."""
        return self._table(self._probabilities(policy), 0.0)

    def _table(self, per_pair: Array, elsewhere: Any) -> Array:
        if self.n_states * self.n_actions > MAX_TABLE:
            raise ValueError(
                f"A table of {self.n_states:,} states by {self.n_actions:,} actions is over the "
                f"limit of {MAX_TABLE:,} entries."
            )
        table = np.full((self.n_states, self.n_actions), elsewhere)
        table[self._pair_state, self._pair_action] = per_pair
        return table

    def _probabilities(self, policy: Policy) -> Array:
        """π for each available (state, action)."""
        live, among = encode(self._pair_state)
        states, actions = live, np.arange(self.n_actions)
        if isinstance(policy, pd.DataFrame) and all(
            isinstance(axis, pd.RangeIndex) for axis in policy.axes
        ):
            policy = policy.to_numpy()
        shape = np.shape(policy)  # type: ignore[arg-type]
        if is_labelled(policy):
            states, actions = self.state_names[live], self.action_names
        elif len(shape) == 2 and shape != (wanted := (self.n_states, self.n_actions)):
            raise ValueError(f"The policy must have shape {wanted}, not {shape}.")
        chances = probabilities(policy, states, actions, among, self._pair_action)
        if (lost := np.bincount(among, chances) < 1 - 1e-9).any():
            raise ValueError(
                f"In state {shown(self.state_names[live[np.argmax(lost)]])} the policy takes an "
                "action that has no outcomes in this model. Give that action probability 0."
            )
        return chances

    def chain(self, policy: Policy) -> tuple[sparse.csr_array, Array]:
        """The policy's sparse transition matrix P, less terminating steps, and mean rewards r."""
        flow = self.flow(policy)
        moves = (flow * ~self.terminated, (self.state, self.next_state))
        matrix = sparse.csr_array(moves, shape=(self.n_states, self.n_states))
        return matrix, np.bincount(self.state, flow * self.reward, self.n_states)

    def values(self, policy: Policy, gamma: float) -> Array:
        """The exact value of every state: the solution of v = r + γPv."""
        flow = self.flow(policy)
        rewards = np.bincount(self.state, flow * self.reward, self.n_states)
        return sparse_solver(self.bellman_matrix(flow, gamma))(rewards)

    def action_values(self, policy: Policy, gamma: float) -> Array:
        """The exact (states, actions) array of action values; NaN for an unavailable action."""
        onward = gamma * ~self.terminated * self.values(policy, gamma)[self.next_state]
        q = np.bincount(self._pair, self.probability * (self.reward + onward))
        return self._table(q, np.nan)

    def visitation(self, policy: Policy, gamma: float = 1.0) -> Array:
        """The expected (discounted) number of steps taken from each state in one episode."""
        flow = self.flow(policy)
        moving = (flow > 0) & ~self.terminated
        reached = reaches(self.next_state[moving], self.state[moving], self.start > 0)
        matrix = self.bellman_matrix(flow * reached[self.state], gamma)
        return np.where(reached, sparse_solver(matrix.T)(self.start), 0.0)

    def sample(
        self, policy: Policy, episodes: int, seed: Seed, max_steps: int | None = None
    ) -> Batch:
        """Run `episodes` independent episodes, all at once. The batch holds ids, not names.

        Args:
            policy: The policy to follow.
            episodes: How many.
            seed: The same seed gives the same batch.
            max_steps: Truncate each episode after this many steps.

        Raises:
            ValueError: If an episode might never end, if episodes average over a million steps,
                or if the batch would have over 100 million.
        """
        return sample(self, policy, episodes, seed, max_steps)

    def flow(self, policy: Policy) -> Array:
        """The probability of each listed outcome, given its state."""
        return self._probabilities(policy)[self._pair] * self.probability

    def bellman_matrix(self, flow: Array, gamma: float) -> sparse.coo_array:
        """I - γP for a policy's `flow`, checked to be invertible."""
        check_fraction("gamma", gamma)
        moving = (flow > 0) & ~self.terminated
        moves = self.state[moving], self.next_state[moving], gamma * flow[moving]
        ones = np.ones(self.n_states)
        if gamma == 1:
            check_drains(self.state_names, ones, *moves, advice="max_steps for sampling")
        return bellman_matrix(ones, *moves)
