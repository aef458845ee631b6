"""`Terms`: what each episode contributes to an estimate, and how they become an interval."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..checks import Array
from .bounds import Bounds, union
from .result import Worth


class Terms(NamedTuple):
    """One number per episode, whose mean is an estimate: of the value, and of its two limits."""

    value: Array
    lower: Array
    upper: Array
    lost: Array  # how far a limit moves when its bound moves by 1
    bounds: Bounds
    effective_episodes: float
    method: str
    reason: str

    def minus(self, other: "Terms") -> "Terms":
        return Terms(
            self.value - other.value, self.lower - other.upper, self.upper - other.lower,
            self.lost + other.lost, union(self.bounds, other.bounds),
            min(self.effective_episodes, other.effective_episodes),
            f"{self.method}, less {other.method}",
            f"First policy: {self.reason}\nSecond policy: {other.reason}",
        )  # fmt: skip

    def widened(self, level: float, possible: Bounds) -> "Terms":
        """Move the bounds out until they hold the interval, or reach what is `possible`.

        A policy may do better than every logged episode. A bound that its own interval passes
        is then no bound, and raising it raises the interval in turn, by the `lost` share.
        """
        (low, high), (least, most) = self.bounds, union(self.bounds, possible)
        if len(self.value) < 2 or low == high or np.isinf(self.upper[0]):
            return self
        bottom, top = self._ends(level)
        slack = 1 - self.lost.mean() - _margin(self.lost, level)

        def moved(limit: Array, excess: float, room: float, sign: int) -> tuple[Array, float]:
            shift = 0.0 if excess <= 0 else min(excess / slack if slack > 0 else np.inf, room)
            return limit + sign * (shift * self.lost if shift < np.inf else shift), sign * shift

        lower, down = moved(self.lower, low - bottom, low - least, -1)
        upper, up = moved(self.upper, top - high, most - high, 1)
        reason = self.reason
        if np.isinf(up - down):
            reason += "\nThe log cannot tell how long this policy's episodes last. Pass bounds."
        return self._replace(
            lower=lower, upper=upper, bounds=(low + down, high + up), reason=reason
        )

    def _ends(self, level: float) -> Bounds:
        value, margin = self.value.mean(), _margin(self.value, level)
        return (
            float(min(self.lower.mean() - _margin(self.lower, level), value - margin)),
            float(max(self.upper.mean() + _margin(self.upper, level), value + margin)),
        )

    def worth(self, level: float, difference: bool = False) -> Worth:
        """No value lies beyond the bounds, so the interval stops there."""
        value, lower, upper = (float(part.mean()) for part in self[:3])
        low, high, stderr, reason = -np.inf, np.inf, np.inf, self.reason
        least, most = self.bounds
        rounding = 1e-10 * float(np.ptp(np.nan_to_num(self.bounds, posinf=0, neginf=0)))
        if len(self.value) < 2:
            reason += "\nThere is no interval, since one episode shows no spread."
        elif least == most:
            reason += "\nThere is no interval, since every return is the same and shows no spread."
        elif np.isfinite(lower) or np.isfinite(upper):
            stderr, *others = (_stderr(part) for part in self[:3])
            if max(others) > 1.5 * stderr:
                reason += "\nThe unknown part is estimated too, and its error widens the interval."
            least, most = (least - most, most - least) if difference else (least, most)
            low, high = self._ends(level)
            low, high = (
                min(max(low - rounding, least), value),
                max(min(high + rounding, most), value),
            )
        below, above = (
            float(f"{gap:.12g}") if gap > rounding / 100 else 0.0
            for gap in (value - lower, upper - value)
        )
        return Worth(
            value, low, high, level, stderr, (below, above), self.bounds,
            self.effective_episodes, self.method, reason,
        )  # fmt: skip


def _stderr(terms: Array) -> float:
    """That of an infinite limit is 0."""
    return float(terms.std(ddof=1) / np.sqrt(len(terms))) if np.isfinite(terms[0]) else 0.0


def _margin(terms: Array, level: float) -> float:
    return float(stdtrit(len(terms) - 1, (1 + level) / 2) * _stderr(terms))


def effective_size(weights: Array) -> float:
    """(Σw)² / Σw²: the number of equal weights that would give as steady a mean."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0
