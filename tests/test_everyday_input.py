"""Input in the forms that people reach for first."""

import numpy as np
import pandas as pd
import pytest
from helpers import episodes, linear
from numpy.testing import assert_allclose

import psec_lib as pl

LABELLED = episodes(("A", "x", 1, "B", "y", 4, None))
HEADER = "state,action,reward,next_state,terminated"


@pytest.mark.parametrize("placeholder", [np.nan, 0, -1])
def test_a_placeholder_for_the_final_state_hardly_moves_the_default(placeholder):
    policy = pl.trained_policy("cartpole")
    for seed in range(3):
        batch = pl.collect("CartPole-v1", policy, 20, seed)
        model = pl.Linear(pl.random_features(batch.states, 30), 0.1)
        blanked = np.where(batch.terminated[:, None], placeholder, batch.next_states)
        whole, other = (
            pl.psec_td(b, policy, 1, model=model).predict(np.zeros(4))
            for b in (batch, batch.replace(next_states=blanked))
        )
        assert other == pytest.approx(whole, rel=0.03)


@pytest.mark.parametrize(
    "states", [[(0, 0), (0, 1)], [True, False], pd.date_range("2020", periods=2)]
)
def test_states_are_found_in_any_container(states):
    column = pd.Series(states)
    frame = pd.DataFrame({"state": column, "action": True, "reward": [1, 4], "terminated": [0, 1]})
    batch = pl.Batch.from_frame(frame.assign(next_state=[states[1]] * 2))
    estimate = pl.psec_td(batch, {state: {True: 1, False: 0} for state in states}, 1)
    for queries in column, states, iter(states), dict.fromkeys(states).keys():
        assert estimate.predict(queries).tolist() == [5, 4]
    assert sorted(estimate.predict(estimate.to_frame().index)) == [4, 5]


def test_the_final_state_does_not_decide_the_kind_of_batch():
    assert not pl.Batch([0.5, 1.5], [0, 0], [1, 4], [1.5, "end"], [0, 1]).discrete
    assert pl.Batch([0, 1], [0, 0], [1, 4], [1, 0.5], [0, 1]).discrete


def test_frames_as_vectors_and_one_column_vectors():
    batch = pl.Batch(
        pd.DataFrame({"x": [1.0, 2]}), [0, 0], [1, 4], pd.DataFrame({"x": [2.0, 3]}), [0, 1]
    )
    again = pl.Batch.from_frame(batch.to_frame())
    assert again.states.tolist() == [[1], [2]] and not again.discrete


def test_policies_as_choices_and_with_masked_actions():
    assert pl.psec_td(LABELLED, {"A": "x", "B": "y"}, 1).predict("A") == 5
    masked = pl.SoftmaxPolicy(lambda s: np.tile([-np.inf, 0], (len(s), 1)))
    assert pl.two_actions().values(masked, 1)[0] == 60


def test_diagnostics_count_states_that_the_policy_knows_nothing_about():
    batch, policy = (
        episodes(("A", "x", 1, None), ("B", "y", 4, None)),
        {"A": "x", "B": {"x": 1, "y": 0}},
    )
    for estimate in pl.psec_td(batch, policy, 1), pl.online_psec(batch, policy, 1, 1):
        assert (estimate.diagnostics.left_out, estimate.diagnostics.untried) == (1, 0.5)
    assert pl.psec_sarsa(batch, policy, 1).diagnostics.untried == 0.5


def test_msve_by_label():
    estimate, truth = pl.batch_td(LABELLED, 1), pd.Series({"B": 4.0, "A": 3.0})
    assert pl.msve(estimate, truth) == 2
    assert pl.msve(estimate, dict(truth), {"A": 3, "B": 1}) == 3


@pytest.mark.parametrize("title", ["", '"My log\nsecond line",,,,\n', "Title\r\r"])
def test_files_with_other_headers_and_mixed_labels(tmp_path, title):
    (tmp_path / "log").write_text(
        f"{title}{HEADER},truncations\n1,1,1,1,0,1\n1,2,5,,1,0\n", newline=""
    )
    (tmp_path / "policy").write_text("state,1,2,wait\n1,0,1,0\nend,0,0,1\n")
    batch = pl.Batch.from_csv(tmp_path / "log")
    assert batch.episodes == 2
    assert_allclose(pl.psec_td(batch, pl.read_policy(tmp_path / "policy"), 1).predict(1), 5)


def test_spreadsheet_errors_are_not_labels(tmp_path):
    (tmp_path / "log").write_text(f"{HEADER}\nA,a,1,,1\n#REF!,a,5,,1\n")
    with pytest.raises(ValueError, match="row 3"):
        pl.Batch.from_csv(tmp_path / "log")


ONE_LOGIT = pl.SoftmaxPolicy(lambda s: np.zeros(len(s)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pl.gridworld().values(ONE_LOGIT, 0.9), "covers actions 0 to 0, but not action 1"),
        (lambda: pl.collect("CartPole-v1", ONE_LOGIT, 1, 0), "action space"),
        (lambda: pl.monte_carlo(LABELLED, 1, linear([[1]])), "model="),
        (lambda: pl.msve(pl.batch_td(LABELLED, 1), [5, 4]), "state 'A'"),
        (lambda: pl.MLP(hidden=8), "hidden"),
        (lambda: pl.online_td(LABELLED, 1, step_size=None), "step_size"),
        (lambda: pl.batch_td(LABELLED.to_frame(), 1), "from_frame"),
        (lambda: pl.Batch(["A"], ["x"], [1], ["B"], True), "lengths"),
        (lambda: LABELLED.select_episodes([3]), "0 to 0"),
        (lambda: pl.batch_td(LABELLED, 1, model=pl.Linear(pd.get_dummies)).predict("A"), "columns"),
    ],
)
def test_slips_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_generator_is_a_seed_everywhere():
    grid, coin = pl.gridworld(), pl.SoftmaxPolicy(lambda s: np.zeros((len(s), 2)))

    def run(rng):
        methods = {"TD": lambda batch: pl.batch_td(batch, 1)}
        table = pl.compare(grid, grid.uniform_policy(), methods, 1, 2, 3, seed=rng)
        batch = pl.collect("CartPole-v1", coin, 3, rng)
        linear = pl.Linear(pl.random_features(batch.states, 5, seed=rng))
        fits = [
            pl.psec_td(batch, coin, 1, model=pl.MLP((3,), steps=5, seed=rng), seed=rng),
            pl.psec_td(batch, coin, 1, model=linear, policy_model=pl.Tilt(seed=rng)),
            pl.psec_td(
                batch, coin, 1, 0, linear, policy_model=pl.PolicyNetwork(epochs=3, seed=rng)
            ),
        ]
        return [*table["msve"], *(fit.predict(np.zeros(4)) for fit in fits)]

    assert run(np.random.default_rng(1)) == run(np.random.default_rng(1))
    assert run(np.random.default_rng(1))[:3] != run(np.random.default_rng(2))[:3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pl.true_values("cartpole", pl.trained_policy("cartpole")), "ground_truth"),
        (lambda: pl.trained_policy("cartpole", ["first"]), "names"),
        (lambda: pl.collect(pl.gridworld(), ONE_LOGIT, 1, 0), "Gymnasium"),
        (lambda: pl.two_actions().sample(np.full((3, 2), 0.5), 1, seed="a"), "seed"),
        (lambda: pl.summarise(pd.DataFrame({"error": [1]})), "no column 'msve'"),
        (lambda: pl.Batch.from_frame({"state": [1]}), "DataFrame"),
    ],
)
def test_wrong_kinds_of_argument_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
