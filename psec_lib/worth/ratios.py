"""How the policy's probabilities compare with those of whoever made the log."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..batch import Batch
from ..checks import Array, FixedPointError, shown
from ..continuous.overlap import could_have_acted
from ..function_policies import DeterministicPolicy, for_steps, with_density
from ..labels import encode, is_discrete
from ..models import Table
from ..policies import PIECE, Policy, policy_pieces, probabilities
from ..shrinkage import departures, shrunk
from ..tally import in_order, tally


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
    if not is_discrete(batch.actions):
        seen = batch.states, batch.actions
        if isinstance(for_steps(policy, *seen), DeterministicPolicy):
            return Ratios(np.ones(len(batch)), source) if fits_the_log(batch, policy) else None
        logs = with_density(policy, *seen).log_density(*seen)
        if behaviour is None:
            assert batch.propensities is not None
            logs -= np.log(batch.propensities)
        else:
            logs -= with_density(behaviour, *seen, "behaviour").log_density(*seen)
        return Ratios(np.exp(np.minimum(logs, 300)), source)

    if not batch.discrete:
        policy = for_steps(policy, batch.states, batch.actions)
        if behaviour is not None:
            behaviour = for_steps(behaviour, batch.states, batch.actions)
    steps = in_order(batch)
    actions, state, action, pair = steps.pairs()
    visited, among = encode(state)
    states, shape = steps.states[visited], (len(visited), len(actions))
    pi = probabilities(policy, states, actions, among, action)
    if behaviour is None:
        assert batch.propensities is not None
        chosen = batch.propensities
        beta = np.bincount(pair, chosen) / np.bincount(pair)
        if not batch.discrete or not np.allclose(beta[pair], chosen, rtol=0.01):
            return Ratios(pi[pair] / chosen, source, varying=batch.discrete)
        # Only the actions that were tried are known to be possible.
        tables = [sparse.csr_array((chances, (among, action)), shape) for chances in (pi, beta)]
    else:
        if not (chosen := probabilities(behaviour, states, actions, among, action)[pair]).all():
            row = int(np.argmin(chosen))
            raise ValueError(
                f"Row {row} takes action {shown(batch.actions[row])} in state "
                f"{shown(batch.states[row])}, where the behaviour policy gives it probability 0. "
                "That policy cannot have produced this batch."
            )
        tables = [_table(each, states, actions) for each in (policy, behaviour)]
    return Ratios(pi[pair] / chosen, source, Tables(among[pair], *tables))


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
    steps = Table().usable(tally(batch).under(policy))
    assert steps.pair is not None and steps.pi is not None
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
