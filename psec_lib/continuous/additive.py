"""The additive correction for continuous states.

No state repeats, so nothing can be counted. Instead the batch is asked what each action does:
a regression predicts the next state, the reward and the chance of going on. That gives a
predicted TD target ŷ(s, a) for any action, and each observed target y becomes

    y - trust(s) * (ŷ(s, a) - the mean of ŷ(s, ·) under π).

The bracket is an estimated advantage. It has mean zero under π however poor the regression is,
and it cancels the luck of the action draw as far as the regression is good.
"""

from dataclasses import replace

import numpy as np

from ..checks import Array, Seed, generator
from ..function_policies import FunctionPolicy, SoftmaxPolicy
from ..models import Model
from ..steps import Predicted, Steps
from .dynamics import Dynamics, stepped
from .features import random_features

SAMPLED_ACTIONS = 8
MAX_PREDICTED = 75_000_000  # numbers in the predicted states


def check_size(policy: FunctionPolicy, states: Array) -> None:
    actions = len(policy.alternatives(states[:1], SAMPLED_ACTIONS, generator(0))[0])
    if actions * states.size > MAX_PREDICTED:
        raise ValueError(
            f"{len(states):,} steps, times {actions} actions to predict from each, times "
            f"{states[0].size} coordinates is over the limit of {MAX_PREDICTED:,}. Use fewer "
            "episodes, or psec_td with correction='error'."
        )


def mean_minus_taken(
    policy: FunctionPolicy, states: Array, taken: Array, seed: Seed, samples: int = SAMPLED_ACTIONS
) -> tuple[Array, Array]:
    """Actions, and weights that turn any f(action) into its mean under π less f(taken)."""
    actions, weights = policy.alternatives(states, samples, generator(seed))
    if isinstance(policy, SoftmaxPolicy):
        weights = weights - (actions == taken)
        needed = weights.any(axis=1) | (actions[:, 0] == taken[0])
        return actions[needed], weights[needed]
    actions = np.concatenate([actions, taken.reshape(actions[:1].shape)])
    return actions, np.concatenate([weights, -np.ones((1, len(taken)))])


def trust(states: Array, seed: Seed) -> Array:
    """One minus each state's leverage: near 1 in a crowd of states, near 0 for a lone one.

    From a lone state, the other actions lead where the value model has no data, and
    bootstrapping from there can run away. A table leaves a state seen once uncorrected too.
    """
    features = random_features(states, 100, width=1.5, seed=seed)(states)
    gram = features.T @ features + 0.01 * np.eye(features.shape[1])
    return 1 - np.einsum("ij,ij->i", features @ np.linalg.inv(gram), features)


def outcomes(dynamics: Dynamics, states: Array, actions: Array) -> tuple[Array, ...]:
    """Next states, rewards and survival, each with a first axis for the rows of `actions`."""
    each = zip(*(stepped(dynamics, states, action) for action in actions), strict=True)
    return tuple(map(np.array, each))


def with_predictions(
    steps: Steps, dynamics: Dynamics, actions: Array, weights: Array, share: Array, model: Model
) -> Steps:
    """Add to each target a `share` of the weighted sum of the actions' predicted targets."""
    states = steps.states[steps.state]
    following, rewards, survival = outcomes(dynamics, states, actions)
    seen = steps.states[steps.visits > 0]
    covered = model.covers(seen, following.reshape(-1, *states.shape[1:]))
    # A state keeps all of its alternatives or none, so that their weights still balance.
    known = (covered.reshape(weights.shape) | (survival == 0) | (weights == 0)).all(axis=0)
    weights = weights * share * known
    return replace(
        steps,
        predicted=Predicted(np.sum(weights * rewards, axis=0), following, weights * survival),
        uncorrected=float(1 - np.mean(share * known)),
        doubtful=steps.uncertain | (steps.per_state(~known) > 0),
    )
