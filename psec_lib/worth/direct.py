"""The direct estimate in a table: the policy's value in the model that the batch suggests."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..batch import Batch
from ..checks import Array, FixedPointError, generator
from ..equations import bellman_matrix
from ..linalg import centred, reaches
from ..policies import Policy
from ..sparse_solve import sparse_solver
from ..steps import StepsUnder
from ..tally import in_order
from ..td import psec_td
from .bounds import Bounds
from .terms import Terms, effective_size


@dataclass(frozen=True)
class Direct:
    """In the estimated model, an untried action or an unseen state ends the episode.

    If that is worth B, the values are `known + B * missing`.
    """

    batch: Batch
    policy: Policy
    gamma: float
    steps: StepsUnder
    known: Array
    missing: Array  # the discounted chance of meeting something unknown
    influence: Array  # for each step, how much the value rises if its reward does

    @classmethod
    def of(cls, batch: Batch, policy: Policy, gamma: float) -> "Direct":
        steps = in_order(batch).under(policy)
        share = steps.pi / np.bincount(steps.pair)[steps.pair]
        starts = np.bincount(steps.state[batch.starts], minlength=steps.size) / batch.episodes
        moving = share * steps.survival > 0
        untried = np.nan_to_num(steps.untried, nan=1.0)
        if gamma == 1:  # a loop whose way out has not been seen is one more unknown
            exits = (untried > 0) | (steps.per_state(share * ~moving) > 0)
            drains = reaches(steps.state[moving], steps.successor[moving], exits)
            share, untried = share * drains[steps.state], np.where(drains, untried, 1.0)
        onward = gamma * share * steps.survival
        matrix = bellman_matrix(np.ones(steps.size), steps.state, steps.successor, onward)
        solve, visitation = sparse_solver(matrix), sparse_solver(matrix.T)(starts)
        known, missing = solve(steps.per_state(share * steps.reward)), solve(untried)
        return cls(batch, policy, gamma, steps, known, missing, visitation[steps.state] * share)

    @property
    def lost(self) -> float:
        return float(self.missing[self.steps.state[self.batch.starts]].mean())

    def terms(self, bounds: Bounds) -> Terms:
        lower, upper = (self._given(bound) for bound in bounds)
        gap = upper.mean() - lower.mean()
        share = np.clip((self._best_guess() - lower.mean()) / gap, 0, 1) if gap > 1e-12 else 0.5
        size = effective_size(self.influence) * self.batch.episodes / len(self.batch)
        value, lost = lower + share * (upper - lower), (upper - lower) / (np.ptp(bounds) or 1)
        return Terms(value, lower, upper, lost, bounds, size, "direct", "")

    def _best_guess(self) -> float:
        """PSEC's value. Failing that, the value if the unknown is as good as the rest."""
        with suppress(FixedPointError):
            values = psec_td(self.batch, self.policy, self.gamma)
            starts = values.predict(self.batch.states[self.batch.starts])
            if not np.isnan(starts).all():
                return float(np.nanmean(starts))
        known = self.known[self.steps.state[self.batch.starts]].mean()
        return float(known / max(1 - self.lost, 1e-12))

    def _given(self, worth: float) -> Array:
        """Each episode's first value, plus the noise of its steps times their influence."""
        batch, steps, values = self.batch, self.steps, self.known + worth * self.missing
        targets = steps.reward + self.gamma * steps.survival * values[steps.successor]
        count = np.bincount(steps.pair)[steps.pair]
        noise = centred(targets, steps.pair) * np.sqrt(count / np.maximum(count - 1, 1))
        # An action tried once shows no noise of its own, so it borrows that of the others.
        typical = np.sqrt(np.mean(noise[count > 1] ** 2)) if count.max() > 1 else targets.std()
        noise[count == 1] = typical * generator(0).choice([-1, 1], np.sum(count == 1))
        effect = batch.episodes * np.add.reduceat(self.influence * noise, batch.starts)
        return np.asarray(values[steps.state[batch.starts]] + effect - effect.mean())
