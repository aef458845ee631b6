"""Turn a Minari dataset into the columns of a batch."""

from typing import Any

import numpy as np

from ..checks import require
from .spaces import as_rows

LIMIT = 300_000_000  # numbers in all the observations


def read_minari(dataset: Any) -> dict[str, Any]:
    if isinstance(dataset, str):
        dataset = require("minari", "minari").load_dataset(dataset)
    if not hasattr(dataset, "iterate_episodes"):
        raise ValueError(f"Expected a Minari dataset or its id, not {type(dataset).__name__}.")
    episodes: list[tuple[Any, ...]] = []
    ids = []
    for episode in dataset.iterate_episodes():
        seen, steps = as_rows(dataset.observation_space, episode.observations), len(episode.rewards)
        width = seen[:1].size
        if not episodes and (total := getattr(dataset, "total_steps", 0)) * width > LIMIT:
            raise ValueError(
                f"{total:,} steps of {width:,} numbers each are over the limit of "
                f"{LIMIT:,}. Choose some episodes with dataset.filter_episodes."
            )
        if len(seen) != steps + 1:
            raise ValueError(
                f"Episode {episode.id} has {len(seen)} observations for {steps} steps. "
                "It needs one more observation than steps."
            )
        actions, flags = as_rows(dataset.action_space, episode.actions), episode.terminations
        episodes.append((seen[:-1], actions, episode.rewards, seen[1:], flags, episode.truncations))
        ids.append(episode.id)
    if not episodes:
        raise ValueError("The dataset has no episodes.")
    names = ("states", "actions", "rewards", "next_states", "terminated", "truncated")
    columns = dict(zip(names, map(np.concatenate, zip(*episodes, strict=True)), strict=True))

    ends = np.cumsum([len(episode[2]) for episode in episodes])
    last = np.zeros(ends[-1], dtype=bool)
    last[ends - 1] = True
    if (early := np.logical_or(columns["terminated"], columns["truncated"]) & ~last).any():
        number = np.searchsorted(ends, np.argmax(early), "right")
        step = np.argmax(early) - np.append(0, ends)[number]
        raise ValueError(
            f"Step {step} ends episode {ids[number]}, but more steps follow. Fix the flag, or "
            "split the episode."
        )
    # Recording may stop in mid-episode with neither flag set.
    return columns | {"truncated": last}
