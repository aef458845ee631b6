"""One progress bar for any long run, in a terminal or a notebook."""

import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from html import escape
from typing import Any

from tqdm import tqdm

DELAY = 2.0  # seconds, so that a short run shows nothing
_under_way = ContextVar("under_way", default=False)


class NotebookBar(tqdm):
    """Draws in one output, and empties it at the end. Jupyter keeps whatever goes to stderr."""

    output: Any = None

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        from IPython.display import display

        shown = {"text/html": f"<pre>{escape(str(self))}</pre>"} if msg is None else {}
        if self.output is None:
            self.output = display(shown, raw=True, display_id=True)
        else:
            self.output.update(shown, raw=True)
        return False  # so that tqdm writes nothing after it


@contextmanager
def progress_bar(description: str | None, total: int, initial: int = 0) -> Iterator[tqdm]:
    """A bar to update, which is silent inside another and in a worker process."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    kind = NotebookBar if hasattr(shell, "kernel") else tqdm
    # Otherwise `disable` is left to tqdm, which reads TQDM_DISABLE.
    silent = {"disable": True} if _under_way.get() or multiprocessing.parent_process() else {}
    before = _under_way.set(True)
    try:
        with kind(None, description, total, False, initial=initial, delay=DELAY, **silent) as bar:
            yield bar
    finally:
        _under_way.reset(before)
