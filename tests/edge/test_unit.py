import errno
import json
import os
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from edge import run
from edge.backends import NoRuntimeError
from edge.clock import uptime
from edge.delivery.updates import Updates
from edge.trail.cards import Cards
from edge.trail.ledger import Ledger
from edge.unit import Unit
from edge.vision.episode import Frame
from edge.vision.thumbnails import thumbnail_of
from edge.vision.visits import Visit
from tests.support.films import Film
from tests.support.processes import Mosquitto, Radio, eventually, fetch
from tests.support.records import alert, envelope, id_of, unit_settings
from wildsign.demo.scenes import draw_photos
from wildsign.images import to_jpeg
from wildsign.listings import read_unlabelled
from wildsign.species import Verdict, as_update

NOISE = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)


@pytest.fixture
def start_unit(bundle, recogniser, tmp_path):
    started = []

    def start(state=tmp_path / "unit", **settings):
        state.mkdir(exist_ok=True)
        started.append(Unit(unit_settings(state, **settings), recogniser, Updates(bundle, state)))
        return started[-1]

    yield start
    for unit in started:
        unit.close()
    recogniser.use(bundle.species)


@pytest.fixture
def station(processes, broker, tmp_path):
    return processes.station("--broker", broker.url, "--state", tmp_path / "station")


def see(unit, number, outcome="known", frame=NOISE):
    frame = None if frame is None else Frame(0, to_jpeg(frame), thumbnail_of(frame))
    unit.report(Visit(Verdict(outcome, "fox", 0.5, 0.5), id_of(number), frame=frame), unit.clock.stamp())


def kinds(unit):
    return [one.kind for one in unit.outbox.first(10_000)]


def test_the_quota_takes_known_frames_then_pictures_then_unknown_frames_and_says_so(start_unit, tmp_path):
    unit = start_unit(disk_quota_mb=0.25)
    see(unit, 0, "unknown")
    for number in range(1, 60):
        see(unit, number)
    assert [path.name for path in (tmp_path / "unit/evidence").rglob("*.jpg")] == [f"{id_of(0)}.jpg"]
    assert kinds(unit).count("alerts") == 60
    assert 0 < kinds(unit).count("pictures") == 60 - unit.outbox.counters["dropped pictures"] < 60
    assert unit.outbox.counters["dropped frames"] == 59


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(path):
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)), path.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def test_on_a_full_disk_the_unit_starts_sends_and_leaves_a_stray_file(small_disk, start_unit, station, broker):
    fill(small_disk / "stray")
    size = (small_disk / "stray").stat().st_size
    unit = start_unit(small_disk, broker=broker.url)
    see(unit, 1)
    eventually(lambda: len(station.sightings()) == 1 and not kinds(unit))
    unit.courier.send_health()
    eventually(lambda: b"Dropped pictures: 1" in fetch(station.url + "units"))
    assert b"Disk full" in fetch(station.url + "units")
    assert (small_disk / "stray").stat().st_size == size


def test_as_the_disk_fills_pictures_go_and_every_alert_reaches_it_in_the_end(small_disk, start_unit):
    unit = start_unit(small_disk)
    for number in range(5):
        see(unit, number)
    fill(small_disk / "stray")
    for number in range(5, 150):
        see(unit, number)
    assert kinds(unit).count("alerts") == 150
    assert kinds(unit).count("pictures") < 150
    (small_disk / "stray").unlink()
    unit.tick()
    with closing(type(unit.outbox)(small_disk / "outbox.sqlite")) as reopened:
        assert [one.kind for one in reopened.first(999)].count("alerts") == 150


@pytest.mark.parametrize("blocked", ["outbox.sqlite", "evidence/unknown"])
def test_a_fault_costs_no_evidence_while_the_disk_has_room(start_unit, tmp_path, blocked):
    (path := tmp_path / "unit" / blocked).parent.mkdir(parents=True)
    path.mkdir() if blocked == "outbox.sqlite" else path.touch()
    unit = start_unit()
    for number, outcome in enumerate(("known", "unknown", "known")):
        see(unit, number, outcome)
    unit.tick()
    assert len(unit._health().faults) == 1
    assert len(list((tmp_path / "unit/evidence/known").iterdir())) == 2


