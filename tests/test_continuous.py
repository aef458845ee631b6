import numpy as np
import pytest
from helpers import episodes
from numpy.testing import assert_allclose
from scipy import stats

import psec_lib as pl
from psec_lib.continuous.regression import leave_one_out_ridge, logistic_regression
from psec_lib.studies.value_trials import one_thread

CONSTANT = pl.Linear(lambda states: np.ones((len(states), 1)))
COIN = pl.SoftmaxPolicy(lambda states: np.zeros((len(states), 2)))
NORMAL = pl.GaussianPolicy(lambda states: np.zeros((len(states), 1)), 2.0)


@pytest.fixture(autouse=True)
def single_threaded():
    with one_thread():
        yield


def bandit(policy, reward, seed, size=200):
    rng = np.random.default_rng(seed)
    states = rng.normal(size=(size, 1))
    actions = policy.sample(states, rng)
    return pl.Batch(states, actions, reward(actions.ravel(), rng), states, np.ones(size, bool))


def test_policy_densities_and_averages():
    states, rng = np.zeros((4000, 1)), np.random.default_rng(0)
    actions = NORMAL.sample(states, rng)
    assert_allclose(NORMAL.log_density(states, actions), stats.norm(0, 2).logpdf(actions[:, 0]))
    actions, weights = NORMAL.alternatives(states, 8, rng)
    assert_allclose((weights * actions[..., 0]).sum(axis=0), 0, atol=1e-12)
    assert (weights * actions[..., 0] ** 2).sum(axis=0).mean() == pytest.approx(4, rel=0.03)
    tilted = pl.SoftmaxPolicy(lambda s: np.log([[0.2, 0.3, 0.5]] * len(s)))
    assert_allclose(np.bincount(tilted.sample(states, rng)) / 4000, [0.2, 0.3, 0.5], atol=0.03)


@pytest.mark.parametrize(
    ("policy", "reward", "truth"),
    [(COIN, lambda a, _: 30 + 30 * a, 45), (NORMAL, lambda a, _: 3 * a + 1, 1)],
)
@pytest.mark.parametrize("correction", ["additive", "error"])
def test_corrections_remove_most_policy_sampling_error(policy, reward, truth, correction):
    errors = []
    for seed in range(15):
        batch = bandit(policy, reward, seed)
        estimates = (
            pl.batch_td(batch, 1, 0, CONSTANT),
            pl.psec_td(batch, policy, 1, 0, CONSTANT, correction),
        )
        errors.append([(estimate.predict([0.0]) - truth) ** 2 for estimate in estimates])
    plain, corrected = np.mean(errors, axis=0)
    assert corrected < plain / 5


def test_the_additive_correction_costs_little_when_actions_do_not_matter():
    found = []
    for seed in range(60):
        batch = bandit(COIN, lambda a, rng: rng.normal(size=len(a)), seed, size=40)
        estimates = pl.batch_td(batch, 1, 0, CONSTANT), pl.psec_td(batch, COIN, 1, 0, CONSTANT)
        found.append([estimate.predict([0.0]) ** 2 for estimate in estimates])
    plain, corrected = np.mean(found, axis=0)
    assert corrected < 1.25 * plain


def test_the_additive_correction_is_safe_with_full_traces():
    policy, errors = pl.trained_policy("cartpole", "tuning"), []
    states, truth = pl.true_values("cartpole", "tuning")
    for seed in range(30):
        batch = pl.collect("CartPole-v1", policy, 30, seed)
        model = pl.Linear(pl.random_features(batch.states, 100), 0.3)
        estimates = pl.batch_td(batch, 1, 1, model), pl.psec_td(batch, policy, 1, 1, model)
        errors.append([pl.msve(estimate.predict(states), truth) for estimate in estimates])
    plain, corrected = np.mean(errors, axis=0)
    assert corrected < plain / 2
    assert 0 < estimates[1].stderr(states[0]) < estimates[0].stderr(states[0])


def test_continuous_truncation_bootstraps():
    batch = episodes(([0.5], 0, 1, [0.5]), ([0.5], 1, 1, [0.5]))
    for model, tolerance in (CONSTANT, 1e-6), (pl.MLP((8,)), 0.05):
        for estimate in pl.batch_td(batch, 0.9, 0, model), pl.psec_td(batch, COIN, 0.9, 0, model):
            assert estimate.predict([0.5]) == pytest.approx(10, abs=tolerance)
        with pytest.raises(pl.FixedPointError):
            pl.batch_td(batch, 1, model=model)


def test_continuous_states_need_a_model():
    with pytest.raises(ValueError, match="model=Linear"):
        pl.batch_td(episodes((0.5, 0, 1, None)), 1)


