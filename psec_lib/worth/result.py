"""`Worth`: a policy's value with an interval."""

from dataclasses import dataclass
from html import escape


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
    #: The lower end of the interval. An end is infinite if there is no honest one.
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
