"""Run independent trials: in parallel, with progress, and resumably."""

import os
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ..checks import check_count, require
from .checkpoints import Checkpoint, task_key
from .progress import progress_bar

Rows = list[dict[str, Any]]


def run_trials(
    trial: Callable[[Any], Rows],
    tasks: Sequence[Any],
    workers: int = 1,
    cluster: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    description: str | None = None,
) -> pd.DataFrame:
    """Call `trial(task)` for every task and stack the rows it returns, in the order of the tasks.

    A run of more than two seconds shows a progress bar. A trial must take its randomness from
    its task; the table is then the same for any number of workers.

    Args:
        trial: A function from a task to a list of rows (dictionaries).
        tasks: One entry per call. With a checkpoint, tasks and rows must be JSON values.
        workers: The number of local processes.
        cluster: The address of a Dask scheduler, to use instead of local processes.
        checkpoint: A file that records each finished task, so that a rerun skips it. Only one run
            at a time may use it.
        description: The progress bar's label.

    Returns:
        A table of all the rows.

    Example:
        >>> pl.run_trials(lambda n: [{"n": n, "square": n**2}], [2, 3])
           n  square
        0  2       4
        1  3       9
    """
    check_count("workers", workers)
    keys = [task_key(task) for task in tasks] if checkpoint else list(map(str, range(len(tasks))))
    with ExitStack() as stack:
        log = stack.enter_context(Checkpoint.held(Path(checkpoint))) if checkpoint else None
        finished = log.finished() if log else {}
        waiting = {key: task for key, task in zip(keys, tasks, strict=True) if key not in finished}
        results = (
            _locally(trial, waiting, workers) if cluster is None else _on(cluster, trial, waiting)
        )
        stack.enter_context(closing(results))  # so that an error or a signal stops the workers
        bar = stack.enter_context(progress_bar(description, len(tasks), len(tasks) - len(waiting)))
        for key, rows in results:
            finished[key] = rows
            bar.update()
            if log:
                log.add(key, rows)
    return pd.DataFrame([row for key in keys for row in finished[key]])


Results = Generator[tuple[str, Rows], None, None]


def _keyed(trial: Callable[[Any], Rows], key: str, task: Any) -> tuple[str, Rows]:
    return key, trial(task)


def _locally(trial: Callable[[Any], Rows], tasks: dict[str, Any], workers: int) -> Results:
    if workers == 1:
        yield from (_keyed(trial, *item) for item in tasks.items())
        return
    from joblib import Parallel, delayed

    parallel = Parallel(
        workers, return_as="generator_unordered", batch_size=1,
        initializer=_end_with_parent, initargs=(os.getpid(),),
    )  # fmt: skip
    yield from parallel(delayed(_keyed)(trial, *item) for item in tasks.items())


def _end_with_parent(parent: int) -> None:
    """A parent that is killed outright cannot stop its workers, so they watch for it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.getppid() == parent:
        threading.Thread(target=watch, daemon=True).start()


def _on(cluster: str, trial: Callable[[Any], Rows], tasks: dict[str, Any]) -> Results:
    distributed = require("distributed", "cluster")
    lost = distributed.comm.CommClosedError, distributed.client.FutureCancelledError
    try:
        client = distributed.Client(cluster)
    except OSError as error:
        raise ConnectionError(f"No Dask scheduler answers at {cluster}: {error}") from error
    try:
        with client:
            # A partial keeps Dask from looking inside the task for keys of its own.
            jobs = [partial(_keyed, trial, *item) for item in tasks.items()]
            for future in distributed.as_completed(
                [client.submit(job, pure=False) for job in jobs]
            ):
                yield future.result()
    except (*lost, distributed.KilledWorker) as error:
        raise ConnectionError(f"The cluster at {cluster} was lost: {error}") from error
