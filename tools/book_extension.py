"""The Sphinx extension that fits Jupyter Book to this book."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any

import nbformat
from docutils import nodes
from sphinx.addnodes import pending_xref

import psec_lib
from tools.notebooks.book import Book
from tools.notebooks.chapter import notebook

ROOT = Path(__file__).parents[1]


def fingerprint() -> str:
    """A hash of everything besides its own text that a chapter's output depends on."""
    digest = hashlib.sha256()
    for folder in ("psec_lib", "results"):
        for path in sorted((ROOT / folder).rglob("*")):
            if path.suffix in (".py", ".npz", ".csv"):
                digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()


def rerun_after_library_edits(app: Any, env: Any, *changes: set[str]) -> list[str]:
    before, env.library_fingerprint = getattr(env, "library_fingerprint", None), fingerprint()
    return [] if before == env.library_fingerprint else list(env.found_docs)


def set_buttons(app: Any, config: Any) -> None:
    options = config.html_theme_options
    options["use_repository_button"] = bool(options.get("repository_url"))
    if not options.get("repository_url"):
        options["launch_buttons"] = {}


def finish_page(app: Any, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    # Thebe is not used, and its script throws an error when it is declared twice.
    for kind in ("script_files", "css_files"):
        context[kind][:] = [
            asset
            for asset in context[kind]
            if "thebe" not in f"{asset.filename}{asset.attributes.get('body', '')}".lower()
        ]


def unlink_solution_titles(
    app: Any, page: str, template: str, context: dict[str, Any], tree: Any
) -> None:
    """A solution's title folds it, so it cannot also be a link to the exercise just above."""
    if "body" in context:
        context["body"] = re.sub(r"(>Solution to)<a [^>]*>(.*?)</a>", r"\1\2", context["body"])


def link_library_names(app: Any, tree: Any) -> None:
    """In prose, `pl.name` links to the API page. The source stays plain, for JupyterLab."""
    for code in list(tree.findall(nodes.literal)):
        found = re.match(r"pl\.(\w+)", code.astext())
        if found and found[1] in psec_lib.__all__ and not isinstance(code.parent, nodes.reference):
            target = f"psec_lib.{found[1]}"
            link = pending_xref(refdomain="py", reftype="obj", reftarget=target, refwarn=True)
            code.replace_self(link)
            link += code


def offer_notebook(app: Any, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    if "kernelspec" in app.env.metadata.get(page, {}):
        context["ipynb_source"] = f"{page}.ipynb"


def launch_notebook(app: Any, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    """The theme's Binder button opens the page's source, and Binder has its notebook instead."""
    for group in context.get("header_buttons", ()):
        for button in group.get("buttons", ()):
            if "urlpath=lab/tree/" in button.get("url", ""):
                button["url"] = button["url"].replace(f"{page}.md", app.book.file_name(page))


def write_notebooks(app: Any, error: Exception | None) -> None:
    for page, metadata in app.env.metadata.items():
        if "kernelspec" in metadata and not error:
            nbformat.write(notebook(page, app.book), Path(app.outdir, "_sources", f"{page}.ipynb"))


def setup(app: Any) -> dict[str, bool]:
    # The kernels inherit these: precompute slider frames, and keep progress bars off the page.
    os.environ |= {"PSEC_STATIC_FIGURES": "1", "TQDM_DISABLE": "1"}
    app.book = Book(Path(app.srcdir))
    app.connect("config-inited", set_buttons)
    app.connect("env-get-outdated", rerun_after_library_edits)
    app.connect("html-page-context", offer_notebook, priority=100)
    app.connect("doctree-read", link_library_names)
    app.connect("html-page-context", unlink_solution_titles)
    app.connect("html-page-context", finish_page, priority=900)
    app.connect("html-page-context", launch_notebook, priority=900)
    app.connect("build-finished", write_notebooks)
    return {"parallel_read_safe": True}
