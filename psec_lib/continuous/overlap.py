"""How well a batch with continuous states covers a policy.

For untried actions, the states are grouped into neighbourhoods, and each is treated like a state
of a table. For overlap, the actions taken are compared with those that the policy would take.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..checks import Array, OfStates
from ..estimate import Fit
from ..function_policies import DeterministicPolicy, FunctionPolicy, SoftmaxPolicy
from ..linalg import discounted_sums
from ..steps import Steps
from ..uncertainty import unbounded
from .features import random_features, standardiser
from .ridge import return_decay

SMALLEST, MOST = 50, 64  # the size of a neighbourhood, and how many there may be
# An action that the policy would have taken this often is not missing by chance. Rarer ones may
# be, and the batch's own steps are then a fair sample without them.
EXPECTED = 12
MISFIT = 0.25  # with poor overlap, the largest error of a fit, as a share of its values' spread
UNCOVERED = 0.05  # the untried probability at which a policy is refused
HOPELESS = 0.99  # the untried probability at which a neighbourhood has no estimate


@dataclass(frozen=True)
class Neighbourhoods:
    centre: Array
    spread: Array
    points: Array  # one standardised point for each

    @classmethod
    def of(cls, states: Array) -> "Neighbourhoods":
        """Halve the states again and again, along the direction in which they vary most."""
        sample = states.reshape(len(states), -1)[:: 1 + len(states) // 20_000]
        centre, spread = standardiser(sample)
        groups = [(sample - centre) / spread]
        while len(groups[-1]) >= 2 * SMALLEST and len(groups) < MOST:
            ordered = (g[np.argsort(g[:, np.argmax(g.var(axis=0))])] for g in groups)
            groups = [half for group in ordered for half in np.array_split(group, 2)]
        return cls(centre, spread, np.array([group.mean(axis=0) for group in groups]))

    def __call__(self, states: Array) -> Array:
        standard = (states.reshape(len(states), -1) - self.centre) / self.spread
        lengths = np.sum(self.points**2, axis=1)
        pieces = np.array_split(standard, 1 + len(standard) // 10_000)
        return np.concatenate([np.argmin(lengths - 2 * p @ self.points.T, axis=1) for p in pieces])


@dataclass(frozen=True)
class UntriedNear:
    neighbourhoods: Neighbourhoods
    untried: Array

    def __call__(self, states: Array) -> Array:
        return self.untried[self.neighbourhoods(states)]


def with_coverage(steps: Steps, policy: FunctionPolicy) -> Steps:
    """Note the overlap, and the policy's probability on actions not tried near each state."""
    states = steps.states[steps.state]
    neighbourhoods = Neighbourhoods.of(states)
    cell, cells = neighbourhoods(states), len(neighbourhoods.points)
    sizes = np.bincount(cell, minlength=cells)
    if isinstance(policy, SoftmaxPolicy):
        chances = policy.probabilities(states)
        expected, tried = np.zeros((2, cells, chances.shape[1]))
        np.add.at(expected, cell, chances)
        tried[cell, steps.action] = 1
        lacking = (tried == 0) & ((expected >= EXPECTED) | ~tried.any(axis=0))
        untried = np.sum(expected * lacking, axis=1) / np.maximum(sizes, 1)
    elif isinstance(policy, DeterministicPolicy):
        lowest, highest = _ranges(_gaps(policy, states, steps.action), cell, cells)
        untried = 1.0 * (((lowest > 0) | (highest < 0)).any(axis=1) & (sizes >= EXPECTED))
    else:
        # The policy's probability beyond the range of the actions taken, in its own units.
        lowest, highest = _ranges(policy.noise(states, steps.action), cell, cells)
        inside = np.maximum(special.ndtr(highest) - special.ndtr(lowest), 1e-300).min(axis=1)
        # A little beyond that range, the regression on actions still holds.
        untried = np.where(
            (sizes * -np.log(inside) >= 2 * EXPECTED) & (inside < 0.5), 1 - inside, 0
        )
    per_state = np.full(steps.size, np.nan)
    per_state[steps.state] = untried[cell]
    return replace(
        steps,
        untried=per_state,
        untried_near=UntriedNear(neighbourhoods, untried),
        overlap=_overlap(policy, states, steps.action),
    )


def check_covered(untried: float) -> None:
    if untried > UNCOVERED:
        raise ValueError(
            f"The batch does not cover this policy: {untried:.0%} of its probability is on actions "
            "that were never tried in those states, and too much to be missing by chance. Collect "
            "data closer to the policy."
        )


def tried_only(policy: FunctionPolicy, actions: Array) -> FunctionPolicy:
    """As in a table, π is renormalised over the discrete actions that the batch has tried."""
    if not isinstance(policy, SoftmaxPolicy):
        return policy
    return SoftmaxPolicy(Masked(policy, np.unique(actions)))


@dataclass(frozen=True)
class Masked:
    policy: SoftmaxPolicy
    tried: Array

    def __call__(self, states: Array) -> Array:
        scores = self.policy.scores(states)
        if len(self.tried) == scores.shape[1]:
            return scores
        masked = np.full((len(states), self.tried[-1] + 1), -np.inf)
        masked[:, self.tried] = np.maximum(scores[:, self.tried], -1e20)
        return masked


