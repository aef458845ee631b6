"""`Linear` and `MLP` with no settings, and what they say when the batch does not cover a policy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import psec_lib as pl
from psec_lib.continuous import mlp
from psec_lib.studies.task_trials import held_out_returns
from psec_lib.studies.tasks import TASKS, cycle, cycle_values
from psec_lib.studies.value_trials import one_thread

COIN = pl.SoftmaxPolicy(lambda states: np.zeros((len(states), 2)))
BALANCER = pl.SoftmaxPolicy(lambda s: (s @ [0.5, 2.5, 50, 10])[:, None] * [-1, 1])
MODELS = {
    "linear": lambda batch: pl.Linear(pl.random_features(batch.states)),
    "network": lambda _: pl.MLP(),
}
models = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@pytest.fixture(autouse=True)
def single_threaded():
    with one_thread():
        yield


def line(states, features):
    size = len(states) - 1
    batch = pl.Batch(states[:-1], [0] * size, [1] * size, states[1:], np.arange(size) == size - 1)
    return pl.batch_td(batch, 1, model=pl.Linear(features))


@pytest.mark.parametrize("first", [1.7e9, 1.7e9 + 0.5, -1e11])
def test_timestamps_as_features(first):
    states = first + np.arange(101)
    estimate = line(states, lambda s: np.column_stack([np.ones(len(s)), s]))
    assert_allclose(estimate.predict(states[[0, 50, 99]]), [100, 50, 1], atol=1e-3)


@pytest.mark.parametrize("ridge", [None, 0])
@pytest.mark.parametrize("constant", [True, False])
def test_a_cubic_in_kelvin(ridge, constant):
    kelvin = np.linspace(293.15, 298.15, 60)
    rewards = (kelvin - 295) ** 3
    batch = pl.Batch(kelvin, [0] * 60, rewards, kelvin, [True] * 60)
    # The second set spans the same functions, with no constant feature to centre on.
    mix = np.eye(4) if constant else np.eye(4) + np.eye(4, k=-1) * [1e-3, 0, 0, 0]
    model = pl.Linear(lambda s: np.vander(s, 4)[:, ::-1] @ mix, ridge)
    assert_allclose(pl.batch_td(batch, 1, model=model).predict(kelvin), rewards, atol=1e-2)


def test_random_features_on_ten_episodes():
    policy, (states, truth) = pl.trained_policy("cartpole"), pl.true_values("cartpole")
    batch = pl.collect("CartPole-v1", policy, 10, 0)
    values = pl.psec_td(batch, policy, 1, model=MODELS["linear"](batch)).predict(states)
    assert values.min() >= 0 and values.max() < 80 and pl.msve(values, truth) < 2 * truth.var()


def test_the_chosen_ridge_ignores_units_and_a_constant_on_the_values():
    batch = pl.collect("CartPole-v1", COIN, 10, 0)
    features, units = pl.random_features(batch.states, 40), 10.0 ** np.linspace(-6, 6, 45)
    plain = pl.batch_td(batch, 1, model=pl.Linear(features)).predict(batch.states)
    shifted = batch.replace(rewards=batch.rewards + 1000 * batch.terminated)
    other = pl.batch_td(shifted, 1, model=pl.Linear(lambda s: features(s) * units))
    assert_allclose(other.predict(batch.states).clip(1000), plain + 1000, atol=1e-5)


@models
@pytest.mark.parametrize("gamma", [0.99, 0.999])
def test_a_continuing_cycle(model, gamma):
    batch, truth = cycle(1, 0), cycle_values(gamma)
    estimate = pl.batch_td(batch, gamma, model=model(batch))
    assert_allclose(estimate.predict(truth[0]), truth[1], atol=0.05)
    assert_allclose(cycle_values(0.99)[1][[0, 6, 18]], [0.65, -3.79, 3.79], atol=0.005)


@pytest.mark.slow
@models
@pytest.mark.parametrize("name", TASKS)
def test_fifty_episodes_beat_the_best_constant(name, model):
    task, (states, outcomes) = TASKS[name], held_out_returns(name)
    batch = task.collect(50, 0)
    for estimate in (
        pl.batch_td(batch, task.gamma, model=model(batch)),
        pl.psec_td(batch, task.policy, task.gamma, model=model(batch)),
    ):
        assert np.mean((estimate.predict(states) - outcomes) ** 2) < outcomes.var()


def test_monte_carlo_where_every_episode_is_truncated():
    task, (states, outcomes) = TASKS["Pendulum-v1"], held_out_returns("Pendulum-v1", 20)
    batch = task.collect(10, 0)
    values = pl.monte_carlo(batch, task.gamma, model=MODELS["linear"](batch)).predict(states)
    assert np.mean((values - outcomes) ** 2) < outcomes.var() / 3


def test_a_network_that_is_still_improving_is_an_error(monkeypatch):
    monkeypatch.setattr(mlp, "BUDGETS", (1,))
    with pytest.raises(pl.DivergenceError, match="still improving"):
        pl.batch_td(pl.collect("CartPole-v1", COIN, 10, 0), 1, model=pl.MLP())


def test_a_long_batch_trains_on_a_sample_and_solves_on_all(monkeypatch):
    monkeypatch.setattr(mlp, "MAX_TRAINING_ROWS", 200)
    batch, (states, truth) = cycle(20, 0), cycle_values(0.9)
    assert_allclose(pl.batch_td(batch, 0.9, model=pl.MLP()).predict(states), truth, atol=0.05)


def test_an_overfitted_policy_network_is_an_error():
    policy = pl.trained_policy("pendulum")
    batch = pl.collect("InvertedPendulum-v5", policy, 5, 0)
    overfitted = pl.PolicyNetwork((64, 64), patience=None, epochs=1000)
    with pytest.raises(pl.DivergenceError, match="overfitted"):
        pl.psec_td(batch, policy, 1, model=pl.MLP(steps=100), policy_model=overfitted)


def one_step(actions, size=500):
    states = np.random.default_rng(0).normal(size=(size, 2))
    taken = actions(states)
    return pl.Batch(states, taken, 10 * np.ravel(taken), states, np.ones(size, bool))


def always(chances):
    return pl.SoftmaxPolicy(lambda s: np.tile(np.where(chances, 0, -np.inf), (len(s), 1)))


@pytest.mark.parametrize("correction", ["additive", "error", "target", None])
@pytest.mark.parametrize("model", [MODELS["linear"], lambda _: pl.MLP((4,), steps=20)])
def test_untried_actions_show_as_they_do_in_a_table(model, correction):
    batch = one_step(lambda s: np.zeros(len(s), int))

    def fit(policy):
        if correction is None:
            return pl.importance_td(batch, policy, always([1, 0]), 1, model=model(batch))
        return pl.psec_td(batch, policy, 1, 0, model(batch), correction)

    never, half = fit(always([0, 1])), fit(COIN)
    assert np.isnan(never.predict([0.0, 0.0])) and never.diagnostics.untried == 1
    assert half.stderr([0.0, 0.0]) == np.inf and half.diagnostics.untried == 0.5


def test_an_action_untried_in_one_region_has_no_value_there():
    rng = np.random.default_rng(1)
    batch = one_step(lambda s: (s[:, 0] > 0) * rng.integers(2, size=len(s)), 2000)
    estimate = pl.psec_td(batch, always([0, 1]), 1, model=MODELS["linear"](batch))
    assert_allclose(estimate.predict([[-1.5, 0], [1.5, 0]]), [np.nan, 10], atol=0.5)
    assert 0.3 < estimate.diagnostics.untried < 0.6 and "Never tried" in repr(estimate)


def test_continuous_actions_out_of_range_are_untried():
    batch = one_step(lambda s: np.random.default_rng(1).normal(size=(len(s), 1)))
    far, near = (pl.GaussianPolicy(lambda s, m=m: np.full(len(s), m), 0.5) for m in (8.0, 0.5))
    model = MODELS["linear"](batch)
    assert np.isnan(pl.psec_td(batch, far, 1, model=model).predict([0.0, 0.0]))
    assert pl.psec_td(batch, near, 1, model=model).predict([0.0, 0.0]) == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize("name", ["CartPole-v1", "Acrobot-v1", "Hopper-v5"])
def test_on_policy_batches_are_not_doubted(name):
    task = TASKS[name]
    for seed in range(8):
        batch = task.collect(3 + seed, seed)
        model = pl.Linear(pl.random_features(batch.states, 20))
        facts = pl.psec_td(batch, task.policy, task.gamma, model=model).diagnostics
        assert (facts.untried, facts.overlap) == (0, 1) and 0 < facts.uncorrected < 0.7


def test_an_off_policy_pendulum_gets_the_targets_value():
    task = TASKS["Pendulum-v1"]
    noise = pl.GaussianPolicy(lambda s: np.zeros(len(s)), 1.0)
    batch = pl.collect("Pendulum-v1", noise, 30, 0)

    def swing(s, torque):
        angle, push = np.arctan2(s[:, 1], s[:, 0]), np.clip(torque[:, 0], -2, 2)
        cost = angle**2 + 0.1 * s[:, 2] ** 2 + 0.001 * push**2
        speed = np.clip(s[:, 2] + 0.05 * (15 * np.sin(angle) + 3 * push), -8, 8)
        angle += 0.05 * speed
        return np.column_stack([np.cos(angle), np.sin(angle), speed]), -cost, np.ones(len(s))

    states = batch.states[::30]
    target, behaviour = (
        pl.ground_truth(swing, policy, states, 0.95, 4, 0)["value"].mean()
        for policy in (task.policy, noise)
    )
    estimate = pl.psec_td(batch, task.policy, 0.95, model=MODELS["linear"](batch))
    assert abs(estimate.predict(states).mean() - target) < abs(behaviour - target) / 3
    assert estimate.diagnostics.overlap < 0.95 and estimate.diagnostics.uncorrected < 0.05


@pytest.mark.parametrize("correction", ["additive", "error"])
@pytest.mark.parametrize("model", [MODELS["linear"], lambda _: pl.MLP(steps=200)])
def test_a_random_log_cannot_value_a_good_policy(model, correction):
    batch = pl.collect("CartPole-v1", COIN, 50, 0)
    with pytest.raises(ValueError, match="overlaps too little"):
        pl.psec_td(batch, BALANCER, 0.99, 0, model(batch), correction)


def test_a_correction_that_cannot_be_applied_says_so():
    batch = pl.collect("CartPole-v1", COIN, 3, 0)
    estimate = pl.psec_td(batch, COIN, 1, model=pl.Linear(pl.random_features(batch.states), 0))
    assert estimate.diagnostics.uncorrected > 0.9 and "Held back" in repr(estimate)
    assert estimate.stderr(batch.states[0]) == np.inf
