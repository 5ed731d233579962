import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import WILDSIGN, needs, wildsign
from tests.support.records import alert
from wildsign.demo.scenes import draw_photos

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def page(processes):
    """Depends on `processes` so that it closes first: a page still fetches its icon and updates after it loads."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=needs("chromium"), args=QUIET)
        page, errors = browser.new_page(), []
        page.on("console", lambda message: message.type == "error" and errors.append((message.text, message.location)))
        expect.set_options(timeout=30_000)
        yield page
        browser.close()
    assert errors == []


def test_the_morning_check(page, processes, broker, tmp_path):
    station = processes.station("--broker", broker.url, "--state", tmp_path / "state")
    page.goto(station.url)
    expect(page.get_by_text("Waiting for the first unit")).to_be_visible()
    for message in (alert(1), alert(2, None), alert(3, "<i>deer</i>")):
        where = "-h", "127.0.0.1", "-p", broker.port, "-t", "wildsign/ridge/alerts"
        processes.start("mosquitto_pub", *where, "-m", message.encode().decode()).wait()
    expect(page.locator(".card h2")).to_have_text(["<i>deer</i>", "unknown", "fox"])

    page.locator("#s1").get_by_text("Confirm").click()
    page.locator("#s2").get_by_text("Correct").click()
    page.locator("#s2").get_by_label("The right label").fill("Lynx")
    page.keyboard.press("Enter")
    expect(page.locator("#s1")).to_contain_text("confirmed")
    expect(page.locator("#s2")).to_contain_text("The unit said unknown, nearest to fox")
    page.get_by_label("Species").select_option("Lynx")
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".card")).to_have_count(1)

    page.get_by_role("link", name="Units").click()
    page.get_by_text("Give its position").click()
    page.get_by_label("Latitude").fill("-1.29")
    page.get_by_label("Longitude").fill("36.82")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("At -1.29000, 36.82000")).to_be_visible()
    page.get_by_role("link", name="Reports").click()
    with page.expect_download() as download:
        page.get_by_text("Download Sightings").click()
    assert "Lynx,Lynx,unknown" in download.value.path().read_text()

    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("", "units", "unknowns", "species", "charts", "reports"):
        page.goto(station.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_an_unknown_named_on_the_page_arrives_as_that_species(page, processes, broker, bundle_path, tmp_path):
    station = processes.station("--broker", broker.url, "--state", tmp_path / "state", "--bundle", bundle_path)
    (card := tmp_path / "card").mkdir()

    def unit(name, source, *more):
        flags = "--bundle", bundle_path, "--broker", broker.url, "--unit", name, "--state", tmp_path / name
        return "run", "--source", source, *flags, *more

    wildsign(*unit("sleeper", draw_photos(tmp_path / "first", {"heron": 5}, seed=11)))
    watcher = processes.start(*WILDSIGN, *unit("watcher", "/dev/video99"))
    page.goto(station.url + "units")
    expect(page.locator("#watcher")).to_contain_text("online")

    page.get_by_role("link", name="Unknowns").click()
    expect(page.locator("form h2")).to_have_text(["5 visits, 1 unit"])
    page.get_by_role("checkbox").first.uncheck()
    page.get_by_label("Name").fill("heron")
    page.get_by_role("button", name="Teach").click()
    expect(page.get_by_role("row", name="heron 4 new")).to_be_visible()
    page.get_by_role("button", name="Roll out").click()
    page.mouse.move(0, 0)
    expect(page.get_by_role("row").filter(has_text="watcher")).to_have_text("watcher heron, from 4 visits")
    expect(page.get_by_role("row").filter(has_text="sleeper")).to_contain_text("update waiting")
    assert watcher.poll() is None

    wildsign(*unit("sleeper", card, "--wake-minutes", 60))  # it wakes with nothing to say, and still gets it
    wildsign(*unit("sleeper", draw_photos(tmp_path / "next", {"heron": 1}, seed=12)))
    assert station.sightings()[0]["species"] == "heron"

    page.get_by_role("button", name="Roll back").click()
    page.mouse.move(0, 0)
    expect(page.get_by_role("row").filter(has_text="watcher")).to_have_text("watcher the bundle as calibrated")
