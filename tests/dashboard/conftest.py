"""One browser for all these tests, and a page that tolerates no fault."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from servers import Server, skip_or_fail

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium")):
        skip_or_fail("install Chromium to test the dashboard")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="package")
def keyed_server(tmp_path_factory):
    """It has the keys `full` and `read`. Tests leave it with no models."""
    keys = {"EVERLEARN_API_KEY": "full", "EVERLEARN_READ_KEY": "read"}
    running = Server(tmp_path_factory.mktemp("keyed"), env=keys).start()
    running.http.headers["Authorization"] = "Bearer full"
    yield running
    running.close()


@pytest.fixture
def page(browser):
    """Any script error, breach of the content policy or request to another host fails the test."""
    page, faults = browser.new_page(), []

    def check_request(request):
        if not re.match(r"(blob:)?http://127\.0\.0\.1:|data:", request.url):
            faults.append(request.url)

    page.on("request", check_request)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def visit(page):
    return lambda model, tab="": page.goto(f"{model.http.base_url}/#/{model.name}/{tab}")
