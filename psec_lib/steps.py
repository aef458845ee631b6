"""`Steps`: a batch with its states numbered and a weight on every transition."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from scipy import sparse

from .checks import Array
from .labels import encode, is_discrete
from .linalg import centred, one_hot
from .policies import Policy, probabilities

ROW_FIELDS = (
    "state", "action", "reward", "successor", "survival", "count", "weight", "own_weight",
    "spread", "episode", "pair", "pi", "noise", "propensity",
)  # fmt: skip


class Predicted(NamedTuple):
    """What the additive correction adds to each row's target, from the outcomes it predicts."""

    reward: Array  # one per row
    states: Array  # (actions, rows, ...): where each action is predicted to lead
    weight: Array  # (actions, rows): the weight on the value there


class Pairs(NamedTuple):
    """The distinct (state, action) pairs of some steps, in order of state."""

    actions: Array  # the distinct actions
    state: Array
    action: Array  # as a position in `actions`
    of_row: Array  # the number of each row's pair


@dataclass(frozen=True, kw_only=True)
class Steps:
    """Row i adds this weighted TD error to the equation of its state:

        weight[i] * (reward[i] + γ * survival[i] * V[successor[i]]) - own_weight[i] * V[state[i]]

    In plain TD both weights are the row's count. A correction changes the weights.
    """

    states: Array  # the distinct states
    state: Array  # S_t, as a position in `states`
    action: Array  # A_t, as the batch gave it
    reward: Array  # R_t, averaged if the row stands for several steps
    successor: Array  # S_t+1, as a position; after termination, the row's own state
    survival: Array  # the share of the successor's value that counts: 0 after termination
    count: Array  # how many steps the row stands for
    weight: Array
    own_weight: Array
    spread: Array | None = None  # the sum of squared deviations of the rewards averaged in a row
    episode: Array | None = None  # None where time order is not kept
    propensity: Array | None = None  # β(A_t | S_t), if it was logged and time order is kept
    complete: bool = False  # whether the rows are all the steps of episodes that terminated

    # Set by `under`, `weighted` and `without`.
    pair: Array | None = None  # (S_t, A_t), numbered
    pi: Array | None = None  # π(A_t | S_t)
    untried: Array | None = None  # per state, π's probability on untried actions; NaN with no data
    counted: bool = False  # whether the ratios divide by the batch's own frequencies
    doubtful: Array | None = None  # per state, whether a step that mattered was left out

    # Set by the corrections that go beyond counting.
    untried_near: Callable[[Array], Array] | None = None  # `untried`, at any continuous states
    overlap: float | None = None  # how far the batch's actions agree with π, from 0 to 1
    predicted: Predicted | None = None
    uncorrected: float | None = None  # the share of the predicted correction that was held back
    noise: Array | None = None  # each error less its action's mean, before `averaged` pooled them

    def __len__(self) -> int:
        return len(self.state)

    @property
    def size(self) -> int:
        return len(self.states)

    def per_state(self, values: Array) -> Array:
        """The sum of `values` over the rows of each state."""
        return np.bincount(self.state, values, self.size)

    @property
    def visits(self) -> Array:
        """N(s): the number of steps from each state."""
        return self.per_state(self.count)

    @property
    def by_state(self) -> sparse.csc_array:
        """`per_state` as a matrix, for values with several columns."""
        return one_hot(self.state, self.size).T

    def pairs(self) -> Pairs:
        if not is_discrete(self.action):
            raise ValueError("Counting actions needs ids or labels, but these are continuous.")
        actions, action = encode(self.action)
        cells, of_row = encode(self.state * len(actions) + action)
        return Pairs(actions, *np.divmod(cells, len(actions)), of_row)

    def under(self, policy: Policy) -> "StepsUnder":
        """The same steps, with what the policy makes of their actions."""
        actions, state, action, pair = self.pairs()
        visited, among_visited = encode(state)
        pi = probabilities(policy, self.states[visited], actions, among_visited, action)
        untried = np.full(self.size, np.nan)
        untried[visited] = 1 - np.bincount(among_visited, pi)
        untried[untried < 1e-12] = 0.0
        fields: dict[str, Any] = vars(self) | {"pair": pair, "pi": pi[pair], "untried": untried}
        return StepsUnder(**fields)

    def weighted(self, rho: Array, on: str, counted: bool = False) -> Self:
        """Put the ratio `rho` on each row's whole TD "error", or on its "target" alone.

        The "additive" form subtracts each action's mean advantage from its rewards. That leaves
        the π-average of a state's errors, as "error" does, but keeps the state's total weight.
        """
        weight = self.count * rho
        if on == "additive":
            totals = self.per_state(weight)
            weight *= (self.visits / np.where(totals > 0, totals, 1))[self.state]
        own_weight = self.count if on == "target" else weight
        return replace(self, weight=weight, own_weight=own_weight, counted=counted)

    @property
    def continues(self) -> Array:
        """Whether the next row is the next step of the same episode."""
        assert self.episode is not None
        follows = (self.episode[1:] == self.episode[:-1]) & (self.successor[:-1] == self.state[1:])
        return np.append(follows, False)

    def trace_decay(self, gamma: float, lam: float) -> Array:
        """The factor by which an eligibility trace passes from each row to the next."""
        return gamma * lam * self.weight * self.continues

    def leak(self, gamma: float) -> Array:
        """How much each row's error falls when every value rises by 1."""
        return self.own_weight - gamma * self.weight * self.survival

    def errors(self, value: Callable[[Array], Array], gamma: float) -> Array:
        """Each row's weighted TD error, given a function from states to their values."""
        values = np.nan_to_num(value(self.states))  # NaN only where the weight is 0
        target = self.reward + gamma * self.survival * values[self.successor]
        if (extra := self.predicted) is not None:
            onward = np.nan_to_num([value(states) for states in extra.states])
            target += extra.reward + gamma * np.sum(extra.weight * onward, axis=0)
        return self.weight * target - self.own_weight * values[self.state]

    def averaged(self, value: Callable[[Array], Array], gamma: float) -> Self:
        """Unweighted steps whose TD errors under `value` are their state's corrected mean error.

        This is how PSEC(λ) takes the luck out of the rewards. No ratio reaches the traces or the
        matrix, so the system is as stable as plain TD(λ)'s.
        """
        plain = replace(self, weight=self.count, own_weight=self.count, predicted=None)
        errors = self.errors(value, gamma)
        mean = self.per_state(errors)[self.state] / self.visits[self.state]
        noise = centred(errors, self.pair) if self.counted and self.pair is not None else None
        return replace(plain, reward=self.reward + mean - plain.errors(value, gamma), noise=noise)

    def select(self, kept: Array | slice) -> Self:
        """Only these rows."""
        columns = {name: getattr(self, name) for name in ROW_FIELDS}
        rows = {name: column[kept] for name, column in columns.items() if column is not None}
        if (extra := self.predicted) is not None:
            rows["predicted"] = Predicted(
                extra.reward[kept], extra.states[:, kept], extra.weight[:, kept]
            )
        return replace(self, complete=False, **rows)

    def without(self, lost: Array) -> Self:
        """Leave rows out because of where they led, and mark the states that this may bias."""
        if not lost.any():
            return self
        doubtful = self.per_state(lost if self.pi is None else lost & (self.pi > 0)) > 0
        return replace(self.select(~lost), doubtful=doubtful | self.uncertain)

    def compact(self) -> Self:
        """Only the states that some row mentions."""
        used = np.zeros(self.size, dtype=bool)
        used[self.state] = used[self.successor] = True
        position = np.cumsum(used) - 1
        return replace(
            self,
            states=self.states[used],
            state=position[self.state],
            successor=position[self.successor],
            untried=None if self.untried is None else self.untried[used],
            doubtful=None if self.doubtful is None else self.doubtful[used],
        )

    @property
    def uncertain(self) -> Array:
        """For each state, whether its equation lacks an untried action or a left-out step."""
        uncertain = np.zeros(self.size, dtype=bool) if self.untried is None else self.untried > 0
        return uncertain if self.doubtful is None else uncertain | self.doubtful


@dataclass(frozen=True, kw_only=True)
class StepsUnder(Steps):
    """Steps that have been put `under` a policy, and so have these three."""

    pair: Array
    pi: Array
    untried: Array


AnySteps = TypeVar("AnySteps", bound=Steps)


def pi_hat(steps: StepsUnder) -> Array:
    """π̂(A_t | S_t) = N(S_t, A_t) / N(S_t) for each row: how often the batch took its action."""
    return np.bincount(steps.pair, steps.count)[steps.pair] / steps.visits[steps.state]
