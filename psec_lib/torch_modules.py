"""Call a user's torch module on numpy arrays. Torch is never imported for this."""

import io
import sys
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from .checks import Array, detached, require


def is_module(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def on_arrays(value: Any) -> Any:
    """A module as a function of arrays, a tensor as an array, and anything else as it is."""
    return Output(value) if is_module(value) else detached(value)


@dataclass(frozen=True)
class Output:
    """A module's output in evaluation mode, or one attribute of it, such as "logits"."""

    module: Any
    part: str | None = None

    def __call__(self, states: Array) -> Array:
        output = self._forward(states)
        if self.part == "log":
            output = output.cpu().double().log()
        elif self.part is not None:
            output = getattr(output, self.part)
        return np.asarray(detached(self._tensor(output)))

    def __reduce__(self) -> tuple[Any, ...]:
        # Through torch's own format, a module from a GPU can be opened where there is none.
        sys.modules["torch"].save(self.module, saved := io.BytesIO(), pickle_module=cloudpickle)
        return _loaded, (saved.getvalue(), self.part)

    def kind(self, states: Array) -> str:
        """A "categorical" or "normal" distribution, or "integers", "probabilities" or "numbers"."""
        output, torch = self._forward(states), sys.modules["torch"]
        laws = torch.distributions
        law = output.base_dist if isinstance(output, laws.Independent) else output
        if isinstance(law, laws.Categorical | laws.Normal):
            return "normal" if isinstance(law, laws.Normal) else "categorical"
        if not self._tensor(output).is_floating_point():
            return "integers"
        rows = np.reshape(detached(output), (len(states), -1)).astype(float)
        whole = np.abs(rows.sum(axis=1) - 1).max() < 1e-5 + torch.finfo(output.dtype).eps
        return "probabilities" if whole and rows.min() >= 0 else "numbers"

    def _forward(self, states: Array) -> Any:
        torch = sys.modules["torch"]
        held = [*self.module.parameters(), *self.module.buffers(), torch.empty(0)]
        like = next(tensor for tensor in held if tensor.is_floating_point())
        dtype = like.dtype if states.dtype.kind == "f" or states.ndim > 1 else torch.long
        modes = [(part, part.training) for part in self.module.modules()]
        try:
            with torch.no_grad():
                return self.module.eval()(torch.tensor(states.copy()).to(like.device, dtype))
        finally:
            for part, training in modes:
                part.training = training

    @staticmethod
    def _tensor(output: Any) -> Any:
        if not hasattr(output, "detach"):
            raise ValueError(
                f"The module returned a {type(output).__name__}. It must return one tensor, or as "
                "a whole policy a Categorical or Normal distribution."
            )
        return output


def _loaded(saved: bytes, part: str | None) -> Output:
    torch = require("torch", "neural")
    place = None if torch.cuda.is_available() else "cpu"
    return Output(torch.load(io.BytesIO(saved), place, weights_only=False), part)
