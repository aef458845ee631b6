"""Least squares with a network, by minibatch Adam."""

import numpy as np

from ..checks import Array, require
from .networks import Network, tensor, training_mode

CHECKS, MAX_CHECKED = 20, 2000


class Regressor:
    """A network in training. Its inputs and targets should be standardised."""

    @training_mode()
    def __init__(
        self, initial: Network, minibatch: int, rng: np.random.Generator, decay: float = 0.0
    ) -> None:
        self.torch, self.minibatch, self.rng = require("torch", "neural"), minibatch, rng
        self.module = initial.module()
        self.optimiser = self.torch.optim.AdamW(
            self.module.parameters(), betas=(0.9, 0.99), weight_decay=decay, fused=True
        )

    def network(self) -> Network:
        """A copy of the network as it stands, in single precision."""
        return Network.of(self.module, np.float32)

    @training_mode()
    def train(self, inputs: Array, targets: Array, rates: Array) -> None:
        """One step for each learning rate."""
        draws = self.rng.integers(len(inputs), size=(len(rates), self.minibatch))
        x, y = tensor(inputs), tensor(targets)
        for rate, rows in zip(rates.tolist(), self.torch.from_numpy(draws), strict=True):
            self.optimiser.param_groups[0]["lr"] = rate
            self.module.zero_grad()
            predicted = self.module(x.index_select(0, rows))
            self.torch.nn.functional.mse_loss(predicted, y.index_select(0, rows)).backward()
            self.optimiser.step()

    def fit(self, inputs: Array, targets: Array, steps: int, rate: float) -> Network:
        """Train for `steps`, unless held-out rows show that this would be fitting noise.

        Half of the steps are taken without those rows. If an earlier network predicts them
        clearly better than the last, it is returned. Otherwise training goes on, with every row.
        """
        order, rates = self.rng.permutation(len(inputs)), falling(rate, steps // 2)
        held, kept = np.split(order, [min(len(order) // 5, MAX_CHECKED)])
        training, networks = (inputs[kept], targets[kept]), []
        for stretch in np.array_split(rates, CHECKS):
            self.train(*training, stretch)
            networks.append(self.network())
        if len(held) > 1:
            errors = np.array([np.sum((n(inputs[held]) - targets[held]) ** 2, 1) for n in networks])
            best = int(np.argmin(errors.mean(axis=1)))
            # A single rare event can decide the mean, but cannot make the gap significant.
            gap = errors[-1] - errors[best]
            if gap.mean() > 2 * gap.std() / np.sqrt(len(held)):
                return networks[best]
        self.train(inputs, targets, rates)
        return self.network()


def falling(rate: float, steps: int) -> Array:
    return np.linspace(rate, 0, steps, endpoint=False)


def effort(rows: int) -> float:
    """How much longer to work on a large batch, whose smaller errors are worth more precision."""
    return float(np.clip(rows / 10_000, 1, 4))
