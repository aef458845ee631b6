"""Policies that are functions of the state: softmax, Gaussian and deterministic."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import special

from .checks import Array, checked_rows, detached, shown
from .labels import is_discrete
from .torch_modules import Output, is_module, on_arrays

StateFunction = Callable[[Array], Any]


@dataclass(frozen=True)
class SoftmaxPolicy:
    """Chooses action a = 0, 1, ... with probability proportional to exp(logits(s)[a]).

    Args:
        logits: A function or torch module from an array of n states to an (n, actions) array.

    Example:
        >>> policy = pl.SoftmaxPolicy(lambda states: np.log([[1, 3]] * len(states)))
        >>> policy.probabilities(np.zeros((1, 4)))
        array([[0.25, 0.75]])
    """

    logits: StateFunction

    def __post_init__(self) -> None:
        object.__setattr__(self, "logits", on_arrays(self.logits))

    def scores(self, states: Array) -> Array:
        """The (n, actions) array of logits, checked."""
        # A logit of -inf masks an action, and -1e30 gives it the same probability of 0.
        logits = np.maximum(detached(self.logits(states)), np.float64(-1e30))
        return checked_rows("logits", logits, states)

    def probabilities(self, states: Array) -> Array:
        """The (n, actions) array of action probabilities."""
        logits = self.scores(states).T.copy()
        logits -= logits.max(axis=0)  # reducing along the long axis is faster
        weights = np.exp(logits, out=logits)
        weights /= weights.sum(axis=0)
        return weights.T

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        """One action for each state."""
        return sample_rows(self.probabilities(states), rng)

    def log_density(self, states: Array, actions: Array) -> Array:
        """The log probability of each action in its state."""
        logs = special.log_softmax(self.scores(states), axis=1)
        return logs[np.arange(len(states)), positions_of(actions, logs.shape[1], "action")]

    def alternatives(
        self, states: Array, count: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Every action, shape (actions, n), and the weights that average over them."""
        weights = self.probabilities(states).T
        return np.broadcast_to(np.arange(len(weights))[:, None], weights.shape), weights


