"""PSEC and importance sampling where no state repeats, so that nothing can be counted."""

from typing import Protocol

import numpy as np

from ..batch import Batch
from ..behaviour import log_ratios
from ..checks import DivergenceError, Seed
from ..function_policies import DensityPolicy, for_steps, with_density
from ..models import Model
from ..policies import Policy
from ..steps import Steps
from ..tally import in_order
from ..usable import usable
from .additive import check_size, mean_minus_taken, trust, with_predictions
from .dynamics import ActionCode, learned_dynamics
from .overlap import tried_only, with_coverage
from .tilt import Tilt


class PolicyModel(Protocol):
    def fit(self, batch: Batch, policy: DensityPolicy) -> DensityPolicy: ...


def corrected(
    batch: Batch,
    policy: Policy,
    model: Model,
    correction: str,
    policy_model: PolicyModel | None,
    seed: Seed,
) -> Steps:
    """The usable steps of `psec_td`, by predicted advantages or by a fitted π̂."""
    if correction != "additive":
        policy = with_density(policy, batch.states, batch.actions)
        fitted = (policy_model or Tilt(seed=seed)).fit(batch, policy)
        return importance_weighted(batch, policy, fitted, model, correction)
    policy = for_steps(policy, batch.states, batch.actions)
    check_size(policy, batch.states)
    steps = with_coverage(in_order(batch), policy)
    policy = tried_only(policy, batch.actions)
    actions, weights = mean_minus_taken(policy, batch.states, batch.actions, seed)
    dynamics = learned_dynamics(batch, ActionCode.of(batch, policy), seed)
    share = trust(batch.states, seed)
    return usable(with_predictions(steps, dynamics, actions, weights, share, model), model)


def importance_weighted(
    batch: Batch, policy: Policy, behaviour: Policy | None, model: Model, correction: str
) -> Steps:
    """The usable steps, weighted by the ratio of two policies' densities."""
    policy = with_density(policy, batch.states, batch.actions)
    logs = log_ratios(batch, policy, behaviour)
    if not logs.max() < 50:
        raise DivergenceError(
            f"The ratio in row {np.argmax(logs)} is e^{logs.max():.0f}: the behaviour policy "
            "gives that action almost no chance. Check it, or fit it with more regularisation."
        )
    return usable(with_coverage(in_order(batch), policy).weighted(np.exp(logs), correction), model)
