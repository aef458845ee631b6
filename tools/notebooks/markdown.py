"""The book's MyST, rewritten as the Markdown that any notebook can show."""

import posixpath
import re
from html import escape

import psec_lib

from .book import Book

DIRECTIVE = re.compile(
    r"^(?P<fence>:{3,})\{(?P<kind>[a-z:-]+)\} ?(?P<title>.*)\n(?P<options>(?::\w+: .*\n)*)"
    r"(?P<body>(?s:.*?))^(?P=fence)$",
    re.M,
)
BOX_COLOURS = {"tip": "success", "warning": "warning"}


def options(directive: re.Match[str]) -> dict[str, str]:
    return dict(re.findall(r":(\w+): (.*)", directive["options"]))


def plain(text: str, page: str, book: Book) -> str:
    """Everything but the `eval` role, which needs a kernel."""

    def reference(found: re.Match[str]) -> str:
        target = book.targets[found[1]]
        return book.link(target.name, target.page, target.anchor)

    def page_link(found: re.Match[str]) -> str:
        path = posixpath.join(posixpath.dirname(page), found[2]) if found[2] else page
        return book.link(found[1], posixpath.normpath(path), found[3] or "")

    def library_name(found: re.Match[str]) -> str:
        listed = found[1] in psec_lib.__all__
        return book.link(found[0], "chapters/api", f"psec_lib.{found[1]}") if listed else found[0]

    def equation(found: re.Match[str]) -> str:
        return f"\\tag{{{book.targets[found[1]].name.strip('()')}}}\n$$"

    text = re.sub(r"\[([^][]+)\]\((?:([\w./]+)\.md|(?=#))(?:#([\w-]+))?\)", page_link, text)
    text = re.sub(r"(?<![\[}])`pl\.(\w+)[^`]*`", library_name, text)
    text = re.sub(r"\{(?:prf:ref|ref|eq)\}`(.+?)`", reference, text)
    text = re.sub(r"\{cite:([pt])\}`(.+?)`", lambda m: _citation(m[1], m[2], book), text)
    text = re.sub(r"^\$\$ \((\S+)\)$", equation, text, flags=re.M)
    entries = "\n".join(sorted(f"- {source.entry}" for source in book.sources.values()))
    text = text.replace("```{bibliography}\n```", entries)
    return _boxes(text, book)


def _citation(kind: str, keys: str, book: Book) -> str:
    def cite(key: str) -> str:
        source = book.sources[key]
        text = source.year if kind == "t" else f"{source.authors}, {source.year}"
        link = book.link(text, "chapters/related_work", "bibliography")
        return f"{source.authors} [{link}]" if kind == "t" else link

    cited = ", ".join(map(cite, keys.split(",")))
    return cited if kind == "t" else f"[{cited}]"


def _boxes(text: str, book: Book) -> str:
    def box(found: re.Match[str]) -> str:
        body, title, given = _boxes(found["body"].strip(), book), found["title"], options(found)
        if found["kind"] == "prf:proof":
            return f"*Proof.* {body}"
        if given.get("class") == "dropdown":
            return f"<details><summary>{escape(title)}</summary>\n\n{body}\n\n</details>"
        if "label" in given:
            title = book.targets[given["label"]].name + f" ({title})" * bool(title)
        elif found["kind"] != "admonition":
            raise ValueError(f"A notebook cannot show {found[0].splitlines()[0]}.")
        colour = BOX_COLOURS.get(given.get("class", ""), "info")
        return f'<div class="alert alert-{colour}">\n\n**{title}**\n\n{body}\n\n</div>'

    return DIRECTIVE.sub(box, text)