def test_known_ratios_with_continuous_states():
    batch, target = (
        bandit(COIN, lambda a, _: 1.0 * a, 0),
        pl.SoftmaxPolicy(lambda s: np.log([[4, 1]] * len(s))),
    )
    estimate = pl.importance_td(batch, target, COIN, 1, model=CONSTANT, correction="target")
    assert estimate.predict([0.0]) == pytest.approx(0.4 * batch.actions.mean())


@pytest.mark.parametrize("lam", [0, 0.8])
def test_the_default_network_reaches_the_tabular_fixed_point(lam):
    walk = pl.random_walk()
    batch = walk.sample(walk.uniform_policy(), 50, 0)
    table, network = pl.batch_td(batch, 1, lam), pl.batch_td(batch, 1, lam, pl.MLP())
    assert_allclose(network.predict(table.states), table.weights, atol=0.04)


def test_a_diverging_network_is_an_error():
    batch = pl.collect("CartPole-v1", COIN, 3, 0)
    with pytest.raises(pl.DivergenceError, match="rate"):
        pl.batch_td(batch, 1, model=pl.MLP(rate=1e4))


@pytest.mark.parametrize(
    ("domain", "env"), [("cartpole", "CartPole-v1"), ("pendulum", "InvertedPendulum-v5")]
)
@pytest.mark.slow
def test_the_additive_correction_beats_td_on_the_real_tasks(domain, env):
    policy, (states, truth) = pl.trained_policy(domain), pl.true_values(domain)
    model, errors = pl.MLP((32, 32), steps=500), []
    for seed in range(3):
        batch = pl.collect(env, policy, 40, seed)
        estimates = pl.batch_td(batch, 1, model=model), pl.psec_td(batch, policy, 1, model=model)
        errors.append([pl.msve(estimate.predict(states), truth) for estimate in estimates])
    plain, corrected = np.mean(errors, axis=0)
    assert corrected < plain / 2


def test_the_ceiling_ignores_which_actions_were_drawn():
    def simulator(states, actions):
        return states, 30.0 + 30 * actions, np.zeros(len(states), bool)

    batch = bandit(COIN, lambda a, _: 30 + 30 * a, 0, size=7)
    assert pl.ceiling_td(batch, COIN, simulator, 1, CONSTANT).predict([0.0]) == pytest.approx(45)


def test_ground_truth_of_a_geometric_episode():
    def simulator(states, actions):
        return states, np.ones(len(states)), actions == 1

    table = pl.ground_truth(simulator, COIN, np.zeros((3, 1)), 1, 5000, seed=0)
    assert_allclose(table["stderr"], (2 / 5000) ** 0.5, rtol=0.1)
    assert_allclose(table["value"], 2, atol=0.08)


@pytest.mark.parametrize("policy", [COIN, NORMAL])
def test_the_policy_network_finds_the_maximum_likelihood(policy):
    batch = bandit(policy, lambda a, _: a, 0, size=30)
    batch = batch.replace(states=0 * batch.states + 0.5)
    fitted = pl.PolicyNetwork((), rate=0.05, patience=None, epochs=400).fit(batch, policy)
    if policy is COIN:
        assert fitted.probabilities(batch.states)[0, 1] == pytest.approx(
            batch.actions.mean(), abs=1e-3
        )
    else:
        assert fitted.means(batch.states)[0, 0] == pytest.approx(batch.actions.mean(), abs=1e-2)
        assert fitted.std[0] == pytest.approx(batch.actions.std(), abs=1e-2)


def test_fine_tuning_and_early_stopping():
    policy = pl.trained_policy("cartpole")
    batch, validation = (pl.collect("CartPole-v1", policy, 3, seed) for seed in (0, 1))
    last = pl.PolicyNetwork(start="last", patience=None, epochs=20).fit(batch, policy)
    assert_allclose(last.logits.layers[0][0], policy.logits.layers[0][0])
    assert not np.allclose(last.logits.layers[-1][0], policy.logits.layers[-1][0])
    stopped, overfitted = (
        pl.PolicyNetwork(validation=validation, patience=patience, epochs=600).fit(batch, policy)
        for patience in (50, None)
    )
    held_out = validation.states, validation.actions
    assert stopped.log_density(*held_out).mean() > overfitted.log_density(*held_out).mean()


def test_leave_one_out_predictions_ignore_their_own_row():
    rng = np.random.default_rng(0)
    features, noise = rng.normal(size=(60, 50)), rng.normal(size=(60, 1))
    predicted = leave_one_out_ridge(features, noise)(features)
    assert np.mean((predicted - noise) ** 2) > 0.7 * noise.var()


def test_logistic_regression_recovers_frequencies():
    labels = np.repeat([0, 1, 2], [10, 20, 30])
    weights = logistic_regression(np.ones((60, 1)), labels, np.zeros((60, 3)), ridge=1e-9)
    assert_allclose(np.exp(weights[0]), [1, 2, 3], rtol=1e-3)


