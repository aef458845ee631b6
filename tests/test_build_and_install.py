"""The build's guarantees, on a one-chapter copy, and the package outside its checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
HEADER = (ROOT / "chapters/td0.md").read_text().partition("\n# ")[0]
CHAPTER = HEADER + "\n# Page\n\n```{code-cell} ipython3\nimport psec_lib\npsec_lib.ANSWER\n```\n"


def copy_of_the_project(folder):
    ignored = shutil.ignore_patterns(".*", "_build", "dist", "runs", "__pycache__")
    return Path(shutil.copytree(ROOT, folder / "project", ignore=ignored))


def test_the_build(tmp_path):
    project = copy_of_the_project(tmp_path)
    (project / ".venv").symlink_to(sys.prefix)
    (project / "_toc.yml").write_text("format: jb-book\nroot: chapters/page\n")
    chapter, library = project / "chapters/page.md", project / "psec_lib/__init__.py"
    chapter.write_text(CHAPTER)

    def build():
        command = ["make", "-o", ".venv/.installed", "book"]
        if subprocess.run(
            command, cwd=project, env=os.environ | {"PYTHONPATH": project}
        ).returncode:
            return None
        return (project / "_build/html/chapters/page.html").read_text()

    assert build() is None and build() is None  # the cell fails, on a rerun too
    original = library.read_text()
    for answer in 111222, 333444:
        library.write_text(f"{original}\nANSWER = {answer}\n")
        assert str(answer) in (html := build())
    assert "mybinder" not in html and "executablebooks" not in html

    settings = project / "_config.yml"
    settings.write_text(
        settings.read_text().replace('url: ""', "url: https://github.com/owner/name")
    )
    assert "v2/gh/owner/name/main?urlpath=lab/tree/00_page.ipynb" in build()
    assert (
        "git+https://github.com/owner/name"
        in (project / "_build/html/_sources/chapters/page.ipynb").read_text()
    )

    chapter.write_text(CHAPTER + "\n{ref}`nowhere`\n")
    assert build() is None and build() is None  # so does a warning


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_installed_package_runs_the_readme(tmp_path, route):
    project, python = copy_of_the_project(tmp_path), tmp_path / "env/bin/python"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    if route == "wheel":
        subprocess.run(
            [python, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, project], check=True
        )
        source = next(tmp_path.glob("*.whl"))
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        for command in ["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Copy"]:
            subprocess.run(["git", *command], cwd=project, check=True)
        source = f"git+{project.as_uri()}"
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", source], check=True)
    shutil.rmtree(project)

    def run(code):
        return subprocess.run(
            [python, "-I", "-c", code], cwd=tmp_path, capture_output=True, text=True
        )

    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert run(example).stdout.splitlines() == re.findall(r"print\(.*# (.*)", example) != []
    assert 'pip install ".[neural]"' in run("import psec_lib; psec_lib.MLP()").stderr
    assert "No module named 'mujoco'" in run("import mujoco").stderr
    shipped = "import psec_lib as pl; pl.trained_policy('pendulum'); pl.recorded('ground-truth')"
    assert run(shipped).returncode == 0
