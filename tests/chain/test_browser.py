"""A ranger's phone, on a real station."""

import time
from contextlib import closing

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.processes import WILDSIGN, eventually, wildsign
from tests.support.records import alert, effort, health, id_of
from wildsign.demo.commands import DEMO_ENCODER
from wildsign.demo.scenes import draw_photos
from wildsign.images import to_jpeg
from wildsign.link import Link
from wildsign.settings import LinkSettings

DAY = 86400
TOO_SMALL = """() => [...document.querySelectorAll("a, button, summary, select, input:not([type=hidden])")]
    .map((one) => (one.type === "checkbox" ? one.closest("label") : one))
    .filter((one) => one.checkVisibility() && !one.closest("svg"))
    .filter((one) => Math.min(one.offsetWidth, one.offsetHeight) < 44).map((one) => one.outerHTML)"""


@pytest.fixture
def station(processes, broker, tmp_path):
    station = processes.station("--broker", broker.url, "--state", tmp_path / "state")
    with closing(Link(LinkSettings(broker=broker.url), ["wildsign/ridge/acks"], lambda *_: None)) as link:
        link.start()
        assert link.connected.wait(10)

        def hear(*messages):
            for one in messages:
                kind = type(one).__name__.lower().replace("alert", "alerts")
                name, payload = one if isinstance(one, tuple) else (kind, one.encode())
                link.publish(f"wildsign/ridge/{name}", payload)

        station.hear = hear
        yield station


