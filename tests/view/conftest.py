"""Chromium. It holds this thread's event loop, so a module makes its data in autouse fixtures."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.needs import need
from tests.view.kit import agentttc


@pytest.fixture(scope="module")
def browser():
    need(chromium := shutil.which("chromium"), "needs chromium on PATH")
    expect.set_options(timeout=30_000)  # A busy machine is no failure.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """An offline tab. Any error, dialog or request fails the test."""
    context, trouble = browser.new_context(offline=True, color_scheme="light"), []
    page = context.new_page()
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda what: trouble.append(str(what)))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request))
    yield page
    context.close()
    assert trouble == []


@pytest.fixture
def visit(page, tmp_path):
    """Builds the page of a log or a run, and loads it at an address."""

    def load(source, address=""):
        assert not agentttc("view", source, "-o", tmp_path / "page.html").error
        page.goto("about:blank")
        page.goto((tmp_path / "page.html").as_uri() + address)
        page.wait_for_selector("h1")
        return page

    return load
