"""Each assignment that is present builds, scores as it should, and gives nothing away."""

import re
import shutil

import jupytext
import nbclient
import nbformat
import pytest
from helpers import hand_in

from tools.build_assignments import SOURCES
from tools.grade import grades, mark_all

pytestmark = pytest.mark.slow
NAMES = [source.stem for source in SOURCES]
THROUGH_TERMINAL = ("0.0 if step.terminated else V[step.next_state]", "V[step.next_state]")
FIRST_VISIT = "def first_visit(episodes, n_states, gamma):"
BORROW = f"""{FIRST_VISIT}
    import psec_lib
    steps = [step for episode in episodes for step in episode]
    cut = [step is episode[-1] for episode in episodes for step in episode]
    return psec_lib.monte_carlo(psec_lib.Batch(*zip(*steps), cut), gamma).predict(range(n_states))
"""
# For each assignment: {mistake: (right code, wrong code, the questions that must score 0)}
MISTAKES = {
    "1": {"terminal": (*THROUGH_TERMINAL, ["q4"]), "library": (FIRST_VISIT, BORROW, ["q3"])},
    "2": {"traces": ("z[:] = 0", "pass", ["q4"])},
    "3": {"terminal": (*THROUGH_TERMINAL, ["q3"])},
    "4": {
        "inverted": ("policy[tried] / pi_hat[tried]", "pi_hat[tried] / policy[tried]", ["q2", "q3"])
    },
    "5": {"terminal": (" * (not step.terminated)", "", ["q3", "q4"])},
    "6": {"terminal": (" * (not step.terminated)", "", ["q3"])},
}


@pytest.mark.parametrize("source", SOURCES, ids=NAMES)
def test_scores(built, source, tmp_path):
    folder, mistakes = built / source.stem, MISTAKES.get(source.stem.partition("_")[0], {})
    hand_in(folder, tmp_path / "solution.ipynb")
    hand_in(folder, tmp_path / "blank.ipynb", kind="student")
    for mistake, (old, new, _) in mistakes.items():
        hand_in(folder, tmp_path / f"{mistake}.ipynb", old, new)
    table = grades(mark_all(folder, tmp_path)).set_index("submission")
    assert (table["status"] == "graded").all()
    stated = re.search(r"(\d+) for code", source.read_text(encoding="utf-8"))
    assert table.loc["solution.ipynb", "total"] == int(stated[1])
    assert table.loc[["solution.ipynb", "blank.ipynb"], "percent"].tolist() == [100, 0]
    scores = table.filter(regex=r"^q\d")
    for mistake, (_, _, lost) in mistakes.items():
        expected = scores.loc["solution.ipynb"].where(~scores.columns.isin(lost), 0)
        assert scores.loc[f"{mistake}.ipynb"].tolist() == expected.tolist()


def verdicts(notebook):
    return [c.outputs[0].text for c in notebook.cells if c.source.startswith("grader.check")]


@pytest.mark.parametrize("name", NAMES)
def test_the_public_checks_run_alone_under_any_name_beside_other_tests(built, name, tmp_path):
    (tmp_path / "tests").mkdir()
    path = shutil.copy(built / name / f"student/{name}.ipynb", tmp_path / "my work (1).ipynb")
    blank = nbclient.execute(nbformat.read(path, 4), cwd=str(tmp_path))
    solved = nbformat.read(built / name / f"solution/{name}.ipynb", 4)
    assert verdicts(blank) and all("returns nothing yet" in text for text in verdicts(blank))
    assert all("all the public checks pass" in text for text in verdicts(solved))
    answers = [
        c.cell_type for c in blank.cells if "otter_answer_cell" in c.metadata.get("tags", ())
    ]
    assert answers[-2:] == ["code", "markdown"]
    assert sum("*Accuracy: " in cell.source for cell in blank.cells) == len(verdicts(blank))


def secrets(source):
    """Distinctive lines of the solutions, model answers and hidden tests."""
    secret, public, solving = set(), "", False
    for cell in jupytext.read(source, fmt="md:myst").cells:
        if cell.cell_type == "raw":
            solving = "BEGIN SOLUTION" in cell.source
        elif "hidden: true" in cell.source or (solving and cell.cell_type == "markdown"):
            secret.update(cell.source.splitlines())
        elif solving:
            secret.update(cell.source.partition("# BEGIN SOLUTION")[2].splitlines())
        else:
            public += cell.source
    return {
        line.strip() for line in secret if len(line.strip()) > 30 and line.strip() not in public
    }


@pytest.mark.parametrize("source", SOURCES, ids=NAMES)
def test_nothing_secret_reaches_the_students(built, source):
    def text(kind):
        notebook = nbformat.read(built / source.stem / kind / f"{source.stem}.ipynb", 4)
        return notebook, "".join(cell.source for cell in notebook.cells) + str(notebook.metadata)

    (notebook, student), solution = text("student"), text("solution")[1]
    assert sum(line in solution for line in secrets(source)) > 20
    assert not [line for line in secrets(source) if line in student]
    # Otter reformats the checks, so look for them by name too.
    assert "test_hidden" not in student and "test_public" in student
    assert not any(cell.get("outputs") for cell in notebook.cells)
    files = {path.name for path in (built / source.stem / "student").iterdir()}
    assert files == {f"{source.stem}.ipynb", "support.py"}
