"""Compare estimators on a tabular problem, on shared batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..batch import Batch
from ..checks import Array, DivergenceError, FixedPointError, Seed, check_count, generator, shown
from ..estimate import Estimate
from ..labels import as_index
from ..mdp import TabularMDP
from ..monte_carlo import monte_carlo
from ..policies import Policy
from ..tally import growing
from ..td import batch_td, importance_td, psec_td
from .progress import progress_bar
from .trials import Rows, run_trials

Method = Callable[[Batch], Estimate]
STEPS_PER_BLOCK = 2_000_000


def msve(estimate: Estimate | Array, truth: Any, weights: Any = None) -> Any:
    """The mean squared value error, over the states that have an estimate::

        Σ_s ω(s) (V(s) - v(s))² / Σ_s ω(s)

    Args:
        estimate: An `Estimate` of states 0, 1, ..., or an array of values. An array with a row
            per trial gives an error per trial.
        truth: The true value of each state: an array or, for labels, a mapping or Series.
        weights: A weight for each state, such as `mdp.visitation(policy)`; by default equal.
            They are renormalised over the states whose estimate is not NaN.

    Returns:
        A number, or one per trial.

    Example:
        >>> float(pl.msve(np.array([1.0, np.nan, 5.0]), truth=[0, 0, 2]))
        5.0
    """
    if hasattr(truth, "keys"):
        states, truth = list(truth.keys()), pd.Series(truth).to_numpy()
    else:
        states = list(range(np.shape(truth)[-1]))
    if hasattr(weights, "keys"):
        weights = [weights.get(state, np.nan) for state in states]
    size = len(states)
    values: Any = estimate
    if isinstance(estimate, Estimate):
        if len(estimate.states) and not as_index(estimate.states).isin(states).any():
            raise ValueError(
                f"truth has no value for state {shown(estimate.states[0])}. Give it "
                "as a mapping, or pass estimate.predict(test_states) in place of the estimate."
            )
        values = estimate.predict(states)
    weights = np.ones(size) if weights is None else np.asarray(weights, dtype=float)
    if np.shape(values)[-1] != size or weights.shape != (size,) or not (weights >= 0).all():
        raise ValueError(f"Give an estimate and a weight of 0 or more for each of {size} states.")
    squares = (np.asarray(values, dtype=float) - truth) ** 2
    used = ~np.isnan(squares) & (weights > 0)
    with np.errstate(invalid="ignore"):  # no estimate at all is NaN
        return np.where(used, squares, 0) @ weights / (used @ weights)


def state_weights(mdp: TabularMDP, policy: Policy, weights: str | Array) -> Array:
    if not isinstance(weights, str):
        return np.asarray(weights, dtype=float)
    if weights not in ("equal", "visitation"):
        raise ValueError(f"weights must be 'equal', 'visitation' or an array, not {weights!r}.")
    return mdp.visitation(policy) if weights == "visitation" else (~mdp.terminal).astype(float)


def compare(
    mdp: TabularMDP,
    policy: Policy,
    methods: Mapping[str, Method],
    gamma: float,
    episodes: int | Iterable[int],
    trials: int = 200,
    seed: Seed = 0,
    *,
    behaviour: Policy | None = None,
    weights: str | Array = "equal",
    truth: Array | Method | None = None,
    max_steps: int | None = None,
    workers: int = 1,
) -> pd.DataFrame:
    """Measure each method's MSVE at each batch size: one row per method, size and trial.

    Every method sees the same batches. Trials are independent, and within a trial each batch is
    the start of the next larger one. A method that finds no fixed point or diverges gets an
    infinite error in that trial.

    A method is any function from a `Batch` to an `Estimate`. Written with keywords as
    ``functools.partial(pl.psec_td, policy=policy, gamma=1.0)``, the tabular one-step estimators
    and Monte Carlo solve all the trials as one system, which is many times faster.

    Args:
        mdp: The problem.
        policy: The policy whose values are wanted.
        methods: Functions by name.
        gamma: The discount factor of the true values.
        episodes: The batch size or sizes.
        trials: The number of independent repetitions.
        seed: The same arguments and seed give the same table.
        behaviour: The policy that collects the batches, if not `policy`.
        weights: "equal", "visitation" or an array, as for `msve`.
        truth: Other values to measure against, or a method to apply to each batch for them.
        max_steps: Truncate episodes after this many steps.
        workers: The number of processes.

    Returns:
        A table with the columns `method`, `episodes`, `trial` and `msve`.

    Example:
        >>> mdp, methods = pl.two_actions(), {"TD": lambda batch: pl.batch_td(batch, 1.0)}
        >>> pl.compare(mdp, mdp.uniform_policy(), methods, 1.0, episodes=1, trials=2)
          method  episodes  trial   msve
        0     TD         1      0  225.0
        1     TD         1      1  225.0
    """
    if not methods:
        raise ValueError("Give at least one method, as a dictionary of functions by name.")
    truth = mdp.values(policy, gamma) if truth is None else truth
    sampler = _Sampler(mdp, policy if behaviour is None else behaviour, _sizes(episodes), max_steps)
    trial = partial(_errors, sampler, methods, truth, state_weights(mdp, policy, weights))
    blocks = sampler.blocks(trials, seed)
    if workers == 1:
        fits = trials * len(sampler.sizes) * (len(methods) + callable(truth))
        with progress_bar("fits", fits) as bar:
            parts = run_trials(partial(trial, fitted=bar.update), blocks)
    else:
        parts = run_trials(trial, blocks, workers, description="blocks of trials")
    parts = parts.explode(["trial", "msve"], ignore_index=True)
    return parts.astype({"trial": int, "msve": float})


def batches(
    mdp: TabularMDP,
    policy: Policy,
    episodes: int | Iterable[int],
    trials: int = 200,
    seed: Seed = 0,
) -> Iterator[tuple[int, int, Batch]]:
    """Yield the (trial, episodes, batch) that `compare` uses, for measures other than MSVE.

    Returns:
        An iterator over the trials and, within each, the sizes.

    Example:
        >>> mdp = pl.two_actions()
        >>> [(t, len(b)) for t, _, b in pl.batches(mdp, mdp.uniform_policy(), [1, 3], trials=2)]
        [(0, 1), (0, 3), (1, 1), (1, 3)]
    """
    sampler = _Sampler(mdp, policy, _sizes(episodes), None)
    for block in sampler.blocks(trials, seed):
        for trial, batch in zip(block.trials, _apart(sampler.sample(block), block), strict=True):
            for size in sampler.sizes:
                yield trial, size, batch.first_episodes(size)


def _sizes(episodes: int | Iterable[int]) -> list[int]:
    sizes = sorted(set(episodes)) if isinstance(episodes, Iterable) else [episodes]
    for size in sizes or [0]:
        check_count("episodes", size)
    return [int(size) for size in sizes]


@dataclass(frozen=True)
class _Block:
    trials: range
    seed: int


@dataclass(frozen=True)
class _Sampler:
    mdp: TabularMDP
    policy: Policy
    sizes: list[int]
    max_steps: int | None

    def blocks(self, trials: int, seed: Seed) -> list[_Block]:
        """Trials are sampled together, as many as fit in a modest amount of memory."""
        check_count("trials", trials)
        drawn = generator(seed).integers(2**63)
        root = int(seed if isinstance(seed, int | np.integer) else drawn)
        length = self.max_steps or self.mdp.visitation(self.policy).sum()
        each = max(1, int(STEPS_PER_BLOCK / (length * self.sizes[-1] + self.mdp.available.size)))
        return [_Block(range(i, min(i + each, trials)), root) for i in range(0, trials, each)]

    def sample(self, block: _Block) -> Batch:
        """Episode i belongs to trial i modulo the block's size, so every size is a prefix."""
        seed = np.random.SeedSequence([block.seed, block.trials.start])
        return self.mdp.sample(
            self.policy, len(block.trials) * self.sizes[-1], seed, self.max_steps
        )


