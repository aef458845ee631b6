"""The built book, in Chromium."""

import re
import threading
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import jupytext
import nbclient
import nbformat
import pytest

from tools.browser import chromium
from tools.notebooks.book import Book

pytestmark = pytest.mark.browser
ROOT = Path(__file__).parents[1]
SITE = ROOT / "_build/html"
PAGES = [f"chapters/{path.stem}" for path in sorted(ROOT.glob("chapters/*.md"))] + ["docs/teaching"]
BOOK = Book()
PROSE = """() => {
    const copy = document.querySelector('article').cloneNode(true);
    copy.querySelectorAll('pre, code, mjx-container, script, style').forEach(e => e.remove());
    return copy.textContent;
}"""
CLIPPED = """() => {
    const outside = (element) => {
        const box = element.getBoundingClientRect();
        for (let up = element.parentElement; box.width && up; up = up.parentElement) {
            const frame = up.getBoundingClientRect();
            const cuts = getComputedStyle(up).overflowX != 'visible' || up == document.body;
            if (cuts && (box.right > frame.right + 2 || box.left < frame.left - 2)) return true;
        }
    };
    const parts = 'mjx-container > mjx-math, td, th';
    return [...document.querySelector('article').querySelectorAll(parts)].filter(outside)
        .map(e => (e.closest('mjx-container') ?? e).textContent.slice(0, 60));
}"""
SCROLLING_CODE = """() => [...document.querySelectorAll('.cell > .cell_input pre')]
    .filter(code => code.scrollWidth > code.clientWidth).map(code => code.textContent)"""
FORMULAS_WITH_SCROLLBARS = """() => [...document.querySelectorAll('.math')]
    .filter(box => box.offsetHeight > box.clientHeight + 2).map(box => box.textContent)"""
NO_SHRUNK_FORMULA = "![...document.querySelectorAll('mjx-container')].some(f => f.style.zoom)"
UNFOLDED = """() => [...document.querySelectorAll('.admonition.dropdown')]
    .flatMap((box, index) => box.classList.contains('toggle-hidden') ? [] : [index])"""
IN_VIEW = """title => {
    title.scrollIntoView({block: 'center', behavior: 'instant'});
    const box = title.getBoundingClientRect();
    return [box.x, box.y, box.width];
}"""
NO_ANIMATION = "* { transition: none !important; scroll-behavior: auto !important }"
SHOWN = "f => [...f.querySelectorAll('img')].filter(i => i.offsetParent).map(i => i.src).join()"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def address():
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=SITE)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, address):
    """A phone-sized page that fails its test on an outside request, a 404 or a script error."""
    page, faults = browser.new_page(viewport={"width": 360, "height": 740}), []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    page.route(lambda url: not url.startswith(address), refuse)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("response", lambda reply: reply.ok or faults.append(f"{reply.status} {reply.url}"))
    yield page
    page.close()
    assert [fault for fault in faults if "favicon" not in fault] == []


@pytest.mark.parametrize("name", PAGES)
def test_page(page, address, name):
    source = (ROOT / f"{name}.md").read_text(encoding="utf-8")
    page.goto(f"{address}{name}.html")
    page.add_style_tag(content=NO_ANIMATION)
    page.wait_for_selector("html[data-fitted]", state="attached")
    assert (SITE / f"{name}.html").stat().st_size < 3_000_000

    if page.locator(".math").count():
        page.wait_for_function("window.MathJax?.startup?.promise")
        page.evaluate("MathJax.startup.promise")
        assert page.locator(".math:not(:has(mjx-container))").count() == 0
        assert page.locator("mjx-merror, mjx-mtext[style*=red]").count() == 0
    assert not re.findall(r"\$|\\[(\[]|\{eval\}|\{prf:|:::|\bnan\b", page.evaluate(PROSE))
    assert page.locator(".output.stderr, .output.traceback, article img:not([alt])").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    read = cache(lambda path: path.read_text(encoding="utf-8"))
    for link in set(page.eval_on_selector_all("a[href]", "links => links.map(a => a.href)")):
        if link.startswith(address):
            target = SITE / unquote(urlsplit(link).path[1:])
            assert target.is_file(), link
            if anchor := unquote(urlsplit(link).fragment):
                assert f'id="{anchor}"' in read(target), link

    figures = page.locator("figure:has(input[type=range])").all()
    assert len(figures) == source.count("\nslider(")
    for figure in figures:
        control, seen = figure.locator("input"), []
        assert control.get_attribute("aria-valuetext") == figure.locator("output").inner_text()
        for position in range(int(control.get_attribute("max")) + 1):
            control.fill(str(position))
            seen.append(figure.evaluate(SHOWN))
        assert all(seen) and seen[0] != seen[-1]

    if "kernelspec" in source:
        assert figures
        download = page.locator("a[href$='.ipynb']").get_attribute("href")
        notebook = nbformat.read((SITE / name).parent / download, 4)
        nbformat.validate(notebook)
        code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
        chapter = jupytext.reads(source, fmt="md:myst").cells
        assert all(cell.source.strip() in code for cell in chapter if cell.cell_type == "code")
        assert sum(cell.startswith("# Your work") for cell in code) == source.count("{exercise}")
        check_notebooks_number_and_cite_as_the_page_does(page, name, source)

    check_a_click_anywhere_on_a_title_folds_that_one_alone(page, source)
    page.evaluate(
        "document.querySelectorAll('.dropdown > .admonition-title').forEach(t => t.click())"
    )
    assert page.locator(".toggle-hidden").count() == 0
    page.wait_for_timeout(200)
    assert page.evaluate(CLIPPED) == []
    page.set_viewport_size({"width": 1280, "height": 900})
    assert page.evaluate(SCROLLING_CODE) == []
    page.wait_for_function(NO_SHRUNK_FORMULA, timeout=5000)
    assert page.evaluate(FORMULAS_WITH_SCROLLBARS) == []


