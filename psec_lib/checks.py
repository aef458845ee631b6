"""The library's errors, and the argument checks that every layer shares."""

import importlib
import sys
from collections.abc import Callable
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
OfStates = Callable[[Array], Array]  # a number for each of some states
Seed = int | np.random.SeedSequence | np.random.Generator


class FixedPointError(ValueError):
    """The equations have no unique solution.

    Example:
        >>> endless = pl.Batch(["A"], [0], [1], ["A"], terminated=[False])
        >>> pl.batch_td(endless, gamma=1.0)
        Traceback (most recent call last):
        psec_lib.checks.FixedPointError: At gamma = 1 state 'A' has no value: ...
    """


class DivergenceError(ValueError):
    """An iteration moves away from its fixed point, or does not reach it.

    Example:
        >>> batch = pl.Batch([0, 0, 0], [0, 0, 1], [30, 30, 60], [1, 1, 2], [True] * 3)
        >>> pl.batch_td(batch, gamma=1.0, solver=pl.Iteration(step_size=1.0))
        Traceback (most recent call last):
        psec_lib.checks.DivergenceError: The iteration diverges: ...
    """


def check_fraction(name: str, value: float) -> None:
    if not isinstance(value, Real) or not 0 <= value <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}.")


def check_count(name: str, value: int) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")


def check_positive(name: str, value: float, or_zero: bool = False) -> None:
    if not isinstance(value, Real) or not 0 <= value < np.inf or (value == 0 and not or_zero):
        bound = "0 or more" if or_zero else "above 0"
        raise ValueError(f"{name} must be a finite number {bound}, not {value!r}.")


def check_choice(name: str, value: str, allowed: tuple[str, ...]) -> None:
    if value not in allowed:
        raise ValueError(f"{name} must be one of {allowed}, not {value!r}.")


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"seed must be a whole number from 0 or a numpy Generator, not {seed!r}."
        ) from error


def detached(value: Any) -> Any:
    """A torch tensor, or a list of them, in numpy. Anything else is left as it is."""
    if (torch := sys.modules.get("torch")) is None:
        return value
    if isinstance(value, torch.Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)[()]
    entries = (entry for entry in value if entry is not None) if isinstance(value, list) else None
    if entries and isinstance(next(entries, None), torch.Tensor):
        return list(map(detached, value))
    return value


def checked_rows(name: str, output: Any, states: Array) -> Array:
    """The output of a user's function of n states, as a finite (n, k) array."""
    rows = np.asarray(detached(output), dtype=float)
    if rows.shape == (len(states),):
        rows = rows[:, None]
    if rows.ndim != 2 or len(rows) != len(states):
        raise ValueError(
            f"{name} must return one row per state: {len(states)} states gave shape {rows.shape}."
        )
    if not np.isfinite(rows).all():
        state = states[np.argmin(np.isfinite(rows).all(axis=1))]
        raise ValueError(f"{name} returned NaN or infinity for state {shown(state)}.")
    return rows


def shown(label: Any) -> str:
    """A state or action as the user wrote it, without numpy's wrappers."""
    return repr(label.tolist() if isinstance(label, np.generic | np.ndarray) else label)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {error.name}, which comes with psec_lib's '{extra}' extra. "
            f'In a clone of the book, run: pip install ".[{extra}]"'
        ) from error
