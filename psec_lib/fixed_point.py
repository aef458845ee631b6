"""From weighted steps to an `Estimate`: the last stage of every batch estimator."""

from dataclasses import replace

import numpy as np

from .batch import Batch
from .checks import Array, DivergenceError, FixedPointError, check_choice, check_fraction, shown
from .continuous.overlap import within_reach
from .equations import check_drains, td_equations
from .estimate import Estimate, Fit, estimate_of
from .labels import Lookup, is_discrete
from .linalg import reaches
from .models import TABLE, Model
from .solvers import Iteration
from .sparse_solve import sparse_solver
from .steps import Steps
from .tally import start_counts


def fixed_point(
    name: str,
    batch: Batch,
    steps: Steps,
    gamma: float,
    lam: float,
    model: Model,
    solver: Iteration | None = None,
    weighting: str = "counts",
) -> Estimate:
    """The values of the model at which the steps' weighted TD errors sum to zero."""
    check_fraction("gamma", gamma)
    check_choice("weighting", weighting, ("counts", "visitation"))
    if steps.own_weight.any():
        used = check_solvable(steps, gamma, lam, model)
        if weighting == "visitation":
            used = _by_visitation(used, batch, gamma, lam)
        fit = within_reach(model.fit(used, gamma, lam, solver, batch), used, gamma)
    else:
        nothing = Lookup(steps.states[:0], np.empty(0))
        fit = Fit(nothing, stderr=nothing)
    return estimate_of(name, batch, steps, fit)


def table_values(steps: Steps, gamma: float) -> Array:
    """The TD(0) value of each of the steps' states in a table, or 0 where there is none."""
    values = TABLE.fit(check_solvable(steps, gamma, 0.0, TABLE), gamma).predict
    return np.nan_to_num(values(steps.states))


def check_terminates(survival: Array, gamma: float) -> None:
    if gamma == 1 and (survival == 1).all():
        raise FixedPointError("No episode terminates, so at gamma = 1 values are undefined.")


def check_solvable(steps: Steps, gamma: float, lam: float, model: Model) -> Steps:
    """The steps without unused states, unless some state's value is undefined or runs away."""
    check_fraction("gamma", gamma)
    steps = steps if steps.complete else steps.compact()
    if not is_discrete(steps.states):
        check_terminates(steps.survival, gamma)
        return steps
    if gamma == 1 and not (steps.complete and steps.weight.all()):
        survival, successor = steps.survival, steps.successor
        if lam == 1:
            # Full traces bootstrap only from where each episode stops.
            lasts = np.flatnonzero(~steps.continues)
            last = np.repeat(lasts, np.diff(lasts, prepend=-1))
            survival, successor = survival[last], successor[last]
        own, onward = steps.per_state(steps.own_weight), steps.weight * survival
        advice = "add episodes that terminate, by actions that the policy takes"
        check_drains(steps.states, own, steps.state, successor, onward, advice)
    if model.tabular and not steps.counted and not np.array_equal(steps.weight, steps.own_weight):
        # Known ratios on the target can sum past the visits and make the values explode.
        equations = td_equations(steps, gamma)
        if (horizon := sparse_solver(equations.one_step)(equations.visits)).min() <= 0:
            raise DivergenceError(
                f"With the ratio on the target, state {shown(steps.states[horizon.argmin()])} "
                "diverges: its weights grow around a loop. Use correction='error'."
            )
    return steps


def _by_visitation(steps: Steps, batch: Batch, gamma: float, lam: float) -> Steps:
    """Rescale each state's rows to the discounted visitation of the corrected model.

    A state that it cannot reach from the batch's starts is given a start of its own, so that its
    equation is kept.
    """
    if lam or not batch.discrete or not steps.per_state(steps.own_weight).all():
        raise ValueError(
            "weighting='visitation' needs lam = 0, discrete states, and data from every "
            "state that is bootstrapped from."
        )
    starts, moving = start_counts(batch, steps.states), gamma * steps.survival * steps.weight > 0
    reached = reaches(steps.successor[moving], steps.state[moving], starts > 0)
    # With N the visits, N(I - γP̃) is the matrix, so this solution is the visitation over N.
    solve = sparse_solver(td_equations(steps, gamma).one_step.T)
    scale = solve(np.where(reached, starts, 1.0))[steps.state]
    return replace(steps, own_weight=steps.own_weight * scale, weight=steps.weight * scale)
