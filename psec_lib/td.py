"""Batch TD and its corrected forms. Each weights the steps, and then finds their fixed point."""

from .batch import Batch
from .behaviour import behaviour_probability
from .checks import Seed, check_choice, check_fraction
from .continuous.corrections import PolicyModel, corrected, importance_weighted
from .estimate import Estimate
from .fixed_point import check_solvable, fixed_point
from .models import Model, as_model
from .policies import Policy
from .shrinkage import shrunk_estimate
from .solvers import Iteration
from .steps import Steps, pi_hat
from .tally import in_order, tally
from .usable import usable


def batch_td(
    batch: Batch,
    gamma: float,
    lam: float = 0.0,
    model: Model | None = None,
    *,
    solver: Iteration | None = None,
    weighting: str = "counts",
) -> Estimate:
    """The fixed point of batch TD(λ): the values at which the batch's updates sum to zero.

    For λ = 0, in every state s::

        Σ_{t: S_t = s} (R_t + γ V(S_t+1) - V(s)) = 0

    In a table this is the certainty-equivalence estimate. With a `Linear` model it is LSTD(λ).

    Args:
        batch: The data.
        gamma: The discount factor.
        lam: The decay λ of the accumulating traces.
        model: None for a table, or a `Linear` or `MLP`.
        solver: None solves directly; an `Iteration` presents the batch repeatedly.
        weighting: "counts" weights each state as often as it was visited. "visitation" (discrete
            states, λ = 0) weights it by its discounted visitation in the estimated model, which
            makes the iteration converge for any features.

    Returns:
        An `Estimate` of the values of whichever policy collected the batch.

    Raises:
        FixedPointError: If the equations have no unique solution, as when γ = 1 and some state
            never leads to termination.

    Example:
        >>> batch = pl.Batch(["A", "B", "B"], [0, 0, 0], [0, 0, 1], ["B", None, None], [0, 1, 1])
        >>> pl.batch_td(batch, gamma=1.0).predict(["A", "B"])
        array([0.5, 0.5])
    """
    model = as_model(model, batch)
    steps = usable(_rows(batch, lam, model), model)
    return fixed_point(f"Batch TD({lam:g})", batch, steps, gamma, lam, model, solver, weighting)


def psec_td(
    batch: Batch,
    policy: Policy,
    gamma: float,
    lam: float = 0.0,
    model: Model | None = None,
    correction: str | None = None,
    *,
    policy_model: PolicyModel | None = None,
    solver: Iteration | None = None,
    weighting: str = "counts",
    seed: Seed = 0,
) -> Estimate:
    """Batch TD corrected for policy sampling error (Pavse et al., 2020).

    Each step counts as often as the policy π would have taken its action, and not as often as
    the batch happened to. With π̂ the batch's own action frequencies, in every state s::

        ρ_t = π(A_t | S_t) / π̂(A_t | S_t)
        Σ_{t: S_t = s} ρ_t (R_t + γ V(S_t+1) - V(s)) = 0

    The batch may come from any policy, known or not. What it never tried shows in the
    estimate's `diagnostics` and `stderr`.

    Args:
        batch: The data.
        policy: The policy to evaluate: a (states, actions) array, a mapping or DataFrame for
            labels, or a `SoftmaxPolicy` or `GaussianPolicy`.
        gamma: The discount factor.
        lam: The trace decay λ. The λ = 0 fit is used to take the luck out of the rewards, and
            plain TD(λ) is run on them, so ratios are never multiplied. In a table, every λ gives
            the same answer.
        model: None for a table, or a `Linear` or `MLP`.
        correction: "error" multiplies each TD error by ρ, and "target" only its target, which
            values untried actions at 0. "additive" subtracts an estimated advantage from each
            reward. "shrunk", for a table, moves the weights back towards π̂ where counts are
            small and actions are alike, by an amount estimated from the batch; it is "error" if
            the batch did not come from this policy. The default is "error" for a table
            and "additive" for a model.
        policy_model: How to estimate π̂ for "error" or "target" with continuous states: a `Tilt`
            (the default) or a `PolicyNetwork`. Giving one makes "error" the default correction.
        solver: As for `batch_td`.
        weighting: As for `batch_td`.
        seed: Fixes the random features and action samples of the continuous corrections.

    Returns:
        An `Estimate` of the policy's values.

    Raises:
        FixedPointError: As for `batch_td`.
        ValueError: With continuous states, if the batch overlaps too little with the policy.

    Example:
        A fair coin chooses between rewards of 30 and 60, and the first came up twice. So ρ is
        (1/2) / (2/3) for those two steps, and (1/2) / (1/3) for the other.

        >>> batch = pl.Batch([0, 0, 0], [0, 0, 1], [30, 30, 60], [1, 1, 2], [True] * 3)
        >>> pl.batch_td(batch, gamma=1.0).predict(0)
        40.0
        >>> pl.psec_td(batch, [[0.5, 0.5]], gamma=1.0).predict(0)
        45.0
    """
    model = as_model(model, batch)
    correction = _correction(correction, batch, model, policy_model)
    check_fraction("lam", lam)
    name, lam = f"PSEC-TD({lam:g})", 0.0 if model.tabular else lam

    if correction == "shrunk":
        plain = psec_td(batch, policy, gamma, solver=solver, weighting=weighting)
        return shrunk_estimate(plain, batch, policy, gamma, solver, weighting)
    steps: Steps
    if batch.discrete:
        steps = usable(_rows(batch, lam, model).under(policy), model, correction == "target")
        rho = steps.pi / pi_hat(steps)
        steps = steps.weighted(rho, on=correction, counted=True)
    else:
        steps = corrected(batch, policy, model, correction, policy_model, seed)
    if lam and steps.own_weight.any():
        steps = check_solvable(steps, gamma, 0.0, model)
        steps = steps.averaged(model.fit(steps, gamma).predict, gamma)
    return fixed_point(name, batch, steps, gamma, lam, model, solver, weighting)