def test_a_budget_that_extras_have_used_lets_alerts_through_people_last_of_all_and_says_so(start_unit, station, broker):
    unit = start_unit(broker=broker.url, daily_budget_kb=20)
    for number in range(30):
        unit.report_effort(id_of(number), unit.clock.stamp(), 1)
    eventually(lambda: b"pictures, effort and health wait for tomorrow" in fetch(station.url + "units"))
    for number in range(12):
        see(unit, number, "unknown", frame=None)
    eventually(lambda: b"spent: alerts wait" in fetch(station.url + "units"))
    see(unit, 99, "person", frame=None)
    eventually(lambda: "person" in [one["outcome"] for one in station.sightings()])
    assert 5 <= len(station.sightings()) < 13


def test_what_never_left_before_the_link_broke_is_not_charged(start_unit):
    with socket.create_server(("127.0.0.1", 0)) as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        unit = start_unit(broker=f"127.0.0.1:{stalled.getsockname()[1]}", daily_budget_kb=100)
        unit.outbox.put([envelope(alert(number)) for number in range(50)])
        with stalled.accept()[0] as connection:
            connection.recv(999)
            connection.sendall(b"\x20\x02\0\0")  # CONNACK
            connection.sendall(b"\x90\x04" + connection.recv(999)[2:4] + b"\1\1")  # SUBACK, and then it reads no more
            eventually(lambda: unit.outbox.counters["budget spent"] > 25_000)
        eventually(lambda: 0 < unit.outbox.counters["budget spent"] < 10_000)


def test_a_days_budget_holds_pictures_back_and_lets_text_through(start_unit, station, broker):
    unit = start_unit(broker=broker.url, daily_budget_kb=30)
    for number in range(8):
        see(unit, number)
    eventually(lambda: len(station.sightings()) == 8)
    time.sleep(1.5)
    assert sum(bool(one["picture"]) for one in station.sightings()) + kinds(unit).count("pictures") == 8
    assert kinds(unit).count("pictures") >= 4


def test_a_picture_too_large_for_the_broker_blocks_nothing(start_unit, processes, tmp_path):
    strict = Mosquitto(processes, "max_packet_size 3000").start()
    station = processes.station("--broker", strict.url, "--state", tmp_path / "station")
    unit = start_unit(broker=strict.url)
    see(unit, 1)
    eventually(lambda: "oversize" in strict.process.output())
    see(unit, 2, frame=np.full((40, 40, 3), 99, np.uint8))
    eventually(lambda: [bool(one["picture"]) for one in station.sightings()] == [True, False])


def test_with_a_plain_subscriber_the_brokers_word_is_enough(start_unit, broker):
    patient = start_unit(broker=broker.url)
    see(patient, 1)
    content = start_unit(patient.settings.state.with_name("other"), broker=broker.url, acknowledged_by="broker")
    see(content, 1)
    eventually(lambda: not kinds(content))
    assert kinds(patient) == ["alerts", "pictures"]


def test_resending_to_a_silent_station_backs_off(start_unit, broker, processes, monkeypatch):
    monkeypatch.setattr("edge.delivery.courier.PATIENCE_SECONDS", 0.5)
    listener = processes.start("mosquitto_sub", "-p", broker.port, "-h", "127.0.0.1", "-t", "wildsign/+/alerts")
    unit = start_unit(broker=broker.url)
    unit.outbox.put([envelope(alert(number)) for number in range(500)])
    time.sleep(6)
    assert 0 < listener.output().count("\n") <= 50 + 6


def test_the_backlog_arrives_after_a_late_broker_and_a_hundred_drops(start_unit, station, broker, monkeypatch):
    monkeypatch.setattr("wildsign.link.LONGEST_RECONNECT_SECONDS", 0.02)

    def resources():
        return sum(one.name != "radio" for one in threading.enumerate()), len(os.listdir("/dev/fd"))  # noqa: PTH208

    broker.kill()
    with closing(Radio(broker.port)) as radio:
        unit = start_unit(broker=radio.url)
        see(unit, 0, frame=None)
        broker.start()
        eventually(station.sightings)
        before = resources()
        for number in range(1, 101):
            see(unit, number, frame=None)
            eventually(unit.courier.link.connected.is_set)
            radio.reset()
            time.sleep(0.04)
        eventually(lambda: len(station.sightings()) == 101 and not kinds(unit))
        eventually(lambda: all(now <= then + 2 for now, then in zip(resources(), before, strict=True)), 5)


def fake_camera(frames, stop):
    def next_frame(timeout):
        frame = next(frames, None)
        if frame is None:
            return stop.set()
        return uptime() + frame[1], frame[0]

    return SimpleNamespace(next_frame=next_frame, fault=None, frame_age=0.0)


