"""Start the system's Chromium for the page checks."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright


@contextmanager
def chromium() -> Iterator[Browser]:
    name = os.environ.get("CHROMIUM", "chromium")
    if (path := shutil.which(name)) is None:
        raise RuntimeError(f"{name} is not on the path. Install Chromium, or set CHROMIUM.")
    with sync_playwright() as playwright:
        # Readers on Windows and Linux see scrollbars, so the checks should.
        yield playwright.chromium.launch(
            executable_path=path, ignore_default_args=["--hide-scrollbars"]
        )
