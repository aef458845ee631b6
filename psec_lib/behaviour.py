"""How likely the policy that made a batch was to take each of its actions."""

import numpy as np

from .batch import Batch
from .checks import Array, shown
from .function_policies import with_density
from .policies import Policy
from .steps import Steps
from .tally import in_order


def behaviour_probability(batch: Batch, steps: Steps, behaviour: Policy | None) -> Array:
    """β(A_t | S_t) for some of the batch's steps, from the policy or else the propensities."""
    if behaviour is None:
        assert steps.propensity is not None
        return steps.propensity
    if not (beta := steps.under(behaviour).pi if len(steps) else np.empty(0)).all():
        row = np.argmin(in_order(batch).under(behaviour).pi)
        raise ValueError(
            f"Row {row} takes action {shown(batch.actions[row])} in state "
            f"{shown(batch.states[row])}, where the behaviour policy gives it probability 0. "
            "That policy cannot have produced this batch."
        )
    return beta


def log_ratios(batch: Batch, policy: Policy, behaviour: Policy | None) -> Array:
    """log π(A_t | S_t) - log β(A_t | S_t), for policies that are functions."""
    seen = batch.states, batch.actions
    logs = with_density(policy, *seen).log_density(*seen)
    if behaviour is None and batch.propensities is not None:
        return logs - np.log(batch.propensities)
    return logs - with_density(behaviour, *seen, "behaviour").log_density(*seen)
