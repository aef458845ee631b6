"""`Estimate`: what every estimator returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .batch import Batch
from .checks import Array
from .labels import as_column, as_index, find, find_as_text, is_discrete
from .solvers import MAX_DENSE, System

OfStates = Callable[[Array], Array]  # a number for each of some states
SHOWN_ROWS, SHOWN_COORDINATES = 20, 6


@dataclass(frozen=True)
class Lookup:
    """A table of values, as a function. A state that is not in it has the value NaN."""

    states: Array
    values: Array

    def __call__(self, states: Array) -> Array:
        position = find(self.states, states)
        if self.states.dtype == object and states.dtype != object:
            position = find_as_text(as_index(self.states), states, position)
        return np.append(self.values, np.nan)[position]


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
    #: From `evaluate`: the share of the estimate that each method supplied.
    shares: dict[str, float] | None = None
    #: From `evaluate`: what it chose, and why.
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
    _fit: Fit
    _visits: Array
    _untried: Array | None

    @property
    def weights(self) -> Array | None:
        """A linear model's weights, or a table's values in the order of `states`."""
        return self._fit.weights

    @property
    def system(self) -> System | None:
        """The linear system that a tabular or linear batch estimate solves."""
        return self._fit.system

    @property
    def history(self) -> Array | None:
        """With an `Iteration` solver, the weights after each presentation, one row each."""
        return self._fit.history

    def predict(self, states: Any) -> Any:
        """The value of each state, or of a single state; NaN where the batch says nothing."""
        return self._each(self._fit.predict, states)

    def stderr(self, states: Any) -> Any:
        """The large-sample standard error of each value; ±1.96 of them make a 95% interval.

        It is NaN where there is no estimate. It is infinite where the batch cannot bound the
        error: the value depends on an action that the policy takes and the batch never tried,
        or on a step that was left out, or nothing was observed twice. With features it covers
        sampling error and the pull of the ridge, but not the features' own limits. For a table,
        the states asked for times the states in the table may be up to 25 million.
        """
        if (known_only := self._fit.stderr) is None:
            raise ValueError(
                f"{self.method} has no standard error here. It comes with the batch estimators, "
                "for a table or a Linear model."
            )

        def errors(queries: Array) -> Array:
            result, known = np.full(len(queries), np.nan), ~np.isnan(self._fit.predict(queries))
            if known.any():
                result[known] = known_only(queries[known])
            return result

        return self._each(errors, states)

    def to_frame(self) -> pd.DataFrame:
        """One row per state: value, visits and, where known, stderr and untried probability.

        With stderr come `low` and `high`, the ends of a 95% interval.
        Tables of over 2,000 states omit stderr; ask `stderr` for the states you need.
        """
        large_table = isinstance(self._fit.predict, Lookup) and len(self.states) > MAX_DENSE
        rows = self._rows(slice(None), with_errors=not large_table)
        if "stderr" in rows:
            margin = 1.96 * rows["stderr"]
            rows["low"], rows["high"] = rows["value"] - margin, rows["value"] + margin
        return rows

    def explained(self, method: str, shares: dict[str, float], reason: str) -> "Estimate":
        """:meta private:"""
        facts = replace(self.diagnostics, shares=shares, reason=reason)
        return replace(self, method=method, diagnostics=facts)

    def _rows(self, rows: slice, with_errors: bool, coordinates: int | None = None) -> pd.DataFrame:
        states = self.states[rows]
        columns = {"value": self.predict(states)}
        if self._fit.stderr is not None and with_errors:
            columns["stderr"] = self.stderr(states)
        columns["visits"] = np.rint(self._visits[rows]).astype(int)
        if self._untried is not None:
            columns["untried"] = self._untried[rows]
        index = as_index(states[:, :coordinates] if states.ndim > 1 else states)
        return pd.DataFrame(columns, index=index.rename("state") if index.nlevels == 1 else index)

    def _head(self) -> pd.DataFrame:
        return self._rows(slice(SHOWN_ROWS), not self._fit.slow_errors, SHOWN_COORDINATES)

    def __repr__(self) -> str:
        return f"{self._summary()}\n{self._head().to_string()}"

    def _repr_html_(self) -> str:
        table = self._head().to_html(float_format="{:.4g}".format, border=0)
        summary = escape(self._summary(), quote=False)
        # The classes stop MathJax from reading a label such as $a$ as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{summary}</p>{table}</div>'

    def _summary(self) -> str:
        facts = self.diagnostics
        text = f"{self.method} from {facts.episodes} episodes ({facts.steps} steps)."
        if facts.left_out:
            text += f" Steps left out: {facts.left_out}."
        if facts.untried:
            text += f" Never tried: {100 * facts.untried:.3g}% of the policy's probability."
        if facts.overlap is not None and facts.overlap < 1:
            text += f" Overlap with the policy: {facts.overlap:.0%}."
        if facts.uncorrected:
            text += f" Held back: {100 * facts.uncorrected:.2g}% of the correction."
        if facts.reason:
            text += f" {facts.reason}"
        if self._fit.slow_errors:
            text += " For standard errors, call stderr."
        if np.size(self.states[:1]) > SHOWN_COORDINATES:
            text += f" States are shown by their first {SHOWN_COORDINATES} coordinates."
        if len(self.states) > SHOWN_ROWS:
            text += f" The first {SHOWN_ROWS} of {len(self.states)} states:"
        return text

    def _each(self, function: OfStates, states: Any) -> Any:
        queries = as_column(states)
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


def estimate_of(
    method: str,
    batch: Batch,
    states: Array,
    visits: Array,
    fit: Fit,
    *,
    left_out: int | None = None,
    untried: Array | None = None,
    uncorrected: float | None = None,
    overlap: float | None = None,
) -> Estimate:
    """An `Estimate` of the states with visits. By default every step used counts as one visit."""
    facts = Diagnostics(
        len(batch),
        batch.episodes,
        len(batch) - round(visits.sum()) if left_out is None else left_out,
        mean_untried(untried),
        uncorrected,
        overlap,
    )
    used = visits > 0
    shares = None if untried is None else untried[used]
    return Estimate(method, states[used], facts, fit, visits[used], shares)


def mean_untried(untried: Array | None) -> float | None:
    return None if untried is None else float(untried[~np.isnan(untried)].mean())
