"""What a notebook must know of the whole book: its numbers, its sources and its addresses.

Binder has no time to build the book, so this counts as Sphinx does. A browser test compares them.
"""

import codecs
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import latexcodec  # noqa: F401  (it registers the "ulatex" codec)
import yaml
from pybtex.database import parse_file

ROOT = Path(__file__).parents[2]
NUMBERED = re.compile(
    r"^:{3,}\{(?:prf:)?(?P<kind>[a-z]+)\}.*\n:label: (?P<label>\S+)|^\$\$ \((?P<equation>\S+)\)$",
    re.M,
)
# These are made by Sphinx, or are for instructors, so they exist only as pages.
PAGES_ONLY = ("chapters/api", "docs/teaching")


@dataclass(frozen=True)
class Target:
    page: str
    name: str  # such as "Lemma 7.1" or "(6.2)"
    anchor: str


@dataclass(frozen=True)
class Source:
    authors: str  # as a citation gives them
    year: str
    entry: str


class Book:
    def __init__(self, root: Path = ROOT) -> None:
        self.root = root
        settings, contents = (self._yaml(name) for name in ("_config.yml", "_toc.yml"))
        self.repository = settings["repository"]["url"].removesuffix("/").removesuffix(".git")
        self.branch = settings["repository"]["branch"]
        self.site = settings["html"]["baseurl"].removesuffix("/") or _pages_of(self.repository)
        parts = contents.get("parts", [])
        pages = [contents["root"], *(page["file"] for part in parts for page in part["chapters"])]
        self.pages = [page for page in pages if page not in PAGES_ONLY]
        numbered = [c["file"] for part in parts if part.get("numbered") for c in part["chapters"]]
        self.numbers = {page: number for number, page in enumerate(numbered, 1)}
        self.targets = {k: v for page in numbered for k, v in self._targets(page).items()}
        entries = parse_file(root / "chapters/references.bib").entries
        self.sources = {key: _source(entry) for key, entry in entries.items()}

    def _yaml(self, name: str) -> Any:
        return yaml.safe_load((self.root / name).read_text(encoding="utf-8"))

    def text(self, page: str) -> str:
        return (self.root / f"{page}.md").read_text(encoding="utf-8")

    def title(self, page: str) -> str:
        heading = re.findall(r"^# (.*)", self.text(page), re.M)[0]
        return f"{self.numbers[page]}. {heading}" if page in self.numbers else heading

    def file_name(self, page: str) -> str:
        """The chapter's number comes first, so that a file browser lists them in order."""
        number = self.numbers.get(page, 0 if page == self.pages[0] else None)
        return f"{'' if number is None else f'{number:02}_'}{Path(page).name}.ipynb"

    def link(self, text: str, page: str, anchor: str = "") -> str:
        """To the published book or, if that has no address yet, to the notebook beside this."""
        if self.site:
            return f"[{text}]({self.site}/{page}.html{'#' * bool(anchor)}{anchor})"
        return f"[{text}]({self.file_name(page)})" if page in self.pages else text

    def _targets(self, page: str) -> dict[str, Target]:
        counts, targets = Counter[str](), {}
        for found in NUMBERED.finditer(self.text(page)):
            kind, label = found["kind"] or "", found["label"] or found["equation"]
            counts[kind] += 1
            number = f"{self.numbers[page]}.{counts[kind]}"
            name = f"{kind.title()} {number}" if kind else f"({number})"
            targets[label] = Target(page, name, label if kind else f"equation-{label}")
        return targets


def _pages_of(repository: str) -> str:
    """Where GitHub Pages publishes a repository."""
    if not (found := re.fullmatch(r"https://github\.com/([^/]+)/([^/]+)", repository)):
        return ""
    host = f"{found[1].lower()}.github.io"
    return f"https://{host}" if found[2].lower() == host else f"https://{host}/{found[2]}"


def _source(entry: Any) -> Source:
    def plain(latex: str) -> str:
        return re.sub("[{}]", "", codecs.decode(latex, "ulatex"))  # type: ignore[call-overload]

    people = entry.persons["author"]
    names = [plain(" ".join(person.prelast_names + person.last_names)) for person in people]
    authors = f"{names[0]} *et al.*" if len(names) > 2 else " and ".join(names)
    fields = entry.fields
    where = [fields[key] for key in ("journal", "booktitle", "publisher") if key in fields]
    parts = [", ".join(names), *map(plain, [fields["title"], *where[:1]]), fields["year"]]
    return Source(authors, fields["year"], ". ".join(parts) + ".")
