"""The chance that a step ends its episode."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..checks import Array
from .features import standardiser
from .regression import logistic_regression


@dataclass(frozen=True)
class Ending:
    """A logistic regression on each coordinate and its square.

    Most episodes end because of the state that they reach, and a few endings are enough to learn
    that. The state and action of the step itself are added only if they explain much more.
    """

    centre: Array
    spread: Array
    weights: Array | bool  # or whether every step ends, if all are alike
    whole_step: bool = False

    @classmethod
    def fit(cls, inputs: Array, following: Array, ended: Array, ridge: float) -> "Ending":
        if ended.all() or not ended.any():
            return cls(*standardiser(following), bool(ended[0]))
        simple, deviance = cls._regressed(following, ended, ridge)
        # The Bayesian information criterion, for two more weights a coordinate.
        price = 2 * inputs.shape[1] * np.log(len(ended))
        if deviance <= price:
            return simple
        rich, remaining = cls._regressed(np.hstack([following, inputs]), ended, ridge)
        return replace(rich, whole_step=True) if deviance - remaining > price else simple

    @classmethod
    def _regressed(cls, causes: Array, ended: Array, ridge: float) -> tuple["Ending", float]:
        blank = cls(*standardiser(causes), False)
        features, offset = blank._features(causes), np.zeros((len(ended), 2))
        weights = logistic_regression(features, ended.astype(int), offset, ridge)[:, 1]
        deviance = -2 * special.log_expit(np.where(ended, 1, -1) * (features @ weights)).sum()
        return replace(blank, weights=weights), float(deviance)

    def _features(self, causes: Array) -> Array:
        standard = (causes - self.centre) / self.spread
        return np.column_stack([np.full(len(causes), 10.0), standard, standard**2])

    def __call__(self, inputs: Array, reached: Array) -> Array:
        if isinstance(self.weights, bool):
            return np.full(len(reached), float(self.weights))
        causes = np.hstack([reached, inputs]) if self.whole_step else reached
        return special.expit(self._features(causes) @ self.weights)
