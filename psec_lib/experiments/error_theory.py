"""The large-batch error of tabular TD, split by where the randomness comes from."""

import numpy as np
import pandas as pd

from ..checks import Array
from ..labels import encode
from ..linalg import one_hot
from ..mdp import TabularMDP
from ..policies import Policy
from ..sparse_solve import sparse_solver
from .compare import state_weights

MAX_STATES = 20_000


def error_parts(
    mdp: TabularMDP, policy: Policy, gamma: float, weights: str | Array = "equal"
) -> pd.Series:
    """The limit of episodes × MSVE for on-policy batch TD(0), in three parts that add up to it.

    With F = (I - γP)⁻¹, visits d, weights ω, and σ² that part's share of the TD error's variance::

        Σ_i ω(i) Σ_s F(i, s)² σ²(s) / d(s)

    The parts are "policy", "transition" and "reward". PSEC's limit is the sum of the last two.
    States that the policy never reaches are left out, as they are by `msve`. It takes one solve
    per state, for up to 20,000 states.

    Args:
        mdp: The problem.
        policy: The policy, whose episodes must terminate.
        gamma: The discount factor.
        weights: "equal", "visitation" or an array of state weights.

    Returns:
        A Series of the three parts.

    Example:
        >>> mdp = pl.two_actions()
        >>> pl.error_parts(mdp, mdp.uniform_policy(), gamma=1.0).to_dict()
        {'policy': 225.0, 'transition': 0.0, 'reward': 0.0}
    """
    if mdp.n_states > MAX_STATES:
        raise ValueError(f"error_parts takes up to {MAX_STATES:,} states, not {mdp.n_states:,}.")
    visits = mdp.visitation(policy)
    weight = state_weights(mdp, policy, weights) * (visits > 0)
    flow = mdp.flow(policy) * (visits > 0)[mdp.state]
    matrix = mdp.bellman_matrix(flow, gamma)
    values = sparse_solver(matrix)(np.bincount(mdp.state, flow * mdp.reward, mdp.n_states))
    target = mdp.reward + gamma * ~mdp.terminated * values[mdp.next_state]

    def mean_given(cell: Array) -> Array:
        totals = np.bincount(cell, mdp.probability * target)[cell]
        return totals / np.bincount(cell, mdp.probability)[cell]

    # The law of total variance, conditioning on the action and then on where it led.
    pair = mdp.state * mdp.n_actions + mdp.action
    given_action = mean_given(pair)
    given_move = mean_given(encode((pair * mdp.n_states + mdp.next_state) * 2 + mdp.terminated)[1])
    squares = {
        "policy": (given_action - values[mdp.state]) ** 2,
        "transition": (given_move - given_action) ** 2,
        "reward": (target - given_move) ** 2 + mdp.reward_sd**2,
    }

    # Σᵢ wᵢ G²ᵢₛ / d(s): how much an error at state s costs overall.
    solve, cost, reached = sparse_solver(matrix), np.zeros(mdp.n_states), np.flatnonzero(visits)
    for part in np.array_split(reached, 1 + len(reached) // 1000):
        columns = solve(one_hot(part, mdp.n_states).toarray().T)
        cost[part] = weight @ columns**2 / weight.sum() / visits[part]
    return pd.Series({name: cost[mdp.state] @ (flow * square) for name, square in squares.items()})
