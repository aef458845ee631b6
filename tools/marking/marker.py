"""Mark a notebook, so that a step which hangs or crashes costs nothing but itself."""

import multiprocessing
import os
import re
import signal
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from .attempt import Job, StepName, attempt
from .program import code_cells
from .questions import Question, Result, load_questions

STEP_SECONDS, MEMORY_GB = 20.0, 2
# Each attempt is forked from a process that has imported these, which saves it two seconds.
PRELOADED = [attempt.__module__, "psec_lib", "matplotlib.pyplot", "scipy.stats"]
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(PRELOADED)


@dataclass
class Marks:
    questions: list[Question]
    status: str = "graded"
    results: dict[str, Result] = field(default_factory=dict)
    cell_faults: dict[str, None] = field(default_factory=dict)
    log: list[str] = field(default_factory=list)

    def result(self, question: Question) -> Result:
        missing = f"was not found: no cell defines {' and '.join(sorted(question.names))}"
        return self.results.get(question.name, Result(faults=(missing,)))

    def keep(self, name: str, result: Result) -> None:
        if result.points >= self.results.get(name, result).points:
            self.results[name] = result


class Marker:
    """Marks notebooks against an unpacked autograder.zip. Threads may share it."""

    def __init__(self, autograder: Path, timeout: float = 300) -> None:
        self.autograder, self.timeout = autograder.resolve(), timeout
        self.step_seconds = min(STEP_SECONDS, timeout / 4)
        self.questions = load_questions(autograder)
        os.environ |= {"MPLBACKEND": "agg", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

    def mark(self, path: Path) -> Marks:
        marks = Marks(self.questions)
        try:
            cells = code_cells(path)
        except OSError as error:
            return replace(marks, status=f"could not be opened: {error.strerror}", log=[str(error)])
        except ValueError as error:
            kind = "a damaged notebook" if path.suffix.lower() == ".ipynb" else "not a notebook"
            return replace(marks, status=kind, log=[str(error)])
        words = set(re.findall(r"\w+", "\n".join(cells.values())))
        if not any(question.names & words for question in self.questions):
            return replace(marks, status="has none of this assignment's functions")

        deadline, stopped = time.monotonic() + self.timeout, dict[StepName, str]()
        while stop := self._attempt(cells, stopped, marks, deadline):
            step, cause = stop
            marks.log.append(f"\n--- {step[2]} {cause} ---\n")
            if step in stopped or time.monotonic() > deadline:
                marks.status = f"stopped early: {step[2]} {cause}"
                return marks
            stopped[step] = cause
        causes = [f"{step[2]} {cause}" for step, cause in stopped.items()]
        causes += [f"{q.name} was not found" for q in self.questions if q.name not in marks.results]
        if causes:
            marks.status = "graded, but " + "; ".join(dict.fromkeys(causes))
        return marks

    def _attempt(
        self, cells: dict[int, str], stopped: dict[StepName, str], marks: Marks, deadline: float
    ) -> tuple[StepName, str] | None:
        """Run from the top without the stopped steps. Return the next that has to be stopped."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            job = Job(cells, self.autograder, Path(folder), self.timeout, stopped)
            reports, report = PROCESSES.Pipe(duplex=False)
            process = PROCESSES.Process(target=attempt, args=(job, report))
            with report:
                process.start()
            assert process.pid
            try:
                with reports:
                    return self._watch(process.pid, reports, marks, deadline)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
                process.join()

    def _watch(
        self, pid: int, reports: Connection, marks: Marks, deadline: float
    ) -> tuple[StepName, str] | None:
        step, limit = (-1, 0, "the notebook"), deadline
        while (now := time.monotonic()) < min(limit, deadline):
            try:
                if (
                    psutil.pid_exists(pid)
                    and psutil.Process(pid).memory_info().rss > MEMORY_GB * 1e9
                ):
                    return step, f"used over {MEMORY_GB} GB"
                if not reports.poll(0.1):
                    continue
                kind, content = reports.recv()
            except psutil.NoSuchProcess:
                continue
            except (EOFError, OSError):
                return step, "crashed Python"
            match kind:
                case "step":
                    step, limit = content, time.monotonic() + self.step_seconds
                case "result":
                    marks.keep(*content)
                case "cell":
                    marks.cell_faults[content] = None
                case "log":
                    marks.log.append(content)
                case "finished":
                    return None
        if now >= deadline:
            return step, f"was running at the limit of {self.timeout:g} s"
        return step, f"ran for over {self.step_seconds:g} s"
