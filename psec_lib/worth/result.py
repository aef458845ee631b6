"""`Worth`: a policy's value with an interval, and how episodes are summed into one."""

from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..batch import Batch
from ..checks import Array
from ..linalg import discounted_sums


@dataclass(frozen=True, repr=False)
class Worth:
    """A policy's mean return from the batch's kind of start, or the difference between two.

    The interval has two parts. One is sampling error, of the start states too. The other is what
    the batch cannot know at all: the worth of untried actions, of unseen states, and of the rest
    of a truncated episode. Each of those is allowed to be anything within `bounds`.

    Example:
        >>> batch = pl.Batch([0] * 4, [0, 0, 0, 0], [1, 0, 1, 0], [1] * 4, [True] * 4)
        >>> pl.policy_value(batch, [[0.8, 0.2]], gamma=1.0, method="direct").unknown
        (0.1, 0.1)
    """

    #: The estimate.
    value: float
    #: The lower end of the interval. Both ends are infinite if there is no honest one.
    low: float
    #: The upper end.
    high: float
    #: The share of batches in which the interval should contain the truth.
    level: float
    #: The standard error due to sampling alone.
    stderr: float
    #: How far what is unknown could lower the value, and how far it could raise it.
    unknown: tuple[float, float]
    #: The least and the greatest value that anything unknown was allowed.
    bounds: tuple[float, float]
    #: How many episodes of the policy itself the batch is worth, judged by its weights.
    effective_episodes: float
    #: The method that was used.
    method: str
    #: Why, and what the interval rests on.
    reason: str

    def __repr__(self) -> str:
        below, above = self.unknown
        return (
            f"{self.value:.4g}, with a {100 * self.level:g}% interval of {self.low:.4g} to "
            f"{self.high:.4g} ({self.method}).\n"
            f"Sampling: standard error {self.stderr:.2g}, from {self.effective_episodes:,.0f} "
            f"effective episodes.\nUnknown: up to {below:.2g} lower or {above:.2g} higher, if "
            f"values lie from {self.bounds[0]:.3g} to {self.bounds[1]:.3g}.\n{self.reason}"
        )

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(repr(self))}</pre>'


class Terms(NamedTuple):
    """One number per episode, whose mean is an estimate: of the value, and of its two limits."""

    value: Array
    lower: Array
    upper: Array
    effective_episodes: float
    method: str
    reason: str

    def minus(self, other: "Terms") -> "Terms":
        return Terms(
            self.value - other.value, self.lower - other.upper, self.upper - other.lower,
            min(self.effective_episodes, other.effective_episodes),
            f"{self.method}, less {other.method}",
            f"First policy: {self.reason}\nSecond policy: {other.reason}",
        )  # fmt: skip

    def worth(
        self, level: float, bounds: tuple[float, float], limits: tuple[float, float]
    ) -> Worth:
        """No value lies beyond the `limits`, so the interval stops there."""
        value, lower, upper = (float(part.mean()) for part in self[:3])
        low, high, stderr, reason, count = -np.inf, np.inf, np.inf, self.reason, len(self.value)
        if count < 2:
            reason += "\nThere is no interval, since one episode shows no spread."
        elif bounds[0] == bounds[1]:
            reason += "\nThere is no interval, since every return is the same and shows no spread."
        elif np.isfinite(lower) and np.isfinite(upper):
            stderr, below, above = (part.std(ddof=1) / np.sqrt(count) for part in self[:3])
            if max(below, above) > 1.5 * stderr:
                reason += "\nThe unknown part is estimated too, and its error widens the interval."
            quantile = stdtrit(count - 1, (1 + level) / 2)
            rounding = 1e-10 * (bounds[1] - bounds[0])
            low = min(lower - quantile * below, value - quantile * stderr) - rounding
            high = max(upper + quantile * above, value + quantile * stderr) + rounding
            low, high = min(max(low, limits[0]), value), max(min(high, limits[1]), value)
        unknown = round(max(value - lower, 0.0), 12), round(max(upper - value, 0.0), 12)
        return Worth(
            value, float(low), float(high), level, float(stderr), unknown, bounds,
            self.effective_episodes, self.method, reason,
        )  # fmt: skip


def return_range(batch: Batch, gamma: float) -> tuple[float, float]:
    """The least and greatest return from any step, widened if some returns were cut short.

    It is then widened to the worst and best rewards, kept up for as long as the batch suggests
    that an episode lasts.
    """
    ended, rewards = batch.terminated, batch.rewards
    seen = discounted_sums(rewards, gamma * ~(ended | batch.truncated))
    low, high = seen.min(), seen.max()
    if batch.truncated.any():
        horizon = len(batch) / np.sum(1 - gamma * ~ended)
        low = min(low, horizon * rewards[~ended].min(initial=0) + rewards[ended].min(initial=0))
        high = max(high, horizon * rewards[~ended].max(initial=0) + rewards[ended].max(initial=0))
    return float(low), float(high)


def effective_size(weights: Array) -> float:
    """(Σw)² / Σw²: the number of equal weights that would give as steady a mean."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0