def assert_fits_a_phone(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= 360, page.url
    assert page.evaluate(TOO_SMALL) == [], page.url


def test_the_morning_check(page, station, browser):
    page.goto(station.url)
    expect(page.get_by_text("Waiting for the first unit")).to_be_visible()
    tall = to_jpeg(np.zeros((320, 120, 3), np.uint8))
    station.hear((f"pictures/{id_of(1)}", tall), alert(1), alert(2, None), alert(3, "<i>red_deer</i>"))
    eventually(lambda: len(station.sightings()) == 3)
    page.reload()
    expect(page.locator(".card h2")).to_have_text(["<i>red deer</i>", "unknown", "fox"])
    page.locator("#s1").scroll_into_view_if_needed()
    page.wait_for_function("() => document.querySelector('#s1 img').naturalWidth > 0")
    frame, shown = (page.locator(name).bounding_box() for name in ("#s1 .picture", "#s1 img"))
    assert shown["height"] <= frame["height"] + 1
    assert shown["height"] / shown["width"] == pytest.approx(320 / 120, 0.03)

    # Neither a new alert nor a touched filter nor a label moves a card.
    page.get_by_label("Species").select_option("fox")
    place = page.locator("#s1").evaluate("card => card.offsetTop")
    station.hear(alert(4))
    expect(page.locator("#newer")).to_have_text("1 new sighting: show")
    page.locator("#s3").get_by_text("Correct").tap()
    assert_fits_a_phone(page)
    page.get_by_role("button", name="nothing").tap()
    expect(page.locator("#s3 h2")).to_have_text("nothing")
    assert page.locator("#s1").evaluate("card => card.offsetTop") == place
    page.get_by_role("button", name="Undo").tap()
    expect(page.locator("#s3 h2")).to_have_text("<i>red deer</i>")

    page.locator("#s1").get_by_text("Correct").tap()
    other = browser.new_page()
    other.goto(f"{station.url}sightings/{id_of(1)}")
    other.get_by_label("Count").fill("2")
    other.get_by_role("button", name="person").click()
    page.locator("#labels").get_by_role("button", name="Confirm").tap()
    expect(page.get_by_role("status")).to_contain_text("1 sighting had changed")
    expect(page.locator("#s1 h2")).to_have_text("2 \u00d7 person")

    page.locator("#s2").get_by_text("Correct").tap()
    page.get_by_label("Another name").fill("Lynx")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Add the species").tap()
    expect(page.locator("#s2")).to_contain_text("from unknown")
    page.get_by_label("Species").select_option("Lynx")
    page.get_by_role("button", name="Show").tap()
    expect(page.locator("#total")).to_have_text("1 sighting")

    page.goto(f"{station.url}sightings/{id_of(1)}")
    page.get_by_text("Delete", exact=True).tap()
    assert_fits_a_phone(page)
    page.get_by_role("button", name="Delete for good").tap()
    expect(page.locator(".card")).to_have_count(3)
    page.get_by_role("link", name="Reports").tap()
    with page.expect_download() as download:
        page.get_by_text("Download Sightings").tap()
    assert "Lynx,Lynx,unknown" in download.value.path().read_text()


def test_a_hundred_sightings_are_cleared_by_a_key_each_or_all_at_once(page, station):
    station.hear(*(alert(number, "deer" if number % 2 else "fox") for number in range(100)))
    eventually(lambda: len(station.sightings()) == 100)
    page.goto(station.url)
    for key in ("ArrowDown", "c", "1", "p", "n", "u", " ", "ArrowDown", " ", "v"):
        page.keyboard.press(key)
    expect(page.locator(".card h2").nth(6)).to_have_text("vehicle")
    page.keyboard.press("z")
    expect(page.locator(".card h2").nth(6)).to_have_text("deer")
    assert page.locator(".card h2").all_inner_texts()[:6] == [
        "Deer",
        "Deer",
        "Person",
        "Nothing",
        "Unidentified",
        "Fox",
    ]
    page.keyboard.press("a")
    page.keyboard.press("c")
    eventually(lambda: all(one["review"] for one in station.sightings()))


def test_a_survey_is_put_right_from_the_phone(page, station):
    reset, start = 946_700_000, time.time() - 20 * DAY
    station.hear(health(), effort(1, start, 240, camera="north"), alert(1, at=start + DAY, camera="north"))
    station.hear(
        *(alert(10 + n, at=reset + n * DAY, camera="south") for n in range(5)), effort(2, reset, 96, camera="south")
    )
    eventually(lambda: len(station.sightings()) == 6)
    page.goto(station.url + "deployments")
    page.get_by_role("link", name="ridge north").tap()
    form = page.locator(".deployment")
    for latitude in ("97.9 N", "37.9 N"):
        form.get_by_label("Latitude").fill(latitude)
        if latitude[0] == "9":
            form.get_by_label("Longitude").fill("120.9 W")
        form.get_by_role("button", name="Save").tap()
        expect(form).to_contain_text("is no latitude" if latitude[0] == "9" else "at 37.90000, -120.90000")
    for name, day in (("From", 2), ("Until", 5)):
        page.locator("#outages").get_by_label(name).fill(
            time.strftime("%Y-%m-%dT%H:%M", time.gmtime(start + day * DAY))
        )
    page.get_by_role("button", name="Add the spell").tap()
    expect(form).to_contain_text("7.0 nights")
    assert_fits_a_phone(page)

    page.get_by_role("link", name="Deployments").tap()
    page.get_by_role("link", name="ridge south").tap()
    page.get_by_role("link", name="Enter the true time").tap()
    page.get_by_label("True time").fill(time.strftime("%Y-%m-%dT%H:%M", time.gmtime(start)))
    assert_fits_a_phone(page)
    page.get_by_role("button", name="Shift them").tap()
    page.get_by_role("link", name="Charts").tap()
    page.get_by_role("link", name="Rates by camera").tap()
    expect(page.get_by_role("row", name="ridge south")).to_contain_text("125.0")
    for path in (
        "",
        "unknowns",
        "checks",
        "species",
        "units",
        "deployments",
        "charts?label=fox",
        "reports",
        "map",
        "map?label=fox",
    ):
        page.goto(station.url + path)
        assert_fits_a_phone(page)
    expect(page.locator(".map circle")).to_have_count(1)


def test_a_fleet_that_starts_with_only_names_learns_its_first_species(page, processes, broker, tmp_path):
    bundle = tmp_path / "bundle"
    summary = wildsign(
        "calibrate", "--out", bundle, "--encoder", DEMO_ENCODER, "--species", "fox, Grey heron, deer, badger, tortoise"
    )
    assert "No species is known yet" in summary.stdout
    no_pytorch = [WILDSIGN[0], "-c", "import sys; sys.modules['torch'] = None; from wildsign.cli import main; main()"]
    station = processes.station(
        "--broker", broker.url, "--state", tmp_path / "state", "--bundle", bundle, program=no_pytorch
    )
    (card := tmp_path / "card").mkdir()

    def unit(name, source, *more):
        flags = "--bundle", bundle, "--broker", broker.url, "--unit", name, "--state", tmp_path / name
        return "run", "--source", source, *flags, *more

    wildsign(*unit("sleeper", draw_photos(tmp_path / "first", {"heron": 6}, seed=11)))
    watcher = processes.start(*WILDSIGN, *unit("watcher", "/dev/video99"))
    page.goto(station.url + "units")
    expect(page.locator("#watcher")).to_contain_text("online")
    eventually(lambda: page.goto(station.url + "unknowns") and page.locator(".species").count(), 60)
    expect(page.locator(".group h2")).to_have_text(["6 visits, 1 unit"])
    expect(page.locator(".species")).to_have_count(3)
    assert_fits_a_phone(page)
    page.get_by_alt_text("Enlarge").first.tap()
    page.get_by_role("button", name="Close").tap()
    page.get_by_role("button", name="None").tap()
    expect(page.locator(":checked")).to_have_count(0)
    page.get_by_role("button", name="All").tap()
    page.get_by_role("checkbox").first.uncheck()
    page.get_by_role("button", name="Grey heron").tap()

    page.get_by_role("button", name="Preview the lesson").tap()
    page.get_by_role("link", name="Cancel").tap()
    page.get_by_role("button", name="Preview the lesson").tap()
    expect(page.get_by_role("row", name="Grey heron new")).to_contain_text("of 5")
    assert_fits_a_phone(page)
    page.get_by_role("button", name="Roll out").tap()
    page.mouse.move(0, 0)
    expect(page.get_by_role("row", name="watcher")).to_have_text("watcher lesson 3: Grey heron")
    expect(page.get_by_role("row", name="sleeper")).to_contain_text("waits for lesson 3")
    expect(page.get_by_role("note")).to_contain_text("must label 14 more")
    assert watcher.poll() is None

    wildsign(*unit("sleeper", card, "--wake-minutes", 60))  # it wakes with nothing to say, and still gets it
    wildsign(*unit("sleeper", draw_photos(tmp_path / "next", {"heron": 2, "fox": 1}, seed=12)))
    assert {(one["outcome"], one["species"]) for one in station.sightings()[:3]} == {
        ("known", "Grey heron"),
        ("unknown", None),
    }
    assert station.sightings()[0]["outcome"] == "unknown"

    page.get_by_role("link", name="Roll back").tap()
    page.get_by_role("button", name="Roll back").tap()
    page.mouse.move(0, 0)
    expect(page.get_by_role("row", name="watcher")).to_have_text("watcher lesson 1: no species")
