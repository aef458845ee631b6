"""Batch action-value prediction. The estimates take (state, action) pairs in place of states.

Each method is TD(0) on a chain of pairs, and they differ in the next action that a step
bootstraps from. No step is left out for want of a next action. It bootstraps from its next state
instead, which joins the chain as the average of the actions tried there.
"""

from dataclasses import replace

import numpy as np

from .batch import Batch, check_batch
from .checks import Array, check_fraction
from .estimate import Estimate, Fit, estimate_of, noting
from .fixed_point import table_values
from .labels import Lookup, grouped, is_discrete
from .linalg import MAX_SMALL
from .pair_chain import PairChain
from .policies import Policy
from .solvers import System
from .steps import Steps, StepsUnder, pi_hat
from .tally import in_order, tally
from .uncertainty import Deferred


def batch_sarsa(batch: Batch, gamma: float) -> Estimate:
    """The fixed point of batch SARSA, whose target is R_t + γ Q(S_t+1, A_t+1).

    The last step of a truncated episode has no next action. It averages over those taken from
    its next state elsewhere in the batch.

    Returns:
        An `Estimate` whose states are (state, action) pairs.

    Example:
        >>> batch = pl.Batch(["A", "B"], ["go", "stop"], [1, 4], ["B", None], [False, True])
        >>> pl.batch_sarsa(batch, gamma=0.5).predict([("A", "go"), ("B", "stop")])
        array([3., 4.])
    """
    chain = PairChain.of(in_order(_checked(batch, gamma)), None, gamma)
    following = chain.next_pairs()
    rows = replace(chain.rows, successor=np.where(following >= 0, following, chain.rows.successor))
    return _estimate("Batch SARSA", batch, chain, rows, *chain.solve(rows))


def psec_sarsa(batch: Batch, policy: Policy, gamma: float) -> Estimate:
    """Batch SARSA with the next action's frequencies, given (s, a, s'), corrected to the policy.

    The target is R_t + γ ρ'_t Q(S_t+1, A_t+1), where::

        ρ'_t = π(A_t+1 | S_t+1) / π̂(A_t+1 | S_t, A_t, S_t+1)

    The policy is renormalised over the next actions seen after each (s, a, s'). If it takes none
    of them, the target is that of `expected_sarsa`.

    Returns:
        An `Estimate` whose states are (state, action) pairs.

    Example:
        >>> batch = pl.Batch([0, 1] * 3, [0, 0, 0, 0, 0, 1], [0, 30, 0, 30, 0, 60], [1, 2] * 3,
        ...                  [False, True] * 3)
        >>> pl.psec_sarsa(batch, [[1, 0], [0.5, 0.5]], gamma=1.0).predict((0, 0))
        45.0
    """
    chain = PairChain.of(in_order(_checked(batch, gamma)), policy, gamma)
    rows, following = chain.rows, chain.next_pairs()
    move = grouped(rows.state * rows.size + rows.successor)
    sequel = grouped(move * (rows.size + 1) + following + 1)
    chance = np.append(chain.share, 0.0)[following] / np.bincount(sequel)[sequel]
    del sequel  # at ten million steps, each of these arrays is 80 MB
    count, covered = np.bincount(move), np.bincount(move, chance)
    # A move keeps its count, and shares it out among the next actions that followed it.
    followed = (covered > 0)[move]
    rho = np.where(followed, chance * (count / np.where(covered > 0, covered, 1))[move], 1.0)
    weighted = rows.weighted(rho, on="error")
    del chance, rho
    corrected = replace(
        weighted,
        # The reward came before the next action was drawn, so it keeps its plain average.
        reward=(np.bincount(move, rows.reward) / np.maximum(count, 1))[move],
        successor=np.where(
            following >= 0, following, np.where(followed, rows.state, rows.successor)
        ),
        doubtful=rows.uncertain | (rows.per_state(followed & (covered < 1 - 1e-9)[move]) > 0),
    )
    del following
    return _estimate("PSEC-SARSA", batch, chain, corrected, *chain.solve(corrected), move)


def expected_sarsa(batch: Batch, policy: Policy, gamma: float) -> Estimate:
    """The fixed point of batch Expected SARSA, with the policy renormalised over tried actions.

    The target is R_t + γ Σ_a π(a | S_t+1) Q(S_t+1, a). The result is one step of lookahead from
    the state values of `psec_td`.

    Returns:
        An `Estimate` whose states are (state, action) pairs.

    Example:
        >>> batch = pl.Batch([0, 1, 1], [0, 0, 1], [0, 30, 60], [1, 2, 2], [False, True, True])
        >>> pl.expected_sarsa(batch, [[1, 0], [0.5, 0.5]], gamma=1.0).predict((0, 0))
        45.0
    """
    chain = PairChain.of(tally(_checked(batch, gamma)), policy, gamma)
    rows, steps, size = chain.rows, chain.between_states, len(chain.labels)
    values = np.zeros(rows.size)
    if len(steps):
        assert isinstance(steps, StepsUnder)
        corrected = steps.weighted(steps.pi / pi_hat(steps), on="error", counted=True)
        values[size:] = table_values(corrected, gamma)
    targets = rows.count * (rows.reward + rows.survival * values[rows.successor])
    values[:size] = rows.per_state(targets)[:size] / chain.visits
    return _estimate("Expected SARSA", batch, chain, rows, values, None)


def _checked(batch: Batch, gamma: float) -> Batch:
    check_batch(batch)
    check_fraction("gamma", gamma)
    if any(c.ndim > 1 or not is_discrete(c) for c in (batch.states, batch.actions)):
        raise ValueError("Action values need states and actions that are single ids or labels.")
    return batch


def _estimate(
    name: str, batch: Batch, chain: PairChain, rows: Steps,
    values: Array, system: System | None, move: Array | None = None,
) -> Estimate:  # fmt: skip
    table = Lookup(chain.labels, values[: len(chain.labels)])
    errors = Deferred(chain.errors, rows, values, move)
    fit = Fit(table, table.values, system, None, errors, len(chain.labels) > MAX_SMALL)
    estimate = estimate_of(name, batch, replace(rows, states=chain.labels), fit, chain.visits)
    untried = chain.between_states.untried
    return estimate if untried is None else noting(estimate, untried=float(np.nanmean(untried)))
