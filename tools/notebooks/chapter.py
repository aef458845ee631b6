"""One chapter as a notebook: its cells, and which of them start folded."""

import re
from collections.abc import Iterator

import jupytext
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from .book import Book
from .markdown import DIRECTIVE, options, plain

QUOTED = re.compile(r"\{eval\}`([^`]+)`")
FOLDED = {"jupyter": {"source_hidden": True}, "cellView": "form"}  # for JupyterLab, and for Colab
SOLUTION = "jp-MarkdownHeadingCollapsed"
SET_UP = """\
# Run this cell first. It installs what this chapter needs, if that is missing.
from importlib.util import find_spec

if not all(map(find_spec, {modules})):
    %pip install --quiet "psec-lib[{extras}] @ {source}"

from psec_lib.display.prose import watch_cells

watch_cells()"""
MODULES = {
    "plots": ["matplotlib", "ipywidgets"],
    "gym": ["gymnasium"],
    "mujoco": ["gymnasium", "mujoco"],
    "neural": ["torch"],
    "sepsis": ["icu_sepsis"],
}


def notebook(page: str, book: Book) -> NotebookNode:
    source, cells = jupytext.reads(book.text(page), fmt="md:myst"), []
    for cell in source.cells:
        if cell.cell_type == "code":
            folded = "hide-input" in cell.metadata.get("tags", ())
            cells.append(new_code_cell(cell.source.strip(), metadata=FOLDED if folded else {}))
        else:
            for block in _blocks(cell.source):
                cells += _cells(block, page, book)
    cells[0].source = f"# {book.title(page)}"
    if "kernelspec" in source.metadata:
        cells.insert(1, _set_up(["plots", *source.metadata.get("extras", ())], book))
    # Run All selects the last cell, which would unfold a solution if it were part of one.
    following = book.pages[(book.pages.index(page) + 1) % len(book.pages)]
    cells.append(new_markdown_cell(f"## Next\n\n{book.link(book.title(following), following)}"))

    cells = _joined(cells)
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    solutions = [cell.id for cell in cells if SOLUTION in cell.metadata]
    for cell in cells:
        cell.metadata.id = cell.id  # Colab's name for it
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"kernelspec": kernel, "colab": {"collapsed_sections": solutions}}
    return new_notebook(cells=cells, metadata=metadata)


def _set_up(extras: list[str], book: Book) -> NotebookNode:
    modules = ["psec_lib", *(module for extra in extras for module in MODULES[extra])]
    source = f"git+{book.repository}@{book.branch}" if book.repository else book.root.as_uri()
    code = SET_UP.format(modules=modules, extras=",".join(extras), source=source)
    return new_code_cell(code, metadata=FOLDED)


def _blocks(text: str) -> Iterator[str]:
    """Whole directives, and the paragraphs between them."""
    start = 0
    for found in [*DIRECTIVE.finditer(text), None]:
        between = text[start : found.start() if found else None]
        yield from filter(str.strip, re.split(r"\n\s*\n", between.strip("\n")))
        if found:
            yield found[0]
            start = found.end()


def _cells(block: str, page: str, book: Book) -> list[NotebookNode]:
    found = DIRECTIVE.fullmatch(block)
    if found and found["kind"] == "exercise":
        name = book.targets[options(found)["label"]].name
        heading = f"### {name}" + f" ({found['title']})" * bool(found["title"])
        question = _cells(found["body"].strip(), page, book)
        return [new_markdown_cell(heading), *question, new_code_cell(f"# Your work on {name}\n")]
    if found and found["kind"] == "solution-start":
        # JupyterLab folds everything under this heading, outputs too, as far as the next one.
        heading = f"#### Solution to {book.targets[found['title']].name}"
        return [new_markdown_cell(heading, metadata={SOLUTION: True})]
    if found and found["kind"] == "solution-end":
        return []
    text = plain(block, page, book)
    return [_quoting(text) if QUOTED.search(text) else new_markdown_cell(text)]


def _quoting(text: str) -> NotebookNode:
    """A paragraph with measured numbers is a folded cell, which shows its words until it is run."""
    pieces = [p if i % 2 else repr(p) for i, p in enumerate(QUOTED.split(text))]
    code = "# Run this cell to fill in the numbers of the paragraph below.\n"
    code += "from psec_lib.display.prose import prose\n\n"
    code += "prose(\n" + "".join(f"    {piece},\n" for piece in pieces) + ")"
    waiting = new_output("display_data", {"text/markdown": QUOTED.sub("**…**", text)})
    return new_code_cell(code, metadata=FOLDED, outputs=[waiting])


def _joined(cells: list[NotebookNode]) -> list[NotebookNode]:
    """Paragraphs in a row share a cell. A heading has its own, so that it can fold a section."""
    joined: list[NotebookNode] = []
    for cell in cells:
        pair = [*joined[-1:], cell]
        if joined and all(c.cell_type == "markdown" and c.source[0] != "#" for c in pair):
            joined[-1].source += f"\n\n{cell.source}"
        else:
            joined.append(cell)
    return joined
