"""Takes in what units send. A message is acknowledged only after its commit, and none is trusted."""

import io
import logging
import queue
import re
import secrets
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from PIL import Image
from pydantic import ValidationError

from station import clocks
from station.clocks import Now
from station.outlets.notices import queue_breakdowns, queue_sighting
from station.proposals import store_effort
from station.settings import StationSettings
from station.store import deployments, lessons, orders, reviews, sightings, units
from station.store.database import Database, fact, put_fact, writing
from station.teaching.rollout import Rollout
from wildsign import messages
from wildsign.errors import NewerFormatError
from wildsign.link import Link
from wildsign.messages import (
    Acks,
    Alert,
    BadMessageError,
    Effort,
    FramePart,
    Health,
    Order,
    Receipt,
    Status,
    decode,
    topic,
)
from wildsign.service import notify_systemd

BATCH = 2000  # messages in one commit
MAX_WAITING = 20_000  # beyond this, messages are ignored, and their units send them again
RECEIPTS_PER_ACK = 100
ORDER_SECONDS = 2.0  # between looks for new orders
MAX_PICTURE_SIDE = 2000

log = logging.getLogger(__name__)


class Incoming(NamedTuple):
    unit: str
    kind: str
    id: str  # from the topic, where it has one
    payload: bytes
    retained: bool
    received: float


class Receiver:
    def __init__(self, settings: StationSettings, database: Database, on_verdict: Callable[[Alert], None]) -> None:
        self._settings, self._database, self._on_verdict = settings, database, on_verdict
        self._waiting: queue.Queue[Incoming] = queue.Queue(MAX_WAITING)
        self._connected_anew = threading.Event()
        self.link = Link(
            settings, [topic("+", name) for name in messages.FROM_UNITS], self._enqueue, self._connected_anew.set
        )
        self._rollout = Rollout(self.link)
        self._run, self._serials = secrets.token_hex(4), {row["unit"]: row["serial"] for row in units.every(database)}
        self._restored = bool(fact(database, "restored from"))
        self._present: set[str] = set()  # units that are connected and take orders
        self._ordered: dict[str, object] = {}  # what each of those was last told
        self._orders_due = 0.0
        self.fault: str | None = None
        self.behind_until = 0.0  # a time that a unit has shown to be past, though the station's clock may not say so

    def serve(self, stop: threading.Event) -> None:
        while not stop.is_set():
            batch = []
            with suppress(queue.Empty):
                batch.append(self._waiting.get(timeout=0.25))
                while len(batch) < BATCH:
                    batch.append(self._waiting.get_nowait())
            try:
                self.take(batch)
                if self._connected_anew.is_set():
                    self._connected_anew.clear()
                    self._call_units()
            except sqlite3.OperationalError as error:
                log.error("The database cannot be written (%s). The units keep their messages.", error)
                self.fault = f"The station's database cannot be written ({error})."
                stop.wait(1)
            notify_systemd("WATCHDOG=1")

    def _enqueue(self, name: str, payload: bytes, retained: bool) -> None:
        _, unit, kind, *rest = name.split("/")
        if re.fullmatch(messages.UNIT_PATTERN, unit) and payload:
            # One byte over the limit is enough to refuse it by.
            kept = payload[: messages.MAX_MESSAGE_BYTES + 1]
            with suppress(queue.Full):
                self._waiting.put_nowait(Incoming(unit, kind, "".join(rest)[:50], kept, retained, time.time()))

    def _call_units(self) -> None:
        """Tell them that the station is back, so that none waits out a long back-off."""
        self._present.clear()
        for unit in units.names(self._database):
            self._answer(unit, qos=0)

    def _answer(self, unit: str, qos: int = 1, **fields: object) -> None:
        since = self._serials.get(unit, 0 if self._restored else None)
        acks = Acks.model_validate({**fields, "run": self._run, "since": since})
        self.link.publish(topic(unit, "acks"), acks.encode(), qos)

    def take(self, batch: list[Incoming]) -> None:
        answers: dict[tuple[str, str], list[Receipt]] = defaultdict(list)
        verdicts: list[Alert] = []
        serials = self._commit(batch, answers, verdicts) if batch else {}
        # Updates and orders go first, because a unit in the low-power mode sleeps as soon as it is answered.
        self._rollout.send_due(self._database, self._present, {one.unit for one in batch if one.kind == "health"})
        waiting = self._orders_for({one.unit for one in batch if one.kind == "health" or _is_frame(one)})
        for (unit, answer), receipts in answers.items():
            for start in range(0, len(receipts), RECEIPTS_PER_ACK):
                some = {answer: receipts[start : start + RECEIPTS_PER_ACK]}
                self._answer(unit, 1, **some, serial=serials[unit], orders=waiting.pop(unit, None))
        for unit, its_orders in waiting.items():
            self._answer(unit, orders=its_orders)
        for alert in verdicts:
            self._on_verdict(alert)

    def _commit(
        self, batch: list[Incoming], answers: dict[tuple[str, str], list[Receipt]], verdicts: list[Alert]
    ) -> dict[str, int]:
        database = self._database
        with writing(database):
            latest = fact(database, "latest time")
            for message in batch:
                try:
                    receipt, answer = self._store(message, Now(message.received, latest), verdicts), "stored"
                except NewerFormatError as error:  # unanswered, so that the unit keeps it
                    log.warning("From %s: %s", message.unit, error)
                    units.note_newer_format(database, message.unit, message.received)
                    continue
                except BadMessageError as error:
                    log.warning("A message on %s's %s was rejected: %r", message.unit, message.kind, str(error))
                    units.add_reject(
                        database, message.unit, message.kind, str(error), message.payload, message.received
                    )
                    receipt, answer = _receipt_of(message), "rejected"
                if receipt:
                    answers[message.unit, answer].append(receipt)
            put_fact(database, "latest time", max(latest, batch[-1].received))
            serials = {unit: units.answer(database, unit, batch[-1].received) for unit in {unit for unit, _ in answers}}
        self.fault = None
        return serials

    def _orders_for(self, just_heard: set[str]) -> dict[str, list[Order]]:
        """For units that have just spoken, and those that were not told of them yet."""
        asked = just_heard
        if (now := time.monotonic()) >= self._orders_due:
            self._orders_due, asked = now + ORDER_SECONDS, self._present
        waiting = {}
        for unit in (asked | just_heard) & self._present:
            found = orders.open_for(self._database, unit)
            if found and (unit in just_heard or found != self._ordered.get(unit)):
                waiting[unit] = found
            self._ordered[unit] = found
        return waiting

    def _store(self, message: Incoming, now: Now, verdicts: list[Alert]) -> Receipt | None:
        database, (unit, kind, _, payload, retained, _) = self._database, message
        if kind == "alerts":
            alert = decode(Alert, payload).model_copy(update={"unit": unit})
            if not alert.test and _store_alert(database, alert, now):
                queue_sighting(database, self._settings.notify, alert)
                verdicts.append(alert)
            return Receipt(kind="alerts", id=alert.id, revision=alert.revision)
        if kind == "effort":
            effort = decode(Effort, payload)
            store_effort(database, unit, effort, now)
            return Receipt(kind="effort", id=effort.id, revision=effort.revision)
        if kind == "status":
            units.put_status(database, unit, decode(Status, payload), now.time, retained)
            self._rollout.forget(unit)
            self._present.discard(unit)
        elif kind == "health" and not retained:
            self._store_health(unit, decode(Health, payload), now)
        elif kind in ("pictures", "features"):
            if not (receipt := _receipt_of(message)):
                raise BadMessageError("its topic does not end in an alert's id")
            _store_attachment(database, message, receipt)
            return receipt
        return None

    def _store_health(self, unit: str, health: Health, now: Now) -> None:
        database, clock_error = self._database, health.time.timestamp() - now.time
        if now.is_behind(health.time.timestamp()):
            self.behind_until, clock_error = now.latest, 0
        queue_breakdowns(database, self._settings.notify, unit, health, now.time)
        units.put_health(database, unit, health, clock_error, now.time)
        clocks.learn_boot(database, unit, health, now)
        lessons.note_running(database, unit, health.species_set)
        if health.bundle:
            lessons.note_model(database, health.model, health.encoder)
            self._present.add(unit)


