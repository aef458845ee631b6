"""Values of a Gymnasium space as the rows of a batch, the same from an environment or a dataset."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..checks import Array

MAX_COUNTED = 1000  # more bytes than this are a picture, which never repeats and so is continuous


def as_rows(space: Any, values: Any) -> Array:
    """One row per value. The parts of a Dict or Tuple sit side by side, in the space's order."""
    if (parts := getattr(space, "spaces", None)) is not None:
        keys = list(parts) if isinstance(parts, Mapping) else range(len(parts))
        columns = [as_rows(parts[key], values[key]) for key in keys]
        # Beside a column of objects, numbers stay numbers.
        return np.column_stack(columns)
    if space.dtype is not None and space.dtype.kind == "U":
        return np.array(values, dtype=object)
    if space.shape is None:
        raise ValueError(f"Values from {space} have no fixed size. Wrap the environment.")
    picture = space.dtype == np.uint8 and math.prod(space.shape) > MAX_COUNTED
    rows = np.array(values, dtype=float if space.dtype.kind == "f" or picture else int, order="C")
    return rows.reshape(len(rows), -1) if space.shape else rows