def check_notebooks_number_and_cite_as_the_page_does(page, name, source):
    assert page.locator("article h1").text_content().startswith(BOOK.title(name)[:12])
    for target in BOOK.targets.values():
        if target.page == name:
            assert target.name in page.locator(f"[id='{target.anchor}']").text_content()[:80]
    words = " ".join(page.evaluate(PROSE).split())
    for key in re.findall(r"\{cite:t\}`(\w+)`", source):
        cited = BOOK.sources[key]
        assert re.search(rf"{cited.authors.replace('*', '')} .{cited.year}", words), key


def check_a_click_anywhere_on_a_title_folds_that_one_alone(page, source):
    titles = page.locator(".dropdown > .admonition-title").all()
    assert len(titles) == source.count(":class: dropdown")
    for index, title in enumerate(titles):
        for across, expected in zip((0.04, 0.5, 0.7, 0.94), ([index], []) * 2, strict=True):
            x, y, width = title.evaluate(IN_VIEW)
            page.mouse.click(x + across * width, y + 16)
            assert page.evaluate(UNFOLDED) == expected


def test_a_downloaded_chapter_runs_outside_the_clone(tmp_path):
    notebook = nbformat.read(SITE / "_sources/chapters/actor_critic.ipynb", 4)
    cells = nbclient.execute(notebook, cwd=str(tmp_path)).cells
    shown = [
        kind for cell in cells for out in cell.get("outputs", ()) for kind in out.get("data", ())
    ]
    assert "application/vnd.jupyter.widget-view+json" in shown


def test_phones_can_open_the_contents(page, address):
    page.goto(f"{address}chapters/index.html")
    page.locator(".primary-toggle:visible").click()
    page.locator(".bd-sidebar-primary").get_by_text("The PSEC update").click()
    page.wait_for_url("**/psec.html")


def test_search_finds_a_chapter(page, address):
    page.goto(f"{address}search.html?q=telescoping")
    page.wait_for_selector("#search-results a[href*=certainty_equivalence]")


def test_search_excerpts_are_prose(page, address):
    page.goto(f"{address}search.html?q=certainty+equivalence")
    page.wait_for_function("document.querySelectorAll('#search-results .context').length > 4")
    excerpts = " ".join(page.locator("#search-results .context").all_inner_texts())
    assert "certainty" in excerpts and not re.findall(r"\.pdf|\\|[{}]", excerpts)


@pytest.mark.parametrize("name", ["psec_td", "Linear", "monte_carlo"])
def test_search_puts_the_api_first_for_a_function(page, address, name):
    page.goto(f"{address}search.html?q=pl.{name}")
    first = page.locator("#search-results li a").first.get_attribute("href")
    assert first.endswith(f"api.html#psec_lib.{name}")


def test_chapters_link_to_the_api(page, address):
    page.goto(f"{address}chapters/psec.html")
    page.locator("article a:has(code)", has_text="pl.psec_td").first.click()
    page.wait_for_url("**/api.html#psec_lib.psec_td")


def test_no_solution_or_hidden_check_is_published():
    from test_assignments import SOURCES, secrets

    def published(*patterns):
        return "".join(
            path.read_text(encoding="utf-8") for pattern in patterns for path in SITE.rglob(pattern)
        )

    # The chapters teach some of the same lines, so those prove nothing.
    taught = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("chapters/*.md"))
    text = published("*.html", "*.md", "*.ipynb", "*.py", "searchindex.js")
    hidden = {line for source in SOURCES for line in secrets(source) if line not in taught}
    assert len(hidden) >= 10 * len(SOURCES) and not [line for line in hidden if line in text]
    assert not list(SITE.rglob("*.zip"))
