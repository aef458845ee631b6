"""Semi-gradient steps on a value network, each over the whole batch."""

from typing import Any

import numpy as np
from scipy import sparse

from ..checks import Array, DivergenceError, require
from ..equations import td_equations
from ..linalg import discounted_sums
from ..steps import Steps
from .features import standardiser
from .networks import Network, tensor

# Predicted states only set the advantages, which change slowly, so their values can lag.
REFRESH = 20


class Training:
    """A network in torch, with standardised inputs and outputs unless it is `raw`."""

    def __init__(
        self, initial: Network, steps: Steps, gamma: float, lam: float, device: str, raw: bool
    ) -> None:
        self.torch = require("torch", "neural")
        self.steps, self.gamma, self.device = steps, gamma, device
        equations = td_equations(steps, gamma, lam)
        self.vector, self.matrix = equations.vector, equations.matrix
        if sparse.issparse(self.matrix):
            self.matrix = self.matrix.tocsr()
        self.limits = -np.inf, np.inf  # for the values at predicted states
        # The best constant value, and the size that values are likely to have.
        leak = np.sum(self.matrix @ np.ones(steps.size)) - np.sum(self._onward(1.0))
        leak = max(abs(leak), 1e-12)
        self.level, self.scale = self.vector.sum() / leak, np.abs(self.vector).sum() / leak or 1.0
        self.bound = 1e3 * max(self.scale, np.abs(self.vector).max(), 1.0)

        points = steps.states.reshape(steps.size, -1).astype(float)
        self.centre, self.spread = standardiser(points[equations.visits > 1e-9])
        if raw:
            self.centre, self.spread = 0 * self.centre, 0 * self.spread + 1
            self.level, self.scale = 0.0, 1.0
        self.module = initial.module(device)
        self.parameters = list(self.module.parameters())
        # Pieces that fit the processor's cache are about twice as fast as one pass.
        widest = max(len(biases) for _, biases in initial.layers)
        self.piece = max(256, 2**17 // widest) if str(device) == "cpu" else 2**30
        self.inputs = self._inputs(points)
        self.predicted = () if steps.predicted is None else self._inputs(steps.predicted.states)
        self.onward: Array | float = 0.0
        self.traces: Array | None = None  # if set, each error also trains the steps before it

    def _inputs(self, states: Array) -> Any:
        standard = (states.reshape(-1, len(self.centre)) - self.centre) / self.spread
        return tensor(standard, self.device).split(self.piece)

    def _values(self, outputs: list[Any]) -> Array:
        return self.level + self.scale * self.torch.cat(outputs).detach().cpu().numpy()[:, 0]

    def _onward(self, values: Array | float) -> Array | float:
        """What these values at the predicted states add to each state's summed error."""
        if (predicted := self.steps.predicted) is None:
            return 0.0
        return self.gamma * self.steps.per_state(np.sum(predicted.weight * values, axis=0))

    def present(self, step: int) -> Array:
        """Put the batch's semi-gradient in the parameters, and return the predictions."""
        outputs = [self.module(part) for part in self.inputs]
        values = self._values(outputs)
        if not np.abs(values).max() < self.bound:
            raise DivergenceError(
                f"The network diverged: a value passed {self.bound:.3g}. Lower its rate, or use "
                "gamma < 1."
            )
        if self.predicted and step % REFRESH == 0:
            with self.torch.no_grad():
                reached = self._values([self.module(part) for part in self.predicted])
            self.onward = self._onward(reached.clip(*self.limits).reshape(-1, len(self.steps)))
        errors = self.vector + self.onward - self.matrix @ values
        if self.traces is not None:
            errors[self.steps.state] = discounted_sums(errors[self.steps.state], self.traces)
        descent = tensor(-errors[:, None] / (self.scale * len(errors)), self.device)
        for parameter in self.parameters:
            parameter.grad = None
        self.torch.autograd.backward(outputs, descent.split(self.piece))
        return values

    def adam(self, count: int, rate: float, decay: float) -> None:
        """`count` steps, with a rate that falls to 0."""
        optimiser = self.torch.optim.AdamW(
            self.parameters, betas=(0.8, 0.99), weight_decay=decay, fused=True
        )
        for step in range(count):
            optimiser.param_groups[0]["lr"] = rate * (1 - step / count)
            self.present(step)
            optimiser.step()

    def as_in_the_paper(self, rate: float) -> None:
        before = self.present(0)
        # The rate is below 1e-11 by the last step, so the test on the predictions ends the loop.
        for step in range(5000):
            for parameter in self.parameters:
                if length := parameter.grad.norm().item():
                    parameter.data.sub_(parameter.grad, alpha=rate * 0.95 ** (step // 10) / length)
            after = self.present(step + 1)
            if np.abs(after - before).max() <= 0.1:
                return
            before = after

    def network(self) -> Network:
        """The network as it stands, from raw states to raw values."""
        layers = list(Network.of(self.module).layers)
        weights, biases = layers[0]
        layers[0] = weights / self.spread[:, None], biases - self.centre / self.spread @ weights
        layers[-1] = self.scale * layers[-1][0], self.level + self.scale * layers[-1][1]
        return Network(layers)