def test_capture_goes_on_while_the_broker_accepts_and_never_answers(start_unit):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        unit, film, stop = start_unit(broker=f"127.0.0.1:{mute.getsockname()[1]}"), Film(), threading.Event()
        run.watch_camera(unit, fake_camera(iter([*film.still(2), *film.walk("deer", 3)]), stop), stop)
        assert not unit.courier.link.connected.is_set()
        assert json.loads(unit.outbox.first(1)[0].payload)["species"] == "deer"


def test_five_hundred_black_frames_are_one_notice_and_no_watching(start_unit, monkeypatch, caplog):
    monkeypatch.setattr(run, "BLIND_SECONDS", 0)
    unit, stop = start_unit(), threading.Event()
    passes = unit.recogniser.detector.passes
    run.watch_camera(unit, fake_camera(Film().still(100, light=0.0), stop), stop)
    assert [record.message for record in caplog.records if record.name == "edge.unit"] == ["The lens shows nothing."]
    assert (unit.recogniser.detector.passes, kinds(unit)) == (passes, [])


def test_the_watchdog_is_fed_only_while_the_courier_also_lives(start_unit, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0wildsign-test-{os.getpid()}")
        systemd.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@wildsign-test-{os.getpid()}")
        monkeypatch.setattr("edge.unit.CHORE_SECONDS", 0)
        unit = start_unit()
        unit.tick()
        assert systemd.recv(99) == b"WATCHDOG=1"
        monkeypatch.setattr("edge.unit.COURIER_STALL_SECONDS", -1)
        unit.tick()
        with pytest.raises(BlockingIOError):
            systemd.recv(99)


def teach_after_the_first_alert(unit, monkeypatch):
    """Returns the alerts' species as they come. The update renames every species, and drops the first."""
    old, report, named = unit.recogniser.species, unit.report, []
    rules = {"names": [name.upper() for name in old.rules.names[1:]], "likeness": old.rules.likeness[1:]}
    new = replace(old, rules=old.rules.model_copy(update=rules), prototypes=old.prototypes[1:], head=old.head[1:])

    def report_and_teach(visit, stamp):
        report(visit, stamp)
        named.append(visit.verdict.species)
        unit._receive_update(as_update(new.content))

    monkeypatch.setattr(unit, "report", report_and_teach)
    return named


def test_an_update_counts_from_the_next_visit_in_a_folder(start_unit, monkeypatch, tmp_path):
    unit = start_unit()
    named = teach_after_the_first_alert(unit, monkeypatch)
    bursts = read_unlabelled(draw_photos(tmp_path / "card", {"deer": 2, "fox": 2}, seed=1))
    with closing(Ledger(tmp_path / "ledger")) as ledger:
        Cards(unit, ledger, tmp_path / "card", threading.Event()).take_in(bursts)
    assert named == ["deer", "DEER", "FOX", "FOX"]


def test_an_update_counts_from_the_next_visit_on_a_live_camera(start_unit, monkeypatch):
    unit, film = start_unit(), Film()
    named = teach_after_the_first_alert(unit, monkeypatch)
    frames = [*film.still(6), *film.walk("deer", 3, start=20), *film.still(8), *film.walk("deer", 3, start=20)]
    stop = threading.Event()
    run.watch_camera(unit, fake_camera(iter(frames), stop), stop)
    assert named == ["deer", "deer", "DEER", "DEER"]  # each is announced early, then decided


def test_with_no_runtime_a_live_unit_stays_up_says_so_and_tries_again(
    bundle_path, recogniser, station, broker, tmp_path, monkeypatch
):
    opening, stop = Mock(side_effect=NoRuntimeError("It aborts.")), threading.Event()
    for module in ("edge.run", "edge.unit"):
        monkeypatch.setattr(f"{module}.Recogniser", opening)
    monkeypatch.setattr(run, "RETRY_SECONDS", 0.5)
    monkeypatch.setattr(recogniser, "close", lambda: None)
    settings = unit_settings(tmp_path / "unit", broker.url, bundle=bundle_path, source="/dev/video99")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run.run_unit, settings, stop)
        try:
            eventually(lambda: b"It cannot recognise. It aborts." in fetch(station.url + "units"))
            opening.configure_mock(side_effect=None, return_value=recogniser)
            eventually(lambda: b"It aborts" not in fetch(station.url + "units"))
        finally:
            stop.set()
    running.result()
