import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..browser import chromium
from ..notebooks.book import Book
from . import checks
from .server import ROOT, jupyterlab, prepare


def passes(name: str, check: Callable[[], str]) -> bool:
    print(f"{name:24}", end="", flush=True)
    try:
        print(check())
    except AssertionError:
        print(f"FAILED\n{traceback.format_exc(limit=-1)}")
        return False
    return True


def main(chosen: list[str]) -> bool:
    project, variables = prepare()
    book, results = Book(project), []
    with chromium() as browser:
        with jupyterlab("exec jupyter lab {}", project, variables) as server:
            steps = {"files": partial(checks.file_browser, browser, server, book)}
            for page in book.pages:
                if "kernelspec" in book.text(page):
                    steps[Path(page).name] = partial(checks.chapter, browser, server, book, page)
            steps["rerun"] = partial(checks.stale_numbers_and_progress, browser, server, book)
            steps["assignment"] = partial(checks.assignment, browser, server)
            results += [passes(name, steps[name]) for name in chosen or steps if name != "lab"]
        if "lab" in (chosen or ["lab"]):
            (project / ".venv").symlink_to(ROOT / ".venv")
            command = "make -o .venv/.installed lab LAB_OPTIONS='{}'"
            with jupyterlab(command, project, variables) as server:
                first = partial(checks.chapter, browser, server, book, book.pages[0])
                results.append(passes("make lab", first))
    return all(results)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
