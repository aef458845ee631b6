"""Build student notebooks, solutions and autograders: python -m tools.build_assignments"""

import ast
import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from itertools import pairwise
from pathlib import Path

import jupytext
import nbclient
import nbformat
import yaml
from nbformat import NotebookNode

from .grade import BUILT

ROOT = Path(__file__).parents[1]
SUPPORT = ROOT / "assignments/support.py"
SOURCES = [
    path
    for path in sorted(ROOT.glob("assignments/*.md"))
    if "# ASSIGNMENT CONFIG" in path.read_text(encoding="utf-8")
]
SET_UP = """\
# Run this cell first. It holds the helpers of support.py, and the public checks.
import sys
import types

support = sys.modules["support"] = types.ModuleType("support")
exec(r'''{support}''', vars(support))
grader = support.Grader(globals())
"""
GRADESCOPE = '''\
"""Gradescope starts here. The marks are those that `make grade` gives."""

import os
from pathlib import Path

from marking.feedback import for_gradescope

if __name__ == "__main__":
    source = Path(__file__).resolve().parent
    os.environ["PYTHONPATH"] = os.pathsep.join([str(source), str(source / "files")])
    for_gradescope(source.parent)
'''


def build(source: Path, output: Path) -> None:
    """Write student/, solution/ and autograder.zip under `output` / the assignment's name."""
    name = f"{source.stem}.ipynb"
    with tempfile.TemporaryDirectory() as folder:
        work, target = Path(folder), Path(folder, "finished")
        notebook = jupytext.read(source, fmt="md:myst")
        del notebook.metadata["jupytext"]
        nbformat.write(notebook, work / name)
        shutil.copy(SUPPORT, work)
        command = [sys.executable, "-m", "otter", "assign", name, "built"]
        result = subprocess.run(command, cwd=work, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"otter could not build {source.name}:\n{result.stderr}")

        student, solution = (
            nbformat.read(work / "built" / kind / name, 4) for kind in ("student", "autograder")
        )
        set_up = _set_up(student)
        for kind, notebook in ("student", student), ("solution", solution):
            _stand_alone(notebook, set_up)
            if kind == "solution":
                nbclient.execute(notebook, cwd=folder)
            (target / kind).mkdir(parents=True)
            nbformat.write(notebook, target / kind / name)
            shutil.copy(SUPPORT, target / kind)
        _complete(next(work.glob("built/autograder/*.zip")), work / "zip")
        shutil.make_archive(str(target / "autograder"), "zip", work / "zip")
        shutil.copytree(target, output / source.stem, dirs_exist_ok=True)


def _set_up(student: NotebookNode) -> str:
    """The first cell. Otter's own needs the notebook's name, and takes any `tests` folder."""
    parts = [SET_UP.format(support=SUPPORT.read_text(encoding="utf-8"))]
    for question, file in student.metadata.otter.tests.items():
        for node in ast.parse(file).body:
            if isinstance(node, ast.FunctionDef):
                node.decorator_list = []
                parts.append(f"@grader.public({question!r})\n{ast.unparse(node)}\n")
    return "\n\n".join(parts)


def _stand_alone(notebook: NotebookNode, set_up: str) -> None:
    del notebook.metadata["otter"]
    start, title, *cells = notebook.cells
    start.source, start.metadata.jupyter = set_up, {"source_hidden": True}
    # Otter asks for the explanation before the experiment that it explains.
    for place, pair in enumerate(list(pairwise(cells))):
        answers = [
            cell.cell_type for cell in pair if "otter_answer_cell" in cell.metadata.get("tags", ())
        ]
        if answers == ["markdown", "code"]:
            cells[place : place + 2] = pair[::-1]
    notebook.cells = [title, start, *cells]


def _complete(archive: Path, folder: Path) -> None:
    """Unpack otter's autograder, and add the library, its needs and our marker."""
    shutil.unpack_archive(archive, folder)
    ignored = shutil.ignore_patterns("__pycache__", "*.partial*")
    for source, target in [
        ("psec_lib", "files/psec_lib"),
        ("results", "files/psec_lib/results"),
        ("tools/marking", "marking"),
    ]:
        shutil.copytree(ROOT / source, folder / target, ignore=ignored)
    (folder / "run_otter.py").write_text(GRADESCOPE, encoding="utf-8")
    for script in "run_autograder", "setup.sh":
        (folder / script).chmod(0o755)

    settings = json.loads((folder / "otter_config.json").read_text(encoding="utf-8"))
    settings.pop("assignment_name", None)  # or otter refuses a notebook that lacks its metadata
    (folder / "otter_config.json").write_text(json.dumps(settings), encoding="utf-8")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    needs = [*project["dependencies"], *extras["plots"], *extras["gym"], "ipykernel", "psutil"]
    needs.append(f"otter-grader[grading,plugins]=={metadata.version('otter-grader')}")
    (folder / "requirements.txt").write_text("\n".join(needs) + "\n", encoding="utf-8")
    environment = yaml.safe_load((folder / "environment.yml").read_text(encoding="utf-8"))
    python = "python={}.{}".format(*sys.version_info)
    environment["dependencies"] = [python, "pip", {"pip": needs}]
    (folder / "environment.yml").write_text(yaml.safe_dump(environment), encoding="utf-8")


def build_all(output: Path) -> None:
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(build, SOURCES, [output] * len(SOURCES)))


if __name__ == "__main__":
    build_all(BUILT)
    print(f"Wrote {len(SOURCES)} assignments to {BUILT.relative_to(ROOT)}")
