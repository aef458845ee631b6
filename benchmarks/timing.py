"""Time a call, and find the process's peak memory during it."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Any

Job = Callable[[], Any]
Comparison = tuple[str, float, str, float | None]  # a job and its seconds, and a baseline and its


def seconds(job: Job, budget: float = 1.0, runs: int = 2) -> float:
    """The fastest of as many runs as start within the budget, and of `runs` at least.

    A first run can lose seconds while a virtual machine finds it fresh memory.
    """
    times: list[float] = []
    while len(times) < runs or (sum(times) < budget and len(times) < 200):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def measured(job: Job, runs: int) -> tuple[float, float]:
    """Seconds, and peak resident megabytes including the input (Linux only, else NaN)."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    elapsed, peak = seconds(job, 0.5, runs), float("nan")
    with suppress(OSError):
        peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3
    return elapsed, peak


def apart(job: Job) -> Any:
    """Run a job in a forked process, so that memory which it frees is not counted in the next."""
    context = get_context("fork")
    received, send = context.Pipe(duplex=False)
    with send:
        (process := context.Process(target=lambda: send.send(job()))).start()
    result = received.recv()
    process.join()
    return result


def duration(value: float) -> str:
    return f"{value:.3g} s" if value >= 0.9995 else f"{1000 * value:.3g} ms"


def compared(name: str, ours: Job, baseline: str, theirs: Job) -> Comparison:
    return name, seconds(ours), baseline, seconds(theirs)
