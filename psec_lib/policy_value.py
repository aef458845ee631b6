"""`policy_value`: what a policy is worth, as one number with an interval."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from .batch import Batch, check_batch
from .checks import Seed, check_choice, check_fraction
from .evaluate import evaluate
from .fixed_point import check_terminates
from .policies import Policy
from .worth import weighted
from .worth.bounds import Bounds, possible_range, return_range
from .worth.critics import cross_fitted
from .worth.direct import Direct
from .worth.ratios import Ratios, Weights, fits_the_log, near_misses_are_harmless, ratios, weights
from .worth.result import Worth
from .worth.terms import Terms
from .worth.weighted import Critic, doubly_robust

METHODS = ("importance", "weighted", "doubly_robust", "direct")


def policy_value(
    batch: Batch,
    policy: Policy | Literal["logged"],
    gamma: float,
    behaviour: Policy | None = None,
    against: Policy | Literal["logged"] | None = None,
    method: str | None = None,
    level: float = 0.95,
    seed: Seed = 0,
    *,
    bounds: tuple[float, float] | None = None,
) -> Worth:
    """The policy's expected return, over the distribution of the batch's start states.

    With w_t the product of the ratios π/β up to step t, each episode contributes::

        importance       Σ_t γ^t w_t R_t
        weighted         the same, with each w_t divided by its mean over the episodes
        doubly_robust    Σ_t γ^t [w_t-1 V(S_t) + w_t (R_t - Q(S_t, A_t))]
        direct           V(S_0)

    For "doubly_robust", Q and V are fitted to other episodes, and w_t is capped at the root of
    the number of episodes. The first two methods use that cap for their intervals only. For
    "direct", V is `psec_td` in a table. With continuous states it is `evaluate`, and has no
    interval, since nothing bounds a learned model's error.

    The default is "doubly_robust" if the ratios are known, and otherwise "direct". In a table it
    is also "direct" if that leaves less unknown, unless the propensities show that the state omits
    something. Unknown ratios are taken to be 1 if the log's actions fit the policy, but never in
    a comparison. In a table that also needs actions to matter so little that a near miss is safe.

    Args:
        batch: Independent episodes.
        policy: The policy to value, or "logged" for whichever one made the batch.
        gamma: The discount factor.
        behaviour: The policy that made the batch. If None, the batch's propensities, if any.
        against: A second policy, or "logged". The result is then the first's value less this
            one's, from the same episodes.
        method: One of the four above, or None for the default.
        level: The interval's confidence level.
        seed: Fixes the folds and features of the fitted values.
        bounds: The least and greatest value that any state or action can have. By default, the
            range of the batch's returns from every step. If some episodes are truncated, that
            is widened to the worst and best rewards kept up for a mean episode's length. A
            default bound that the interval passes is moved out until it holds the interval, as
            far as the rewards allow.

    Returns:
        A `Worth`.

    Raises:
        ValueError: If the method needs ratios, and they are not known.
        FixedPointError: If `gamma` is 1 and the episodes never terminate.

    Example:
        >>> grid = pl.gridworld()
        >>> batch = grid.sample(grid.uniform_policy(), episodes=100, seed=0)
        >>> worth = pl.policy_value(batch, grid.uniform_policy(), gamma=1.0)
        >>> round(worth.value, 2), worth.method
        (6.71, 'direct')
    """
    check_batch(batch)
    check_fraction("gamma", gamma)
    check_fraction("level", level)
    if level in (0, 1):
        raise ValueError(f"level must lie strictly between 0 and 1, such as 0.95, not {level}.")
    if method is not None:
        check_choice("method", method, METHODS)
    check_terminates(~batch.terminated, gamma)
    if bounds is None:
        limits = return_range(batch, gamma)
    elif np.shape(bounds) == (2,) and -np.inf < bounds[0] < bounds[1] < np.inf:
        limits = float(bounds[0]), float(bounds[1])
    else:
        raise ValueError(f"bounds must be two finite numbers, the lower first, not {bounds!r}.")
    possible = possible_range(batch, gamma) if bounds is None else limits

    def terms(of: Policy | str) -> Terms:
        if isinstance(of, str):
            check_choice("A policy given by name", of, ("logged",))
            return _mean_return(batch, gamma, limits).widened(level, possible)
        question = Question(batch, of, gamma, behaviour, limits, seed, against is None)
        return question.answer(method).widened(level, possible)

    if against is None:
        return terms(policy).worth(level)
    return terms(policy).minus(terms(against)).worth(level, difference=True)


@dataclass(frozen=True)
class Question:
    batch: Batch
    policy: Policy
    gamma: float
    behaviour: Policy | None
    bounds: Bounds
    seed: Seed
    alone: bool  # of two policies that both fit the log, at most one made it

    @cached_property
    def direct(self) -> Direct:
        return Direct.of(self.batch, self.policy, self.gamma)

    def answer(self, method: str | None) -> Terms:
        if method == "direct":
            return self._direct("")
        known = ratios(self.batch, self.policy, self.behaviour)
        if known is None and self.behaviour is None and self._made_the_log(method):
            known = Ratios(np.ones(len(self.batch)), "The policy is taken to have made the log.")
        if known is None:
            if method is None:
                return self._direct("There are no ratios. ")
            raise ValueError(
                f"{method!r} needs the ratios π/β, which are not known. "
                "Give behaviour, or a batch with propensities, or use method='direct'. A "
                "deterministic policy with continuous actions has no ratios."
            )
        capped = weights(self.batch, known, cap=max(np.sqrt(self.batch.episodes), 2))
        if method is None and self._direct_knows_more(known, capped):
            return self._direct(f"{known.source} But weights would leave more unknown. ")
        if method in ("importance", "weighted"):
            return self._weighted(method, known, capped)._replace(reason=known.source)
        source, known = known.source, None  # the critic needs the memory that the ratios took
        critic = cross_fitted(self.batch, self.policy, self.gamma, self.bounds, self.seed)
        terms = doubly_robust(self.batch, self.gamma, capped, critic, self.bounds)
        return terms._replace(reason=source)

    def _made_the_log(self, method: str | None) -> bool:
        if not (self.alone and fits_the_log(self.batch, self.policy)):
            return False
        if method is not None or not self.batch.discrete:
            return True
        # The direct estimate needs no such assumption, so it is preferred if it knows enough.
        lacking = self.direct.lost > 0
        return lacking and near_misses_are_harmless(self.batch, self.policy, self.gamma)

    def _direct_knows_more(self, known: Ratios, capped: Weights) -> bool:
        if not self.batch.discrete or known.varying:
            return False
        lost = weighted.lost_weight(self.batch, self.gamma, capped)
        return lost > 0 and self.direct.lost < lost

    def _weighted(self, method: str, known: Ratios, capped: Weights) -> Terms:
        batch, gamma, bounds = self.batch, self.gamma, self.bounds
        whole = weights(batch, known, cap=np.inf)
        if method == "importance":
            terms = doubly_robust(batch, gamma, capped, Critic.constant(0.0, len(batch)), bounds)
            value = weighted.importance(batch, gamma, whole)
            return terms._replace(value=value, method="importance sampling")
        # Dividing by the mean weight has the same noise as subtracting the value from the returns.
        mean = weighted.weighted_importance(batch, gamma, whole)
        terms = doubly_robust(batch, gamma, capped, Critic.constant(mean, len(batch)), bounds)
        centred = terms.value - terms.value.mean()
        return terms._replace(value=mean + centred, method="weighted importance sampling")

    def _direct(self, why: str) -> Terms:
        batch = self.batch
        if batch.discrete:
            why += "We assume that the state is Markov, and that actions depended on it alone."
            return self.direct.terms(self.bounds)._replace(reason=why)
        fit = evaluate(batch, self.policy, self.gamma, self.seed)
        values, far = fit.predict(batch.states[batch.starts]), np.full(batch.episodes, np.inf)
        why += "There is no interval, since nothing bounds the error of a learned model."
        return Terms(values, -far, far, np.ones(len(far)), self.bounds, np.nan, "direct", why)


def _mean_return(batch: Batch, gamma: float, bounds: Bounds) -> Terms:
    ones = weights(batch, Ratios(np.ones(len(batch)), ""), np.inf)
    level = np.clip(batch.rewards.sum() / np.sum(1 - gamma * ~batch.terminated), *bounds)
    terms = doubly_robust(batch, gamma, ones, Critic.constant(level, len(batch)), bounds)
    return terms._replace(method="mean return", reason="The episodes are its own.")
