"""Right work scores, a fault costs only its question, and every file is accounted for."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
import yaml
from helpers import hand_in

from tools import grade
from tools.build_assignments import ROOT, SOURCES

NAME = "4_psec"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(NAME not in [s.stem for s in SOURCES], reason=f"{NAME} has been removed"),
]
START, Q3, Q4 = "import numpy as np", "    ratios, size =", "def untried("
SOLVE = "V[seen] = np.linalg.solve(M[np.ix_(seen, seen)], b[seen])"
ITERATE = """w = np.zeros(size)
    while np.abs(change := 0.01 * (b - M @ w)).max() > {}:
        w += change
    V[seen] = w[seen]"""
RIGHT = {
    "__final__.ipynb": (),
    "=sum(A1).ipynb": (),
    "Zoë/work (1).ipynb.json": (),
    "moves.ipynb": (START, f"import os\nos.chdir('/')\n{START}"),
    "colab.ipynb": (START, f"from google.colab import drive\n!pip install x\n{START}"),
    "magic.ipynb": (Q4, f"%%time\n%matplotlib inline\n{Q4}"),
    "exits.ipynb": (START, f"{START}\ninput()\nraise SystemExit"),
    "reuses.ipynb": (
        Q4,
        f"psec = 3\ndef psec(x):\n    return x\n{Q4}",
    ),
    "later helper.ipynb": ("== 0), axis=1)", "== ZERO), axis=1)\nZERO = 0"),
    "second thoughts.ipynb": (Q4, f"def untried(e, p):\n    return 1\n{Q4}"),
    "iterates.ipynb": (SOLVE, ITERATE.format(1e-6)),
    "overwrites.ipynb": ("    return V", "    policy[:] = 0\n    episodes.clear()\n    return V"),
    "with otter.ipynb": (START, f"import otter\ngrader = otter.Notebook('4_psec.ipynb')\n{START}"),
}
# What is put at the start of question 3's function, and the status that it gets.
FAULTS = {
    "while True: print('x' * 99)": "graded, but q3 ran for over 3 s",
    "import os; os._exit(1)": "graded, but q3 crashed Python",
    "import ctypes; ctypes.string_at(0)": "graded, but q3 crashed Python",
    "print(episodes); raise KeyError(episodes)": "graded",
    "return np.zeros(6)": "graded",
}


@pytest.fixture(scope="module")
def course(built, tmp_path_factory):
    assignment, root = built / NAME, tmp_path_factory.mktemp("course")
    (folder := root / "in").mkdir()
    for name, change in RIGHT.items():
        hand_in(assignment, folder / name, *change, kernelspec={"name": "conda-base-py"})
    for number, fault in enumerate(FAULTS):
        hand_in(assignment, folder / f"fault{number}.ipynb", Q3, f"    {fault}\n{Q3}")
    hand_in(assignment, folder / "endless cell.ipynb", START, f"while True: pass\n{START}")
    hand_in(assignment, folder / "fatal cell.ipynb", Q4, f"import os\nos._exit(1)\n{Q4}")
    hand_in(assignment, folder / "syntax.ipynb", Q3, "    ratios size =")
    hand_in(assignment, folder / "sloppy.ipynb", SOLVE, ITERATE.format(1e-2))
    (folder / "other.ipynb").write_text('{"cells": [{"cell_type": "code", "source": "x = 1"}]}')
    (folder / "damaged.ipynb").write_text("{not json")
    (folder / "essay.pdf").write_bytes(b"%PDF\xff")
    (folder / ".DS_Store").write_text("")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grade, "BUILT", built)
        patch.setattr("tools.marking.marker.STEP_SECONDS", 3)
        grade.main(["4", str(folder), "--out", str(root / "marks.csv")])
    return SimpleNamespace(
        folder=folder,
        table=pd.read_csv(root / "marks.csv", index_col="submission"),
        read=lambda kind, name: (root / f"marks-{kind}/{name}.txt").read_text(encoding="utf-8"),
    )


@pytest.mark.parametrize("name", RIGHT)
def test_right_work_gets_full_marks(course, name):
    row = course.table.loc[name.replace("=", "./=")]
    assert (row["percent"], row["status"]) == (100, "graded")


@pytest.mark.parametrize(("number", "status"), list(enumerate(FAULTS.values())))
def test_a_fault_costs_only_its_question(course, number, status):
    row = course.table.loc[f"fault{number}.ipynb"]
    assert row[["q2", "q3", "q4", "status"]].tolist() == [15, 0, 10, status]


def test_a_fault_outside_the_functions_costs_nothing(course):
    rows = course.table.loc[["endless cell.ipynb", "fatal cell.ipynb"]]
    assert rows["percent"].tolist() == [100, 100]
    assert (
        rows["status"]
        .str.fullmatch(r"graded, but cell \d+ (ran for over 3 s|crashed Python)")
        .all()
    )


def test_every_file_has_a_row_and_a_cause(course):
    assert len(course.table) == sum(path.is_file() for path in course.folder.rglob("*"))
    causes = {
        "other.ipynb": "has none of this assignment's functions",
        "damaged.ipynb": "a damaged notebook",
        "essay.pdf": "not a notebook",
        ".DS_Store": "not a notebook",
        "syntax.ipynb": "graded, but q3 was not found",
    }
    assert course.table["status"][list(causes)].to_dict() == causes
    assert "SyntaxError" in course.read("logs", "syntax.ipynb")
    assert "not valid Python" in course.read("feedback", "syntax.ipynb")


def test_work_that_is_too_rough_for_the_hidden_checks_fails_the_public_one(course):
    assert course.table.loc["sloppy.ipynb", "q3"] == 0
    assert "fails the public check too" in course.read("feedback", "sloppy.ipynb")


def test_the_log_tells_all_and_the_feedback_gives_nothing_away(course):
    for name, secret in ("fault3.ipynb", "Step(state="), ("fault4.ipynb", "Expected"):
        assert secret in course.read("logs", name) and secret not in course.read("feedback", name)
    assert "q3: 0 of 25. Your function raised KeyError." in course.read("feedback", "fault3.ipynb")
    assert len(course.read("logs", "fault0.ipynb")) < 100_000


def test_no_student_process_outlives_the_grading(course):
    children = psutil.Process().children()
    assert not [p for child in children for p in child.children() if p.status() != "zombie"]


def test_a_greedy_or_ever_slow_notebook_is_stopped(built, tmp_path, monkeypatch):
    monkeypatch.setattr("tools.marking.marker.MEMORY_GB", 0.6)
    hand_in(
        built / NAME,
        tmp_path / "a",
        Q3,
        f"    a = np.ones(10**8)\n    while True: pass\n{Q3}",
    )
    hand_in(built / NAME, tmp_path / "b", Q4, "import time\n" + "time.sleep(2)\n" * 9 + Q4)
    table = grade.grades(grade.mark_all(built / NAME, tmp_path, timeout=12))
    assert table["total"].tolist() == [25, 40]
    assert "q3 used over 0.6 GB" in table["status"][0] and "limit of 12 s" in table["status"][1]


def test_the_command_refuses_what_is_unclear(built, tmp_path, monkeypatch, capsys):
    shutil.copytree(built / NAME, tmp_path / "built" / NAME)
    monkeypatch.setattr(grade, "BUILT", tmp_path / "built")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.csv").write_text("marks")
    for arguments, message in [
        (["4", ""], "SUBMISSIONS must name a folder"),
        (["1", "built"], f"Choose from: {NAME}."),
        ([NAME, "built", "--out", "old.csv"], "old.csv exists"),
    ]:
        with pytest.raises(SystemExit):
            grade.main(arguments)
        assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["built", "old.csv"]


def test_the_autograder_needs_only_its_own_files(built, tmp_path):
    archive, source = built / NAME / "autograder.zip", tmp_path / "source"
    shutil.unpack_archive(archive, source)
    needs = yaml.safe_load((source / "environment.yml").read_text())["dependencies"][-1]["pip"]
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    python = tmp_path / "env/bin/python"
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", *needs], check=True)
    hand_in(built / NAME, tmp_path / "submission/mine.ipynb", kernelspec={"name": "python3"})

    def total(*arguments, results):
        environment = {"PATH": f"{python.parent}:/usr/bin:/bin", "HOME": str(tmp_path)}
        subprocess.run([python, *arguments], cwd=tmp_path, env=environment, check=True)
        tests = json.loads((tmp_path / results).read_text())["tests"]
        return sum(test.get("score", 0) for test in tests)

    assert total(source / "run_otter.py", results="results/results.json") == 50
    by_otter = "-m", "otter", "run", "-a", archive, built / NAME / f"solution/{NAME}.ipynb"
    assert total(*by_otter, results="results.json") == 50


@pytest.mark.parametrize("kept", [[], [NAME]])
def test_sources_can_be_removed_or_renamed(built, tmp_path, kept):
    project = tmp_path / "project"
    ignored = shutil.ignore_patterns(".*", "_build", "dist", "runs", "[0-9]_*.md")
    shutil.copytree(ROOT, project, ignore=ignored)
    for name in kept:
        shutil.copy(ROOT / f"assignments/{name}.md", project / "assignments/week three.md")
    hand_in(built / NAME, tmp_path / "in/mine.ipynb")

    def run(*arguments):
        subprocess.run([sys.executable, "-m", *arguments], cwd=project, check=True)

    if kept:
        run("tools.build_assignments")
        run("tools.grade", "week three", tmp_path / "in")
        assert pd.read_csv(project / "grades.csv")["percent"].tolist() == [100]
    else:
        run("tools.build_assignments")
        run("pytest", "-qm", "slow", "tests/test_assignments.py", "tests/test_grading.py")
