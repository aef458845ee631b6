"""Build the environment as repo2docker does, and start JupyterLab in it."""

import hashlib
import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
WORK = ROOT / "_build" / "binder"
# What repo2docker installs before it reads environment.yml, less its offline download buttons.
BASE = [
    "python=3.11", "nodejs=20", "pip", "ipywidgets=8", "jupyter-resource-usage=1",
    "jupyter_server=2", "jupyterhub-singleuser=5", "jupyterlab=4", "notebook=7",
]  # fmt: skip


def prepare() -> tuple[Path, dict[str, str]]:
    """A copy of the project with postBuild run in it, and the variables that activate it."""
    recipe = ROOT / "environment.yml"
    prefix = WORK / hashlib.sha256(recipe.read_bytes() + str(BASE).encode()).hexdigest()[:12]
    if not (prefix / "ready").exists():
        for step in ["create", "-c", "conda-forge", *BASE], ["env", "update", "--file", recipe]:
            subprocess.run(["micromamba", *step, "-yq", "-p", prefix], check=True)
        (prefix / "ready").touch()
    project = WORK / "project"
    shutil.rmtree(project, ignore_errors=True)
    untracked = [".*", "_build", "dist", "runs"]
    shutil.copytree(ROOT, project, ignore=shutil.ignore_patterns(*untracked))
    shutil.rmtree(project / "notebooks", ignore_errors=True)
    variables = os.environ | {"PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["./postBuild"], cwd=project, env=variables, check=True)
    # On Binder the project is the home folder, so a student has none of your settings.
    return project, variables | {"HOME": str(project)}


@dataclass(frozen=True)
class Server:
    address: str
    token: str
    process: psutil.Popen

    def url(self, path: str) -> str:
        return f"{self.address}/{path}{'&' if '?' in path else '?'}token={self.token}"

    def memory_mb(self) -> float:
        with suppress(psutil.NoSuchProcess):
            processes = [self.process, *self.process.children(recursive=True)]
            return sum(process.memory_info().rss for process in processes) / 1e6
        return 0.0


@contextmanager
def jupyterlab(command: str, project: Path, variables: dict[str, str]) -> Iterator[Server]:
    """A server on loopback, held to one core as on Binder. `{}` in the command is its options."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    token = secrets.token_hex()
    # The checks drive the app from outside. The read-only manager keeps it from asking PyPI.
    options = f"--no-browser --allow-root --expose-app-in-browser --ip=127.0.0.1 --port={port}"
    options += " --LabApp.extension_manager=readonly"
    with (WORK / "server.log").open("w", encoding="utf-8") as log:
        process = psutil.Popen(
            ["sh", "-c", command.format(options)],
            cwd=project, env=variables | {"JUPYTER_TOKEN": token}, stdout=log, stderr=log,
        )  # fmt: skip
        try:
            if hasattr(process, "cpu_affinity"):
                process.cpu_affinity(process.cpu_affinity()[:1])
            for _ in range(600):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield Server(f"http://127.0.0.1:{port}", token, process)
        finally:
            everything = [process, *process.children(recursive=True)]
            for member in everything:
                with suppress(psutil.NoSuchProcess):
                    member.terminate()
            psutil.wait_procs(everything, 30)
