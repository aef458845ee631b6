"""A simulator learned from a batch: dynamics, reward, noise and ending."""

from dataclasses import dataclass

import numpy as np

from ..batch import Batch, check_batch
from ..checks import Array, Seed, generator
from .dynamics import ActionCode, final_states, step_features
from .ending import Ending
from .features import standardiser
from .networks import Network
from .overlap import Neighbourhoods
from .regressor import Regressor, effort

HIDDEN, MINIBATCH, STEPS, DECAY = [64, 64], 256, 2400, 0.02
ENDING_RIDGE = 0.001
SPIKY = 20  # the kurtosis of errors that are mostly in a few rows; that of normal noise is 3


@dataclass(frozen=True)
class Outcomes:
    """The mean change of state and reward: a linear fit, and a network for what that leaves."""

    centre: Array
    spread: Array
    linear: Array
    scale: Array
    network: Network

    @classmethod
    def fit(cls, inputs: Array, targets: Array, rng: np.random.Generator) -> "Outcomes":
        centre, spread = standardiser(inputs)
        standard = (inputs - centre) / spread
        design = np.column_stack([np.ones(len(inputs)), standard])
        linear = np.column_stack([_robust_fit(design, target) for target in targets.T])
        left = targets - design @ linear
        scale = np.sqrt(np.mean(left**2, axis=0))
        # What the linear fit leaves of an exactly linear output is rounding error.
        scale[scale <= 1e-5 * np.abs(targets).max(axis=0)] = 0.0
        left = np.divide(left, scale, out=np.zeros_like(left), where=scale > 0)
        # Rare collisions need units with corners, and smooth motion needs smooth units.
        spiky = scale.any() and np.median(np.mean(left**4, axis=0)[scale > 0]) > SPIKY
        initial = _initial([inputs.shape[1], *HIDDEN, targets.shape[1]], spiky, rng)
        steps, rate = round(STEPS * effort(len(inputs))), 0.01 if spiky else 0.02
        network = Regressor(initial, MINIBATCH, rng, DECAY).fit(standard, left, steps, rate)
        return cls(centre, spread, linear, scale, network)

    def __call__(self, inputs: Array) -> Array:
        standard = (inputs - self.centre) / self.spread
        return (
            self.linear[0]
            + standard @ self.linear[1:]
            + self.scale * self.network(standard.astype(np.float32))
        )


def _robust_fit(design: Array, target: Array) -> Array:
    """Least squares, reweighted so that rare events do not tilt the fit to the ordinary steps."""
    root = np.ones(len(target))
    for _ in range(9):
        weights = np.linalg.lstsq(design * root[:, None], target * root, rcond=1e-6)[0]
        error = np.abs(target - design @ weights)
        if not (typical := np.median(error)):
            break
        root = (1 + error / typical) ** -0.5
    return weights


def _initial(widths: list[int], spiky: bool, rng: np.random.Generator) -> Network:
    """A network that outputs 0, and whose first units bend within the range of the inputs."""
    first, *middle, last = Network.initial(widths, rng).layers
    gain = 1 if spiky else 4
    first = gain * first[0], gain * rng.uniform(-1, 1, widths[1]) / 3
    return Network([first, *middle, (0 * last[0], last[1])], ["ReLU" if spiky else "SiLU"])


@dataclass(frozen=True)
class Noise:
    """The fit's errors, grouped by neighbourhood, so that noise can depend on where we are."""

    neighbourhoods: Neighbourhoods
    errors: Array  # sorted by neighbourhood
    first: Array
    count: Array

    @classmethod
    def of(cls, inputs: Array, errors: Array) -> "Noise":
        neighbourhoods = Neighbourhoods.of(inputs)
        cell = neighbourhoods(inputs)
        count = np.bincount(cell, minlength=len(neighbourhoods.points))
        first = np.cumsum(count) - count
        first[count == 0], count[count == 0] = 0, len(errors)
        return cls(neighbourhoods, errors[np.argsort(cell, kind="stable")], first, count)

    def __call__(self, inputs: Array, rng: np.random.Generator) -> Array:
        cell = self.neighbourhoods(inputs)
        return self.errors[self.first[cell] + rng.integers(self.count[cell])]


@dataclass(frozen=True)
class LearnedModel:
    """Called with (states, actions), it draws (next states, rewards, survival)."""

    code: ActionCode
    outcomes: Outcomes
    noise: Noise
    ending: Ending
    bonus: float  # what termination adds to the reward
    low: Array
    high: Array
    rng: np.random.Generator

    def __call__(self, states: Array, actions: Array) -> tuple[Array, Array, Array]:
        inputs = self.code(states := np.asarray(states, float), actions)
        return self._after(states, inputs, self.outcomes(inputs) + self.noise(inputs, self.rng))

    def without_noise(self, states: Array, actions: Array) -> tuple[Array, Array, Array]:
        inputs = self.code(states, actions)
        return self._after(states, inputs, self.outcomes(inputs))

    def _after(self, states: Array, inputs: Array, outcome: Array) -> tuple[Array, Array, Array]:
        reached = np.clip(states.reshape(len(states), -1) + outcome[:, :-1], self.low, self.high)
        ends = self.ending(inputs, reached)
        return reached.reshape(states.shape), outcome[:, -1] + self.bonus * ends, 1 - ends


def learn_model(batch: Batch, seed: Seed = 0) -> LearnedModel:
    """Learn a simulator from a batch with continuous states. It needs the "neural" extra.

    With f a linear function plus a network, fitted to the batch's steps::

        (S_t+1 - S_t, R_t) = f(S_t, A_t) + noise

    The noise is drawn from the fit's own errors at similar states and actions. The chance of
    terminating is a logistic regression on the next state, and on the state and action too if they
    clearly matter. States are kept within a standard deviation of the range that the batch shows.

    Args:
        batch: The data.
        seed: Fixes the training, and the noise that the simulator goes on to draw.

    Returns:
        A function from (states, actions) to (next states, rewards, survival), as `rollouts` and
        `ground_truth` take.

    Example:
        >>> clock = np.arange(50.0, 0, -1)[:, None]
        >>> batch = pl.Batch(clock, [0] * 50, [1] * 50, clock - 1, clock[:, 0] == 1)
        >>> following, rewards, _ = pl.learn_model(batch)(np.array([[20.5]]), np.array([0]))
        >>> following.round(3), rewards.round(3)
        (array([[19.5]]), array([1.]))
    """
    check_batch(batch)
    if batch.discrete:
        raise ValueError("These states are discrete: their model is certainty_equivalent(batch).")
    rng, code, ended = generator(seed), ActionCode.of(batch), batch.terminated
    inputs, states = code(batch.states, batch.actions), batch.states.reshape(len(batch), -1)
    following = final_states(batch, step_features(inputs, rng)(inputs))
    bonus = 0.0
    if ended.any() and not ended.all():
        centre, spread = standardiser(inputs)
        design = np.column_stack([np.ones(len(batch)), (inputs - centre) / spread, ended])
        bonus = float(np.linalg.lstsq(design, batch.rewards, rcond=1e-6)[0][-1])
    targets = np.column_stack([following - states, batch.rewards - bonus * ended])
    outcomes = Outcomes.fit(inputs, targets, rng)
    seen = np.concatenate([states, following])
    margin = seen.std(axis=0)
    return LearnedModel(
        code, outcomes, Noise.of(inputs, targets - outcomes(inputs)),
        Ending.fit(inputs, following, ended, ENDING_RIDGE), bonus,
        seen.min(axis=0) - margin, seen.max(axis=0) + margin, rng,
    )  # fmt: skip
