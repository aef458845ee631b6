import numpy as np
import pytest
from helpers import episodes

import psec_lib as pl

GOOD = dict(
    states=[0, 1], actions=[0, 0], rewards=[1, 4], next_states=[1, 2], terminated=[False, True]
)


def test_fields_read_back_and_are_private_copies():
    rewards = np.array([1.0, 4.0])
    batch = pl.Batch(**GOOD | {"rewards": rewards})
    rewards[0] = 9
    assert batch.rewards.tolist() == [1, 4]
    assert batch.truncated.tolist() == [False, False]
    with pytest.raises(ValueError, match="read-only"):
        batch.rewards[0] = 9
    with pytest.raises(AttributeError, match="replace"):
        batch.rewards = rewards


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": [1]}, "lengths"),
        ({"rewards": [1, np.nan]}, "rewards.*row 1"),
        ({"rewards": ["x", 1]}, "rewards.*row 0"),
        ({"rewards": [1, np.inf]}, "rewards.*row 1"),
        ({"states": [0, None]}, "states.*row 1"),
        ({"actions": [np.nan, 0]}, "actions.*row 0"),
        ({"next_states": [None, 2]}, "next_states.*row 0"),
        ({"terminated": ["False", "True"]}, "true or false"),
        ({"terminated": [0, 2]}, "row 1 has 2"),
        ({"next_states": [5, 2]}, "breaks after row 0"),
        ({"states": [[0, 1], [1]]}, "same length"),
        ({name: [] for name in GOOD}, "at least one step"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(ValueError, match=message):
        pl.Batch(**GOOD | change)


def test_an_unfinished_last_episode_is_truncated():
    batch = pl.Batch(**GOOD | {"terminated": [False, False]})
    assert batch.truncated.tolist() == [False, True]


def test_termination_wins_over_truncation():
    batch = pl.Batch(**GOOD, truncated=[False, True])
    assert pl.monte_carlo(batch, 1).predict(0) == 5


@pytest.mark.parametrize(
    "labels", [("A", "B"), (10**15, -3), (1, "1"), (2**63 + 5, 2**63 + 6), ((0, 1), (1, 0))]
)
def test_any_labels_give_the_same_values(labels):
    a, b = labels
    estimate = pl.batch_td(episodes((a, "go", 1, b, "go", 4, None)), gamma=0.5)
    assert estimate.predict([a, b]).tolist() == [3, 4]
    assert estimate.predict(b) == 4


def test_a_label_for_the_end_may_follow_numbered_states():
    batch = pl.Batch(**GOOD | {"next_states": [1, "end"]})
    assert pl.psec_td(batch, np.ones((2, 1)), 1).predict([0, 1]).tolist() == [5, 4]


def test_slicing_by_steps_and_episodes():
    batch = episodes((0, 0, 1, 1, 0, 2, None), (2, 0, 3, None))
    assert batch.first_steps(1).truncated.tolist() == [True]
    assert batch.first_episodes(1).rewards.tolist() == [1, 2]
    assert batch.select_episodes([1, 0, 1]).rewards.tolist() == [3, 1, 2, 3]
    with pytest.raises(ValueError, match="only 2 episodes"):
        batch.first_episodes(3)


def test_labels_stay_text_in_the_notebook_display():
    html = pl.batch_td(episodes(("<script>x</script>", 0, 1, None)), 1)._repr_html_()
    assert "<script>" not in html and "&lt;script&gt;" in html


def test_infinity_is_found_in_a_column_of_objects():
    states = np.array([0.5, np.inf], dtype=object)
    with pytest.raises(ValueError, match="infinite in row 1"):
        pl.Batch(states, [0, 0], [1, 1], [0.0, 0.0], [True, True])


def test_a_next_state_too_large_for_an_integer_keeps_its_value():
    assert pl.Batch([1], [0], [1], [1e30], [False]).next_states[0] == 1e30
