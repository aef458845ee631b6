"""Torch as people use it: on a GPU if there is one, in half precision, with gradients off."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import special
from torch import distributions, nn

import psec_lib as pl
from psec_lib.batch import FIELDS
from psec_lib.function_policies import for_steps

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
POLICY = pl.trained_policy("cartpole")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def batch():
    return pl.collect("CartPole-v1", POLICY, 5, seed=0)


def layer(device, dtype=torch.float32, outputs=2):
    torch.manual_seed(0)
    return nn.Linear(4, outputs).to(device, dtype)


def logits_of(module, states):
    weight, bias = (np.array(p.tolist()) for p in module.parameters())
    return states @ weight.T + bias


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("finish", [nn.Identity(), nn.Softmax(-1)])
def test_a_module_in_any_precision(batch, device, dtype, finish):
    module = nn.Sequential(layer(device, dtype, outputs=7), finish)
    expected = special.softmax(logits_of(module, batch.states), axis=1)
    for first in range(50):  # the first states decide whether outputs are probabilities
        policy = for_steps(module, batch.states[first:], batch.actions[first:])
        assert policy.probabilities(batch.states) == pytest.approx(expected, rel=0.03)


def test_a_module_with_buffers_alone(batch, device):
    class Fixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.tensor(0))
            self.register_buffer("gains", torch.eye(4, 2, dtype=torch.float64))

        def forward(self, states):
            return states @ self.gains

    chances = pl.SoftmaxPolicy(Fixed().to(device)).probabilities(batch.states)
    assert chances == pytest.approx(special.softmax(batch.states[:, :2], axis=1))


def test_functions_that_return_tensors(batch, device):
    module, states = layer(device, torch.float64), batch.states

    def function(states):
        return module(torch.tensor(states, device=device))

    logits = logits_of(module, states)
    chances = pl.SoftmaxPolicy(function).probabilities(states)
    assert chances == pytest.approx(special.softmax(logits, axis=1))
    gaussian = pl.GaussianPolicy(function, lambda states: function(states).exp())
    assert gaussian.noise(states, logits + 1) == pytest.approx(np.exp(-logits))
    greedy = pl.DeterministicPolicy(lambda states: function(states).argmax(1))
    assert np.array_equal(greedy.actions(states), logits.argmax(axis=1))
    features = function, module, lambda states: logits_of(module, states)
    *found, expected = (pl.batch_td(batch, 0.9, model=pl.Linear(f)).weights for f in features)
    assert found == [pytest.approx(expected)] * 2
    large = batch.select_episodes([0, 1, 2, 3, 4] * 100)  # its size is checked on one state first
    *found, expected = (pl.batch_td(large, 0.9, model=pl.Linear(f, 0)).weights for f in features)
    assert found == [pytest.approx(expected)] * 2
    fitted = pl.PolicyNetwork(epochs=2).fit(batch, pl.SoftmaxPolicy(function))
    assert fitted.probabilities(states).shape == logits.shape


def test_columns_policies_and_queries_that_are_tensors(device):
    def tensor(values, **options):
        return torch.tensor(values, device=device, **options)

    batch = pl.Batch(
        tensor([0, 0, 0]), tensor([0, 0, 1]), tensor([30.0, 30, 60], requires_grad=True),
        tensor([1, 1, 2]), tensor([True] * 3),
    )  # fmt: skip
    estimate = pl.psec_td(batch, tensor([[0.5, 0.5]], requires_grad=True), 1.0)
    assert estimate.predict(tensor([0])) == pytest.approx([45])


def test_lists_of_tensors_as_a_rollout_loop_leaves_them(batch, device):
    columns = [list(torch.tensor(getattr(batch, name), device=device)) for name in FIELDS[:6]]
    columns[2] = [reward.clone().requires_grad_() for reward in columns[2]]
    assert pl.Batch(*columns).to_frame().equals(batch.to_frame())


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, "autocast"])
def test_training_ignores_the_callers_mode(batch, device, mode):
    def fits():
        values = pl.batch_td(batch, 0.9, model=pl.MLP(steps=5, device=device))
        fitted = pl.PolicyNetwork(epochs=5, device=device).fit(batch, POLICY)
        return np.append(values.predict(batch.states), fitted.probabilities(batch.states))

    with torch.autocast(device) if mode == "autocast" else mode():
        found = fits()
    assert found == pytest.approx(fits(), abs=1e-5)


def test_a_device_may_be_an_object_and_must_exist(batch, device):
    fits = [
        pl.batch_td(batch, 0.9, model=pl.MLP(steps=5, device=d)).predict(batch.states)
        for d in (device, torch.device(device))
    ]
    assert fits[0] == pytest.approx(fits[1])
    for wrong in "gpu", "cuda:99":
        with pytest.raises(ValueError, match=f"device={wrong!r}"):
            pl.batch_td(batch, 0.9, model=pl.MLP(device=wrong))


@needs_gpu
@pytest.mark.parametrize("options", [{"steps": 100}, {"optimiser": "paper"}, {}])
def test_a_gpu_trains_the_values_that_a_cpu_does(batch, options):
    cpu, gpu = (
        pl.psec_td(batch, POLICY, 0.9, model=pl.MLP(device=d, **options)).predict(batch.states)
        for d in ("cpu", "cuda")
    )
    assert np.abs(gpu - cpu).mean() < 0.1 * cpu.std()


@needs_gpu
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_a_gpu_fits_the_policy_that_a_cpu_does(env):
    policy = POLICY if env == "CartPole-v1" else pl.GaussianPolicy(lambda s: -0.1 * s[:, 2:], 0.5)
    batch = pl.collect(env, policy, 5, seed=0)
    cpu, gpu = (
        pl.PolicyNetwork(epochs=20, device=d).fit(batch, policy).log_density(
            batch.states, batch.actions
        )
        for d in ("cpu", "cuda")
    )  # fmt: skip
    assert gpu == pytest.approx(cpu, abs=1e-3)


class Actor(nn.Linear):
    def forward(self, states):
        return distributions.Categorical(logits=super().forward(states))


def test_a_module_in_an_estimate_is_pickled_whole(batch, device):
    class Local(nn.Linear):
        pass

    torch.manual_seed(0)
    estimate = pl.batch_td(batch, 0.9, model=pl.Linear(Local(4, 3, device=device)))
    opened = pickle.loads(pickle.dumps(estimate))
    assert np.array_equal(opened.predict(batch.states), estimate.predict(batch.states))


@needs_gpu
@pytest.mark.parametrize("estimator", [pl.fitted_q, pl.evaluate])
def test_an_estimate_of_a_gpu_policy_opens_with_no_gpu(estimator):
    torch.manual_seed(0)
    policy = (Actor if estimator is pl.evaluate else nn.Linear)(4, 2).cuda()
    batch = pl.collect("CartPole-v1", policy, 10, seed=0)
    estimate, state = estimator(batch, policy, 0.9), batch.states[5]
    assert policy.weight.is_cuda
    program = f"import pickle, sys; print(pickle.load(sys.stdin.buffer).predict({state.tolist()}))"
    printed = subprocess.check_output(
        [sys.executable, "-c", program],
        input=pickle.dumps(estimate),
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    assert float(printed) == pytest.approx(estimate.predict(state), rel=1e-4)
