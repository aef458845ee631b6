import io
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import psec_lib as pl

METHODS = [None, "importance", "weighted", "doubly_robust", "direct"]
GRID = pl.gridworld(0.8)
UNIFORM, EAGER = GRID.uniform_policy(), np.tile([0.3, 0.2] * 2, (16, 1))


def bandit(actions, rewards, **more):
    zeros = np.zeros(len(actions), dtype=int)
    return pl.Batch(zeros, actions, rewards, zeros, zeros + 1, **more)


def test_importance_sampling_against_a_plain_loop():
    batch, gamma = GRID.sample(UNIFORM, 30, seed=0), 0.9
    weights, rewards = np.zeros((2, 30, batch.lengths.max()))
    for i, episode in batch.to_frame().groupby("episode"):
        products = np.cumprod(EAGER[episode.state, episode.action] / 0.25)
        weights[i], weights[i, : len(episode)] = products[-1], products
        rewards[i, : len(episode)] = episode.reward * gamma**episode.step
    found = [pl.policy_value(batch, EAGER, gamma, UNIFORM, method=m).value for m in METHODS[1:3]]
    expected = [(weights * rewards).sum() / 30, ((weights * rewards).sum(0) / weights.sum(0)).sum()]
    assert found == pytest.approx(expected)


def test_by_hand():
    batch, behaviour = bandit([0, 0, 1], [30, 30, 60]), [[0.8, 0.2]]
    values = [pl.policy_value(batch, [[0.5, 0.5]], 1.0, behaviour, method=m).value for m in METHODS]
    assert [values[1], values[2], values[4]] == pytest.approx([62.5, 50, 45])


def test_the_logged_policy_gets_the_usual_interval():
    rewards = [1.0, 4, 2, 8, 5, 3, 4, 6]
    worth = pl.policy_value(bandit([0] * 8, rewards), "logged", 1.0, level=0.8)
    expected = stats.t.interval(0.8, 7, np.mean(rewards), stats.sem(rewards))
    assert (worth.low, worth.high) == pytest.approx(expected)
    assert worth.effective_episodes == 8 and worth.unknown == (0, 0)


@pytest.mark.parametrize("method", METHODS)
def test_intervals_cover(method):
    short = pl.random_walk(3)
    fair, keen = short.uniform_policy(), np.tile([0.3, 0.7], (5, 1))
    truth = short.values(keen, 0.9)[2]
    found = [
        pl.policy_value(short.sample(fair, 150, seed), keen, 0.9, fair, method=method)
        for seed in range(60)
    ]
    assert np.mean([w.low <= truth <= w.high for w in found]) >= 0.88
    assert np.mean([w.high - w.low for w in found]) < 0.4


def test_the_sampling_of_start_states_counts():
    states = np.arange(200) % 2
    batch = pl.Batch(states, 0 * states, 10 * states, states, states >= 0)
    for method in "direct", "doubly_robust":
        worth = pl.policy_value(batch, [[1.0], [1.0]], 1.0, method=method)
        assert worth.stderr == pytest.approx(stats.sem(10 * states))


