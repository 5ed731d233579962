"""The unit's voice: visits become alerts in the outbox, and its state becomes health messages."""

import logging
import secrets
import time
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress

from edge import board
from edge.backends import is_jetson
from edge.clock import Clock, Stamp
from edge.courier import Courier
from edge.crops import picture
from edge.evidence import Evidence
from edge.outbox import Letter, Outbox, Priority
from edge.recogniser import Recogniser
from edge.settings import UnitSettings
from edge.updates import Updates
from edge.visits import Visit
from wildsign.images import to_jpeg
from wildsign.messages import MAX_CAMERA_BYTES, MAX_PICTURE_BYTES, Alert, Effort, Health, Status, encode_features
from wildsign.service import notify_systemd

ROOM_BYTES = 4_000_000  # freed at a time when the disk is full
CHORE_SECONDS = 10.0
COURIER_STALL_SECONDS = 60.0

log = logging.getLogger(__name__)


class Unit:
    def __init__(self, settings: UnitSettings, recogniser: Recogniser, updates: Updates) -> None:
        self.settings, self.recogniser, self._updates = settings, recogniser, updates
        self.clock = Clock(settings.timezone)
        self.frame_age: Callable[[], float | None] = lambda: None
        self.farewell = Status(state="stopped")
        self._camera_fault: str | None = None
        self._run, self._power_mode, self._chores_due = secrets.token_hex(4), board.power_mode(), 0.0
        self._evidence = Evidence(settings.state / "evidence")
        self.outbox = Outbox(settings.state / "outbox.sqlite", lambda: self._evidence.drop(ROOM_BYTES, unknown=False))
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
        photo = b""
        with suppress(OSError):
            photo = visit.source.read_bytes() if visit.source else b""
        self.outbox.counters["sequence"] += 1
        alert = Alert(
            **stamp,
            id=visit.id or self._id_of_photos(visit, photo),
            revision=visit.revision,
            unit=self.settings.unit,
            outcome=verdict.outcome,
            species=verdict.species,
            nearest=verdict.nearest,
            score=verdict.score,
            typicality=verdict.typicality,
            camera=camera_name(visit.camera),
            duration=round(min(visit.duration, 1e6), 1),
            species_set=self.recogniser.species.id,
            sequence=self.outbox.counters["sequence"],
        )
        unknown = verdict.outcome == "unknown"
        urgency = Priority.UNKNOWN_ALERT if unknown else Priority.ALERT
        letters = [Letter("alerts", alert.id, alert.revision, urgency, alert.encode())]
        if visit.features is not None and verdict.outcome in ("known", "unknown"):
            features = encode_features(self.recogniser.model.id, visit.features)
            letters.append(Letter("features", alert.id, 0, Priority.FEATURES, features))
        if visit.frame is not None:
            jpeg = to_jpeg(picture(visit.frame, visit.box), MAX_PICTURE_BYTES)
            letters.append(
                Letter("pictures", alert.id, 0, Priority.UNKNOWN_PICTURE if unknown else Priority.PICTURE, jpeg)
            )
        self.outbox.put(letters)
        self.courier.wake()
        log.info("Alert %s: %s.", alert.id, verdict.species or verdict.outcome)
        if visit.frame is not None:
            self._keep_evidence(visit, photo, alert.id, unknown)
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
        self.outbox.put([Letter("effort", effort.id, effort.revision, Priority.EFFORT, effort.encode())])
        self.courier.wake()

    def ask_for_an_answer(self) -> None:
        """Queue an alert that the station acknowledges and does not count."""
        alert = Alert.for_test(self.settings.unit, str(uuid.UUID(int=0)), self.clock.stamp())
        self.outbox.put([Letter("alerts", alert.id, 0, Priority.ALERT, alert.encode())])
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
        now = time.monotonic()
        if now >= self._chores_due:
            self._chores_due = now + CHORE_SECONDS
            if now - self.courier.beat < COURIER_STALL_SECONDS:
                notify_systemd("WATCHDOG=1")
            if self.outbox.fault or self.outbox.unsaved:
                self.outbox.retry_disk()
            if self.outbox.fault and board.free_megabytes(self.settings.state) * 1e6 < ROOM_BYTES:
                self._evidence.drop(ROOM_BYTES, unknown=False) or self._evidence.drop(ROOM_BYTES, unknown=True)

    def _id_of_photos(self, visit: Visit, photo: bytes) -> str:
        """The same photos always get the same id, so that reading them again adds no second sighting."""
        identity = self.settings.unit, visit.camera, visit.files[0], zlib.crc32(photo)
        return str(uuid.uuid5(uuid.NAMESPACE_URL, ascii(identity)))

    def _keep_evidence(self, visit: Visit, photo: bytes, alert_id: str, unknown: bool) -> None:
        with suppress(OSError):
            if visit.source and photo:
                self._evidence.keep(alert_id + visit.source.suffix.lower(), photo, unknown)
            elif not visit.source and visit.frame is not None:
                self._evidence.keep(f"{alert_id}.jpg", to_jpeg(visit.frame), unknown)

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

    def _health(self) -> bytes:
        recogniser, settings, age = self.recogniser, self.settings, self.frame_age()
        faults = [fault[:300] for fault in (self.outbox.fault, self._updates.fault, *recogniser.faults) if fault]
        counters = dict(self.outbox.counters)
        return Health(
            **self.clock.stamp(),
            run=self._run,
            interval=60 * (settings.wake_minutes or settings.health_minutes),
            frame_age=None if age is None else round(age, 1),
            camera_fault=self._camera_fault and self._camera_fault[:300],
            backend=recogniser.backend.name,
            has_gpu=is_jetson(),
            latency_ms=recogniser.latency and round(1000 * recogniser.latency, 1),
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
        ).encode()


def camera_name(name: str) -> str:
    """Short enough for an alert, and still distinct."""
    plain = "".join(letter if letter.isprintable() and letter not in '"\\' else "_" for letter in name).encode()
    if len(plain) > MAX_CAMERA_BYTES:
        plain = plain[: MAX_CAMERA_BYTES - 9] + b"~%08x" % zlib.crc32(plain)
    return plain.decode(errors="ignore")
