from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from tqdm import tqdm

import psec_lib as pl

GRID = pl.gridworld(0.9)
POLICY = GRID.uniform_policy()
METHODS = {
    "MC": partial(pl.monte_carlo, gamma=1),
    "TD": partial(pl.batch_td, gamma=1),
    "PSEC": partial(pl.psec_td, policy=POLICY, gamma=1),
    "target": partial(pl.psec_td, policy=POLICY, gamma=1, correction="target"),
}


def test_msve_weights_only_the_estimated_states():
    values, truth = np.array([1, np.nan, 5]), np.array([0, 0, 2])
    assert pl.msve(values, truth) == 5
    assert pl.msve(values, truth, [3, 10, 1]) == 3
    assert np.isnan(pl.msve(values * np.nan, truth))


def test_stacked_trials_equal_separate_ones_on_shared_batches():
    fast = pl.compare(GRID, POLICY, METHODS, 1, [1, 4], trials=12, seed=3)
    opaque = {name: lambda b, method=method: method(b) for name, method in METHODS.items()}
    pd.testing.assert_frame_equal(fast, pl.compare(GRID, POLICY, opaque, 1, [1, 4], 12, 3))
    errors, truth = fast.set_index(["method", "episodes", "trial"])["msve"], GRID.values(POLICY, 1)
    for trial, size, batch in pl.batches(GRID, POLICY, [1, 4], 12, 3):
        assert batch.episodes == size
        assert errors["TD", size, trial] == pytest.approx(pl.msve(pl.batch_td(batch, 1), truth))
    assert not fast.equals(pl.compare(GRID, POLICY, METHODS, 1, [1, 4], trials=12, seed=4))


def test_failed_trials_are_kept_as_infinite():
    table = pl.compare(GRID, POLICY, {"TD": METHODS["TD"]}, 1, 3, trials=40, max_steps=20)
    assert len(table) == 40 and np.isinf(table["msve"]).any() and np.isfinite(table["msve"]).any()
    assert pl.summarise(table.dropna())["mean"].item() == np.inf


def test_a_long_run_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setattr("psec_lib.experiments.progress.DELAY", 0)
    monkeypatch.setattr("psec_lib.experiments.progress.tqdm", partial(tqdm, mininterval=0))
    pl.compare(GRID, POLICY, {"TD": lambda batch: pl.batch_td(batch, 1)}, 1, 2, trials=7)
    shown = capsys.readouterr().err
    assert "3/7" in shown and "/1 " not in shown and "\n" not in shown


def test_a_mistake_in_a_method_is_not_swallowed():
    broken = {"PSEC": partial(pl.psec_td, policy=2 * POLICY, gamma=1)}
    with pytest.raises(ValueError, match=r"state 0 .*sum to 1"):
        pl.compare(GRID, POLICY, broken, 1, 2, trials=3)


def test_summaries_against_scipy():
    rng = np.random.default_rng(0)
    first = rng.normal(10, 1, 400)
    second = first / 2 + rng.normal(4.9, 0.1, 400)
    columns = {"method": ["a"] * 400 + ["b"] * 400, "episodes": 1, "trial": [*range(400)] * 2}
    table = pd.DataFrame(columns | {"msve": [*first, *second]})
    row = pl.summarise(table).iloc[0]
    assert (row["mean"], row["median"]) == pytest.approx((first.mean(), np.median(first)))
    assert_allclose(
        [row["low"], row["high"]], stats.ttest_1samp(first, 0).confidence_interval(), atol=0.01
    )
    versus = pl.paired(table.sample(frac=1, random_state=0), "a").iloc[0]
    assert versus["welch_p"] == pytest.approx(
        stats.ttest_ind(first, second, equal_var=False).pvalue
    )
    assert versus["wins"] == np.mean(second < first)
    assert versus["low"] < versus["ratio"] == pytest.approx(first.mean() / second.mean())
    width = 2 * 1.96 * np.std(first - second) / 20 / second.mean()
    assert versus["high"] - versus["low"] == pytest.approx(width, rel=0.1)


def test_figure_6_2_has_td_below_monte_carlo():
    walk = pl.random_walk()
    methods = {"TD": METHODS["TD"], "MC": partial(pl.monte_carlo, gamma=1, first_visit=False)}
    table = pl.compare(walk, walk.uniform_policy(), methods, 1, [10, 50, 100], trials=100)
    assert (pl.paired(table, "MC")["low"] > 1).all()


@pytest.mark.parametrize("weights", ["visitation", np.arange(16.0)])
def test_compare_weights_the_states(weights):
    table = pl.compare(GRID, POLICY, {"TD": METHODS["TD"]}, 1, 3, trials=2, weights=weights)
    weights = GRID.visitation(POLICY) if isinstance(weights, str) else weights
    for trial, _, batch in pl.batches(GRID, POLICY, 3, trials=2):
        expected = pl.msve(pl.batch_td(batch, 1), GRID.values(POLICY, 1), weights)
        assert table["msve"][trial] == pytest.approx(expected)


def test_the_medians_interval_covers_95_percent():
    draws = np.random.default_rng(0).exponential(size=(300, 100))
    table = pd.DataFrame({"method": np.arange(300).repeat(100), "msve": draws.ravel()})
    summary = pl.summarise(table, by=["method"])
    covered = (summary["median_low"] <= np.log(2)) & (np.log(2) <= summary["median_high"])
    assert 0.93 <= covered.mean() <= 0.99
