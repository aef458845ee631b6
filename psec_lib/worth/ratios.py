"""How the policy's probabilities compare with those of whoever made the log."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..batch import Batch
from ..behaviour import behaviour_probability, log_ratios
from ..checks import Array, FixedPointError
from ..continuous.overlap import could_have_acted
from ..function_policies import DeterministicPolicy, for_steps
from ..labelled_policies import PIECE
from ..labels import encode, examples, is_discrete
from ..models import TABLE
from ..policies import Policy, policy_pieces
from ..shrinkage import departures, shrunk
from ..tally import in_order, tally
from ..usable import usable


class Tables(NamedTuple):
    """π and β over the batch's states and actions."""

    state: Array  # each step's row in them
    pi: sparse.csr_array
    beta: sparse.csr_array

    def kept(self, weight: Array, cap: float) -> Array:
        """Σ_a min(w π(a | S_t), cap β(a | S_t)): how much of each step's weight w goes on."""
        ratio = self.pi * self.beta.power(-1)
        kept = weight * (ratio * self.beta).sum(axis=1)[self.state]
        capped = np.flatnonzero(weight * ratio.max(axis=1).toarray()[self.state] > cap)
        pieces = 1 + len(capped) * np.diff(self.beta.indptr).max() // PIECE
        for rows in np.array_split(capped, pieces):
            pi, beta = self.pi[self.state[rows]], self.beta[self.state[rows]]
            kept[rows] = (pi * weight[rows, None]).tocsr().minimum(cap * beta).sum(axis=1)
        return kept


class Ratios(NamedTuple):
    rho: Array  # π(A_t | S_t) / β(A_t | S_t)
    source: str
    tables: Tables | None = None
    varying: bool = False  # whether one state and action has several propensities

    @property
    def on_policy(self) -> bool:
        return bool(np.abs(self.rho - 1).max() < 1e-3)


def ratios(batch: Batch, policy: Policy, behaviour: Policy | None) -> Ratios | None:
    """The ratios, or None if they are not known."""
    if behaviour is None and batch.propensities is None:
        return None
    source = "The propensities are known." if behaviour is None else "The behaviour is known."
    seen = batch.states, batch.actions
    if not is_discrete(batch.actions):
        if isinstance(for_steps(policy, *seen), DeterministicPolicy):
            return Ratios(np.ones(len(batch)), source) if fits_the_log(batch, policy) else None
        return Ratios(np.exp(np.minimum(log_ratios(batch, policy, behaviour), 300)), source)

    if not batch.discrete:
        policy = for_steps(policy, *seen)
        behaviour = None if behaviour is None else for_steps(behaviour, *seen)
    beta = behaviour_probability(batch, in_order(batch), behaviour)
    steps = in_order(batch).under(policy)
    rho, rows = steps.pi / beta, examples(steps.pair)[0]
    visited, row = encode(steps.state)
    actions, action = encode(steps.action[rows])
    if behaviour is not None:
        tables = [_table(each, steps.states[visited], actions) for each in (policy, behaviour)]
        return Ratios(rho, source, Tables(row, *tables))
    usual = np.bincount(steps.pair, beta) / np.bincount(steps.pair)
    if not batch.discrete or not np.allclose(usual[steps.pair], beta, rtol=0.01):
        return Ratios(rho, source, varying=batch.discrete)
    # Only the actions that were tried are known to be possible.
    tables = [sparse.csr_array((each, (row[rows], action))) for each in (steps.pi[rows], usual)]
    return Ratios(rho, source, Tables(row, *tables))


def _table(policy: Policy, states: Array, actions: Array) -> sparse.csr_array:
    pieces = policy_pieces(policy, states, actions)
    return sparse.vstack([sparse.csr_array(table[:, columns]) for _, table, columns in pieces])


def fits_the_log(batch: Batch, policy: Policy) -> bool:
    """Whether the batch's actions are within chance of the policy's."""
    if not batch.discrete:
        policy = for_steps(policy, batch.states, batch.actions)
        return could_have_acted(policy, batch.states, batch.actions)
    return not departures(tally(batch).under(policy), policy).any()


def near_misses_are_harmless(batch: Batch, policy: Policy, gamma: float) -> bool:
    """Whether a behaviour that only just passes for the policy would have much the same value.

    Over J free action counts, a departure with χ² up to about 2√(2J) goes unseen. By
    Cauchy–Schwarz it moves the value by at most √(χ² f) standard errors, where f is the share of
    the targets' variance that is due to the actions. That must be under 2.
    """
    steps = usable(tally(batch).under(policy), TABLE, every_action=True)
    if not len(steps):
        return False
    free = len(encode(steps.pair)[0]) - len(encode(steps.state)[0])
    try:
        kappa = shrunk(steps, gamma).kappa
    except FixedPointError:
        return False
    chosen = np.average(steps.pi, weights=steps.count)
    return bool(2 * np.sqrt(2 * free) * (1 - chosen) <= 4 * kappa)


class Weights(NamedTuple):
    """Products of the ratios along each episode, with a cap."""

    before: Array  # up to the step before
    after: Array  # including this step's ratio
    lost: Array  # the weight that is expected to go missing at this step


def weights(batch: Batch, ratios: Ratios, cap: float) -> Weights:
    """w_t = min(cap, w_t-1 ρ_t). Weight is lost to the cap, and to actions that β never takes."""
    if ratios.on_policy:
        return Weights(np.ones(len(batch)), np.ones(len(batch)), np.zeros(len(batch)))
    with np.errstate(divide="ignore"):
        logs = pd.Series(np.log(ratios.rho).clip(-1e4)).groupby(batch.episode).cumsum()
    # Capping at every step takes off the most by which the plain product has exceeded the cap.
    excess = np.maximum(logs.groupby(batch.episode).cummax().to_numpy() - np.log(cap), 0)
    after = np.exp(np.minimum(logs.to_numpy() - excess, 300))
    before = np.roll(after, 1)
    before[batch.starts] = 1.0
    if ratios.tables is None or cap == np.inf:
        return Weights(before, after, before - after)
    lost = before - ratios.tables.kept(before, cap)
    return Weights(before, after, np.where(lost > 1e-9, lost, 0.0))