@dataclass(frozen=True)
class GaussianPolicy:
    """Adds independent normal noise to a mean action.

    Args:
        mean: A function or torch module from an array of n states to an (n, k) array.
        std: The noise's standard deviation: one positive number, or k of them, or a function or
            module that gives them for each state.

    Example:
        >>> policy = pl.GaussianPolicy(lambda states: 2 * states, std=0.5)
        >>> policy.noise(states=np.array([[1.0]]), actions=np.array([[3.0]]))
        array([[2.]])
    """

    mean: StateFunction
    std: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", on_arrays(self.mean))
        object.__setattr__(self, "std", on_arrays(self.std))
        std = np.asarray(1.0 if callable(self.std) else self.std, dtype=float)
        if std.ndim > 1 or not (np.isfinite(std) & (std > 0)).all():
            raise ValueError(f"std must be one positive number or one per action, not {self.std}.")

    def means(self, states: Array) -> Array:
        """The (n, k) array of mean actions."""
        return checked_rows("mean", self.mean(states), states)

    def stds(self, states: Array) -> Array:
        """The standard deviations, in a shape that broadcasts against the means."""
        if not callable(self.std):
            return np.asarray(self.std, dtype=float)
        stds = checked_rows("std", self.std(states), states)
        if (wrong := (stds <= 0).any(axis=1)).any():
            raise ValueError(
                f"std must be positive, but is {stds[wrong][0].tolist()} in state "
                f"{shown(states[wrong][0])}. If these are logarithms, take their exponential."
            )
        return stds

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        """One action for each state, shape (n, k)."""
        means = self.means(states)
        return means + self.stds(states) * rng.standard_normal(means.shape)

    def noise(self, states: Array, actions: Array) -> Array:
        """The standard normal draws that turn the mean into these actions."""
        _check_size(means := self.means(states), actions)
        return (actions.reshape(means.shape) - means) / self.stds(states)

    def log_density(self, states: Array, actions: Array) -> Array:
        """The log density of each action in its state."""
        noise = self.noise(states, actions)
        return (-0.5 * noise**2 - np.log(np.sqrt(2 * np.pi) * self.stds(states))).sum(axis=1)

    def alternatives(
        self, states: Array, count: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """An even `count` of actions, shape (count, n, k), and weights that average over them.

        They are mirrored pairs, one from each of `count` equally likely slices of the normal.
        The average is unbiased, and exact for any function that is linear in the action.
        """
        means, half = self.means(states), count // 2
        slices = np.broadcast_to(np.arange(half)[:, None, None], (half, *means.shape))
        position = rng.permuted(slices, axis=0) + 1 - rng.random(slices.shape)
        noise = special.ndtri(position / count) * rng.choice([-1, 1], slices.shape)
        actions = means + self.stds(states) * np.concatenate([noise, -noise])
        return actions, np.full(actions.shape[:2], 1 / count)


@dataclass(frozen=True)
class DeterministicPolicy:
    """Takes one action in each state. It has no density, so ratios need discrete actions.

    Args:
        action: A function or torch module from an array of n states to their actions: n integers,
            or an (n, k) array of floats.

    Example:
        >>> policy = pl.DeterministicPolicy(lambda states: (states[:, 0] > 0).astype(int))
        >>> policy.actions(np.array([[-1.0], [2.0]]))
        array([0, 1])
    """

    action: StateFunction

    def __post_init__(self) -> None:
        object.__setattr__(self, "action", on_arrays(self.action))

    def actions(self, states: Array) -> Array:
        """The action in each state."""
        output = np.asarray(detached(self.action(states)))
        rows = checked_rows("action", output, states)
        return rows[:, 0].astype(int) if output.dtype.kind in "biu" and rows.shape[1] == 1 else rows

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        """The same as `actions`."""
        return self.actions(states)

    def alternatives(
        self, states: Array, count: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """The one action, shape (1, n, ...), and its weight of 1."""
        return self.actions(states)[None], np.ones((1, len(states)))


DensityPolicy = SoftmaxPolicy | GaussianPolicy
FunctionPolicy = SoftmaxPolicy | GaussianPolicy | DeterministicPolicy


def function_policy(policy: Any, states: Array, discrete: bool | None = None) -> FunctionPolicy:
    """One of the three classes. A torch module is told by its output for a few of the `states`."""
    if is_module(policy):
        return _from_module(policy, states[:16], discrete)
    if not isinstance(policy, FunctionPolicy):
        raise ValueError(
            "With continuous states or a simulator, a policy must be a SoftmaxPolicy, a "
            "GaussianPolicy, a DeterministicPolicy or a torch module, not a "
            f"{type(policy).__name__}."
        )
    return policy


def for_steps(policy: Any, states: Array, actions: Array) -> FunctionPolicy:
    """The policy, checked against these steps. With discrete actions it is always a softmax."""
    policy = function_policy(policy, states, is_discrete(actions))
    if isinstance(policy, DeterministicPolicy):
        chosen = policy.actions(states)
        if is_discrete(actions) and chosen.ndim == 1:
            positions_of(actions, np.iinfo(int).max, "action")
            return SoftmaxPolicy(_Certain(policy, int(actions.max()) + 1))
        _check_size(chosen.reshape(len(states), -1), actions)
    else:
        policy.log_density(states, actions)
    return policy


def with_density(policy: Any, states: Array, actions: Array, name: str = "policy") -> DensityPolicy:
    policy = for_steps(policy, states, actions)
    if isinstance(policy, DeterministicPolicy):
        raise ValueError(
            f"This estimator weights steps by densities, and a deterministic {name} with "
            "continuous actions has none. Use evaluate, model_based or fitted_q."
        )
    return policy


@dataclass(frozen=True)
class _Certain:
    """Logits that make one action certain. A last column stands for any that was never tried."""

    policy: DeterministicPolicy
    tried: int

    def __call__(self, states: Array) -> Array:
        chosen = self.policy.actions(states)
        column = np.where((chosen >= 0) & (chosen < self.tried), chosen, self.tried)
        return np.where(column[:, None] == np.arange(self.tried + 1), 0.0, -np.inf)


def _from_module(module: Any, states: Array, discrete: bool | None) -> FunctionPolicy:
    kind = Output(module).kind(states)
    if kind == "categorical":
        return SoftmaxPolicy(Output(module, "logits"))
    if kind == "normal":
        return GaussianPolicy(Output(module, "mean"), Output(module, "stddev"))
    if discrete is None:
        raise ValueError(
            "Nothing here shows whether the module gives logits or actions. Pass "
            "SoftmaxPolicy(module) or DeterministicPolicy(module)."
        )
    if kind == "integers" or not discrete:
        return DeterministicPolicy(module)
    if Output(module)(states).size == len(states):
        raise ValueError("The actions are discrete, so the module must give a number for each.")
    return SoftmaxPolicy(Output(module, "log") if kind == "probabilities" else module)


def _check_size(chosen: Array, actions: Array) -> None:
    if actions.size != chosen.size:
        raise ValueError(
            f"The policy's actions have {chosen.shape[1]} entries "
            f"but the batch's have {actions.size // len(actions)}."
        )


def sample_rows(probabilities: Array, rng: np.random.Generator) -> Array:
    """One column index for each row of probabilities."""
    *edges, total = accumulate(probabilities.T)  # a few long additions beat cumsum on short rows
    draw = rng.random(len(probabilities)) * total
    return sum((edge <= draw for edge in edges), np.zeros(len(draw), dtype=int))


def positions_of(ids: Array, size: int, kind: str) -> Array:
    if ids.ndim != 1 or ids.dtype == object or not is_discrete(ids):
        raise ValueError(
            f"This policy numbers its {kind}s from 0, but the batch has {kind} {shown(ids[0])}. "
            "For labels, give the policy as a mapping or a DataFrame."
        )
    if (outside := (ids < 0) | (ids >= size)).any():
        raise ValueError(
            f"The policy covers {kind}s 0 to {size - 1}, but not {kind} {ids[outside][0]}."
        )
    return ids
