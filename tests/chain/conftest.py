import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import needs

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True}


@pytest.fixture
def browser(processes):
    """Depends on `processes` so that it closes first: a page still fetches its icon and updates after it loads."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=needs("chromium"), args=QUIET)
        expect.set_options(timeout=30_000)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A phone's."""
    page, errors = browser.new_page(**PHONE), []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda said: said.type == "error" and "400" not in said.text and errors.append(said.text))
    yield page
    assert errors == []
