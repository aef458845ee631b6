"""The defaults for continuous states, on small problems whose values can be derived."""

import numpy as np
import pytest
import torch
from scipy import stats

import psec_lib as pl
from psec_lib.continuous.ending import Ending
from psec_lib.worth.critics import MAX_FEATURES, _affordable_model


def choosing(*chances):
    return pl.SoftmaxPolicy(lambda states: np.log([chances] * len(states)))


COIN = choosing(0.5, 0.5)


def drifting(policy, episodes, length, outcome):
    """The state shrinks by 0.8, with noise. `outcome` gives the rewards and the survival."""
    rng = np.random.default_rng(0)

    def step(states, actions):
        return rng.normal(0.8 * states, 0.6), *outcome(states[:, 0], actions)

    return pl.rollouts(step, policy, rng.normal(size=(episodes, 1)), length, seed=0)


def linear(batch):
    return pl.Linear(pl.random_features(batch.states, 30))


@pytest.mark.parametrize("estimator", [pl.batch_td, pl.monte_carlo])
@pytest.mark.parametrize("length", [1, 10])
def test_noisy_dynamics_do_not_flatten_the_values(estimator, length):
    batch = drifting(COIN, 10_000 // length, length, lambda s, a: (s, np.ones(len(s))))
    values = estimator(batch, 0.9, model=linear(batch)).predict([[-1], [1]])
    assert values == pytest.approx(np.array([-1, 1]) / (1 - 0.8 * 0.9), abs=0.5)


def with_additive(batch, policy, gamma):
    return pl.psec_td(batch, policy, gamma, model=linear(batch))


ESTIMATORS = [with_additive, pytest.param(pl.evaluate, marks=pytest.mark.slow)]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_action_that_ends_the_episode(estimator):
    batch = drifting(choosing(0.7, 0.3), 1000, 200, lambda s, a: (a == 0, a == 0))
    value = estimator(batch, choosing(0.9, 0.1), 0.95).predict(0.0)
    assert value == pytest.approx(0.9 / (1 - 0.95 * 0.9), rel=0.03)


@pytest.mark.parametrize(
    "estimator", [*ESTIMATORS, pytest.param(pl.fitted_q, marks=pytest.mark.slow)]
)
def test_a_continuous_action_that_risks_the_end(estimator):
    bold, careful = (pl.GaussianPolicy(lambda s, m=m: 0 * s + m, 1.0) for m in (0, -0.7))
    batch = drifting(bold, 1000, 200, lambda s, a: (np.ones(len(s)), np.where(a[:, 0] > 0, 0.7, 1)))
    survival = 1 - 0.3 * stats.norm.sf(0.7)
    value = estimator(batch, careful, 0.95).predict(0.0)
    assert value == pytest.approx(1 / (1 - 0.95 * survival), rel=0.15)


def test_an_ending_uses_the_step_only_if_it_matters():
    rng = np.random.default_rng(0)
    inputs, following = rng.normal(size=(2, 2000, 3))
    luck = rng.logistic(size=2000)
    for cause, whole_step in (following, False), (inputs, True):
        assert Ending.fit(inputs, following, cause[:, 0] > luck, 0.01).whole_step == whole_step


def test_a_simulator_may_work_in_place():
    rewards = np.zeros(3)

    def step(states, actions):
        rewards[:] = states[:, 0]
        states *= 0.5
        return states, rewards, np.ones(3)

    batch = pl.rollouts(step, COIN, [[4.0], [8], [16]], 2, seed=0)
    assert batch.states.ravel().tolist() == batch.rewards.tolist() == [4, 2, 8, 4, 16, 8]
    assert np.array_equal(batch.next_states, batch.states / 2)


def test_a_simulator_may_give_no_state_after_termination():
    def countdown(states, actions):
        return np.where(states > 1, states - 1, np.nan), np.ones(len(states)), states[:, 0] > 1

    batch = pl.rollouts(countdown, COIN, np.linspace(0, 9, 200)[:, None], 20, seed=0)
    assert with_additive(batch, COIN, 1.0).predict(4.5) == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize("actions", [2, 20, 100, 400])
def test_the_critic_stays_small_with_many_actions(actions):
    policy = choosing(*[1.0] * actions)
    batch = drifting(policy, 200, 10, lambda s, a: (s, np.ones(len(s))))
    if actions > MAX_FEATURES:
        worth, plain = (pl.policy_value(batch, p, 0.5, policy) for p in (policy, "logged"))
        assert worth.value == pytest.approx(plain.value, abs=1e-3)
    else:
        model = _affordable_model(batch, np.random.default_rng(0))
        assert model.design(batch.states).shape[1] * actions <= MAX_FEATURES


def test_a_policy_that_cannot_be_copied_is_named():
    module = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(1, 2))
    batch = drifting(pl.SoftmaxPolicy(module), 10, 10, lambda s, a: (s, np.ones(len(s))))
    with pytest.raises(ValueError, match="cannot be pickled"):
        pl.fitted_q(batch, module, 0.9)
