"""Tabular and linear value models: which states each covers, and how each is fitted."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import cloudpickle
import numpy as np

from .batch import Batch, check_batch
from .checks import Array, check_positive, checked_rows
from .continuous.ridge import Clipped, chosen_ridge
from .equations import td_equations, with_predictions_looked_up
from .estimate import Fit
from .function_policies import StateFunction
from .labels import Lookup, find, is_discrete
from .linalg import MAX_SMALL
from .solvers import MAX_DENSE_TRACES, Iteration, System, solved, table_solver
from .span import LinearValues, Projected, check_width, covered, standing_alone
from .steps import Steps
from .torch_modules import on_arrays
from .uncertainty import Deferred, linear_errors, table_errors


class Model(ABC):
    """A family of value functions."""

    tabular: ClassVar[bool] = False  # whether each state has a value of its own

    @abstractmethod
    def covers(self, seen: Array, others: Array) -> Array:
        """Which of `others` would have an estimate, given data from the states `seen`."""

    @abstractmethod
    def fit(
        self,
        steps: Steps,
        gamma: float,
        lam: float = 0.0,
        solver: Iteration | None = None,
        batch: Batch | None = None,
    ) -> Fit:
        """The TD(λ) fixed point of the steps. With their `batch`, it has standard errors too."""

    def stand_alone(self, states: Array) -> Array:
        """Some of the states that the others do not cover.

        :meta private:
        """
        return np.zeros(len(states), dtype=bool)


class Table(Model):
    """One free value per state: what ``model=None`` means."""

    tabular = True

    def covers(self, seen: Array, others: Array) -> Array:
        return find(seen, others) >= 0

    def fit(
        self,
        steps: Steps,
        gamma: float,
        lam: float = 0.0,
        solver: Iteration | None = None,
        batch: Batch | None = None,
    ) -> Fit:
        equations = td_equations(steps, gamma, lam)
        if steps.predicted is not None:
            equations = with_predictions_looked_up(equations, steps, gamma)
        system = System(equations.matrix, equations.vector)
        values, history = solved(system, table_solver(equations, lam)(equations.vector), solver)
        table = Lookup(steps.states, values)
        errors = Deferred(table_errors, table, equations, steps, gamma, lam)
        slow = steps.size > (MAX_DENSE_TRACES if lam else MAX_SMALL)
        return Fit(table, values, system, history, errors, slow)


TABLE = Table()


@dataclass(frozen=True)
class Linear(Model):
    """Values that are linear in features: V(s) = w · x(s). Batch TD with this model is LSTD.

    With X the features of the batch's states, and M V = b the equations of a table::

        (XᵀM X + ridge I) w = Xᵀb

    Redundant features are allowed, since they leave the predictions unique. Without a ridge, a
    state whose features are not a combination of those in the batch has no estimate, and is NaN.
    With one, only a state that shares no feature with the batch is NaN. The distinct states
    times the features may be up to 300 million.

    Args:
        features: A function or torch module from an array of n states to an (n, k) array. It must
            give the same features every time, since the estimate calls it to predict.
        ridge: Added to the diagonal, which shrinks w towards 0. By default discrete states get
            none, and continuous states get the penalty that best predicts held-out returns.
            That penalty is on the standardised features, and spares a constant one. Values fitted
            with it are clipped to what the rewards allow: none is negative if no reward is.

    Example:
        >>> batch = pl.Batch([0, 1, 2], [0, 0, 0], [1, 1, 1], [1, 2, 3], [False, False, True])
        >>> line = pl.Linear(lambda s: np.column_stack([np.ones(len(s)), s]))
        >>> pl.batch_td(batch, gamma=1.0, model=line).weights.round(6)
        array([ 3., -1.])
    """

    features: StateFunction
    ridge: float | None = None

    def __post_init__(self) -> None:
        if not callable(self.features):
            raise ValueError("features must be a function; for a matrix use lambda s: matrix[s].")
        object.__setattr__(self, "features", on_arrays(self.features))
        if self.ridge is not None:
            check_positive("ridge", self.ridge, or_zero=True)

    def __reduce__(self) -> tuple[Any, ...]:
        # Features are usually a lambda, which pickle alone cannot store.
        return _unpickled_linear, (cloudpickle.dumps(self.features), self.ridge)

    def design(self, states: Array) -> Array:
        """The matrix X, with a row of features for each state."""
        check_width(self.features, states)
        return checked_rows("features", self.features(states), states)

    def _ridge_for(self, states: Array) -> float | None:
        """None if it is to be chosen from the batch."""
        return 0.0 if self.ridge is None and is_discrete(states) else self.ridge

    def covers(self, seen: Array, others: Array) -> Array:
        """:meta private:"""
        return covered(self.design, seen, others, shrunk=self._ridge_for(seen) != 0)

    def stand_alone(self, states: Array) -> Array:
        """:meta private:"""
        return standing_alone(self.design(states), shrunk=self._ridge_for(states) != 0)

    def fit(
        self,
        steps: Steps,
        gamma: float,
        lam: float = 0.0,
        solver: Iteration | None = None,
        batch: Batch | None = None,
    ) -> Fit:
        """:meta private:"""
        return self.cross_fit(steps, gamma, lam, solver, batch)[0]

    def cross_fit(
        self,
        steps: Steps,
        gamma: float,
        lam: float,
        solver: Iteration | None = None,
        batch: Batch | None = None,
    ) -> tuple[Fit, Array | None]:
        """The fit and, if a ridge was chosen, each step's value when it was held out.

        :meta private:
        """
        equations = td_equations(steps, gamma, lam)
        given = self._ridge_for(steps.states)
        projected, chosen = Projected.of(equations, steps, gamma, self.design, given), given is None
        ridge, held_out = (
            chosen_ridge(projected, steps, gamma, lam) if given is None else (given, None)
        )
        direct, inverse, system = projected.solve(ridge)
        weights, history = solved(system, direct, solver)
        values = LinearValues(self.design, projected.span, weights, chosen or ridge > 0)
        predict = Clipped.to_rewards(values, steps, gamma) if chosen and ridge else values
        errors, slow = None, False
        if batch is not None:
            slow = len(batch) > len(steps) + 10_000  # the errors need every step, and not a tally
            errors = Deferred(linear_errors, values, inverse, ridge, steps, gamma, lam, batch)
        return Fit(predict, weights, system, history, errors, slow), held_out


def _unpickled_linear(features: bytes, ridge: float | None) -> Linear:
    return Linear(cloudpickle.loads(features), ridge)


def as_model(model: Any, batch: Batch) -> Model:
    check_batch(batch)
    if model is None:
        if not batch.discrete:
            raise ValueError(
                "These states are continuous, so a table would see each one once. Pass "
                "model=Linear(...) or model=MLP(), or give the states as integers or labels."
            )
        return TABLE
    if not isinstance(model, Model):
        raise ValueError(f"model must be None, a Linear or an MLP, not {model!r}.")
    if isinstance(model, Linear) and not batch.discrete:
        check_width(model.features, batch.states)
    return model
