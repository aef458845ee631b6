"""Grade a folder of notebooks to a CSV file: python -m tools.grade ASSIGNMENT FOLDER

This runs the students' code as you, with no sandbox. See docs/teaching.md.
"""

import argparse
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from psec_lib.experiments.progress import progress_bar

from .marking.feedback import feedback, log
from .marking.marker import Marker, Marks

BUILT = Path(__file__).parents[1] / "dist" / "assignments"


def mark_all(built: Path, folder: Path, timeout: float = 300) -> dict[Path, Marks]:
    """The marks of every file under `folder`, by its path from there."""
    files = sorted(path for path in folder.rglob("*") if path.is_file() or not path.exists())
    if not files:
        raise ValueError(f"There are no files in {folder}.")
    with tempfile.TemporaryDirectory() as unpacked:
        shutil.unpack_archive(built / "autograder.zip", unpacked)
        marker = Marker(Path(unpacked), timeout)
        # This shows that a failure is not the machine's fault.
        for solution in built.glob("solution/*.ipynb"):
            marks = marker.mark(solution)
            if any(marks.result(question).faults for question in marks.questions):
                raise ValueError(f"Nothing was graded, as the solution fails:\n\n{log(marks)}")
        marked, workers = {}, min(os.cpu_count() or 1, 4)
        with ThreadPoolExecutor(workers) as pool, progress_bar("grading", len(files)) as bar:
            for path, marks in zip(files, pool.map(marker.mark, files), strict=True):
                marked[path.relative_to(folder)] = marks
                bar.update()
    return marked


def grades(marked: dict[Path, Marks]) -> pd.DataFrame:
    questions = next(iter(marked.values())).questions
    table = pd.DataFrame(
        [{q.name: marks.result(q).points for q in questions} for marks in marked.values()]
    )
    total, possible = table.sum(axis=1), sum(question.points for question in questions)
    table.insert(0, "submission", [_as_text(str(path)) for path in marked])
    return table.assign(
        total=total,
        possible=possible,
        percent=(100 * total / possible).round(1),
        status=[marks.status for marks in marked.values()],
    )


def _as_text(name: str) -> str:
    """A spreadsheet would run a file name such as =SUM(A1) as a formula."""
    return f"./{name}" if name.lstrip()[:1] in "=+-@" else name


def find(name: str, root: Path) -> Path:
    """The built assignment with this name, or with this number before its underscore."""
    built = sorted(path.parent for path in root.glob("*/autograder.zip"))
    if not built:
        raise ValueError("There is no autograder yet: run make assignments.")
    named = [path for path in built if path.name == name]
    found = named or [path for path in built if path.name.partition("_")[0] == name]
    if len(found) != 1:
        names = ", ".join(path.name for path in found or built)
        raise ValueError(f"{name!r} does not name one built assignment. Choose from: {names}.")
    return found[0]


def run(assignment: str, submissions: str, out: Path, timeout: float) -> str:
    built = find(assignment, BUILT)
    if not submissions or not Path(submissions).is_dir():
        raise ValueError(f"SUBMISSIONS must name a folder of notebooks, not {submissions!r}.")
    if not out.parent.is_dir():
        raise ValueError(f"There is no folder {out.parent} for the grades.")
    reports = {
        out.with_name(f"{out.stem}-feedback"): feedback,
        out.with_name(f"{out.stem}-logs"): log,
    }
    for path in out, *reports:
        if path.exists():
            raise ValueError(f"{path} exists and may hold your marks: move it, or set another OUT.")

    marked = mark_all(built, Path(submissions), timeout)
    grades(marked).to_csv(out, index=False, errors="backslashreplace")
    for folder, write in reports.items():
        for submission, marks in marked.items():
            path = folder / f"{submission}.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(write(marks), encoding="utf-8", errors="backslashreplace")
    failed = sum(marks.status != "graded" for marks in marked.values())
    return (
        f"Wrote {len(marked)} rows to {out}; {failed} have a status to look at. "
        f"Feedback and logs are in {' and '.join(map(str, reports))}."
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assignment", help="its number or its name")
    parser.add_argument("folder")
    parser.add_argument("--out", type=Path, default=Path("grades.csv"))
    parser.add_argument("--timeout", type=float, default=300, help="seconds each (default 300)")
    options = parser.parse_args(arguments)
    if not 0 < options.timeout < 1e6:
        parser.error("--timeout must be a positive number of seconds")
    try:
        print(run(options.assignment, options.folder, options.out, options.timeout))
    except ValueError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