@pytest.mark.parametrize("method", METHODS)
def test_an_action_that_is_never_taken_is_bounded(method):
    batch = bandit([0] * 400, [0, 1] * 200)
    worth = pl.policy_value(batch, [[0.8, 0.2]], 1.0, [[1, 0]], method=method)
    assert sum(worth.unknown) == pytest.approx(0.2)
    assert 0.34 < worth.low < 0.4 and 0.6 < worth.high < 0.66
    wider = pl.policy_value(batch, [[0.8, 0.2]], 1.0, [[1, 0]], method=method, bounds=(-5, 5))
    assert sum(wider.unknown) == pytest.approx(2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("gamma", [0.95, 1.0])
def test_truncated_episodes_widen_the_interval(method, gamma):
    batch = GRID.sample(UNIFORM, 500, seed=0, max_steps=30)
    worth = pl.policy_value(batch, UNIFORM, gamma, method=method)
    assert -np.inf < worth.low < GRID.values(UNIFORM, gamma)[0] < worth.high < np.inf
    assert (sum(worth.unknown) > 0) == (worth.method != "direct")


@pytest.mark.parametrize("method", METHODS)
def test_a_policy_may_beat_every_logged_episode(method):
    # Thirty rounds, in each of which action 1 wins with chance 0.8 and action 0 with 0.2.
    rounds = pl.TabularMDP(
        [(s, a, p, s + 1, r, s == 29) for s in range(30) for a in (0, 1)
         for r, p in ((a, 0.8), (1 - a, 0.2))]
    )  # fmt: skip
    coin, covered = rounds.uniform_policy(), 0
    for seed in range(20):
        worth = pl.policy_value(
            rounds.sample(coin, 100, seed), [[0, 1]] * 31, 1.0, coin, None, method
        )
        covered += worth.low < 24 < worth.high
        assert worth.bounds[1] <= 30
    assert covered >= 18


@pytest.mark.parametrize("sign", [1, -1])
def test_a_policy_may_outlast_every_logged_episode(sign):
    ending = {0: 0.3, 1: 0.01}
    life = pl.TabularMDP(
        [
            (0, a, p, end, sign, end)
            for a in (0, 1)
            for end, p in enumerate([1 - ending[a], ending[a]])
        ]
    )
    coin, careful = life.uniform_policy(), [[0, 1]] * 2
    ask = partial(pl.policy_value, life.sample(coin, 300, 0), careful, behaviour=coin)
    for gamma, truth in (0.99, sign / (1 - 0.99**2)), (1.0, sign * 100):
        for method in "direct", "doubly_robust":
            worth = ask(gamma, method=method)
            assert worth.low < truth < worth.high
            assert np.isinf(worth.high - worth.low) == (gamma == 1 and method != "direct")
    assert "Pass bounds" in repr(worth)
    given = ask(1.0, method="doubly_robust", bounds=(-50, 50))
    assert given.bounds == (-50, 50) and max(-given.low, given.high) == 50


def test_default_bounds_move_until_they_hold_the_interval():
    # Every step pays 1, and one episode in two is cut. So the value is 1 + B / 2, with error.
    batch = pl.Batch([0] * 400, [0] * 400, [1] * 400, [0] * 400, [0, 1] * 200, [1, 0] * 200)
    worth = pl.policy_value(batch, "logged", 1.0)
    assert worth.bounds == (0, 3) and worth.high < 3
    few = pl.policy_value(batch.first_episodes(10), "logged", 1.0)
    share = 0.5 + stats.t.ppf(0.975, 9) * stats.sem([0, 1] * 5)
    assert (few.high, few.bounds[1]) == pytest.approx([1 / (1 - share)] * 2)


def test_what_is_unknown_is_reported_at_any_scale():
    batch = bandit([0] * 400, [0, 1e-14] * 200)
    assert sum(pl.policy_value(batch, [[0.8, 0.2]], 1.0).unknown) / 1e-14 == pytest.approx(0.2)


def test_an_unseen_state_is_bounded():
    batch = pl.Batch([0] * 4, [0] * 4, [0, 1, 1, 0], [9, 9, 9, 5], [1, 1, 1, 0])
    worth = pl.policy_value(batch, {0: 0}, 1.0, method="direct", bounds=(0, 1))
    assert sum(worth.unknown) == pytest.approx(0.25)


def test_a_loop_whose_exit_was_not_seen_is_bounded():
    # The policy's action in state 1 was tried once, and stayed there.
    batch = pl.Batch(
        [0, 0, 0, 1, 1], [0, 0, 0, 0, 1], [1, 0, 0, 0, 1], [9, 9, 1, 1, 9], [1, 1, 0, 0, 1]
    )
    worth = pl.policy_value(batch, {0: [1, 0], 1: [1, 0]}, 1.0)
    assert (worth.value, sum(worth.unknown)) == pytest.approx((0.5, 1 / 3))


def test_actions_tried_once_are_not_taken_to_be_free_of_noise():
    rng, states = np.random.default_rng(0), np.repeat(np.arange(300), 10)
    actions = np.tile([1] + [0] * 9, 300)
    batch = pl.Batch(states, actions, rng.normal(size=3000), states, states >= 0)
    worth = pl.policy_value(batch, np.tile([0, 1], (300, 1)), 1.0)
    assert worth.stderr == pytest.approx(300**-0.5, rel=0.15)


@pytest.mark.parametrize("against", [None, "logged"])
def test_a_nearby_policy_is_not_taken_for_the_one_that_made_the_log(against):
    def covers(seed):
        rng = np.random.default_rng(seed)
        states, actions = rng.integers(500, size=2000), rng.integers(2, size=2000)
        won = rng.random(2000) < 0.3 + 0.4 * (actions == states % 2)
        policy = np.tile([[0.56, 0.44], [0.44, 0.56]], (250, 1))
        batch = pl.Batch(states, actions, won, states, states >= 0)
        worth = pl.policy_value(batch, policy, 1.0, against=against)
        return worth.low < 0.524 - 0.5 * bool(against) < worth.high

    assert sum(map(covers, range(20))) >= 18


def test_weight_that_hidden_cases_never_give_is_unknown():
    hard = np.arange(4000) % 2 == 0
    acted = hard & (np.arange(4000) % 20 > 0)
    chosen = np.where(acted, np.where(np.arange(4000) % 4, 0.85, 0.95), np.where(hard, 0.1, 1))
    batch = bandit(acted, 10 * ~hard + 2 * acted, propensities=chosen)
    worth = pl.policy_value(batch, [[0, 1]], 1.0, bounds=(0, 12))
    assert worth.low < 7 < worth.high and sum(worth.unknown) == pytest.approx(6, abs=0.3)


def test_a_difference_is_paired():
    rng = np.random.default_rng(0)
    states, actions = rng.integers(2, size=(2, 2000))
    rewards = 100 * states + actions + rng.normal(size=2000)
    batch = pl.Batch(states, actions, rewards, states, states >= 0)
    gain = pl.policy_value(batch, {0: [0, 1], 1: [0, 1]}, 1.0, against="logged")
    assert gain.low < 0.5 < gain.high < gain.low + 0.2
    assert pl.policy_value(batch, "logged", 1.0).stderr > 1


def test_propensities_that_vary_within_a_state_undo_confounding():
    rng = np.random.default_rng(0)
    hard = rng.random(5000) < 0.5
    chance = np.where(hard, 0.9, 0.1)
    acted = rng.random(5000) < chance
    propensities = np.where(acted, chance, 1 - chance)
    batch = bandit(acted, 10 * ~hard + 2 * acted, propensities=propensities)
    worth = pl.policy_value(batch, [[0, 1]], 1.0)
    assert worth.low < 7 < worth.high < worth.low + 1.5
    assert pl.importance_td(batch, [[0, 1]], None, 1.0).predict(0) == pytest.approx(7, abs=0.4)
    assert pl.policy_value(batch, [[0, 1]], 1.0, method="direct").high < 4


def test_continuous_states_and_actions():
    def step(states, actions):
        return states + actions, (states + actions)[:, 0], np.abs(states[:, 1]) > 1e9

    starts = np.random.default_rng(0).normal(1.0, 0.1, (2000, 2))
    logger, policy = (pl.GaussianPolicy(lambda s, k=k: k * s, 1.0) for k in (0.0, 0.3))
    batch = pl.rollouts(step, logger, starts, 5, seed=1)
    densities = np.exp(logger.log_density(batch.states, batch.actions))
    known = pl.policy_value(batch, policy, 1.0, logger)
    logged = pl.policy_value(batch.replace(propensities=densities), policy, 1.0)
    assert known.low < 1.3 < known.high < known.low + 0.4
    assert (logged.low, logged.high) == pytest.approx((known.low, known.high))
    with pytest.raises(ValueError, match="needs the ratios"):
        pl.policy_value(batch, policy, 1.0, method="weighted")


def test_on_policy_cartpole_is_narrower_than_the_plain_mean():
    policy = pl.trained_policy("cartpole")
    batch = pl.collect("CartPole-v1", policy, 100, seed=0)
    ours, plain = (pl.policy_value(batch, p, 1.0) for p in (policy, "logged"))
    assert ours.stderr < plain.stderr / 2 and ours.low < 45.9 < ours.high


@pytest.mark.parametrize(
    ("batch", "cause"), [(bandit([0], [1]), "one episode"), (bandit([0] * 9, [1] * 9), "the same")]
)
def test_where_there_is_no_honest_interval_it_says_why(batch, cause):
    worth = pl.policy_value(batch, [[1.0]], 1.0)
    assert (worth.value, worth.low, worth.high) == pytest.approx((1, -np.inf, np.inf))
    assert cause in repr(worth)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "level"),
        ({"method": "best"}, "method"),
        ({"bounds": (1, 0)}, "bounds"),
        ({"against": "old"}, "logged"),
        ({"behaviour": [[1, 0]]}, "Row 1"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        pl.policy_value(bandit([0, 1], [0, 1]), [[0.5, 0.5]], 1.0, **options)


@pytest.mark.parametrize("bad", [0, 1.2, -0.1, np.nan])
def test_a_bad_propensity_names_its_row(bad):
    with pytest.raises(ValueError, match="row 1"):
        bandit([0, 1], [0, 1], propensities=[0.5, bad])
    with pytest.raises(ValueError, match="row 3"):
        pl.Batch.from_csv(io.StringIO(f"action,reward,propensity\n0,0,1\n1,1,{bad}"), one_step=True)


def test_propensities_survive_tables_files_and_selection():
    batch = GRID.sample(EAGER, 3, seed=0)
    assert batch.propensities is None and "propensity" not in batch.to_frame()
    batch = batch.replace(propensities=EAGER[batch.states, batch.actions])
    frame = batch.to_frame().sample(frac=1, random_state=0).rename(columns=str.upper)
    text = frame.to_csv(sep=";", decimal=",", index=False)
    for again in pl.Batch.from_frame(frame), pl.Batch.from_csv(io.StringIO(text)):
        assert np.array_equal(again.propensities, batch.propensities)
    assert pl.Batch.from_frame(frame, {"propensity": None}).propensities is None
    for part in batch.first_steps(5), batch.select_episodes([2, 0]):
        assert np.array_equal(part.propensities, EAGER[part.states, part.actions])
        assert part.episodes == len(part.ends) > 0
    given, logged = (pl.importance_td(batch, UNIFORM, b, 0.9, 0.5) for b in (EAGER, None))
    assert logged.weights == pytest.approx(given.weights)


def test_one_step_logs_need_no_dummy_columns():
    text = "Clicks\n\nState;Action;Reward;Propensity\nnew;red;1;0,5\n\nold;blue;0;0,25\n"
    batch = pl.Batch.from_csv(io.StringIO(text), one_step=True)
    assert batch.states.tolist() == ["new", "old"] and batch.terminated.all()
    assert batch.propensities.tolist() == [0.5, 0.25]
    bare = pd.DataFrame({"action": ["red", "blue"], "reward": [1, 0]})
    assert pl.Batch.from_frame(bare, one_step=True).episodes == 2
    with pytest.raises(ValueError, match="one_step=True"):
        pl.Batch.from_frame(bare)


def test_a_table_of_values_has_interval_ends():
    row = pl.batch_td(bandit([0, 0, 1], [30, 30, 60]), 1.0).to_frame().iloc[0]
    assert (row.low, row.high) == pytest.approx((40 - 19.6, 40 + 19.6))


def bandit_with_context(size, seed):
    """A fair coin logs one of two actions, and only the second pays: the state's own number."""
    rng = np.random.default_rng(seed)
    states, actions = rng.random((size, 1)), rng.integers(2, size=size)
    return pl.Batch(states, actions, actions * states[:, 0], states, np.ones(size, dtype=bool))


@pytest.mark.parametrize("logged", [False, True])
def test_discrete_actions_in_continuous_states(logged):
    batch = bandit_with_context(400, seed=0)
    keen = pl.SoftmaxPolicy(lambda s: np.log([[0.1, 0.9]] * len(s)))
    coin = None if logged else pl.SoftmaxPolicy(lambda s: np.zeros((len(s), 2)))
    batch = batch.replace(propensities=np.full(400, 0.5) if logged else None)
    plain = pl.policy_value(batch, keen, 1.0, coin, method="importance")
    assert plain.value == pytest.approx(1.8 * batch.rewards.mean())
    worth = pl.policy_value(batch, keen, 1.0, coin)
    # Once the critic has learned the rewards, only the sampling of states is left.
    assert worth.value == pytest.approx(0.9 * batch.states.mean(), abs=1e-3)
    assert worth.stderr < 0.6 * plain.stderr


def test_continuous_actions_with_logged_densities_match_a_known_behaviour():
    rng = np.random.default_rng(0)
    states, actions = rng.random((200, 1)), rng.normal(size=(200, 1))
    batch = pl.Batch(states, actions, actions[:, 0], states, np.ones(200, dtype=bool))
    logged = batch.replace(propensities=stats.norm.pdf(actions[:, 0]))
    policy, behaviour = (pl.GaussianPolicy(lambda s, m=m: 0 * s + m, 1.0) for m in (0.3, 0.0))
    expected = np.mean(np.exp(0.3 * actions - 0.045) * actions)
    for found in (batch, policy, 1.0, behaviour), (logged, policy, 1.0):
        assert pl.policy_value(*found, method="importance").value == pytest.approx(expected)