def _store_alert(database: Database, alert: Alert, now: Now) -> bool:
    """The highest revision wins. Says whether this brought a new verdict."""
    if not (earlier := sightings.find(database, alert.id)):
        if orders.erasure_of(database, alert.id, alert.unit) == "delete":
            return False
        earlier = sightings.take_over(database, alert)
    if earlier and earlier["unit"] != alert.unit:
        raise BadMessageError("its id belongs to another unit's alert")
    if earlier and earlier["revision"] >= alert.revision:
        return False
    timing = clocks.timing_of(database, alert.unit, alert.camera, alert, now)
    if alert.timed_by_file and timing.clock == "right":
        timing = timing._replace(clock="file")
    if earlier:
        sightings.put(database, alert, timing, now.time)
        return (earlier["outcome"], earlier["species"]) != (alert.outcome, alert.species)
    orders.erase_if_too_near(database, alert)
    deployments.ensure_first(database, deployments.Camera(alert.unit, alert.camera))
    sightings.put(database, alert, clocks.keep_order(database, alert.unit, alert.sequence, timing), now.time)
    clocks.carry_correction(database, alert.unit, alert.camera, "sightings", alert.id, timing, now.time)
    return True


def _store_attachment(database: Database, message: Incoming, receipt: Receipt) -> None:
    unit, payload = message.unit, message.payload
    if receipt.kind == "frames":
        orders.put_part(database, receipt.id, unit, FramePart.decode(payload))
    elif (erased := orders.erasure_of(database, receipt.id, unit)) and (
        erased == "delete" or receipt.kind == "pictures"
    ):
        return
    elif receipt.kind == "pictures":
        _check_picture(payload)
        sightings.put_picture(database, receipt.id, unit, payload)
    else:
        messages.decode_features(payload)
        if sightings.put_features(database, receipt.id, unit, payload):
            reviews.touch(database, receipt.id)


def _is_frame(message: Incoming) -> bool:
    return message.kind == "pictures" and message.id.endswith(messages.FRAME_SUFFIX)


def _receipt_of(message: Incoming) -> Receipt | None:
    fields = {"id": message.id} if message.id else messages.loose_fields(message.payload)
    fields = {**fields, "kind": message.kind}
    if _is_frame(message):
        offset = FramePart.offset_in(message.payload)
        fields = {"id": message.id.removesuffix(messages.FRAME_SUFFIX), "kind": "frames", "revision": offset}
    try:
        return Receipt.model_validate(fields)
    except ValidationError:
        return None


def _check_picture(payload: bytes) -> None:
    if len(payload) > messages.MAX_PICTURE_BYTES:
        raise BadMessageError(f"it is over the limit of {messages.MAX_PICTURE_BYTES} bytes")
    try:
        size = Image.open(io.BytesIO(payload), formats=["JPEG"]).size
    except (OSError, ValueError, Image.DecompressionBombError):
        raise BadMessageError("it is not a JPEG") from None
    if max(size) > MAX_PICTURE_SIDE:
        raise BadMessageError(f"it is over the limit of {MAX_PICTURE_SIDE} pixels a side")
