"""A real browser that reaches only this machine."""

import shutil
from contextlib import contextmanager

import pytest

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
# An emulated GPU and the UI's animations would take a core from the run that is being watched.
_IDLE = ["--disable-gpu", "--disable-software-rasterizer", "--force-prefers-reduced-motion"]


@contextmanager
def browser_page(width=1400):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[*_OFFLINE, *_IDLE])
        page = browser.new_page(viewport={"width": width, "height": 1000})
        page.set_default_timeout(240_000)
        page.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
        yield page
        browser.close()
