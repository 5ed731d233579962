"""The unit's voice: visits become alerts in the outbox, and its state becomes health messages."""

import json
import logging
import math
import secrets
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from edge import board
from edge.backends import is_jetson
from edge.clock import Clock, Stamp
from edge.delivery.courier import TEST_ID, Courier
from edge.delivery.evidence import Evidence
from edge.delivery.orders import carry_out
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
    loose_fields,
)
from wildsign.photos import Box
from wildsign.service import notify_systemd
from wildsign.storage import write_atomically

ROOM_BYTES = 4_000_000  # freed at a time when the disk is full
CHORE_SECONDS = 10.0
COURIER_STALL_SECONDS = 60.0
GAP_TOLD_SECONDS = 7 * 86400
GAP = "The station was restored from a backup, and lacks older sightings that this unit no longer holds."
ENGINES = "engines.json"  # how they last did, for a wake that does not open them
_URGENCY = {"person": Priority.PEOPLE_ALERT, "vehicle": Priority.PEOPLE_ALERT, "unknown": Priority.UNKNOWN_ALERT}

log = logging.getLogger(__name__)


class Unit:
    def __init__(
        self,
        settings: UnitSettings,
        recogniser: Recogniser | None,  # None: it is opened when there is first something to look at
        updates: Updates,
        cameras: Sequence[CameraHealth] = (),
        faults: Sequence[str] = (),
    ) -> None:
        self.settings, self._recogniser, self._updates = settings, recogniser, updates
        self.species, self._opened = updates.species, ExitStack()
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
        counters = self.outbox.counters
        counters["install"] = counters["install"] or secrets.randbits(32)
        on_order = partial(carry_out, evidence=self._evidence, outbox=self.outbox)
        self.courier = Courier(settings, self.outbox, self._health, self._receive_update, on_order)
        self.courier.start()

    @property
    def recogniser(self) -> Recogniser:
        if self._recogniser is None:
            many_visits = bool(self.settings.wake_minutes)
            opened = Recogniser(self._updates.bundle.model, self.species, self.settings.backend, many_visits)
            self._recogniser = self._opened.enter_context(closing(opened))
        return self._recogniser

    def close(self) -> None:
        self._count_dropped_frames()
        self.courier.close(self.farewell)
        self.outbox.close()
        if self._recogniser and self.settings.wake_minutes:
            with suppress(OSError):
                write_atomically(self.settings.state / ENGINES, json.dumps(self._engines()).encode())
        self._opened.close()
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
            clarity=(visit.seen and visit.seen.clarity) or None,
            infrared=bool(visit.seen and visit.seen.infrared),
            rule=visit.rule,
            camera=camera_name(visit.camera),
            duration=round(min(visit.duration, 1e6), 1),
            species_set=self.species.id,
            sequence=self.outbox.counters["sequence"],
        )
        unknown = verdict.outcome == "unknown"
        urgency = _URGENCY.get(verdict.outcome, Priority.ALERT)
        envelopes = [Envelope("alerts", alert.id, alert.revision, urgency, alert.encode())]
        if visit.seen and verdict.outcome in ("known", "unknown"):
            features = encode_features(self._updates.bundle.model.id, visit.seen.features)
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

    def report_effort(
        self, effort_id: str, start: Stamp, duration: float, camera: str = "", by_wakes: bool = False
    ) -> None:
        """The same id again lengthens the interval."""
        effort = Effort(
            **start,
            id=effort_id,
            revision=int(duration),
            duration=round(duration, 1),
            camera=camera_name(camera),
            latitude=self.settings.latitude,
            longitude=self.settings.longitude,
            by_wakes=by_wakes,
        )
        self.outbox.put([Envelope("effort", effort.id, effort.revision, Priority.EFFORT, effort.encode())])
        self.courier.wake()

    def ask_for_an_answer(self) -> None:
        """Queue an alert that the station acknowledges and does not count."""
        alert = Alert.for_test(self.settings.unit, TEST_ID, self.clock.stamp())
        self.outbox.put([Envelope("alerts", alert.id, 0, Priority.EFFORT, alert.encode())])
        self.courier.wake()

    def note_camera(self, fault: str | None) -> None:
        if fault != self._camera_fault:
            log.warning("%s", fault or "The camera works again.")
            self._camera_fault = fault
            self.courier.send_health()

    @property
    def update_waiting(self) -> bool:
        return self.species is not self._updates.species

    def tick(self, between_visits: bool = True) -> None:
        """Call it from the loop that does the work, so that the watchdog is fed by real progress only."""
        if between_visits and self.update_waiting:
            self.species = self._updates.species
            if self._recogniser:
                self._recogniser.use(self.species)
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
        """Known animals' frames go first, then what was delivered, unsent pictures and unknowns' frames."""
        while (excess := int(self._evidence.size + self.outbox.size - self.settings.disk_quota_mb * 1e6)) > 0:
            evidence, outbox = self._evidence, self.outbox
            spare = evidence.drop(excess, False) or outbox.drop_delivered(excess // 5000 + 1)
            if not (spare or outbox.drop_pictures(excess) or evidence.drop(excess, True)):
                break
        self._count_dropped_frames()

    def _count_dropped_frames(self) -> None:
        self.outbox.counters["dropped frames"] += self._evidence.take_dropped()

    def _receive_update(self, payload: bytes) -> None:
        self._updates.receive(payload)
        if self._updates.fault:
            self.courier.send_health()

    def _engines(self) -> dict[str, Any]:
        if recogniser := self._recogniser:
            latency = recogniser.encoder.latency and round(1000 * recogniser.encoder.latency, 1)
            return {"backend": recogniser.backend_name, "latency_ms": latency, "faults": recogniser.faults}
        with suppress(OSError):
            return loose_fields((self.settings.state / ENGINES).read_bytes())
        return {}

    def _health(self) -> Health:
        bundle, settings, age = self._updates.bundle, self.settings, self.frame_age()
        counters, engines = dict(self.outbox.counters), self._engines()
        gap = GAP if abs(time.time() - counters.get("gap found", -math.inf)) < GAP_TOLD_SECONDS else None
        own = self.outbox.fault, self._evidence.fault, self._updates.fault, gap
        faults = [fault[:300] for fault in (*own, *self.faults, *engines.get("faults", ())) if fault]
        return Health(
            **self.clock.stamp(),
            run=self._run,
            install=f"{counters['install']:08x}",
            timezone=self.clock.zone_name,
            interval=60 * (settings.wake_minutes or settings.health_minutes),
            frame_age=None if age is None else round(age, 1),
            camera_fault=self._camera_fault and self._camera_fault[:300],
            backend=engines.get("backend", ""),
            has_gpu=is_jetson(),
            latency_ms=engines.get("latency_ms"),
            backlog=len(self.outbox),
            disk_free_mb=board.free_megabytes(settings.state),
            temperature=board.temperature(),
            power_mode=self._power_mode,
            bundle=bundle.species.id,
            model=bundle.model.id,
            encoder=bundle.model.encoder_id,
            species_set=self.species.id,
            false_unknown_rate=None if self.species.rules.lacking else self.species.rules.false_unknown_rate,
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
