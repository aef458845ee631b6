"""The paper's estimate of the batch's policy: a network fitted by maximum likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..batch import Batch
from ..checks import DivergenceError, Seed, check_count, check_positive, detached, require
from ..function_policies import DensityPolicy, GaussianPolicy, SoftmaxPolicy
from .networks import Network, tensor, training_mode


@dataclass(frozen=True)
class PolicyNetwork:
    """Fits a tanh network to the batch's actions with full-batch Adam, as Pavse et al. do.

    Args:
        hidden: The widths of the hidden layers; () is a linear model.
        rate: Adam's learning rate.
        validation: Separate episodes for early stopping. If None, a tenth of the batch's
            episodes is held out of the policy fit.
        patience: Stop this many epochs after the best validation loss, and return that best
            network. If None, train for exactly `epochs` on the whole batch.
        epochs: The most epochs to train.
        penalty: The coefficient of the sum of squared parameters in the loss.
        start: "random", or begin at the evaluation policy's own network and train "all" of its
            layers or only the "last".
        seed: Fixes the initial weights.
        spread: If given, random weights are truncated normal with this standard deviation, as the
            paper's are with 0.5. By default they are Xavier-uniform.
        device: "cpu" or "cuda".

    Example:
        >>> policy = pl.trained_policy("cartpole")
        >>> batch = pl.collect("CartPole-v1", policy, episodes=5, seed=0)
        >>> fitted = pl.PolicyNetwork(epochs=20).fit(batch, policy)
        >>> fitted.probabilities(batch.states[:3]).shape
        (3, 2)
    """

    hidden: Sequence[int] = (16, 16, 16)
    rate: float = 0.0125
    validation: Batch | None = None
    patience: int | None = 500
    epochs: int = 20_000
    penalty: float = 0.0
    start: str = "random"
    seed: Seed = 0
    device: str = "cpu"
    spread: float | None = None

    @training_mode()
    def fit(self, batch: Batch, policy: DensityPolicy) -> DensityPolicy:
        """The fitted policy."""
        check_positive("rate", self.rate)
        check_count("epochs", self.epochs)
        training, validation = self._split(batch)
        network, initial_log_std = self._initial(batch, policy)
        net = network.module(self.device)
        torch, categorical = require("torch", "neural"), isinstance(policy, SoftmaxPolicy)
        log_std = tensor(initial_log_std, self.device).requires_grad_()
        trained = list((net[-1] if self.start == "last" else net).parameters())
        optimiser = torch.optim.Adam(
            trained + [log_std] * (not categorical),
            lr=self.rate, weight_decay=2 * self.penalty, fused=True,
        )  # fmt: skip

        # One forward pass serves both sets: the training rows come first.
        parts = [training] if validation is None else [training, validation]
        states, actions = (
            tensor(
                np.concatenate([getattr(b, name).reshape(len(b), -1) for b in parts]), self.device
            )
            for name in ("states", "actions")
        )
        chosen = actions.long().T

        def losses() -> Any:
            output = net(states)
            if categorical:
                return -output.T.contiguous().log_softmax(0).gather(0, chosen)[0]
            return (0.5 * ((actions - output) / log_std.exp()) ** 2 + log_std).sum(1)

        def snapshot() -> DensityPolicy:
            if categorical:
                return SoftmaxPolicy(Network.of(net))
            return GaussianPolicy(Network.of(net), log_std.detach().double().exp().cpu().numpy())

        best, best_loss, best_epoch = snapshot(), np.inf, 0
        for epoch in range(self.epochs):
            loss = losses()
            fitted = loss[: len(training)].mean()
            if not np.isfinite(fitted.item()):
                raise DivergenceError(f"The policy fit diverged at epoch {epoch}. Lower its rate.")
            if self.patience is not None:
                if (held_out := loss[len(training) :].mean().item()) < best_loss:
                    best, best_loss, best_epoch = snapshot(), held_out, epoch
                elif epoch - best_epoch >= self.patience:
                    break
            optimiser.zero_grad()
            fitted.backward()
            optimiser.step()
        return snapshot() if self.patience is None else best

    def _split(self, batch: Batch) -> tuple[Batch, Batch | None]:
        if self.patience is None:
            return batch, None
        if self.validation is not None:
            return batch, self.validation
        if batch.episodes < 2:
            raise ValueError("Early stopping needs two episodes or more, or a validation batch.")
        kept = batch.episodes - max(1, batch.episodes // 10)
        return batch.first_episodes(kept), batch.select_episodes(np.arange(kept, batch.episodes))

    def _initial(self, batch: Batch, policy: DensityPolicy) -> tuple[Network, Any]:
        function = policy.logits if isinstance(policy, SoftmaxPolicy) else policy.mean
        outputs = np.size(detached(function(batch.states[:1])))
        if self.start == "random":
            widths = [batch.states[:1].size, *self.hidden, outputs]
            return Network.initial(widths, self.seed, self.spread), np.zeros(outputs)
        if self.start not in ("all", "last"):
            raise ValueError(f"start must be 'random', 'all' or 'last', not {self.start!r}.")
        if not isinstance(function, Network) or callable(getattr(policy, "std", None)):
            raise ValueError(
                "Fine-tuning needs a policy built on a Network, as trained_policy's are."
            )
        return function, np.log(getattr(policy, "std", 1.0)) * np.ones(outputs)
