"""Grading a class."""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tools.build_assignments import SOURCES, build
from tools.grade import grades, mark_all

from .timing import Comparison

CLASS, BLANK, HANGING = 200, 20, 4


def grading() -> Iterator[Comparison]:
    """Most hand in the solution, some the blank notebook, and a few an endless loop as well."""
    for source in SOURCES:
        with tempfile.TemporaryDirectory() as name:
            build(source, Path(name))
            built, folder = Path(name, source.stem), Path(name, "class")
            folder.mkdir()
            for number in range(CLASS):
                kind = "student" if number < BLANK else "solution"
                notebook = json.loads((built / kind / f"{source.stem}.ipynb").read_bytes())
                if number % (CLASS // HANGING) == BLANK:
                    notebook["cells"].insert(0, {"cell_type": "code", "source": "while True: pass"})
                (folder / f"{number}.ipynb").write_text(json.dumps(notebook), encoding="utf-8")
            started = time.perf_counter()
            table = grades(mark_all(built, folder))
            elapsed = time.perf_counter() - started
            assert (table["percent"] == 100).sum() == CLASS - BLANK
            yield f"Grading {CLASS} submissions of `{source.stem}`", elapsed, "", None
