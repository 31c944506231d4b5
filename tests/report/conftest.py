"""Opens pages in headless Chromium, with no network."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "these tests need Chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def open_page(browser):
    """open_page(path, figures) checks that the page draws just these figures, and returns it."""
    context = browser.new_context(offline=True)
    context.set_default_timeout(120_000)
    faults = []
    context.on("console", lambda message: faults.append(message.text))
    context.on("weberror", lambda event: faults.append(str(event.error)))
    context.on("request", lambda r: r.url.startswith(("file:", "blob:")) or faults.append(r.url))

    def open_(path, figures):
        assert path.stat().st_size < 5_000_000
        page = context.new_page()
        page.goto(path.as_uri())
        page.wait_for_function("() => !document.querySelector('[data-state=waiting]')")
        assert faults == []
        found = page.locator("figure").all()
        assert [figure.get_attribute("data-name") for figure in found] == figures
        for figure in found:
            assert figure.get_attribute("data-state") == "drawn"
            assert figure.locator("svg").bounding_box()["height"] > 100
            assert figure.locator(".role-mark path[d]").count() > 0
            assert "NaN" not in figure.inner_html()
        assert "undefined" not in page.inner_text("main")
        return page

    yield open_
    context.close()
    assert faults == []
