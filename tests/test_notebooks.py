"""The notebooks that readers get. `make test-binder` tries them in JupyterLab."""

import re

import pytest

from tools.notebooks.__main__ import write_all
from tools.notebooks.book import Book
from tools.notebooks.chapter import notebook

BOOK = Book()


@pytest.mark.parametrize("page", BOOK.pages)
def test_no_markup_is_left_that_only_sphinx_reads(page):
    cells = notebook(page, BOOK).cells
    words = [cell.source for cell in cells if cell.cell_type == "markdown"]
    words += [out.data["text/markdown"] for cell in cells for out in cell.get("outputs", ())]
    assert not re.findall(r":::|\{[a-z:]+\}`|^:\w+:", "\n".join(words), re.M)
    folded = [cell for cell in cells if "jp-MarkdownHeadingCollapsed" in cell.metadata]
    assert len(folded) == BOOK.text(page).count("{solution-start}")


def test_a_chapter_installs_only_what_it_needs():
    assert '"psec-lib[plots,gym] @' in notebook("chapters/gridworld", BOOK).cells[1].source
    assert "neural" in notebook("chapters/learned_models", BOOK).cells[1].source


def test_writing_again_keeps_a_readers_changes_and_restores_what_was_deleted(tmp_path):
    book = Book()
    book.pages = ["chapters/td0", "chapters/psec"]
    assert write_all(book, tmp_path) == []
    changed, deleted = sorted(tmp_path.glob("*.ipynb"))
    changed.write_text("my work")
    deleted.unlink()
    assert write_all(book, tmp_path) == [changed.name]
    assert changed.read_text() == "my work" and deleted.exists()
