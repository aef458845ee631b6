"""`Batch`: a validated, read-only log of transitions."""

from collections.abc import Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from .checks import Array, check_count
from .io.csv_file import read_csv
from .io.delimited import Source
from .io.frames import read_frame, write_frame
from .io.minari_dataset import read_minari
from .io.roles import Columns, Labels
from .labels import is_discrete
from .validation import validated

FIELDS = ("states", "actions", "rewards", "next_states", "terminated", "truncated", "propensities")


class Batch:
    """A finite batch of experience: one row a step, in time order.

    Args:
        states: Integer ids, labels, or an (n, k) array. Floating-point states count as
            continuous and need a model, except for a single column of whole numbers. A state
            that is a matrix is flattened, and policies and features receive it so.
        actions: Integer ids, labels, or continuous actions.
        rewards: The reward that followed each action.
        next_states: The state that followed. On a terminated row it may be missing or a
            placeholder, and is never bootstrapped from.
        terminated: True where the episode reached its natural end. Nothing is bootstrapped there.
        truncated: True where the episode was cut short. Its next state is still bootstrapped
            from. A last row with neither flag counts as truncated.
        propensities: The probability with which each action was chosen, above 0 and at most 1.
            For continuous actions it is a density, and may exceed 1.
        row_names: What to call each row in error messages; by default its position from 0.

    Raises:
        ValueError: On a missing value, unequal lengths, or a row that does not start where
            the one before it ended.

    Example:
        >>> pl.Batch(["A", "B"], ["go", "go"], [0, 1], ["B", None], terminated=[False, True])
        Batch(2 steps, 1 episodes, 0 of them truncated)
    """

    states: Array
    actions: Array
    rewards: Array
    next_states: Array
    terminated: Array
    truncated: Array
    propensities: Array | None

    def __init__(
        self,
        states: Any,
        actions: Any,
        rewards: Any,
        next_states: Any,
        terminated: Any,
        truncated: Any = None,
        propensities: Any = None,
        *,
        row_names: Any = None,
    ) -> None:
        columns = states, actions, rewards, next_states, terminated, truncated, propensities
        self._store(validated(row_names, **dict(zip(FIELDS, columns, strict=True))))

    def _store(self, columns: Sequence[Array]) -> None:
        for name, column in zip_longest(FIELDS, columns):
            if column is not None:
                column.flags.writeable = False
            self.__dict__[name] = column

    def _rows(self, rows: Array | slice) -> list[Array]:
        return [column[rows] for name in FIELDS if (column := getattr(self, name)) is not None]

    def __setattr__(self, name: str, value: Any) -> None:
        # Estimators cache their counts of a batch, so an edit would go unseen.
        raise AttributeError(f"A Batch is read-only. Use batch.replace({name}=...).")

    @classmethod
    def unchecked(cls, *columns: Array) -> "Batch":
        """Wrap columns that the library has just made itself, with no validation or copy.

        :meta private:
        """
        batch = cls.__new__(cls)
        batch._store(columns)
        return batch

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        columns: Columns | None = None,
        *,
        labels: Labels = (),
        one_step: bool = False,
    ) -> "Batch":
        """Read a table with columns state, action, reward, next_state and terminated.

        The columns truncated, propensity, episode and step are optional; with the last two, rows
        may come in any order. Header case, spaces and hyphens do not matter. A vector state is a
        column of lists, or numbered columns such as state_0, state_1.

        Args:
            frame: The log.
            columns: Your names for any of ours, such as ``{"state": ["x", "y"], "reward": "r"}``.
                For an optional column, None ignores it.
            labels: "state", "action" or both, if their text is names that look like numbers.
            one_step: Whether every row is a whole episode. It then needs only an action and a
                reward, and a state if there is more than one.
        """
        return cls(**read_frame(frame, columns, labels, one_step))

    @classmethod
    def from_csv(
        cls,
        path: Source,
        columns: Columns | None = None,
        *,
        labels: Labels = (),
        decimal: str | None = None,
        encoding: str = "utf-8-sig",
        one_step: bool = False,
    ) -> "Batch":
        """Read a file laid out as for `from_frame`. Errors name the line of the file.

        Commas, semicolons, tabs or bars may separate the cells. Blank rows, and title rows
        above the header, are passed over.

        Args:
            path: The file, which may be compressed (.gz, .bz2 or .xz), or an open file.
            columns: As for `from_frame`.
            labels: As for `from_frame`.
            decimal: "." or ",". Needed only where a number such as 1,250 could be read two ways.
            encoding: Needed only if the file is not UTF-8.
            one_step: As for `from_frame`.
        """
        read = read_csv(path, columns, labels, decimal, encoding, one_step)
        return cls.unchecked(*validated(**read, copy=False))

    @classmethod
    def from_minari(cls, dataset: Any) -> "Batch":
        """Read every episode of a Minari dataset, given as an object or by its local id."""
        return cls(**read_minari(dataset))

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return (
            f"Batch({len(self)} steps, {self.episodes} episodes, "
            f"{np.count_nonzero(self.truncated)} of them truncated)"
        )

    @property
    def discrete(self) -> bool:
        """Whether states are ids or labels, and so can be counted."""
        return is_discrete(self.states)

    @cached_property
    def ends(self) -> Array:
        """The index of each episode's last row."""
        return np.flatnonzero(self.terminated | self.truncated)

    @property
    def episodes(self) -> int:
        """The number of episodes."""
        return len(self.ends)

    @property
    def lengths(self) -> Array:
        """The number of steps in each episode."""
        return np.diff(self.ends, prepend=-1)

    @property
    def starts(self) -> Array:
        """The index of each episode's first row."""
        return self.ends + 1 - self.lengths

    @property
    def episode(self) -> Array:
        """For each row, the number of its episode, from 0."""
        return np.repeat(np.arange(self.episodes), self.lengths)

    @property
    def time(self) -> Array:
        """For each row, the number of its step within its episode, from 0."""
        return np.arange(len(self)) - np.repeat(self.starts, self.lengths)

    def first_steps(self, count: int) -> "Batch":
        """The first `count` rows. An episode cut in the middle becomes truncated."""
        check_count("count", count)
        if count > len(self):
            raise ValueError(f"The batch has only {len(self)} steps, not {count}.")
        columns, cut = self._rows(slice(count)), FIELDS.index("truncated")
        if not (self.terminated[count - 1] or self.truncated[count - 1]):
            columns[cut] = np.append(columns[cut][:-1], True)
        return self.unchecked(*columns)

    def first_episodes(self, count: int) -> "Batch":
        """The first `count` episodes."""
        check_count("count", count)
        if count > self.episodes:
            raise ValueError(f"The batch has only {self.episodes} episodes, not {count}.")
        return self.first_steps(int(self.ends[count - 1]) + 1)

    def select_episodes(self, episodes: Any) -> "Batch":
        """The episodes with these numbers, in the order given. Numbers may repeat."""
        try:
            lengths = np.atleast_1d(self.lengths[episodes])
        except IndexError as error:
            raise ValueError(f"Episodes are numbered 0 to {self.episodes - 1}: {error}") from error
        if not lengths.size:
            raise ValueError("Select at least one episode.")
        rows = np.arange(lengths.sum()) + np.repeat(
            self.ends[episodes] + 1 - np.cumsum(lengths), lengths
        )
        return self.unchecked(*self._rows(rows))

    def replace(self, **columns: Any) -> "Batch":
        """A copy with some columns changed, such as ``batch.replace(rewards=...)``."""
        return Batch(**{name: getattr(self, name) for name in FIELDS} | columns)

    def to_frame(self) -> pd.DataFrame:
        """The batch as a table that `from_frame` reads back. Vectors take one column per entry."""
        return write_frame(self.episode, self.time, [getattr(self, name) for name in FIELDS])


def check_batch(batch: Any) -> None:
    if not isinstance(batch, Batch):
        kind = type(batch).__name__
        raise ValueError(f"Expected a Batch, not a {kind}. For a table, use Batch.from_frame.")
