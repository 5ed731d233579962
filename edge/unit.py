"""The unit's voice: visits become alerts in the outbox, and its state becomes health messages."""

import logging
import secrets
import time
import uuid
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

from edge import board
from edge.backends import is_jetson
from edge.clock import Clock, Stamp
from edge.delivery.courier import Courier
from edge.delivery.evidence import Evidence
from edge.delivery.outbox import Envelope, Outbox, Priority
from edge.delivery.updates import Updates
from edge.settings import UnitSettings
from edge.vision.crops import PICTURE_SIDE, picture, picture_region
from edge.vision.recogniser import Recogniser
from edge.vision.visits import Visit
from wildsign.images import DamagedPhotoError, to_jpeg
from wildsign.messages import (
    MAX_CAMERA_BYTES,
    MAX_COUNT,
    MAX_PICTURE_BYTES,
    Alert,
    CameraHealth,
    Effort,
    Health,
    Status,
    encode_features,
)
from wildsign.photos import Box
from wildsign.service import notify_systemd

ROOM_BYTES = 4_000_000  # freed at a time when the disk is full
CHORE_SECONDS = 10.0
COURIER_STALL_SECONDS = 60.0
_URGENCY = {"person": Priority.PEOPLE_ALERT, "vehicle": Priority.PEOPLE_ALERT, "unknown": Priority.UNKNOWN_ALERT}

log = logging.getLogger(__name__)


