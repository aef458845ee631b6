"""Collect a batch from any Gymnasium environment."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..batch import Batch
from ..checks import Array, Seed, check_count, generator, require
from ..function_policies import DeterministicPolicy, FunctionPolicy, function_policy, sample_rows
from ..linalg import dense
from ..policies import Policy, policy_table
from ..sampling import MAX_STEPS
from ..torch_modules import is_module
from .spaces import as_rows

# Without a time limit, an episode this long is taken never to end.
ENDLESS = 100_000


def collect(
    env: Any, policy: Policy, episodes: int, seed: Seed, max_steps: int | None = None
) -> Batch:
    """Run a policy in a Gymnasium environment and record whole episodes.

    Several copies of the environment run side by side. Each has a fixed share of the episodes,
    because keeping the first ones to finish would favour short episodes. Reset steps are never
    recorded, and a time limit is recorded as truncation. Continuous actions are clipped to the
    action space when sent, and recorded unclipped, so that their density is the policy's.

    Args:
        env: An id such as "CartPole-v1", an environment, or a vector environment.
        policy: Any policy; a table only for discrete states. A mapping, DataFrame or
            `DeterministicPolicy` names the environment's own actions. An array or softmax
            numbers them from 0 whatever the space's `start`, and records that number.
        episodes: How many episodes to record.
        seed: Seeds both the environment and the policy.
        max_steps: With an id, a time limit to use instead of the environment's own.

    Returns:
        A `Batch`. The parts of a Dict or Tuple observation sit side by side, in the space's order.

    Raises:
        ValueError: If an environment without a time limit runs 100,000 steps without ending.

    Example:
        >>> coin = pl.SoftmaxPolicy(lambda states: np.zeros((len(states), 2)))
        >>> pl.collect("CartPole-v1", coin, episodes=3, seed=0, max_steps=5)
        Batch(15 steps, 3 episodes, 3 of them truncated)
    """
    check_count("episodes", episodes)
    gym = require("gymnasium", "gym")
    rng = generator(seed)
    if not isinstance(env, str):
        if max_steps is not None:
            raise ValueError("max_steps needs an id. Wrap an environment in TimeLimit instead.")
        if not isinstance(env, gym.Env | gym.vector.VectorEnv):
            raise ValueError(f"env must be an id or a Gymnasium environment, not {env!r}.")
        vector = isinstance(env, gym.vector.VectorEnv)
        lanes = env if vector else gym.vector.SyncVectorEnv([lambda: env])
        limit = getattr(env.spec, "max_episode_steps", None)
        return _record(gym, lanes, policy, episodes, rng, limit)
    try:
        spec = gym.spec(env)
    except gym.error.Error as error:
        versions = [name for name in gym.registry if name.rpartition("-v")[0] == env]
        advice = f"Name a version of {env}: {', '.join(versions)}." if versions else str(error)
        raise ValueError(advice) from error
    if "mujoco" in str(spec.entry_point):
        require("mujoco", "mujoco")
    if max_steps is not None:
        check_count("max_steps", max_steps)
    # A native vector environment steps a thousand lanes for the price of a few.
    count = int(min(episodes, 1024) if spec.vector_entry_point else min(1 + episodes // 16, 8))
    options = {} if max_steps is None else {"max_episode_steps": int(max_steps)}
    lanes = gym.make_vec(env, num_envs=count, **options)
    try:
        return _record(gym, lanes, policy, episodes, rng, max_steps or spec.max_episode_steps)
    finally:
        lanes.close()


def _record(
    gym: Any, lanes: Any, policy: Policy, episodes: int, rng: np.random.Generator, limit: int | None
) -> Batch:
    modes = gym.vector.AutoresetMode
    mode = modes(lanes.metadata.get("autoreset_mode", modes.NEXT_STEP))
    as_states = partial(as_rows, lanes.single_observation_space)
    space, count = lanes.single_action_space, lanes.num_envs
    if not isinstance(space, gym.spaces.Box | gym.spaces.Discrete):
        raise ValueError(f"The action space must be Discrete or Box, not {space}.")

    owed = np.bincount(np.arange(episodes) % count, minlength=count)
    observations, _ = lanes.reset(seed=int(rng.integers(2**31)))
    states = as_states(observations)
    if is_module(policy):
        policy = function_policy(policy, states, isinstance(space, gym.spaces.Discrete))
    actions = _choose(policy, states, rng)
    offset = _action_offset(gym, space, policy, states, actions)
    live, last_end, total = np.flatnonzero(owed), np.zeros(count, dtype=int), 0
    records: list[tuple[Array, ...]] = []
    continuous, longest = isinstance(space, gym.spaces.Box), max(ENDLESS, (limit or 0) + 1)
    unfinished = episodes
    while unfinished:
        if continuous:
            sent = np.clip(actions.reshape(count, *space.shape), space.low, space.high)
        else:
            sent = actions + offset
        observations, rewards, terminated, truncated, info = lanes.step(
            sent.astype(space.dtype, copy=False)
        )
        following, ended = as_states(observations), terminated | truncated
        reached = following
        if mode == modes.SAME_STEP and ended.any():
            batch_up = gym.vector.utils
            listed = isinstance(info, list)  # as the DictInfoToList wrapper leaves it
            lanes_ended = np.flatnonzero(ended)
            finals = [info[i]["final_obs"] if listed else info["final_obs"][i] for i in lanes_ended]
            out = batch_up.create_empty_array(lanes.single_observation_space, len(finals))
            reached = following.copy()
            reached[ended] = as_states(
                batch_up.concatenate(lanes.single_observation_space, finals, out)
            )
        elif mode == modes.DISABLED and ended.any():
            following = as_states(lanes.reset(options={"reset_mask": ended})[0])

        step = (states, actions, rewards, reached, terminated, truncated)
        records.append((live, *(column.take(live, axis=0) for column in step)))
        finished = live[ended[live]]
        owed[finished] -= 1
        last_end[finished] = len(records)
        total, unfinished = total + len(live), unfinished - len(finished)
        stuck = len(records) > longest and (len(records) - last_end[live] > longest).any()
        if stuck or total > MAX_STEPS:
            raise ValueError(
                f"An episode has run {longest:,} steps without ending, or "
                f"the batch has passed {MAX_STEPS:,} steps. Set a time limit with max_steps."
            )
        states = following
        # Lanes that are finished or resetting keep their last action: nothing of theirs is kept.
        live = np.flatnonzero((owed > 0) & ~ended if mode == modes.NEXT_STEP else owed)
        if len(live):
            actions[live] = _choose(policy, states.take(live, axis=0), rng)

    lane, *columns = (np.concatenate(column) for column in zip(*records, strict=True))
    order = np.argsort(lane.astype(np.min_scalar_type(count)), kind="stable")
    return Batch(*(column.take(order, axis=0) for column in columns))


def _choose(policy: Policy, states: Array, rng: np.random.Generator) -> Array:
    if isinstance(policy, FunctionPolicy):
        return policy.sample(states, rng)
    table, names = policy_table(policy, states)
    return names.to_numpy()[sample_rows(dense(table), rng)]


def _action_offset(gym: Any, space: Any, policy: Policy, states: Array, actions: Array) -> int:
    """What to add to the policy's actions to get the environment's, if they fit its space."""
    offset = 0
    if isinstance(space, gym.spaces.Box):
        fits = actions.ndim == 2 and actions.shape[1] == np.prod(space.shape)
    else:
        named = {None} if actions.ndim > 1 else set(actions)
        if actions.ndim == 1 and not isinstance(policy, DeterministicPolicy):
            named = set(policy_table(policy, states)[1])
        own = set(range(space.start, space.start + space.n))
        if _names_actions(policy) and named <= own:  # only then may it leave some out
            return 0
        fits, offset = named == set(range(space.n)), int(space.start)
    if not fits:
        raise ValueError(f"The policy's actions do not fit the action space, {space}.")
    return offset


def _names_actions(policy: Policy) -> bool:
    if isinstance(policy, Mapping):
        return all(hasattr(row, "keys") or not np.ndim(row) for row in policy.values())
    return isinstance(policy, pd.DataFrame | DeterministicPolicy)
