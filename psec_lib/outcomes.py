"""Check what a `TabularMDP` is made from, and name the outcome at fault."""

from typing import Any

import numpy as np

from .checks import Array
from .labels import as_column


def checked_outcomes(outcomes: Any) -> Array:
    rows = np.asarray(outcomes, dtype=float)
    if rows.ndim != 2 or rows.shape[1] != 6 or not len(rows):
        raise ValueError(
            "outcomes must be rows of (state, action, probability, next state, reward, "
            f"terminated), not an array of shape {rows.shape}."
        )
    ids = rows[:, [0, 1, 3]]
    wrong_ids = (ids < 0) | (ids != np.rint(ids))
    if not np.isfinite(rows).all() or rows[:, 2].min() < 0 or wrong_ids.any():
        bad = ~np.isfinite(rows).all(axis=1) | (rows[:, 2] < 0) | wrong_ids.any(axis=1)
        raise ValueError(
            f"Outcome {np.argmax(bad)} is {rows[np.argmax(bad)].tolist()}: ids must be whole "
            "numbers from 0, probabilities not negative, and rewards finite."
        )
    return rows


def normalised(rows: Array, pair: Array) -> tuple[Array, Array]:
    """The possible outcomes in order of their pair, with probabilities that sum to exactly 1."""
    order = np.argsort(pair, kind="stable")
    rows, pair = rows.take(order, axis=0), pair[order]
    totals = np.bincount(pair, rows[:, 2])[pair]
    if (wrong := np.abs(totals - 1) > 1e-6).any():
        state, action = rows[np.argmax(wrong), :2]
        raise ValueError(
            f"The outcomes of state {state:.0f}, action {action:.0f} have probabilities that sum "
            f"to {totals[wrong][0]:g}, not 1."
        )
    rows[:, 2] /= totals
    possible = slice(None) if rows[:, 2].all() else rows[:, 2] > 0
    return rows[possible], pair[possible]


def checked_names(kind: str, names: Any, largest: float, at_least: int = 0) -> Array:
    if names is None:
        return np.arange(max(int(largest) + 1, at_least))
    if len(names) <= largest:
        raise ValueError(f"There are {len(names)} {kind}_names, but {kind} {largest:.0f} exists.")
    return as_column(names)


def checked_start(start: Any, terminal: Array) -> Array:
    chances = np.array(start if np.ndim(start) else np.arange(len(terminal)) == start, float)
    fits = chances.shape == terminal.shape and abs(chances.sum() - 1) <= 1e-6
    if not fits or (chances < 0).any() or chances[terminal].any():
        raise ValueError(
            "start must be a non-terminal state, or one probability per state that sum to 1 "
            "with none on a terminal state."
        )
    return chances / chances.sum()


def from_transition_table(env: Any) -> tuple[list[Any], Any]:
    """The outcomes and the start of a Gymnasium environment."""
    model = getattr(env, "unwrapped", None)
    if model is None or not hasattr(model, "P"):
        raise ValueError(f"{env!r} is not an environment with a transition table, unwrapped.P.")
    if getattr(model, "fickle_passenger", False):
        raise ValueError("Taxi's table leaves out its fickle passenger: turn that option off.")
    outcomes = [
        (state, action, *outcome)
        for state, actions in model.P.items()
        for action, listed in actions.items()
        for outcome in listed
    ]
    return outcomes, getattr(model, "initial_state_distrib", 0)
