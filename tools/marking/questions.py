"""The questions of an unpacked autograder.zip, and how an answer to one fared."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from otter.test_files import ExceptionTestFile


@dataclass(frozen=True)
class Check:
    run: Callable[..., None]
    points: float
    hidden: bool

    @property
    def names(self) -> list[str]:
        """A check's parameters name the student's functions."""
        return list(inspect.signature(self.run).parameters)


@dataclass(frozen=True)
class Question:
    name: str
    checks: list[Check]

    @property
    def names(self) -> set[str]:
        return {name for check in self.checks for name in check.names}

    @property
    def points(self) -> float:
        return round(sum(check.points for check in self.checks), 6)


@dataclass(frozen=True)
class Result:
    """`faults` may be shown to the student: they hold no input or answer of a hidden check."""

    points: float = 0.0
    faults: tuple[str, ...] = ()
    public_passed: bool | None = None


def load_questions(autograder: Path) -> list[Question]:
    return [
        Question(
            file.name,
            [
                Check(case.body.test_func, float(case.points), case.hidden)
                for case in file.test_cases
            ],
        )
        for path in sorted(autograder.glob("tests/*.py"))
        for file in [ExceptionTestFile.from_file(str(path))]
    ]
