"""Large and awkward shapes take other paths through the code, and must give the same answers."""

import pickle
import tracemalloc
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import psec_lib as pl
from benchmarks import baselines, inputs
from psec_lib.batch import FIELDS
from psec_lib.tally import growing, tally


@pytest.mark.parametrize(("side", "dimensions"), [(60, 2), (14, 3)])
def test_a_slowly_mixing_walk_takes_its_known_time_to_return(side, dimensions):
    mdp = inputs.torus(side, dimensions)
    # By Kac's formula the origin is regained in as many steps as there are states.
    assert mdp.values(mdp.uniform_policy(), 1)[1] == pytest.approx(1 - mdp.n_states, rel=1e-8)


@pytest.mark.parametrize("loops", [False, True])
def test_a_finite_horizon_has_the_values_of_backward_induction(loops):
    batch = inputs.staged(60, 40, 150)
    expected = np.zeros(40 * 151)
    for time in range(149, -1, -1):
        state, reward, following = (
            column[time::150] for column in (batch.states, batch.rewards, batch.next_states)
        )
        means = pd.Series(reward + expected[following]).groupby(state).mean()
        expected[means.index] = means
    if loops:  # each first state also goes to a new one and back, for nothing
        firsts = batch.states[batch.starts]
        path = np.column_stack([firsts, firsts + len(expected), firsts])
        detours = pl.Batch(
            path[:, :2].ravel(), [0] * 120, [0] * 120, path[:, 1:].ravel(), [0] * 120, [0, 1] * 60
        )
        batch = pl.Batch(*(np.r_[getattr(batch, f), getattr(detours, f)] for f in FIELDS[:6]))
    seen = batch.states[:9000]
    np.testing.assert_allclose(pl.batch_td(batch, 1).predict(seen), expected[seen], atol=1e-8)


@pytest.mark.parametrize("lam", [0.5, 0.9])
@pytest.mark.parametrize("gamma", [0.99, 0.99999])
def test_traces_solve_long_loops_whose_values_dwarf_their_rewards(gamma, lam):
    lives = np.random.default_rng(0).integers(1, 500, size=50)
    ages = np.concatenate([np.arange(life) for life in lives])
    ageing = pl.Batch(ages[:-1], 0 * ages[1:], np.ones(len(ages) - 1), ages[1:], ages[1:] < 0)
    for batch in ageing, inputs.one_path(5000, 500):
        assert pl.batch_td(batch, gamma, lam).weights == pytest.approx(1 / (1 - gamma), rel=1e-6)


def test_traces_with_few_visits_solve_their_own_system():
    batch = inputs.staged(300, 100, 10, timed=False)
    estimate = pl.batch_td(batch, 0.99, 0.9)
    expected = np.linalg.solve(estimate.system.matrix, estimate.system.vector)
    np.testing.assert_allclose(estimate.weights, expected, atol=1e-8)


@pytest.mark.parametrize("lam", [0, 0.9])
def test_a_huge_reward_leaves_alone_the_states_that_cannot_reach_it(lam):
    batch = inputs.staged(500, 100, 10, timed=False)
    trap = pl.Batch([1000], [0], [-1e13], [1000], [True])
    both = pl.Batch(*(np.r_[getattr(batch, f), getattr(trap, f)] for f in FIELDS[:6]))
    found, expected = (pl.batch_td(b, 0.99, lam).predict(batch.states) for b in (both, batch))
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_memory_follows_the_pairs_seen_and_not_the_actions():
    few, few_policy = inputs.many_actions(5)
    many, policy = inputs.many_actions(50_000)
    tracemalloc.start()
    values = pl.psec_td(many, policy, 0.9).weights
    model, frequencies = pl.certainty_equivalent(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6 and sparse.issparse(frequencies)
    np.testing.assert_allclose(values, pl.psec_td(few, few_policy, 0.9).weights, atol=1e-8)
    known = ~model.terminal
    td = pl.batch_td(many, 0.9).predict(model.state_names[known])
    np.testing.assert_allclose(model.values(frequencies, 0.9)[known], td, atol=1e-8)


def test_scattered_steps_that_repeat_are_merged():
    mdp, episodes = inputs.problem(2000, 300_000)
    policy = mdp.uniform_policy()
    batch = mdp.sample(policy, episodes, 0)
    batch = batch.replace(rewards=np.random.default_rng(0).normal(size=len(batch)))
    assert len(tally(batch)) <= len(mdp.state)
    expected = baselines.numpy_td(batch, 2000, policy)[:-1]
    np.testing.assert_allclose(pl.psec_td(batch, policy, 1).weights, expected, atol=1e-7)


def test_growing_batches_have_the_values_and_errors_of_separate_ones():
    grid, sizes = pl.gridworld(0.7), [1, 3, 400]
    batch = grid.sample(grid.uniform_policy(), 400, 0, max_steps=80)
    batch = batch.replace(rewards=np.random.default_rng(0).normal(1e6, 1, len(batch)))
    for size, first in zip(sizes, list(growing(batch, sizes)), strict=True):
        ours, alone = (pl.batch_td(b, 0.9).to_frame() for b in (first, batch.first_episodes(size)))
        pd.testing.assert_frame_equal(ours, alone, rtol=1e-6)


def test_one_hot_features_give_no_value_along_one_truncated_path():
    model = pl.Linear(np.eye(301).__getitem__)
    assert np.isnan(pl.batch_td(inputs.one_path(300, 301), 0.9, 0, model).predict([0, 299])).all()


def test_printing_a_large_estimate_leaves_its_errors_until_they_are_asked_for():
    mdp, episodes = inputs.problem(1000, 10_000)
    estimate = pl.batch_td(mdp.sample(mdp.uniform_policy(), episodes, 0), 1, 0.9)
    assert "call stderr" in repr(estimate)
    assert 0 < pickle.loads(pickle.dumps(estimate)).stderr(estimate.states[0]) < np.inf


def frames(shape, total_steps=2):
    seen = np.random.default_rng(0).integers(256, size=(3, *shape), dtype=np.uint8)
    episode = SimpleNamespace(
        id=0, observations=seen, actions=[0, 1], rewards=[1, 2],
        terminations=[False, True], truncations=[False, False],
    )  # fmt: skip
    return SimpleNamespace(
        iterate_episodes=lambda: [episode], total_steps=total_steps,
        observation_space=gym.spaces.Box(0, 255, shape, np.uint8),
        action_space=gym.spaces.Discrete(2),
    )  # fmt: skip


def test_pictures_are_continuous_and_small_symbolic_views_are_counted():
    assert not pl.Batch.from_minari(frames((84, 84, 3))).discrete
    batch = pl.Batch.from_minari(frames((7, 7, 3)))
    assert pl.batch_td(batch, 1).predict(batch.states).tolist() == [3, 2]
    with pytest.raises(ValueError, match="1,000,000 steps of 21,168 numbers"):
        pl.Batch.from_minari(frames((84, 84, 3), total_steps=10**6))


@pytest.mark.parametrize("estimator", [pl.evaluate, partial(pl.psec_td, model=pl.Linear(np.sin))])
def test_too_many_predictions_are_refused(estimator):
    batch, policy = inputs.drifting(8000, 100, 100)
    with pytest.raises(ValueError, match=r"100 actions .* over the limit"):
        estimator(batch, policy, 0.9)


@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}])
def test_a_long_file_is_read_exactly_and_its_last_rows_are_still_checked(tmp_path, form):
    path, size, separator = tmp_path / "log.csv", 2**18 + 1, form.get("sep", ",")
    rewards = np.random.default_rng(0).normal(size=size)
    pd.DataFrame({"action": 7, "reward": rewards}).to_csv(path, index=False, **form)
    clean = path.read_text()

    def read(last_line):
        path.write_text(clean + last_line.replace(",", separator))
        return pl.Batch.from_csv(path, one_step=True)

    assert (read("\n\n").rewards == rewards).all()
    assert read("007,1").actions[[0, -1]].tolist() == ["7", "007"]
    with pytest.raises(ValueError, match=f"'oops' in row {size + 2}"):
        read("7,oops")
    with pytest.raises(ValueError, match="saw 3"):
        read("7,2,5")


