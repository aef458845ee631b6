"""`Estimate`: what every estimator returns."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .batch import Batch
from .checks import Array, OfStates
from .labels import Lookup, as_column, flat_rows, is_discrete
from .printing import as_html, as_table, as_text
from .solvers import MAX_DENSE, System
from .steps import Steps


class Fit(NamedTuple):
    """What a model makes of some steps. It keeps none of them when it is pickled."""

    predict: OfStates
    weights: Array | None = None
    system: System | None = None
    history: Array | None = None
    stderr: OfStates | None = None
    slow_errors: bool = False  # whether they would take far longer to print than the fit took


@dataclass(frozen=True)
class Diagnostics:
    """How much of the batch an estimate used, and how much of the policy the batch covers.

    Example:
        >>> batch = pl.Batch([0], [0], [30], [1], [True])
        >>> pl.psec_td(batch, [[0.5, 0.5]], gamma=1.0).diagnostics.untried
        0.5
    """

    #: The number of steps in the batch.
    steps: int
    #: The number of episodes in the batch.
    episodes: int
    #: Steps not used, because they lead to a state with no estimate. A state has no estimate
    #: if it has no data, or if the policy takes none of the actions tried there.
    left_out: int
    #: The policy's probability on actions never tried, averaged over the batch's states. With
    #: continuous states, on actions never tried nearby. None if the estimator had no policy.
    untried: float | None = None
    #: The share of the additive correction that was held back, at continuous states with too few
    #: neighbours to predict what other actions do. None for other estimators.
    uncorrected: float | None = None
    #: With continuous states, how likely the policy makes the batch's actions, as a share of how
    #: likely it makes its own. It is 1 if the batch could have come from the policy.
    overlap: float | None = None
    #: The share of the estimate that each method supplied to `evaluate`.
    shares: dict[str, float] | None = None
    #: What `evaluate` chose, and why.
    reason: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """An estimated value function.

    Later changes to the policy do not affect it. It can be pickled, and the pickle holds the fit
    and its errors without the batch, except for TD(λ) in a table of over 300 states.

    Example:
        >>> batch = pl.Batch([0, 0, 0], [0, 0, 1], [30, 30, 60], [1, 1, 2], [True] * 3)
        >>> estimate = pl.batch_td(batch, gamma=1.0)
        >>> estimate.predict(0), round(estimate.stderr(0), 6), estimate.predict(7)
        (40.0, 10.0, nan)
    """

    #: The estimator's name.
    method: str
    #: The distinct states of the batch that were used, in sorted order if they are discrete.
    states: Array
    #: What was used and what was missing.
    diagnostics: Diagnostics
    fitted: Fit
    visits: Array  # for each of `states`
    untried: Array | None

    @property
    def weights(self) -> Array | None:
        """A linear model's weights, or a table's values in the order of `states`."""
        return self.fitted.weights

    @property
    def system(self) -> System | None:
        """The linear system that a tabular or linear batch estimate solves."""
        return self.fitted.system

    @property
    def history(self) -> Array | None:
        """With an `Iteration` solver, the weights after each presentation, one row each."""
        return self.fitted.history

    def predict(self, states: Any) -> Any:
        """The value of each state, or of a single state; NaN where the batch says nothing."""
        return self._each(self.fitted.predict, states)

    def stderr(self, states: Any) -> Any:
        """The large-sample standard error of each value; ±1.96 of them make a 95% interval.

        It is NaN where there is no estimate. It is infinite where the batch cannot bound the
        error: the value depends on an action that the policy takes and the batch never tried,
        or on a step that was left out, or nothing was observed twice. With features it covers
        sampling error and the pull of the ridge, but not the features' own limits. For a table,
        the states asked for times the states in the table may be up to 25 million.
        """
        if (known_only := self.fitted.stderr) is None:
            raise ValueError(
                f"{self.method} has no standard error here. It comes with the batch estimators, "
                "for a table or a Linear model."
            )

        def errors(queries: Array) -> Array:
            result, known = np.full(len(queries), np.nan), ~np.isnan(self.fitted.predict(queries))
            if known.any():
                result[known] = known_only(queries[known])
            return result

        return self._each(errors, states)

    def to_frame(self) -> pd.DataFrame:
        """One row per state: value, visits and, where known, stderr and untried probability.

        With stderr come `low` and `high`, the ends of a 95% interval.
        Tables of over 2,000 states omit stderr; ask `stderr` for the states you need.
        """
        large_table = isinstance(self.fitted.predict, Lookup) and len(self.states) > MAX_DENSE
        rows = as_table(self, with_errors=not large_table)
        if "stderr" in rows:
            margin = 1.96 * rows["stderr"]
            rows["low"], rows["high"] = rows["value"] - margin, rows["value"] + margin
        return rows

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)

    def _each(self, function: OfStates, states: Any) -> Any:
        queries = as_column(states)
        if self.states.ndim == 2:
            queries = _as_vectors(queries, self.states.shape[1])
        single = queries.ndim == self.states.ndim - 1
        queries = queries[None] if single else queries
        if not len(queries):
            return np.empty(0)
        if queries.shape[1:] != self.states.shape[1:]:
            raise ValueError(
                f"Each state must have shape {self.states.shape[1:]}, as in the batch, "
                f"but the states given have shape {queries.shape}."
            )
        result = function(queries if is_discrete(self.states) else queries.astype(float))
        return float(result[0]) if single else result


def _as_vectors(queries: Array, size: int) -> Array:
    """One state or several, with matrices flattened as they are in a batch."""
    if queries.ndim > 1 and queries[:1].size == size:
        return flat_rows(queries)
    one_matrix = queries.size == size and min(queries.shape, default=1) > 1
    return queries.ravel() if one_matrix or not queries.ndim else queries


def estimate_of(
    method: str, batch: Batch, steps: Steps, fit: Fit, visits: Array | None = None
) -> Estimate:
    """An `Estimate` of the states that the steps visit. The batch's other steps were left out."""
    visits = steps.visits if visits is None else visits
    facts = Diagnostics(
        steps=len(batch),
        episodes=batch.episodes,
        left_out=len(batch) - round(visits.sum()),
        untried=None if steps.untried is None else float(np.nanmean(steps.untried)),
        uncorrected=steps.uncorrected,
        overlap=steps.overlap,
    )
    used = visits > 0
    untried = None if steps.untried is None else steps.untried[used]
    return Estimate(method, steps.states[used], facts, fit, visits[used], untried)


def noting(estimate: Estimate, **facts: Any) -> Estimate:
    return replace(estimate, diagnostics=replace(estimate.diagnostics, **facts))
