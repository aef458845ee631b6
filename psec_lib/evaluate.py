"""`evaluate`: what the book advises, for any states, with nothing to tune."""

from dataclasses import dataclass, replace

import numpy as np

from .batch import Batch, check_batch
from .checks import Array, DivergenceError, OfStates, Seed, generator
from .continuous.additive import mean_minus_taken, outcomes
from .continuous.features import COSINES, random_features
from .continuous.overlap import EXPECTED, MISFIT, check_covered
from .continuous.ridge import Clipped
from .continuous.world import LearnedModel
from .estimate import Estimate, noting
from .linalg import discounted_sums
from .model_based import Setting
from .models import Linear
from .policies import Policy
from .span import check_features
from .tally import tally
from .td import psec_td
from .threads import one_thread

MODEL, REAL = "the model", {"TD": 0.0, "Monte Carlo": 1.0}  # with the λ of each


def evaluate(batch: Batch, policy: Policy, gamma: float, seed: Seed = 0) -> Estimate:
    """The book's advice for estimating a policy's values.

    With discrete states it is `psec_td` with ``correction="shrunk"``. With continuous states it
    needs the "neural" extra, and blends three estimates::

        V = w₁ V_model + w₂ V_TD + w₃ V_MonteCarlo,     w ≥ 0,  Σ w = 1

    The first is `model_based`. The others are linear in random features, and are fitted to the
    real steps, with the model's advantages subtracted from the rewards. The shares w are those
    that best predict the real episodes' returns, less the same advantages, when each episode is
    held out of the TD and Monte Carlo fits.

    Args:
        batch: The data.
        policy: The policy to evaluate. It needs no density.
        gamma: The discount factor.
        seed: Fixes everything random.

    Returns:
        An `Estimate`, whose `diagnostics` give the `shares` and the `reason` for them. With
        continuous states it has no standard errors.

    Raises:
        ValueError: If the batch does not cover the policy: over 5% of the policy's probability is
            on actions that are missing by more than chance. Also if the batch comes from another
            policy, and this one leaves its states or the model fails its test.

    Example:
        >>> batch = pl.Batch([0, 0, 0], [0, 0, 1], [30, 30, 60], [1, 1, 2], [True] * 3)
        >>> pl.evaluate(batch, [[0.5, 0.5]], gamma=1.0).predict(0)
        45.0
    """
    check_batch(batch)
    if batch.discrete:
        return _by_counting(batch, policy, gamma)
    check_features(len(batch), 1 + batch.states[0].size + COSINES)
    setting = Setting.of(batch, policy, gamma)
    with one_thread():
        return _by_blending(setting, generator(seed))


def _by_counting(batch: Batch, policy: Policy, gamma: float) -> Estimate:
    steps = tally(batch).under(policy)
    visits, untried = steps.visits, np.nan_to_num(steps.untried)
    # The policy's own episodes would seldom miss actions that it takes this often.
    lacking = (visits * untried >= EXPECTED) | (untried == 1)
    check_covered(float(np.average(untried * lacking, weights=visits)))
    estimate = psec_td(batch, policy, gamma, correction="shrunk")
    reason = "The states repeat, so their actions were counted."
    if not estimate.method.startswith("Shrunk"):
        reason += " The batch is of another policy, so nothing was shrunk."
    return noting(estimate, shares={estimate.method: 1.0}, reason=reason)


def _by_blending(setting: Setting, rng: np.random.Generator) -> Estimate:
    batch, steps, gamma = setting.batch, setting.steps, setting.gamma
    values: dict[str, OfStates] = {}
    held_out: dict[str, Array] = {}
    luck, on_policy = np.zeros(len(batch)), steps.overlap == 1
    try:
        world, values[MODEL] = setting.in_model(rng)
        held_out[MODEL] = values[MODEL](batch.states)
        luck = _advantages(setting, world, values[MODEL], rng)
        on_policy &= abs(luck.sum()) <= 4 * np.linalg.norm(luck)
    except DivergenceError:
        if not on_policy:
            raise

    steps = replace(steps, reward=steps.reward - luck)
    linear = Linear(random_features(batch.states, seed=rng))
    for name, lam in REAL.items():
        fit, predictions = linear.cross_fit(steps, gamma, lam)
        assert predictions is not None
        values[name] = limited = Clipped.to_rewards(fit.predict, setting.steps, gamma)
        held_out[name] = np.clip(predictions, limited.low, limited.high)

    # A truncated episode's return is finished with the first of the estimates.
    finish = next(iter(values.values()))
    errors = discounted_sums(steps.errors(finish, gamma), gamma * steps.continues)
    returns, candidates = finish(batch.states) + errors, np.column_stack([*held_out.values()])
    shares = _best_shares(candidates, returns)
    tolerance = MISFIT * returns.std() + 1e-3 * abs(returns.mean())  # the values may all be equal
    if not on_policy and _spread(candidates @ shares - held_out[MODEL]) > tolerance:
        raise ValueError(
            "The batch does not cover this policy. It comes from another one, so only a model "
            "could bridge the gap, and the learned model does not predict the real episodes."
        )
    named = dict(zip(values, shares.tolist(), strict=True))
    misses = {name: _spread(predicted - returns) for name, predicted in held_out.items()}
    estimate = setting.estimate("Blend", Blend(values, named))
    return noting(estimate, shares=named, reason=_reason(named, misses))


def _advantages(
    setting: Setting, world: LearnedModel, values: OfStates, rng: np.random.Generator
) -> Array:
    """The advantage of each action taken, by the model. Under the policy its mean is 0."""
    states, taken = setting.batch.states, setting.batch.actions
    actions, weights = mean_minus_taken(setting.policy, states, taken, rng)
    following, rewards, survival = outcomes(world.without_noise, states, actions)
    targets = rewards + setting.gamma * survival * np.array([values(s) for s in following])
    return np.asarray(-np.sum(weights * targets, axis=0))


def _best_shares(candidates: Array, returns: Array) -> Array:
    """Least squares, with weights that are not negative and sum to 1."""
    from scipy.optimize import nnls  # slow to import

    # Minimising |E u|² + (1 - Σu)² gives the same proportions, with no constraint on the sum.
    errors = candidates - returns[:, None]
    errors /= np.linalg.norm(errors, axis=0).min() or 1.0
    system = np.vstack([errors, np.ones(errors.shape[1])])
    weights = nnls(system, np.append(np.zeros(len(errors)), 1.0))[0]
    return np.asarray(weights / weights.sum())


def _spread(errors: Array) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _reason(shares: dict[str, float], misses: dict[str, float]) -> str:
    chosen = ", ".join(f"{share:.0%} {name}" for name, share in shares.items() if share)
    tested = ", ".join(f"{name} by {miss:.3g}" for name, miss in misses.items())
    reason = f"It is {chosen}: the mix that best predicts real returns. Alone they miss, {tested}."
    return reason + " In the learned model, episodes went on too long." * (MODEL not in misses)


@dataclass(frozen=True)
class Blend:
    parts: dict[str, OfStates]
    shares: dict[str, float]

    def __call__(self, states: Array) -> Array:
        terms = [share * self.parts[name](states) for name, share in self.shares.items() if share]
        return np.asarray(np.sum(terms, axis=0))
