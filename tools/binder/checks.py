"""What a student should find in JupyterLab."""

import json
import re
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Locator, expect

from ..build_assignments import SOURCES, build
from ..notebooks.book import Book
from ..notebooks.chapter import MODULES
from .lab import Lab
from .server import WORK, Server

SLIDER_LIMIT = 0.2  # seconds
RAW = re.compile(
    r":::|\{(?:prf|eval|cite|ref|eq)\b|\$|\\[a-z]{3}|\b(?:lem|thm|ex)-\w|number\(|\*\*"
)
WORDS = """cell => [...cell.querySelectorAll('.jp-RenderedMarkdown')].map(part => {
    const copy = part.cloneNode(true);
    copy.querySelectorAll('code, mjx-container').forEach(e => e.remove());
    return copy.textContent;
}).join(' ')"""
PRESS_TO_PICTURE = """slider => {
    window.answered = new Promise(resolve => slider.addEventListener('keydown', key =>
        new MutationObserver(async () => {
            await Promise.all([...slider.querySelectorAll('img')].map(image => image.decode()));
            resolve((performance.now() - key.timeStamp) / 1000);
        }).observe(slider.querySelector('.widget-html-content'), {childList: true}), true));
}"""
LONG_RUN = """\
import time, psec_lib as pl
mdp = pl.two_actions()
slow = {"TD": lambda batch: time.sleep(0.01) or pl.batch_td(batch, 1.0)}
_ = pl.compare(mdp, mdp.uniform_policy(), slow, 1.0, 5, trials=400)"""


def _shown(cell: dict[str, Any]) -> str:
    return json.dumps(cell.get("outputs", ()), ensure_ascii=False)


def chapter(browser: Browser, server: Server, book: Book, page: str) -> str:
    # A kernel left running would count against the next chapter's memory.
    with closing(Lab(browser, server, book.file_name(page))) as lab:
        return _chapter(lab, page, book.text(page))


def _chapter(lab: Lab, page: str, source: str) -> str:
    _solutions_are_folded(lab, source)
    report = lab.run_all()
    _solutions_are_folded(lab, source)
    assert not any("**…**" in _shown(cell) or "⚠" in _shown(cell) for cell in lab.cells())

    times = []
    for cell, shown in lab.visible():
        if cell["cell_type"] == "markdown" or "text/markdown" in _shown(cell):
            _reads_well(cell, shown)
        if cell["metadata"].get("jupyter", {}).get("source_hidden"):
            expect(shown.locator(".jp-InputPlaceholder")).to_be_visible()
        if "\nslider(" in f"\n{cell['source']}":
            times.append(_slide(lab, shown))
            lab.page.screenshot(path=WORK / f"{Path(page).name}.png")
    assert len(times) == source.count("\nslider(")
    assert max(times) < SLIDER_LIMIT, f"A slider took {max(times):.2f} s."
    _imports_only_what_it_installs(lab)
    return f"{report}, slowest slider {max(times):.2f} s"


def _solutions_are_folded(lab: Lab, source: str) -> None:
    inside, count = False, 0
    for cell in lab.cells():
        if cell["cell_type"] == "markdown" and cell["source"].startswith("#"):
            inside = cell["source"].startswith("#### Solution")
            count += inside
        else:
            assert cell["hidden"] == inside, f"Wrongly shown or hidden: {cell['source'][:80]}"
    assert count == source.count("{solution-start}")


def _reads_well(cell: dict[str, Any], shown: Locator) -> None:
    expect(shown.locator(".jp-RenderedMarkdown")).not_to_be_empty()
    if "$" in cell["source"]:
        expect(shown.locator("mjx-container").first).to_be_attached()
    assert not shown.locator("mjx-merror").count(), f"A formula is broken in: {cell['source']}"
    raw = RAW.findall(shown.evaluate(WORDS))
    assert not raw, f"{raw} is shown as raw text in: {cell['source']}"


def _slide(lab: Lab, slider: Locator) -> float:
    image, handle = slider.locator("img").first, slider.locator(".noUi-handle")
    before = image.get_attribute("alt") or ""
    handle.focus()
    lab.page.wait_for_timeout(500)  # for the scrolling to settle
    slider.evaluate(PRESS_TO_PICTURE)
    handle.press("ArrowLeft" if float(handle.get_attribute("aria-valuenow") or 0) else "ArrowRight")
    expect(image).not_to_have_attribute("alt", before)
    return lab.page.evaluate("answered")


def _imports_only_what_it_installs(lab: Lab) -> None:
    optional = sorted({module for modules in MODULES.values() for module in modules} | {"minari"})
    # ICU-Sepsis is read from its package's folder, and never imported.
    installed = [name for name in optional if f"'{name}'" in lab.cells()[1]["source"]]
    expected = [name for name in installed if name != "icu_sepsis"]
    lab.run(1, f"import sys; print([name for name in {optional} if name in sys.modules])")
    assert str(expected) in _shown(lab.cells()[1]), f"{expected} ≠ {_shown(lab.cells()[1])}"


def stale_numbers_and_progress(browser: Browser, server: Server, book: Book) -> str:
    page = next(page for page in book.numbers if "{eval}" in book.text(page))
    lab = Lab(browser, server, book.file_name(page))
    code = [index for index, cell in enumerate(lab.cells()) if cell["cell_type"] == "code"]
    quoting = next(index for index in code if "**…**" in _shown(lab.cells()[index]))
    expect(lab.scroll_to(quoting).locator(".jp-RenderedMarkdown")).to_contain_text("…")
    for index in code[: code.index(quoting) + 1]:
        lab.run(index)
    lab.run(code[1])
    expect(lab.scroll_to(quoting)).to_contain_text("A cell above has run since")
    lab.run(quoting)
    expect(lab.scroll_to(quoting)).not_to_contain_text("A cell above has run since")

    cell = lab.scroll_to(code[1])
    cell.evaluate(
        "cell => { window.bars = []; setInterval(() => "
        "bars.push(cell.querySelector('.jp-OutputArea').innerText.trim()), 50) }"
    )
    lab.run(code[1], LONG_RUN)
    time.sleep(0.5)
    bars = lab.page.evaluate("bars")
    assert max(bar.count("/400") for bar in bars) == 1 and bars[-1] == "", bars
    lab.close()
    return "a stale number is marked; one bar comes and goes"


def assignment(browser: Browser, server: Server) -> str:
    """Upload a notebook alone to the top folder, under the name of a second download."""
    if not SOURCES:
        return "there is none"
    source, name = SOURCES[0], "my assignment (1).ipynb"
    build(source, WORK / "assignments")
    for kind, verdict in ("student", "returns nothing yet"), ("solution", "public checks pass"):
        content = (WORK / "assignments" / source.stem / kind / f"{source.stem}.ipynb").read_bytes()
        upload = {"type": "notebook", "content": json.loads(content)}
        assert browser.new_context().request.put(server.url(f"api/contents/{name}"), data=upload).ok
        lab = Lab(browser, server, name)
        report = lab.run_all()
        verdicts = [_shown(c) for c in lab.cells() if c["source"].startswith("grader.check")]
        assert verdicts and all(verdict in text for text in verdicts), verdicts
        lab.scroll_to(3)
        lab.page.screenshot(path=WORK / f"assignment-{kind}.png")
        lab.close()
    return report


def file_browser(browser: Browser, server: Server, book: Book) -> str:
    request = browser.new_context().request
    names = {file["name"] for file in request.get(server.url("api/contents")).json()["content"]}
    assert names == set(map(book.file_name, book.pages)), names
    return f"{len(names)} notebooks, and no solutions to the assignments"
