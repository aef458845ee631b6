"""Small networks: trained as torch modules, but stored and run with numpy alone."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import cycle, pairwise
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from ..checks import Array, Seed, check_count, generator, require


def _silu(signal: Array) -> Array:
    """z sigmoid(z), by way of numpy's fast tanh."""
    signal *= 0.5
    signal += signal * np.tanh(signal)
    return signal


# Each may overwrite its argument.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "Tanh": lambda signal: np.tanh(signal, out=signal),
    "ReLU": lambda signal: np.maximum(signal, 0, out=signal),
    "SiLU": _silu,
}


@dataclass(frozen=True)
class Network:
    """Layers of (weights, biases), with the `activations` between them in turn."""

    layers: Sequence[tuple[Array, Array]]
    activations: Sequence[str] = ("Tanh",)

    def hidden(self, states: Array) -> Array:
        """What the last layer sees. It is in single precision if the states and weights are."""
        signal = np.reshape(states, (len(states), -1))
        for (weights, biases), name in zip(self.layers[:-1], cycle(self.activations)):
            signal = signal @ weights
            signal += biases
            signal = ACTIVATIONS[name](signal)
        return signal

    def __call__(self, states: Array) -> Array:
        weights, biases = self.layers[-1]
        return self.hidden(states) @ weights + biases

    @classmethod
    def initial(cls, widths: Sequence[int], seed: Seed, spread: float | None = None) -> "Network":
        """Zero biases, and weights that are Xavier-uniform, or normal within two of `spread`."""
        rng, layers = generator(seed), []
        for inputs, outputs in pairwise(widths):
            check_count("Each layer's width", outputs)
            if spread is None:
                bound = np.sqrt(6 / (inputs + outputs))
                weights = rng.uniform(-bound, bound, (inputs, outputs))
            else:
                weights = spread * ndtri(rng.uniform(ndtr(-2), ndtr(2), (inputs, outputs)))
            layers.append((weights, np.zeros(outputs)))
        return cls(layers)

    @classmethod
    def of(cls, module: Any, dtype: type = float) -> "Network":
        """A copy of a module that `module` made."""
        arrays = [p.detach().cpu().numpy().astype(dtype) for p in module.parameters()]
        layers = [(w.T, b) for w, b in zip(arrays[::2], arrays[1::2], strict=True)]
        return cls(layers, [type(part).__name__ for part in module[1::2]] or ["Tanh"])

    def module(self, device: str = "cpu") -> Any:
        """A trainable copy."""
        torch = require("torch", "neural")
        try:
            torch.empty(0, device=device)
        except (AssertionError, RuntimeError) as error:
            raise ValueError(
                f"device={device!r} cannot be used. Pass 'cpu', or 'cuda' with a GPU and a CUDA "
                "build of torch."
            ) from error
        modules = []
        for (weights, biases), name in zip(self.layers, cycle(self.activations)):
            layer = torch.nn.Linear(*weights.shape, device="meta")  # leaves torch's seed alone
            layer.weight = torch.nn.Parameter(tensor(weights.T, device))
            layer.bias = torch.nn.Parameter(tensor(biases, device))
            modules += [layer, _tanh()() if name == "Tanh" else getattr(torch.nn, name)()]
        return torch.nn.Sequential(*modules[:-1])


@contextmanager
def training_mode() -> Iterator[None]:
    """Gradients and full precision, which callers who hold a torch policy often switch off."""
    torch = require("torch", "neural")
    cpu, gpu = (torch.autocast(device, enabled=False) for device in ("cpu", "cuda"))
    with torch.inference_mode(False), torch.enable_grad(), cpu, gpu:
        yield


def tensor(values: Any, device: str = "cpu") -> Any:
    array = np.array(values, dtype=np.float32, order="C")
    return require("torch", "neural").from_numpy(array).to(device)


@cache
def _tanh() -> Any:
    from torch import nn

    class Tanh(nn.Module):
        """2 sigmoid(2z) - 1. On some processors torch's own tanh is ten times slower."""

        def forward(self, inputs: Any) -> Any:
            return inputs.mul_(2).sigmoid_().mul(2).sub_(1)

    return Tanh
