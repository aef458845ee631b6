"""Run a student's code and the checks, in a process that `marker` watches.

A question is checked as soon as its function exists, and again if anything that it uses changes.
It keeps its best result. The run stops when no later statement could improve one.
"""

import builtins
import importlib
import io
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from .program import Statement, names_behind, statements
from .questions import Question, Result, load_questions

PRINTED_LIMIT = 20_000  # characters
# Where a step is in the run, and the cell or question that it belongs to.
StepName = tuple[int, int, str]


@dataclass(frozen=True)
class Job:
    cells: dict[int, str]
    autograder: Path
    folder: Path
    timeout: float
    stopped: dict[StepName, str] = field(default_factory=dict)  # steps not to try again, and why


class Printed(io.TextIOBase):
    """Passes on the start of what the student prints, so that an endless loop fills no disk."""

    def __init__(self, report: Connection) -> None:
        self.report, self.room = report, PRINTED_LIMIT

    def write(self, text: str) -> int:
        if self.room > 0:
            self.report.send(("log", text[: self.room]))
            self.room -= len(text)
        return len(text)


def attempt(job: Job, report: Connection) -> None:
    os.setsid()
    signal.alarm(int(job.timeout) + 5)  # in case the watcher is killed
    os.chdir(job.folder)
    os.environ["IPYTHONDIR"] = str(job.folder / ".ipython")
    sys.path[:0] = [str(job.folder), str(job.autograder / "files")]
    for stream in 0, 1, 2:
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    sys.stdout = sys.stderr = Printed(report)
    Attempt(job, report).run()
    report.send(("finished", None))


class Attempt:
    def __init__(self, job: Job, report: Connection) -> None:
        self.job, self.report = job, report
        self.support = importlib.import_module("support")
        self.shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
        # A student's pip install is not for this machine.
        self.shell.system = lambda command: None  # type: ignore[method-assign]
        self.namespace = self.shell.user_ns
        self.checked_with: dict[str, dict[str, Any]] = {}

    def run(self) -> None:
        program, waiting = self._program(), load_questions(self.job.autograder)
        for place, statement in enumerate(program):
            wanted = names_behind({name for q in waiting for name in q.names}, self.namespace)
            if not waiting or not any(later.binds(wanted) for later in program[place:]):
                break
            step = place, 0, f"cell {statement.cell}"
            if fault := self._try(step, partial(exec, statement.code, self.namespace)):
                self.report.send(("cell", f"Cell {statement.cell} {fault}."))
            waiting = [question for question in waiting if not self._is_right(question, place)]

    def _program(self) -> list[Statement]:
        program = []
        for cell, source in self.job.cells.items():
            try:
                program += statements(cell, source, self.shell.transform_cell)
            except (SyntaxError, ValueError) as error:
                self.report.send(("log", f"Cell {cell}: {error!r}\n"))
                self.report.send(("cell", f"Cell {cell} is not valid Python."))
        return program

    def _is_right(self, question: Question, place: int) -> bool:
        if not all(callable(self.namespace.get(name)) for name in question.names):
            return False
        used = names_behind(question.names, self.namespace) & self.namespace.keys()
        before = self.checked_with.get(question.name, {})
        if all(name in before and before[name] is self.namespace[name] for name in used):
            return False
        self.checked_with[question.name] = {name: self.namespace[name] for name in used}
        result = self._check(question, place)
        self.report.send(("result", (question.name, result)))
        return not result.faults

    def _check(self, question: Question, place: int) -> Result:
        sys.modules["support"] = self.support  # and not the notebook's own copy

        def fault_in(index: int) -> str | None:
            check = question.checks[index]
            functions = [self.namespace[name] for name in check.names]
            return self._try((place, index + 1, question.name), partial(check.run, *functions))

        checks = dict(enumerate(question.checks))
        faults = {i: fault_in(i) for i, check in checks.items() if check.points or check.hidden}
        points = round(sum(checks[i].points for i in faults if not faults[i]), 6)
        found = tuple(dict.fromkeys(filter(None, faults.values())))
        if not found or set(found) & set(self.job.stopped.values()):
            return Result(points, found)
        with self.support.as_in_the_notebook():
            return Result(
                points, found, not any(fault_in(i) for i in checks if not checks[i].hidden)
            )

    def _try(self, step: StepName, work: Callable[[], Any]) -> str | None:
        """What went wrong, if anything, in words that give no hidden check away."""
        if step in self.job.stopped:
            return self.job.stopped[step]
        self.report.send(("step", step))
        try:
            work()
        except BaseException as error:  # the student's sys.exit() too
            with suppress(Exception):
                trace = "".join(traceback.format_exception(error))
                self.report.send(("log", f"\n--- {step[2]} ---\n{trace[-PRINTED_LIMIT:]}"))
            if step[1] and isinstance(error, self.support.Advice):
                return str(error)
            if step[1] and isinstance(error, AssertionError):
                return "gave a wrong answer"
            kind = next(k.__name__ for k in type(error).__mro__ if hasattr(builtins, k.__name__))
            return f"raised {kind}"
        return None
