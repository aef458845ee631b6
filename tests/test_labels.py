"""Renaming the states or actions changes no estimate, whatever the names are."""

import enum
import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import psec_lib as pl

GRID = pl.gridworld(0.8)
POLICY = GRID.uniform_policy()
BATCH = GRID.sample(POLICY, 5, seed=0, max_steps=60)
Cell = enum.Enum("Cell", [f"cell{number}" for number in range(16)])


@dataclass(frozen=True)
class Room:
    number: int


NAMES = {
    "long ids": [2**60 + number for number in range(16)],
    "unsigned hashes": [2**63 - 8 + number for number in range(16)],
    "longer than 64 bits": [2**70 + number for number in range(16)],
    "an enum": list(Cell),
    "objects": [Room(number) for number in range(16)],
    "tuples of enums": [(cell, 0) for cell in Cell],
    "nested tuples": [((number // 4, 0), (1, number % 4)) for number in range(16)],
}


def renamed(names):
    following = [
        None if ended else names[state]
        for state, ended in zip(BATCH.next_states, BATCH.terminated, strict=True)
    ]
    states = [names[state] for state in BATCH.states]
    return [states, BATCH.actions, BATCH.rewards, following, BATCH.terminated, BATCH.truncated]


@pytest.mark.parametrize("kind", NAMES)
def test_states(kind):
    names = NAMES[kind]
    batch, policy = pl.Batch(*renamed(names)), dict(zip(names, POLICY.tolist(), strict=True))
    for estimator in pl.psec_td, pl.evaluate, lambda b, _, gamma: pl.monte_carlo(b, gamma):
        found, expected = estimator(batch, policy, 0.9), estimator(BATCH, POLICY, 0.9)
        assert found.predict(names) == pytest.approx(expected.predict(range(16)), nan_ok=True)
        assert found.predict(names[1]) == pytest.approx(expected.predict(1))
        assert found.stderr(names[:3]) == pytest.approx(expected.stderr(range(3)))
        assert len(found.to_frame()) == len(expected.states) and repr(found)
    assert pl.policy_value(batch, policy, 0.9, method="direct").value == pytest.approx(
        pl.policy_value(BATCH, POLICY, 0.9, method="direct").value
    )


@pytest.mark.parametrize("kind", list(NAMES)[:5])
def test_pairs_of_states_and_actions(kind):
    names, columns = NAMES[kind], renamed(NAMES[kind])
    columns[1] = [names[6 + action] for action in BATCH.actions]
    policy = {state: dict.fromkeys(names[6:10], 0.25) for state in names}
    pairs = [(state, action) for state in (0, 1, 9) for action in range(4)]
    found = pl.psec_sarsa(pl.Batch(*columns), policy, 0.9)
    assert found.predict([(names[s], names[6 + a]) for s, a in pairs]) == pytest.approx(
        pl.psec_sarsa(BATCH, POLICY, 0.9).predict(pairs), nan_ok=True
    )


@pytest.mark.parametrize(("first", "dtype"), [(2**60, "Int64"), (2**63 - 1, "UInt64")])
def test_long_ids_beside_empty_cells(first, dtype):
    frame = pd.DataFrame(
        {
            "state": pd.array([first, first + 1, first + 2], dtype),
            "action": 0,
            "reward": [10.0, 2, 0],
            "next_state": pd.array([None, None, first + 1], dtype),
            "terminated": [True, True, False],
        }
    )
    for batch in (
        pl.Batch(*(frame[name] for name in frame)),
        pl.Batch.from_frame(frame),
        pl.Batch.from_frame(frame).replace(next_states=[np.nan, np.nan, first + 1]),
        pl.Batch.from_csv(io.StringIO(frame.to_csv(index=False))),
    ):
        assert pl.batch_td(batch, 1.0).predict([first, first + 1, first + 2]).tolist() == [10, 2, 2]


def test_ids_in_half_precision():
    ids = np.array([0, 1], np.float16)
    assert pl.Batch(ids, ids, [1, 2], ids, [True, True]).discrete


@pytest.mark.parametrize("form", ["dok", "lil", "coo", "csc", "dia"])
def test_a_policy_in_any_sparse_format(form):
    policy = sparse.csr_array(POLICY).asformat(form)
    assert GRID.values(policy, 0.9) == pytest.approx(GRID.values(POLICY, 0.9))
    found, expected = (pl.psec_td(BATCH, each, 0.9).weights for each in (policy, POLICY))
    assert found == pytest.approx(expected)
