"""The unit's loops: a live camera, a video, photos, and one wake of the low-power mode."""

import logging
import math
import sqlite3
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

from edge.clock import uptime
from edge.delivery.updates import Updates
from edge.settings import UnitSettings
from edge.sources.camera import Camera, is_live
from edge.sources.card import BLIND, in_parallel, judge_burst
from edge.sources.intake import Intake, by_camera
from edge.sources.video import Watcher, video_visits
from edge.unit import Unit
from edge.vision.recogniser import Recogniser
from edge.vision.visits import Visit
from wildsign.bundle import load_bundle
from wildsign.errors import WildsignError
from wildsign.listings import is_listing, read_unlabelled
from wildsign.messages import PLAUSIBLE_SINCE, Status, utc
from wildsign.photos import Burst
from wildsign.service import notify_systemd, sole_use_of
from wildsign.storage import is_corruption, set_aside

EFFORT_SECONDS = 600.0  # a power cut loses at most this much of the record of watching
BLIND_SECONDS = 10.0

log = logging.getLogger(__name__)


def run_unit(settings: UnitSettings, stop: threading.Event) -> None:
    """Run until `stop` is set, or until the source has ended and every alert is acknowledged."""
    path = Path(settings.source)
    if settings.wake_minutes:
        if not path.is_dir():
            raise WildsignError("The low-power mode needs a folder: check `source`, and that it is mounted.")
        with started_unit(settings, many_visits=True) as unit:
            ledger = settings.state / "intake.sqlite"
            try:
                with closing(Intake(path, ledger)) as intake:
                    _take_in(unit, intake, stop)
            except sqlite3.Error as error:
                # The same photos get the same ids, so a new ledger costs time but doubles no sighting.
                log.error("The record of photos failed (%s). The next wake takes in the rest.", error)
                if is_corruption(error):
                    set_aside(ledger)
            if not unit.outbox.first(1):
                unit.ask_for_an_answer()
            _drain(unit, stop, patient=False)
            asleep = 60 * settings.wake_minutes
            wake = unit.clock.stamp()["time"] + timedelta(seconds=asleep)
            unit.farewell = Status(state="sleeping", wake_in=asleep, wake=wake)
    elif is_live(settings.source):
        with started_unit(settings) as unit, closing(Camera(settings.source)) as camera:
            watch_camera(unit, camera, stop)
    elif is_listing(path) or not path.exists():
        bursts = read_unlabelled(path)
        if path.is_dir() and not (path / "datapackage.json").exists():
            bursts = [tuple(map(by_camera, burst)) for burst in bursts]
        with started_unit(settings, many_visits=True) as unit:
            _replay_photos(unit, bursts, stop)
            _drain(unit, stop, patient=True)
    else:
        with started_unit(settings) as unit:
            _replay_video(unit, path, stop)
            _drain(unit, stop, patient=True)


@contextmanager
def started_unit(settings: UnitSettings, many_visits: bool = False) -> Iterator[Unit]:
    bundle = load_bundle(settings.bundle)
    with sole_use_of(settings.state):
        updates = Updates(bundle, settings.state)
        with (
            closing(Recogniser(bundle.model, updates.species, settings.backend, many_visits)) as recogniser,
            closing(Unit(settings, recogniser, updates)) as unit,
        ):
            notify_systemd("READY=1\nSTATUS=Watching")
            yield unit


def watch_camera(unit: Unit, camera: Camera, stop: threading.Event) -> None:
    watcher, watch = Watcher(unit.recogniser), _Watch(unit)
    unit.frame_age = lambda: camera.frame_age
    sighted_at = uptime()
    while not stop.is_set():
        newest = camera.next_frame(timeout=1)
        if camera.fault:
            _report_all(unit, watcher.interrupt())
        elif newest:
            now, frame = newest
            _report_all(unit, watcher.see(frame, now))
        if not watcher.stream.blind:
            sighted_at = uptime()
        fault = camera.fault or ("The lens shows nothing." if uptime() - sighted_at > BLIND_SECONDS else None)
        unit.note_camera(fault)
        if fault:
            watch.end()
        elif newest and not watcher.stream.blind:
            watch.extend(uptime() - camera.frame_age)
        unit.tick(between_visits=not watcher.stream.recording)
    _report_all(unit, watcher.interrupt())
    watch.end()


def _report_all(unit: Unit, visits: Iterator[Visit], offset: float = 0) -> None:
    for visit in visits:
        unit.report(visit, unit.clock.stamp(offset + (visit.start or 0)))


