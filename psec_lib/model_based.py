"""Certainty equivalence for any states: the policy's value in a model learned from the batch."""

from dataclasses import dataclass, replace

import numpy as np

from .batch import Batch, check_batch
from .checks import Array, OfStates, Seed, check_fraction, generator
from .continuous.additive import check_size
from .continuous.imagined import fitted_values, imagine
from .continuous.overlap import check_covered, tried_only, with_coverage
from .continuous.regressor import effort
from .continuous.world import LearnedModel, learn_model
from .estimate import Estimate, Fit, estimate_of
from .fixed_point import check_solvable
from .function_policies import FunctionPolicy, for_steps
from .models import TABLE
from .policies import Policy
from .steps import Steps
from .tally import in_order
from .td import psec_td
from .threads import one_thread

STRAY = 0.1  # the share of its steps that another policy may take outside the batch's range


def model_based(batch: Batch, policy: Policy, gamma: float, seed: Seed = 0) -> Estimate:
    """The policy's values in a model of the environment that is learned from the batch alone.

    They solve the Bellman equation with the known π, and the learned r̂ and P̂::

        V(s) = Σ_a π(a | s) [r̂(s, a) + γ Σ_s' P̂(s' | s, a) V(s')]

    With discrete states the model is a table of counts, and this is `psec_td`. With continuous
    states it is `learn_model`, which needs the "neural" extra. The policy is run in it for
    thousands of episodes, and a network is fitted to their returns. The values are only as good
    as the model, which `evaluate` tests and this function does not.

    Args:
        batch: The data, from any policy.
        policy: The policy to evaluate. It needs no density.
        gamma: The discount factor.
        seed: Fixes the training and the simulated episodes.

    Returns:
        An `Estimate`. With continuous states it has no standard errors.

    Raises:
        ValueError: With continuous states, if the batch does not cover the policy's actions, or
            if it comes from another policy and this one leaves the states that it shows.
        DivergenceError: If the simulated episodes last too long for this `gamma`.

    Example:
        >>> batch = pl.Batch([0, 0, 0], [0, 0, 1], [30, 30, 60], [1, 1, 2], [True] * 3)
        >>> pl.model_based(batch, [[0.5, 0.5]], gamma=1.0).predict(0)
        45.0
    """
    check_batch(batch)
    if batch.discrete:
        return replace(psec_td(batch, policy, gamma), method="Model-based")
    setting = Setting.of(batch, policy, gamma)
    with one_thread():
        return setting.estimate("Model-based", setting.in_model(generator(seed))[1])


@dataclass(frozen=True)
class Setting:
    """A batch with continuous states, and a policy that it covers."""

    batch: Batch
    policy: FunctionPolicy
    gamma: float
    steps: Steps

    @classmethod
    def of(cls, batch: Batch, policy: Policy, gamma: float) -> "Setting":
        check_fraction("gamma", gamma)
        policy = for_steps(policy, batch.states, batch.actions)
        check_size(policy, batch.states)
        steps = with_coverage(check_solvable(in_order(batch), gamma, 0.0, TABLE), policy)
        assert steps.untried is not None
        check_covered(float(steps.untried[steps.state].mean()))
        return cls(batch, tried_only(policy, batch.actions), gamma, steps)

    def in_model(self, rng: np.random.Generator) -> tuple[LearnedModel, OfStates]:
        """A learned model, and the policy's values in it."""
        world = learn_model(self.batch, rng)
        episodes = imagine(world, self.policy, self.batch, self.gamma)
        if self.steps.overlap != 1 and (share := _outside(episodes.states, self.steps)) > STRAY:
            raise ValueError(
                f"The batch does not cover this policy. In the learned model, {share:.0%} of its "
                "steps are outside the range of the batch's states. Collect data closer to it."
            )
        return world, fitted_values(episodes, self.gamma, effort(len(self.batch)), rng)

    def estimate(self, name: str, values: OfStates) -> Estimate:
        return estimate_of(name, self.batch, self.steps, Fit(values))


def _outside(states: Array, steps: Steps) -> float:
    low, high = steps.states.min(axis=0), steps.states.max(axis=0)
    margin = 0.05 * (high - low)
    beyond = (states < low - margin) | (states > high + margin)
    return float(beyond.reshape(len(states), -1).any(axis=1).mean())
