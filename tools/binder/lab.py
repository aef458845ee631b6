"""A notebook that is open in JupyterLab, driven from Chromium."""

import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from playwright.sync_api import Browser, Locator

from .server import Server

PANEL = "jupyterapp.shell.currentWidget"
TIME_LIMIT, MEMORY_LIMIT_MB = 90, 1000


class Lab:
    def __init__(self, browser: Browser, server: Server, name: str) -> None:
        self.server = server
        self.page = browser.new_page(viewport={"width": 1300, "height": 1300})
        self.page.goto(server.url(f"lab/tree/{quote(name)}?reset"))
        self.page.wait_for_function(
            f"window.jupyterapp && {PANEL}?.sessionContext?.session?.kernel?.status == 'idle'",
            timeout=120_000,
        )

    def close(self) -> None:
        self.page.evaluate(f"{PANEL}.sessionContext.shutdown()")
        self.page.close()

    def run_all(self) -> str:
        started, peak = time.perf_counter(), 0.0
        self.page.evaluate(
            "void jupyterapp.commands.execute('notebook:run-all-cells').then(ok => done = ok)"
        )
        while self.page.evaluate("window.done") is None:
            assert time.perf_counter() - started < TIME_LIMIT, f"It ran for over {TIME_LIMIT} s."
            peak = max(peak, self.server.memory_mb())
            self.page.wait_for_timeout(200)
        faults = [
            output
            for cell in self.cells()
            for output in cell.get("outputs", ())
            if output["output_type"] == "error" or output.get("name") == "stderr"
        ]
        assert self.page.evaluate("done") and not faults, f"A cell complained: {faults}"
        assert peak < MEMORY_LIMIT_MB, f"It used {peak:.0f} MB."
        return f"{time.perf_counter() - started:5.1f} s, {peak:4.0f} MB with the server"

    def cells(self) -> list[dict[str, Any]]:
        """Each cell as it would be saved, and whether a folded heading hides it."""
        return self.page.evaluate(
            f"{PANEL}.content.widgets.map(c => ({{...c.model.toJSON(), hidden: c.isHidden}}))"
        )

    def run(self, index: int, source: str | None = None) -> None:
        """Run one cell, with new source if that is given."""
        self.page.evaluate(
            f"""async ([index, source]) => {{
                const notebook = {PANEL}.content;
                notebook.deselectAll();
                notebook.activeCellIndex = index;
                if (source !== null) notebook.activeCell.model.sharedModel.setSource(source);
                await jupyterapp.commands.execute('notebook:run-cell');
            }}""",
            [index, source],
        )

    def scroll_to(self, index: int) -> Locator:
        """JupyterLab draws only the cells in view."""
        self.page.evaluate(f"{PANEL}.content.scrollToItem({index}, 'center').catch(() => 0)")
        return self.page.locator(f".jp-Cell[data-windowed-list-index='{index}']")

    def visible(self) -> Iterator[tuple[dict[str, Any], Locator]]:
        for index, cell in enumerate(self.cells()):
            if not cell["hidden"]:
                yield cell, self.scroll_to(index)
