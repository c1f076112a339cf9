"""A real browser, for the tests of the web page."""

import pytest
from playwright.sync_api import expect, sync_playwright

# The browser talks to the test's own server and to nothing else.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
expect.set_options(timeout=120_000)  # a bound against hanging, not a target


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Open pages. The test fails if one logs an error or asks another host for anything."""
    contexts, faults = [], []

    def open_page(server, path, token=None, expected_errors=()):
        credentials = token and {"username": "", "password": token}
        contexts.append(browser.new_context(base_url=server.url, http_credentials=credentials))
        page = contexts[-1].new_page()
        page.set_default_timeout(120_000)

        def on_console(message):
            if message.type == "error" and not any(e in message.text for e in expected_errors):
                faults.append(message.text)

        def on_request(request):
            if not request.url.removeprefix("blob:").startswith((server.url, "data:")):
                faults.append(f"asked for {request.url}")

        page.on("console", on_console)
        page.on("request", on_request)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda d: d.accept() if d.type == "confirm" else faults.append(d.message))
        page.goto(path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
