"""What the station asks of real units, over a real broker."""

import shutil
import subprocess
import threading
import time
from contextlib import closing

import numpy as np
import pytest

from edge import run
from edge.delivery.updates import Updates
from edge.unit import Unit
from tests.edge.test_unit import fake_camera, see
from tests.support.films import Film
from tests.support.processes import Radio, eventually, fetch, post, wildsign
from tests.support.records import id_of, unit_settings
from wildsign.images import to_jpeg

LARGE = np.random.default_rng(0).integers(0, 256, (600, 600, 3), np.uint8)


@pytest.fixture
def unit_on(bundle, recogniser, tmp_path):
    (state := tmp_path / "unit").mkdir()
    yield lambda url, **more: closing(Unit(unit_settings(state, url, **more), recogniser, Updates(bundle, state)))
    recogniser.use(bundle.species)


def test_a_full_frame_comes_from_a_sleeping_unit_within_its_budget_and_across_breaks(
    unit_on, processes, broker, tmp_path
):
    station = processes.station("--broker", broker.url, "--state", tmp_path / "station")
    page = f"{station.url}sightings/{id_of(1)}"
    with unit_on(broker.url) as unit:
        see(unit, 1, "person", LARGE)
        eventually(lambda: not len(unit.outbox))
    post(f"{page}/frame")
    assert b"when the unit is back" in fetch(page)
    with unit_on(broker.url, daily_budget_kb=100) as unit:
        eventually(lambda: b"next daily budget" in fetch(page))
        assert 45_000 < unit.outbox.counters["budget spent"] <= 60_000
    with closing(Radio(broker.port)) as radio, unit_on(radio.url, daily_budget_kb=10_000) as unit:
        eventually(unit.courier.link.connected.is_set)
        time.sleep(0.05)
        radio.reset()
        eventually(lambda: b"The full frame" in fetch(page))
        assert fetch(f"{page}/frame") == to_jpeg(LARGE)
        assert (
            unit.outbox.counters["budget spent"] < len(to_jpeg(LARGE)) + 50_000
        )  # it went on, and did not start again

        post(f"{page}/delete")
        eventually(lambda: b"still to erase" not in fetch(station.url + "units"))
    assert b"JFIF" not in b"".join(path.read_bytes() for path in (tmp_path / "unit").rglob("*.*"))


@pytest.mark.parametrize("how", ["restore", "copy"])
def test_a_station_that_has_gone_back_gets_what_it_lacks(unit_on, processes, broker, tmp_path, how):
    station = processes.station("--broker", broker.url, "--state", tmp_path / "station")
    with unit_on(broker.url) as unit:
        see(unit, 1)
        eventually(lambda: not len(unit.outbox))
        wildsign("backup", "--state", tmp_path / "station", "--out", tmp_path / "backup")
        for number in (2, 3):
            see(unit, number)
        unit.report_effort(id_of(9), unit.clock.stamp(), 864)
        eventually(lambda: not len(unit.outbox))
    station.kill()
    if how == "restore":
        wildsign("restore", tmp_path / "backup", "--state", tmp_path / "restored")
    else:
        (tmp_path / "restored").mkdir()
        shutil.copy(tmp_path / "backup", tmp_path / "restored" / "station.sqlite")
    station = processes.station("--broker", broker.url, "--state", tmp_path / "restored")
    with unit_on(broker.url) as unit:
        unit.ask_for_an_answer()
        eventually(lambda: [bool(one["picture"]) for one in station.sightings()] == [True] * 3)
    assert b",0.01," in fetch(station.url + "reports/events")
    assert b"None needs attention" in fetch(station.url + "units")


def test_a_full_disk_at_the_station_shows_on_its_pages_and_loses_nothing(unit_on, processes, broker, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs root, for a small disk")
    try:
        station = processes.station("--broker", broker.url, "--state", disk / "station")
        with unit_on(broker.url) as unit:
            see(unit, 1)
            eventually(lambda: not len(unit.outbox))
            subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k", "count=1000"], capture_output=True)
            for number in range(2, 6):
                see(unit, number)
            eventually(lambda: b"cannot be written" in fetch(station.url))
            assert b"disk is full" in fetch(station.url + "units")
            assert id_of(1).encode() in fetch(station.url + "reports/csv")
            (disk / "filler").unlink()
            eventually(lambda: len(station.sightings()) == 5, 60)
    finally:
        subprocess.run(["umount", "-l", disk], check=True)


def test_a_lesson_reaches_a_live_stream_and_counts_from_its_next_visit(
    unit_on, bundle_path, processes, broker, tmp_path
):
    station = processes.station("--broker", broker.url, "--state", tmp_path / "station", "--bundle", bundle_path)
    film, stop = Film(), threading.Event()

    def frames():
        yield from film.still(6)
        for tick, frame in enumerate(film.walk("deer", 3, start=20)):
            if tick == 12:  # in the middle of the visit
                eventually(station.sightings)
                post(station.url + "species/rename", old="deer", new="roe deer")
                post(post(station.url + "lessons") + "/roll-out", unit="ridge")
                eventually(lambda: unit.update_waiting)
            yield frame
        yield from film.still(8)
        yield from film.walk("deer", 3, start=20)

    with unit_on(broker.url) as unit:
        run.watch_camera(unit, fake_camera(frames(), stop), stop)
        eventually(lambda: not len(unit.outbox))
    said = [(one["species"], one["label"]) for one in sorted(station.sightings(), key=lambda one: one["sequence"])]
    assert said == [("deer", "roe deer"), ("roe deer", "roe deer")]
