"""Tabular PSEC that trusts each action's mean only as far as its count warrants."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from .batch import Batch
from .checks import Array, OfStates
from .estimate import Estimate
from .fixed_point import fixed_point, table_values
from .labels import encode, examples
from .models import TABLE
from .policies import Policy, policy_pieces
from .solvers import Iteration
from .steps import Steps, StepsUnder
from .tally import tally
from .usable import usable

ROUNDS = 2  # the strength is estimated from TD's values, and then again from the shrunk ones


def shrunk_estimate(
    plain: Estimate, batch: Batch, policy: Policy, gamma: float,
    solver: Iteration | None, weighting: str,
) -> Estimate:  # fmt: skip
    """The shrunk form of a `plain` PSEC estimate."""
    steps = usable(tally(batch).under(policy), TABLE)
    # Shrinking pulls towards the behaviour's value, which is harmless only if that is the policy.
    if not len(steps) or (exempt := departures(steps, policy)).all():
        return plain
    weighted = shrunk(steps, gamma, exempt).steps
    estimate = fixed_point("Shrunk PSEC", batch, weighted, gamma, 0.0, TABLE, solver, weighting)
    assert plain.fitted.stderr is not None
    errors = ShrunkErrors(estimate.fitted.predict, plain.fitted.predict, plain.fitted.stderr)
    return replace(estimate, fitted=estimate.fitted._replace(stderr=errors))


class Shrunk(NamedTuple):
    """With k = N(s, a) / (N(s, a) + κ), an action is worth k q̂(s, a) + (1 - k) μ(s)."""

    steps: Steps  # weighted so that each state's value is the mean of that under π
    kappa: float
    action_values: Array  # for each row's action
    common: Array  # μ, for each state: the k-weighted mean of its q̂, and any untried action's worth


def shrunk(steps: StepsUnder, gamma: float, exempt: Array | bool = False) -> Shrunk:
    """The states marked `exempt` get plain PSEC."""
    first, pair = examples(steps.pair)
    state, pi, n = steps.state[first], steps.pi[first], np.bincount(pair, steps.count)
    exempt = np.broadcast_to(exempt, steps.size)[state]

    def total(values: Array) -> Array:
        return np.bincount(state, values, steps.size)

    weighted = steps
    for _ in range(ROUNDS):
        onward = table_values(weighted, gamma)[steps.successor]
        targets = steps.reward + gamma * steps.survival * onward
        q = np.bincount(pair, steps.count * targets) / n
        within = float(steps.count @ (targets - q[pair]) ** 2)
        within += 0.0 if steps.spread is None else steps.spread.sum()
        kappa = _strength(state, n, q, within)
        trust = n / (n + kappa)
        # The trust may be 0 throughout, and its proportions are then those of the counts.
        share = n if kappa == np.inf else trust
        share = share / total(share)[state]
        weight = pi * trust + (1 - total(pi * trust))[state] * share
        weight = np.where(exempt, pi, weight)
        weighted = steps.weighted((weight * total(n)[state] / n)[pair], on="error", counted=True)
    common = total(share * q)
    return Shrunk(weighted, kappa, (trust * q + (1 - trust) * common[state])[pair], common)


def _strength(state: Array, n: Array, q: Array, within: float) -> float:
    """κ = σ² / τ²: the noise in one target, over the variance between a state's action values.

    Both are estimated by the method of moments, from all the states together.
    """
    visits = np.bincount(state, n)
    seen, freedom = visits > 0, n.sum() - len(n)
    if not freedom or len(n) == seen.sum():
        return np.inf
    noise, mean = within / freedom, np.bincount(state, n * q)[state] / visits[state]
    between = n @ (q - mean) ** 2 - noise * (len(n) - seen.sum())
    size = np.sum(visits[seen] - np.bincount(state, n**2)[seen] / visits[seen])
    return float(noise * size / between) if between > 0 else np.inf


def departures(steps: StepsUnder, policy: Policy) -> Array:
    """The states whose action counts are too far from the policy's to be chance.

    A state is marked if some action is far too common there, by the binomial distribution. Every
    state is marked if Σ_s Σ_a (N(s, a) - N(s) π(a | s))² / N(s) is over four standard deviations
    above its mean under π, or if Σ_t π(A_t | S_t) is that far from its own.
    """
    visits = steps.visits
    same = np.bincount(steps.pair, steps.count)[steps.pair]
    second, third = moments = np.zeros((2, steps.size))
    tables = policy_pieces(policy, steps.states[visits > 0], encode(steps.action)[0])
    sums = [[(table**power).sum(axis=1) for power in (2, 3)] for _, table, _ in tables]
    moments[:, visits > 0] = np.hstack(sums)
    distance = steps.per_state(steps.count * (same - 2 * visits[steps.state] * steps.pi))
    excess = (distance + visits**2 * second) / np.maximum(visits, 1) - (1 - second) * (visits > 0)
    variance = 2 * (visits - 1) * (second - 2 * third + second**2) + 4 * (third - second**2)
    variance = np.maximum(variance, 0) * (visits > 0) / np.maximum(visits, 1)
    overall = excess.sum() > 4 * np.sqrt(variance.sum()) + 1e-6 or not steps.pi.all()
    # Small departures that agree across the states show up in the totals.
    chosen = steps.count @ (steps.pi - second[steps.state])
    overall |= abs(chosen) > 4 * np.sqrt(abs(visits @ (third - second**2))) + 1
    rows = examples(steps.pair)[0]
    state = steps.state[rows]
    chance = bdtrc(
        same[rows].astype(int) - 1, visits[state].astype(int), steps.pi[rows].clip(max=1)
    )
    return overall | (np.bincount(state, chance < 1e-3 / len(rows), steps.size) > 0)


@dataclass(frozen=True)
class ShrunkErrors:
    """Shrinking adds a bias that the batch cannot measure. So this is PSEC's error, and the gap."""

    values: OfStates
    plain: OfStates
    plain_errors: OfStates

    def __call__(self, states: Array) -> Array:
        return np.asarray(
            np.hypot(self.plain_errors(states), self.values(states) - self.plain(states))
        )
