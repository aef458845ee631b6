"""A neural value model, trained by full-batch semi-gradient TD."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..batch import Batch
from ..checks import (
    Array,
    DivergenceError,
    Seed,
    check_choice,
    check_count,
    check_positive,
    require,
)
from ..estimate import Fit
from ..labels import is_discrete
from ..linalg import discounted_sums
from ..models import Linear, Model
from ..solvers import Iteration
from ..steps import Steps
from .networks import Network, training_mode
from .ridge import Clipped, return_decay
from .training import Training

BUDGETS = (125, 500, 2000, 8000, 32_000)
TRAINING_LAMBDA = 0.8  # one-step errors alone take thousands of steps to cross a long episode
MAX_TRAINING_ROWS = 20_000
PILOT_STEPS = 200


@dataclass(frozen=True)
class MLP(Model):
    """A tanh network from a numeric state to its value. It needs the "neural" extra.

    By default it is trained to convergence, in two parts. The last layer is linear in the hidden
    units, so its fixed point is solved exactly, as by `Linear`. The hidden layers are trained on
    three quarters of the batch, for 125, 500, 2,000, ... Adam steps, and judged by the squared
    error of the λ-returns on the other quarter. Training has converged when that error is below
    0.1% of the values' variance, or is 30% higher at 500 steps than at 125, or when from 2,000
    steps on, four times as many no longer halve it. The best number of steps is then run on the
    whole batch. The hidden layers see at most 20,000 of its rows, and the last layer all of them.
    As with `Linear`, the values are clipped to what the rewards allow.

    Args:
        hidden: The widths of the hidden layers; () is a linear model.
        optimiser: "adam" standardises the states and the values, and lowers its rate to 0.
            "paper" follows Pavse et al.: raw states, each tensor's gradient scaled to unit length,
            a rate that falls 5% every 10 steps, and a stop when no prediction moves by over 0.1.
        steps: For "adam", train every layer for exactly this many presentations of the batch, in
            place of training to convergence.
        rate: The initial learning rate. If None, 0.03, or 0.01 with `steps`, or 1 for "paper".
        decay: Adam's decoupled weight decay. If None, 0.5 with `steps` and otherwise 0.
        seed: Fixes the initial weights.
        device: "cpu" or "cuda".

    Raises:
        DivergenceError: When fitted, if 32,000 steps are not enough, or if a value is over ten
            times any return in the batch.

    Example:
        >>> walk = pl.random_walk()
        >>> batch = walk.sample(walk.uniform_policy(), episodes=50, seed=0)
        >>> network, table = pl.batch_td(batch, 1.0, model=pl.MLP()), pl.batch_td(batch, 1.0)
        >>> abs(network.predict(3) - table.predict(3)) < 0.01
        True
    """

    hidden: Sequence[int] = (64,)
    optimiser: str = "adam"
    steps: int | None = None
    rate: float | None = None
    decay: float | None = None
    seed: Seed = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        require("torch", "neural")
        check_choice("optimiser", self.optimiser, ("adam", "paper"))
        if np.ndim(self.hidden) != 1:
            raise ValueError(
                f"hidden must list the layers' widths, like (64,), not {self.hidden!r}."
            )
        if self.steps is not None:
            check_count("steps", self.steps)
        if self.decay is not None:
            check_positive("decay", self.decay, or_zero=True)
        if self.rate is not None:
            check_positive("rate", self.rate)

    def covers(self, seen: Array, others: Array) -> Array:
        """:meta private:"""
        return np.ones(len(others), dtype=bool)

    @training_mode()
    def fit(
        self,
        steps: Steps,
        gamma: float,
        lam: float = 0.0,
        solver: Iteration | None = None,
        batch: Batch | None = None,
    ) -> Fit:
        """:meta private:"""
        if solver is not None:
            raise ValueError("An MLP has its own optimiser: leave solver out.")
        if steps.states.dtype == object:
            raise ValueError("An MLP needs numeric states, not labels.")
        initial = Network.initial([steps.states[:1].size, *self.hidden, 1], self.seed)
        if self.optimiser == "adam" and self.steps is None:
            values = self._converged(initial, steps, gamma, lam)
            fit = Fit(Clipped.to_rewards(values, steps, gamma))
        else:
            fit = Fit(values := self._on_a_schedule(initial, steps, gamma, lam))
        _check_plausible(values(steps.states), steps, gamma)
        return fit

    def _converged(self, initial: Network, steps: Steps, gamma: float, lam: float) -> "Values":
        sample = _at_most(steps, MAX_TRAINING_ROWS)
        training, held_out = _split(sample, gamma)
        losses: list[float] = []
        for budget in BUDGETS:
            hidden = self._trained(initial, training, gamma, budget)
            values = _with_last_layer(hidden, training, gamma, lam)
            losses.append(_loss(values, held_out, gamma))
            if _has_converged(losses, values(held_out.states)):
                break
        else:
            raise DivergenceError(
                f"The network was still improving fast after {BUDGETS[-1]:,} steps. Give it wider "
                "layers or another rate, or set steps."
            )
        best = BUDGETS[np.argmin(losses)]
        return _with_last_layer(self._trained(initial, sample, gamma, best), steps, gamma, lam)

    def _trained(self, initial: Network, steps: Steps, gamma: float, budget: int) -> Network:
        training = Training(initial, steps, gamma, 0.0, self.device, raw=False)
        if not is_discrete(steps.states):
            training.traces = return_decay(steps, gamma, TRAINING_LAMBDA)
        training.adam(budget, self.rate or 0.03, self.decay or 0.0)
        return training.network()

    def _on_a_schedule(self, initial: Network, steps: Steps, gamma: float, lam: float) -> "Values":
        training = Training(initial, steps, gamma, lam, self.device, raw=self.optimiser == "paper")
        if steps.predicted is not None:
            # A small batch may never show where some direction ends badly, and values predicted
            # along it could then rise without limit. A short uncorrected fit gives their range.
            short = replace(self, steps=min(self.steps or PILOT_STEPS, PILOT_STEPS))
            pilot = short._on_a_schedule(initial, replace(steps, predicted=None), gamma, lam)
            training.limits = pilot(steps.states).min(), pilot(steps.states).max()
        if self.steps is None or self.optimiser == "paper":
            training.as_in_the_paper(self.rate or 1.0)
        else:
            training.adam(self.steps, self.rate or 0.01, 0.5 if self.decay is None else self.decay)
        return Values(training.network())


@dataclass(frozen=True)
class Values:
    network: Network

    def __call__(self, states: Array) -> Array:
        return self.network(states)[:, 0]


def _has_converged(losses: list[float], values: Array) -> bool:
    if losses[-1] <= 1e-3 * values.var() + 1e-10 * np.mean(values**2):
        return True
    # The error often rests on a plateau at first, so the second run must be clearly worse.
    factor = 1.3 if len(losses) == 2 else 0.5
    return len(losses) > 1 and losses[-1] > factor * min(losses[:-1])


def _with_last_layer(network: Network, steps: Steps, gamma: float, lam: float) -> Values:
    def features(states: Array) -> Array:
        return np.column_stack([np.ones(len(states)), network.hidden(states)])

    # Discrete states get no ridge by default, and the hidden units are nearly dependent.
    ridge = 1e-6 if is_discrete(steps.states) else None
    weights = Linear(features, ridge).fit(steps, gamma, lam).weights
    assert weights is not None
    return Values(Network([*network.layers[:-1], (weights[1:, None], weights[:1])]))


def _at_most(steps: Steps, rows: int) -> Steps:
    """Forty stretches of a long batch, evenly spaced and ending with its last step."""
    if len(steps) <= rows or is_discrete(steps.states):
        return steps
    place = np.arange(len(steps))[::-1] % (len(steps) // 40 + 1)
    return steps.select(place < rows // 40).compact()


def _split(steps: Steps, gamma: float) -> tuple[Steps, Steps]:
    """Three quarters and one. Discrete states have been averaged already, so need no check."""
    if is_discrete(steps.states) or len(steps) < 20:
        return steps, steps
    quarter = np.arange(len(steps)) * 4 // len(steps)
    # At γ = 1 the values rest on the steps that terminate, so the training part gets the most.
    held_out = quarter == np.argmin(np.bincount(quarter, steps.leak(gamma)))
    return steps.select(~held_out).compact(), steps.select(held_out).compact()


def _loss(values: Values, steps: Steps, gamma: float) -> float:
    errors = steps.errors(values, gamma)
    if is_discrete(steps.states):
        return float(np.mean((steps.per_state(errors) / np.maximum(steps.visits, 1)) ** 2))
    return float(np.mean(discounted_sums(errors, return_decay(steps, gamma)) ** 2))


def _check_plausible(values: Array, steps: Steps, gamma: float) -> None:
    sizes = steps.count * np.abs(steps.reward)
    longest = sizes.sum()
    if steps.episode is not None:
        longest = discounted_sums(sizes, gamma * steps.continues).max()
    # Where episodes are cut short, a return is the typical reward times the horizon.
    typical = sizes.sum() / max(steps.count @ (1 - gamma * steps.survival), 1e-12)
    if not (largest := np.abs(values).max()) <= 10 * max(longest, typical, 1.0):
        advice = "If the ratios come from a fitted policy, it has overfitted. Or lower the rate."
        if steps.overlap is not None and steps.overlap < 1:
            advice = "The batch overlaps too little with the policy."
        raise DivergenceError(
            f"The network gives a value of size {largest:.3g}, where the batch's returns are at "
            f"most {max(longest, typical):.3g}. {advice}"
        )