class _Watch:
    """The present spell of real watching, reported now and then as it grows."""

    def __init__(self, unit: Unit) -> None:
        self._unit, self._id = unit, ""
        self._start = self._end = self._reported = 0.0

    def extend(self, now: float) -> None:
        if not self._id:
            self._id, self._start, self._reported = str(uuid.uuid4()), now, -math.inf
        self._end = now
        if now - self._reported >= EFFORT_SECONDS:
            self._report()

    def end(self) -> None:
        if self._id:
            self._report()
        self._id = ""

    def _report(self) -> None:
        self._unit.report_effort(self._id, self._unit.clock.stamp(self._start), max(self._end - self._start, 0))
        self._reported = self._end


def _replay_video(unit: Unit, path: Path, stop: threading.Event) -> None:
    began, watch = uptime(), _Watch(unit)

    def go_on(seconds: float, between_visits: bool) -> bool:
        watch.extend(began + seconds)
        unit.tick(between_visits)
        return not stop.is_set()

    _report_all(unit, video_visits(unit.recogniser, path, go_on), began)
    watch.end()


def _replay_photos(unit: Unit, bursts: list[Burst], stop: threading.Event, intake: Intake | None = None) -> None:
    for burst, visits in zip(bursts, _judged_by_the_newest_set(unit, bursts), strict=True):
        if stop.is_set():
            return
        causes = visits[0].damaged
        damaged = [photo for photo in burst if causes.get(photo.name, BLIND) != BLIND]
        if not (intake and intake.second_chance(damaged)):
            for photo in damaged:
                log.warning("%s cannot be used: %s.", photo.name, causes[photo.name])
            for visit in visits:
                unit.report(visit, unit.clock.stamp_photo(visit.time))
            if intake and not unit.outbox.unsaved:
                intake.record(burst)
    _report_spans(unit, bursts)


def _judged_by_the_newest_set(unit: Unit, bursts: list[Burst]) -> Iterator[list[Visit]]:
    """Several visits are under way at once, so an update stops them, and they begin again with it."""
    done, latest, jobs = 0, dict[str, Burst](), []
    for burst in bursts:
        jobs.append((burst, latest.get(burst[0].camera, ())))
        latest[burst[0].camera] = burst
    while done < len(bursts):
        unit.tick()
        results = in_parallel(
            lambda job: judge_burst(unit.recogniser, *job), jobs[done:], unit.recogniser.encoder.workers
        )
        with closing(results):
            for visits in results:
                yield visits
                done += 1
                unit.tick(between_visits=False)
                if unit.update_waiting:
                    break


def _report_spans(unit: Unit, bursts: list[Burst]) -> None:
    """A trail camera watched at least from its first photo to its last."""
    times = defaultdict(list)
    for photo in (photo for burst in bursts for photo in burst):
        taken = unit.clock.stamp_photo(photo.time)["time"]
        if taken.timestamp() > PLAUSIBLE_SINCE:
            times[photo.site].append(taken)
    for camera, taken_at in times.items():
        first, last = min(taken_at), max(taken_at)
        effort_id = uuid.uuid5(uuid.NAMESPACE_URL, ascii((unit.settings.unit, camera, first.isoformat())))
        unit.report_effort(
            str(effort_id), unit.clock.stamp_photo(first), min((last - first).total_seconds(), 1e9), camera
        )


def _take_in(unit: Unit, intake: Intake, stop: threading.Event) -> None:
    _replay_photos(unit, intake.new_bursts(), stop, intake)
    now = time.time()
    for camera in sorted(intake.cameras) if now > PLAUSIBLE_SINCE else []:
        # A spell belongs to one position, so that moving the unit starts a new one.
        place = f"{camera} {unit.settings.latitude} {unit.settings.longitude}"
        effort_id, since = intake.watch_since(place, str(uuid.uuid4()), now)
        unit.report_effort(effort_id, unit.clock.stamp_photo(utc(since)), max(now - since, 0), camera)


def _drain(unit: Unit, stop: threading.Event, patient: bool) -> None:
    """Wait until the station has everything. It sends a due update before it answers, so that has come too.

    A `patient` unit keeps no deadline while an alert is waiting, or while the rest moves on.
    """
    deadline, last = time.monotonic() + unit.settings.send_seconds, None
    while (first := unit.outbox.first(1)) and time.monotonic() < deadline and not stop.wait(0.05):
        if patient and (first[0].kind == "alerts" or first != last):
            deadline, last = time.monotonic() + unit.settings.send_seconds, first
        unit.tick()
    unit.tick()
    if left := len(unit.outbox):
        log.info("%d messages stay in the outbox for the next start.", left)