def test_merging_by_sorting_keeps_the_spread_of_the_rewards():
    mdp, episodes = inputs.problem(2000, 300_000)
    batch = mdp.sample(mdp.uniform_policy(), episodes, 1)
    batch = batch.replace(rewards=np.random.default_rng(0).normal(1e6, 1, len(batch)))
    steps, rows = tally(batch), batch.to_frame()
    kinds = rows.groupby(["state", "action", "next_state"])["reward"]
    assert len(steps) == kinds.ngroups
    assert steps.spread.sum() == pytest.approx((kinds.var(ddof=0) * kinds.size()).sum())


@pytest.mark.parametrize("lam", [0, 0.5])
def test_errors_asked_for_together_are_those_asked_for_apart(lam):
    mdp, episodes = inputs.problem(400, 20_000)
    estimate = pl.batch_td(mdp.sample(mdp.uniform_policy(), episodes, 0), 0.9, lam)
    few, every = estimate.stderr([0, 1, 2]), estimate.stderr(estimate.states)
    np.testing.assert_allclose(few, [estimate.stderr(state) for state in range(3)])
    np.testing.assert_allclose(few, every[:3], rtol=1e-6)


@pytest.mark.parametrize("padding", [0, 2**19 - 22, 2**19 - 21, 2**19 - 20])
def test_a_space_before_a_quote_is_found_anywhere_in_a_file(tmp_path, padding):
    path = tmp_path / "log.csv"
    path.write_text(f'note,action,reward\n{"x" * padding}, "a, b",1\n,c,2\n')
    assert pl.Batch.from_csv(path, one_step=True).actions.tolist() == ["a, b", "c"]


@pytest.mark.parametrize("end", ["\n", "\n\n\n", "\r\n\r\n"])
@pytest.mark.parametrize("gap", ["", "\n", ",\n"])
def test_empty_lines_never_shift_the_row_that_an_error_names(tmp_path, gap, end):
    path = tmp_path / "log.csv"
    path.write_bytes(f"Title\naction,reward\n0,1\n{gap}1,oops{end}".encode())
    with pytest.raises(ValueError, match=f"'oops' in row {4 + bool(gap)}"):
        pl.Batch.from_csv(path, one_step=True)


@pytest.mark.parametrize("cell", ["007", " 007", "  -07"])
def test_a_padded_id_is_kept_beside_a_time(tmp_path, cell):
    path = tmp_path / "log.csv"
    path.write_text(f"time,reward,action\n2026-01-01 09:05,1,7\n2026-01-01 09:06,1,{cell}\n")
    expected = [7, -7] if "-" in cell else ["7", "007"]
    assert pl.Batch.from_csv(path, one_step=True).actions.tolist() == expected


@pytest.mark.slow
def test_a_million_named_episodes_are_sorted_by_name(tmp_path):
    path, numbers = tmp_path / "log.csv", range(10**6)
    rows = "".join(f"visit {number},0,0,{number},0,1\n" for number in numbers)
    path.write_text("episode,state,action,reward,next_state,terminated\n" + rows)
    assert pl.Batch.from_csv(path).rewards.tolist() == sorted(numbers, key=str)