def could_have_acted(policy: FunctionPolicy, states: Array, actions: Array) -> bool:
    """Whether the actions depart from the policy by no more than chance, in any kind of state."""
    if isinstance(policy, DeterministicPolicy):
        return _overlap(policy, states, actions) == 1
    if isinstance(policy, SoftmaxPolicy):
        chances = policy.probabilities(states)
        taken, squares = chances[np.arange(len(states)), actions], np.sum(chances**2, axis=1)
        if not taken.all():
            return False
        chosen = actions[:, None] == np.arange(chances.shape[1])
        surprise = np.column_stack([chosen - chances, taken - squares])
        variance = np.column_stack([chances - chances**2, np.sum(chances**3, 1) - squares**2])
    else:
        noise = policy.noise(states, actions)
        surprise = np.hstack([noise, (noise**2 - 1) / np.sqrt(2)])
        variance = np.ones(surprise.shape)
    features = random_features(states, 20)(states)
    # The extra term allows for a rare action, whose count is far from normal.
    allowed = 4.5 * np.sqrt(np.abs(features.T**2 @ variance)) + 2 * np.abs(features).max(0)[:, None]
    return bool((np.abs(features.T @ surprise) <= allowed).all())


def _ranges(values: Array, cell: Array, cells: int) -> tuple[Array, Array]:
    lowest, highest = (np.full((cells, values.shape[1]), end) for end in (np.inf, -np.inf))
    np.minimum.at(lowest, cell, values)
    np.maximum.at(highest, cell, values)
    return lowest, highest


def _gaps(policy: DeterministicPolicy, states: Array, actions: Array) -> Array:
    """The actions less the policy's, or 0 where they differ only by rounding."""
    taken = actions.reshape(len(states), -1)
    gaps = taken - policy.actions(states).reshape(taken.shape)
    return gaps * (np.abs(gaps) > 1e-3 * np.abs(taken).max(axis=0))


def _overlap(policy: FunctionPolicy, states: Array, actions: Array) -> float:
    """The mean of π(A_t | S_t), over what it would be if π had chosen; 1 if within chance of it."""
    if isinstance(policy, DeterministicPolicy):
        return float(np.mean(~_gaps(policy, states, actions).any(axis=1)))
    if isinstance(policy, SoftmaxPolicy):
        chances = policy.probabilities(states)
        taken, expected = chances[np.arange(len(states)), actions], np.sum(chances**2, axis=1)
        variance = np.sum(chances**3, axis=1) - expected**2
    else:
        noise = policy.noise(states, actions)
        taken, size = np.exp(-0.5 * np.sum(noise**2, axis=1)), np.full(len(states), noise.shape[1])
        expected, variance = 0.5 ** (size / 2), (1 / 3) ** (size / 2) - 0.5**size
    by_chance = taken.sum() >= expected.sum() - 4 * np.sqrt(abs(variance.sum())) - 1e-9
    return 1.0 if by_chance else float(taken.sum() / expected.sum())


@dataclass(frozen=True)
class WhereTried:
    predict: OfStates
    untried_near: OfStates

    def __call__(self, states: Array) -> Array:
        return np.where(self.untried_near(states) < HOPELESS, self.predict(states), np.nan)


def within_reach(fit: Fit, steps: Steps, gamma: float, errors: Array | None = None) -> Fit:
    """As in a table: no bound on the error if actions are untried, and no value if all are.

    Overlap is poor if not even one stretch of the batch is expected to follow the policy for as
    long as rewards matter. The values then rest on the model alone, so they are refused unless
    it satisfies the policy's Bellman equation closely, and have no bound on their error.
    Its `errors` in that equation are by default those of the steps.
    """
    if steps.untried_near is None or steps.overlap is None:
        return fit
    assert steps.episode is not None
    length = len(steps) / (1 + np.count_nonzero(np.diff(steps.episode)))
    horizon = length if gamma == 1 else min(length, 1 / (1 - gamma))
    poor = len(steps) * steps.overlap**horizon < 1
    if not (poor or steps.uncertain.any()):
        return fit
    predict = WhereTried(fit.predict, steps.untried_near)
    values = predict(steps.states[steps.state])
    if poor and (known := ~np.isnan(values)).any():
        errors = steps.errors(fit.predict, gamma) if errors is None else errors
        misfit = discounted_sums(errors, return_decay(steps, gamma))
        if (
            np.sqrt(np.mean(misfit[known] ** 2))
            > MISFIT * values[known].std() + 1e-6 * np.abs(values[known]).max()
        ):
            raise ValueError(
                f"The batch overlaps too little with the policy. Its actions agree with the "
                f"policy's {steps.overlap:.0%} as often as the policy's own would, so none of it "
                f"follows the policy for the {horizon:.0f} steps that matter, and the model does "
                "not fit well enough to bridge the gap. Collect data closer to the policy, or "
                "lower gamma."
            )
    return fit._replace(predict=predict, stderr=unbounded)
