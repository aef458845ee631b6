"""The directions in feature space that a batch determines, and the TD equations along them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .checks import Array, FixedPointError, detached
from .equations import Equations
from .linalg import inverted, right_singular
from .solvers import System
from .steps import Steps

Design = Callable[[Array], Array]  # states -> their rows of features
MAX_FEATURE_ENTRIES = 300_000_000


def check_features(states: int, width: int) -> None:
    if states * width > MAX_FEATURE_ENTRIES:
        raise ValueError(
            f"{states:,} states times {width} features is over the limit of "
            f"{MAX_FEATURE_ENTRIES:,}. Use fewer features or episodes."
        )


def check_width(features: Design, states: Array) -> None:
    if len(states) > 10_000:
        check_features(len(states), np.size(detached(features(states[:1]))))


class Span(NamedTuple):
    """Coordinates Z = X @ basis, in which the features X of a batch have unit size."""

    basis: Array
    loadings: Array  # the way back: X = Z @ loadings
    penalty: Array  # what a ridge of 1 adds to the diagonal, in these coordinates
    active: Array  # features that are not zero throughout the batch
    blind: Array  # directions along which the batch never varies

    @classmethod
    def of(cls, design: Array, visits: Array, ridge: float | None) -> "Span":
        """The span for a given ridge, or with None for one that is still to be chosen."""
        strength = np.einsum("i,ij,ij->j", visits, design, design)
        active, size = strength > 0, len(strength)
        if ridge:  # it fixes every direction, so scaling each feature is enough
            scale = np.sqrt(strength + ridge)
            return cls(np.diag(1 / scale), np.diag(scale), scale**-2, active, np.empty((size, 0)))
        if ridge is None:
            seen = design[visits > 0]
            if (constant := active & (seen == seen[0]).all(axis=0)).any():
                return cls._centred(design, visits, strength, int(np.argmax(constant)))
        return cls._whitened(design, visits, strength, strength)

    @classmethod
    def _whitened(cls, design: Array, visits: Array, strength: Array, spread: Array) -> "Span":
        """Principal axes of the features, each scaled by the root of its `spread`."""
        total = visits.sum()
        scale = np.sqrt(np.where(spread > 1e-26 * strength, spread, strength + total))
        lengths, axes = right_singular(design, visits, scale)
        kept = lengths > 1e-12 * np.maximum(np.sqrt(strength) / scale, 1) @ np.abs(axes)  # rounding
        lengths, directions = lengths[kept], axes / scale[:, None]
        basis, loadings = directions[:, kept] / lengths, (axes[:, kept] * lengths).T * scale
        return cls(basis, loadings, lengths**-2, strength > 0, directions[:, ~kept] * total**0.5)

    @classmethod
    def _centred(cls, design: Array, visits: Array, strength: Array, constant: int) -> "Span":
        """The constant feature gets a direction to itself, which the penalty spares."""
        mean = visits @ design / visits.sum()
        centred, others = design - mean, np.arange(len(mean)) != constant
        spread = np.einsum("i,ij,ij->j", visits, centred, centred)
        rest = cls._whitened(centred[:, others], visits, strength[others], spread[others])
        # X @ subtract_mean is the other features, centred.
        subtract_mean = np.eye(len(mean))[:, others]
        subtract_mean[constant] = -mean[others] / mean[constant]
        root = np.sqrt(visits.sum())
        return cls(
            np.column_stack([~others / (root * mean[constant]), subtract_mean @ rest.basis]),
            np.vstack([root * mean, np.insert(rest.loadings, constant, 0.0, axis=1)]),
            np.append(0.0, rest.penalty),
            strength > 0,
            subtract_mean @ rest.blind,
        )

    def contains(self, design: Array, shrunk: bool = False) -> Array:
        """Which rows have a value. With a ridge, any that shares a feature with the batch."""
        unseen = design[:, ~self.active].any(axis=1)
        if shrunk:
            return np.asarray(~unseen | design[:, self.active].any(axis=1))
        return ~unseen & (np.abs(design @ self.blind) <= 1e-5).all(axis=1)


def covered(features: Design, seen: Array, others: Array, shrunk: bool) -> Array:
    """Which of `others` have a value, given data from `seen`. Any ridge covers the same states."""
    span = Span.of(features(seen), np.ones(len(seen)), float(shrunk))
    if span.active.all() and not span.blind.size:
        return np.ones(len(others), dtype=bool)
    return span.contains(features(others), shrunk)


def standing_alone(design: Array, shrunk: bool) -> Array:
    """The rows that the other rows do not cover."""
    if shrunk:
        shared = design[:, np.count_nonzero(design, axis=0) > 1]
        return np.asarray(design.any(axis=1) & ~shared.any(axis=1))
    coordinates = design @ Span.of(design, np.ones(len(design)), 0.0).basis
    return np.asarray(np.sum(coordinates**2, axis=1) > 1 - 1e-12)  # a leverage of 1


@dataclass(frozen=True)
class LinearValues:
    design: Design
    span: Span
    weights: Array
    shrunk: bool

    def __call__(self, states: Array) -> Array:
        design = self.design(states)
        if design.shape[1] != len(self.weights):
            raise ValueError(
                f"features gave {len(self.weights)} columns for the batch but {design.shape[1]} "
                "now. They must depend on each state alone."
            )
        return np.where(self.span.contains(design, self.shrunk), design @ self.weights, np.nan)


class Projected(NamedTuple):
    """With V = Z u, state s is credited with the error `rewards[s] - differences[s] @ u`."""

    span: Span
    coordinates: Array  # Z
    differences: Array
    rewards: Array

    @classmethod
    def of(
        cls, equations: Equations, steps: Steps, gamma: float, features: Design, ridge: float | None
    ) -> "Projected":
        design = features(steps.states)
        span = Span.of(design, equations.visits, ridge)
        if not span.active.any():
            raise FixedPointError("The features are 0 at every state in the batch.")
        coordinates = design @ span.basis
        differences = equations.matrix @ coordinates
        if (extra := steps.predicted) is not None:
            onward = sum(
                (gamma * steps.weight * weight)[:, None] * features(states)
                for states, weight in zip(extra.states, extra.weight, strict=True)
            )
            differences -= steps.by_state @ onward @ span.basis
        return cls(span, coordinates, differences, equations.vector)

    def solve(self, ridge: float) -> tuple[Array, Array, System]:
        """The weights, the inverse of the matrix in these coordinates, and the system for w."""
        matrix = self.coordinates.T @ self.differences + np.diag(ridge * self.span.penalty)
        vector, loadings = self.coordinates.T @ self.rewards, self.span.loadings
        scale = np.maximum(ridge * self.span.penalty, 1) ** -0.5
        inverse = scale[:, None] * inverted(scale[:, None] * matrix * scale) * scale
        system = System(loadings.T @ matrix @ loadings, loadings.T @ vector, len(vector))
        return self.span.basis @ (inverse @ vector), inverse, system
