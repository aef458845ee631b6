"""Fitted Q evaluation: learn action values, and average them over the policy."""

import pickle
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from scipy.special import ndtri

from .batch import Batch, check_batch
from .checks import Array, OfStates, Seed, generator
from .continuous.additive import SAMPLED_ACTIONS, mean_minus_taken
from .continuous.dynamics import ActionCode
from .continuous.features import standardiser
from .continuous.mlp import MLP
from .continuous.overlap import within_reach
from .estimate import Estimate, Fit
from .function_policies import FunctionPolicy, GaussianPolicy
from .model_based import Setting
from .models import Linear, Model, as_model
from .policies import Policy
from .steps import Predicted, Steps
from .tally import in_order
from .td import psec_td


def fitted_q(
    batch: Batch, policy: Policy, gamma: float, model: Model | None = None, *, seed: Seed = 0
) -> Estimate:
    """The fixed point of fitted Q evaluation, which learns no model of the environment.

    It regresses Q(S_t, A_t) on the target below until nothing changes, and returns V::

        R_t + γ V(S_t+1),     where V(s) = Σ_a π(a | s) Q(s, a)

    A Gaussian policy is averaged over a few stratified actions. In a table the values are those
    of `psec_td`, and `expected_sarsa` gives Q itself.

    Args:
        batch: The data, from any policy.
        policy: The policy to evaluate. It needs no density.
        gamma: The discount factor.
        model: For continuous states. An `MLP`, the default, takes the state and the action. A
            `Linear` gives features of the state, which are multiplied by 1 and by each coordinate
            of the action, or each of its one-hot entries.
        seed: Fixes the default network and the sampled actions.

    Returns:
        An `Estimate` of state values. With continuous states it has no standard errors, and
        keeps a copy of the policy.

    Raises:
        ValueError: With continuous states, if the batch overlaps too little with the policy.

    Example:
        >>> batch = pl.Batch([0, 0, 0], [0, 0, 1], [30, 30, 60], [1, 1, 2], [True] * 3)
        >>> pl.fitted_q(batch, [[0.5, 0.5]], gamma=1.0).predict(0)
        45.0
    """
    check_batch(batch)
    if batch.discrete:
        if model is not None:
            raise ValueError("With discrete states fitted_q uses a table: leave model out.")
        return replace(psec_td(batch, policy, gamma), method="Fitted Q")
    setting, rng = Setting.of(batch, policy, gamma), generator(seed)
    pickled_policy = _pickled(setting.policy)
    model = MLP(seed=rng) if model is None else as_model(model, batch)
    q, code, steps = fitted_action_values(batch, setting.policy, gamma, model, rng)
    slices = ndtri((np.arange(SAMPLED_ACTIONS) + 0.5) / SAMPLED_ACTIONS)
    half = np.tile(slices[: SAMPLED_ACTIONS // 2, None] / slices.std(), batch.actions[0].size)
    half = rng.permuted(half, axis=0) * rng.choice([-1, 1], half.shape)
    values = Averaged(q, code, pickled_policy, np.concatenate([half, -half]))
    fit = within_reach(Fit(values), setting.steps, gamma, steps.errors(q, gamma))
    return setting.estimate("Fitted Q", fit.predict)


def _pickled(policy: FunctionPolicy) -> bytes:
    try:
        return cloudpickle.dumps(policy)
    except (pickle.PicklingError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"fitted_q keeps a copy of the policy, but this one cannot be pickled: {error} "
            "Use evaluate, which needs no copy."
        ) from error


class ActionValues(NamedTuple):
    q: OfStates  # of pairs, as `code` makes them
    code: ActionCode
    steps: Steps  # between those pairs


def fitted_action_values(
    batch: Batch, policy: FunctionPolicy, gamma: float, model: Model, rng: np.random.Generator
) -> ActionValues:
    code = ActionCode.of(batch, policy)
    pairs = code(batch.states, batch.actions)
    if isinstance(model, Linear):
        products = Products(model, batch.states.shape[1:], *standardiser(pairs), code.kinds is None)
        model = Linear(products, model.ridge)

    # The target is SARSA's plus its mean less itself. Those pairs form episodes, whose λ-returns
    # let a model choose its ridge and train quickly, and the fixed point is the same.
    arrived = batch.next_states.copy()
    arrived[batch.terminated] = batch.states[batch.terminated]  # in place of any placeholder
    drawn = policy.sample(arrived[batch.ends], rng)
    following = np.roll(batch.actions, -1, axis=0).astype(np.result_type(batch.actions, drawn))
    following[batch.ends] = drawn.reshape(following[batch.ends].shape)
    flags = batch.terminated, batch.truncated
    steps = in_order(
        Batch.unchecked(pairs, batch.actions, batch.rewards, code(arrived, following), *flags)
    )
    actions, weights = mean_minus_taken(policy, arrived, following, rng)
    alternatives = np.array([code(arrived, action) for action in actions])
    mean = Predicted(np.zeros(len(batch)), alternatives, weights * ~batch.terminated)
    steps = replace(steps, predicted=mean)
    return ActionValues(model.fit(steps, gamma).predict, code, steps)


@dataclass(frozen=True)
class Products:
    """Each feature of the state, times 1 and times each standardised entry of the action."""

    model: Linear
    shape: tuple[int, ...]
    centre: Array
    spread: Array
    continuous: bool

    def __call__(self, pairs: Array) -> Array:
        size = int(np.prod(self.shape))
        features = self.model.design(pairs[:, :size].reshape(-1, *self.shape))
        actions = ((pairs - self.centre) / self.spread)[:, size + (not self.continuous) :]
        return np.hstack([features, *(features * column[:, None] for column in actions.T)])


@dataclass(frozen=True)
class Averaged:
    """V from Q. The same noise serves every state, so a value does not depend on its company."""

    q: OfStates
    code: ActionCode
    pickled_policy: bytes
    noise: Array

    def __call__(self, states: Array) -> Array:
        policy: FunctionPolicy = cloudpickle.loads(self.pickled_policy)
        weights: Any = np.full((len(self.noise), 1), 1 / len(self.noise))
        if isinstance(policy, GaussianPolicy):
            actions = policy.means(states) + policy.stds(states) * self.noise[:, None]
        else:
            actions, weights = policy.alternatives(states, 2, generator(0))
        q = np.array([self.q(self.code(states, action)) for action in actions])
        return np.asarray(np.sum(np.where(weights > 0, weights * q, 0), axis=0))
