"""One browser for all these tests, and a page that tolerates no fault."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from dashboard.pages import poll_now
from servers import Server, skip_or_fail

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
    "--disable-gpu",
]
DESKTOP = {"width": 1280, "height": 720}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium")):
        skip_or_fail("install Chromium to test the dashboard")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="package")
def kept_keyed_server(tmp_path_factory):
    """It has the keys `full` and `read`. Use it through `keyed_server`."""
    keys = {"EVERLEARN_API_KEY": "full", "EVERLEARN_READ_KEY": "read"}
    running = Server(tmp_path_factory.mktemp("keyed"), env=keys).start()
    running.http.headers["Authorization"] = "Bearer full"
    yield running
    running.close()


@pytest.fixture
def keyed_server(kept_keyed_server):
    """It starts each test with no models."""
    yield kept_keyed_server
    for model in kept_keyed_server.http.get("/v1/models").json()["models"]:
        kept_keyed_server.model(None, model["name"]).call("DELETE")


@contextmanager
def watched_page(browser):
    """Gives a page, and its script errors, breaches of policy and requests to other hosts."""
    page, faults = browser.new_page(viewport=DESKTOP), []

    def check_request(request):
        if not re.match(r"(blob:)?http://127\.0\.0\.1:|data:", request.url):
            faults.append(request.url)

    page.on("request", check_request)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield page, faults
    page.close()


@pytest.fixture(scope="package")
def kept_page(browser):
    """Opening a page costs more than most tests do, so they take turns on one."""
    with watched_page(browser) as both:
        yield both


@pytest.fixture
def page(kept_page, server):
    """Any fault on it fails the test. It keeps state by model, and each test makes its own."""
    page, faults = kept_page
    faults.clear()
    yield page
    page.unroute_all()
    page.context.set_offline(False)
    page.set_viewport_size(DESKTOP)
    page.evaluate("try { sessionStorage.clear() } catch {}")
    page.evaluate("document.querySelector('dialog')?.close()")
    page.goto(f"{server.url}/#/-" if page.url.startswith(f"{server.url}/#") else "about:blank")
    assert not faults


@pytest.fixture
def new_page(browser):
    """For a test that changes its page for good."""
    with watched_page(browser) as (page, faults):
        yield page
    assert not faults


@pytest.fixture
def visit(page):
    def visit(model, tab=""):
        if page.url.startswith(f"{model.http.base_url}/#"):  # it will not load again
            poll_now(page)
        page.goto(f"{model.http.base_url}/#/{model.name}/{tab}")

    return visit
