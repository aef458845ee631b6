"""Paragraphs that quote computed numbers, in the chapters' notebooks."""

from functools import cache
from typing import Any

from IPython import get_ipython
from IPython.display import Markdown, display

STALE = "\n\n*⚠ A cell above has run since. Run this one again to update its numbers.*"


class _Watcher:
    """A cell counts as above a paragraph if it first ran before the paragraph first did."""

    def __init__(self) -> None:
        self.order: dict[str, int] = {}
        self.running = 0
        self.paragraphs: dict[int, tuple[Any, str]] = {}
        self.quoting: set[int] = set()
        get_ipython().events.register("pre_run_cell", self.before)

    def before(self, cell: Any) -> None:
        self.running = self.order.setdefault(cell.cell_id or cell.raw_cell, len(self.order))
        if self.running not in self.quoting:
            for place in [place for place in self.paragraphs if place > self.running]:
                output, text = self.paragraphs.pop(place)
                output.update(Markdown(text + STALE))


_watcher = cache(_Watcher)


def watch_cells() -> None:
    """From now on, mark a paragraph whenever a cell above it runs again."""
    _watcher()


def prose(*pieces: Any) -> None:
    """Show words and numbers as one paragraph of Markdown."""
    watcher, text = _watcher(), "".join(map(str, pieces))
    watcher.quoting.add(watcher.running)
    watcher.paragraphs[watcher.running] = display(Markdown(text), display_id=True), text