def importance_td(
    batch: Batch,
    policy: Policy,
    behaviour: Policy | None,
    gamma: float,
    lam: float = 0.0,
    model: Model | None = None,
    correction: str = "error",
    *,
    solver: Iteration | None = None,
) -> Estimate:
    """Off-policy batch TD(λ) with per-decision importance sampling.

    It solves the equation of `psec_td` with the behaviour policy β in the place of π̂::

        ρ_t = π(A_t | S_t) / β(A_t | S_t)

    For λ > 0 the traces carry the product of the ratios, whose variance grows without bound in
    long episodes. `psec_td` avoids that, and needs no behaviour policy.

    Args:
        batch: The data.
        policy: The policy to evaluate.
        behaviour: The policy that collected the data, or None to use the batch's propensities.
            If it has none, its own action frequencies are used (discrete states only).
        gamma: The discount factor.
        lam: The trace decay λ.
        model: None for a table, or a `Linear` or `MLP`.
        correction: Whether the ratio multiplies the whole "error" or only the "target".
        solver: As for `batch_td`.

    Returns:
        An `Estimate` of the policy's values.

    Example:
        >>> batch = pl.Batch([0, 0, 0], [0, 0, 1], [30, 30, 60], [1, 1, 2], [True] * 3)
        >>> pl.importance_td(batch, [[0.25, 0.75]], [[0.5, 0.5]], gamma=1.0).predict(0)
        48.0
    """
    check_choice("correction", correction, ("error", "target"))
    model = as_model(model, batch)
    check_fraction("lam", lam)
    steps: Steps
    if batch.discrete:
        counted = behaviour is None and batch.propensities is None
        rows = _rows(batch, lam, model) if counted or behaviour is not None else in_order(batch)
        steps = usable(rows.under(policy), model, correction == "target")
        beta = pi_hat(steps) if counted else behaviour_probability(batch, steps, behaviour)
        steps = steps.weighted(steps.pi / beta, on=correction, counted=counted)
    else:
        steps = importance_weighted(batch, policy, behaviour, model, correction)
    name = f"Importance-sampled TD({lam:g})"
    return fixed_point(name, batch, steps, gamma, lam, model, solver)


def _rows(batch: Batch, lam: float, model: Model) -> Steps:
    """Traces need the steps in time order. Without them, counts are enough."""
    check_fraction("lam", lam)
    return in_order(batch) if lam else tally(batch, sort=model.tabular)


def _correction(
    given: str | None, batch: Batch, model: Model, policy_model: PolicyModel | None
) -> str:
    default = "error" if model.tabular or policy_model is not None else "additive"
    correction = default if given is None else given
    check_choice("correction", correction, ("error", "target", "additive", "shrunk"))
    if correction == "shrunk" and not model.tabular:
        raise ValueError("correction='shrunk' counts actions in a table: leave model out.")
    if policy_model is not None and (batch.discrete or correction == "additive"):
        raise ValueError("policy_model is for 'error' or 'target' with continuous states.")
    return correction