def _apart(pool: Batch, block: _Block) -> list[Batch]:
    count = len(block.trials)
    return [pool.select_episodes(slice(i, None, count)) for i in range(count)]


def _errors(
    sampler: _Sampler,
    methods: Mapping[str, Method],
    truth: Array | Method,
    weights: Array,
    block: _Block,
    fitted: Callable[[int], Any] = lambda count: None,
) -> Rows:
    mdp, pool, count = sampler.mdp, sampler.sample(block), len(block.trials)
    # With its own copy of the states for each trial, the whole block is a single batch.
    offset = np.repeat(np.arange(pool.episodes) % count * mdp.n_states, pool.lengths)
    stack = Batch.unchecked(
        pool.states + offset, pool.actions, pool.rewards,
        pool.next_states + offset, pool.terminated, pool.truncated,
    )  # fmt: skip
    separate: list[Batch] = []

    def values(method: Method, size: int, together: Batch) -> Array:
        if (stacked := _stacked(method, mdp, count)) is not None:
            # On an error, the loop below finds which trials fail and names the real states.
            with suppress(ValueError):
                solved = stacked(together).predict(np.arange(count * mdp.n_states))
                fitted(count)
                return solved.reshape(count, -1)
        separate[:] = separate or _apart(pool, block)
        found = []
        for batch in separate:
            found.append(_values(method, batch.first_episodes(size), mdp.n_states))
            fitted(1)
        return np.array(found)

    rows = []
    prefixes = growing(stack, [size * count for size in sampler.sizes])
    for size, together in zip(sampler.sizes, prefixes, strict=True):
        reference = values(truth, size, together) if callable(truth) else truth
        for name, method in methods.items():
            errors = msve(values(method, size, together), reference, weights)
            rows.append({"method": name, "episodes": size, "trial": block.trials, "msve": errors})
    return rows


def _values(method: Method, batch: Batch, size: int) -> Array:
    try:
        return method(batch).predict(np.arange(size))
    except (FixedPointError, DivergenceError):
        return np.full(size, np.inf)


def _stacked(method: Method, mdp: TabularMDP, count: int) -> Method | None:
    """The same method for `count` copies of the states, if each copy is solved independently."""
    if not isinstance(method, partial) or method.args:
        return None
    options = dict(method.keywords)
    plain = {"gamma", "lam", "policy", "behaviour", "correction", "first_visit"}
    if method.func not in (monte_carlo, batch_td, psec_td, importance_td) or set(options) - plain:
        return None
    if options.get("lam") and method.func is not psec_td:
        return None
    if options.get("correction") == "shrunk":  # its strength is learned from the whole batch
        return None
    for name in ("policy", "behaviour"):
        if (table := options.get(name)) is not None:
            if not isinstance(table, np.ndarray) or table.shape != mdp.available.shape:
                return None
            options[name] = np.tile(table, (count, 1))
    return partial(method.func, **options)