def test_policy_gradient_is_unbiased_with_the_true_critic():
    mdp = pl.two_actions()
    batch = mdp.sample(mdp.uniform_policy(), 10, 0)
    critic = mdp.values(mdp.uniform_policy(), 1).take
    gradient = pl.policy_gradient(batch, critic, np.ones((10, 1)), np.full((10, 2), 0.5), 1)
    assert_allclose(gradient, [[-7.5, 7.5]])


def test_policy_gradient_bootstraps_except_at_termination():
    batch, critic = episodes((0, 1, 1, 1, 0, 2, None)), np.array([3.0, 10.0]).take
    gradient = pl.policy_gradient(batch, critic, np.eye(2), np.full((2, 2), 0.5), 0.5)
    assert_allclose(gradient, [[-1.5, 1.5], [-4, 4]])  # the errors are 1 + 5 - 3 and 2 - 10


def test_the_papers_optimiser_descends():
    batch = bandit(COIN, lambda a, _: 30 + 30 * a, 0)
    estimate = pl.batch_td(batch, 1, model=pl.MLP((8,), optimiser="paper"))
    assert estimate.predict(batch.states).mean() == pytest.approx(batch.rewards.mean(), abs=1)


def test_ground_truth_discounts():
    def simulator(states, actions):
        return states + 1, np.ones(len(states)), states[:, 0] < 2

    assert pl.ground_truth(simulator, COIN, np.zeros((1, 1)), 0.5, 2, 0)["value"].item() == 1.75


def test_a_row_cannot_move_its_own_leave_one_out_prediction():
    """The outlier has a feature to itself, which a plain fit would use to echo it."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    features, targets = np.column_stack([np.ones(200), x, np.arange(200) == 0]), 3 * x
    targets[0] += 5
    predicted = leave_one_out_ridge(features, targets[:, None])(features)[:, 0]
    assert_allclose(predicted, 3 * x, atol=0.2)


@pytest.mark.parametrize("model", [None, pl.Linear(lambda s: np.eye(2)[s])])
def test_the_ceiling_with_integer_states(model):
    def simulator(states, actions):
        return states, 30.0 + 30 * actions + 100 * states, np.zeros(len(states), bool)

    states, actions = np.array([1, 1, 1, 0, 0, 0]), np.array([0, 0, 1, 0, 1, 1])
    batch = pl.Batch(states, actions, simulator(states, actions)[1], states, [True] * 6)
    assert_allclose(pl.ceiling_td(batch, COIN, simulator, 1, model).predict([0, 1]), [45, 145])


def test_the_ceiling_in_a_table_is_the_truth():
    walk = pl.random_walk()

    def simulator(states, actions):
        following = states + 2 * actions - 1
        return following, 1.0 * (following == 6), following % 6 > 0

    estimate = pl.ceiling_td(walk.sample(COIN, 5, 0), COIN, simulator, 1, None)
    assert_allclose(estimate.predict(range(1, 6)), np.arange(1, 6) / 6)


def test_a_simulator_that_gives_terminated_for_survival_is_refused():
    def terminated(states, actions):
        return states + 1, np.ones(len(states)), states[:, 0] >= 4

    def survival(states, actions):
        return *terminated(states, actions)[:2], ~terminated(states, actions)[2]

    start, path = np.zeros((2, 1)), np.arange(6.0)[:, None]
    batch = pl.Batch(path[:-1], [0] * 5, [1] * 5, path[1:], np.arange(5) == 4)
    assert pl.ground_truth(survival, COIN, start, 1, 2, 0)["value"].tolist() == [5, 5]
    for wrong in terminated, lambda s, a: (*terminated(s, a), None, {}):
        with pytest.raises(ValueError, match="opposite of `terminated`"):
            pl.ground_truth(wrong, COIN, start, 1, 2, 0)
        with pytest.raises(ValueError, match="opposite of `terminated`"):
            pl.ceiling_td(batch, COIN, wrong, 1, CONSTANT)


@pytest.mark.parametrize(("survival", "value"), [(0.75, 4), (0.0, 1)])
def test_survival_may_be_a_chance(survival, value):
    def simulator(states, actions):
        return states, np.ones(len(states)), np.full(len(states), survival)

    table = pl.ground_truth(simulator, COIN, np.zeros((1, 1)), 1, 4000, 0)
    assert table["value"].item() == pytest.approx(value, rel=0.05)


def test_policy_gradient_keeps_a_step_into_the_unknown():
    batch, critic = episodes((0, 1, -8, 1)), np.array([3.0, np.nan]).take
    gradient = pl.policy_gradient(batch, critic, np.ones((1, 1)), np.full((1, 2), 0.5), 1)
    assert_allclose(gradient, [[4, -4]])
