"""Which steps a model can use: those that start from, and lead to, a state with an estimate."""

import numpy as np

from .checks import Array
from .linalg import on_cycle, reaches
from .models import Model
from .steps import AnySteps, Steps


def usable(steps: AnySteps, model: Model, every_action: bool = False) -> AnySteps:
    """Leave out the other steps.

    Under a policy, an action that it never takes says nothing about its state, unless
    `every_action` is to count.
    """
    if steps.pi is None or every_action:
        informative = np.ones(len(steps), dtype=bool)
    else:
        informative = steps.pi > 0
    if steps.complete and informative.all():
        return steps
    known = estimable(steps, model, informative)
    return steps.without(~(known[steps.state] & known[steps.successor]))


def estimable(steps: Steps, model: Model, informative: Array) -> Array:
    """Which states have an estimate. Losing a step can lose its state, and so on backwards."""
    while not (known := steps.per_state(informative) > 0).all():
        if model.tabular:
            return _keeps_data(steps, informative, np.zeros_like(known))
        if known.any():
            known[~known] = model.covers(steps.states[known], steps.states[~known])
        if known[steps.successor[informative]].all():
            break
        # Along a path of states that share nothing, this finds all the losses in one round.
        shared = known.copy()
        shared[known] = ~model.stand_alone(steps.states[known])
        informative = informative & _keeps_data(steps, informative, shared)[steps.successor]
    return known


def _keeps_data(steps: Steps, informative: Array, anchored: Array) -> Array:
    """The states that lead to termination, to a cycle, or to one that is `anchored`."""
    moving = informative & (steps.survival > 0)
    source, destination = steps.state[moving], steps.successor[moving]
    anchored = anchored | on_cycle(source, destination, steps.size)
    anchored[steps.state[informative & ~moving]] = True
    return reaches(source, destination, anchored)
