"""What a student, an instructor and Gradescope are told about some marks."""

import json
from pathlib import Path

from .marker import Marker, Marks
from .questions import Question

ADVICE = {
    False: " It fails the public check too: run grader.check for a hint.",
    True: " It passes the public check, so look for a case in the question that it does not cover.",
    None: "",
}


def comment(marks: Marks, question: Question) -> str:
    result = marks.result(question)
    if not result.faults:
        return "Right."
    return f"Your function {', and '.join(result.faults)}.{ADVICE[result.public_passed]}"


def feedback(marks: Marks) -> str:
    """For the student. It quotes no hidden check, and nothing that their code printed."""
    total = sum(marks.result(question).points for question in marks.questions)
    possible = sum(question.points for question in marks.questions)
    lines = [f"Code: {total:g} of {possible:g} points", f"Status: {marks.status}", ""]
    if marks.results or marks.status.startswith("graded"):
        lines += [
            f"{q.name}: {marks.result(q).points:g} of {q.points:g}. {comment(marks, q)}"
            for q in marks.questions
        ]
    if marks.cell_faults:
        lines += ["", "Counting all the cells from the top:", *marks.cell_faults]
    return "\n".join(lines) + "\n"


def log(marks: Marks) -> str:
    """For the instructor: tracebacks, the hidden checks' messages, and what the code printed."""
    return feedback(marks) + "\n" + "".join(marks.log)


def for_gradescope(root: Path) -> None:
    """Mark the notebook in `root`/submission, and write `root`/results/results.json."""
    marker = Marker(root / "source")
    files = sorted(path for path in (root / "submission").rglob("*") if path.is_file())
    attempts = [marker.mark(path) for path in files] or [Marks(marker.questions, "no file")]
    marks = max(attempts, key=lambda m: (sum(r.points for r in m.results.values()), len(m.results)))
    tests = [
        {"name": q.name, "score": marks.result(q).points, "max_score": q.points}
        | {"output": comment(marks, q), "visibility": "after_published"}
        for q in marks.questions
    ]
    results = {"output": f"Status: {marks.status}", "stdout_visibility": "hidden", "tests": tests}
    (root / "results").mkdir(exist_ok=True)
    (root / "results/results.json").write_text(json.dumps(results), encoding="utf-8")
    print(log(marks))
