"""The unit's loops: a live camera, files, and one wake of the low-power mode."""

import logging
import math
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from edge.backends import NoRuntimeError
from edge.clock import uptime
from edge.delivery.outbox import Priority
from edge.delivery.updates import Updates
from edge.settings import UnitSettings
from edge.sources.camera import Camera, is_live
from edge.sources.live import Watcher
from edge.trail.cameras import health_of
from edge.trail.cards import Cards
from edge.trail.ledger import Ledger
from edge.unit import Unit
from edge.vision.recogniser import Recogniser
from edge.vision.visits import Visit
from wildsign.bundle import load_bundle
from wildsign.errors import WildsignError, first_line
from wildsign.listings import read_unlabelled
from wildsign.messages import Status
from wildsign.photos import CLIP_SUFFIXES
from wildsign.service import notify_systemd, sole_use_of

EFFORT_SECONDS = 600.0  # a power cut loses at most this much of the record of watching
BLIND_SECONDS = 10.0
RETRY_SECONDS = 600.0
LEDGER, AWAKE = "intake.sqlite", "awake"

log = logging.getLogger(__name__)


def run_unit(settings: UnitSettings, stop: threading.Event) -> None:
    """Run until `stop` is set, or until the source has ended and every alert is acknowledged."""
    source = Path(settings.source)
    if settings.wake_minutes:
        if is_live(settings.source) or source.is_file():
            raise WildsignError("The low-power mode needs a folder: check `source`.")
        with started_unit(settings) as unit:
            _wake(unit, source, stop)
            asleep = 60 * settings.wake_minutes
            wake = unit.clock.stamp()["time"] + timedelta(seconds=asleep)
            unit.farewell = Status(state="sleeping", wake_in=asleep, wake=wake)
    elif is_live(settings.source):
        with started_unit(settings) as unit:
            if _wait_for_a_runtime(unit, stop):
                with closing(Camera(settings.source)) as camera:
                    watch_camera(unit, camera, stop)
    else:
        bursts = read_unlabelled(source)
        with started_unit(settings, many_visits=source.suffix.lower() not in CLIP_SUFFIXES) as unit:
            with closing(Ledger(settings.state / LEDGER)) as ledger:
                Cards(unit, ledger, source, stop).take_in(bursts)
            _drain(unit, stop, patient=True)


def _wake(unit: Unit, source: Path, stop: threading.Event) -> None:
    awake = unit.settings.state / AWAKE
    with suppress(OSError):
        awake.touch()
    try:
        with closing(Ledger(unit.settings.state / LEDGER)) as ledger:
            Cards(unit, ledger, source, stop).take_in_new()
        with suppress(OSError):
            awake.unlink()
    except NoRuntimeError as error:
        log.error("%s", error)
        unit.faults.append(f"Its new files wait. {error}")
        awake.unlink(missing_ok=True)
    except Exception as error:
        unit.faults.append(f"Its wake crashed: {type(error).__name__}, {first_line(error)}")
        raise
    finally:
        unit.courier.send_health()
        if not unit.outbox.first(1):
            unit.ask_for_an_answer()
        _drain(unit, stop, patient=False)


@contextmanager
def started_unit(settings: UnitSettings, many_visits: bool = False) -> Iterator[Unit]:
    bundle = load_bundle(settings.bundle)
    with sole_use_of(settings.state):
        updates, cameras, faults = Updates(bundle, settings.state), [], []
        if settings.wake_minutes:  # the first word of a wake must not clear what the last one reported
            with closing(Ledger(settings.state / LEDGER)) as ledger:
                cameras = health_of(ledger)
            if (settings.state / AWAKE).exists():
                faults.append("A wake crashed or lost its power before it had finished.")
        with ExitStack() as opened:
            recogniser = None
            with suppress(NoRuntimeError):  # the unit must still come up, to deliver and to say so
                if not settings.wake_minutes:
                    recogniser = Recogniser(bundle.model, updates.species, settings.backend, many_visits)
                    opened.callback(recogniser.close)
            unit = opened.enter_context(closing(Unit(settings, recogniser, updates, cameras, faults)))
            notify_systemd("READY=1\nSTATUS=Watching")
            yield unit


def _wait_for_a_runtime(unit: Unit, stop: threading.Event) -> bool:
    while not stop.is_set():
        try:
            return bool(unit.recogniser)
        except NoRuntimeError as error:
            unit.note_camera(f"It cannot recognise. {error}")
        retry_at = time.monotonic() + RETRY_SECONDS
        while time.monotonic() < retry_at and not stop.wait(1):
            unit.tick()
    return False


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


def _report_all(unit: Unit, visits: Iterator[Visit]) -> None:
    for visit in visits:
        unit.report(visit, unit.clock.stamp(visit.start))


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


def _drain(unit: Unit, stop: threading.Event, patient: bool) -> None:
    """Wait until the station has everything. It sends a due update before it answers, so that has come too.

    A `patient` unit keeps no deadline while an alert is waiting, or while the rest moves on.
    """
    deadline, last = time.monotonic() + unit.settings.send_seconds, None
    while (first := unit.outbox.first(1)) and time.monotonic() < deadline and not stop.wait(0.02):
        if unit.courier.out_of_budget and not (patient and first[0].priority <= Priority.ALERT):
            break
        if patient and (first[0].kind == "alerts" or first != last):
            deadline, last = time.monotonic() + unit.settings.send_seconds, first
        unit.tick()
    unit.tick()
    if left := len(unit.outbox):
        log.info("%d messages stay in the outbox for the next start.", left)
