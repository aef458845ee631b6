"""What the assignments share: episodes as plain lists, and helpers for the checks."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

import psec_lib as pl

# The questions ask for the first. Marking allows the second, so that a method which is accurate
# enough for the public checks loses nothing on a harder input.
ASKED_ACCURACY, MARKED_ACCURACY = 1e-4, 1e-2
accuracy = MARKED_ACCURACY


class Step(NamedTuple):
    state: Any
    action: int
    reward: float
    next_state: Any
    terminated: bool


Episode = list[Step]


def as_episodes(batch: pl.Batch) -> list[Episode]:
    """A batch as a list of episodes. One whose last step is not terminated was truncated."""
    columns = (batch.states, batch.actions, batch.rewards, batch.next_states, batch.terminated)
    steps = list(map(Step, *(column.tolist() for column in columns)))
    return [steps[end + 1 - n : end + 1] for end, n in zip(batch.ends, batch.lengths, strict=True)]


def random_batch(seed: int, episodes: int = 40) -> tuple[pl.Batch, np.ndarray]:
    """Episodes of a random problem, some truncated, and a random policy to evaluate.

    There are 6 states and 3 actions, and state 5 is never visited. A terminating step has an
    ordinary state as its `next_state`, as it does in many real environments.
    """
    rng = np.random.default_rng(seed)
    outcomes = [
        (state, action, chance, rng.integers(5), rng.normal(), ends)
        for state in range(6)
        for action in range(3)
        for chance, ends in ((0.4, False), (0.4, False), (0.2, True))
    ]
    mdp = pl.TabularMDP(outcomes, start=[0.2] * 5 + [0])
    return mdp.sample(mdp.uniform_policy(), episodes, seed, 6), rng.dirichlet([3, 3, 3], size=6)


class Advice(AssertionError):
    """A fault whose message gives no check away, and so can go in a student's feedback."""


def own_work(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call a student's function on a copy of the arguments, and fail if it runs any of psec_lib."""
    borrowed, arguments = [], deepcopy(arguments)

    def watch(frame: Any, event: str, argument: Any) -> None:
        if event == "call" and frame.f_globals.get("__name__", "").startswith("psec_lib"):
            borrowed.append(frame.f_code.co_name)

    before = sys.getprofile()
    sys.setprofile(watch)
    try:
        result = function(*arguments, **options)
    except np.linalg.LinAlgError as error:
        raise Advice(
            "built a matrix that cannot be solved (leave out states with no data, and do not "
            "bootstrap on a terminated step)"
        ) from error
    finally:
        sys.setprofile(before)
    if borrowed:
        raise Advice("calls psec_lib, where it should be your own work")
    if result is None or result is ...:
        raise Advice("returns nothing yet")
    return result


def expect(found: Any, wanted: Any, hint: str = "") -> None:
    message = f"Expected {wanted}, but got {found}."
    assert np.shape(found) == np.shape(wanted), f"{message} The shapes differ. {hint}"
    # The error is relative for numbers above 1, and absolute below.
    size = np.fmax(np.abs(wanted), 1)
    found = np.asarray(found, dtype=float)
    errors = np.abs(found - wanted) / size
    errors = np.where(np.isnan(found) & np.isnan(wanted), 0, errors)
    if np.all(errors <= MARKED_ACCURACY):
        hint = f"That is close, but the questions ask for an accuracy of {accuracy:g}. {hint}"
    assert np.all(errors <= accuracy), f"{message} {hint}"


@contextmanager
def as_in_the_notebook() -> Iterator[None]:
    global accuracy
    accuracy = ASKED_ACCURACY
    try:
        yield
    finally:
        accuracy = MARKED_ACCURACY


class Grader:
    """Runs the public checks on the functions in a notebook's namespace."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.checks: dict[str, list[Callable[..., None]]] = {}

    def public(self, question: str) -> Callable[[Callable[..., None]], None]:
        return self.checks.setdefault(question, []).append

    def check(self, question: str) -> None:
        print(f"{question}: {self._verdict(question)}")

    def _verdict(self, question: str) -> str:
        for check in self.checks[question]:
            names = inspect.signature(check).parameters
            if missing := [name for name in names if not callable(self.namespace.get(name))]:
                return f"run the cell that defines {missing[0]} first."
            try:
                with as_in_the_notebook():
                    check(*(self.namespace[name] for name in names))
            except Advice as advice:
                return f"your function {advice}."
            except AssertionError as failure:
                return f"a check fails. {failure}"
            except Exception:
                return f"your function raised an error.\n\n{traceback.format_exc(limit=-2)}"
        return "all the public checks pass."
