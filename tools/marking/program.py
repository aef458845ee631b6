"""A notebook as a list of statements, and the names that each statement and function uses."""

import ast
import dis
import inspect
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

# The public checks earn nothing, and one that never ends would only use up time.
PUBLIC_CHECK = re.compile(r"grader\.check")
# These only measure or hide what a cell does. Without them it can be split into statements.
WRAPPER = re.compile(r"\A\s*%%(time|timeit|capture|prun)\b.*")


def code_cells(path: Path) -> dict[int, str]:
    """The code, by the cell's place in the notebook. No metadata is read."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return {
            number: "".join(cell["source"])
            for number, cell in enumerate(cells, 1)
            if cell["cell_type"] == "code"
        }
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{type(error).__name__}: {error}") from error


@dataclass(frozen=True)
class Statement:
    cell: int
    code: CodeType

    def binds(self, names: set[str]) -> bool:
        return any(
            (step.opname in ("STORE_NAME", "STORE_GLOBAL") and step.argval in names)
            or step.argval == ("*",)
            for step in dis.get_instructions(self.code)
        )


def statements(cell: int, source: str, to_python: Callable[[str], str]) -> list[Statement]:
    """Each runs by itself, so that a missing folder or package does not cost the rest of a cell."""
    return [
        Statement(cell, compile(ast.Module([node], []), f"cell {cell}", "exec", dont_inherit=True))
        for node in ast.parse(to_python(WRAPPER.sub("", source)), f"cell {cell}").body
        if not PUBLIC_CHECK.match(ast.unparse(node))
    ]


def names_behind(names: set[str], namespace: dict[str, Any]) -> set[str]:
    """These names, and those that the notebook's functions and classes of these names use."""
    found, waiting = set(), set(names)
    while waiting:
        found.add(name := waiting.pop())
        value = namespace.get(name)
        for member in vars(value).values() if isinstance(value, type) else [value]:
            function = inspect.unwrap(member) if callable(member) else member
            if isinstance(function, FunctionType) and function.__globals__ is namespace:
                waiting |= set(_names_in(function.__code__)) - found
    return found


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
