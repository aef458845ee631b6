"""Turn a batch into `Steps`: one row a step, or one row for each kind of step."""

from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from .batch import Batch, check_batch
from .checks import Array
from .labels import encode, find, id_range, is_discrete
from .merging import Kinds, RunningSums, merged_by_sorting
from .steps import Steps

# Several estimators often read one batch, so its steps are kept for as long as it lives.
_IN_ORDER: WeakKeyDictionary[Batch, Steps] = WeakKeyDictionary()
_TALLIES: WeakKeyDictionary[Batch, Steps] = WeakKeyDictionary()


def in_order(batch: Batch) -> Steps:
    """One row per step, in time order."""
    check_batch(batch)
    if batch not in _IN_ORDER:
        _IN_ORDER[batch] = _numbered(batch)
    return _IN_ORDER[batch]


def tally(batch: Batch, sort: bool = True) -> Steps:
    """One row per distinct (state, action, next state), with its count and mean reward.

    One-step methods need no more, and it is often a thousand times fewer rows. Where too few
    steps are alike for merging to pay, they are left in order. If states lead far and wide, merging
    takes a `sort`, which pays only if a table is then to be solved.
    """
    check_batch(batch)
    if not batch.discrete or not is_discrete(batch.actions):
        return in_order(batch)
    if batch not in _TALLIES:
        if (kinds := _kinds(batch)).few:
            _TALLIES[batch] = RunningSums(kinds).up_to(batch)
        elif sort and kinds.worth_sorting:
            _TALLIES[batch] = merged_by_sorting(kinds)
    return _TALLIES[batch] if batch in _TALLIES else in_order(batch)


def growing(batch: Batch, sizes: list[int]) -> Iterator[Batch]:
    """The first episodes of a discrete batch, at rising sizes, with each step tallied only once."""
    sums = RunningSums(kinds) if (kinds := _kinds(batch)).few else None
    for first in map(batch.first_episodes, sizes):
        if sums is not None:
            _TALLIES[first] = sums.up_to(first)
        yield first


def start_counts(batch: Batch, states: Array) -> Array:
    """How many of the batch's episodes begin in each of these distinct states."""
    firsts = find(states, batch.states[batch.starts])
    return np.bincount(firsts[firsts >= 0], minlength=len(states))


def unmerged(steps: Steps, batch: Batch) -> Steps:
    """The batch's own steps in time order, chosen and weighted as these tallied ones are."""
    path = in_order(batch)
    position = find(steps.states, path.states)
    path = replace(path, state=position[path.state], successor=position[path.successor])
    path = replace(path, states=steps.states).select((path.state >= 0) & (path.successor >= 0))
    kind, tallied = path.state, steps.state
    if steps.pair is not None:
        kind, tallied = path.pairs().of_row, steps.pairs().of_row
    row = np.empty(tallied.max() + 1, dtype=int)
    row[tallied] = np.arange(len(steps))
    weight, own = ((w / steps.count)[row[kind]] for w in (steps.weight, steps.own_weight))
    return replace(path, weight=weight, own_weight=own, pair=kind, counted=steps.counted)


def _kinds(batch: Batch) -> Kinds:
    if batch.next_states.dtype == np.int64 and (size := id_range(batch.states)):
        return Kinds(batch, np.arange(size), batch.states, batch.next_states)
    path = in_order(batch)
    return Kinds(batch, path.states, path.state, path.successor)


def _numbered(batch: Batch) -> Steps:
    cut = np.flatnonzero(batch.truncated)
    # Only the end of a truncated episode can be a state that no row starts from.
    seen = np.concatenate([batch.states, batch.next_states[cut]]) if len(cut) else batch.states
    states, codes = encode(seen) if is_discrete(seen) else (seen, np.arange(len(seen)))
    state = codes[: len(batch)]
    successor = np.concatenate([state[1:], state[:1]])
    successor[batch.ends] = state[batch.ends]
    successor[cut] = codes[len(batch) :]
    ones = np.ones(len(batch))
    return Steps(
        states=states,
        state=state,
        action=batch.actions,
        reward=batch.rewards,
        successor=successor,
        survival=~batch.terminated,
        count=ones,
        weight=ones,
        own_weight=ones,
        episode=batch.episode,
        propensity=batch.propensities,
        complete=not len(cut),
    )