class Unit:
    def __init__(
        self,
        settings: UnitSettings,
        recogniser: Recogniser,
        updates: Updates,
        cameras: Sequence[CameraHealth] = (),
        faults: Sequence[str] = (),
    ) -> None:
        self.settings, self.recogniser, self._updates = settings, recogniser, updates
        self.cameras, self.faults, self._watchdog_due = list(cameras), list(faults), 0.0
        self.clock = Clock(settings.timezone)
        self.frame_age: Callable[[], float | None] = lambda: None
        self.farewell = Status(state="stopped")
        self._camera_fault: str | None = None
        self._run, self._power_mode, self._chores_due = secrets.token_hex(4), board.power_mode(), 0.0
        self._evidence = Evidence(settings.state / "evidence")
        self.outbox = Outbox(
            settings.state / "outbox.sqlite",
            lambda: self._disk_is_full() and self._evidence.drop(ROOM_BYTES, unknown=False),
        )
        self.courier = Courier(settings, self.outbox, self._health, self._receive_update)
        self.courier.start()

    def close(self) -> None:
        self._count_dropped_frames()
        self.courier.close(self.farewell)
        self.outbox.close()
        if self.outbox.unsaved:
            log.error("%d messages are lost, because the disk would not take them.", self.outbox.unsaved)

    def report(self, visit: Visit, stamp: Stamp) -> None:
        verdict = visit.verdict
        if verdict.outcome == "empty" and visit.revision == 0:
            return
        original, jpeg, view = _pictures_of(visit)
        self.outbox.counters["sequence"] += 1
        alert = Alert(
            **stamp,
            id=visit.id,
            revision=visit.revision,
            unit=self.settings.unit,
            outcome=verdict.outcome,
            species=verdict.species,
            nearest=verdict.nearest,
            score=verdict.score,
            typicality=verdict.typicality,
            count=min(visit.count, MAX_COUNT) or None,
            boxes=[box.rounded(3) for box in visit.boxes],
            view=view and view.rounded(3),
            nobody=visit.nobody,
            timed_by_file=visit.timed_by_file,
            camera=camera_name(visit.camera),
            duration=round(min(visit.duration, 1e6), 1),
            species_set=self.recogniser.species.id,
            sequence=self.outbox.counters["sequence"],
        )
        unknown = verdict.outcome == "unknown"
        urgency = _URGENCY.get(verdict.outcome, Priority.ALERT)
        envelopes = [Envelope("alerts", alert.id, alert.revision, urgency, alert.encode())]
        if visit.features is not None and verdict.outcome in ("known", "unknown"):
            features = encode_features(self.recogniser.model.id, visit.features)
            envelopes.append(Envelope("features", alert.id, 0, Priority.FEATURES, features))
        if jpeg:
            envelopes.append(
                Envelope("pictures", alert.id, 0, Priority.UNKNOWN_PICTURE if unknown else Priority.PICTURE, jpeg)
            )
        self.outbox.put(envelopes)
        self.courier.wake()
        log.info("Alert %s: %s.", alert.id, verdict.species or verdict.outcome)
        if visit.frame and original:
            suffix = visit.frame.source.suffix.lower() if isinstance(visit.frame.source, Path) else ".jpg"
            self._evidence.keep(alert.id + suffix, original, unknown)
        self._hold_quota()

    def report_effort(self, effort_id: str, start: Stamp, duration: float, camera: str = "") -> None:
        """The same id again lengthens the interval."""
        effort = Effort(
            **start,
            id=effort_id,
            revision=int(duration),
            duration=round(duration, 1),
            camera=camera_name(camera),
            latitude=self.settings.latitude,
            longitude=self.settings.longitude,
        )
        self.outbox.put([Envelope("effort", effort.id, effort.revision, Priority.EFFORT, effort.encode())])
        self.courier.wake()

    def ask_for_an_answer(self) -> None:
        """Queue an alert that the station acknowledges and does not count."""
        alert = Alert.for_test(self.settings.unit, str(uuid.UUID(int=0)), self.clock.stamp())
        self.outbox.put([Envelope("alerts", alert.id, 0, Priority.EFFORT, alert.encode())])
        self.courier.wake()

    def note_camera(self, fault: str | None) -> None:
        if fault != self._camera_fault:
            log.warning("%s", fault or "The camera works again.")
            self._camera_fault = fault
            self.courier.send_health()

    @property
    def update_waiting(self) -> bool:
        return self.recogniser.species is not self._updates.species

    def tick(self, between_visits: bool = True) -> None:
        """Call it from the loop that does the work, so that the watchdog is fed by real progress only."""
        if between_visits and self.update_waiting:
            self.recogniser.use(self._updates.species)
            self.courier.send_health()
        self.feed_watchdog()
        now = time.monotonic()
        if now >= self._chores_due:
            self._chores_due = now + CHORE_SECONDS
            if self.outbox.fault or self.outbox.unsaved:
                self.outbox.retry_disk()
            if self.outbox.fault and self._disk_is_full():
                self._evidence.drop(ROOM_BYTES, unknown=False) or self._evidence.drop(ROOM_BYTES, unknown=True)

    def feed_watchdog(self) -> None:
        """Any thread may call it, whenever it has really got on."""
        now = time.monotonic()
        if now >= self._watchdog_due and now - self.courier.beat < COURIER_STALL_SECONDS:
            self._watchdog_due = now + CHORE_SECONDS
            notify_systemd("WATCHDOG=1")

    def next_reading(self) -> int:
        """A revision above that of every earlier reading of a card, even one whose record is lost."""
        self.outbox.counters["reading"] = max(self.outbox.counters["reading"] + 1, int(time.time()))
        return self.outbox.counters["reading"]

    def has_evidence(self, alert_id: str) -> bool:
        return alert_id in self._evidence

    def _disk_is_full(self) -> bool:
        return board.free_megabytes(self.settings.state) * 1e6 < ROOM_BYTES

    def _hold_quota(self) -> None:
        """Known animals' frames go first, then pictures not yet sent, then unknowns' frames. Alerts never do."""
        while (excess := int(self._evidence.size + self.outbox.size - self.settings.disk_quota_mb * 1e6)) > 0:
            evidence = self._evidence
            if not (evidence.drop(excess, False) or self.outbox.drop_pictures(excess) or evidence.drop(excess, True)):
                break
        self._count_dropped_frames()

    def _count_dropped_frames(self) -> None:
        self.outbox.counters["dropped frames"] += self._evidence.take_dropped()

    def _receive_update(self, payload: bytes) -> None:
        self._updates.receive(payload)
        if self._updates.fault:
            self.courier.send_health()

    def _health(self) -> Health:
        recogniser, settings, age = self.recogniser, self.settings, self.frame_age()
        faults = [
            fault[:300]
            for fault in (
                self.outbox.fault,
                self._evidence.fault,
                self._updates.fault,
                *self.faults,
                *recogniser.faults,
            )
            if fault
        ]
        counters = dict(self.outbox.counters)
        return Health(
            **self.clock.stamp(),
            run=self._run,
            interval=60 * (settings.wake_minutes or settings.health_minutes),
            frame_age=None if age is None else round(age, 1),
            camera_fault=self._camera_fault and self._camera_fault[:300],
            backend=recogniser.backend_name,
            has_gpu=is_jetson(),
            latency_ms=recogniser.encoder.latency and round(1000 * recogniser.encoder.latency, 1),
            backlog=len(self.outbox),
            disk_free_mb=board.free_megabytes(settings.state),
            temperature=board.temperature(),
            power_mode=self._power_mode,
            model=recogniser.model.id,
            species_set=recogniser.species.id,
            false_unknown_rate=recogniser.species.rules.false_unknown_rate,
            refused_set=self._updates.refused,
            dropped={name[8:]: count for name, count in counters.items() if name.startswith("dropped ") and count},
            faults=faults[:10],
            low_power=bool(settings.wake_minutes),
            cameras=sorted(self.cameras, key=lambda camera: not camera.fault),
        )


def _pictures_of(visit: Visit) -> tuple[bytes, bytes, Box | None]:
    """Its frame as the camera gave it, the small picture that is sent, and the part of the frame which that shows."""
    if visit.frame is None:
        return b"", b"", None
    try:
        view = picture_region(visit.frame.pixels(), Box.around(visit.boxes) if visit.boxes else None)
        small = picture(visit.frame.pixels(int(PICTURE_SIDE / view.height)), view)
        return visit.frame.content(), to_jpeg(small, MAX_PICTURE_BYTES), view
    except (DamagedPhotoError, OSError) as error:  # the alert must still go
        log.warning("%s has no picture: %s.", visit.frame.name, error)
        return b"", b"", None


def camera_name(name: str) -> str:
    """Short enough for an alert, and still distinct."""
    plain = "".join(letter if letter.isprintable() and letter not in '"\\' else "_" for letter in name).encode()
    if len(plain) > MAX_CAMERA_BYTES:
        plain = plain[: MAX_CAMERA_BYTES - 9] + b"~%08x" % zlib.crc32(plain)
    return plain.decode(errors="ignore")
