"""Small batches, random problems, and naive implementations to test against."""

import json

import numpy as np

import psec_lib as pl


def episodes(*paths):
    """Each path is (state, action, reward, state, action, reward, ..., end).

    An end of None terminates the episode; any other truncates it there.
    """
    rows = [
        (*path[i : i + 4], path[i + 3] is None, i + 4 == len(path) and path[-1] is not None)
        for path in paths
        for i in range(0, len(path) - 1, 3)
    ]
    return pl.Batch(*map(list, zip(*rows, strict=True)))


def rows_of(batch):
    columns = (batch.states, batch.actions, batch.rewards, batch.next_states)
    return list(zip(*columns, batch.terminated, batch.terminated | batch.truncated, strict=True))


def random_problem(seed, states=5, actions=2, deterministic=False, reward_sd=0.0):
    """An MDP in which every state can terminate, and a policy with no zeros."""
    rng = np.random.default_rng(seed)
    outcomes = []
    for state in range(states):
        for action in range(actions):
            if deterministic:
                ends = [state + 1 if action == 0 else rng.integers(states + 1)]
            else:
                ends = [*rng.choice(states, 2), states]
            for end, chance in zip(ends, rng.dirichlet(np.full(len(ends), 3)), strict=True):
                outcomes.append((state, action, chance, end, rng.normal(), end == states))
    start = np.append(np.full(states, 1 / states), 0)
    mdp = pl.TabularMDP(outcomes, start, reward_sd)
    return mdp, rng.dirichlet(np.full(actions, 3), states + 1)


def linear(matrix, ridge=None):
    matrix = np.asarray(matrix, dtype=float)
    return pl.Linear(lambda states: matrix[states], ridge)


def naive_system(batch, features, gamma, lam=0.0, ratio=None, on_target=False):
    """A and b of per-decision TD(λ), accumulated one step at a time."""
    size = features.shape[1]
    matrix, vector, trace = np.zeros((size, size)), np.zeros(size), np.zeros(size)
    for s, a, r, following, terminated, last in rows_of(batch):
        rho = 1.0 if ratio is None else ratio[s, a]
        onward = 0 if terminated else gamma * features[following]
        trace = trace + features[s]
        matrix += np.outer(trace, (1 if on_target else rho) * features[s] - rho * onward)
        vector += trace * rho * r
        trace = trace * gamma * lam * rho * (not last)
    return matrix, vector


def counts_of(batch, shape):
    counts = np.zeros(shape)
    np.add.at(counts, (batch.states, batch.actions), 1)
    return counts


def psec_ratio(batch, policy):
    counts = counts_of(batch, policy.shape)
    return policy * counts.sum(axis=1, keepdims=True) / np.maximum(counts, 1)


def hand_in(assignment, path, old="", new="", kind="solution", **metadata):
    """Write a built assignment's notebook to `path`, with `old` replaced in its code."""
    notebook = json.loads(next(assignment.glob(f"{kind}/*.ipynb")).read_bytes())
    code = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert any(old in "".join(cell["source"]) for cell in code[1:])
    for cell in code[1:]:
        cell["source"] = "".join(cell["source"]).replace(old, new)
    notebook["metadata"] = metadata
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(notebook), encoding="utf-8")
