"""Write the chapters to notebooks/: python -m tools.notebooks"""

import hashlib
import json
from pathlib import Path

import nbformat

from .book import ROOT, Book
from .chapter import notebook


def write_all(book: Book, folder: Path) -> list[str]:
    """Bring the notebooks up to date, except those that a reader has changed, which it names."""
    folder.mkdir(exist_ok=True)
    record, kept = folder / ".written.json", []
    written = json.loads(record.read_bytes()) if record.exists() else {}
    for page in book.pages:
        path = folder / book.file_name(page)
        if path.exists() and _digest(path) != written.get(path.name):
            kept.append(path.name)
        else:
            nbformat.write(notebook(page, book), path)
            written[path.name] = _digest(path)
            record.write_text(json.dumps(written), encoding="utf-8")
    return kept


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


if __name__ == "__main__":
    for name in write_all(Book(), ROOT / "notebooks"):
        print(f"Kept your notebooks/{name}. Delete or rename it to get a fresh copy.")
